package main

import (
	"errors"
	"fmt"
)

// phase is a repeatable part of the daemon's work.
type phase struct {
	kind string // snapshot, backlog, verify or resync
	// count is the size of the work in unit, and rowCount its size in source rows.
	count    int
	unit     string
	rowCount int
	goals    []goal
	// resetTarget restores the state from which runDaemon starts.
	resetTarget func(*target) error
	// runDaemon starts the daemon, and returns when the work is complete.
	runDaemon func(*deployment) (sample, error)
	// readRaw reads the same bytes from the source. It is nil if the phase has no raw read.
	readRaw func(*rawReader) error
}

// measurePhase interleaves the runs of p with its raw read, so that variations in the machine's
// speed affect both, and checks the data after each run.
func (b *benchmarkRun) measurePhase(p phase) (*result, error) {
	expected, err := digestSource(b.source.GetAddress(), b.data.spaces)
	if err != nil {
		return nil, err
	}
	r := &result{name: b.name + " " + p.kind, count: p.count, unit: p.unit, goals: p.goals}
	comparison, err := b.interleaveRuns(func(d *deployment) (measurement, error) {
		s, err := b.runPhaseOnce(p, d)
		if err != nil {
			return measurement{}, err
		}
		b.logProgress("%s: %s: %s %s/s in %.2f s", p.kind, d.name, formatCount(float64(p.count)/s.seconds), p.unit, s.seconds)
		if d == b.current {
			if p.readRaw != nil {
				s.rawReadSeconds, err = timeRawRead(b.sourceEndpoint.GetAddress(), p.readRaw)
			}
			r.samples = append(r.samples, s)
		}
		err = errors.Join(err, d.target.checkDigests(b.data.spaces, expected))
		return newMeasurement(s.seconds, s.daemon.CPU, p.rowCount), err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.kind, err)
	}
	b.report.results = append(b.report.results, r)
	b.report.addComparison(r.name, comparison)
	if !b.measuresReader {
		return r, nil
	}
	if err := b.measureReader(p, r); err != nil {
		return r, err
	}
	return r, b.current.target.checkDigests(b.data.spaces, expected)
}

// runPhaseOnce runs p on d, and leaves the daemon stopped.
func (b *benchmarkRun) runPhaseOnce(p phase, d *deployment) (sample, error) {
	if err := p.resetTarget(d.target); err != nil {
		return sample{}, err
	}
	before, err := b.measureServersCPU(d)
	if err != nil {
		return sample{}, err
	}
	s, err := p.runDaemon(d)
	if err != nil {
		return s, err
	}
	after, err := b.measureServersCPU(d)
	if err != nil {
		return s, err
	}
	s.servers = serversCPU{source: after.source - before.source, target: after.target - before.target}
	if !d.daemon.IsRunning() { // timeSubcommand has measured the process
		return s, nil
	}
	s.daemon, err = d.daemon.MeasureUsage()
	if err != nil {
		return s, err
	}
	s.batches, err = scrapeBatches(d.metrics.GetAddress())
	if err != nil {
		return s, err
	}
	return s, d.daemon.Stop()
}

func (b *benchmarkRun) measureServersCPU(d *deployment) (serversCPU, error) {
	source, sourceErr := b.source.MeasureUsage()
	target, targetErr := d.target.MeasureUsage()
	return serversCPU{source: source.CPU, target: target.CPU}, errors.Join(sourceErr, targetErr)
}
