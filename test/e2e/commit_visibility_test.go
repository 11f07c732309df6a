package e2e

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

// waitForReason waits until the reason of space contains text, and requires that the wait is no failure.
func (f *fixture) waitForReason(space, text string) {
	f.t.Helper()
	f.waitUntil("the reason of "+space+" to contain "+text, func() bool { return strings.Contains(f.getStatus().Spaces[space].Reason, text) })
	assert.Equal(f.t, "loading", f.getStatus().Spaces[space].State)
}

// startBlockedStatement executes statement on conn in the background, and returns when it has been logged.
// The returned function waits until it has finished.
func (f *fixture) startBlockedStatement(conn *testbed.Conn, statement string) func() {
	f.t.Helper()
	before := f.getBinlogPosition()
	var writer sync.WaitGroup
	writer.Go(func() { assert.NoError(f.t, conn.Exec(statement)) })
	f.waitUntil("the statement to be logged", func() bool { return f.getBinlogPosition() != before })
	return writer.Wait
}

func TestConcurrentInsertDuringScanArrives(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"MyISAM", "Aria", "Aria TRANSACTIONAL = 0"} {
		t.Run("LOCK TABLES on "+engine, func(t *testing.T) {
			f := newSharedFixture(t, pickSource(t, mariaDBSources...))
			// The name has the characters that a LIKE pattern must escape.
			const table = "`log_'%\\`"
			f.execSQL("CREATE TABLE "+table+columnsOfT+" ENGINE = "+engine, buildInsert(table, 1, 3))
			writer := f.openConnection()
			f.requireNoError(writer.Exec("LOCK TABLES "+table+" WRITE CONCURRENT", buildInsert(table, 4, 4)))
			f.startWithConfig(`mappings: [{database: @db, table: 'log_''%\', space: t, columns: [id, a, b]}]`)
			f.waitForReason("t", "lock")
			f.requireNoError(writer.Exec("UNLOCK TABLES"))
			f.requireEqual("t", "SELECT id, a, b FROM "+table)
		})
	}
	for _, sourceName := range []string{"5.7", "8.4"} {
		t.Run("AFTER_COMMIT on "+sourceName, func(t *testing.T) {
			f := newIsolatedFixture(t, pickSource(t, sourceName), testbed.MySQLOptions{})
			f.execSQL("CREATE TABLE t"+columnsOfT+" ENGINE = MyISAM", buildInsert("t", 1, 3))
			f.requireNoError(f.mysql.StallCommits(time.Hour))
			f.execSQL(f.mysql.Source.TranslateStatement("SET GLOBAL rpl_semi_sync_source_wait_point = AFTER_COMMIT"))
			waitForInsert := f.startBlockedStatement(f.openConnection(), buildInsert("t", 4, 4))
			f.startWithConfig(mappingT)
			f.waitForReason("t", "unlock")
			f.requireNoError(f.mysql.ReleaseCommits())
			waitForInsert()
			f.requireEqual("t", selectT)
		})
	}
}

func TestMyISAMTableLoadsBesideReadersAndWriters(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.execSQL("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, a INT, b VARCHAR(40)) ENGINE = MyISAM", buildInsert("t", 1, 3000))
		reader := f.openConnection()
		f.requireNoError(reader.Exec("LOCK TABLES t READ LOCAL"))
		insertRow := func(*rand.Rand) []string { return []string{"INSERT INTO t (a, b) VALUES (1, 'new')"} }
		f.runUnderLoad(insertRow, func() { f.startAndSync(mappingT) })
		f.requireEqual("t", selectT)
	})
}

func TestMyISAMTableLoadsBesideAReader(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{Env: []string{"TZ=America/New_York"}})
		f.execSQL("CREATE TABLE t"+columnsOfT+" ENGINE = MyISAM", buildInsert("t", 1, 3000))
		f.requireNoError(f.openConnection().Exec("LOCK TABLES t READ"))
		f.startWithConfig(mappingT)
		if source.Name == "8.4" {
			// The lock counts as a reader's once the last write is a minute old.
			f.waitForReason("t", "unlock")
			dataFile := filepath.Join(f.mysql.GetDataDirectory(), f.database, "t.MYD")
			f.requireNoError(os.Chtimes(dataFile, time.Time{}, time.Now().Add(-2*time.Minute)))
		}
		f.requireEqual("t", selectT)
	})
}

func TestStatusNamesAnOpenAnonymousTransaction(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, "5.7", "8.4"), testbed.MySQLOptions{})
	f.createTable("t", 3)
	session := f.openConnection()
	f.requireNoError(session.Exec("SET gtid_next = 'ANONYMOUS'", "BEGIN", "UPDATE t SET a = 0"))
	f.startWithConfig(mappingT)
	f.waitForReason("t", "gtid_next = 'ANONYMOUS'")

	// A read that failed this many times would make the space stale.
	f.runSubcommand(1, "wait", "--timeout", "6s")
	assert.Equal(t, "loading", f.getStatus().Spaces["t"].State)
	f.requireNoError(session.Exec("ROLLBACK"))
	f.requireEqual("t", selectT)
}

