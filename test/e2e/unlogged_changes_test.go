package e2e

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	// detectionTimeout is how long a space may stay ready after an unlogged change.
	detectionTimeout = 15 * time.Second
	// pollCycleDuration is longer than a poll of all tables with its confirmation.
	pollCycleDuration = 6 * time.Second
)

// unloggedChange changes a table of 100 rows, which # stands for. @columns is its definition.
type unloggedChange struct {
	name string
	// before and after are logged.
	before, unlogged, after []string
}

var unloggedChanges = []unloggedChange{
	// The first row stays the same, so only the catalog shows this change.
	{name: "recreate", unlogged: []string{"DROP TABLE #", "CREATE TABLE # @columns", buildInsert("#", 1, 40)}},
	{name: "truncate", unlogged: []string{"TRUNCATE #"}},
	{name: "reinsert", unlogged: []string{"TRUNCATE #"}, after: []string{buildInsert("#", 1, 3), buildInsert("#", 100, 100)}},
	{name: "reload", unlogged: []string{"TRUNCATE #", buildInsert("#", 201, 230)}},
	{name: "columns", unlogged: []string{"ALTER TABLE # CHANGE a extra INT, CHANGE extra a INT"}, after: []string{"UPDATE # SET a = 7 WHERE id = 5"}},
	{name: "swap", unlogged: []string{"RENAME TABLE # TO #_old, #_new TO #"}},
	{name: "filled", before: []string{"TRUNCATE #", buildInsert("#", 1, 50)}, unlogged: []string{"TRUNCATE #"}},
	{name: "indexed", before: []string{"ALTER TABLE # ADD INDEX (a)"}, unlogged: []string{"TRUNCATE #"}},
}

// forEachUnloggedChange calls handle with one table for each change and engine.
func forEachUnloggedChange(handle func(table string, change unloggedChange, expand func(...string) []string)) {
	for _, engine := range []string{"InnoDB", "MyISAM"} {
		for _, change := range unloggedChanges {
			table := change.name + "_" + strings.ToLower(engine)
			replacer := strings.NewReplacer("#", table, "@columns", columnsOfT+" ENGINE = "+engine)
			handle(table, change, func(statements ...string) (expanded []string) {
				for _, statement := range statements {
					expanded = append(expanded, replacer.Replace(statement))
				}
				return expanded
			})
		}
	}
}

// waitUntilNoticed waits until each space has left the state ready or has been scanned again.
func (f *fixture) waitUntilNoticed(spaces ...string) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		statuses := f.getStatus().Spaces
		for _, space := range spaces {
			assert.True(t, statuses[space].State != "ready" || statuses[space].Scans > 1, "space %s is still ready", space)
		}
	}, detectionTimeout, 100*time.Millisecond)
}

func testUnloggedChanges(f *fixture, isDaemonDown bool) {
	config := "mappings:"
	var spaces []string
	forEachUnloggedChange(func(table string, _ unloggedChange, expand func(...string) []string) {
		f.execSQL(expand("CREATE TABLE # @columns", "CREATE TABLE #_new LIKE #", buildInsert("#", 1, 100), "INSERT INTO #_new SELECT id, -a, b, 0 FROM #")...)
		config += expand("\n- {database: @db, table: #, space: #, columns: [id, a, b]}")[0]
		spaces = append(spaces, table)
	})
	f.startAndSync(config)
	forEachUnloggedChange(func(_ string, change unloggedChange, expand func(...string) []string) {
		f.execSQL(expand(change.before...)...)
	})
	f.waitForSync()
	if isDaemonDown {
		f.stopDaemon()
	}
	forEachUnloggedChange(func(_ string, change unloggedChange, expand func(...string) []string) {
		f.execWithoutBinlog(expand(change.unlogged...)...)
		f.execSQL(expand(change.after...)...)
	})
	if isDaemonDown {
		f.startDaemon()
	}
	f.waitUntilNoticed(spaces...)
	for _, space := range spaces {
		f.requireEqual(space, "SELECT id, a, b FROM "+space)
		f.assertScanCount(space, 2)
	}
}

