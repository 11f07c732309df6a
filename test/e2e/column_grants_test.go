package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

const createSecretsTable = "CREATE TABLE t (first_secret TEXT, id INT PRIMARY KEY, second_secret JSON, a INT, b VARCHAR(40), " +
	"third_secret DATETIME(3), fourth_secret INT, UNIQUE (a, fourth_secret))"

func (f *fixture) insertSecrets(first, last int) {
	f.t.Helper()
	f.execSQL("INSERT INTO t (first_secret, id, second_secret, a, b) VALUES " + joinRange("('secret', #, '[#]', #, 'b#')", first, last))
}

func TestColumnGrantsSuffice(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.execSQL(createSecretsTable)
		f.insertSecrets(1, 5)
		f.writeConfig(f.createRestrictedAccount() + mappingT)
		f.execSQL("GRANT SELECT (id, a) ON @db.t TO @db")
		if source.Name == "mariadb" {
			assert.Contains(t, f.runSubcommand(1, "check"), f.expandDatabase("GRANT REFERENCES ON `@db`.`t` TO `@db`@`%`"))
			f.execSQL("GRANT REFERENCES ON @db.t TO @db")
		}
		assert.NotContains(t, f.runSubcommand(1, "check"), f.expandDatabase(`did you mean "@db.t"`))
		f.requireSuggestedGrant("GRANT SELECT (`b`) ON `@db`.`t` TO `@db`@`%`")
		f.startDaemon()
		f.requireEqual("t", selectT)

		// The daemon applies these from the backlog, where the catalog is of no use.
		f.stopDaemon()
		for i, alter := range []string{
			"ADD last_secret BLOB", "ADD new_secret BIGINT FIRST", "ADD other_secret CHAR(3) AFTER a",
			"MODIFY first_secret MEDIUMTEXT", "MODIFY b VARCHAR(400)",
		} {
			f.execSQL("ALTER TABLE t "+alter, "UPDATE t SET a = a + 100, b = CONCAT(b, 'x')")
			f.insertSecrets(10+i, 10+i)
		}
		f.startDaemon()
		f.requireEqual("t", selectT)
		f.runSubcommand(0, "verify")
		f.assertScanCount("t", 1)

		// On MySQL, the position of this column is unknown.
		f.execSQL("ALTER TABLE t DROP new_secret", "UPDATE t SET a = a + 100", "DELETE FROM t WHERE id = 1")
		f.requireEqual("t", selectT)
	})
}

func TestColumnGrantsCoverCascades(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4"}, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.execSQL("CREATE TABLE parent (secret INT, id INT PRIMARY KEY)", "INSERT INTO parent VALUES (0, 1), (0, 2), (0, 3)",
			strings.Replace(createSecretsTable, "UNIQUE", "FOREIGN KEY (a) REFERENCES parent (id) ON DELETE CASCADE, UNIQUE", 1))
		f.insertSecrets(1, 3)
		f.writeConfig(f.createRestrictedAccount() + buildMappingT("[id, b]"))
		f.execSQL("GRANT SELECT (id, b) ON @db.t TO @db", "GRANT SELECT (id) ON @db.parent TO @db")
		assert.Contains(t, f.runSubcommand(1, "check"), f.expandDatabase("GRANT REFERENCES ON `@db`.`t`"))
		f.execSQL("GRANT SELECT (a) ON @db.t TO @db")
		f.startDaemon()
		f.waitForSync()
		f.execSQL("DELETE FROM parent WHERE id = 2")
		f.requireEqual("t", "SELECT id, b FROM t")
	})
}

func TestColumnGrantsServeAQuery(t *testing.T) {
	const query = "SELECT t.id, UPPER(t.b) AS name, u.b FROM @db.t LEFT JOIN @db.u ON u.id = t.a"
	f := newSharedFixture(t, pickSource(t, "5.7", "8.4"))
	f.execSQL(createSecretsTable)
	f.insertSecrets(1, 5)
	f.createTable("u", 3)
	f.writeConfig(f.createRestrictedAccount() + "spaces: {cards: {query: '" + query + "'}}")
	f.execSQL("GRANT SELECT (id, b) ON @db.t TO @db", "GRANT SELECT (id, b), INDEX ON @db.u TO @db")
	f.requireSuggestedGrant("GRANT SELECT (`a`) ON `@db`.`t` TO `@db`@`%`")
	f.startDaemon()
	f.waitForSync()
	f.execSQL("UPDATE u SET b = 'new'", "UPDATE t SET a = 1 WHERE id = 5")
	f.requireEqual("cards", f.expandDatabase(query))
}
