package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

const partitionT = "ALTER TABLE t PARTITION BY RANGE (id) (PARTITION p1 VALUES LESS THAN (100), PARTITION p2 VALUES LESS THAN (5000))"

func TestMetadataOnlyDDLCausesNoScan(t *testing.T) {
	runScenarios(t, []scenario{
		{name: "unmapped columns are added and dropped", expectsNoScan: true, runsOnEverySource: true, action: listStrings(
			"ALTER TABLE t ADD front BIGINT FIRST", "UPDATE t SET a = 1, front = 2 WHERE id = 1",
			"ALTER TABLE t DROP extra, ADD middle TEXT AFTER a", "UPDATE t SET a = 3, middle = 'm' WHERE id = 2",
			"ALTER TABLE t CHANGE front renamed VARCHAR(300) AFTER id", "UPDATE t SET a = 4 WHERE id = 3")},
		{name: "indexes and table options", expectsNoScan: true, action: listStrings(
			"CREATE INDEX by_a ON t (a)", "ALTER TABLE t ADD INDEX by_b (b(5)), COMMENT 'drop a'", "DROP INDEX by_a ON t", "ANALYZE TABLE t")},
		{name: "as tools write it", expectsNoScan: true, action: listStrings(
			"/* deploy 7; DROP TABLE t */ aLtEr -- why not\n TABLE `@db` . `t` ADD COLUMN `odd, ``name` INT DEFAULT 1 AFTER `ID`",
			"/*!40000 ALTER TABLE `t` DISABLE KEYS */", "/*!40000 ALTER TABLE `t` ENABLE KEYS */",
			"SET sql_mode = 'ANSI_QUOTES'", `ALTER TABLE "t" DROP "extra"`)},
		{name: "an empty partition is added", expectsNoScan: true, setup: listStrings(partitionT),
			action: listStrings("ALTER TABLE t ADD PARTITION (PARTITION p3 VALUES LESS THAN (9000))", buildInsert("t", 6000, 6001))},
		{name: "other tables change", expectsNoScan: true, action: listStrings(
			"CREATE TABLE tt LIKE t", "CREATE DATABASE @db_2", "CREATE TABLE @db_2.t (x INT)", "TRUNCATE @db_2.t", "DROP TABLE tt", "DROP DATABASE @db_2")},
	})
}

func TestSpaceMatchesSourceAfterDataChangingDDL(t *testing.T) {
	runScenarios(t, []scenario{
		{name: "mapped columns of one type are reordered",
			config: "\nmappings: [{database: @db, table: t, space: t, columns: [id, a, extra]}]",
			query:  "SELECT id, a, extra FROM t", action: listStrings(
				"INSERT INTO t (id, a, extra) VALUES (301, 1, 2)",
				"ALTER TABLE t MODIFY extra INT AFTER id", "INSERT INTO t (id, a, extra) VALUES (302, 3, 4)")},
		{name: "a mapped column is dropped and added", runsWithKill: true, runsOnEverySource: true, action: listStrings("ALTER TABLE t DROP a, ADD a INT DEFAULT 7")},
		{name: "a mapped column is truncated", action: listStrings("SET sql_mode = ''", "ALTER TABLE t MODIFY b VARCHAR(5) CHARACTER SET latin1")},
		{name: "a table is swapped in", runsWithKill: true, action: listStrings(
			"CREATE TABLE t2 (front INT, id INT PRIMARY KEY, a INT, b VARCHAR(40))", buildInsert("t2", 150, 260), "UPDATE t2 SET a = -a",
			"RENAME TABLE t TO t0, t2 TO t", "UPDATE t0 SET a = 0")},
		{name: "nightly rotation", action: listStrings("CREATE TABLE t_new LIKE t", "RENAME TABLE t TO t_yesterday, t_new TO t")},
		{name: "truncate", runsWithKill: true, action: listStrings("/* cron */ truncate `t`")},
		{name: "drop of several tables and create", action: listStrings("CREATE TABLE x (i INT)", "DROP TABLE IF EXISTS x, `t`, y", "CREATE TABLE t"+columnsOfT)},
		{name: "drop of the database", action: listStrings("DROP DATABASE @db", "CREATE DATABASE @db", "USE @db", "CREATE TABLE t"+columnsOfT)},
		{name: "create or replace from a select", sourceNames: mariaDBSources, action: listStrings(
			"CREATE TABLE copy SELECT * FROM t WHERE id > 100", "CREATE OR REPLACE TABLE t (PRIMARY KEY (id)) SELECT * FROM copy")},
		{name: "alter ignore deletes rows", sourceNames: mariaDBSources, setup: listStrings("UPDATE t SET extra = id DIV 2"), action: listStrings("ALTER IGNORE TABLE t ADD UNIQUE (extra)")},
		{name: "drop partition", runsWithKill: true, setup: listStrings(partitionT), action: listStrings("ALTER TABLE t DROP PARTITION p1")},
		{name: "truncate partition", setup: listStrings(partitionT), action: listStrings("ALTER TABLE t TRUNCATE PARTITION p1")},
		{name: "exchange partition", setup: listStrings("CREATE TABLE u LIKE t", buildInsert("u", -5, 5), partitionT),
			action: listStrings("ALTER TABLE t EXCHANGE PARTITION p1 WITH TABLE u")},
		{name: "exchange with another table's partition", setup: listStrings(
			"CREATE TABLE u LIKE t", "ALTER TABLE u PARTITION BY HASH (id) PARTITIONS 1", buildInsert("u", 190, 210)),
			action: listStrings("ALTER TABLE u EXCHANGE PARTITION p0 WITH TABLE t")},
	})
}

