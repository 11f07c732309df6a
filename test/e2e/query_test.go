package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestQuerySnapshotUnderWrites(t *testing.T) {
	forEachSource(t, sourcesWithArrays, func(t *testing.T, source testbed.Source) {
		const userCount = 300
		f := newSharedFixture(t, source)
		f.createCardTables(userCount)
		f.runUnderLoad(generateCardWrites(userCount), func() {
			f.startAndSync(buildThrottleConfig(2000) + formatQueryConfig("cards", cardQuery, `indexes: {email: {parts: [email]}}`))
			time.Sleep(500 * time.Millisecond)
			f.daemon.Kill()
			f.startDaemon()
			time.Sleep(time.Second)
		})
		f.requireQueryEqual("cards", cardQuery)
		f.assertScanCount("cards", 1)
		assert.Len(t, f.getStatus().Spaces, 1, "the inputs are hidden")
		assert.Contains(t, f.runSubcommand(0, "verify"), "space cards: equal")
	})
}

func TestQueryReadersSeeWholeTransactions(t *testing.T) {
	const query = `SELECT a.id, a.item_count, (SELECT COUNT(*) FROM @db.items i WHERE i.account_id = a.id) AS counted FROM @db.accounts a`
	f := newFixture(t)
	f.execSQL("CREATE TABLE accounts (id INT PRIMARY KEY, item_count INT)", "CREATE TABLE items (id INT AUTO_INCREMENT PRIMARY KEY, account_id INT)",
		"INSERT INTO accounts VALUES (1, 0), (2, 0)")
	f.startAndSync(formatQueryConfig("accounts", query))
	f.evalLua(`
		rawset(_G, 'samples', {total = 0, torn = 0})
		box.space.ReplicationLog:on_replace(function()
			for _, account in box.space.accounts:pairs() do
				samples.total = samples.total + 1
				samples.torn = samples.torn + (account.item_count == account.counted and 0 or 1)
			end
		end)`)
	for i := range 60 {
		id := 1 + i%2
		f.execSQL("BEGIN", substituteNumber("INSERT INTO items (account_id) VALUES (#)", id),
			substituteNumber("UPDATE accounts SET item_count = item_count + 1 WHERE id = #", id), "COMMIT")
	}
	f.requireEqual("accounts", query)
	assert.Positive(t, f.evalLua("return samples.total"))
	assert.Zero(t, f.evalLua("return samples.torn"))
}

func TestQueryCountsManyChildren(t *testing.T) {
	const query = `SELECT a.id,
		(SELECT COUNT(*) FROM @db.items i WHERE i.account_id = a.id) AS item_count,
		(SELECT COUNT(i.price) FROM @db.items i WHERE i.account_id = a.id AND i.quantity > 3) AS priced_count,
		(SELECT SUM(i.quantity) FROM @db.items i WHERE i.account_id = a.id) AS quantity,
		COALESCE((SELECT SUM(i.price) FROM @db.items i WHERE i.account_id = a.id), 0) AS total,
		(SELECT AVG(i.quantity) FROM @db.items i WHERE i.account_id = a.id) AS mean_quantity,
		(SELECT AVG(i.price) FROM @db.items i WHERE i.account_id = a.id) AS mean_price,
		(SELECT AVG(i.rate) FROM @db.items i WHERE i.account_id = a.id) AS mean_rate,
		(SELECT SUM(i.rate) FROM @db.items i WHERE i.account_id = a.id) AS rate,
		(SELECT SUM(i.serial) FROM @db.items i WHERE i.account_id = a.id) AS serial,
		(SELECT MIN(i.price) FROM @db.items i WHERE i.account_id = a.id) AS cheapest,
		IFNULL((SELECT MAX(i.quantity) FROM @db.items i WHERE i.account_id = a.id AND i.price < 0), -1) AS largest,
		EXISTS (SELECT 1 FROM @db.items i WHERE i.account_id = a.id AND i.quantity = 7) AS has_seven
		FROM @db.accounts a`
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.execSQL("CREATE TABLE accounts (id INT PRIMARY KEY)", "INSERT INTO accounts VALUES "+joinRange("(#)", 0, 9),
			"CREATE TABLE items (id INT PRIMARY KEY, account_id INT, quantity INT, price DECIMAL(12,2), rate DECIMAL(12,5), serial BIGINT)")
		random := rand.New(rand.NewPCG(3, 4))
		writeItems := func() {
			for range 150 {
				// The first accounts have many items, and the last have few.
				account := random.IntN(1 + random.IntN(9))
				f.execSQL(fmt.Sprintf("REPLACE INTO items VALUES (%d, %d, NULLIF(%d, 0), NULLIF(%d, 1) / 100, %d / 100000, %d)", random.IntN(200), account,
					random.IntN(12)-2, random.IntN(1<<random.IntN(20))-random.IntN(9), random.IntN(19)-9, random.Int64N(1<<56)-1<<55))
			}
		}
		writeItems()
		f.startAndSync(formatQueryConfig("totals", query))
		f.requireEqual("totals", query)
		writeItems()
		f.execSQL("UPDATE items SET account_id = 1 - account_id WHERE id % 3 = 0 AND account_id < 2")
		f.requireEqual("totals", query)
		f.restartDaemon()
		f.execSQL("DELETE FROM items WHERE id % 10 > 0", "DELETE FROM accounts WHERE id = 0", "UPDATE items SET quantity = 7", "INSERT INTO accounts VALUES (0)")
		writeItems()
		f.requireEqual("totals", query)
		f.execSQL("TRUNCATE items", "INSERT INTO items VALUES (1, 0, 1, 1, 1, 1)")
		f.requireEqual("totals", query)
	})
}

