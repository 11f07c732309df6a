package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	// longURL is an expression of the row number n. Its values share their first 600 characters, and
	// their order differs from that of n.
	longURL   = "CONCAT(REPEAT('x', 600), LEFT(SHA2(n, 256), 16))"
	urlColumn = "url VARCHAR(2048) COLLATE utf8mb4_unicode_ci NOT NULL"

	mappingByURL = "\nmappings: [{database: @db, table: t, space: t, columns: [url, a], key_fields: [0]}]"
)

// insertNumberedRows inserts the values of selectList for each n from 1 to rowCount, at most 10,000.
func (f *fixture) insertNumberedRows(table, selectList string, rowCount int) {
	f.t.Helper()
	f.execSQL("CREATE TABLE IF NOT EXISTS digits (d INT PRIMARY KEY)", "REPLACE INTO digits VALUES "+joinRange("(#)", 0, 9),
		fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * d.d AS n "+
			"FROM digits a, digits b, digits c, digits d) numbers WHERE n <= %d", table, selectList, rowCount))
}

func (f *fixture) readStatusVariable(name string) int {
	f.t.Helper()
	number, err := strconv.Atoi(f.mysql.MustQuery(f.t, "SHOW GLOBAL STATUS LIKE '"+name+"'")[0].ConvertToStrings()[1])
	f.requireNoError(err)
	return number
}

type scanOrderCase struct {
	sources            []string
	definition, values string
	// keyColumns is the mapped key. Every table also has the column a.
	keyColumns string
	rowCount   int
	// isReadOnce is set if an index allows the source to read each row only once.
	isReadOnce bool
}

func (c scanOrderCase) buildConfig() string {
	keyFields := joinRange("#", 0, strings.Count(c.keyColumns, ","))
	return fmt.Sprintf("\nmappings: [{database: @db, table: t, space: t, columns: [%s, a], key_fields: [%s]}]", c.keyColumns, keyFields)
}

func (c scanOrderCase) buildQuery() string { return "SELECT " + c.keyColumns + ", a FROM t" }

var scanOrderCases = map[string]scanOrderCase{
	"prefix unique key beside a primary key": {
		definition: "(id INT PRIMARY KEY, " + urlColumn + ", a INT, UNIQUE (url(700)))", values: "n, " + longURL + ", n",
		keyColumns: "url", rowCount: 3000, isReadOnce: true,
	},
	"prefix primary key": {
		definition: "(" + urlColumn + ", a INT, PRIMARY KEY (url(700)))", values: longURL + ", n",
		keyColumns: "url", rowCount: 3000, isReadOnce: true,
	},
	"prefix primary key of truncated values with expansions": {
		definition: "(" + urlColumn + ", a INT, PRIMARY KEY (url(8)))", values: "CONCAT(LPAD(n DIV 2, 5, '0'), IF(n % 2, 'ßab', 'ssaz'), '/path'), n",
		keyColumns: "url", rowCount: 3000, isReadOnce: true,
	},
	"prefix in the last part, partitioned": {
		definition: "(site INT, " + urlColumn + ", a INT, PRIMARY KEY (site, url(700))) PARTITION BY HASH (site) PARTITIONS 3", values: "n % 7, " + longURL + ", n",
		keyColumns: "site, url", rowCount: 3000, isReadOnce: true,
	},
	"prefix in the first part, partitioned": {
		definition: "(" + urlColumn + ", site INT, a INT, PRIMARY KEY (url(700), site)) PARTITION BY HASH (site) PARTITIONS 3", values: longURL + ", n % 7, n",
		keyColumns: "url, site", rowCount: 3000,
	},
	"prefix unique key as the only index": {
		definition: "(url VARCHAR(2048) COLLATE utf8mb4_bin NOT NULL, a INT, UNIQUE (url(700)))", values: longURL + ", n",
		keyColumns: "url", rowCount: 3000,
	},
	"prefix primary key in MyISAM": {
		definition: "(url VARCHAR(2048) CHARACTER SET latin1 NOT NULL, a INT, PRIMARY KEY (url(700))) ENGINE = MyISAM", values: longURL + ", n",
		keyColumns: "url", rowCount: 3000,
	},
	"mixed directions": {
		definition: "(name VARCHAR(20), seq INT, a INT, PRIMARY KEY (name, seq DESC))", values: "CONCAT('name ', n % 3), n, n",
		keyColumns: "name, seq", rowCount: 10000, isReadOnce: true,
	},
	"mixed directions, descending first, partitioned": {
		definition: "(grp INT, seq INT, a INT, PRIMARY KEY (grp DESC, seq)) PARTITION BY HASH (seq) PARTITIONS 3", values: "n % 5, n, n",
		keyColumns: "grp, seq", rowCount: 10000, isReadOnce: true,
	},
	"secondary unique key": {
		definition: "(id INT PRIMARY KEY, url VARCHAR(700) COLLATE utf8mb4_unicode_ci NOT NULL UNIQUE, a INT)", values: "n, " + longURL + ", n",
		keyColumns: "url", rowCount: 3000, isReadOnce: true,
	},
	"hash index of a MEMORY table": {
		definition: "(url VARCHAR(700) COLLATE utf8mb4_unicode_ci PRIMARY KEY, a INT) ENGINE = MEMORY", values: longURL + ", n",
		keyColumns: "url", rowCount: 3000,
	},
	"invisible index": {
		sources:    mysql8Sources,
		definition: "(id INT PRIMARY KEY, url VARCHAR(700) COLLATE utf8mb4_unicode_ci NOT NULL, a INT, UNIQUE (url) INVISIBLE)", values: "n, " + longURL + ", n",
		keyColumns: "url", rowCount: 3000, isReadOnce: true,
	},
	"ignored index": {
		sources:    mariaDBSources,
		definition: "(id INT PRIMARY KEY, url VARCHAR(700) COLLATE utf8mb4_unicode_ci NOT NULL, a INT, UNIQUE (url) IGNORED)", values: "n, " + longURL + ", n",
		keyColumns: "url", rowCount: 3000, isReadOnce: true,
	},
	"hashed long unique key beside a primary key": {
		sources:    mariaDBSources,
		definition: "(id INT PRIMARY KEY, " + urlColumn + " UNIQUE, a INT)", values: "n, " + longURL + ", n",
		keyColumns: "url", rowCount: 3000, isReadOnce: true,
	},
	"hashed long unique key as the only index": {
		sources:    mariaDBSources,
		definition: "(" + urlColumn + " UNIQUE, a INT)", values: longURL + ", n",
		keyColumns: "url", rowCount: 3000,
	},
}

