package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/tarantool/go-tarantool/v3"
)

// latencyStats summarizes one run's times from sending COMMIT to the commit in Tarantool.
type latencyStats struct{ median, p99 time.Duration }

// latencyResult holds each side's runs, and the share of a core used when idle.
type latencyResult struct {
	*latency
	minimalReader, daemon  []latencyStats
	daemonIdle, targetIdle float64
}

// measureLatency alternates between a minimal binlog reader and the daemon. Both are measured
// with the same writer and the same trigger.
func (b *benchmarkRun) measureLatency() error {
	r := &latencyResult{latency: b.latency}
	comparison, err := b.interleaveRuns(func(d *deployment) (measurement, error) {
		return b.timeDaemonLatency(d, r)
	})
	if err != nil {
		return err
	}
	b.report.addComparison(b.name+" (median)", comparison)
	if err := b.measureIdle(r); err != nil {
		return err
	}
	b.report.latency = r
	return nil
}

// timeDaemonLatency runs the writes once through the daemon of d. For the current build it also
// runs the minimal reader, and appends both results to r.
func (b *benchmarkRun) timeDaemonLatency(d *deployment, r *latencyResult) (measurement, error) {
	if err := d.startAndSync(); err != nil {
		return measurement{}, err
	}
	before, beforeErr := d.daemon.MeasureUsage()
	stats, statsErr := b.timeCommits(d.target, b.data.spaces[0].name, d.checkDaemonRunning)
	after, afterErr := d.daemon.MeasureUsage()
	expected, digestErr := digestSource(b.source.GetAddress(), b.data.spaces)
	if err := errors.Join(beforeErr, statsErr, afterErr, digestErr, d.daemon.Stop()); err != nil {
		return measurement{}, err
	}
	b.logProgress("%s: median %s", d.name, formatMilliseconds(stats.median))
	if err := d.target.checkDigests(b.data.spaces, expected); err != nil {
		return measurement{}, err
	}
	if d == b.current {
		minimalReader, err := b.timeMinimalReader()
		if err != nil {
			return measurement{}, fmt.Errorf("the minimal reader: %w", err)
		}
		r.minimalReader = append(r.minimalReader, minimalReader)
		r.daemon = append(r.daemon, stats)
	}
	return newMeasurement(stats.median.Seconds(), after.CPU-before.CPU, b.latency.writeCount), nil
}

// timeMinimalReader sends one replace for each commit in the binlog, and decodes no rows.
func (b *benchmarkRun) timeMinimalReader() (latencyStats, error) {
	from, err := b.source.GetPosition()
	if err != nil {
		return latencyStats{}, err
	}
	reader, err := openRawReader(b.sourceEndpoint.GetAddress())
	if err != nil {
		return latencyStats{}, err
	}
	defer reader.close()
	if err := reader.requestBinlog(from, false); err != nil {
		return latencyStats{}, err
	}
	readErrors := make(chan error, 1)
	go func() {
		const eventType = 5 // after the packet's marker and the event's time
		for key := 1; key <= b.latency.writeCount; {
			event, err := reader.readPacket()
			if event == nil {
				readErrors <- errors.Join(errors.New("the binlog stream has ended"), err)
				return
			}
			if replication.EventType(event[eventType]) == replication.XID_EVENT {
				tuple := []any{key, "user1000", "Buenos Aires", "active", key, "2024-01-01 00:00:00"}
				b.current.target.conn.Do(tarantool.NewReplaceRequest(b.current.target.probeID).Tuple(tuple))
				key++
			}
		}
	}()
	return b.timeCommits(b.current.target, "probe", func() error {
		select {
		case err := <-readErrors:
			return err
		default:
			return nil
		}
	})
}

// timeCommits updates the rows 1, 2, 3… at a steady rate, and times each one's
// arrival in a space.
func (b *benchmarkRun) timeCommits(t *target, space string, checkRunning func() error) (latencyStats, error) {
	writer, err := b.source.Connect()
	if err != nil {
		return latencyStats{}, err
	}
	defer writer.Close()
	if err := t.callFunction(new(bool), "track_commits", space); err != nil {
		return latencyStats{}, err
	}
	ticker := time.NewTicker(time.Second / time.Duration(b.latency.perSecond))
	defer ticker.Stop()
	sent := make([]time.Time, b.latency.writeCount)
	for i := range sent {
		<-ticker.C
		if err := writer.Exec("BEGIN", b.latency.table.buildUpdate(strconv.Itoa(i+1))); err != nil {
			return latencyStats{}, err
		}
		sent[i] = time.Now()
		if err := writer.Exec("COMMIT"); err != nil {
			return latencyStats{}, err
		}
	}
	if _, err := t.waitForObservation(checkRunning, "wait_for_key", len(sent)); err != nil {
		return latencyStats{}, err
	}
	var committed []int64
	if err := t.callFunction(&committed, "get_commit_times"); err != nil {
		return latencyStats{}, err
	}
	latencies := make([]time.Duration, len(sent))
	for i := range latencies {
		latencies[i] = time.Unix(0, committed[i]).Sub(sent[i])
		if latencies[i] < 0 {
			return latencyStats{}, fmt.Errorf("the write to row %d was not observed in space %s", i+1, space)
		}
	}
	return latencyStats{median: computeMedian(latencies), p99: computePercentile(latencies, 0.99)}, nil
}

// measureIdle measures the CPU use of the daemon and Tarantool while the source has no writes.
func (b *benchmarkRun) measureIdle(r *latencyResult) error {
	const window = 4 * time.Second // CPU time has a resolution of 10 ms
	if err := b.current.startAndSync(); err != nil {
		return err
	}
	daemonBefore, daemonBeforeErr := b.current.daemon.MeasureUsage()
	targetBefore, targetBeforeErr := b.current.target.MeasureUsage()
	time.Sleep(window)
	daemon, daemonErr := b.current.daemon.MeasureUsage()
	target, targetErr := b.current.target.MeasureUsage()
	r.daemonIdle = (daemon.CPU - daemonBefore.CPU).Seconds() / window.Seconds()
	r.targetIdle = (target.CPU - targetBefore.CPU).Seconds() / window.Seconds()
	return errors.Join(daemonBeforeErr, targetBeforeErr, daemonErr, targetErr)
}
