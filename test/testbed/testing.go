package testbed

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// SkipIfShort skips a test that needs a server when the -short flag is set. The helpers in this
// file call it, so only a test that calls a Start function needs it.
func SkipIfShort(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("needs a server, and -short is set")
	}
}

// MustListSources is ListSources for a test. It logs the sources that are not installed.
func MustListSources(tb testing.TB) []Source {
	tb.Helper()
	SkipIfShort(tb)
	sources, missingNames, err := ListSources()
	require.NoError(tb, err)
	if len(missingNames) > 0 {
		tb.Logf("sources not installed: %s", strings.Join(missingNames, ", "))
	}
	return sources
}

// ForEachSource runs test as a subtest for each source of ListSources.
func ForEachSource(t *testing.T, test func(t *testing.T, source Source)) {
	t.Helper()
	for _, source := range MustListSources(t) {
		t.Run(source.Name, func(t *testing.T) { test(t, source) })
	}
}

// MustGetDefaultSource is GetDefaultSource for a test.
func MustGetDefaultSource(tb testing.TB) Source {
	tb.Helper()
	SkipIfShort(tb)
	source, err := GetDefaultSource()
	require.NoError(tb, err)
	return source
}

// NewMySQL starts a source that is closed at the end of the test.
func NewMySQL(tb testing.TB, source Source, options MySQLOptions) *MySQL {
	tb.Helper()
	SkipIfShort(tb)
	m, err := StartMySQL(source, options)
	return registerCleanup(tb, m, err)
}

// NewTarantool starts a target that is closed at the end of the test.
func NewTarantool(tb testing.TB, options TarantoolOptions) *Tarantool {
	tb.Helper()
	SkipIfShort(tb)
	t, err := StartTarantool(options)
	return registerCleanup(tb, t, err)
}

// NewProxy starts a proxy that is closed at the end of the test.
func NewProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	p, err := StartProxy(target)
	return registerCleanup(tb, p, err)
}

// NewDaemon prepares a daemon, which the test starts. A data race in it fails
// the test, and a test that fails prints the end of its log.
func NewDaemon(tb testing.TB, source *MySQL, target *Tarantool, partial string) *Daemon {
	tb.Helper()
	SkipIfShort(tb)
	d, err := PrepareDaemon(source, target, partial)
	registerCleanup(tb, d, err)
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Logf("the end of the daemon's log:\n%s", d.ReadLogTail())
		}
	})
	return d
}

func registerCleanup[T io.Closer](tb testing.TB, resource T, err error) T {
	tb.Helper()
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, resource.Close()) })
	return resource
}

// MustConnect is Connect for a connection that is closed at the end of the test.
func (m *MySQL) MustConnect(tb testing.TB) *Conn {
	tb.Helper()
	conn, err := m.Connect()
	require.NoError(tb, err)
	tb.Cleanup(conn.Close)
	return conn
}

// MustExec is Exec for a test.
func (m *MySQL) MustExec(tb testing.TB, statements ...string) {
	tb.Helper()
	require.NoError(tb, m.Exec(statements...))
}

// MustQuery is Query for a test.
func (m *MySQL) MustQuery(tb testing.TB, query string) []Row {
	tb.Helper()
	rows, err := m.Query(query)
	require.NoError(tb, err)
	return rows
}

// MustEval is Eval for a test.
func (t *Tarantool) MustEval(tb testing.TB, lua string, args ...any) []any {
	tb.Helper()
	results, err := t.Eval(lua, args...)
	require.NoError(tb, err)
	return results
}

// MustSelectTuples is SelectTuples for a test.
func (t *Tarantool) MustSelectTuples(tb testing.TB, space string) [][]any {
	tb.Helper()
	tuples, err := t.SelectTuples(space)
	require.NoError(tb, err)
	return tuples
}

// MustRunSubcommand is RunSubcommand for a test, which checks the exit code itself.
func (d *Daemon) MustRunSubcommand(tb testing.TB, subcommand string, args ...string) CommandResult {
	tb.Helper()
	result, err := d.RunSubcommand(subcommand, args...)
	require.NoError(tb, err)
	return result
}

// MustWaitForSync is WaitForSync for a test.
func (d *Daemon) MustWaitForSync(tb testing.TB) {
	tb.Helper()
	require.NoError(tb, d.WaitForSync(defaultTimeout))
}
