package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestResumesPastBinlogNumber999999(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, mariaDBSources...), testbed.MySQLOptions{})
	f.execSQL("RESET MASTER TO 999999")
	f.replicateTableT(3)
	f.execSQL(buildInsert("t", 4, 4), "FLUSH BINARY LOGS", buildInsert("t", 5, 5))
	f.requireEqual("t", selectT)
	f.stopDaemon()
	f.execSQL(buildInsert("t", 6, 6))
	f.startDaemon()
	f.requireEqual("t", selectT)
	assert.Equal(t, "db-bin.1000000", f.getStatus().File)
	f.assertScanCount("t", 1)
}

func TestUnavailablePositionResyncsEverySpace(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		sourceName     string
		hasGTID        bool
		removePosition func(*fixture)
	}{
		"purged":            {"5.7", false, (*fixture).purgeBinlogs},
		"purged with GTIDs": {"8.0", true, (*fixture).purgeBinlogs},
		"purged on MariaDB": {"mariadb", true, (*fixture).purgeBinlogs},
		"reset":             {"5.7", false, resetAndRefillBinlog},
		"reset with GTIDs":  {"5.7", true, resetAndRefillBinlog},
		"reset on MariaDB":  {"mariadb", true, resetAndRefillBinlog},
	} {
		t.Run(name, func(t *testing.T) {
			f := newIsolatedFixture(t, pickSource(t, testCase.sourceName), testbed.MySQLOptions{GTID: testCase.hasGTID})
			f.execSQL("CREATE TABLE other (i INT)")
			f.createTable("t", 100)
			f.createTable("u", 100)
			f.startAndSync(mappingT + extraMappingU)
			f.stopDaemon()
			f.execSQL("DELETE FROM t WHERE id = 1", "UPDATE u SET a = 0 WHERE id = 2")
			testCase.removePosition(f)
			f.execSQL(buildInsert("t", 101, 101))
			f.startDaemon()
			f.requireEqual("t", selectT)
			f.requireEqualNow("u", selectU)
		})
	}
}

// resetAndRefillBinlog leaves a log that has the old file name, offset and GTIDs, with other contents.
func resetAndRefillBinlog(f *fixture) {
	previous := f.getBinlogPosition()
	f.execSQL("RESET MASTER")
	for f.getBinlogPosition().Offset < 2*previous.Offset {
		f.execSQL("INSERT INTO other VALUES (1)")
	}
}

func TestPositionAdvancesWithUnmappedWrites(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.createTable("other", 0)
	f.replicateTableT(3)
	f.execSQL(buildInsert("other", 1, 9), "FLUSH BINARY LOGS", buildInsert("other", 10, 19), "FLUSH BINARY LOGS")
	f.waitForStream()
	f.daemon.Kill()
	f.execSQL("PURGE BINARY LOGS TO '"+f.getBinlogPosition().File+"'", buildInsert("t", 4, 4))
	f.startDaemon()
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}

func TestFailover(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		sourceName         string
		hasGTID, isLagging bool
	}{
		"by GTID causes no scan":                                    {"8.4", true, false},
		"by GTID on MariaDB causes no scan":                         {"mariadb", true, false},
		"to a primary that lacks transactions":                      {"5.7", true, true},
		"to a MariaDB primary that lacks transactions":              {"mariadb", true, true},
		"without GTIDs to binlogs of the same name causes a resync": {"5.7", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newIsolatedFixture(t, pickSource(t, testCase.sourceName), testbed.MySQLOptions{GTID: testCase.hasGTID})
			previous := f.mysql
			newPrimary := testbed.NewMySQL(t, f.mysql.Source, f.mysql.Options)
			f.requireNoError(newPrimary.StartReplicationFrom(previous))
			proxy, proxyConfig := f.startSourceProxy()
			f.createTable("t", 100)
			f.startAndSync(proxyConfig + mappingT)
			f.execSQL("UPDATE t SET a = 1 WHERE id = 1")
			f.requireNoError(newPrimary.WaitForCatchUp(previous))
			f.requireNoError(newPrimary.PromoteToPrimary())
			if testCase.isLagging {
				f.execSQL("UPDATE t SET b = 'lost' WHERE id = 2", buildInsert("t", 101, 101))
			}
			f.waitForSync()

			previous.Kill()
			f.useSource(newPrimary)
			// More transactions than were lost, so that MariaDB reuses their numbers.
			f.execSQL("DELETE FROM t WHERE id = 3", buildInsert("t", 102, 102), buildInsert("t", 103, 103), buildInsert("t", 104, 104))
			proxy.SetTarget(newPrimary.GetAddress())
			f.requireEqual("t", selectT)
			assert.Equal(t, testCase.hasGTID && !testCase.isLagging, f.getStatus().Spaces["t"].Scans == 1, "whether the failover caused no scan")

			f.restartDaemon()
			f.execSQL(buildInsert("t", 105, 105))
			f.requireEqual("t", selectT)
		})
	}
}

