package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMappingsRewrittenAsAQueryKeepTheirTuples(t *testing.T) {
	const query = "SELECT t.id, t.a, t.b, u.extra FROM @db.t LEFT JOIN @db.u ON u.id = t.id"
	f := newFixture(t)
	f.createTable("t", 20)
	f.createTable("u", 10)
	f.startAndSync(mappingT + "\n- {database: @db, table: u, columns: [id, extra]}")
	countWrites := f.countWrites("t")
	f.stopDaemon()
	f.startAndSync(formatQueryConfig("t", query))
	f.assertScanCount("t", 1)
	assert.Empty(t, f.listHiddenSpaces())

	f.stopDaemon()
	derived := strings.Replace(query, "u.extra", "u.extra, (SELECT COUNT(*) FROM @db.u v WHERE v.a = t.id) AS n", 1)
	f.startAndSync(formatQueryConfig("t", derived))
	f.requireEqual("t", derived)
	assert.EqualValues(t, 20, countWrites(), "each tuple gets its new field, and none is deleted")

	f.stopDaemon()
	direct := strings.Replace(query, "u.extra", "u.extra, IF(u.a IS NULL, 0, NULL) AS n", 1)
	f.startAndSync(formatQueryConfig("t", direct))
	f.execSQL("DELETE FROM u WHERE id = 1", "INSERT INTO t (id) VALUES (21)")
	f.requireEqual("t", direct)
	assert.Empty(t, f.listHiddenSpaces())
}

func TestEditOfAQueryLoadsOnlyTheChangedInputs(t *testing.T) {
	f := newCardFixture(t, 50)
	f.startAndSync(formatQueryConfig("cards", cardQuery))
	before := f.listHiddenSpaces()
	f.restartDaemon()
	f.waitForSync()
	f.stopDaemon()
	edited := strings.Replace(cardQuery, "AS subscriptions", "AS subscriptions, c.country_code", 1)
	f.startAndSync(formatQueryConfig("cards", edited))
	f.requireQueryEqual("cards", edited)
	after := f.listHiddenSpaces()
	require.Len(t, after, len(before))
	assert.Subset(t, before, after[:len(after)-1])
	assert.NotContains(t, before, after[len(after)-1])
}

func TestQueryFollowsDDL(t *testing.T) {
	const query = `SELECT u.id, k.name, (SELECT SUM(p.price) FROM @db.purchases p WHERE p.user_id = u.id) AS total
		FROM @db.users u LEFT JOIN @db.countries k ON k.code = u.country`
	f := newFixture(t)
	f.execSQL("CREATE TABLE countries (id INT PRIMARY KEY, code VARCHAR(3), name VARCHAR(9), UNIQUE KEY code (code))",
		"CREATE TABLE users (id INT PRIMARY KEY, country VARCHAR(3))", "CREATE TABLE purchases (id INT PRIMARY KEY, user_id INT, price DECIMAL(8,2))",
		"INSERT INTO countries VALUES (1, 'de', 'Germany'), (2, 'fr', 'France')", "INSERT INTO users VALUES (1, 'DE'), (2, 'fr'), (3, NULL)",
		"INSERT INTO purchases VALUES (1, 1, 1.25), (2, 1, 2)")
	f.startAndSync(formatQueryConfig("users", query))
	f.execSQL("ALTER TABLE countries ADD COLUMN note INT FIRST, MODIFY name VARCHAR(30)", "UPDATE countries SET name = 'Federal Republic' WHERE id = 1")
	f.requireEqual("users", query)
	f.assertScanCount("users", 1)

	for _, statement := range []string{
		"ALTER TABLE purchases MODIFY price DECIMAL(10,3)",
		"ALTER TABLE users MODIFY country VARCHAR(3) COLLATE utf8mb4_bin",
		"ALTER TABLE users MODIFY country VARCHAR(3) COLLATE utf8mb4_general_ci",
	} {
		f.execSQL(statement)
		f.waitUntilEqual("users", query)
	}

	f.execSQL("ALTER TABLE countries DROP KEY code")
	f.waitUntilStale("users", "ADD UNIQUE")
	f.restartDaemon()
	f.execSQL("UPDATE countries SET name = 'Gaul' WHERE id = 2", "ALTER TABLE countries ADD UNIQUE (code)")
	f.waitUntilEqual("users", query)

	f.execSQL("RENAME TABLE purchases TO old_purchases")
	f.waitUntilStale("users", "@db.purchases")
	f.execSQL("CREATE TABLE purchases (id BIGINT PRIMARY KEY, user_id INT, price DECIMAL(8,1))", "INSERT INTO purchases VALUES (7, 2, 0.5)")
	f.waitUntilEqual("users", query)
}

func TestQueryFollowsCascades(t *testing.T) {
	const query = `SELECT u.id, c.name, (SELECT COUNT(*) FROM @db.photos p WHERE p.user_id = u.id) AS photo_count
		FROM @db.users u LEFT JOIN @db.cities c ON c.id = u.city_id`
	f := newCascadeFixture(t)
	f.execSQL("CREATE TABLE cities (id INT PRIMARY KEY, name VARCHAR(9))", "CREATE TABLE albums (id INT PRIMARY KEY)",
		"CREATE TABLE users (id INT PRIMARY KEY, city_id INT, FOREIGN KEY (city_id) REFERENCES cities (id) ON DELETE SET NULL ON UPDATE CASCADE)",
		`CREATE TABLE photos (id INT PRIMARY KEY, user_id INT, album_id INT, FOREIGN KEY (album_id) REFERENCES albums (id) ON DELETE CASCADE,
			FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE)`,
		"INSERT INTO cities VALUES (1, 'Berlin'), (2, 'Paris')", "INSERT INTO albums VALUES (0), (1), (2)",
		"INSERT INTO users VALUES "+joinRange("(#, 1 + # % 2)", 0, 3), "INSERT INTO photos VALUES "+joinRange("(#, # % 4, # % 3)", 1, 200))
	f.startAndSync(formatQueryConfig("users", query))
	f.restartDaemon()
	for _, statement := range []string{
		"UPDATE cities SET id = 5 WHERE id = 1", "DELETE FROM cities WHERE id = 2", "DELETE FROM albums WHERE id = 1",
		"UPDATE users SET id = 9 WHERE id = 1", "DELETE FROM users WHERE id = 2", "INSERT INTO users VALUES (2, 5)",
	} {
		f.execSQL(statement)
		f.requireEqual("users", query)
	}
	f.assertScanCount("users", 1)
}