func TestStatusNamesASemiSyncStall(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{GTID: source.Name == "8.4"})
		f.createTable("t", 3)
		f.requireNoError(f.mysql.StallCommits(time.Hour))
		waitForInsert := f.startBlockedStatement(f.openConnection(), buildInsert("t", 4, 4))
		f.startWithConfig(mappingT)
		f.waitForReason("t", "semi-synchronous replica")
		f.requireNoError(f.mysql.ReleaseCommits())
		waitForInsert()
		f.requireEqual("t", selectT)
	})
}

// endBinlogWithCheckpointAfter makes statement the last transaction of the binlog, followed by a
// checkpoint event. No status variable of MariaDB then shows whether its commit has finished.
func (f *fixture) endBinlogWithCheckpointAfter(statement string) {
	f.t.Helper()
	f.waitUntil("a checkpoint event after the transaction", func() bool {
		// With innodb_flush_log_at_trx_commit = 0, the checkpoint waits for the next flush of the redo log.
		f.execSQL("UPDATE t SET extra = COALESCE(extra, 0) + 1", "FLUSH BINARY LOGS", statement)
		var eventTypes []string
		f.waitUntil("the checkpoint event", func() bool {
			file := f.getBinlogPosition().File
			eventTypes = nil
			hasCheckpoint := false
			for _, row := range f.mysql.MustQuery(f.t, "SHOW BINLOG EVENTS IN '"+file+"'") {
				event := row.ConvertToStrings()
				eventTypes = append(eventTypes, event[2])
				hasCheckpoint = hasCheckpoint || event[2] == "Binlog_checkpoint" && event[5] == file
			}
			return hasCheckpoint
		})
		return slices.Equal(eventTypes[len(eventTypes)-2:], []string{"Xid", "Binlog_checkpoint"})
	})
}

func TestMariaDBReadAfterACheckpointIsProvenByItsResult(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, mariaDBSources...), testbed.MySQLOptions{Flags: []string{"--innodb-flush-log-at-trx-commit=0"}})
	f.createTable("t", 3)
	f.createTable("u", 3)
	f.endBinlogWithCheckpointAfter("UPDATE t SET a = a + 1")
	// The daemon cannot distinguish this transaction from one that is logged and has not finished its commit.
	session := f.openConnection()
	f.requireNoError(session.Exec("BEGIN", buildInsert("t", 4, 4)))

	f.startWithConfig(mappingT + extraMappingU)
	f.waitUntilEqual("u", selectU)
	f.waitForReason("t", "uncommitted transaction")

	// Any later commit proves that the earlier ones have finished.
	f.execSQL("UPDATE u SET a = 0")
	f.requireEqual("t", selectT)
}

func TestMariaDBReadWaitsForALoggedXACommitOnly(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, mariaDBSources...), testbed.MySQLOptions{})
	f.createTable("t", 3)
	const xid = " 'global', 'branch', 7"
	session := f.openConnection()
	prepare := func(id int) {
		f.requireNoError(session.Exec("XA START"+xid, buildInsert("t", id, id), "XA END"+xid, "XA PREPARE"+xid))
	}
	prepare(4)
	f.requireNoError(session.Exec("XA COMMIT" + xid))

	// XA RECOVER lists an xid whose last logged transaction is its XA COMMIT, as it does until that has finished.
	f.requireNoError(session.Exec("SET sql_log_bin = 0"))
	prepare(5)
	f.execSQL("FLUSH BINARY LOGS")
	f.startWithConfig(mappingT)
	f.waitForReason("t", "XA COMMIT")
	f.requireNoError(session.Exec("XA ROLLBACK"+xid, "SET sql_log_bin = 1"))
	f.requireEqual("t", selectT)

	// A transaction that stays prepared does not delay a scan.
	f.stopDaemon()
	prepare(6)
	f.execSQL("FLUSH BINARY LOGS")
	f.createTable("u", 3)
	f.startAndSync(mappingT + extraMappingU)
	f.requireEqualNow("u", selectU)
}

func TestMariaDBLoadsWithoutOptimizedThreadScheduling(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, mariaDBSources...), testbed.MySQLOptions{Flags: []string{"--binlog-optimize-thread-scheduling=OFF"}})
	f.createTable("t", 4000)
	f.runUnderLoad(generateWrites(4000), func() { f.startAndSync(mappingT) })
	f.requireEqual("t", selectT)
}
