package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tarantool/go-tarantool/v3"

	"github.com/replicatord/replicatord/test/testbed"
)

// connectWithoutGrants connects to target as a user who has only the role public.
func (f *fixture) connectWithoutGrants(target *testbed.Tarantool) *tarantool.Connection {
	f.t.Helper()
	f.evalLua("box.schema.user.create('web', {password = 'web', if_not_exists = true})")
	var conn *tarantool.Connection
	f.waitUntil("the user exists", func() bool {
		conn, _ = target.Connect("web", "web")
		return conn != nil
	})
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// waitForReadability waits until the results of replicatord.is_readable(args) print as expected.
func (f *fixture) waitForReadability(conn *tarantool.Connection, expected string, args ...any) {
	f.t.Helper()
	f.waitUntil("is_readable returns "+expected, func() bool {
		results, err := conn.Do(tarantool.NewCallRequest("replicatord.is_readable").Args(args)).Get()
		return err == nil && fmt.Sprint(results) == expected
	})
}

func TestIsReadableNeedsNoGrantOnLeaderOrReplica(t *testing.T) {
	f := newFixture(t)
	replica := testbed.NewTarantool(t, testbed.TarantoolOptions{Leader: f.tarantool})
	f.replicateTableT(3)
	conns := []*tarantool.Connection{f.connectWithoutGrants(f.tarantool), f.connectWithoutGrants(replica)}
	waitForAll := func(expected string, args ...any) {
		t.Helper()
		for _, conn := range conns {
			f.waitForReadability(conn, expected, args...)
		}
	}
	waitForAll("[true]", "t", map[string]int{"max_lag": 60})
	waitForAll("[true]", f.evalLua("return box.space.t.id"), nil)
	for _, unknown := range []any{"missing", "ReplicationState", "_user", 123456, nil, true, []int{1}} {
		waitForAll("[false the space is not replicated]", unknown)
	}
	for _, options := range []any{5, map[string]any{"max_lag": "5"}, map[string]int{"max_lag": -1}, map[string]int{"maxlag": 5}} {
		_, err := conns[0].Do(tarantool.NewCallRequest("replicatord.is_readable").Args([]any{"t", options})).Get()
		require.ErrorContains(t, err, "usage: replicatord.is_readable", options)
	}
	position := f.getBinlogPosition()
	point := map[string]any{"file": position.File, "position": position.Offset}
	assert.Equal(t, true, f.decodeCallResult(conns[0].Do(tarantool.NewCallRequest("replicatord.wait").Args([]any{point, waitTimeout.Seconds()}))))

	// The reason in the status names the table, and this one must not.
	f.execSQL("ALTER TABLE t RENAME TO hidden")
	waitForAll("[false the space is stale]", "t")
	f.execSQL("ALTER TABLE hidden RENAME TO t")
	waitForAll("[true]", "t")

	f.daemon.Kill()
	f.waitForReadability(conns[0], "[false no daemon is running]", "t")
	f.waitForReadability(conns[1], "[false the lag exceeds max_lag]", "t", map[string]float64{"max_lag": 0.5})
	f.requireNoError(f.tarantool.Restart())
	conn := f.connectWithoutGrants(f.tarantool)
	f.waitForReadability(conn, "[false no daemon is running]", "t")
	f.startDaemon()
	f.waitForReadability(conn, "[true]", "t")
}

// Each change is made in a transaction that is rolled back, so the daemon repairs none of them.
func TestIsReadableFollowsEveryRecordChange(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(4)
	for _, change := range []string{
		"state:insert({0, 'refused', id, 'key', 'error'})",
		"state:insert({0, 'drift', id, 'key', {cause = 'cause', emptied = true}})",
		"state:update({0, 'space', id, ''}, {{'=', 5, {name = 't', incomplete = true}}})",
		"state:delete({0, 'space', id, ''})",
		"state:delete({0, 'position', 0, ''})",
		"state:insert({1, 'position', 0, '', {}}) state:insert({1, 'space', id, '', {name = 't', blocked = true}})",
		"state:update({0, 'position', 0, ''}, {{'=', 8, setmetatable({[id] = 100}, {__serialize = 'map'})}})",
		"box.space.ReplicationLog:update(0, {{'+', 3, 1}})",
		"for key = 1, 3 do box.space.t:delete(key) end",
	} {
		results := f.tarantool.MustEval(t, `local state = box.space.ReplicationState
			local id = box.space.t.id
			local before = replicatord.is_readable('t')
			box.begin()
			`+change+`
			local during = replicatord.is_readable('t')
			box.rollback()
			return before, during, (replicatord.is_readable('t'))`)
		assert.Equal(t, []any{true, false, true}, results, change)
	}
	results := f.tarantool.MustEval(t, "box.space.t:truncate() return replicatord.is_readable('t')")
	assert.Equal(t, []any{false, "the space is loading"}, results)
}