func TestQuerySumBeyondItsField(t *testing.T) {
	const query = `SELECT a.id, (SELECT SUM(i.n) FROM @db.items i WHERE i.account_id = a.id) AS total FROM @db.accounts a`
	f := newFixture(t)
	f.execSQL("CREATE TABLE accounts (id INT PRIMARY KEY)", "INSERT INTO accounts VALUES (1), (2)",
		"CREATE TABLE items (id INT PRIMARY KEY, account_id INT, n BIGINT UNSIGNED)", "INSERT INTO items VALUES (1, 1, 18446744073709551614), (2, 1, 1)")
	f.startAndSync(formatQueryConfig("totals", query))
	f.requireEqual("totals", query)
	f.execSQL("INSERT INTO items VALUES (3, 1, 1)")
	f.waitUntilStale("totals", "id=1", "18446744073709551616 exceeds 64 bits")
	f.execSQL("DELETE FROM items WHERE id = 2")
	f.waitUntilEqual("totals", query)
}

func TestQueryLookupChangeReadsNoRows(t *testing.T) {
	const userCount = 12_000
	const query = `SELECT u.id, c.name AS city, k.name AS country FROM @db.users u
		JOIN @db.cities c ON c.id = u.city_id LEFT JOIN @db.countries k ON k.code = c.country_code`
	f := newFixture(t)
	f.createCardTables(10)
	f.execSQL("INSERT INTO users VALUES " + joinRange("(#, 'user', # % 2 + 1, NULL)", 11, userCount))
	endpoint := f.reserveHTTPEndpoint()
	f.startAndSync(endpoint.buildConfig() + formatQueryConfig("users", query))
	scannedCount := endpoint.getMetric("replicatord_scanned_rows_total")
	for _, statement := range []string{
		"UPDATE cities SET name = 'Bonn' WHERE id = 1",
		"UPDATE countries SET name = CONCAT(name, '!')",
		"DELETE FROM cities WHERE id = 2",
		"INSERT INTO cities VALUES (2, 'Lyon', 'de')",
	} {
		f.execSQL(statement)
		f.requireEqual("users", query)
	}
	for i := range 20 {
		f.execSQL(substituteNumber("UPDATE cities SET name = 'city#'", i), substituteNumber("UPDATE countries SET name = 'country#'", i))
	}
	assert.Equal(t, scannedCount, endpoint.getMetric("replicatord_scanned_rows_total"))
	f.daemon.Kill()
	f.startDaemon()
	f.requireEqual("users", query)
	f.assertScanCount("users", 1)
}

func TestEndlessFanOutDelaysNoOtherSpace(t *testing.T) {
	const firstQuery = "SELECT u.id, c.name FROM @db.users u JOIN @db.cities c ON c.id = u.city_id"
	const secondQuery = "SELECT u.id, p.name FROM @db.users u JOIN @db.plans p ON p.id = u.city_id"
	f := newFixture(t)
	f.createCardTables(10)
	f.execSQL("INSERT INTO users VALUES " + joinRange("(#, 'user', 1, NULL)", 11, 12_000))
	f.startAndSync("spaces: {first: {query: '" + firstQuery + "'}, second: {query: '" + secondQuery + "'}}")
	f.runUnderLoad(func(random *rand.Rand) []string {
		return []string{substituteNumber("UPDATE cities SET name = 'city#' WHERE id = 1", random.IntN(1e9))}
	}, func() {
		f.waitUntil("the fan-out", func() bool { return f.getStatus().Spaces["first"].State == "refreshing" })
		f.execSQL("UPDATE plans SET name = 'lead'")
		f.waitUntilEqual("second", secondQuery)
	})
	f.requireEqual("first", firstQuery)
}