func TestUnloggedChangesAreResynced(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) { testUnloggedChanges(newSharedFixture(t, source), false) })
}

func TestUnloggedChangesWhileTheDaemonIsDownAreResynced(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) { testUnloggedChanges(newSharedFixture(t, source), true) })
}

func TestTruncateHiddenByABinlogFilterIsResynced(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.mysql.Options.Flags = []string{"--binlog-do-db=" + f.database}
	f.restartSource()
	f.replicateTableT(500)
	assert.NotContains(t, f.runSubcommand(0, "check"), "binlog-do-db")
	f.runUnderLoad(func(random *rand.Rand) []string {
		return []string{substituteNumber("REPLACE INTO t (id, a) VALUES (#, 0)", 2+random.IntN(20))}
	}, func() {
		f.execSQL("USE mysql", "TRUNCATE @db.t", "USE @db")
		f.waitUntilNoticed("t")
		f.waitUntil("the resync to end", func() bool { return f.getStatus().Spaces["t"].State == "ready" })
	})
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 2)
}

func TestUnloggedMembersOfAWildcardAreResynced(t *testing.T) {
	f := newFixture(t)
	f.createTable("part_1", 50)
	f.createTable("part_2", 0)
	f.execSQL(buildInsert("part_2", 51, 100))
	f.startAndSync("mappings:\n- {database: @db, table: 'part_*', space: t, columns: [id, a, b]}")
	f.execWithoutBinlog("CREATE TABLE part_3 LIKE part_1", buildInsert("part_3", 101, 150))
	f.waitUntilEqual("t", "SELECT id, a, b FROM part_1 UNION SELECT id, a, b FROM part_2 UNION SELECT id, a, b FROM part_3")
	f.execWithoutBinlog("DROP TABLE part_1")
	f.waitUntilEqual("t", "SELECT id, a, b FROM part_2 UNION SELECT id, a, b FROM part_3")
}

func TestUnloggedChangeOfAnAncestorIsResynced(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, "5.7", "8.4", "mariadb"))
	f.execSQL("CREATE TABLE parent (id INT PRIMARY KEY, other INT)", "INSERT INTO parent VALUES (1, 2), (2, 1)",
		"CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(40), FOREIGN KEY (a) REFERENCES parent (id) ON DELETE CASCADE)",
		"INSERT INTO t VALUES (1, 1, 'first'), (2, 2, 'second')")
	f.startAndSync(mappingT + "\nspaces: {t: {indexes: {a: {parts: [a]}}}}")
	f.execWithoutBinlog("ALTER TABLE parent MODIFY other INT FIRST")
	f.execSQL("DELETE FROM parent WHERE id = 1")
	f.waitUntilEqual("t", selectT)
}

func TestSpaceIsNotReadyWhileAnUnloggedLoadContinues(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.replicateTableT(100)
		f.execWithoutBinlog("DROP TABLE t", "CREATE TABLE t"+columnsOfT, buildInsert("t", 1001, 1001))
		f.waitUntilNoticed("t")
		for id := 1000; id > 970; id-- {
			f.execWithoutBinlog(buildInsert("t", id, id))
			time.Sleep(200 * time.Millisecond)
			require.Equal(t, "loading", f.getStatus().Spaces["t"].State)
		}
		f.requireEqual("t", selectT)
		f.assertScanCount("t", 2)

		// The load continues after a pause, beside logged writes.
		f.runUnderLoad(func(*rand.Rand) []string { return []string{"UPDATE t SET a = a + 1 WHERE id = 990"} }, func() {
			f.execWithoutBinlog(buildInsert("t", 2000, 2010))
			f.waitUntil("another scan", func() bool { return f.getStatus().Spaces["t"].Scans == 3 })
		})
		f.requireEqual("t", selectT)
	})
}

