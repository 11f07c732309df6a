package e2e

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

const childTableColumns = " (id INT PRIMARY KEY, a INT, b VARCHAR(40), FOREIGN KEY (a) REFERENCES p (id) ON DELETE CASCADE)"

// waitForRefreshProgress waits until a rate-limited resync of space has scanned more than rowCount
// rows.
func (f *fixture) waitForRefreshProgress(space string, rowCount int) {
	f.t.Helper()
	f.waitUntil("the resync to make progress", func() bool {
		s := f.getStatus().Spaces[space]
		return s.State == "refreshing" && s.Scanned > rowCount
	})
}

// evalAfterWait evaluates a Lua expression as soon as replicatord.wait returns for the end of the
// binlog.
func (f *fixture) evalAfterWait(expression string) any {
	f.t.Helper()
	end := f.getBinlogPosition()
	return f.evalLua("return replicatord.wait(...) and "+expression, map[string]any{"file": end.File, "position": end.Offset}, waitTimeout.Seconds())
}

// The source keeps the stream of a deleted first file open, and sends heartbeats on it.
func TestBinlogResetDuringStreamingIsDetected(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.replicateTableT(300)
	f.execSQL("RESET MASTER", "UPDATE t SET a = 1 WHERE id = 1")
	f.waitUntilEqual("t", selectT)
}

func TestPromotedReplicaWithOtherColumnTypesIsResynced(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{GTID: true})
	replica := testbed.NewMySQL(t, f.mysql.Source, testbed.MySQLOptions{GTID: true})
	f.requireNoError(replica.StartReplicationFrom(f.mysql))
	f.replicateTableT(3)
	f.requireNoError(replica.WaitForCatchUp(f.mysql))
	f.stopDaemon()
	f.requireNoError(replica.PromoteToPrimary())
	f.useSource(replica)
	f.execWithoutBinlog("ALTER TABLE t MODIFY id INT UNSIGNED NOT NULL")
	f.execSQL("INSERT INTO t (id) VALUES (3000000000)")
	f.startWithConfig(substituteNumber("mysql: {port: #}", replica.Port) + mappingT)
	f.requireEqual("t", selectT)
}

func TestUnmappingASpaceInsideALargeTransactionLosesNoOtherRows(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 0)
	f.createTable("u", 0)
	f.startAndSync(mappingT + extraMappingU)
	f.evalLua("box.space.u:on_replace(function(_, new) if new[1] == 3000 then error('injected error') end end)")
	f.execSQL("BEGIN", buildInsert("u", 1, 3000), buildInsert("t", 1, 50_000), buildInsert("t", 50_001, 104_000), "COMMIT")
	f.waitUntilHalted("injected error")
	f.stopDaemon()
	f.startWithConfig(mappingT)
	f.waitForSync()
	assert.Equal(t, 104_000, f.getStatus().Spaces["t"].Tuples)
}

func TestJoinedRowStaysDeletedWhenItsRootRowIsDeletedDuringAScan(t *testing.T) {
	f := newFixture(t)
	const rows = 200
	config := buildThrottleConfig(400) + "\nmappings:\n- {database: @db, table: t, space: t, columns: [id, a]}\n- {database: @db, table: u, space: t, columns: [id, b]}"
	f.createTable("t", rows)
	f.createTable("u", rows)
	f.startAndSync(config)
	f.execWithoutBinlog(substituteNumber("DELETE FROM u WHERE id = #", rows))
	f.execSQL("ALTER TABLE t MODIFY a SMALLINT", "ALTER TABLE u MODIFY b VARCHAR(30)")
	f.waitForRefreshProgress("t", rows)
	f.execSQL(substituteNumber("DELETE FROM t WHERE id = #", rows))
	f.waitForSync()
	f.execSQL(buildInsert("t", rows, rows))
	f.requireEqual("t", "SELECT t.id, t.a, u.b FROM t LEFT JOIN u USING (id)")
}

