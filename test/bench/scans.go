package main

import (
	"fmt"
	"slices"
	"time"
)

// delayGoal is the minimum ratio of a snapshot's rate with delay on each round trip to its rate with none.
type delayGoal struct {
	delay    time.Duration
	minRatio float64
}

// listScanWorkloads returns the workloads that measure the first load alone.
func listScanWorkloads() []workload {
	const rowCount = 2_000_000
	delayed := &snapshot{delayGoals: []delayGoal{{2 * time.Millisecond, 0.9}, {20 * time.Millisecond, 0.7}}}
	return slices.Concat([]workload{{
		name: "network", description: "a load through a proxy that delays each round trip",
		data: newMappedDataset(accounts), rowCount: rowCount, snapshot: delayed,
	}, {
		name: "network-parallel", description: "the same with scan.connections: 4",
		data: newMappedDataset(accounts).copyWithConfig("scan: {connections: 4}"), rowCount: rowCount, snapshot: delayed,
	}}, listIndexWorkloads("indexes", false), listIndexWorkloads("unique", true))
}

// listIndexWorkloads returns a load that is followed by create_index, and one into the same indexes.
func listIndexWorkloads(name string, isUnique bool) []workload {
	const rowCount = 500_000
	data := newMappedDataset(accounts.copyWithColumns(column{"login", "VARCHAR(32) NOT NULL", "MD5(#)"}))
	createIndexes := fmt.Sprintf(`
		local function create_index(name, is_unique, ...)
			local parts = {}
			for i, field in ipairs({...}) do
				parts[i] = {field = field, is_nullable = true, collation = (field == 'login' or field == 'status') and 'unicode_ci' or nil}
			end
			box.space.accounts:create_index(name, {unique = is_unique, parts = parts})
		end
		create_index('login', %t, 'login')
		create_index('score', false, 'score')
		create_index('seen', false, 'status', 'seen_at')`, isUnique)
	config := fmt.Sprintf("spaces: {accounts: {indexes: {login: {parts: [login], unique: %t}, score: {parts: [score]}, seen: {parts: [status, seen_at]}}}}", isUnique)
	return []workload{{
		name: "load-before-" + name, description: "a load with no secondary index, and then create_index for three",
		data: data, rowCount: rowCount, snapshot: &snapshot{finalLua: createIndexes},
	}, {
		name: "load-into-" + name, description: "a load into the same three indexes",
		data: data.copyWithConfig(config), rowCount: rowCount, snapshot: &snapshot{goals: []goal{{1 / 1.2, "load-before-" + name + " snapshot"}}},
	}}
}

func (w workload) needsProxy() bool {
	return w.delay > 0 || w.snapshot != nil && w.snapshot.delayGoals != nil
}

// measureDelayedSnapshots repeats load, which has been measured with no delay, with each delay.
func (b *benchmarkRun) measureDelayedSnapshots(load phase) error {
	for _, delayed := range b.snapshot.delayGoals {
		b.proxy.SetDelay(delayed.delay / 2)
		repeated := load
		repeated.kind = fmt.Sprint(load.kind, " at ", delayed.delay)
		repeated.goals = []goal{{delayed.minRatio, b.name + " " + load.kind}}
		repeated.readRaw = nil
		if _, err := b.measurePhase(repeated); err != nil {
			return err
		}
	}
	return nil
}
