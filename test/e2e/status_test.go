package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tarantool/go-tarantool/v3"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/test/testbed"
)

func (f *fixture) runStatusSubcommand() (s daemonStatus) {
	f.t.Helper()
	result := f.daemon.MustRunSubcommand(f.t, "status", "--json")
	require.NoError(f.t, json.Unmarshal([]byte(result.Stdout), &s), result.String())
	assert.Equal(f.t, s.Healthy, result.ExitCode == 0, result.String())
	return s
}

func TestStatusOfAnIdleSourceWithASkewedClock(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.replicateTableT(3)
	f.execSQL("SET timestamp = UNIX_TIMESTAMP() - 7200", buildInsert("t", 4, 4))
	f.waitForSync()
	end := f.getBinlogPosition()
	s := f.runStatusSubcommand()
	assert.True(t, s.Healthy && s.Live, "%+v", s)
	assert.Equal(t, []any{"streaming", end.File, end.Offset, 0.0}, []any{s.State, s.File, s.Position, s.LagBytes})
	assert.Less(t, s.Lag, 60.0)
	assert.Equal(t, []any{"ready", 4}, []any{s.Spaces["t"].State, s.Spaces["t"].Tuples})
	assertContainsAll(t, f.runSubcommand(0, "status", "--max-lag", "1m"), "streaming", end.File, "ready")
}

func TestStatusShowsAScansProgress(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3000)
	f.execSQL("ANALYZE TABLE t")
	f.startWithConfig(buildThrottleConfig(100) + mappingT)
	f.waitForPartialLoad("t")
	s := f.runStatusSubcommand()
	assert.False(t, s.Healthy)
	assert.Positive(t, s.Spaces["t"].Scanned)
	assert.Greater(t, s.Spaces["t"].Total, s.Spaces["t"].Scanned)
	assertContainsAll(t, f.runSubcommand(1, "status"), "loading")
	f.runSubcommand(1, "wait", "--timeout", "300ms")
}

func TestStatusIsUnhealthyWhenDaemonOrSourceIsKilledOrSuspended(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		isSource bool
		signal   syscall.Signal
	}{
		"daemon is killed": {false, syscall.SIGKILL}, "daemon is suspended": {false, syscall.SIGSTOP},
		"source is killed": {true, syscall.SIGKILL}, "source is suspended": {true, syscall.SIGSTOP},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFastIsolatedFixture(t)
			f.replicateTableT(3)
			require.True(t, f.runStatusSubcommand().Healthy)
			process := f.daemon.Process
			if testCase.isSource {
				process = f.mysql.Process
			}
			process.SendSignal(testCase.signal)
			startedAt := time.Now()
			f.waitUntil("the status in Tarantool to change", func() bool {
				s := f.getStatus()
				return !s.Live || s.State != "streaming"
			})
			t.Log("detected in", time.Since(startedAt))
			s := f.runStatusSubcommand()
			assert.False(t, s.Healthy)
			assert.NotEmpty(t, s.Problems)
			assert.Equal(t, "ready", s.Spaces["t"].State)
			assert.Less(t, strings.Count(f.daemon.ReadLog(), "\n"), 30, "lines in the log")
		})
	}
}

// connectAsReader returns a function that calls Lua functions as a user with read privileges only.
func (f *fixture) connectAsReader() func(function string, args ...any) tarantool.Future {
	f.t.Helper()
	f.evalLua(`if not box.schema.user.exists('app') then
		box.schema.user.create('app', {password = 'app'})
		box.schema.user.grant('app', 'read', 'space', 'ReplicationState')
		box.schema.user.grant('app', 'read', 'space', 't')
	end`)
	conn, err := f.tarantool.Connect("app", "app")
	f.requireNoError(err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return func(function string, args ...any) tarantool.Future {
		return conn.Do(tarantool.NewCallRequest(function).Args(append([]any{}, args...)))
	}
}

func (f *fixture) decodeCallResult(call tarantool.Future) any {
	f.t.Helper()
	var results []msgpack.RawMessage
	f.requireNoError(call.GetTyped(&results))
	value, err := testbed.DecodeMsgpack(results[0])
	f.requireNoError(err)
	return value
}

func TestApplicationsReadStatusAfterARestartWithNoDaemon(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	f.daemon.Kill()
	f.requireNoError(f.tarantool.Restart())
	s := f.decodeCallResult(f.connectAsReader()("replicatord.status")).(map[string]any)
	assert.Equal(t, false, s["live"])
	assert.Subset(t, s["spaces"].(map[string]any)["t"], map[string]any{"state": "ready", "tuples": int64(3)})
}

func TestApplicationsWaitForTheirOwnWrite(t *testing.T) {
	forEachSource(t, []string{"8.0", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.replicateTableT(3)
		call := f.connectAsReader()
		f.stopDaemon()
		f.execSQL("FLUSH BINARY LOGS", buildInsert("t", 4, 4))
		end := f.getBinlogPosition()
		var pendingCalls []tarantool.Future
		for _, point := range []map[string]any{{"file": end.File, "position": end.Offset}, {"gtid": end.GTIDs}} {
			assert.Equal(t, false, f.decodeCallResult(call("replicatord.wait", point, 0.05)), point)
			pendingCalls = append(pendingCalls, call("replicatord.wait", point, waitTimeout.Seconds()))
		}
		f.startDaemon()
		for _, call := range pendingCalls {
			assert.Equal(t, true, f.decodeCallResult(call))
			f.requireEqualNow("t", selectT)
		}
	})
}

func TestMetricsAndHealth(t *testing.T) {
	f := newFixture(t)
	endpoint := f.reserveHTTPEndpoint()
	waitForHealthCode := func(expected int) {
		t.Helper()
		f.waitUntil(http.StatusText(expected), func() bool {
			code, _ := endpoint.getPath("/health")
			return code == expected
		})
	}
	config := endpoint.buildConfig() + mappingT
	f.createTable("t", 3000)
	f.startWithConfig(buildThrottleConfig(100) + config)
	f.waitForPartialLoad("t")
	waitForHealthCode(http.StatusServiceUnavailable)

	f.stopDaemon()
	f.startAndSync(config)
	waitForHealthCode(http.StatusOK)
	_, metrics := endpoint.getPath("/metrics")
	assert.Regexp(t, `(?m)^replicatord_\w*lag_seconds\b`, metrics)
	assert.Regexp(t, `(?m)^replicatord_\w+\{space="t"\} 3000$`, metrics)

	f.stopDaemon()
	f.startAndSync(buildThrottleConfig(100) + config)
	f.execSQL("ALTER TABLE t DROP a, ADD a INT")
	f.waitUntil("a refresh", func() bool { return f.getStatus().Spaces["t"].State == "refreshing" })
	waitForHealthCode(http.StatusOK)
	assert.Equal(t, "refreshing", f.getStatus().Spaces["t"].State)

	f.execSQL("DROP TABLE t")
	waitForHealthCode(http.StatusServiceUnavailable)
}

func TestLogIsJSONOnRequest(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.startAndSync("log: {format: json}" + mappingT)
	f.stopDaemon()
	for line := range strings.Lines(f.daemon.ReadLog()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
	assertContainsAll(t, f.daemon.ReadLog(), "ready")
}
