package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// Most tests use the table t, and a second one like it, u.
const (
	columnsOfT    = " (id INT PRIMARY KEY, a INT, b VARCHAR(40), extra INT)"
	mappingT      = "\nmappings:\n- {database: @db, table: t, space: t, columns: [id, a, b]}"
	extraMappingU = "\n- {database: @db, table: u, space: u, columns: [id, a, b]}"
	selectT       = "SELECT id, a, b FROM t"
	selectU       = "SELECT id, a, b FROM u"
)

// fixture is one test's source database, target and daemon. In statements and in the daemon's
// configuration, @db is replaced with the database's name.
type fixture struct {
	t         *testing.T
	mysql     *testbed.MySQL
	database  string
	conn      *testbed.Conn
	tarantool *testbed.Tarantool
	daemon    *testbed.Daemon
}

var databaseCounter atomic.Int32

// newFixture is for a test that can run on any source. Like the other constructors, it calls
// t.Parallel.
func newFixture(t *testing.T) *fixture { return newSharedFixture(t, pickSource(t)) }

func newSharedFixture(t *testing.T, source testbed.Source) *fixture {
	t.Parallel()
	return newFixtureOnServer(t, getSharedServer(t, source))
}

// newIsolatedFixture starts a separate source, for a test that changes the server's global state.
func newIsolatedFixture(t *testing.T, source testbed.Source, options testbed.MySQLOptions) *fixture {
	t.Parallel()
	return newFixtureOnServer(t, testbed.NewMySQL(t, source, options))
}

func newFastIsolatedFixture(t *testing.T) *fixture {
	return newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{})
}

func newFixtureOnServer(t *testing.T, server *testbed.MySQL) *fixture {
	f := &fixture{t: t, mysql: server, database: fmt.Sprintf("db%04d", databaseCounter.Add(1))}
	f.tarantool = testbed.NewTarantool(t, testbed.TarantoolOptions{})
	f.daemon = testbed.NewDaemon(t, server, f.tarantool, "")
	server.MustExec(t, "CREATE DATABASE "+f.database+" CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
	f.conn = f.openConnection()
	return f
}

func (f *fixture) requireNoError(err error) {
	f.t.Helper()
	require.NoError(f.t, err)
}

func (f *fixture) expandDatabase(text string) string {
	return strings.ReplaceAll(text, "@db", f.database)
}

func (f *fixture) openConnection() *testbed.Conn {
	f.t.Helper()
	conn := f.mysql.MustConnect(f.t)
	f.requireNoError(conn.Exec("USE " + f.database))
	return conn
}

// useSource directs the test's own statements to server, after a failover or a restart.
func (f *fixture) useSource(server *testbed.MySQL) {
	f.t.Helper()
	f.mysql = server
	f.conn = f.openConnection()
}

// resetTarget replaces the target with an empty one at the same address.
func (f *fixture) resetTarget(options testbed.TarantoolOptions) {
	f.t.Helper()
	f.tarantool.Options = options
	f.requireNoError(f.tarantool.DeleteData())
	f.requireNoError(f.tarantool.Start())
}

func (f *fixture) execSQL(statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		f.requireNoError(f.conn.Exec(f.expandDatabase(statement)))
	}
}

// execWithoutBinlog executes statements with sql_log_bin = 0, so the daemon receives no events for
// them.
func (f *fixture) execWithoutBinlog(statements ...string) {
	f.t.Helper()
	f.execSQL("SET sql_log_bin = 0")
	f.execSQL(statements...)
	f.execSQL("SET sql_log_bin = 1")
}

func (f *fixture) queryValue(query string) string {
	f.t.Helper()
	value, err := f.conn.QueryValue(f.expandDatabase(query))
	f.requireNoError(err)
	return value
}

func (f *fixture) getBinlogPosition() testbed.Position {
	f.t.Helper()
	position, err := f.mysql.GetPosition()
	f.requireNoError(err)
	return position
}

// purgeBinlogs starts a new binlog and removes all the earlier ones.
func (f *fixture) purgeBinlogs() {
	f.t.Helper()
	f.execSQL("FLUSH BINARY LOGS")
	// A server keeps a file that a reader has open, or that is not yet checkpointed.
	f.waitUntil("the binlogs to be purged", func() bool {
		f.execSQL("PURGE BINARY LOGS TO '" + f.getBinlogPosition().File + "'")
		return len(f.mysql.MustQuery(f.t, "SHOW BINARY LOGS")) == 1
	})
}

// createTable creates a table with the columns of t and the ids 1 to rowCount.
func (f *fixture) createTable(name string, rowCount int) {
	f.t.Helper()
	f.execSQL("CREATE TABLE " + name + columnsOfT)
	if rowCount > 0 {
		f.execSQL(buildInsert(name, 1, rowCount))
	}
}

func buildInsert(table string, first, last int) string {
	return "INSERT INTO " + table + " (id, a, b) VALUES " + joinRange("(#, # * 10, 'row #')", first, last)
}