func TestQueryArrayBeyondTheTupleSize(t *testing.T) {
	const query = `SELECT a.id, (SELECT JSON_ARRAYAGG(i.text) FROM @db.items i WHERE i.account_id = a.id) AS texts FROM @db.accounts a`
	f := newSharedFixture(t, pickSource(t, sourcesWithArrays...))
	f.execSQL("CREATE TABLE accounts (id INT PRIMARY KEY)", "INSERT INTO accounts VALUES (1), (2)",
		"CREATE TABLE items (id INT PRIMARY KEY, account_id INT, text MEDIUMTEXT)")
	f.startAndSync(formatQueryConfig("accounts", query))
	f.execSQL("INSERT INTO items VALUES " + joinRange("(#, 1, REPEAT('x', 300000))", 1, 4))
	f.waitUntilStale("accounts", "id=1", "memtx_max_tuple_size")
	f.execSQL("INSERT INTO items VALUES (9, 2, 'flows')")
	f.waitUntil("the other row", func() bool { return f.evalLua("return box.space.accounts:get(2).texts ~= nil") == true })
	f.execSQL("DELETE FROM items WHERE id < 4")
	f.waitUntil("the space to be ready", func() bool { return f.getStatus().Spaces["accounts"].State == "ready" })
	f.requireQueryEqual("accounts", query)
}

func TestQueryUniqueIndex(t *testing.T) {
	const query = `SELECT u.id, e.email FROM @db.users u JOIN @db.emails e ON e.user_id = u.id`
	f := newCardFixture(t, 10)
	f.startAndSync(formatQueryConfig("users", query, "indexes: {email: {parts: [email], unique: true}}"))
	f.execSQL("UPDATE emails SET email = CONCAT('User', user_id % 9 + 2, '@Example.com')")
	f.requireEqual("users", query)
	f.execSQL("UPDATE emails SET email = 'same' WHERE user_id IN (2, 3)")
	f.waitUntilStale("users", "Duplicate key")
	f.execSQL("UPDATE emails SET email = 'other' WHERE user_id = 2")
	f.waitUntilEqual("users", query)
}

func TestQueryVerifyAndRepair(t *testing.T) {
	f := newCardFixture(t, 50)
	f.startAndSync(formatQueryConfig("cards", cardQuery))
	f.execWithoutBinlog("UPDATE cities SET name = 'Bonn' WHERE id = 1", "DELETE FROM photos WHERE id = 5", "UPDATE plans SET name = 'lead' WHERE id = 2")
	f.evalLua("box.space.cards:update(7, {{'=', 2, 'intruder'}})")
	assertContainsAll(t, f.runSubcommand(1, "verify"), f.expandDatabase("space cards, input @db.cities"), `name is "Berlin", and "Bonn" in the source`,
		"id=5: not in the source", `id=7: other values: login is "intruder"`)
	f.runSubcommand(0, "verify", "--repair")
	f.requireQueryEqual("cards", cardQuery)

	f.execWithoutBinlog("UPDATE countries SET name = 'Gaul' WHERE code = 'fr'", "DELETE FROM emails WHERE user_id = 9")
	f.runSubcommand(0, "resync", "cards")
	f.requireQueryEqual("cards", cardQuery)
	f.stopDaemon()
	assert.Contains(t, f.runSubcommand(0, "verify", "cards"), "equal")
}

func TestQuerySurvivesTheLossOfAnInput(t *testing.T) {
	f := newCardFixture(t, 50)
	f.startAndSync(formatQueryConfig("cards", cardQuery))
	for _, method := range []string{"truncate", "drop"} {
		f.stopDaemon()
		f.evalLua(`local method, names = ... for _, name in ipairs(names) do box.space[name][method](box.space[name]) end`, method, f.listHiddenSpaces())
		require.NotEqual(t, "ready", f.getStatus().Spaces["cards"].State)
		f.execSQL("DELETE FROM photos WHERE id % 7 = 0", "UPDATE cities SET name = CONCAT(name, '!')", "DELETE FROM users LIMIT 1")
		f.startDaemon()
		f.requireQueryEqual("cards", cardQuery)
	}
}

func TestQueryGuardsAgainstMassDeletion(t *testing.T) {
	f := newCardFixture(t, 100)
	f.startAndSync(formatQueryConfig("cards", cardQuery))
	narrowed := cardQuery + " AND u.id < 20"
	f.reloadConfig(formatQueryConfig("cards", narrowed))
	f.waitUntilStale("cards", "would delete 81 of its 99 tuples", "resync --force")
	f.runSubcommand(0, "resync", "--force", "cards")
	f.requireQueryEqual("cards", narrowed)
}
