package main

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/replicatord/replicatord/test/testbed"
)

// The goals for a vshard cluster.
const (
	maxClusterCPURatio = 1.3
	maxRebalanceLag    = time.Second
)

const clusterBucketCount = 3000

func listClusterWorkloads() []workload {
	data := newMappedDataset(accounts)
	return []workload{{
		name: "cluster", description: "4 vshard storages, beside one target", data: data, rowCount: 1_000_000,
		copies:  &copies{targetCount: 1, measure: withCluster((*clusterRun).compareWithOneTarget, "s1", "s2", "s3", "s4")},
		backlog: &backlog{step: accounts.buildScatteredUpdate(1), stepCount: 300_000, unitsPerStep: 1, unit: "txn"},
	}, {
		name: "cluster-rebalance", description: "a third of the buckets move to a third storage under writes", data: data, rowCount: 1_000_000,
		copies: &copies{targetCount: 1, measure: withCluster((*clusterRun).measureRebalance, "s1", "s2")},
	}}
}

// clusterRun is a workload whose shared daemon feeds a cluster.
type clusterRun struct {
	*copiesRun
	cluster *testbed.Cluster
}

// withCluster returns the function that runs measure on a cluster with the storages names.
func withCluster(measure func(*clusterRun) error, names ...string) func(*copiesRun) error {
	return func(run *copiesRun) error {
		cluster, err := testbed.StartCluster(clusterBucketCount, testbed.TarantoolOptions{Memory: targetMemory, Init: targetScript}, names...)
		if err != nil {
			return err
		}
		c := &clusterRun{copiesRun: run, cluster: cluster}
		err = errors.Join(cluster.Bootstrap(), c.configureDaemon())
		if err == nil {
			err = measure(c)
		}
		if err == nil {
			err = c.verifyCluster()
		}
		return errors.Join(err, cluster.Close())
	}
}

func (c *clusterRun) configureDaemon() error {
	return c.shared.Configure(c.cluster.FormatTargets() + c.data.config)
}

func (c *clusterRun) verifyCluster() error {
	result, err := c.shared.RunSubcommand("verify")
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("the cluster differs from the source: %s", result)
	}
	return err
}

// cpuCost is the CPU time of one phase, in the daemon and in its busiest target.
type cpuCost struct{ daemon, target time.Duration }

func (c *clusterRun) compareWithOneTarget() error {
	var storages []*target
	for _, name := range c.cluster.ListNames() {
		storages = append(storages, &target{Tarantool: c.cluster.Storages[name]})
	}
	if err := c.compareCPU("snapshot", c.rowCount, storages, "wait_until_ready", len(c.data.spaces)); err != nil {
		return err
	}
	var shares []float64
	for _, storage := range storages {
		lengths, err := storage.Eval("return box.space[...]:len()", c.data.spaces[0].name)
		if err = errors.Join(err, storage.WriteSnapshot()); err != nil {
			return err
		}
		shares = append(shares, 100*float64(lengths[0].(int64))/float64(c.rowCount))
	}
	c.addRow("rows on each storage", "100%", fmt.Sprintf("%.1f%% to %.1f%%", slices.Min(shares), slices.Max(shares)), "", false)
	written, err := c.writeBacklog()
	if err != nil {
		return err
	}
	return c.compareCPU("backlog", written.stepCount, storages, "wait_for_position", written.end.File, written.end.Offset)
}

// compareCPU measures a phase of rowCount rows, which ends when waitFunction returns, on one target and on storages.
func (c *clusterRun) compareCPU(kind string, rowCount int, storages []*target, waitFunction string, args ...any) error {
	var single, sharded cpuCost
	for _, t := range append([]*target{c.current.target}, storages...) {
		if err := t.WriteSnapshot(); err != nil {
			return err
		}
	}
	for range c.runCount {
		singleErr := single.addRun(c.current.daemon, []*target{c.current.target}, waitFunction, args)
		if err := errors.Join(singleErr, sharded.addRun(c.shared, storages, waitFunction, args)); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
	}
	formatPerRow := func(total time.Duration) string {
		return fmt.Sprintf("%.2f µs", 1e6*total.Seconds()/float64(rowCount*c.runCount))
	}
	ratio := sharded.daemon.Seconds() / single.daemon.Seconds()
	c.addRow(kind+": daemon CPU per row", formatPerRow(single.daemon), fmt.Sprintf("%s (%.2fx)", formatPerRow(sharded.daemon), ratio),
		"within "+formatMultiple(maxClusterCPURatio), ratio <= maxClusterCPURatio)
	c.addRow(kind+": busiest target's CPU per source row", formatPerRow(single.target), formatPerRow(sharded.target), "", false)
	return nil
}

