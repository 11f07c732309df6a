package main

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// simulateComparison interleaves runs whose times have 5% of noise, a common drift and occasional
// outliers, with the current build's times multiplied by trueRatio.
func simulateComparison(t *testing.T, random *rand.Rand, trueRatio float64) comparison {
	current := &deployment{name: "current"}
	b := &benchmarkRun{
		options:     options{runCount: 3, maxRunCount: defaultMaxRunCount},
		current:     current,
		deployments: []*deployment{current, {name: "baseline"}},
	}
	drift := 1.0
	c, err := b.interleaveRuns(func(d *deployment) (measurement, error) {
		drift *= 1.005
		seconds := drift * (1 + 0.05*random.NormFloat64())
		if random.IntN(30) == 0 {
			seconds *= 1.5
		}
		if d == current {
			seconds *= trueRatio
		}
		return measurement{seconds: seconds}, nil
	})
	require.NoError(t, err)
	return c
}

func TestComparisonDetectsFivePercentAndRarelyReportsNoise(t *testing.T) {
	const comparisonCount = 400
	random := rand.New(rand.NewPCG(1, 2))
	countSlower := func(trueRatio float64) (count int) {
		for range comparisonCount {
			interval := simulateComparison(t, random, trueRatio).estimateTimeRatio().formatInterval()
			if strings.HasSuffix(interval, "SLOWER") {
				count++
			}
		}
		return count
	}
	assert.Greater(t, countSlower(1.05), comparisonCount*7/10)
	assert.Less(t, countSlower(1), comparisonCount/15)
}

func TestRunsAreNotRepeatedWithoutABaseline(t *testing.T) {
	current := &deployment{name: "current"}
	b := &benchmarkRun{
		options:     options{runCount: 3, maxRunCount: defaultMaxRunCount},
		current:     current,
		deployments: []*deployment{current},
	}
	c, err := b.interleaveRuns(func(*deployment) (measurement, error) { return measurement{seconds: 1}, nil })
	require.NoError(t, err)
	assert.Len(t, c.current, 3)
	assert.Empty(t, c.baseline)
}
