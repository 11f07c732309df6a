package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

const scanOrderUpgradeConfig = `
mappings:
- {database: shop, table: truncated, space: truncated, columns: [url, a], key_fields: [0]}
- {database: shop, table: expanded, space: expanded, columns: [name]}
- {database: shop, table: long_key, space: long_key, columns: [url, a]}
- {database: shop, table: mixed, space: mixed, columns: [grp, seq, a]}
- {database: shop, table: short_prefix, space: short_prefix, columns: [name, a], key_fields: [0]}`

// The dump has the state of the released binary, which had lost rows of truncated and expanded, and was
// in the middle of the scans of mixed and short_prefix. upgrade_test.go tells how to regenerate it.
func TestUpgradeResyncsOnlyTablesThatWereSortedByATruncatedKey(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, mariaDBSources...), testbed.MySQLOptions{})
	f.database = "shop"
	f.execSQL("CREATE DATABASE shop CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
	f.useSource(f.mysql)
	f.execSQL("CREATE TABLE truncated (id INT PRIMARY KEY, "+urlColumn+", a INT, UNIQUE (url(700)))",
		"CREATE TABLE expanded (name VARCHAR(20) COLLATE utf8mb4_unicode_ci, PRIMARY KEY (name(3)))",
		"INSERT INTO expanded VALUES ('a'), ('ßab'), ('ssaz')",
		"CREATE TABLE long_key (url VARCHAR(700) PRIMARY KEY, a INT)",
		"CREATE TABLE mixed (grp INT, seq INT, a INT, PRIMARY KEY (grp, seq DESC))",
		"CREATE TABLE short_prefix (id INT PRIMARY KEY, name VARCHAR(100) NOT NULL, a INT, UNIQUE (name(20)))")
	f.insertNumberedRows("truncated", "n, CONCAT(REPEAT('x', 600), 9 - n), n", 6)
	f.insertNumberedRows("long_key", "CONCAT('url ', n), n", 3)
	f.insertNumberedRows("mixed", "n DIV 20, n, n", 60)
	f.insertNumberedRows("short_prefix", "100 - n, CONCAT('name ', 10 + n), n", 60)
	dumpPath := filepath.Join(upgradeDumpDirectory, "scan-order-mariadb.txt")
	if *releasedBinary != "" {
		f.dumpInterruptedScans(dumpPath)
	}
	f.restoreTarget(dumpPath)
	f.rewriteCheckpoint()
	require.Less(t, len(f.selectTargetRows("truncated")), 6)
	require.Less(t, len(f.selectTargetRows("expanded")), 3)

	// A scan that restarts from its first key would copy these unlogged values.
	setFirstRows := func(condition string) {
		for _, table := range []string{"long_key", "mixed", "short_prefix"} {
			f.execWithoutBinlog("UPDATE " + table + " SET a = -a WHERE " + condition)
		}
	}
	setFirstRows("a = 1")
	f.startAndSync(scanOrderUpgradeConfig)
	f.restartDaemon()
	f.waitForSync()
	setFirstRows("a = -1")

	f.requireEqualNow("truncated", "SELECT url, a FROM truncated")
	f.assertScanCount("truncated", 2)
	f.requireEqualNow("expanded", "SELECT * FROM expanded")
	f.assertScanCount("expanded", 2)
	for space, columns := range map[string]string{"long_key": "*", "mixed": "*", "short_prefix": "name, a"} {
		f.requireEqualNow(space, "SELECT "+columns+" FROM "+space)
		f.assertScanCount(space, 1)
	}
}

func (f *fixture) dumpInterruptedScans(path string) {
	f.t.Helper()
	currentBinary := f.daemon.BinaryPath
	f.daemon.BinaryPath = *releasedBinary
	f.startWithConfig(buildThrottleConfig(20) + scanOrderUpgradeConfig)
	f.waitUntil("the small tables to load", func() bool {
		spaces := f.getStatus().Spaces
		return spaces["truncated"].State == "ready" && spaces["expanded"].State == "ready" &&
			spaces["long_key"].State == "ready" && spaces["mixed"].Tuples > 4
	})
	f.stopDaemon()
	f.daemon.BinaryPath = currentBinary
	f.dumpTarget(path)
	f.resetTarget(testbed.TarantoolOptions{})
}
