package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

// buildJoinConfig maps two tables to the space s. Each argument is a table name followed by its other keys.
func buildJoinConfig(root, joined string) string {
	return "\nmappings:\n- {database: @db, space: s, table: " + root + "}\n- {database: @db, space: s, table: " + joined + "}"
}

func TestJoinThatContradictsForeignKeyIsRejected(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.execSQL("CREATE TABLE cities (id INT PRIMARY KEY, name TEXT)",
			"CREATE TABLE users (id INT PRIMARY KEY, city_id INT, manager_id INT, FOREIGN KEY (city_id) REFERENCES cities (id), FOREIGN KEY (manager_id) REFERENCES users (id))",
			"CREATE TABLE emails (id INT PRIMARY KEY, user_id INT NOT NULL UNIQUE, address TEXT, FOREIGN KEY (user_id) REFERENCES users (id))",
			"CREATE TABLE phones (id INT PRIMARY KEY, user_id INT, FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
			"CREATE TABLE profiles (user_id INT PRIMARY KEY, referrer_id INT, FOREIGN KEY (user_id) REFERENCES users (id), FOREIGN KEY (referrer_id) REFERENCES users (id))",
			"CREATE TABLE views (user_id INT PRIMARY KEY, viewed_id INT, FOREIGN KEY (user_id) REFERENCES users (id), FOREIGN KEY (viewed_id) REFERENCES profiles (user_id))",
			"CREATE TABLE bans (user_id INT PRIMARY KEY, admin_id INT, FOREIGN KEY (admin_id) REFERENCES users (id))",
			"CREATE TABLE seats (x INT, y INT, PRIMARY KEY (x, y))",
			"CREATE TABLE tickets (a INT, b INT, PRIMARY KEY (a, b), FOREIGN KEY (b, a) REFERENCES seats (x, y))")
		const users = "users, columns: [id]"
		for config, expectedKey := range map[string]string{
			buildJoinConfig(users, "emails, columns: [id, address]"):                                  "@db.emails (user_id) references @db.users (id)",
			buildJoinConfig(users, "phones, columns: [id]"):                                           "@db.phones (user_id) references @db.users (id)",
			buildJoinConfig(users, "'ema*', columns: [id]"):                                           "@db.emails (user_id) references @db.users (id)",
			buildJoinConfig(users, "cities, columns: [id, name]"):                                     "@db.users (city_id) references @db.cities (id)",
			buildJoinConfig("seats, columns: [x, y]", "tickets, columns: [a, b]"):                     "@db.tickets (b, a) references @db.seats (x, y)",
			buildJoinConfig("seats, columns: [x, y]", "tickets, columns: [a, b], key_fields: [0, 1]"): "@db.tickets (b, a) references @db.seats (x, y)",
		} {
			f.writeConfig(config)
			assertContainsAll(t, f.runSubcommand(1, "check"), f.expandDatabase(expectedKey), "key_fields")
		}
		for config, expectedCondition := range map[string]string{
			buildJoinConfig(users, "emails, columns: [user_id, address], key_fields: [0]"):            "@db.emails.user_id = @db.users.id",
			buildJoinConfig(users, "profiles, columns: [user_id]"):                                    "@db.profiles.user_id = @db.users.id",
			buildJoinConfig(users, "users, columns: [id, manager_id]"):                                "@db.users.id = @db.users.id",
			buildJoinConfig(users, "bans, columns: [user_id], key_fields: [0]"):                       "@db.bans.user_id = @db.users.id",
			buildJoinConfig("profiles, columns: [user_id]", "views, columns: [user_id]"):              "@db.views.user_id = @db.profiles.user_id",
			buildJoinConfig("seats, columns: [x, y]", "tickets, columns: [b, a], key_fields: [0, 1]"): "@db.tickets.b = @db.seats.x AND @db.tickets.a = @db.seats.y",
		} {
			f.writeConfig(config)
			assert.Contains(t, f.runSubcommand(0, "check"), f.expandDatabase(" ON "+expectedCondition+"\n"))
		}

		f.startWithConfig(buildJoinConfig(users, "emails, columns: [id, address]"))
		assert.Equal(t, 1, f.waitForExit())
	})
}

func TestJoinPairsKeyColumnsByName(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE users (id INT, tenant INT, PRIMARY KEY (id, tenant))", "INSERT INTO users VALUES (1, 2), (2, 1)",
		"CREATE TABLE emails (tenant INT, user_id INT, address TEXT, PRIMARY KEY (tenant, user_id))", "INSERT INTO emails VALUES (1, 2, 'loaded')")
	f.startAndSync(buildJoinConfig("users, columns: [id, tenant]", "emails, columns: [tenant, user_id, address]"))
	f.execSQL("INSERT INTO emails VALUES (2, 1, 'streamed')")
	f.requireEqual("s", "SELECT id, users.tenant, address FROM users LEFT JOIN emails ON emails.tenant = users.tenant AND user_id = id")
}

func TestJoinOfDifferentKeyFormatsIsRejected(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), fixedZoneOptions)
	f.writeConfig(buildJoinConfig("t, columns: [id]", "u, columns: [id]"))
	for _, testCase := range []struct {
		rootType, joinedType string
		isRejected           bool
	}{
		{"DECIMAL(6,1)", "DECIMAL(6,2)", true},
		{"DECIMAL(6,1)", "DECIMAL(6,1) ZEROFILL", true},
		{"DATE", "DATETIME", true},
		{"DATETIME", "DATETIME(3)", true},
		{"TIMESTAMP", "DATETIME", true},
		{"DECIMAL(6,1)", "DECIMAL(9,1)", false},
		{"TIMESTAMP", "TIMESTAMP", false},
	} {
		f.execSQL("DROP TABLE IF EXISTS t, u", "CREATE TABLE t (id "+testCase.rootType+" PRIMARY KEY)", "CREATE TABLE u (id "+testCase.joinedType+" PRIMARY KEY)")
		if testCase.isRejected {
			assert.Contains(t, f.runSubcommand(1, "check"), "give the key columns the same type", testCase)
		} else {
			f.runSubcommand(0, "check")
		}
	}
}

func TestAddedForeignKeyThatContradictsJoinMakesSpaceStale(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users VALUES (1), (2)",
		"CREATE TABLE emails (id INT PRIMARY KEY, user_id INT)", "INSERT INTO emails VALUES (1, 2)")
	f.startAndSync(buildJoinConfig("users, columns: [id]", "emails, columns: [id, user_id]"))
	f.execSQL("ALTER TABLE emails ADD CONSTRAINT owner FOREIGN KEY (user_id) REFERENCES users (id)")
	f.waitUntilStale("s", "emails (user_id) references", "key_fields")
	f.execSQL("ALTER TABLE emails DROP FOREIGN KEY owner")
	f.waitUntilEqual("s", "SELECT id, user_id FROM users LEFT JOIN emails USING (id)")
}
