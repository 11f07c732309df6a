package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// callWait calls replicatord.wait for the end of the binlog, narrowed to spaces if there are any.
func (f *fixture) callWait(seconds float64, spaces ...string) (any, error) {
	f.t.Helper()
	end := f.getBinlogPosition()
	point := map[string]any{"file": end.File, "position": end.Offset, "spaces": spaces}
	results, err := f.tarantool.Eval("return replicatord.wait(...)", point, seconds)
	return append(results, nil)[0], err
}

func (f *fixture) requireWaitResult(expected bool, seconds float64, spaces ...string) {
	f.t.Helper()
	result, err := f.callWait(seconds, spaces...)
	f.requireNoError(err)
	require.Equal(f.t, expected, result, "replicatord.wait for %v", spaces)
}

func TestWaitIsFalseWhileASpaceIsLoading(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	f.createTable("u", 3000)
	f.reloadConfig(buildThrottleConfig(20) + mappingT + extraMappingU)
	f.waitForPartialLoad("u")
	f.execSQL(buildInsert("t", 4, 4))
	f.requireWaitResult(true, waitTimeout.Seconds(), "t")
	f.requireEqualNow("t", selectT)
	f.requireWaitResult(false, 0.1)
	f.requireWaitResult(false, 0.1, "t", "u")
	_, err := f.callWait(waitTimeout.Seconds(), "t", "typo")
	require.ErrorContains(t, err, `space "typo" is not replicated`)

	f.reloadConfig(mappingT + extraMappingU)
	f.requireWaitResult(true, waitTimeout.Seconds())
	f.requireEqualNow("u", selectU)
}

func TestWaitIsFalseWhileASpaceIsStale(t *testing.T) {
	f := newFixture(t)
	f.createSpaceT("{format = {{'id', 'integer'}, {'a', 'unsigned', is_nullable = true}}}")
	f.createTable("t", 3)
	f.createTable("u", 3)
	f.startAndSync(mappingT + extraMappingU)
	f.execSQL("UPDATE t SET a = -1 WHERE id = 1")
	f.requireWaitResult(true, waitTimeout.Seconds(), "u")
	f.requireWaitResult(false, 0.1)
	f.execSQL("UPDATE t SET a = 1 WHERE id = 1")
	f.requireWaitResult(true, waitTimeout.Seconds(), "t")
	f.requireEqualNow("t", selectT)
}

func TestControlCharactersInAKeyAreEscaped(t *testing.T) {
	const key = "a\n\x1b[2J\x7f\u009b\u202e\u200e\u061cé"
	t.Parallel()
	for name, testCase := range map[string]struct{ setupLua, options string }{
		"rejected by Tarantool":  {"box.space.t:create_index('a', {parts = {{2, 'integer'}}}) box.space.t:before_replace(function(_, new) return new and new[2] < 0 and new:update{{'=', 2, 0}} or new end)", ""},
		"rejected by the daemon": {"box.space.t:format{{'k', 'string'}, {'a', 'unsigned'}}", ""},
		"function error":         {"rawset(_G, 'fail', function(row) error(row[0]) end)", ", update_call: fail"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.evalLua("box.schema.space.create('t'):create_index('pk', {parts = {1, 'string'}}) " + testCase.setupLua)
			f.execSQL("CREATE TABLE t (k VARCHAR(20) PRIMARY KEY, a INT NOT NULL)", "INSERT INTO t VALUES ('other', 0), ('"+key+"', 1)")
			endpoint := f.reserveHTTPEndpoint()
			getHealth := func() string {
				_, body := endpoint.getPath("/health")
				return body
			}
			f.startAndSync(endpoint.buildConfig() + "mappings: [{database: @db, table: t, space: t, columns: [k, a]" + testCase.options + "}]")
			f.execSQL("UPDATE t SET a = -1 WHERE a = 1")
			f.waitForLog("[2J")
			f.waitUntil("/health to name the key", func() bool { return strings.Contains(getHealth(), "[2J") })
			f.waitUntil("the status to name the key", func() bool {
				status := f.getStatus()
				return strings.Contains(status.Error+status.Spaces["t"].Reason, "[2J")
			})
			status := f.getStatus()
			for output, text := range map[string]string{
				"console": status.Error + status.Spaces["t"].Reason,
				"status":  f.runSubcommand(1, "status"),
				"health":  getHealth(),
				"log":     f.daemon.ReadLog(),
			} {
				assert.False(t, strings.ContainsAny(text, "\x1b\x7f\u009b\u202e\u200e\u061c") || strings.Contains(text, "k=a\n"), "%s: %q", output, text)
			}
		})
	}
}

func TestStatusOfAReadOnlyInstanceDoesNotClaimThatNoDaemonRuns(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	f.evalLua("box.cfg{read_only = true}")
	f.waitUntil("the daemon to disconnect", func() bool { return !f.getStatus().Live })
	output := f.runSubcommand(1, "status")
	assert.Contains(t, output, "read-only")
	assert.NotContains(t, output, "no daemon is running")
	assert.NotContains(t, output, "then start")
}