func TestTableMatchedDuringTheDeletionGuardDryRunIsScanned(t *testing.T) {
	f := newFixture(t)
	f.createTable("clicks_1", 200)
	f.startAndSync(mappingClicks)
	f.reloadConfig(buildThrottleConfig(200) + "\nmappings: [{database: @db, table: 'clicks*', space: clicks, columns: [id, a, b], where: 'a >= 0'}]")
	f.waitForRefreshProgress("clicks", 0)
	f.execSQL("CREATE TABLE clicks_2 LIKE clicks_1", buildInsert("clicks_2", 1001, 1005))
	f.requireEqual("clicks", buildUnion("SELECT id, a, b FROM #", "clicks_1", "clicks_2"))
}

func TestPatternThatMatchesNothingIsNotReloaded(t *testing.T) {
	f := newFixture(t)
	f.createTable("clicks_1", 30)
	f.startAndSync(mappingClicks)
	f.reloadConfig(strings.Replace(mappingClicks, "clicks*", "taps*", 1))
	f.waitForLog("no readable table matches")
	f.execSQL("UPDATE clicks_1 SET a = 1")
	f.waitUntilEqual("clicks", "SELECT id, a, b FROM clicks_1")
}

func TestIndexThatCannotBeBuiltIsNotReloaded(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	f.execSQL("UPDATE t SET a = 1")
	f.waitForSync()
	f.reloadConfig("spaces: {t: {indexes: {a: {parts: [a], unique: true}}}}" + mappingT)
	f.waitForLog("the configuration file is not reloaded")
	f.execSQL("UPDATE t SET a = 5")
	f.waitUntilEqual("t", selectT)
}

func TestWildcardMappingLoadsUnderContinuousStatementWrites(t *testing.T) {
	f := newFastIsolatedFixture(t)
	const tableCount = 100
	for n := range tableCount {
		f.execSQL(substituteNumber("CREATE TABLE clicks_#"+columnsOfT+" ENGINE=MyISAM", n), substituteNumber("INSERT INTO clicks_# (id) VALUES (#)", n))
	}
	f.createTable("heartbeat", 1)
	f.runUnderLoad(func(*rand.Rand) []string {
		return []string{"SET binlog_format = STATEMENT", "UPDATE heartbeat SET a = a + 1"}
	}, func() {
		f.startWithConfig(mappingClicks)
		f.waitUntil("the load", func() bool { return f.getStatus().Spaces["clicks"].Tuples == tableCount })
	})
}

func TestMatchedTableWithoutSelectPrivilegeIsReported(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.createTable("clicks_1", 30)
	f.execSQL("CREATE USER narrow@'%' IDENTIFIED BY 'pw'", "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow@'%'",
		"GRANT SELECT ON @db.* TO narrow@'%'")
	f.startAndSync("mysql: {user: narrow, password: pw}\n" + mappingClicks)
	f.stopDaemon()
	f.execSQL("REVOKE SELECT ON @db.* FROM narrow@'%'", "GRANT SELECT ON @db.clicks_1 TO narrow@'%'")
	f.createTable("clicks_2", 0)
	f.execSQL(buildInsert("clicks_2", 101, 102))
	f.startDaemon()
	f.waitForStream()
	f.waitUntil("schema discovery", func() bool { return f.getStatus().Spaces["clicks"].State != "refreshing" })
	f.execSQL(buildInsert("clicks_2", 103, 104))
	f.waitUntilStale("clicks", "GRANT SELECT ON `@db`.*")
}

func TestTruncateOfASameNamedTemporaryTableKeepsTheSpace(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.replicateTableT(30)
	f.requireNoError(f.openConnection().Exec("SET binlog_format = MIXED", "CREATE TEMPORARY TABLE t (id INT)", "TRUNCATE t"))
	f.requireEqual("t", selectT)
}

func TestGeneratedKeyStaysFirstThroughAnAlter(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, mysql8Sources...))
	f.execSQL("SET sql_generate_invisible_primary_key = ON", "CREATE TABLE t (a INT)", "INSERT INTO t VALUES (1)")
	f.startAndSync("mappings: [{database: @db, table: t, space: t, columns: [my_row_id, a]}]")
	f.execSQL("ALTER TABLE t ADD x BIGINT NOT NULL DEFAULT 77 FIRST", "INSERT INTO t (a) VALUES (2)")
	f.requireEqual("t", "SELECT my_row_id, a FROM t")
}