// joinRange joins one copy of text for each number from first to last with commas, replacing #
// with the number.
func joinRange(text string, first, last int) string {
	var items []string
	for n := first; n <= last; n++ {
		items = append(items, substituteNumber(text, n))
	}
	return strings.Join(items, ", ")
}

func substituteNumber(text string, n int) string { return strings.ReplaceAll(text, "#", fmt.Sprint(n)) }

// evalLua evaluates code in the target, and returns its first result.
func (f *fixture) evalLua(code string, args ...any) any {
	f.t.Helper()
	return append(f.tarantool.MustEval(f.t, code, args...), nil)[0]
}

func (f *fixture) writeConfig(config string) {
	f.t.Helper()
	f.requireNoError(f.daemon.Configure(f.expandDatabase(config)))
}

// startWithConfig writes config and starts the daemon, without waiting for it.
func (f *fixture) startWithConfig(config string) {
	f.t.Helper()
	f.writeConfig(config)
	f.startDaemon()
}

// startAndSync writes config, starts the daemon, and waits until it has caught up.
func (f *fixture) startAndSync(config string) {
	f.t.Helper()
	f.startWithConfig(config)
	f.waitForSync()
}

// replicateTableT creates the table t with rowCount rows and replicates it.
func (f *fixture) replicateTableT(rowCount int) {
	f.t.Helper()
	f.createTable("t", rowCount)
	f.startAndSync(mappingT)
}

func (f *fixture) reloadConfig(config string) {
	f.t.Helper()
	f.writeConfig(config)
	f.daemon.SendSignal(syscall.SIGHUP)
}

func (f *fixture) startDaemon() {
	f.t.Helper()
	f.requireNoError(f.daemon.Start())
}

func (f *fixture) stopDaemon() {
	f.t.Helper()
	require.True(f.t, f.daemon.IsRunning(), "the daemon exited unexpectedly")
	f.requireNoError(f.daemon.Stop())
}

func (f *fixture) restartDaemon() {
	f.t.Helper()
	f.stopDaemon()
	f.startDaemon()
}

// waitForExit returns the daemon's exit code.
func (f *fixture) waitForExit() int {
	f.t.Helper()
	code, err := f.daemon.WaitForExit(*waitTimeout)
	f.requireNoError(err)
	return code
}

// runSubcommand runs subcommand, requires expectedCode as its exit code, and returns its stdout
// and stderr.
func (f *fixture) runSubcommand(expectedCode int, subcommand string, args ...string) string {
	f.t.Helper()
	result := f.daemon.MustRunSubcommand(f.t, subcommand, args...)
	require.Equal(f.t, expectedCode, result.ExitCode, "replicatord %s: %s\n%+v", subcommand, result, f.getStatus())
	return result.Stdout + result.Stderr
}

func (f *fixture) waitForSync() {
	f.t.Helper()
	f.runSubcommand(0, "wait", "--timeout", waitTimeout.String())
}

// startSourceProxy returns a proxy to the source, and the configuration line that makes the daemon
// use it.
func (f *fixture) startSourceProxy() (*testbed.Proxy, string) {
	f.t.Helper()
	proxy := testbed.NewProxy(f.t, f.mysql.GetAddress())
	return proxy, fmt.Sprintf("mysql: {port: %d}", proxy.Port)
}

func buildThrottleConfig(rowsPerSecond int) string {
	return substituteNumber("scan: {rows_per_second: #}", rowsPerSecond)
}

// runUnderLoad executes the statements from generateStatements in a loop, on another connection,
// until action returns. Deadlock errors are ignored.
func (f *fixture) runUnderLoad(generateStatements func(*rand.Rand) []string, action func()) {
	f.t.Helper()
	conn := f.openConnection()
	var isDone atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		for !isDone.Load() {
			err := conn.Exec(generateStatements(random)...)
			if err != nil && !strings.Contains(err.Error(), "Deadlock") {
				assert.NoError(f.t, err)
				return
			}
			time.Sleep(3 * time.Millisecond)
		}
	})
	defer writer.Wait()
	defer isDone.Store(true)
	action()
}

// generateWrites returns a generator of inserts, updates and deletes on the ids 1 to rowCount of
// t.
func generateWrites(rowCount int) func(*rand.Rand) []string {
	return func(random *rand.Rand) []string {
		return []string{substituteNumber(pickRandom(random,
			"REPLACE INTO t (id, a, b) VALUES (#, 0, 'new')",
			"UPDATE t SET a = a + 1 WHERE id = #",
			"UPDATE t SET b = CONCAT('was ', a) WHERE id BETWEEN # AND # + 3",
			"DELETE FROM t WHERE id = #",
		), 1+random.IntN(rowCount))}
	}
}

func pickRandom(random *rand.Rand, choices ...string) string {
	return choices[random.IntN(len(choices))]
}