// addRun restores the checkpoints of targets, and adds what running daemon costs until waitFunction has returned on each.
func (c *cpuCost) addRun(daemon *testbed.Daemon, targets []*target, waitFunction string, args []any) (err error) {
	initialCPU := make([]time.Duration, len(targets))
	for i, t := range targets {
		if err := t.restoreCheckpoint(); err != nil {
			return err
		}
		usage, usageErr := t.MeasureUsage()
		initialCPU[i] = usage.CPU
		err = errors.Join(err, usageErr)
	}
	err = errors.Join(err, daemon.Start())
	running := deployment{daemon: daemon}
	var busiest time.Duration
	for i, t := range targets {
		if err != nil {
			return err
		}
		_, waitErr := t.waitForObservation(running.checkDaemonRunning, waitFunction, args...)
		usage, usageErr := t.MeasureUsage()
		busiest = max(busiest, usage.CPU-initialCPU[i])
		err = errors.Join(waitErr, usageErr)
	}
	usage, usageErr := daemon.MeasureUsage()
	c.daemon += usage.CPU
	c.target += busiest
	return errors.Join(err, usageErr, daemon.Stop())
}

// measureRebalance moves the last third of each storage's buckets to a new one, as fast as they go.
func (c *clusterRun) measureRebalance() error {
	if err := errors.Join(c.cluster.AddStorages("s3"), c.configureDaemon(), c.startSharedDaemon()); err != nil {
		return err
	}
	const perStorage = clusterBucketCount / 2
	const keptCount = perStorage * 2 / 3
	// The new storage has a bucket of its own to probe.
	if err := errors.Join(c.cluster.MoveBucket(2, "s1", "s3"), c.shared.WaitForSync(runTimeout)); err != nil {
		return err
	}
	before, err := c.readSourceCounters()
	if err != nil {
		return err
	}
	var isDone atomic.Bool
	var background, movers errgroup.Group
	var lags []time.Duration
	background.Go(func() error { return c.writeScatteredRows(&isDone) })
	background.Go(func() (err error) {
		lags, err = c.probeLag(map[string]int{"s1": 1, "s2": perStorage + 1, "s3": 2}, &isDone)
		return err
	})
	startedAt := time.Now()
	for i, name := range []string{"s1", "s2"} {
		movers.Go(func() (err error) {
			for bucketID := i*perStorage + keptCount + 1; bucketID <= (i+1)*perStorage && err == nil; bucketID++ {
				err = c.cluster.MoveBucket(bucketID, name, "s3")
			}
			return err
		})
	}
	err = movers.Wait()
	seconds := time.Since(startedAt).Seconds()
	isDone.Store(true)
	if err = errors.Join(err, background.Wait(), c.shared.WaitForSync(runTimeout)); err != nil {
		return err
	}
	after, err := c.readSourceCounters()
	c.addRow(fmt.Sprint("time to move ", 2*(perStorage-keptCount), " buckets"), "", formatSeconds(seconds), "", false)
	c.addRow("other buckets' lag: p99", "", formatMilliseconds(computePercentile(lags, 0.99)), "", false)
	c.addRow("other buckets' lag: maximum", "", formatMilliseconds(slices.Max(lags)), "under "+maxRebalanceLag.String(), slices.Max(lags) < maxRebalanceLag)
	c.addRow("rows read from the source", "", formatCount(after.rowsRead-before.rowsRead), "", false)
	return err
}

// writeScatteredRows makes about 500 updates a second until isDone is set.
func (c *clusterRun) writeScatteredRows(isDone *atomic.Bool) error {
	const stride = 7919
	conn, err := c.source.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	ticks := time.Tick(2 * time.Millisecond)
	for i := 0; !isDone.Load() && err == nil; i++ {
		<-ticks
		err = conn.Exec(fmt.Sprint("UPDATE bench.accounts SET score = score + 1 WHERE id = ", 1+i*stride%c.rowCount))
	}
	return err
}

// probeLag returns the times from an UPDATE to its tuple, for a row in one bucket of each storage, until isDone is set.
func (c *clusterRun) probeLag(bucketByStorage map[string]int, isDone *atomic.Bool) (lags []time.Duration, err error) {
	const findRow = "local name, bucket_id = ... return box.space[name].index.bucket_id:min(bucket_id)[1]"
	const awaitLogin = "local name, id, login = ... while box.space[name]:get(id).login ~= login do require('fiber').sleep(0.001) end"
	space := c.data.spaces[0].name
	conn, err := c.source.Connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for !isDone.Load() {
		for name, bucketID := range bucketByStorage {
			storage := c.cluster.Storages[name]
			ids, err := storage.Eval(findRow, space, bucketID)
			if err != nil {
				return nil, err
			}
			login := fmt.Sprint("probe", len(lags))
			startedAt := time.Now()
			if err := conn.Exec(fmt.Sprintf("UPDATE bench.accounts SET login = '%s' WHERE id = %d", login, ids[0])); err != nil {
				return nil, err
			}
			if _, err := storage.Eval(awaitLogin, space, ids[0], login); err != nil {
				return nil, err
			}
			lags = append(lags, time.Since(startedAt))
		}
		time.Sleep(10 * time.Millisecond)
	}
	return lags, nil
}
