package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

// The statements are those of pt-heartbeat, of RDS and of pt-table-checksum.
const (
	createHeartbeat = " (ts VARCHAR(26) NOT NULL, server_id INT UNSIGNED PRIMARY KEY, file VARCHAR(255), position BIGINT UNSIGNED)"
	writeHeartbeat  = " (ts, server_id, file, position) VALUES ('2031-01-02T03:04:05.000600', '1', 'bin.000001', '4')"
	writeRDSRow     = "INSERT INTO mysql.rds_heartbeat2(id, value) values (1,1900000000000) ON DUPLICATE KEY UPDATE value = 1900000000000"
	checksumFormat  = "REPLACE INTO log (v) SELECT COALESCE(LOWER(CONV(BIT_XOR(CAST(CRC32(CONCAT_WS('#', `id`, ISNULL(`a`))) AS UNSIGNED)), 10, 10)), 0) " +
		"+ COUNT(*) FROM %s FORCE INDEX(`PRIMARY`) WHERE ((`id` >= '1')) AND ((`id` <= '9')) /*checksum chunk*/"
)

var statementSources = []string{"5.7", "8.4", "9.6", "mariadb"}

// newStatementFixture replicates @db.t and @db_other.u from a server of its own, because a statement
// may resync every daemon on its server. The table log is in ignore_statements. The function f updates t.
func newStatementFixture(t *testing.T, source testbed.Source) *fixture {
	f := newIsolatedFixture(t, source, testbed.MySQLOptions{Flags: []string{"--log-bin-trust-function-creators"}})
	f.execSQL("CREATE DATABASE @db_other", "CREATE DATABASE percona", "CREATE TABLE log (v BIGINT)",
		"CREATE FUNCTION f() RETURNS INT DETERMINISTIC BEGIN UPDATE t SET a = a + 1 WHERE id = 1; RETURN 1; END")
	f.createTable("t", 20)
	f.createTable("@db_other.u", 20)
	f.startAndSync("mysql: {ignore_statements: [@db.log*]}" + mappingT + "\n- {database: @db_other, table: u, space: u, columns: [id, a, b]}")
	return f
}

// countScansAfter executes statements with binlog_format = STATEMENT, checks both spaces, and returns
// the number of scans that each needed.
func (f *fixture) countScansAfter(statements ...string) (scansOfT, scansOfU int) {
	f.t.Helper()
	before := f.getStatus().Spaces
	f.execSQL("SET binlog_format = STATEMENT")
	f.execSQL(statements...)
	f.execSQL("SET binlog_format = ROW")
	f.requireEqual("t", selectT)
	f.requireEqualNow("u", "SELECT id, a, b FROM @db_other.u")
	after := f.getStatus().Spaces
	return after["t"].Scans - before["t"].Scans, after["u"].Scans - before["u"].Scans
}

func (f *fixture) assertNoScanAfter(statements ...string) {
	f.t.Helper()
	scansOfT, scansOfU := f.countScansAfter(statements...)
	assert.Zero(f.t, scansOfT+scansOfU, "scans after %q", statements)
}

func TestHeartbeatStatementsCauseNoScan(t *testing.T) {
	forEachSource(t, statementSources, func(t *testing.T, source testbed.Source) {
		f := newStatementFixture(t, source)
		f.execSQL("CREATE TABLE percona.heartbeat"+createHeartbeat, "CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT)")
		f.assertNoScanAfter("REPLACE INTO `percona`.`heartbeat`"+writeHeartbeat, "UPDATE `percona`.`heartbeat` SET ts = NOW() WHERE server_id = '1'")
		f.assertNoScanAfter(writeRDSRow)

		f.execSQL("CREATE TRIGGER percona.hidden AFTER INSERT ON percona.heartbeat FOR EACH ROW UPDATE @db.t SET a = a + 1 WHERE id = 2")
		scansOfT, scansOfU := f.countScansAfter("REPLACE INTO percona.heartbeat" + writeHeartbeat)
		assert.Equal(t, 1, scansOfT)
		assert.Equal(t, source.MariaDB, scansOfU > 0, "only MySQL lists the databases of a statement")
		f.assertNoScanAfter(writeRDSRow, "INSERT INTO log VALUES (1)")
	})
}

func TestStatementResyncsOnlyTheSpacesThatItCanReach(t *testing.T) {
	forEachSource(t, statementSources, func(t *testing.T, source testbed.Source) {
		f := newStatementFixture(t, source)
		scansOfT, scansOfU := f.countScansAfter("UPDATE t SET a = a + 1")
		assert.Equal(t, []int{1, 0}, []int{scansOfT, scansOfU})

		f.execSQL("CREATE VIEW percona.alias AS SELECT * FROM @db_other.u", "CREATE TABLE percona.parent (id INT PRIMARY KEY)",
			"INSERT INTO percona.parent VALUES (1)", "UPDATE t SET extra = 1 WHERE id < 5",
			"ALTER TABLE t ADD FOREIGN KEY (extra) REFERENCES percona.parent (id) ON DELETE CASCADE")
		f.countScansAfter("DELETE FROM percona.alias WHERE id = 1")
		f.countScansAfter("DELETE FROM percona.parent")
	})
}

func TestStoredFunctionInAnIgnoredStatementCausesAResync(t *testing.T) {
	forEachSource(t, statementSources, func(t *testing.T, source testbed.Source) {
		f := newStatementFixture(t, source)
		f.execSQL("CREATE VIEW hides_f AS SELECT f() v", "CREATE VIEW log_view AS SELECT * FROM log WHERE f()",
			"CREATE FUNCTION `count`() RETURNS INT DETERMINISTIC RETURN f()")
		f.createTable("unmapped", 5)
		f.assertNoScanAfter(
			"INSERT INTO log (v) VALUE (UNIX_TIMESTAMP(NOW()) + IF(1 IN (1, 2), LENGTH('f()'), 0))",
			fmt.Sprintf(checksumFormat, "t"), fmt.Sprintf(checksumFormat, "unmapped"),
			"CREATE TABLE copy SELECT MAX(id) m FROM unmapped")

		statements := []string{
			"INSERT INTO log VALUES (f())", "INSERT INTO log VALUES (@db.f())", "INSERT INTO log VALUES (`f` ())", "INSERT INTO log VALUES (count ())",
			"INSERT INTO log SELECT v FROM hides_f", "UPDATE log_view SET v = v + 1",
			"SELECT f()", "DO f()", "SELECT * FROM hides_f",
		}
		if source.MariaDB { // MySQL refuses them
			statements = append(statements, "CREATE TABLE percona.created SELECT f() v", "CREATE TEMPORARY TABLE percona.temporary SELECT v FROM hides_f")
		}
		for _, statement := range statements {
			// A resync for this cause starts at most once in an interval, which a restart resets.
			f.restartDaemon()
			f.waitForSync()
			scansOfT, _ := f.countScansAfter(statement)
			assert.Positive(t, scansOfT, statement)
		}
	})
}

func TestViewThatWasReplacedByATableCausesAResync(t *testing.T) {
	f := newStatementFixture(t, pickSource(t, fastStartingSources...))
	f.execSQL("CREATE VIEW v AS SELECT f() v")
	f.stopDaemon()
	f.execSQL("SET binlog_format = STATEMENT", "INSERT INTO log SELECT v FROM v", "DROP VIEW v", "CREATE TABLE v (v INT)")
	f.startDaemon()
	f.requireEqual("t", selectT)
}
