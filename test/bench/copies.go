package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// The goals for one daemon with several targets.
const (
	// maxSourceExcess is how much more than a single target's load the source may have, for the catalog queries of each.
	maxSourceExcess     = 1.05
	maxCopiesCPUShare   = 1.0 / 3
	maxSuspendedP99     = 2.0
	maxSuspendedMemory  = 200 << 20
	maxIdleCPUForCopies = 0.02
)

// copies configures a workload with several targets.
type copies struct {
	targetCount int
	measure     func(*copiesRun) error
}

func listCopiesWorkloads() []workload {
	const writesPerSecond = 500
	const suspendedSeconds = 120
	data := newMappedDataset(accounts)
	return []workload{{
		name: "copies", description: "one daemon with 7 targets, beside 7 daemons", data: data, rowCount: 300_000,
		copies:  &copies{targetCount: 7, measure: (*copiesRun).compareWithSeparateDaemons},
		backlog: &backlog{step: accounts.buildScatteredUpdate(1), stepCount: 200_000, unitsPerStep: 1, unit: "txn"},
	}, {
		name: "copies-suspended", description: "3 targets, of which one is suspended under writes", data: data, rowCount: writesPerSecond * suspendedSeconds,
		copies:  &copies{targetCount: 3, measure: (*copiesRun).measureSuspension},
		latency: &latency{table: accounts, writeCount: writesPerSecond * suspendedSeconds, perSecond: writesPerSecond},
	}, {
		name: "copies-idle", description: "32 targets and no writes", data: data, rowCount: hotKeyCount,
		copies: &copies{targetCount: 32, measure: (*copiesRun).measureIdleCPU},
	}}
}

// copiesRun is a workload on the targets of its deployments. Each has a daemon of its own, and shared feeds them all.
type copiesRun struct {
	*benchmarkRun
	shared *testbed.Daemon
}

// copiesCost is what one phase has cost in all.
type copiesCost struct {
	seconds, rowsRead, bytesSent float64
	daemonCPU                    time.Duration
	peakMemory                   int64
}

func (b *benchmarkRun) measureCopies() (err error) {
	if b.baselinePath != "" {
		return errors.New("this workload has no baseline; remove -baseline")
	}
	targets := map[string]*testbed.Tarantool{b.current.name: b.current.target.Tarantool}
	for len(b.deployments) < b.copies.targetCount {
		d, err := b.startDeployment(fmt.Sprint("target", len(b.deployments)))
		if err != nil {
			return err
		}
		targets[d.name] = d.target.Tarantool
	}
	c := &copiesRun{benchmarkRun: b}
	c.shared, err = testbed.PrepareDaemon(b.source, b.current.target.Tarantool, testbed.FormatTargets(targets)+b.data.config)
	if err != nil {
		return err
	}
	err = b.copies.measure(c)
	if err != nil {
		err = fmt.Errorf("%w\nthe end of the shared daemon's log:\n%s", err, c.shared.ReadLogTail())
	}
	return errors.Join(err, c.shared.Close())
}

func (c *copiesRun) addRow(measurement, reference, actual, goal string, isMet bool) {
	if goal != "" {
		goal += ": " + formatGoalStatus(isMet)
	}
	c.report.copies = append(c.report.copies, []string{c.name, measurement, reference, actual, goal})
}

func (c *copiesRun) checkTargets() error {
	expected, err := digestSource(c.source.GetAddress(), c.data.spaces)
	for _, d := range c.deployments {
		if err == nil {
			err = d.target.checkDigests(c.data.spaces, expected)
		}
	}
	return err
}

func (c *copiesRun) compareWithSeparateDaemons() error {
	if err := c.comparePhase("snapshot", (*target).restartEmpty, "wait_until_ready", len(c.data.spaces)); err != nil {
		return err
	}
	written, err := c.writeBacklog()
	if err != nil {
		return err
	}
	return c.comparePhase("backlog", (*target).restoreCheckpoint, "wait_for_position", written.end.File, written.end.Offset)
}

// comparePhase runs the separate daemons, and then the shared one, from resetTarget until waitFunction returns.
func (c *copiesRun) comparePhase(kind string, resetTarget func(*target) error, waitFunction string, args ...any) error {
	var separateDaemons []*testbed.Daemon
	for _, d := range c.deployments {
		separateDaemons = append(separateDaemons, d.daemon)
	}
	var costs []copiesCost
	for _, daemons := range [][]*testbed.Daemon{separateDaemons, {c.shared}} {
		for _, d := range c.deployments {
			if err := resetTarget(d.target); err != nil {
				return err
			}
		}
		cost, err := c.runDaemons(daemons, waitFunction, args)
		if err = errors.Join(err, c.checkTargets()); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
		costs = append(costs, cost)
	}
	separate, shared := costs[0], costs[1]
	addShare := func(name string, separate, shared float64, format func(float64) string, maxShare float64) {
		actual := fmt.Sprintf("%s (%.1f%%)", format(shared), 100*shared/separate)
		c.addRow(kind+": "+name, format(separate), actual, "at most "+formatPercent(maxShare), shared/separate <= maxShare)
	}
	maxSourceShare := maxSourceExcess / float64(c.copies.targetCount)
	if kind == "snapshot" {
		addShare("rows read", separate.rowsRead, shared.rowsRead, formatCount, maxSourceShare)
	}
	addShare("bytes sent", separate.bytesSent, shared.bytesSent, formatCount, maxSourceShare)
	addShare("daemon CPU", separate.daemonCPU.Seconds(), shared.daemonCPU.Seconds(), formatSeconds, maxCopiesCPUShare)
	c.addRow(kind+": time", formatSeconds(separate.seconds), formatSeconds(shared.seconds), "", false)
	c.addRow(kind+": peak memory", formatMegabytes(separate.peakMemory), formatMegabytes(shared.peakMemory), "", false)
	return nil
}

