package main

import (
	"errors"
	"fmt"
	"time"
)

// The goals for continuous verification at its default rate.
const (
	maxVerificationCost  = 0.05
	maxVerificationDelay = time.Millisecond
)

// verifyIntervals are the settings that are compared: no verification, and one pass after another.
var verifyIntervals = [2]string{"off", "100ms"}

func listVerificationWorkloads() []workload {
	const rowCount = 500_000
	newRescanWorkload := func(name, description string, rows table) workload {
		rescans := &snapshot{rescanGoals: []goal{{1, name + " snapshot"}}}
		return workload{name: name, description: description, data: newMappedDataset(rows), rowCount: rowCount, snapshot: rescans}
	}
	return []workload{{
		name: "verification", description: "continuous verification of one table, idle and during one-row updates",
		data: newMappedDataset(accounts), rowCount: 200_000, measureQuery: (*benchmarkRun).measureVerification,
		backlog: &backlog{step: accounts.buildScatteredUpdate(1), stepCount: 200_000, unitsPerStep: 1, unit: "txn"},
	}, {
		name: "verification-query", description: "continuous verification of a derived space that has small inputs",
		data: newCardDataset(), rowCount: 2000, measureQuery: (*benchmarkRun).measureVerification,
	},
		newRescanWorkload("rescan-integer", "verify and resync with an integer key", accounts),
		newRescanWorkload("rescan-pair", "the same with a key of two integers", accounts.copyWithKey(
			column{"x", "INT NOT NULL", "# DIV 1000"}, column{"y", "INT NOT NULL", "# % 1000"})),
		newRescanWorkload("rescan-text", "the same with a case-insensitive text key", accounts.copyWithKey(
			column{"id", "VARCHAR(64) NOT NULL", "CONCAT('Member-', #, '@example.com')"})),
	}
}

func (b *benchmarkRun) addVerificationRow(measurement, without, with, goal string, isMet bool) {
	b.report.verification = append(b.report.verification, []string{b.name, measurement, without, with, goal + ": " + formatGoalStatus(isMet)})
}

// compareIntervals interleaves the runs of measure with each of verifyIntervals, and returns the samples of each.
func compareIntervals[Sample any](b *benchmarkRun, measure func() (Sample, error)) (samples [2][]Sample, err error) {
	for range b.runCount {
		for i, interval := range verifyIntervals {
			if err := b.current.daemon.Configure(b.buildConfig(b.current) + "\nverify: {interval: " + interval + "}"); err != nil {
				return samples, err
			}
			measured, err := measure()
			if err != nil {
				return samples, err
			}
			samples[i] = append(samples[i], measured)
		}
	}
	return samples, nil
}

func (b *benchmarkRun) measureVerification() error {
	if b.baselinePath != "" {
		return errors.New("this workload has no baseline; remove -baseline")
	}
	idle, err := compareIntervals(b, b.sampleIdleDaemon)
	if err != nil {
		return err
	}
	getP99 := func(s idleSample) time.Duration { return s.readerP99 }
	without, with := computeMedianOf(idle[0], getP99), computeMedianOf(idle[1], getP99)
	b.addVerificationRow("a reader's p99", formatMilliseconds(without), formatMilliseconds(with), "under 1 ms more", with-without < maxVerificationDelay)
	getShare := func(s idleSample) float64 { return s.targetShare }
	idleShare, share := computeMedianOf(idle[0], getShare), computeMedianOf(idle[1], getShare)
	b.addVerificationRow("Tarantool's share of a core", fmt.Sprintf("%.1f%%", 100*idleShare), fmt.Sprintf("%.1f%%", 100*share),
		"under 5% more", share-idleShare < maxVerificationCost)
	if b.backlog != nil {
		if err := b.measureVerifiedBacklog(); err != nil {
			return err
		}
	}
	return b.checkCurrentData()
}

// idleSample is measured with no writes. targetShare is the part of a core that the stream could not use in Tarantool.
type idleSample struct {
	readerP99   time.Duration
	targetShare float64
}

func (b *benchmarkRun) sampleIdleDaemon() (s idleSample, err error) {
	const duration = 2 * time.Second
	d := b.current
	if err := d.startAndSync(); err != nil {
		return s, err
	}
	before, beforeErr := d.target.MeasureUsage()
	time.Sleep(duration)
	after, afterErr := d.target.MeasureUsage()
	s.targetShare = (after.CPU - before.CPU).Seconds() / duration.Seconds()
	s.readerP99, err = d.target.measureReaderP99(func() error {
		time.Sleep(duration)
		return nil
	})
	return s, errors.Join(err, beforeErr, afterErr, d.daemon.Stop())
}

func (b *benchmarkRun) measureVerifiedBacklog() error {
	written, err := b.writeBacklog()
	if err != nil {
		return err
	}
	applyBacklog := phase{resetTarget: (*target).restoreCheckpoint, runDaemon: func(d *deployment) (sample, error) { return b.applyBacklog(d, written) }}
	rates, err := compareIntervals(b, func() (float64, error) {
		s, err := b.runPhaseOnce(applyBacklog, b.current)
		return float64(written.stepCount) / s.seconds, err
	})
	if err != nil {
		return err
	}
	without, with := computeMedian(rates[0]), computeMedian(rates[1])
	b.addVerificationRow("transactions a second of a backlog", formatCount(without), formatCount(with), "under 5% fewer", with > (1-maxVerificationCost)*without)
	return nil
}
