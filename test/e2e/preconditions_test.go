package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

// restartSource restarts the source with its current options.
func (f *fixture) restartSource() {
	f.t.Helper()
	f.requireNoError(f.mysql.Restart())
	f.useSource(f.mysql)
}

// requireStaleAcrossRestart checks that the space t is stale for a reason with substrings, before and after a restart of the daemon.
func (f *fixture) requireStaleAcrossRestart(substrings ...string) {
	f.t.Helper()
	f.waitUntilStale("t", substrings...)
	f.restartDaemon()
	f.waitUntil("the daemon to start", func() bool {
		status := f.getStatus()
		return status.State == "streaming" || status.State == "halted"
	})
	f.waitUntilStale("t", substrings...)
	assertContainsAll(f.t, f.runSubcommand(1, "status"), substrings...)
}

func TestSourceThatBecomesAnUnloggedReplicaIsStaleUntilPromoted(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{Flags: []string{"--log-slave-updates=OFF"}})
		f.replicateTableT(100)
		primary := testbed.NewMySQL(t, source, testbed.MySQLOptions{})
		primary.MustExec(t, "SET sql_log_bin = 0", "CREATE DATABASE "+f.database+" CHARACTER SET utf8mb4", "USE "+f.database,
			"CREATE TABLE t"+columnsOfT, buildInsert("t", 1, 100), "SET sql_log_bin = 1")
		f.requireNoError(f.mysql.StartReplicationFrom(primary))
		primary.MustExec(t, "DELETE FROM t WHERE id BETWEEN 10 AND 90", "UPDATE t SET a = 0 WHERE id = 5")
		f.requireNoError(f.mysql.WaitForCatchUp(primary))
		f.requireStaleAcrossRestart("log_slave_updates is OFF", "read from the primary")

		f.stopDaemon()
		f.requireNoError(f.mysql.PromoteToPrimary())
		f.startDaemon()
		f.waitUntilEqual("t", selectT)

		f.requireNoError(f.mysql.StartReplicationFrom(testbed.NewMySQL(t, source, testbed.MySQLOptions{})))
		f.waitUntilStale("t", "log_slave_updates is OFF")
		f.requireNoError(f.mysql.PromoteToPrimary())
		f.waitUntilEqual("t", selectT)
	})
}

func TestRestartWithSettingsThatLoseChangesIsStaleUntilReverted(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ flags, reason []string }{
		"an ignored database": {[]string{"--binlog-ignore-db=@db"}, []string{"does not log database", "remove it from binlog-ignore-db"}},
		"no binlog":           {[]string{"--skip-log-bin"}, []string{"has no binlog", "set log_bin"}},
		"filtered statements": {[]string{"--binlog-do-db=@db", "--binlog-format=STATEMENT"}, []string{"binlog_format is STATEMENT", "SET GLOBAL binlog_format"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFastIsolatedFixture(t)
			f.replicateTableT(100)
			for _, flag := range testCase.flags {
				f.mysql.Options.Flags = append(f.mysql.Options.Flags, f.expandDatabase(flag))
			}
			f.restartSource()
			f.execSQL("USE mysql", "DELETE FROM @db.t WHERE id BETWEEN 10 AND 90")
			f.requireStaleAcrossRestart(testCase.reason...)
			f.mysql.Options.Flags = nil
			f.restartSource()
			f.waitUntilEqual("t", selectT)
		})
	}
}

func TestRevokedPrivilegesAreReportedUntilGranted(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.replicateTableT(10)
	f.execSQL("REVOKE REPLICATION CLIENT ON *.* FROM " + testbed.User)
	f.waitUntilHalted("GRANT REPLICATION CLIENT")
	f.restartDaemon()
	f.waitUntilHalted("GRANT REPLICATION CLIENT")
	f.execSQL(buildInsert("t", 11, 11), "GRANT REPLICATION CLIENT ON *.* TO "+testbed.User)
	f.waitUntilEqual("t", selectT)
	f.assertScanCount("t", 1)

	f.execSQL("REVOKE SELECT ON *.* FROM " + testbed.User)
	f.requireStaleAcrossRestart("GRANT SELECT")
	f.execSQL(buildInsert("t", 12, 12), "GRANT SELECT ON *.* TO "+testbed.User)
	f.waitUntilEqual("t", selectT)
}

func TestCrashUnderATemporarySettingCausesResync(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{Flags: []string{"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}})
	f.replicateTableT(3)
	f.execSQL("SET GLOBAL sync_binlog = 0")
	f.waitUntil("the setting to be stored", func() bool {
		return f.evalLua("return require('json').encode(box.space.ReplicationState:select()):find('CrashUnsafe') ~= nil") == true
	})
	f.execWithoutBinlog("DELETE FROM t WHERE id = 2") // as if the log had lost its tail
	f.mysql.Kill()
	f.restartSource()
	f.requireEqual("t", selectT)
}

func TestSettingsThatLoseNoChangeKeepTheStreamRunning(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{GTID: true})
	f.replicateTableT(3)
	f.execSQL("SET GLOBAL binlog_row_image = MINIMAL", "SET GLOBAL binlog_format = MIXED")
	f.waitForLog("binlog_row_image is MINIMAL")
	f.waitForLog("binlog_format is MIXED")
	f.execSQL("UPDATE t SET a = 0", "SET GLOBAL server_id = 77", buildInsert("t", 4, 4))
	f.requireEqual("t", selectT)
	f.restartDaemon()
	f.execSQL(buildInsert("t", 5, 5))
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
	assert.True(t, f.daemon.IsRunning())
}