// The cases run one at a time on a separate server, because they read global status variables.
func TestScanNeverSorts(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		t.Parallel()
		server := testbed.NewMySQL(t, source, testbed.MySQLOptions{})
		for name, testCase := range scanOrderCases {
			if testCase.sources != nil && !slices.Contains(testCase.sources, source.Name) {
				continue
			}
			t.Run(name, func(t *testing.T) { testScanOrder(newFixtureOnServer(t, server), testCase) })
		}
	})
}

func testScanOrder(f *fixture, testCase scanOrderCase) {
	// The daemon's queries of information_schema sort and read some rows too.
	const catalogSortAllowance, catalogReadAllowance = 500, 1500
	f.execSQL("CREATE TABLE t " + testCase.definition)
	f.insertNumberedRows("t", testCase.values, testCase.rowCount)
	sortedBefore := f.readStatusVariable("Sort_rows")
	readVariable := "Innodb_rows_read"
	if f.mysql.Source.MariaDB {
		readVariable = "Rows_read"
	}
	readBefore := f.readStatusVariable(readVariable)

	f.startAndSync(testCase.buildConfig())

	assert.Less(f.t, f.readStatusVariable("Sort_rows")-sortedBefore, catalogSortAllowance, "sorted rows")
	readCount := f.readStatusVariable(readVariable) - readBefore
	if testCase.isReadOnce {
		assert.Less(f.t, readCount, testCase.rowCount+catalogReadAllowance, "rows read")
	}
	f.requireEqualNow("t", testCase.buildQuery())
	f.runSubcommand(0, "verify")
}

func TestPrefixKeyWithLargeJSONLoads(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.execSQL("CREATE TABLE t (" + urlColumn + ", a JSON, UNIQUE (url(100)))")
		f.insertNumberedRows("t", "CONCAT('url ', n), JSON_QUOTE(REPEAT('y', 400000))", 20)
		f.startWithConfig(mappingByURL)
		f.requireEqual("t", "SELECT url, CAST(JSON_UNQUOTE(a) AS CHAR) FROM t")
	})
}