func TestMappingsJoinByTheCollation(t *testing.T) {
	const query = "SELECT a.login, a.age, p.score FROM accounts a LEFT JOIN profiles p ON p.login = a.login"
	const config = `
mappings:
- {database: @db, table: accounts, space: users, columns: [login, age]}
- {database: @db, table: profiles, columns: [login, score]}`
	f := newFixture(t)
	f.execSQL("CREATE TABLE accounts (login VARCHAR(20) PRIMARY KEY, age INT)", "CREATE TABLE profiles (login VARCHAR(20) PRIMARY KEY, score INT)",
		"INSERT INTO accounts VALUES ('ann', 1), ('bob', 2), ('zoë', 3)", "INSERT INTO profiles VALUES ('Ann', 10), ('bob ', 20), ('eve', 40)")
	f.startAndSync(config)
	f.requireEqual("users", query)
	f.execSQL("INSERT INTO profiles VALUES ('ZOE', 30)", "UPDATE accounts SET login = 'ANN' WHERE login = 'ann'", "INSERT INTO accounts VALUES ('Eve', 4)",
		"DELETE FROM profiles WHERE login = 'BOB'")
	f.requireEqual("users", query)
	f.restartDaemon()
	f.execSQL("UPDATE profiles SET score = score + 1")
	f.requireEqual("users", query)
	f.assertScanCount("users", 1)
	f.runSubcommand(0, "verify")
}

func TestCheckDescribesAQuery(t *testing.T) {
	f := newCardFixture(t, 50)
	f.writeConfig(formatQueryConfig("cards", cardQuery))
	assertContainsAll(t, f.runSubcommand(0, "check"),
		f.expandDatabase("JOIN @db.emails e ON e.user_id = u.id: one-to-one"),
		f.expandDatabase("LEFT JOIN @db.countries k ON k.code = c.country_code COLLATE utf8mb4_general_ci: many-to-one"),
		f.expandDatabase("subquery on @db.photos p WHERE p.user_id = u.id: one-to-many"), "in auxiliary spaces")
	for query, expected := range map[string]string{
		"SELECT u.id\nFROM @db.users u\nJOIN @db.photos p ON p.user_id = u.id":                                                          "line 3, column ",
		"SELECT u.id, (SELECT SUM(p.url) FROM @db.photos p WHERE p.user_id = u.id) AS n FROM @db.users u":                               "AS DECIMAL",
		"SELECT u.id, COALESCE((SELECT SUM(p.id) FROM @db.photos p WHERE p.user_id = u.id), 0.5) n FROM @db.users u":                    "the default 0.5",
		"SELECT id, IFNULL((SELECT SUM(p.id) FROM @db.photos p WHERE p.id = u.id), " + strings.Repeat("9", 39) + ") n FROM @db.users u": "over 38 digits",
		"SELECT id FROM @db.user": "users",
	} {
		f.writeConfig(formatQueryConfig("cards", query))
		assert.Contains(t, f.runSubcommand(1, "check"), expected)
	}
	f.writeConfig(formatQueryConfig("cards", cardQuery, "fields: {photo_cuont: {type: unsigned}}"))
	assert.Contains(t, f.runSubcommand(1, "check"), `did you mean "photo_count"`)
	assert.Nil(t, f.evalLua("return box.space.cards"))
}

func TestVerifyJoinsAnExternalWritersSpaceByBytes(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE accounts (login VARCHAR(20) PRIMARY KEY, age INT)", "CREATE TABLE profiles (login VARCHAR(20) PRIMARY KEY, score INT)",
		"INSERT INTO accounts VALUES ('ann', 1), ('bob', 2)", "INSERT INTO profiles VALUES ('ann', 10), ('bob', 20)")
	f.evalLua(`local users = box.schema.space.create('users')
		users:create_index('primary', {parts = {1, 'string'}})
		users:insert({'ann', 1, 10})
		users:insert({'bob', 2, 21})`)
	f.writeConfig("mappings: [{database: @db, table: accounts, space: users, columns: [login, age]}, {database: @db, table: profiles, columns: [login, score]}]")
	assertContainsAll(t, f.runSubcommand(1, "verify"), "keys that differ: 1", "score is 21, and 20 in the source")
}

func TestTruncationAcceptsMovedFieldsOfAQuery(t *testing.T) {
	const from = " FROM @db.users u LEFT JOIN @db.cities c ON c.id = u.city_id"
	const moved = "SELECT u.id, c.name, u.login" + from
	f := newFixture(t)
	f.createCardTables(20)
	f.startAndSync(formatQueryConfig("users", "SELECT u.id, u.login, c.name"+from))
	f.stopDaemon()
	f.startWithConfig(formatQueryConfig("users", moved))
	f.waitForLog("would move from field")
	f.runSubcommand(0, "resync", "--allow-truncate", "users")
	f.requireEqualNow("users", moved)
}
