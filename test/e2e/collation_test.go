package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

const selectUsers = "SELECT id, tenant, login FROM users"

func (f *fixture) createUsers(collation string) {
	f.t.Helper()
	f.execSQL("CREATE TABLE users (id INT PRIMARY KEY, tenant INT NOT NULL DEFAULT 1, login VARCHAR(40) COLLATE " + collation + " NOT NULL UNIQUE)")
}

func buildUsersConfig(indexOptions string) string {
	return "mappings: [{database: @db, table: users, space: users, columns: [id, tenant, login]}]\n" +
		"spaces: {users: {indexes: {login: {unique: true, " + indexOptions + "}}}}"
}

// getUserID returns the id that a plain lookup finds, or nil.
func (f *fixture) getUserID(key ...any) any {
	f.t.Helper()
	return f.evalLua("return (box.space.users.index.login:get(...) or {})[1]", key)
}

// assertLookupsMatchSource compares replicatord.get on target with the source's SELECT.
func (f *fixture) assertLookupsMatchSource(target *testbed.Tarantool, logins ...string) {
	f.t.Helper()
	for _, login := range logins {
		expected := f.queryValue("SELECT COALESCE(MAX(id), 0) FROM users WHERE login = '" + login + "'")
		actual := target.MustEval(f.t, "return (box.func['replicatord.get']:call({'users', 'login', ...}) or {0})[1]", login)
		assert.Equal(f.t, expected, fmt.Sprint(actual[0]), "replicatord.get(%+q)", login)
	}
}

func TestUniqueIndexSeparatesWhatSourceSeparates(t *testing.T) {
	for name, test := range map[string]struct {
		indexOptions string
		keyPrefix    []any
		isVinyl      bool
	}{
		"tree":      {indexOptions: "parts: [login]"},
		"hash":      {indexOptions: "parts: [login], type: hash"},
		"composite": {indexOptions: "parts: [tenant, login]", keyPrefix: []any{1}},
		"vinyl":     {indexOptions: "parts: [login]", isVinyl: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if test.isVinyl {
				f.evalLua("box.schema.space.create('users', {engine = 'vinyl'}):create_index('primary', {parts = {1, 'integer'}})")
			}
			f.createUsers("utf8mb4_general_ci")
			f.execSQL("INSERT INTO users (id, login) VALUES (1, 'Strauß'), (2, 'Strauss'), (3, 'Ann'), (4, 'Éva')")
			f.startAndSync(buildUsersConfig(test.indexOptions))
			f.execSQL("INSERT INTO users (id, login) VALUES (5, 'Michal'), (6, 'Michał')")
			f.requireEqual("users", selectUsers)
			for login, expectedID := range map[string]int{"Strauß": 1, "STRAUSS": 2, "aNN": 3, "éVA": 4, "michal": 5, "michał": 6} {
				assert.EqualValues(t, expectedID, f.getUserID(append(test.keyPrefix, login)...), login)
			}
			f.assertScanCount("users", 1)
		})
	}
}

func TestUniqueIndexEscapesKeysThatTarantoolCannotSeparate(t *testing.T) {
	for _, indexType := range []string{"tree", "hash"} {
		t.Run(indexType, func(t *testing.T) {
			f := newFixture(t)
			f.createUsers("utf8mb4_general_ci")
			f.execSQL("INSERT INTO users (id, login) VALUES (1, 'Ａnn'), (2, 'Éva'), (3, 'アキ'), (4, 'ユキ'), (5, 'ﬁx'), (6, 'Strauß')",
				"INSERT INTO users (id, login) VALUES "+joinRange("(#, 'user #')", 100, 2100))
			replica := testbed.NewTarantool(t, testbed.TarantoolOptions{Leader: f.tarantool})
			f.startAndSync(buildUsersConfig("parts: [login], type: " + indexType))
			assert.EqualValues(t, 2, f.getUserID("eva"), "the index ignores accents until two rows collide")
			f.assertLookupsMatchSource(f.tarantool, "Ann", "ａNN", "Strauss", "eva ")

			f.execSQL("INSERT INTO users (id, login) VALUES (7, 'Ann'), (8, 'あき'), (9, 'fix'), (10, 'A\u200bnn'), (11, 'Strauss'), (12, '\"]]\\\\ａ'), (13, '\"]]\\\\a')")
			f.requireEqual("users", selectUsers)
			for login, expectedID := range map[string]int{"ann": 7, "あき": 8, "ユキ": 4, "FIX": 9, "Strauß": 6, "Strauss": 11} {
				assert.EqualValues(t, expectedID, f.getUserID(login), login)
			}
			assert.EqualValues(t, 1, f.evalLua("return box.space.users.index.login.id"))
			f.assertScanCount("users", 1)

			// The lookups need no daemon, work on a replica, and survive a restart.
			f.stopDaemon()
			logins := []string{"Ann", "Ａnn", "ａNN", "A\u200bnn", "アキ", "あき", "ゆき", "ﬁx", "fix", "EVA", "strauß", "strauss ", "nobody"}
			f.waitForReplica(f.tarantool, replica)
			f.assertLookupsMatchSource(replica, logins...)
			f.requireNoError(f.tarantool.WriteSnapshot())
			f.requireNoError(f.tarantool.Restart())
			f.assertLookupsMatchSource(f.tarantool, logins...)

			f.startDaemon()
			f.execSQL("DELETE FROM users WHERE id = 7", "UPDATE users SET login = 'ＡNN' WHERE id = 1")
			f.requireEqual("users", selectUsers)
			f.assertLookupsMatchSource(f.tarantool, logins...)
		})
	}
}

func TestUniqueIndexAcceptsEveryCharacterOfCollation(t *testing.T) {
	for name, sources := range map[string][]string{"utf8mb4_unicode_ci": nil, "utf8mb4_0900_ai_ci": mysql8Sources, "utf8mb4_uca1400_ai_ci": mariaDBSources} {
		t.Run(name, func(t *testing.T) {
			f := newSharedFixture(t, pickSource(t, sources...))
			f.createUsers(name)
			f.execSQL("INSERT IGNORE INTO users (id, login) VALUES " + joinRange("(#, CONCAT('a', CHAR(# USING utf32), 'b'))", 1, 0x3100))
			f.startAndSync(buildUsersConfig("parts: [login]"))
			f.requireEqual("users", selectUsers)
		})
	}
}

func TestUniqueIndexRejectsValuesThatSourceConsidersEqual(t *testing.T) {
	f := newFixture(t)
	f.createUsers("utf8mb4_general_ci")
	f.execSQL("ALTER TABLE users DROP INDEX login")
	f.startAndSync(buildUsersConfig("parts: [login]"))
	f.execSQL("INSERT INTO users (id, login) VALUES (1, 'Éva'), (2, 'EVA')")
	f.waitUntilStale("users", "Duplicate key")
}