func TestJoinedTablesWithDifferentDirections(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		var config strings.Builder
		config.WriteString("mappings:")
		for table, directions := range map[string]string{"mixed": "grp, seq DESC", "reversed": "grp DESC, seq", "ascending": "grp, seq"} {
			f.execSQL("CREATE TABLE " + table + " (grp INT, seq INT, a INT, PRIMARY KEY (" + directions + "))")
			f.insertNumberedRows(table, "n % 3, n, n * "+strconv.Itoa(len(table)), 3000)
		}
		for _, joined := range []string{"reversed", "ascending"} {
			fmt.Fprintf(&config, "\n- {database: @db, table: mixed, space: %s, columns: [grp, seq, a]}", joined)
			fmt.Fprintf(&config, "\n- {database: @db, table: %[1]s, space: %[1]s, columns: [grp, seq, {name: a, as: b}]}", joined)
		}
		f.startWithConfig(config.String())
		for _, joined := range []string{"reversed", "ascending"} {
			f.requireEqual(joined, "SELECT grp, seq, m.a, j.a FROM mixed m LEFT JOIN "+joined+" j USING (grp, seq)")
		}
	})
}

func TestRowMovedBehindTheCursorArrives(t *testing.T) {
	for _, rowImage := range []string{"FULL", "NOBLOB", "MINIMAL"} {
		t.Run(rowImage, func(t *testing.T) {
			f := newFixture(t)
			f.execSQL("CREATE TABLE t (id INT PRIMARY KEY, " + urlColumn + ", a TEXT, UNIQUE (url(700)))")
			f.insertNumberedRows("t", "n, "+longURL+", n", 2000)
			f.startWithConfig(buildThrottleConfig(700) + mappingByURL)
			f.waitForPartialLoad("t")
			f.execSQL("SET binlog_row_image = "+rowImage, "UPDATE t SET id = -id WHERE id > 1990")
			f.requireEqual("t", "SELECT url, a FROM t")
		})
	}
}

func TestKilledScanResumesInEveryOrder(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"prefix unique key beside a primary key", "prefix primary key", "prefix in the first part, partitioned", "mixed directions"} {
		t.Run(name, func(t *testing.T) {
			f := newSharedFixture(t, pickSource(t, bothProductSources...))
			testCase := scanOrderCases[name]
			f.execSQL("CREATE TABLE t " + testCase.definition)
			f.insertNumberedRows("t", testCase.values, 3000)
			config := testCase.buildConfig()
			f.startWithConfig(buildThrottleConfig(500) + config)
			f.waitForPartialLoad("t")
			loaded := f.tarantool.MustEval(t, "local tuple = box.space.t.index[0]:min() return tuple[#tuple], box.space.t:len()")
			// A chunk can be written in several batches, and the cursor passes it only with the last one.
			f.waitUntil("the cursor to pass the loaded rows", func() bool {
				return f.evalLua("return replicatord.status().spaces.t.scanned >= ...", loaded[1]) == true
			})
			f.daemon.Kill()
			f.requireResumedScan(config, testCase.buildQuery(), loaded[0])
		})
	}
}

// requireResumedScan starts the daemon with config, and requires that it completes the interrupted scan
// of the space t without reading again the row whose unique column a is loadedValue.
func (f *fixture) requireResumedScan(config, query string, loadedValue any) {
	f.t.Helper()
	f.execWithoutBinlog(fmt.Sprint("UPDATE t SET a = 0 WHERE a = ", loadedValue))
	f.startAndSync(config)
	f.execWithoutBinlog(fmt.Sprint("UPDATE t SET a = ", loadedValue, " WHERE a = 0"))
	f.requireEqualNow("t", query)
	f.assertScanCount("t", 1)
}

func TestScanContinuesWhenItsIndexChanges(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ source, alter string }{
		"ignored":   {"mariadb", "ALTER INDEX by_url IGNORED"},
		"invisible": {"8.4", "ALTER INDEX by_url INVISIBLE"},
		"renamed":   {"mariadb", "RENAME INDEX by_url TO renamed"},
		"shortened": {"8.4", "DROP INDEX by_url, ADD UNIQUE by_url (url(650))"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newSharedFixture(t, pickSource(t, testCase.source))
			f.execSQL("CREATE TABLE t (id INT PRIMARY KEY, url VARCHAR(700) COLLATE utf8mb4_unicode_ci NOT NULL, a INT, UNIQUE by_url (url))")
			f.insertNumberedRows("t", "n, "+longURL+", n", 2000)
			f.startWithConfig(buildThrottleConfig(700) + mappingByURL)
			f.waitForPartialLoad("t")
			f.execSQL("ALTER TABLE t " + testCase.alter)
			f.requireEqual("t", "SELECT url, a FROM t")
		})
	}
}
