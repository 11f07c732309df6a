package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// report collects the measurements and compares them with the goals.
type report struct {
	options
	workloads    [][]string
	comparisons  [][]string
	copies       [][]string
	queries      [][]string
	verification [][]string
	results      []*result
	latency      *latencyResult
	footprints   []footprint
	notes        []string
}

func (r *report) addWorkload(w workload, source testbed.Source) {
	r.workloads = append(r.workloads, []string{w.name, source.String(), formatCount(float64(w.rowCount)), w.description})
}

func (r *report) addNote(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *report) writeTables(out io.Writer) error {
	var text strings.Builder
	for _, g := range []reportTable{
		{"Workloads", []string{"Workload", "Source", "Rows per table", "Description"}, r.workloads},
		r.buildRateTable(), r.buildResourceTable(), r.buildReaderTable(), r.buildLatencyTable(), r.buildFootprintTable(), r.buildComparisonTable(),
		{"Several targets, in one run", []string{"Workload", "Measurement", "Reference", "One daemon", "Goal"}, r.copies},
		{"Queries", []string{"Workload", "Measurement", "Reference", "Result", "Goal"}, r.queries},
		{"Continuous verification", []string{"Workload", "Measurement", "Without", "With", "Goal"}, r.verification},
	} {
		text.WriteString(g.formatText(r.isMarkdown))
	}
	fmt.Fprintf(&text, "Medians of at least %d runs at scale %g, with all processes on %d cores. "+
		"Each run's data was checked against the source's SELECT.\n", r.runCount, r.scale, runtime.NumCPU())
	text.WriteString("A backlog is timed from the first advance of the position; other phases from the start of the process.\n")
	if slices.ContainsFunc(r.results, func(r *result) bool { return r.replica.threadCount > 0 }) {
		fmt.Fprintf(&text, "The replica applies %s of a backlog, split among its runs with one and with several applier threads.\n",
			formatPercent(replicaShare))
	}
	if len(r.comparisons) > 0 {
		text.WriteString("Time / baseline is estimated from pairs of consecutive runs; above 1, the current build is slower.\n")
	}
	for _, note := range r.notes {
		text.WriteString(note + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (r *report) buildRateTable() reportTable {
	g := reportTable{title: "Rates", header: []string{"Workload", "Size", "Daemon, /s", "Raw read, /s", "Daemon / raw read", "Replica, /s", "Daemon / replica", "Goal"}}
	for _, result := range r.results {
		row := []string{result.name, formatCount(float64(result.count)) + " " + result.unit, formatCount(result.getRate()), "", "", "", "", r.formatGoals(result)}
		if rate := result.getRawReadRate(); rate > 0 {
			row[3] = formatCount(rate)
			row[4] = formatPercent(result.getRate() / rate)
		}
		if rate := result.replica.perSecond; rate > 0 {
			row[5] = fmt.Sprintf("%s (%d-thread)", formatCount(rate), result.replica.threadCount)
			row[6] = formatMultiple(result.getRate() / rate)
		}
		if slices.ContainsFunc(result.samples, func(s sample) bool { return s.includesStartup }) {
			row[2] += " (including startup)"
		}
		g.rows = append(g.rows, row)
	}
	return g
}

func (r *report) formatGoals(measured *result) string {
	return joinFormatted(measured.goals, "; ", func(g goal) string {
		var referenceRate float64
		text := fmt.Sprintf("%s of %s", formatPercent(g.minRatio), g.reference)
		actualRatio := ""
		referenceIndex := slices.IndexFunc(r.results, func(r *result) bool { return r.name == g.reference })
		switch {
		case g.reference == rawRead:
			referenceRate = measured.getRawReadRate()
		case g.reference == replica:
			referenceRate = measured.replica.perSecond
			text = fmt.Sprintf("%gx %s", g.minRatio, g.reference)
		case g.reference == perSecond:
			referenceRate = 1
			text = formatCount(g.minRatio) + " " + perSecond
		case referenceIndex >= 0:
			referenceRate = r.results[referenceIndex].getRate()
			actualRatio = " (" + formatPercent(measured.getRate()/referenceRate) + ")"
		}
		if referenceRate == 0 {
			return text + ": not run"
		}
		return text + ": " + formatGoalStatus(measured.getRate() >= g.minRatio*referenceRate) + actualRatio
	})
}

func (r *report) buildResourceTable() reportTable {
	g := reportTable{title: "CPU and memory", header: []string{
		"Workload", "Time", "Daemon CPU", "Tarantool CPU", "Source CPU", "Daemon's peak memory", "Under " + formatMegabytes(maxMemory),
	}}
	for _, result := range r.results {
		formatCPU := func(getCPU func(sample) time.Duration) string {
			return formatSeconds(computeMedianOf(result.samples, getCPU).Seconds())
		}
		peak := computeMedianOf(result.samples, func(s sample) int64 { return s.daemon.PeakRSS })
		g.rows = append(g.rows, []string{
			result.name, formatSeconds(result.getMedianSeconds()),
			formatCPU(func(s sample) time.Duration { return s.daemon.CPU }),
			formatCPU(func(s sample) time.Duration { return s.servers.target }),
			formatCPU(func(s sample) time.Duration { return s.servers.source }),
			formatMegabytes(peak), formatGoalStatus(peak < maxMemory),
		})
	}
	return g
}

func (r *report) buildReaderTable() reportTable {
	g := reportTable{title: "Readers", header: []string{
		"Workload", "Batches", "Applied in under " + batchThresholdSeconds + " s", "Goal of " + formatPercent(minShareUnderThreshold), "Reader's p99, idle", "Under load",
	}}
	for _, result := range r.results {
		row := []string{result.name, "", "", "", "", ""}
		b := result.sumBatches()
		if b.total > 0 {
			share := b.underThreshold / b.total
			row[1] = formatCount(b.total)
			row[2] = fmt.Sprintf("%.1f%%", 100*share)
			row[3] = formatGoalStatus(share >= minShareUnderThreshold)
		}
		if result.loadedP99 > 0 {
			row[4] = formatMilliseconds(result.idleP99)
			row[5] = formatMilliseconds(result.loadedP99)
		}
		if b.total > 0 || result.loadedP99 > 0 {
			g.rows = append(g.rows, row)
		}
	}
	return g
}

func (r *report) buildLatencyTable() reportTable {
	l := r.latency
	if l == nil {
		return reportTable{}
	}
	getMedian := func(d latencyStats) time.Duration { return d.median }
	getP99 := func(d latencyStats) time.Duration { return d.p99 }
	ratio := float64(computeMedianOf(l.daemon, getMedian)) / float64(computeMedianOf(l.minimalReader, getMedian))
	r.addNote("Idle, the daemon uses %.2f%% of a core and Tarantool %.2f%%; under %s: %s.",
		100*l.daemonIdle, 100*l.targetIdle, formatPercent(maxIdleCPU), formatGoalStatus(l.daemonIdle < maxIdleCPU))
	return reportTable{
		title:  fmt.Sprintf("From COMMIT to visible, at %d writes per second", l.perSecond),
		header: []string{"Path", "Median", "p99", "Ratio of medians", "Goal"},
		rows: [][]string{
			{"a minimal binlog reader and one replace", formatMilliseconds(computeMedianOf(l.minimalReader, getMedian)), formatMilliseconds(computeMedianOf(l.minimalReader, getP99)), "", ""},
			{
				"the daemon", formatMilliseconds(computeMedianOf(l.daemon, getMedian)), formatMilliseconds(computeMedianOf(l.daemon, getP99)),
				fmt.Sprintf("%.2fx", ratio), fmt.Sprintf("within %gx: %s", l.maxRatio, formatGoalStatus(ratio <= l.maxRatio)),
			},
		},
	}
}

func (r *report) buildFootprintTable() reportTable {
	g := reportTable{title: "Bytes per tuple, with indexes", header: []string{"Workload", "Tuples", "Tarantool, mapped columns", "Source, all columns", "Ratio"}}
	for _, f := range r.footprints {
		g.rows = append(g.rows, []string{f.name, formatCount(float64(f.tupleCount)), formatCount(f.targetBytes), formatCount(f.sourceBytes), formatPercent(f.targetBytes / f.sourceBytes)})
	}
	return g
}
