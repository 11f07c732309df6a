package main

import (
	"fmt"
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

// timeCallsLua returns the mean nanoseconds of call_count calls, which cycle through space_count spaces.
const timeCallsLua = `local space_count, call_count = ...
	local clock = require('clock')
	local names = {}
	for i = 1, space_count do
		names[i] = 't' .. i
	end
	local options = {max_lag = 60}
	local started_at = clock.thread()
	for i = 1, call_count do
		assert(replicatord.is_readable(names[i % space_count + 1], options))
	end
	return math.ceil((clock.thread() - started_at) / call_count * 1e9)`

// BenchmarkIsReadable measures replicatord.is_readable inside Tarantool, with 1,000 mapped spaces.
func BenchmarkIsReadable(b *testing.B) {
	const mappedCount = 1000
	const callCount = 20_000
	source := testbed.NewMySQL(b, testbed.MustGetDefaultSource(b), testbed.MySQLOptions{})
	source.MustExec(b, "CREATE DATABASE bench", "CREATE TABLE bench.t (id INT PRIMARY KEY)", "INSERT INTO bench.t VALUES (1)")
	config := "mappings:"
	for i := range mappedCount {
		config += fmt.Sprintf("\n- {database: bench, table: t, space: t%d, columns: [id]}", i+1)
	}
	target := testbed.NewTarantool(b, testbed.TarantoolOptions{})
	daemon := testbed.NewDaemon(b, source, target, config)
	if err := daemon.Start(); err != nil {
		b.Fatal(err)
	}
	daemon.MustWaitForSync(b)
	for _, spaceCount := range []int{1, mappedCount} {
		b.Run(fmt.Sprintf("spaces_read=%d", spaceCount), func(b *testing.B) {
			var durations []int64
			for b.Loop() {
				durations = append(durations, target.MustEval(b, timeCallsLua, spaceCount, callCount)[0].(int64))
			}
			b.ReportMetric(float64(computeMedian(durations)), "ns/op")
		})
	}
}