func TestLoggedChangesCostNoScan(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{Env: []string{"TZ=Asia/Kolkata"}, Flags: []string{"--default-time-zone=-03:00"}})
		config := "mappings:"
		tables := map[string]string{"t": "", "m": " ENGINE = MyISAM", "p": " PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (1000))", "queue": "", "xa": ""}
		for table, options := range tables {
			f.execSQL("CREATE TABLE "+table+columnsOfT+options, buildInsert(table, 1, 20))
			config += strings.ReplaceAll("\n- {database: @db, table: #, space: #, columns: [id, a, b]}", "#", table)
		}
		f.startAndSync(config)
		runDDL := func(round int) {
			for _, table := range []string{"t", "m"} {
				f.execSQL("TRUNCATE "+table, buildInsert(table, 1+round, 10+round), "ALTER TABLE "+table+" ADD INDEX (a)",
					fmt.Sprintf("ALTER TABLE %s ADD added%d INT, COMMENT '%[2]d'", table, round))
			}
			f.execSQL(fmt.Sprintf("ALTER TABLE p ADD PARTITION (PARTITION p%d VALUES LESS THAN (%d))", round, 1000+round), "OPTIMIZE TABLE xa, queue")
		}
		runDDL(1)
		f.execSQL("BEGIN", "DELETE FROM t", "ROLLBACK", "DELETE FROM m", "BEGIN", buildInsert("p", 50, 50), "ROLLBACK", "UPDATE p SET a = a + 1")
		prepared := f.openConnection()
		f.requireNoError(prepared.Exec("XA START 'x'", "DELETE FROM xa", "XA END 'x'", "XA PREPARE 'x'"))
		f.runUnderLoad(func(random *rand.Rand) []string {
			return []string{"DELETE FROM queue", buildInsert("queue", 1, 1+random.IntN(3)), "UPDATE queue SET a = a + 1"}
		}, func() { time.Sleep(pollCycleDuration) })
		f.requireNoError(prepared.Exec("XA COMMIT 'x'"))
		time.Sleep(pollCycleDuration)

		// The next session polls before its stream has passed the DDL.
		f.stopDaemon()
		runDDL(2)
		f.restartSource()
		f.startDaemon()
		f.waitForSync()
		time.Sleep(pollCycleDuration)
		for table := range tables {
			f.requireEqual(table, "SELECT id, a, b FROM "+table)
			f.assertScanCount(table, 1)
		}
		assert.NotContains(t, f.daemon.ReadLog(), "no binlog event")
	})
}

func TestRestartThatChangesFileTimesCostsNoScan(t *testing.T) {
	forEachSource(t, fastStartingSources, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{})
		f.replicateTableT(10)
		f.requireNoError(f.mysql.Stop())
		time.Sleep(time.Second)
		f.requireNoError(filepath.WalkDir(f.mysql.GetDataDirectory(), func(path string, _ fs.DirEntry, _ error) error {
			return os.Lchown(path, os.Getuid(), os.Getgid())
		}))
		f.restartSource()
		f.waitForSync()
		time.Sleep(pollCycleDuration)
		f.requireEqual("t", selectT)
		f.assertScanCount("t", 1)
	})
}

func TestFailoverToATableWithAnotherCreateTimeCostsNoScan(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{GTID: true})
	f.replicateTableT(10)
	replica := testbed.NewMySQL(t, f.mysql.Source, testbed.MySQLOptions{GTID: true})
	f.requireNoError(replica.StartReplicationFrom(f.mysql))
	f.requireNoError(replica.WaitForCatchUp(f.mysql))
	f.requireNoError(replica.PromoteToPrimary())
	f.useSource(replica)
	f.reloadConfig(substituteNumber("mysql: {port: #}", replica.Port) + mappingT)
	f.execSQL(buildInsert("t", 11, 11))
	f.waitUntilEqual("t", selectT)
	time.Sleep(pollCycleDuration)
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)

	f.execWithoutBinlog("TRUNCATE t")
	f.waitUntilEqual("t", selectT)
}

func TestPollsReadNoDefinitionAndFewRows(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.replicateTableT(5000)
	readCounters := func() []string {
		return slices.Concat(f.selectSourceRows("SHOW GLOBAL STATUS LIKE 'Com_show_create_table'"), f.selectSourceRows("SHOW GLOBAL STATUS LIKE 'Handler_read_next'"))
	}
	before := readCounters()
	time.Sleep(pollCycleDuration)
	assert.Equal(t, before, readCounters())
}
