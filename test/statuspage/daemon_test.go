package statuspage

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// rowValue occurs in the keys and values of rows that cause errors.
const rowValue = "private"

const daemonConfig = `
http: {listen: %q}
verify: {interval: 1s}
scan: {rows_per_second: %d}
mappings:
  - {database: app, table: users, space: users, columns: [email, login]}
  - {database: app, table: notes, space: "<i>notes</i>", columns: [id, body]}
spaces:
  users: {indexes: {login: {parts: [login], unique: true}}}
  "<i>notes</i>": {indexes: {body: {parts: [body], unique: %t}}}
`

// fixture is a real daemon, with its page in a browser.
type fixture struct {
	*browser
	source  *testbed.MySQL
	target  *testbed.Tarantool
	daemon  *testbed.Daemon
	address string
}

// newFixture starts a daemon whose snapshot of 2,000 users is limited to scanRate rows a second.
func newFixture(t *testing.T, scanRate int) *fixture {
	f := &fixture{source: testbed.NewMySQL(t, testbed.MustGetDefaultSource(t), testbed.MySQLOptions{})}
	f.target = testbed.NewTarantool(t, testbed.TarantoolOptions{})
	f.source.MustExec(t, "CREATE DATABASE app", "USE app",
		"CREATE TABLE users (email VARCHAR(50) PRIMARY KEY, login VARCHAR(50) NOT NULL)",
		"CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(50) NOT NULL)",
		"INSERT INTO notes VALUES (1, '"+rowValue+"'), (2, '"+rowValue+"')")
	statement := "INSERT INTO users VALUES ('0', '0')"
	for i := 1; i < 2000; i++ {
		statement += fmt.Sprintf(", ('%[1]d', '%[1]d')", i)
	}
	f.source.MustExec(t, statement, "ANALYZE TABLE users")

	endpoint, err := testbed.ReserveEndpoint()
	require.NoError(t, err)
	t.Cleanup(endpoint.ReleasePort)
	f.address = endpoint.GetAddress()
	f.daemon = testbed.NewDaemon(t, f.source, f.target, fmt.Sprintf(daemonConfig, f.address, scanRate, false))
	require.NoError(t, f.daemon.Start())
	require.Eventually(t, func() bool {
		response, err := http.Get("http://" + f.address)
		return err == nil && response.Body.Close() == nil
	}, waitTimeout, pollInterval)
	f.browser = openPage(t, "http://"+f.address)
	return f
}

func (f *fixture) reloadDaemon(hasUniqueNotes bool) {
	require.NoError(f.t, f.daemon.Configure(fmt.Sprintf(daemonConfig, f.address, 1_000_000, hasUniqueNotes)))
	f.daemon.SendSignal(syscall.SIGHUP)
}

// assertNoRowValue checks the page, and the JSON behind it.
func (f *fixture) assertNoRowValue() {
	f.t.Helper()
	assert.NotContains(f.t, evaluateScript[string](f.browser, "document.documentElement.outerHTML"), rowValue)
	data, err := chromedp.Run(f.ctx, chromedp.Evaluate[string]("fetch('page.json').then((response) => response.text())", chromedp.EvalAwaitPromise))
	require.NoError(f.t, err)
	assert.NotContains(f.t, data, rowValue)
}

func TestPageFollowsTheDaemon(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 10)
	f.waitForText("#spaces", `users loading \S+ none yet the initial snapshot.* \d+% of about \S+ rows · \d+ \w+ left`)
	f.waitForText("#health", "^not healthy$")
	f.waitForText("#rate-plot", `scan peak [1-9]`)
	f.checkLayouts("loading")

	f.reloadDaemon(false)
	f.waitForText("#spaces", `<i>notes</i> ready 2 .*users ready 2,000`)
	f.waitForText("#health", "^healthy$")
	f.waitForText("#events", `<i>notes</i> space is ready|space is ready \(and \d+ similar\)`)
	assert.Zero(t, f.countElements("i"))
	f.source.MustExec(t, "UPDATE users SET login = CONCAT('x', login)")
	f.waitForText("#rate-plot", `binlog peak [1-9]`)
	assert.Equal(t, 1, f.countElements(`#lag-plot .line[d^="M"]`))

	f.daemon.Suspend()
	f.waitForText("#disconnected", "The daemon is not answering. This is its state at")
	f.waitForText("#health", "^not answering$")
	f.checkLayouts("disconnected")
	f.daemon.Resume()
	f.waitForText("#health", "^healthy$")
	f.waitForText("#disconnected", "^$")
	require.NoError(t, f.daemon.Stop())
	f.waitForText("#health", "^not answering$")
}

func TestPageShowsNoRowValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1_000_000)
	f.waitForText("#health", "^healthy$")

	f.source.MustExec(t, "SET sql_log_bin = 0", fmt.Sprintf("INSERT INTO users VALUES ('%[1]s0', '%[1]s0')", rowValue), "SET sql_log_bin = 1")
	f.waitForText("#spaces", `users ready 2,001 \S+ s ago · 1 repaired`)
	f.waitForText("#events", "users verification repaired a tuple")
	f.assertNoRowValue()

	f.reloadDaemon(true)
	f.waitForText("#target", `rejected its last reload: .*cannot be built: \[redacted\]`)
	f.waitForText("#events", `not reloaded .*index body cannot be built: \[redacted\] \(Duplicate key\)`)
	f.assertNoRowValue()

	f.source.MustExec(t, fmt.Sprintf("INSERT INTO users VALUES ('%[1]s1', '%[1]s'), ('%[1]s2', '%[1]s')", rowValue))
	f.waitForText("#spaces", `users stale .*email=\[redacted\]`)
	f.waitForText("#events", `users space is stale .*email=\[redacted\]`)
	assert.Contains(t, f.daemon.MustRunSubcommand(t, "status").Stdout, rowValue)
	f.assertNoRowValue()

	f.target.MustEval(t, `box.space['<i>notes</i>']:on_replace(function(_, tuple) error('rejected ' .. tuple[2]) end)`)
	f.source.MustExec(t, "INSERT INTO notes VALUES (3, '"+rowValue+"')")
	f.waitForText("#target", `the daemon is halted: write to Tarantool at \S+ \[redacted\]`)
	assert.Contains(t, f.daemon.ReadLog(), "rejected "+rowValue)
	f.assertNoRowValue()
	f.checkLayouts("halted")
}
