package e2e

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestSnapshotRunsConcurrentlyWithWrites(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.createTable("t", 4000)
		f.runUnderLoad(generateWrites(4000), func() { f.startAndSync(buildThrottleConfig(4000) + mappingT) })
		f.requireEqual("t", selectT)
		f.assertScanCount("t", 1)
	})
}

func TestSnapshotPaginatesOverEdgeCaseKeys(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ columns, row string }{
		"case-insensitive names in one group": {"grp INT, name VARCHAR(20)", "(1, CONCAT(ELT(# % 3 + 1, 'a', 'B', 'é'), #))"},
		"an enum that sorts by number":        {"grp ENUM('z', 'm', 'a'), name INT", "(# % 3 + 1, #)"},
		"bytes and quotes":                    {"grp BINARY(4), name VARCHAR(20) CHARACTER SET latin1", `(CHAR(# % 256), 'é''\\#')`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.execSQL("CREATE TABLE k ("+testCase.columns+", PRIMARY KEY (grp, name))", "INSERT INTO k VALUES "+joinRange(testCase.row, 1, 12000))
			f.startWithConfig("mappings: [{database: @db, table: k, space: k, columns: [grp, name]}]")
			f.requireEqual("k", "SELECT * FROM k")
			f.execSQL("DELETE FROM k LIMIT 300")
			f.requireEqual("k", "SELECT * FROM k")
		})
	}
}

func TestKilledSnapshotResumes(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 5000)
	f.startWithConfig(buildThrottleConfig(500) + mappingT)
	f.waitForPartialLoad("t")
	f.daemon.Kill()
	assert.Equal(t, "loading", f.getStatus().Spaces["t"].State)

	// A snapshot that restarted from the first key would see the change that is not logged.
	f.execSQL("DELETE FROM t WHERE id IN (1, 5000)")
	f.execWithoutBinlog("UPDATE t SET b = 'read twice' WHERE id = 2")
	f.startAndSync(mappingT)
	f.execWithoutBinlog("UPDATE t SET b = 'row 2' WHERE id = 2")
	f.requireEqualNow("t", selectT)
	f.assertScanCount("t", 1)
}

func TestRowLoggedButNotYetVisibleArrives(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		sourceName             string
		hasGTID, rotatesBinlog bool
	}{
		"MySQL": {sourceName: "8.4"}, "MySQL with GTIDs": {sourceName: "5.7", hasGTID: true}, "MariaDB": {sourceName: "mariadb"},
		"MariaDB across a rotation": {sourceName: "mariadb", rotatesBinlog: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newIsolatedFixture(t, pickSource(t, testCase.sourceName), testbed.MySQLOptions{GTID: testCase.hasGTID})
			f.createTable("t", 3)
			if testCase.rotatesBinlog {
				f.execSQL("SET GLOBAL max_binlog_size = 4096")
			}
			before := f.getBinlogPosition()
			conn := f.openConnection()
			f.requireNoError(f.mysql.StallCommits(time.Hour))
			var writer sync.WaitGroup
			writer.Go(func() { assert.NoError(t, conn.Exec(buildInsert("t", 4, 400))) })
			f.waitUntil("the insert to be logged", func() bool { return f.getBinlogPosition() != before })

			f.startWithConfig(mappingT)
			f.waitUntil("the daemon to start", func() bool { return f.getStatus().Live })
			f.runSubcommand(1, "wait", "--timeout", "2s")
			assert.Equal(t, "3", f.queryValue("SELECT COUNT(*) FROM t"))
			f.requireNoError(f.mysql.ReleaseCommits())
			writer.Wait()
			f.requireEqual("t", selectT)
		})
	}
}

func TestScanObeysRowsPerSecond(t *testing.T) {
	f := newFixture(t)
	const rows, rate = 3000, 1000
	f.createTable("t", rows)
	startedAt := time.Now()
	f.startWithConfig(buildThrottleConfig(rate) + mappingT)
	f.requireEqual("t", selectT)
	// Only a lower bound, which a slow machine cannot break. The burst size is one second of rows.
	assert.GreaterOrEqual(t, time.Since(startedAt), (rows/rate-1)*time.Second)
}

func TestScanIsThrottledBySourceLoadWhileStreamingContinues(t *testing.T) {
	f := newFastIsolatedFixture(t)
	const limit = "scan: {max_threads_running: 6}"
	f.createTable("t", 3)
	f.createTable("u", 100)
	f.startAndSync(limit + mappingT)
	f.queryValue("SELECT GET_LOCK('busy', 0)")
	var blockedQueries sync.WaitGroup
	for range 8 {
		conn := f.openConnection()
		blockedQueries.Go(func() { assert.NoError(t, conn.Exec("DO GET_LOCK('busy', 600)", "DO RELEASE_LOCK('busy')")) })
	}
	f.waitUntil("a busy source", func() bool {
		return f.queryValue("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE STATE = 'User lock'") == "8"
	})

	f.reloadConfig(limit + mappingT + extraMappingU)
	f.waitUntil("the new space", func() bool { return f.getStatus().Spaces["u"].State == "loading" })
	f.execSQL(buildInsert("t", 4, 4))
	f.waitUntilEqual("t", selectT)
	f.runSubcommand(1, "wait", "--timeout", "1s")
	f.requireTuples("u")

	f.execSQL("DO RELEASE_LOCK('busy')")
	blockedQueries.Wait()
	f.requireEqual("u", selectU)
}

func TestSnapshotWaitsForNoRowLock(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 10)
	f.requireNoError(f.openConnection().Exec("BEGIN", "UPDATE t SET b = 'uncommitted'"))
	f.startWithConfig(mappingT)
	f.requireEqual("t", selectT)
}
