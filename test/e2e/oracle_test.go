package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// daemonStatus is what replicatord.status() returns, and `status --json` prints.
type daemonStatus struct {
	State, File, GTID, Error string
	Live, Healthy            bool
	Position                 uint64
	Lag                      float64
	LagBytes                 float64 `json:"lag_bytes"`
	Problems                 []string
	Spaces                   map[string]spaceStatus
}

type spaceStatus struct {
	State, Reason                 string
	Tuples, Scans, Scanned, Total int
}

func (f *fixture) getStatus() (s daemonStatus) {
	f.t.Helper()
	text := f.evalLua(`
		local status = rawget(_G, 'replicatord') and replicatord.status() or {state = 'unknown'}
		if status.spaces and next(status.spaces) == nil then status.spaces = nil end
		return require('json').encode(status)`)
	f.requireNoError(json.Unmarshal([]byte(text.(string)), &s))
	return s
}

func (f *fixture) waitUntil(description string, condition func() bool) {
	f.t.Helper()
	deadline := time.Now().Add(*waitTimeout)
	for pollInterval := 10 * time.Millisecond; !condition(); pollInterval = min(2*pollInterval, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("timed out waiting for %s\n%+v", description, f.getStatus())
		}
		time.Sleep(pollInterval)
	}
}

func (f *fixture) waitForLog(text string) {
	f.t.Helper()
	f.waitUntil("the log to contain "+text, func() bool { return strings.Contains(f.daemon.ReadLog(), text) })
}

// waitUntilStale waits until space is stale, with a reason that contains all substrings.
func (f *fixture) waitUntilStale(space string, substrings ...string) {
	f.t.Helper()
	f.waitUntil(fmt.Sprintf("%s to be stale, naming %q", space, substrings), func() bool {
		s := f.getStatus().Spaces[space]
		return s.State == "stale" && !slices.ContainsFunc(substrings, func(substring string) bool { return !strings.Contains(s.Reason, f.expandDatabase(substring)) })
	})
}

// waitUntilHalted waits until the daemon is halted and `status` reports cause.
func (f *fixture) waitUntilHalted(cause string) {
	f.t.Helper()
	f.waitUntil("the daemon to halt, naming "+cause, func() bool {
		s := f.getStatus()
		return s.State == "halted" && strings.Contains(s.Error, cause)
	})
	assert.Contains(f.t, f.runSubcommand(1, "status"), cause)
}

// waitForStream waits until the checkpoint reaches the end of the binlog, regardless of the
// spaces' states.
func (f *fixture) waitForStream() {
	f.t.Helper()
	end := f.getBinlogPosition()
	f.waitUntil("the stream to catch up", func() bool {
		s := f.getStatus()
		return s.File == end.File && s.Position >= end.Offset
	})
}

// waitForPartialLoad waits until a rate-limited initial load has written some tuples, but not all.
func (f *fixture) waitForPartialLoad(space string) {
	f.t.Helper()
	f.waitUntil("the load to begin", func() bool { return f.getStatus().Spaces[space].Tuples > 0 })
	require.Equal(f.t, "loading", f.getStatus().Spaces[space].State)
}

// assertScanCount checks the number of full scans of space, including the initial load.
func (f *fixture) assertScanCount(space string, expectedCount int) {
	f.t.Helper()
	assert.Equal(f.t, expectedCount, f.getStatus().Spaces[space].Scans, "scans of %s", space)
}

// requireEqual checks that, as soon as `wait` returns, the space equals the query.
func (f *fixture) requireEqual(space, query string) {
	f.t.Helper()
	f.waitForSync()
	f.requireEqualNow(space, query)
}

func (f *fixture) requireEqualNow(space, query string) {
	f.t.Helper()
	f.requireTuples(space, f.selectSourceRows(query)...)
}

// waitUntilEqual polls until space is ready and equals query. It replaces requireEqual where
// `wait` would block on another space.
func (f *fixture) waitUntilEqual(space, query string) {
	f.t.Helper()
	f.waitUntil(space+" to be ready and equal", func() bool {
		return f.getStatus().Spaces[space].State == "ready" && slices.Equal(f.selectSourceRows(query), f.selectTargetRows(space))
	})
}

// requireTuples checks all of a space's tuples, each written as "1|text|<nil>", in any order.
func (f *fixture) requireTuples(space string, expected ...string) {
	f.t.Helper()
	actual := f.selectTargetRows(space)
	missing := subtractRows(expected, actual)
	extra := subtractRows(actual, expected)
	if len(missing)+len(extra) > 0 {
		const maxPrintedRows = 10
		f.t.Fatalf("space %s lacks %d rows: %.200q\nand has %d unexpected rows: %.200q\n%+v", space,
			len(missing), missing[:min(len(missing), maxPrintedRows)], len(extra), extra[:min(len(extra), maxPrintedRows)], f.getStatus())
	}
}

func subtractRows(rows, excludedRows []string) []string {
	isExcluded := map[string]bool{}
	for _, row := range excludedRows {
		isExcluded[row] = true
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return isExcluded[row] })
}

func (f *fixture) selectSourceRows(query string) []string {
	f.t.Helper()
	rows, err := f.conn.Query(f.expandDatabase(query))
	f.requireNoError(err)
	return formatRows(rows, func(row testbed.Row, i int) any {
		if !row[i].Valid {
			return nil
		}
		return row[i].String
	})
}

func (f *fixture) selectTargetRows(space string) []string {
	f.t.Helper()
	return formatRows(f.tarantool.MustSelectTuples(f.t, space), func(tuple []any, i int) any {
		if bytes, ok := tuple[i].([]byte); ok {
			return string(bytes)
		}
		return tuple[i]
	})
}

// formatRows returns rows as sorted strings, so that a result set and a space can be compared.
func formatRows[Row ~[]Field, Field any](rows []Row, getField func(Row, int) any) []string {
	texts := make([]string, len(rows))
	for n, row := range rows {
		fields := make([]string, len(row))
		for i := range row {
			fields[i] = fmt.Sprint(getField(row, i))
		}
		texts[n] = strings.Join(fields, "|")
	}
	slices.Sort(texts)
	return texts
}

// countWrites returns a function that gets the number of writes to space since this call.
func (f *fixture) countWrites(space string) func() int64 {
	f.t.Helper()
	f.evalLua(`rawset(_G, 'writes', 0) box.space[...]:on_replace(function() writes = writes + 1 end)`, space)
	return func() int64 { return f.evalLua("return writes").(int64) }
}

func assertContainsAll(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		assert.Contains(t, text, substring)
	}
}
