package main

import (
	"fmt"
	"strconv"
	"time"
)

func (b *benchmarkRun) newSnapshotPhase() phase {
	return phase{
		kind: "snapshot", unit: "rows", count: b.countSourceRows(), rowCount: b.countSourceRows(),
		resetTarget: (*target).restartEmpty,
		readRaw:     func(reader *rawReader) error { return reader.discardSelectResults(b.data) },
		runDaemon: func(d *deployment) (sample, error) {
			startedAt := time.Now()
			if err := d.daemon.Start(); err != nil {
				return sample{}, err
			}
			ready, err := d.target.waitForObservation(d.checkDaemonRunning, "wait_until_ready", len(b.data.spaces))
			if err == nil && b.snapshot != nil && b.snapshot.finalLua != "" {
				_, err = d.target.Eval(b.snapshot.finalLua)
				return sample{seconds: time.Since(startedAt).Seconds()}, err
			}
			return sample{seconds: ready.getSecondsSince(startedAt)}, err
		},
	}
}

// countSourceRows counts the rows of all the tables, so seven for a flattened tuple.
func (b *benchmarkRun) countSourceRows() int { return b.rowCount * len(b.data.tables) }

// measureSnapshot leaves the spaces loaded, whether or not the load is reported.
func (b *benchmarkRun) measureSnapshot() error {
	load := b.newSnapshotPhase()
	if b.snapshot == nil {
		for _, d := range b.deployments {
			if _, err := b.runPhaseOnce(load, d); err != nil {
				return err
			}
		}
		return nil
	}
	var emptyMemory float64
	if err := b.current.target.callFunction(&emptyMemory, "get_used_memory"); err != nil {
		return err
	}
	load.goals = b.snapshot.goals
	if _, err := b.measurePhase(load); err != nil {
		return err
	}
	if err := b.measureDelayedSnapshots(load); err != nil {
		return err
	}
	if b.snapshot.measuresFootprint {
		if err := b.measureFootprint(emptyMemory); err != nil {
			return err
		}
	}
	if b.snapshot.rescanGoals == nil {
		return nil
	}
	for _, subcommand := range []string{"verify", "resync"} {
		_, err := b.measurePhase(phase{
			kind: subcommand, unit: load.unit, count: load.count, rowCount: load.rowCount, goals: b.snapshot.rescanGoals,
			resetTarget: func(*target) error { return nil },
			runDaemon:   func(d *deployment) (sample, error) { return d.timeSubcommand(subcommand) },
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// timeSubcommand runs subcommand with no daemon running, so one process does all the work. Usage
// is available only while the process runs, so the last poll is reported.
func (d *deployment) timeSubcommand(subcommand string) (s sample, err error) {
	const pollInterval = 20 * time.Millisecond
	startedAt := time.Now()
	if err := d.daemon.StartSubcommand(subcommand); err != nil {
		return s, err
	}
	for time.Since(startedAt) < runTimeout {
		if usage, err := d.daemon.MeasureUsage(); err == nil {
			s.daemon = usage
		}
		code, timeoutErr := d.daemon.WaitForExit(pollInterval)
		if timeoutErr != nil {
			continue
		}
		s.seconds = time.Since(startedAt).Seconds()
		if code != 0 {
			err = fmt.Errorf("exit code %d", code)
		}
		return s, err
	}
	return s, fmt.Errorf("timed out after %s", runTimeout)
}

// footprint is the bytes that one row takes on each side, indexes included. The
// source's row has all its columns, and for a flattened tuple all its tables.
type footprint struct {
	name                     string
	tupleCount               int
	targetBytes, sourceBytes float64
}

func (b *benchmarkRun) measureFootprint(emptyMemory float64) error {
	var memory float64
	if err := b.current.target.callFunction(&memory, "get_used_memory"); err != nil {
		return err
	}
	if err := b.source.Exec("ANALYZE TABLE " + joinFormatted(b.data.tables, ", ", func(t table) string { return t.name })); err != nil {
		return err
	}
	text, err := b.source.QueryValue("SELECT SUM(data_length + index_length) FROM information_schema.TABLES " +
		"WHERE table_schema IN ('bench', 'dating')")
	if err != nil {
		return err
	}
	stored, err := strconv.ParseFloat(text, 64)
	b.report.footprints = append(b.report.footprints,
		footprint{name: b.name, tupleCount: b.rowCount, targetBytes: (memory - emptyMemory) / float64(b.rowCount), sourceBytes: stored / float64(b.rowCount)})
	return err
}