func TestSavepointNamesThatDifferInAccentsLoseNoRow(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, mariaDBSources...))
	f.execSQL("CREATE TABLE m (id INT) ENGINE=MyISAM")
	f.replicateTableT(1)
	f.execSQL("BEGIN", buildInsert("t", 2, 2), "SAVEPOINT `é`", buildInsert("t", 3, 3), "SAVEPOINT e", buildInsert("t", 4, 4),
		"INSERT INTO m VALUES (1)", "ROLLBACK TO `é`", "COMMIT")
	f.requireEqual("t", selectT)
}

func TestCheckRejectsAVersionedParent(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, mariaDBSources...))
	f.execSQL("CREATE TABLE p (id INT PRIMARY KEY) WITH SYSTEM VERSIONING", "CREATE TABLE t"+childTableColumns)
	f.writeConfig(mappingT)
	assert.Contains(t, f.runSubcommand(1, "check"), f.expandDatabase("@db.p is system-versioned"))
}

func TestWaitCoversACascadeToManyRows(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, fastStartingSources...))
	f.execSQL("CREATE TABLE p (id INT PRIMARY KEY)", "INSERT INTO p VALUES (1)", "CREATE TABLE t"+childTableColumns,
		"INSERT INTO t VALUES "+joinRange("(#, 1, 'x')", 1, 1500))
	// The delay lets the wait begin before the change arrives.
	proxy, proxyConfig := f.startSourceProxy()
	f.startAndSync(proxyConfig + "\nspaces: {t: {indexes: {a: {parts: [a]}}}}" + mappingT)
	proxy.SetDelay(20 * time.Millisecond)
	f.execSQL("DELETE FROM p")
	assert.EqualValues(t, 0, f.evalAfterWait("box.space.t:len()"))
}

// newSlowKeyReadFixture replicates t over a delayed connection, with an update_call. The callback
// needs full rows, so each minimal row image makes its key pending.
func newSlowKeyReadFixture(t *testing.T) *fixture {
	f := newSharedFixture(t, pickSource(t, mariaDBSources...))
	f.createTable("t", 1)
	f.evalLua("rawset(_G, 'put', function(row) box.space.t:replace{row[0], row[1], row[2]} end)")
	proxy, proxyConfig := f.startSourceProxy()
	f.startAndSync(proxyConfig + buildMappingT("[id, a, b], update_call: put"))
	proxy.SetDelay(10 * time.Millisecond)
	return f
}

func TestWaitCoversAWriteMadeWhileItsKeyIsBeingRead(t *testing.T) {
	f := newSlowKeyReadFixture(t)
	f.execSQL("SET binlog_row_image = MINIMAL")
	for n := 20; n < 50; n += 2 {
		f.execSQL(substituteNumber("UPDATE t SET a = -#", n))
		time.Sleep(time.Duration(n) * time.Millisecond)
		f.execSQL(substituteNumber("UPDATE t SET a = #", n))
		assert.EqualValues(t, n, f.evalAfterWait("box.space.t:get(1)[2]"))
	}
}

func TestWaitForOneSpaceIsNotBlockedByAnotherWhoseTableWasDropped(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 1)
	f.createTable("u", 1)
	f.startAndSync(mappingT + extraMappingU)
	f.execSQL("DROP TABLE u")
	f.waitUntilStale("u")
	f.execSQL("UPDATE t SET a = 7")
	f.requireWaitResult(true, waitTimeout.Seconds(), "t")
	f.requireEqualNow("t", selectT)
	f.requireWaitResult(false, 0.1)
}

func TestWaitReturnsWhileAHotKeyIsAlwaysPending(t *testing.T) {
	f := newSlowKeyReadFixture(t)
	f.runUnderLoad(func(*rand.Rand) []string {
		return []string{"SET binlog_row_image = MINIMAL", "UPDATE t SET a = a + 1"}
	}, func() {
		f.waitUntil("the key to be pending", func() bool { return f.getStatus().Spaces["t"].State == "refreshing" })
		written := f.queryValue("SELECT a FROM t")
		end := f.getBinlogPosition()
		assert.Equal(t, true, f.evalLua(`local point, seconds, written = ...
			return replicatord.wait(point, seconds) and box.space.t:get(1).a >= tonumber(written)`,
			map[string]any{"file": end.File, "position": end.Offset}, waitTimeout.Seconds(), written))
	})
}