func TestSourceRestoredFromABackupIsResynced(t *testing.T) {
	f := newFastIsolatedFixture(t)
	runWithSourceStopped := func(action func() error) {
		f.requireNoError(f.mysql.Stop())
		f.requireNoError(action())
		f.requireNoError(f.mysql.Start())
		f.useSource(f.mysql)
	}
	backup := filepath.Join(t.TempDir(), "backup")
	f.createTable("t", 100)
	runWithSourceStopped(func() error { return os.CopyFS(backup, os.DirFS(f.mysql.GetDataDirectory())) })
	f.startAndSync(mappingT)
	f.execSQL("UPDATE t SET a = 1 WHERE id = 1")
	f.waitForSync()
	f.stopDaemon()

	runWithSourceStopped(func() error {
		f.requireNoError(os.RemoveAll(f.mysql.GetDataDirectory()))
		return os.Rename(backup, f.mysql.GetDataDirectory())
	})
	// An event of the same length puts a boundary exactly at the saved offset.
	f.execSQL("UPDATE t SET a = 1 WHERE id = 2", buildInsert("t", 101, 101))
	f.startDaemon()
	f.requireEqual("t", selectT)
}

var duplicateServerIDPattern = regexp.MustCompile(`(?i)(warn|error).*424242`)

func TestDuplicateServerIDIsReported(t *testing.T) {
	f := newFastIsolatedFixture(t)
	const config = "mysql: {server_id: 424242}" + mappingT
	f.createTable("t", 3)
	f.startAndSync(config)
	secondDaemon := testbed.NewDaemon(t, f.mysql, testbed.NewTarantool(t, testbed.TarantoolOptions{}), f.expandDatabase(config))
	f.requireNoError(secondDaemon.Start())
	f.waitUntil("an error that names the id", func() bool { return duplicateServerIDPattern.MatchString(f.daemon.ReadLog()) })

	secondDaemon.Kill()
	f.execSQL(buildInsert("t", 4, 4))
	f.requireEqual("t", selectT)
	assert.Less(t, len(duplicateServerIDPattern.FindAllString(f.daemon.ReadLog(), -1)), 10, "evictions")
}

func TestConnectionClosedTwiceInsideOneTransaction(t *testing.T) {
	t.Parallel()
	for _, gtid := range []bool{false, true} {
		t.Run(fmt.Sprint("GTID ", gtid), func(t *testing.T) {
			f := newIsolatedFixture(t, pickSource(t, "5.7"), testbed.MySQLOptions{GTID: gtid})
			proxy, proxyConfig := f.startSourceProxy()
			f.execSQL("CREATE TABLE t (id INT PRIMARY KEY, a INT, b TEXT)")
			f.startAndSync(proxyConfig + mappingT)
			// With the target suspended, the daemon cannot reconnect before the second disconnect
			// is scheduled.
			f.tarantool.Suspend()
			proxy.CloseConnectionsAfter(1 << 20)
			f.execSQL("INSERT INTO t VALUES " + joinRange("(#, #, REPEAT('x', 1000))", 1, 4000))
			f.waitUntil("the first disconnect", func() bool { return !proxy.IsClosePending() })
			proxy.CloseConnectionsAfter(2 << 20)
			f.tarantool.Resume()
			f.requireEqual("t", selectT)
			require.False(t, proxy.IsClosePending(), "the second disconnect did not occur")
			f.assertScanCount("t", 1)
		})
	}
}

func TestRepointSkipsToThePositionGiven(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]func(testbed.Position) []string{
		"file": func(p testbed.Position) []string {
			return listStrings("--file", p.File, "--position", fmt.Sprint(p.Offset))
		},
		"gtid": func(p testbed.Position) []string { return listStrings("--gtid", p.GTIDs) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newSharedFixture(t, pickSource(t, gtidSources...))
			f.replicateTableT(3)
			f.stopDaemon()
			f.execSQL(buildInsert("t", 4, 4))
			f.runSubcommand(0, "repoint", flags(f.getBinlogPosition())...)
			f.execSQL(buildInsert("t", 5, 5))
			f.startDaemon()
			f.requireEqual("t", selectT+" WHERE id <> 4")
			f.assertScanCount("t", 1)
		})
	}
}
