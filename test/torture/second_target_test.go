package torture

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// secondTargetFeature is the name of the feature that gives the daemon another target, with faults of its own.
const secondTargetFeature = "second-target"

// otherTarget is checked against the same records as the first one.
type otherTarget struct {
	name string
	// Tarantool is the leader of a replica set, whose other member, follower, runs only during a failover.
	*testbed.Tarantool
	follower *testbed.Tarantool
	sampler  *sampler
	history  history
}

func newSecondTargetFeature() feature {
	return feature{name: secondTargetFeature, scenario: func(r *runner) {
		for _, fault := range listSecondTargetFaults() {
			r.runStep(fault)
			r.runWorkload()
		}
		r.waitForSharedFeed()
	}}
}

func listSecondTargetFaults() []step {
	return []step{
		{"checkpoint the second target", 2, func(r *runner) { r.requireNoError(r.second.WriteSnapshot()) }},
		{"suspend the second target", 2, func(r *runner) { r.runWithProcessSuspended(r.second.Process, r.runAutocommitWrites) }},
		{"kill the second target", 3, func(r *runner) {
			r.second.Kill()
			r.runAutocommitWrites()
			r.requireNoError(r.second.Start())
		}},
		{"restore the second target from a backup", 1, (*runner).restoreSecondTarget},
		{"fail over to a replica of the second target", 1, (*runner).failOverSecondTarget},
		{"restart the second target with no data", 1, func(r *runner) {
			// The daemon accepts a new replica set only at the address of its last connection, which a failover changes.
			r.waitForOtherTargets()
			r.restartEmpty("second", r.second.Tarantool)
		}},
	}
}

// startTargets starts the servers that the features call for. A vshard storage always has a WAL.
func (r *runner) startTargets() {
	options := testbed.TarantoolOptions{Init: r.setup.Features.buildTargetInit()}
	if r.setup.Features.hasFeature(vshardFeature) {
		r.startCluster()
		r.addOtherTarget("second", r.cluster.Storages["second"])
		r.addOtherTarget("third", r.cluster.Storages["third"])
		return
	}
	if r.setup.Features.hasFeature(secondTargetFeature) {
		r.addOtherTarget("second", testbed.NewTarantool(r.t, options))
	}
	options.NoWAL = !r.setup.WAL
	r.target = testbed.NewTarantool(r.t, options)
}

func (r *runner) addOtherTarget(name string, server *testbed.Tarantool) {
	other := &otherTarget{name: name, Tarantool: server, sampler: startSampler(r.t, server, r.spaces)}
	other.history = history{spaces: r.spaces, readyIndexBySpace: map[string]int{}, hasUniqueLogin: r.setup.UniqueLogin}
	if r.cluster != nil {
		other.history.buckets = newBucketHistory(r.cluster.readyBuckets)
	}
	if r.second == nil {
		other.follower = testbed.NewTarantool(r.t, testbed.TarantoolOptions{})
		r.requireNoError(other.follower.DeleteData())
		r.second = other
	}
	r.others = append(r.others, other)
}

// formatTargets returns the keys of the configuration that name the targets.
func (r *runner) formatTargets() string {
	if r.second == nil {
		return "host: '" + r.targetProxy.GetAddress() + "'"
	}
	targets := fmt.Sprintf("first: %q", r.targetProxy.GetAddress())
	for _, other := range r.others {
		members := []string{strconv.Quote(other.GetAddress())}
		if other.follower != nil {
			members = append(members, strconv.Quote(other.follower.GetAddress()))
		}
		slices.Sort(members)
		targets += fmt.Sprintf(", %s: [%s]", other.name, strings.Join(members, ", "))
	}
	keys := "host: '', targets: {" + targets + "}"
	if r.cluster != nil {
		keys += fmt.Sprintf(", vshard: {bucket_count: %d}", bucketCount)
	}
	return keys
}

func (r *runner) checkOtherSamples(other *otherTarget) {
	samples, err := other.sampler.drainSamples(r.history.getLastRecord().end)
	r.requireNoError(err)
	other.history.records = r.history.records
	for _, s := range samples {
		if err := other.history.checkSample(s); err != nil {
			r.t.Fatalf("on the %s target, %v", other.name, err)
		}
	}
}

// waitForOtherTargets is waitUntilReady for the targets after the first.
func (r *runner) waitForOtherTargets() {
	r.finishMoves()
	end := r.writeMarkerRow()
	for _, other := range r.others {
		isReady := r.waitForSample(waitTimeout, func(sample) bool {
			r.requireNoError(other.sampler.fetchSamples())
			latest := other.sampler.getLatestSample()
			return !r.overrideDeletionGuard(other.name, latest) && latest.isReadyAt(end, r.spaces)
		})
		if !isReady {
			r.t.Fatalf("the %s target does not reach %s with every space ready; it stays at %s", other.name, end, other.sampler.getLatestSample())
		}
	}
}

// waitForSharedFeed waits a while for the feeds to be merged, so that the next steps run on a shared one.
// They may rightly stay separate, as when only one target has the field types from before an ALTER.
func (r *runner) waitForSharedFeed() {
	const mergeTimeout = 8 * time.Second
	r.endTransactions()
	r.waitUntilReady()
	r.waitForOtherTargets()
	isShared := r.waitForSample(mergeTimeout, func(sample) bool {
		log := r.daemon.ReadLog()
		return strings.LastIndex(log, "sharing the binlog connection") > strings.LastIndex(log, "streaming")
	})
	r.stepLog.addDetail("the targets share a feed: %t", isShared)
}
