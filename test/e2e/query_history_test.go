package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// failWritesAbove makes each batch fail that writes a tuple of space whose first field exceeds maxID.
// It returns a function that removes the trigger.
func (f *fixture) failWritesAbove(space string, maxID int) (removeTrigger func()) {
	f.t.Helper()
	f.evalLua(`
		local name, max_id = ...
		rawset(_G, 'failure_count', 0)
		box.space[name]:on_replace(function(_, new)
			if new and new[1] > max_id then
				failure_count = failure_count + 1
				error('the test rejects this write')
			end
		end)`, space, maxID)
	return func() { f.evalLua("local space = box.space[...] space:on_replace(nil, space:on_replace()[1])", space) }
}

func (f *fixture) killDaemonAfterFailedWrite() {
	f.t.Helper()
	f.waitUntil("a batch to fail", func() bool { return f.evalLua("return failure_count > 0") == true })
	f.daemon.Kill()
}

func TestQueryLosesItsJoinDuringAFanOut(t *testing.T) {
	const query = "SELECT u.id, c.name AS label FROM @db.users u LEFT JOIN @db.cities c ON c.id = u.city_id"
	const edited = "SELECT u.id, u.login AS label FROM @db.users u"
	f := newFixture(t)
	f.createCardTables(10)
	f.execSQL("INSERT INTO users VALUES " + joinRange("(#, 'user', 1, NULL)", 11, 3000))
	f.startAndSync(formatQueryConfig("users", query))
	removeTrigger := f.failWritesAbove("users", 2900)
	f.execSQL("UPDATE cities SET name = 'Bonn' WHERE id = 1")
	f.killDaemonAfterFailedWrite()
	removeTrigger()
	f.startAndSync(formatQueryConfig("users", edited))
	f.requireEqual("users", edited)
}

func TestQueryLosesAnInputDuringItsLoad(t *testing.T) {
	const query = "SELECT u.id, (SELECT COUNT(*) FROM @db.photos p WHERE p.user_id = u.id) AS photo_count FROM @db.users u"
	f := newFixture(t)
	f.createCardTables(10)
	f.execSQL("INSERT INTO users VALUES "+joinRange("(#, 'user', 1, NULL)", 11, 5000),
		"INSERT INTO photos (id, user_id) VALUES "+joinRange("(#, 1)", 101, 150))
	f.evalLua("box.schema.space.create('users'):create_index('primary', {parts = {1, 'integer'}})")
	removeTrigger := f.failWritesAbove("users", 4900)
	f.startWithConfig(formatQueryConfig("users", query))
	f.killDaemonAfterFailedWrite()
	removeTrigger()
	f.evalLua("for _, name in ipairs(...) do if name:match('Auxiliary') then box.space[name]:drop() end end", f.listHiddenSpaces())
	f.execSQL("DELETE FROM users WHERE id = 4")
	f.startDaemon()
	f.requireEqual("users", query)
}

func TestQueryIsPlannedAgainWhenAnotherTableReturns(t *testing.T) {
	const query = `SELECT u.id, c.name, (SELECT SUM(p.price) FROM @db.purchases p WHERE p.user_id = u.id) AS total
		FROM @db.users u LEFT JOIN @db.cities c ON c.id = u.city_id`
	f := newFixture(t)
	f.createCardTables(10)
	f.execSQL("CREATE TABLE purchases (id INT PRIMARY KEY, user_id INT, price DECIMAL(8,2))", "INSERT INTO purchases VALUES (1, 1, 1.25)")
	f.startAndSync(formatQueryConfig("users", query))
	f.execSQL("RENAME TABLE cities TO old_cities", "ALTER TABLE purchases MODIFY price DECIMAL(10,3)")
	f.waitUntil("both inputs to be stale", func() bool {
		return f.evalLua(`
			local blocked_count = 0
			for _, record in box.space.ReplicationState:pairs({0, 'space'}) do
				blocked_count = blocked_count + (record[5].blocked and 1 or 0)
			end
			return blocked_count == 2`) == true
	})
	f.restartDaemon()
	f.execSQL("UPDATE users SET city_id = 2 WHERE id = 1")
	f.waitForStream()
	f.execSQL("RENAME TABLE old_cities TO cities")
	f.waitUntilEqual("users", query)
}

func TestQueryBecomesDerivedByDDL(t *testing.T) {
	const query = "SELECT a.login, p.score FROM @db.accounts a LEFT JOIN @db.profiles p ON p.login = a.login"
	const config = "\nmappings:\n- {database: @db, table: accounts, space: users, columns: [login]}\n- {database: @db, table: profiles, columns: [login, score]}"
	for name, config := range map[string]string{"query": formatQueryConfig("users", query), "mappings": config} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.execSQL("CREATE TABLE accounts (login VARBINARY(20) PRIMARY KEY)", "CREATE TABLE profiles (login VARBINARY(20) PRIMARY KEY, score INT)",
				"INSERT INTO accounts VALUES ('ann'), ('bob')", "INSERT INTO profiles VALUES ('Ann', 10), ('bob', 20)")
			f.evalLua("box.schema.space.create('users'):create_index('primary', {parts = {1, 'string'}})")
			f.startAndSync(config)
			assert.Empty(t, f.listHiddenSpaces())
			for _, columnType := range []string{"VARCHAR(20)", "VARBINARY(20)"} {
				f.execSQL("ALTER TABLE accounts MODIFY login "+columnType, "ALTER TABLE profiles MODIFY login "+columnType)
				f.waitUntilEqual("users", query)
			}
		})
	}
}

