package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// maxRatioMargin is the half-width of the 95% confidence interval at which a comparison stops.
	// With this margin, a true difference of 5% is significant in four comparisons out of five.
	maxRatioMargin = 0.035
	// minPairCount is the number of pairs below which no confidence interval is computed.
	minPairCount = 8
)

// measurement is the part of a run that is compared between builds.
type measurement struct {
	seconds          float64
	cpuSecondsPerRow float64
}

func newMeasurement(seconds float64, daemonCPU time.Duration, rowCount int) measurement {
	return measurement{seconds: seconds, cpuSecondsPerRow: daemonCPU.Seconds() / float64(rowCount)}
}

func (m measurement) getSeconds() float64 { return m.seconds }

func (m measurement) getCPUSecondsPerRow() float64 { return m.cpuSecondsPerRow }

// comparison holds the runs of both builds. Runs with the same index form a pair: they ran
// consecutively. Without -baseline, baseline is empty.
type comparison struct{ current, baseline []measurement }

// interleaveRuns calls measure runCount times for each deployment. With a baseline it continues
// until the ratio of times is within maxRatioMargin, or up to maxRunCount times.
func (b *benchmarkRun) interleaveRuns(measure func(*deployment) (measurement, error)) (c comparison, err error) {
	order := slices.Clone(b.deployments)
	for len(c.current) < b.runCount || c.needsMorePairs(b.maxRunCount) {
		for _, d := range order {
			m, err := measure(d)
			if err != nil {
				return c, fmt.Errorf("the %s build: %w", d.name, err)
			}
			if d == b.current {
				c.current = append(c.current, m)
			} else {
				c.baseline = append(c.baseline, m)
			}
		}
		// Alternating the order cancels any advantage of running first or second.
		slices.Reverse(order)
	}
	return c, nil
}

func (c comparison) needsMorePairs(maxPairCount int) bool {
	pairCount := len(c.baseline)
	return pairCount > 0 && pairCount < maxPairCount && !c.estimateTimeRatio().isPrecise()
}

// ratioEstimate is a ratio with its 95% confidence interval. The bounds are 0 and +Inf if there
// are fewer than minPairCount pairs.
type ratioEstimate struct{ ratio, low, high float64 }

func (e ratioEstimate) isPrecise() bool { return e.high-e.low <= 2*maxRatioMargin*e.ratio }

// estimateTimeRatio returns the Hodges-Lehmann estimate of the current time divided by the
// baseline's time, with the interval of the Wilcoxon signed-rank test. Pairing removes slow drift
// in the machine's speed, and ranks limit the effect of outliers.
func (c comparison) estimateTimeRatio() ratioEstimate {
	var ratios, geometricMeans []float64
	for i, baseline := range c.baseline {
		ratio := c.current[i].seconds / baseline.seconds
		ratios = append(ratios, ratio)
		for _, other := range ratios {
			geometricMeans = append(geometricMeans, math.Sqrt(ratio*other))
		}
	}
	slices.Sort(geometricMeans)
	estimate := ratioEstimate{ratio: computeMedian(geometricMeans), high: math.Inf(1)}
	if len(ratios) >= minPairCount {
		const normalQuantile = 1.96
		n := float64(len(ratios))
		rank := int(n*(n+1)/4 - normalQuantile*math.Sqrt(n*(n+1)*(2*n+1)/24))
		estimate.low = geometricMeans[rank]
		estimate.high = geometricMeans[len(geometricMeans)-1-rank]
	}
	return estimate
}

func (e ratioEstimate) formatInterval() string {
	if math.IsInf(e.high, 1) {
		return fmt.Sprintf("needs %d pairs", minPairCount)
	}
	interval := fmt.Sprintf("%.3f to %.3f", e.low, e.high)
	switch {
	case e.low > 1:
		return interval + ": SLOWER"
	case e.high < 1:
		return interval + ": faster"
	case e.isPrecise():
		return interval + ": no difference"
	default:
		return interval + ": inconclusive"
	}
}

// addComparison adds a row to the comparison table, unless c has no baseline.
func (r *report) addComparison(name string, c comparison) {
	if len(c.baseline) == 0 {
		return
	}
	formatTime := func(runs []measurement) string {
		return fmt.Sprintf("%.4g ms", 1e3*computeMedianOf(runs, measurement.getSeconds))
	}
	formatCPU := func(runs []measurement) string {
		return fmt.Sprintf("%.2f µs", 1e6*computeMedianOf(runs, measurement.getCPUSecondsPerRow))
	}
	estimate := c.estimateTimeRatio()
	r.comparisons = append(r.comparisons, []string{
		name, fmt.Sprint(len(c.baseline)), formatTime(c.current), formatTime(c.baseline),
		fmt.Sprintf("%.3f", estimate.ratio), estimate.formatInterval(), formatCPU(c.current), formatCPU(c.baseline),
	})
}

func (r *report) buildComparisonTable() reportTable {
	return reportTable{
		title: "Comparison with the baseline",
		header: []string{
			"Workload", "Pairs", "Median time", "Baseline's", "Time / baseline", "95% interval", "Daemon CPU per row", "Baseline's",
		},
		rows: r.comparisons,
	}
}
