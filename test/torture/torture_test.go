package torture

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestTorture(t *testing.T) {
	sources := testbed.MustListSources(t)
	first := getPositiveIntEnv(t, "TORTURE_FIRST", 1)
	count := getPositiveIntEnv(t, "TORTURE_SEEDS", 5)
	if seed := getPositiveIntEnv(t, "TORTURE_SEED", 0); seed > 0 {
		first = seed
		count = 1
	}
	getSource := func(seed int) testbed.Source { return sources[seed%len(sources)] }
	var seeds []int
	for seed := first; seed < first+count; seed++ {
		seeds = append(seeds, seed)
	}
	// Seeds that can reuse a server run consecutively.
	slices.SortStableFunc(seeds, func(a, b int) int {
		return strings.Compare(formatServerKey(getSource(a), usesGTIDs(a)), formatServerKey(getSource(b), usesGTIDs(b)))
	})
	pool := newSourcePool(t)
	var group errgroup.Group
	group.SetLimit(getPositiveIntEnv(t, "TORTURE_PARALLEL", 2))
	for _, seed := range seeds {
		source := getSource(seed)
		group.Go(func() error {
			t.Run(fmt.Sprintf("seed=%d,%s", seed, source.Name), func(t *testing.T) { newRunner(t, seed, source, pool).runSeed() })
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func getPositiveIntEnv(t *testing.T, name string, defaultValue int) int {
	text := os.Getenv(name)
	if text == "" {
		return defaultValue
	}
	number, err := strconv.Atoi(text)
	require.True(t, err == nil && number > 0, "%s is %q; set it to a positive integer", name, text)
	return number
}

// step is one action of a seed. Its weight is its probability relative to the other steps in its
// list.
type step struct {
	name   string
	weight int
	action func(*runner)
}

// runSeed runs all steps of the seed and checks the final state.
func (r *runner) runSeed() {
	const randomFaults = 6
	steps := slices.Concat(listRaceSteps(), r.listFeatureSteps())
	steps = append(steps, step{name: "load under the workload", action: (*runner).loadUnderWorkload})
	for range randomFaults {
		steps = append(steps, r.pickStep(listFaultSteps()))
	}
	r.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })

	r.startDaemon(r.daemon)
	if r.second != nil {
		r.runStep(step{name: "fail over to a replica of the source", action: (*runner).failOverSource})
	}
	for _, fault := range steps {
		r.runWorkload()
		r.runStep(fault)
		switch {
		case r.second == nil || !r.random.isOneIn(4):
		case r.cluster != nil:
			r.runStep(r.pickStep(listClusterFaults()))
		default:
			r.runStep(r.pickStep(listSecondTargetFaults()))
		}
	}
	r.runWorkload()
	r.runStep(step{name: "become ready under the workload", action: (*runner).requireReadyUnderWorkload})
	r.runStep(step{name: "check the final state", action: (*runner).checkFinalState})
}

// runWorkload runs a few writes and schema changes, with random delays. In a cluster it also starts moves.
func (r *runner) runWorkload() {
	r.startMoves()
	for range 1 + r.random.IntN(6) {
		if r.random.isOneIn(6) {
			r.endTransactions() // They would block the DDL.
			r.runStep(r.pickStep(append(listSchemaChangeSteps(), r.setup.Features.listOperations()...)))
		} else {
			r.runStep(r.pickStep(listWriteSteps()))
		}
		if r.random.isOneIn(2) {
			r.sleepRandomly(40)
		}
	}
}

func (r *runner) pickStep(steps []step) step {
	total := 0
	for _, s := range steps {
		total += s.weight
	}
	index := 0
	for remainingWeight := r.random.IntN(total); remainingWeight >= steps[index].weight; index++ {
		remainingWeight -= steps[index].weight
	}
	return steps[index]
}

func (r *runner) runStep(s step) {
	r.stepLog.beginStep(s.name)
	s.action(r)
	r.stepLog.endStep()
	r.checkSamples()
}

// checkFinalState waits for the daemon to converge, and compares every space and index with the
// source.
func (r *runner) checkFinalState() {
	r.endTransactions()
	if r.cluster != nil {
		r.checkCluster()
	}
	r.waitUntilReady()
	r.waitForOtherTargets()
	r.requireNoError(r.daemon.WaitForSync(waitTimeout))
	r.requireNoError(r.sampler.fetchSamples())
	last := r.sampler.getLatestSample()
	expected, err := selectSpaces(r.source, r.spaces, r.matchedTables)
	r.requireNoError(err)
	for _, s := range r.spaces {
		state := last.spaces[s.name]
		if state.state != ready {
			r.t.Fatalf("space %s is %s (%s) after wait has returned", s.name, state.state, state.reason)
		}
		differences := state.rows.formatDifferences(state.selectReadable(expected[s.name]))
		if differences != "" {
			r.t.Fatalf("space %s differs from the source at the end:\n%s", s.name, differences)
		}
	}
	r.checkSamples()
	r.checkIndexes()
	r.checkRepairs()
	result := r.daemon.MustRunSubcommand(r.t, "verify")
	if result.ExitCode != 0 {
		r.t.Fatalf("verify reports a false positive: %s", result)
	}
	r.requireNoError(r.daemon.Stop())
	delete(r.logOffsetByDaemon, r.daemon)
	r.t.Logf("%s: %d commits; %d ready and %d refreshing spaces compared",
		r.setup, len(r.history.records), r.history.readyCount, r.history.refreshingCount)
}
