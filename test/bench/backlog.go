package main

import (
	"cmp"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// binlogRange is the part of the source's binlog that holds a backlog.
type binlogRange struct {
	start, end testbed.Position
	byteCount  float64
	stepCount  int
	replica    replicaRate
}

// writeBacklog writes a Tarantool checkpoint of the loaded spaces, and then writes the backlog to
// the source.
func (b *benchmarkRun) writeBacklog() (written binlogRange, err error) {
	b.logProgress("writing the backlog")
	for _, d := range b.deployments {
		if err := d.target.WriteSnapshot(); err != nil {
			return written, err
		}
	}
	g, err := newGenerator(b.source, b.backlog, b.rowCount)
	if err != nil {
		return written, err
	}
	written.start, err = b.source.GetPosition()
	if err != nil {
		return written, err
	}
	if b.replica != nil {
		written.replica, err = benchmarkReplica(b.replica, g, written.start, b.runCount)
		if err != nil {
			return written, err
		}
		b.replica.Kill()
	}
	written.stepCount = max(g.stepCount, g.writtenSteps)
	if err := g.writeSteps(written.stepCount - g.writtenSteps); err != nil {
		return written, err
	}
	written.end, err = b.source.GetPosition()
	if err != nil {
		return written, err
	}
	written.byteCount, err = countBinlogBytesAfter(b.source, written.start)
	if err != nil {
		return written, err
	}
	return written, waitUntilIdle(b.source)
}

func (b *benchmarkRun) measureBacklog() error {
	written, err := b.writeBacklog()
	if err != nil {
		return err
	}
	unitCount := written.stepCount * b.backlog.unitsPerStep
	applyBacklog := b.applyBacklog
	readRaw := func(reader *rawReader) error { return reader.discardBinlog(written.start) }
	if b.backlog.reachesAllTuples {
		readRaw = nil
		unitCount = b.rowCount
		applyBacklog = b.applyFanOut
	}
	r, err := b.measurePhase(phase{
		kind: "backlog", count: unitCount, unit: b.backlog.unit, goals: b.backlog.goals,
		rowCount:    unitCount * cmp.Or(b.backlog.rowsPerUnit, 1),
		resetTarget: (*target).restoreCheckpoint,
		runDaemon:   func(d *deployment) (sample, error) { return applyBacklog(d, written) },
		readRaw:     readRaw,
	})
	if r != nil {
		r.replica = written.replica
	}
	return err
}

// applyBacklog times the daemon from the first advance of its position, which excludes its
// startup. The bytes of that first batch are extrapolated at the rate of the rest.
func (b *benchmarkRun) applyBacklog(d *deployment, written binlogRange) (sample, error) {
	startedAt := time.Now()
	if err := d.daemon.Start(); err != nil {
		return sample{}, err
	}
	first, err := d.target.waitForObservation(d.checkDaemonRunning, "wait_for_position", written.start.File, written.start.Offset+1)
	if err != nil {
		return sample{}, err
	}
	last, err := d.target.waitForObservation(d.checkDaemonRunning, "wait_for_position", written.end.File, written.end.Offset)
	if err != nil {
		return sample{}, err
	}
	timedBytes, err := countBinlogBytesAfter(b.source, testbed.Position{File: first.File, Offset: first.Offset})
	if timedBytes < written.byteCount/2 {
		return sample{seconds: last.getSecondsSince(startedAt), includesStartup: true}, err
	}
	return sample{seconds: last.getSecondsSince(time.Unix(0, first.At)) * written.byteCount / timedBytes}, err
}

// applyFanOut times the daemon from the batch that has the change until the spaces are ready.
func (b *benchmarkRun) applyFanOut(d *deployment, written binlogRange) (sample, error) {
	if err := d.daemon.Start(); err != nil {
		return sample{}, err
	}
	first, err := d.target.waitForObservation(d.checkDaemonRunning, "wait_for_position", written.end.File, written.end.Offset)
	if err != nil {
		return sample{}, err
	}
	ready, err := d.target.waitForObservation(d.checkDaemonRunning, "wait_until_ready", len(b.data.spaces))
	return sample{seconds: ready.getSecondsSince(time.Unix(0, first.At))}, err
}
