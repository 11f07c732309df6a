package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// replicaShare is the fraction of a backlog that the replica applies, over all its runs.
const replicaShare = 0.2

// applierThreadCounts are the settings tried. 0 is the classic single applier.
var applierThreadCounts = []int{0, 4}

// startReplica runs MySQL with no binlog of its own and no fsync, and gives it
// the source's rows.
func startReplica(w workload) (*testbed.MySQL, error) {
	m, err := w.server.startServer("--skip-log-bin", "--skip-log-replica-updates", "--sync-relay-log=0", "--sync-source-info=0",
		// Several appliers report their position only this often, in milliseconds.
		"--replica-checkpoint-period=10")
	if err != nil {
		return m, err
	}
	return m, w.data.populateTables(m, w.rowCount)
}

// replicaRate is the replica's rate with its fastest thread count.
type replicaRate struct {
	perSecond   float64
	threadCount int
}

// benchmarkReplica writes the first part of the backlog in slices, each while the
// replica is stopped, and times the replica as it fetches and applies each one.
func benchmarkReplica(m *testbed.MySQL, g *generator, from testbed.Position, runCount int) (best replicaRate, err error) {
	err = m.Exec(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = '%s', "+
		"SOURCE_PASSWORD = '%s', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d",
		testbed.Host, g.source.Port, testbed.User, testbed.Password, from.File, from.Offset))
	if err != nil {
		return best, err
	}
	sliceSteps := max(1, int(replicaShare*float64(g.stepCount))/(runCount*len(applierThreadCounts)))
	for _, threads := range applierThreadCounts {
		rates, err := collectRuns(runCount, func() (float64, error) { return timeReplicaSlice(m, g, sliceSteps, threads) })
		if err != nil {
			return best, fmt.Errorf("the replica: %w", err)
		}
		if rate := computeMedian(rates); rate > best.perSecond {
			best = replicaRate{perSecond: rate, threadCount: max(threads, 1)}
		}
	}
	return best, nil
}

// timeReplicaSlice starts timing after one extra step, which excludes the replica's startup, as
// for the daemon.
func timeReplicaSlice(m *testbed.MySQL, g *generator, steps, threads int) (perSecond float64, err error) {
	if err := g.writeSteps(1); err != nil {
		return 0, err
	}
	start, err := g.source.GetPosition()
	if err != nil {
		return 0, err
	}
	if err := errors.Join(g.writeSteps(steps), waitUntilIdle(g.source), waitUntilIdle(m)); err != nil {
		return 0, err
	}
	if err := m.Exec(fmt.Sprint("SET GLOBAL replica_parallel_workers = ", threads), "START REPLICA"); err != nil {
		return 0, err
	}
	if err := m.WaitForPosition(start); err != nil {
		return 0, err
	}
	startedAt := time.Now()
	if err := m.WaitForCatchUp(g.source); err != nil {
		return 0, err
	}
	return float64(steps*g.unitsPerStep) / time.Since(startedAt).Seconds(), m.Exec("STOP REPLICA")
}