func TestMappingsJoinedOnTextRejectUnrelatedKeys(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE accounts (login VARCHAR(20) PRIMARY KEY, age INT)",
		"CREATE TABLE cards (number VARCHAR(20) PRIMARY KEY, login VARCHAR(20), FOREIGN KEY (login) REFERENCES accounts (login))")
	f.writeConfig(`
mappings:
- {database: @db, table: accounts, space: users, columns: [login, age]}
- {database: @db, table: cards, columns: [number, {name: login, as: owner}]}`)
	assert.Contains(t, f.runSubcommand(1, "check"), "would combine unrelated rows")
}

func TestMappingsJoinedOnTextCompareTheOtherKeyParts(t *testing.T) {
	const query = "SELECT p.item, p.size, p.day, s.amount FROM prices p LEFT JOIN stocks s USING (item, size, day)"
	f := newFixture(t)
	f.execSQL("CREATE TABLE prices (item VARCHAR(9), size DECIMAL(4,1), day DATE, PRIMARY KEY (item, size, day))",
		"CREATE TABLE stocks (item VARCHAR(9), size DECIMAL(4,2), day DATE, amount INT, PRIMARY KEY (item, size, day))",
		"INSERT INTO prices VALUES ('hat', 1.5, '2030-01-01')", "INSERT INTO stocks VALUES ('Hat', 1.5, '2030-01-01', 7), ('hat', 1.54, '2030-01-01', 8)")
	f.startAndSync(`
mappings:
- {database: @db, table: prices, space: items, columns: [item, size, day]}
- {database: @db, table: stocks, columns: [item, size, day, amount]}`)
	f.requireEqual("items", query)
}

func TestQueryInAnExistingSpace(t *testing.T) {
	const query = `SELECT u.login, u.id, c.name, (SELECT COUNT(*) FROM @db.photos p WHERE p.user_id = u.id AND p.approved) AS photo_count,
		(SELECT MAX(p.url) FROM @db.photos p WHERE p.user_id = u.id) AS url, e.email, k.name AS country
		FROM @db.users u LEFT JOIN @db.cities c ON c.id = u.city_id LEFT JOIN @db.emails e ON e.user_id = u.id AND u.id > 3
		LEFT JOIN @db.countries k ON k.code = c.country_code WHERE k.name IS NULL OR k.name <> 'France'`
	f := newFixture(t)
	f.createCardTables(100)
	f.evalLua(`
		local space = box.schema.space.create('users', {format = {{'login', 'string'}, {'id', 'unsigned'}}})
		space:create_index('primary', {type = 'hash', parts = {'id'}})
		space:insert({'outdated', 1, 'x'})
		space:insert({'deleted', 1000})`)
	f.runUnderLoad(generateCardWrites(100), func() { f.startAndSync(formatQueryConfig("users", query)) })
	f.requireEqual("users", query)
	f.restartDaemon()
	f.runSubcommand(0, "verify")
	f.assertScanCount("users", 1)
}

func TestQueryWithSimilarColumnNames(t *testing.T) {
	const query = `SELECT a.id, a.code_3, a.code, k.name FROM @db.accounts a LEFT JOIN @db.countries k ON k.code = a.code`
	f := newFixture(t)
	f.createCardTables(10)
	f.execSQL("CREATE TABLE accounts (id INT PRIMARY KEY, code VARCHAR(3), code_3 INT)", "INSERT INTO accounts VALUES (1, 'DE', 3)")
	f.startAndSync(formatQueryConfig("accounts", query))
	f.requireEqual("accounts", query)
}

func TestQueryIndexFollowsTheCollation(t *testing.T) {
	const query = "SELECT u.id, u.login, c.name FROM @db.users u LEFT JOIN @db.cities c ON c.id = u.city_id"
	f := newFixture(t)
	f.createCardTables(10)
	f.startAndSync(formatQueryConfig("users", query, "indexes: {login: {parts: [login], unique: true}}"))
	f.execSQL("ALTER TABLE users MODIFY login VARCHAR(20) COLLATE utf8mb4_bin", "UPDATE users SET login = 'USER2' WHERE id = 1")
	f.waitUntilEqual("users", query)
	f.execSQL("DELETE FROM users WHERE id = 1", "ALTER TABLE users MODIFY login VARCHAR(20) COLLATE utf8mb4_general_ci")
	f.waitUntil("the index to ignore case", func() bool { return f.evalLua("return box.space.users.index.login:get('USER3') ~= nil") == true })
	f.requireEqual("users", query)
}
