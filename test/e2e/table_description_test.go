package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestRepeatedlyRecreatedTableBecomesReady(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.replicateTableT(3)
		for round := range 8 {
			// A table comment makes the definition new to the daemon, and leaves the mapping valid.
			create := "CREATE TABLE t" + columnsOfT + substituteNumber(" COMMENT 'round #'", round)
			for range 10 {
				f.execSQL("DROP TABLE t", create)
			}
			f.execSQL(buildInsert("t", 1, 3+round))
			f.waitUntilEqual("t", selectT)
		}
	})
}

// createRestrictedAccount creates an account with the replication privileges and no SELECT. It returns
// the configuration line that makes the daemon use it. The account has the name of the database.
func (f *fixture) createRestrictedAccount() string {
	f.t.Helper()
	f.execSQL("CREATE USER @db IDENTIFIED BY 'secret'", "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO @db")
	return "mysql: {user: @db, password: secret}\n"
}

// requireSuggestedGrant requires that `check` fails and prints grant, and then executes grant.
func (f *fixture) requireSuggestedGrant(grant string) {
	f.t.Helper()
	assert.Contains(f.t, f.runSubcommand(1, "check"), f.expandDatabase(grant))
	f.execSQL(grant)
	f.runSubcommand(0, "check")
}

func TestWildcardTableRequiresADatabaseGrant(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.createTable("clicks_1", 3)
		f.createTable("clicks_2", 0)
		f.execSQL(buildInsert("clicks_2", 4, 6))
		f.writeConfig(f.createRestrictedAccount() + mappingClicks)
		f.execSQL("GRANT SELECT ON @db.clicks_1 TO @db")

		f.requireSuggestedGrant("GRANT SELECT ON `@db`.* TO `@db`@`%`")
		f.startDaemon()
		f.requireEqual("clicks", buildUnion("SELECT id, a, b FROM #", "clicks_1", "clicks_2"))
	})
}

const mappingShards = "mappings: [{database: '@db_shard*', table: t, space: t, columns: [id, a, b]}]"

func (f *fixture) createShards() {
	f.t.Helper()
	f.execSQL("CREATE DATABASE @db_shard1", "CREATE DATABASE @db_shard2")
	f.createTable("@db_shard1.t", 3)
	f.createTable("@db_shard2.t", 0)
	f.execSQL(buildInsert("@db_shard2.t", 4, 6))
}

func TestWildcardDatabaseRequiresAWildcardGrant(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.createShards()
		f.writeConfig(f.createRestrictedAccount() + mappingShards)
		f.execSQL("GRANT SELECT ON @db_shard1.* TO @db")

		f.requireSuggestedGrant("GRANT SELECT ON `@db\\_shard%`.* TO `@db`@`%`")
		f.startDaemon()
		f.requireEqual("t", buildUnion("SELECT id, a, b FROM #.t", "@db_shard1", "@db_shard2"))
	})
}

func TestWildcardDatabaseDetectsAPartialRevoke(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, mysql8Sources...), testbed.MySQLOptions{Flags: []string{"--partial-revokes=ON"}})
	f.createShards()
	f.writeConfig(f.createRestrictedAccount() + mappingShards)
	f.requireSuggestedGrant("GRANT SELECT ON *.* TO `@db`@`%`")

	f.execSQL("REVOKE SELECT ON @db_shard2.* FROM @db")
	f.requireSuggestedGrant("GRANT SELECT ON `@db_shard2`.* TO `@db`@`%`")
}

func TestNarrowedGrantMakesAWildcardSpaceStale(t *testing.T) {
	f := newFixture(t)
	f.createShards()
	config := f.createRestrictedAccount() + mappingShards
	f.execSQL("GRANT SELECT ON `@db\\_shard%`.* TO @db")
	f.startAndSync(config)
	f.stopDaemon()
	f.execSQL("REVOKE SELECT ON `@db\\_shard%`.* FROM @db", "GRANT SELECT ON @db_shard1.* TO @db")

	f.startDaemon()
	f.waitUntilStale("t", "GRANT SELECT ON `@db\\_shard%`.*")
	f.execSQL("GRANT SELECT ON `@db\\_shard%`.* TO @db")
	f.waitUntilEqual("t", buildUnion("SELECT id, a, b FROM #.t", "@db_shard1", "@db_shard2"))
	f.assertScanCount("t", 1)
}

func TestStatusHasTheTextOfASourceError(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 2000)
	config := f.createRestrictedAccount() + buildThrottleConfig(200) + mappingT
	f.execSQL("GRANT SELECT ON @db.t TO @db")
	f.startWithConfig(config)
	f.waitForPartialLoad("t")

	f.execSQL("REVOKE SELECT ON @db.t FROM @db")
	f.waitUntilStale("t", "ERROR 1142 (42000): SELECT command denied to user '@db'@")
}
