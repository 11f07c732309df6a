package e2e

import (
	"strings"
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
	"github.com/stretchr/testify/assert"
)

const mappingClicks = "mappings: [{database: @db, table: 'clicks*', space: clicks, columns: [id, a, b]}]"

// buildUnion joins one copy of query for each of names with UNION ALL, replacing # with the name.
func buildUnion(query string, names ...string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = strings.ReplaceAll(query, "#", name)
	}
	return strings.Join(parts, " UNION ALL ")
}

func TestWildcardMappingIsTheUnionOfItsTables(t *testing.T) {
	f := newFixture(t)
	requireUnionOf := func(tables ...string) {
		t.Helper()
		f.requireEqual("clicks", buildUnion("SELECT id, a, b FROM #", tables...))
	}
	f.createTable("clicks_1", 100)
	f.startAndSync(mappingClicks)
	f.execSQL("CREATE TABLE clicks_2 (front INT, id INT PRIMARY KEY, b VARCHAR(40), a INT)", buildInsert("clicks_2", 101, 200))
	requireUnionOf("clicks_1", "clicks_2")
	f.execSQL("CREATE TABLE unmatched LIKE clicks_1", buildInsert("unmatched", 201, 300), "RENAME TABLE unmatched TO clicks_3")
	requireUnionOf("clicks_1", "clicks_2", "clicks_3")
	f.execSQL("BEGIN", "INSERT INTO clicks_3 SELECT * FROM clicks_1 WHERE id = 1", "DELETE FROM clicks_1 WHERE id = 1", "COMMIT")
	requireUnionOf("clicks_1", "clicks_2", "clicks_3")
	f.stopDaemon()
	f.execSQL("DROP TABLE clicks_1", "RENAME TABLE clicks_2 TO unmatched")
	f.startDaemon()
	requireUnionOf("clicks_3")
}

func TestRotationOfMatchedTablesCausesNoScan(t *testing.T) {
	f := newFixture(t)
	f.createTable("clicks", 100)
	f.startAndSync(mappingClicks)
	rotateTables := func(dayNumber int) {
		f.execSQL("CREATE TABLE clicks_new LIKE clicks", substituteNumber("RENAME TABLE clicks TO clicks_#, clicks_new TO clicks", dayNumber),
			buildInsert("clicks", dayNumber*100+1, dayNumber*100+50), substituteNumber("UPDATE clicks_# SET a = 0", dayNumber))
	}
	rotateTables(1)
	f.waitForSync()
	f.stopDaemon()
	rotateTables(2)
	rotateTables(3)
	f.startDaemon()
	f.requireEqual("clicks", buildUnion("SELECT id, a, b FROM #", "clicks", "clicks_1", "clicks_2", "clicks_3"))
	f.assertScanCount("clicks", 1)
}

func TestSameKeyInTwoTablesIsReportedNamingBoth(t *testing.T) {
	f := newFixture(t)
	f.createTable("clicks_1", 20)
	f.createTable("clicks_2", 0)
	f.startAndSync(mappingClicks)
	f.execSQL("INSERT INTO clicks_2 (id, b) VALUES (17, 'duplicate')")
	f.waitUntilStale("clicks", "17", "clicks_1", "clicks_2")
	f.execSQL("DELETE FROM clicks_1 WHERE id = 17")
	f.requireEqual("clicks", buildUnion("SELECT id, a, b FROM #", "clicks_1", "clicks_2"))
}

func TestShardsNameIsPartOfTheKey(t *testing.T) {
	f := newFixture(t)
	const query = "SELECT '@db_#', id, a FROM @db_#.users"
	addShard := func(n int) {
		f.execSQL(substituteNumber("CREATE DATABASE @db_#", n))
		f.createTable(substituteNumber("@db_#.users", n), 30)
	}
	addShard(1)
	addShard(2)
	f.startAndSync("mappings: [{database: '@db_*', table: '*', space: users, columns: [{name: $database, as: shard, key: true}, id, a]}]")
	addShard(3)
	f.createTable("@db_1._users_gho", 40)
	f.execSQL("DELETE FROM @db_1.users WHERE id = 1")
	f.requireEqual("users", buildUnion(query, "1", "2", "3"))
	f.execSQL("DROP DATABASE @db_2")
	f.requireEqual("users", buildUnion(query, "1", "3"))
}

func TestWildcardMappingOfAThousandTables(t *testing.T) {
	// It does not run in parallel, because it needs a whole core.
	f := newFixtureOnServer(t, testbed.NewMySQL(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{}))
	const tableCount = 1000
	for n := range tableCount {
		f.execSQL(substituteNumber("CREATE TABLE part#"+columnsOfT+" ENGINE=MyISAM", n), substituteNumber("INSERT INTO part# (id, a) VALUES (1, #)", n))
	}
	f.startAndSync("mappings: [{database: @db, table: 'part*', space: parts, columns: [{name: $table, as: part, key: true}, id, a]}]")
	f.restartDaemon()
	var expected []string
	for n := range tableCount {
		f.execSQL(substituteNumber("INSERT INTO part# (id, a) VALUES (2, #)", n))
		expected = append(expected, substituteNumber("part#|1|#", n), substituteNumber("part#|2|#", n))
	}
	f.waitForSync()
	f.requireTuples("parts", expected...)
	assert.Equal(t, 2*tableCount, f.getStatus().Spaces["parts"].Tuples)
	f.assertScanCount("parts", 1)
}
