package main

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// sample is one run of a phase.
type sample struct {
	seconds, rawReadSeconds float64
	// includesStartup marks a backlog so short that it was timed from the daemon's start.
	includesStartup bool
	daemon          testbed.ResourceUsage
	servers         serversCPU
	batches         batchCounts
}

type serversCPU struct{ source, target time.Duration }

// result is all the runs of a phase.
type result struct {
	name               string
	count              int
	unit               string
	goals              []goal
	samples            []sample
	replica            replicaRate
	idleP99, loadedP99 time.Duration
}

func (r *result) getMedianSeconds() float64 {
	return computeMedianOf(r.samples, func(s sample) float64 { return s.seconds })
}

func (r *result) getRate() float64 { return float64(r.count) / r.getMedianSeconds() }

// getRawReadRate returns 0 if the phase has no raw read.
func (r *result) getRawReadRate() float64 {
	if seconds := computeMedianOf(r.samples, func(s sample) float64 { return s.rawReadSeconds }); seconds > 0 {
		return float64(r.count) / seconds
	}
	return 0
}

// sumBatches sums the counts of all runs, since one alone may have too few for a share of 99%.
func (r *result) sumBatches() (sum batchCounts) {
	for _, s := range r.samples {
		sum.total += s.batches.total
		sum.underThreshold += s.batches.underThreshold
	}
	return sum
}

func collectRuns[T any](runCount int, run func() (T, error)) (values []T, err error) {
	values = make([]T, runCount)
	for i := 0; i < runCount && err == nil; i++ {
		values[i], err = run()
	}
	return values, err
}

// computePercentile returns the smallest value that is at or above the fraction share of values.
func computePercentile[T cmp.Ordered](values []T, share float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(share*float64(len(values))))-1]
}

type number interface{ ~int64 | ~float64 }

func computeMedian[T number](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func computeMedianOf[S any, T number](items []S, getValue func(S) T) T {
	values := make([]T, len(items))
	for i, item := range items {
		values[i] = getValue(item)
	}
	return computeMedian(values)
}
