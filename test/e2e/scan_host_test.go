package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

// scanHostFixture has a source, and a replica that the daemon's configuration names in mysql.scan_host.
type scanHostFixture struct {
	*fixture
	replica *testbed.MySQL
}

func newScanHostFixture(t *testing.T, source testbed.Source, rowCount int) *scanHostFixture {
	options := testbed.MySQLOptions{GTID: true}
	f := &scanHostFixture{fixture: newIsolatedFixture(t, source, options), replica: testbed.NewMySQL(t, source, options)}
	f.requireNoError(f.replica.StartReplicationFrom(f.mysql))
	f.createTable("t", rowCount)
	if source.MariaDB {
		f.execSQL("GRANT REPLICA MONITOR ON *.* TO " + testbed.User)
	}
	f.requireNoError(f.replica.WaitForCatchUp(f.mysql))
	return f
}

func formatScanHost(server *testbed.MySQL) string {
	return fmt.Sprintf("mysql: {scan_host: %q}", server.GetAddress())
}

func (f *scanHostFixture) execOnReplica(statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		f.replica.MustExec(f.t, f.replica.Source.TranslateStatement(f.expandDatabase(statement)))
	}
}

func (f *scanHostFixture) waitForReplicaReason(expected string) {
	f.t.Helper()
	f.waitUntil("the reason "+expected, func() bool {
		// The space that is read first gets the reason.
		spaces := f.getStatus().Spaces
		reason := spaces["t"].Reason + spaces["u"].Reason
		return strings.Contains(reason, "mysql.scan_host") && strings.Contains(reason, expected)
	})
}

// requireRefusal reloads the daemon with scanHost, and requires the status and check to name the fault.
func (f *scanHostFixture) requireRefusal(scanHost *testbed.MySQL, expected string) {
	f.t.Helper()
	f.reloadConfig(formatScanHost(scanHost) + mappingT)
	f.waitForReplicaReason(expected)
	assertContainsAll(f.t, f.runSubcommand(1, "check"), "mysql.scan_host "+scanHost.GetAddress(), expected)
	f.requireTuples("t")
}

func TestScanHostServesOnlySnapshotsOfInnoDBTables(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		const rowCount = 5000
		f := newScanHostFixture(t, source, rowCount)
		f.execSQL("CREATE TABLE u"+columnsOfT+" ENGINE = MyISAM", buildInsert("u", 1, 3), "INSERT INTO t (id, b) VALUES (-1, 'source')",
			"XA START 'prepared'", "INSERT INTO t (id) VALUES (-2)", "XA END 'prepared'", "XA PREPARE 'prepared'")
		f.useSource(f.mysql)
		f.requireNoError(f.replica.WaitForCatchUp(f.mysql))
		// These unlogged changes show which server a row was read from.
		f.execOnReplica("SET sql_log_bin = 0", "UPDATE @db.t SET b = 'replica' WHERE id = -1", "UPDATE @db.u SET b = 'replica'")
		f.runUnderLoad(generateWrites(rowCount), func() {
			f.startAndSync(formatScanHost(f.replica) + "\nscan: {connections: 3, rows_per_second: 5000}" + mappingT + extraMappingU)
		})
		f.requireEqual("t", "SELECT id, a, IF(id = -1, 'replica', b) FROM t")
		f.requireEqual("u", selectU)
		assertContainsAll(t, f.runSubcommand(0, "check"), ".u is read from the source")

		f.runSubcommand(0, "resync")
		f.requireEqual("t", selectT)
	})
}

func TestScanHostThatLags(t *testing.T) {
	forEachSource(t, fastStartingSources, func(t *testing.T, source testbed.Source) {
		f := newScanHostFixture(t, source, 600)
		f.execOnReplica("STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 3", "START REPLICA")
		// No later event repairs a row that is read without these changes.
		f.execSQL("CREATE TABLE u"+columnsOfT, "UPDATE t SET b = 'updated'", "DELETE FROM t WHERE id % 7 = 0")
		f.runUnderLoad(generateWrites(10), func() {
			f.startWithConfig(formatScanHost(f.replica) + mappingT + extraMappingU)
			f.waitForReplicaReason("lags behind the source")
			assertContainsAll(t, f.runSubcommand(0, "check"), "warning: mysql.scan_host", "lags behind the source")
			f.waitForSync()
		})
		f.requireEqual("t", selectT)
		f.assertScanCount("t", 1)
	})
}

func TestScanHostIsRefusedUnlessItHasTheSourcesRows(t *testing.T) {
	forEachSource(t, fastStartingSources, func(t *testing.T, source testbed.Source) {
		f := newScanHostFixture(t, source, 10)
		setFilter := func(list string) {
			statement := "CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = (" + list + ")"
			if source.MariaDB {
				statement = "SET GLOBAL replicate_ignore_table = '" + list + "'"
			}
			f.replica.MustExec(t, "STOP SLAVE", f.expandDatabase(statement), "START SLAVE")
		}
		f.execOnReplica("STOP REPLICA SQL_THREAD")
		f.execSQL("UPDATE t SET b = 'updated'")
		f.startWithConfig(formatScanHost(f.replica) + mappingT)
		f.waitForReplicaReason("replication is stopped")
		f.requireRefusal(f.replica, "replication is stopped")
		f.requireRefusal(f.mysql, "the source itself")

		other := testbed.NewMySQL(t, source, testbed.MySQLOptions{GTID: true})
		if source.MariaDB {
			f.requireRefusal(other, "GRANT REPLICA MONITOR")
			other.MustExec(t, "SET sql_log_bin = 0", "GRANT REPLICA MONITOR ON *.* TO "+testbed.User)
		}
		f.requireRefusal(other, "not a replica")
		f.requireNoError(other.StartReplicationFrom(f.replica))
		f.requireRefusal(other, "name a direct replica")
		other.Kill()
		f.requireRefusal(other, "connect to MySQL")

		setFilter("@db.other")
		f.requireRefusal(f.replica, "replication filter Replicate_Ignore_Table")
		f.execOnReplica("SET sql_log_bin = 0", "ALTER TABLE @db.t MODIFY b VARCHAR(40) CHARACTER SET latin1")
		setFilter("mysql.plugin")
		f.requireRefusal(f.replica, "has other columns")
		f.execOnReplica("ALTER TABLE @db.t MODIFY b VARCHAR(40)")
		f.requireEqual("t", selectT)

		f.stopDaemon()
		f.resetTarget(testbed.TarantoolOptions{})
		f.execOnReplica("SET sql_log_bin = 1", "UPDATE @db.t SET b = 'errant'")
		f.startDaemon()
		f.waitForReplicaReason("errant transactions")
		f.requireRefusal(f.replica, "errant transactions")
		f.reloadConfig(mappingT)
		f.requireEqual("t", selectT)
	})
}

func TestScanHostNeedsGTIDs(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, "5.7"), testbed.MySQLOptions{})
	replica := testbed.NewMySQL(t, f.mysql.Source, testbed.MySQLOptions{})
	f.createTable("t", 3)
	f.requireNoError(replica.StartReplicationFrom(f.mysql))
	f.requireNoError(replica.WaitForCatchUp(f.mysql))
	f.writeConfig(formatScanHost(replica) + mappingT)
	assert.Contains(t, f.runSubcommand(1, "check"), "the source's gtid_mode is OFF")
}