// runDaemons runs daemons until waitFunction has returned on every target.
func (c *copiesRun) runDaemons(daemons []*testbed.Daemon, waitFunction string, args []any) (cost copiesCost, err error) {
	before, err := c.readSourceCounters()
	startedAt := time.Now()
	for _, daemon := range daemons {
		err = errors.Join(err, daemon.Start())
	}
	for i, d := range c.deployments {
		running := deployment{daemon: daemons[i%len(daemons)]}
		if err == nil {
			_, err = d.target.waitForObservation(running.checkDaemonRunning, waitFunction, args...)
		}
	}
	seconds := time.Since(startedAt).Seconds()
	cost, countersErr := c.readSourceCounters()
	cost.seconds = seconds
	cost.rowsRead -= before.rowsRead
	cost.bytesSent -= before.bytesSent
	for _, daemon := range daemons {
		usage, usageErr := daemon.MeasureUsage()
		cost.daemonCPU += usage.CPU
		cost.peakMemory += usage.PeakRSS
		err = errors.Join(err, usageErr, daemon.Stop())
	}
	return cost, errors.Join(err, countersErr)
}

func (c *copiesRun) readSourceCounters() (counters copiesCost, err error) {
	for name, counter := range map[string]*float64{"Handler_read_next": &counters.rowsRead, "Bytes_sent": &counters.bytesSent} {
		rows, err := c.source.Query("SHOW GLOBAL STATUS LIKE '" + name + "'")
		if err != nil {
			return counters, err
		}
		*counter, err = strconv.ParseFloat(rows[0].ConvertToStrings()[1], 64)
		if err != nil {
			return counters, err
		}
	}
	return counters, nil
}

// startSharedDaemon returns once the targets have had time to move to one binlog connection.
func (c *copiesRun) startSharedDaemon() error {
	const mergeDuration = 5 * time.Second
	if err := c.shared.Start(); err != nil {
		return err
	}
	err := c.shared.WaitForSync(runTimeout)
	time.Sleep(mergeDuration)
	return err
}

func (c *copiesRun) measureSuspension() error {
	if err := c.startSharedDaemon(); err != nil {
		return err
	}
	running := deployment{daemon: c.shared}
	normal, err := c.timeCommits(c.current.target, c.data.spaces[0].name, running.checkDaemonRunning)
	if err != nil {
		return err
	}
	suspendedTarget := c.deployments[1].target
	suspendedTarget.Suspend()
	suspended, err := c.timeCommits(c.current.target, c.data.spaces[0].name, running.checkDaemonRunning)
	suspendedTarget.Resume()
	// The benchmark's own connection has timed out.
	suspendedTarget.disconnect()
	if err = errors.Join(err, suspendedTarget.connect(), c.shared.WaitForSync(runTimeout)); err != nil {
		return err
	}
	usage, err := c.shared.MeasureUsage()
	c.addRow(fmt.Sprintf("another's p99, suspended for %d s", c.latency.writeCount/c.latency.perSecond), formatMilliseconds(normal.p99), formatMilliseconds(suspended.p99),
		"within "+formatMultiple(maxSuspendedP99), suspended.p99.Seconds() <= maxSuspendedP99*normal.p99.Seconds())
	c.addRow("peak memory", "", formatMegabytes(usage.PeakRSS), "under "+formatMegabytes(maxSuspendedMemory), usage.PeakRSS < maxSuspendedMemory)
	return errors.Join(err, c.checkTargets())
}

func (c *copiesRun) measureIdleCPU() error {
	const window = 10 * time.Second
	if err := c.startSharedDaemon(); err != nil {
		return err
	}
	before, beforeErr := c.shared.MeasureUsage()
	time.Sleep(window)
	after, afterErr := c.shared.MeasureUsage()
	share := (after.CPU - before.CPU).Seconds() / window.Seconds()
	c.addRow("share of a core", "", fmt.Sprintf("%.1f%%", 100*share), "under "+formatPercent(maxIdleCPUForCopies), share < maxIdleCPUForCopies)
	c.addRow("peak memory", "", formatMegabytes(after.PeakRSS), "", false)
	return errors.Join(beforeErr, afterErr, c.checkTargets())
}
