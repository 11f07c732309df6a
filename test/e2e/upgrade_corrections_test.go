package e2e

import "testing"

// The released binary stored each of these spaces as ready. Only `unaffected` and `joined` were correct.
const correctionsConfig = `
mappings:
- {database: shop, table: visits, space: zoned, columns: [id, day]}
- {database: shop, table: visits, space: filtered, columns: [id], where: "day = '2030-01-02'"}
- {database: shop, table: visits, space: unaffected, columns: [id, created, stored_day, doubled, is_dated]}
- {database: shop, table: users, space: misjoined, columns: [id, b]}
- {database: shop, table: emails, space: misjoined, columns: [id, address]}
- {database: shop, table: users, space: joined, columns: [id, b]}
- {database: shop, table: emails, space: joined, columns: [user_id, address], key_fields: [0]}
- {database: shop, table: seats, space: transposed, columns: [x, y]}
- {database: shop, table: tickets, space: transposed, columns: [x, y, price]}`

func TestUpgradeCorrectsWrongSpaces(t *testing.T) {
	runUpgradeTest(t, func(f *fixture) {
		f.execSQL(`CREATE TABLE visits (id INT PRIMARY KEY, created TIMESTAMP NULL, day DATE AS (DATE(created)) VIRTUAL,
			stored_day DATE AS (DATE(created)) STORED, doubled INT AS (id * 2) VIRTUAL, is_dated BOOL AS (created IS NOT NULL) VIRTUAL)`,
			"INSERT INTO visits (id, created) VALUES (1, '2030-01-02 01:00:00')",
			"CREATE TABLE emails (id INT PRIMARY KEY, user_id INT NOT NULL UNIQUE, address TEXT, FOREIGN KEY (user_id) REFERENCES users (id))",
			"INSERT INTO emails VALUES (1, 2, 'two@example.com')",
			"CREATE TABLE seats (x INT, y INT, PRIMARY KEY (x, y))", "INSERT INTO seats VALUES (1, 2), (2, 1)",
			"CREATE TABLE tickets (x INT, y INT, price INT, PRIMARY KEY (y, x))", "INSERT INTO tickets VALUES (1, 2, 30)")
		f.restoreReleasedState("corrections", upgradeHistory{config: correctionsConfig, waitForState: f.waitForSync})
		f.requireTuples("zoned", "1|2030-01-01")

		f.startWithConfig(correctionsConfig)
		f.waitUntilEqual("zoned", "SELECT id, day FROM visits")
		f.waitUntilEqual("filtered", "SELECT id FROM visits")
		f.waitUntilStale("misjoined", "emails (user_id) references shop.users (id)", "key_fields")
		f.waitUntilStale("transposed", "replicatord rebuild")
		f.runSubcommand(0, "rebuild", "--yes", "transposed")
		f.waitUntilEqual("transposed", "SELECT x, y, price FROM seats LEFT JOIN tickets USING (x, y)")

		f.restartDaemon()
		f.execSQL("INSERT INTO visits (id, created) VALUES (2, '2030-01-02 02:00:00')")
		f.waitUntilEqual("zoned", "SELECT id, day FROM visits")
		f.waitUntilEqual("unaffected", "SELECT id, created, stored_day, doubled, is_dated FROM visits")
		f.waitUntilEqual("joined", "SELECT users.id, b, address FROM users LEFT JOIN emails ON user_id = users.id")
		f.waitUntilStale("misjoined", "key_fields")
		for space, expectedCount := range map[string]int{"zoned": 2, "filtered": 2, "unaffected": 1, "joined": 1} {
			f.assertScanCount(space, expectedCount)
		}
	})
}