func TestHiddenColumnsShiftNoFields(t *testing.T) {
	runScenarios(t, []scenario{
		{name: "invisible and virtual", sourceNames: append([]string{"mariadb"}, mysql8Sources...), expectsNoScan: true,
			setup:  listStrings("ALTER TABLE t ADD hidden INT DEFAULT 5 INVISIBLE FIRST, ADD twice INT AS (a * 2) VIRTUAL AFTER id"),
			config: "\nmappings: [{database: @db, table: t, space: t, columns: [id, a, b, twice, hidden]}]",
			query:  "SELECT id, a, b, twice, hidden FROM t", action: listStrings("UPDATE t SET a = a + 1 WHERE id < 9")},
		{name: "generated invisible primary key", sourceNames: mysql8Sources, expectsNoScan: true,
			setup:  listStrings("DROP TABLE t", "SET sql_generate_invisible_primary_key = ON", "CREATE TABLE t (id INT, a INT, b VARCHAR(40))", buildInsert("t", 1, 200)),
			config: "\nmappings: [{database: @db, table: t, space: t, columns: [my_row_id, id, a, b]}]",
			query:  "SELECT my_row_id, id, a, b FROM t"},
		{name: "long unique hash", sourceNames: mariaDBSources, expectsNoScan: true, setup: listStrings("ALTER TABLE t ADD big TEXT, ADD UNIQUE (big)")},
	})
}

func TestNameMatchingHonorsLowerCaseTableNames(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{Flags: []string{"--lower-case-table-names=1"}})
	f.execSQL("CREATE DATABASE shop")
	f.createTable("shop.items", 3)
	f.startAndSync("mappings: [{database: Shop, table: Items, space: t, columns: [ID, A, b]}]")
	f.execSQL(buildInsert("shop.items", 4, 5))
	f.requireEqual("t", "SELECT id, a, b FROM shop.items")
	f.execSQL("TRUNCATE SHOP.ITEMS")
	f.requireEqual("t", "SELECT id, a, b FROM shop.items")
}

func TestMissingTableOrColumnMakesSpaceStaleUntilRestored(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ removeSQL, restoreSQL, expectedReason string }{
		"table":  {"RENAME TABLE t TO elsewhere", "RENAME TABLE elsewhere TO t", "@db.t"},
		"column": {"ALTER TABLE t DROP b", "ALTER TABLE t ADD b VARCHAR(40) DEFAULT 'back'", "b"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTable("t", 50)
			f.createTable("u", 5)
			f.startAndSync(mappingT + extraMappingU)
			tuplesBefore := f.selectTargetRows("t")

			f.execSQL(testCase.removeSQL)
			f.waitUntilStale("t", testCase.expectedReason)
			f.restartDaemon()
			f.execSQL("DELETE FROM u WHERE id = 1")
			f.waitUntilEqual("u", selectU)
			assert.Equal(t, "stale", f.getStatus().Spaces["t"].State)
			f.requireTuples("t", tuplesBefore...)

			f.execSQL(testCase.restoreSQL, "DELETE FROM t WHERE id = 2")
			f.requireEqual("t", selectT)
			f.assertScanCount("u", 1)
		})
	}
}

func TestDDLDuringAScanSchedulesAnotherScan(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3000)
	f.startWithConfig(buildThrottleConfig(500) + mappingT)
	f.waitForPartialLoad("t")
	f.execSQL("ALTER TABLE t DROP a, ADD a INT DEFAULT 7")
	f.waitForStream()
	f.daemon.Kill()
	f.startWithConfig(mappingT)
	f.requireEqual("t", selectT)
}
