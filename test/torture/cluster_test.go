package torture

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// vshardFeature is the name of the feature that makes the targets the storages of a vshard cluster.
const vshardFeature = "vshard"

// bucketCount is small, so that most writes during a move are to a bucket that has moved recently.
const bucketCount = 9

// wholeSpaces are not sharded: the tables of the first can share a key, and a step writes to the second by key.
var wholeSpaces = []string{"accounts", corruptedSpace}

// storageCluster is a vshard cluster of the storages first, second and third.
type storageCluster struct {
	*testbed.Cluster
	// random selects the moves. Their number depends on timing, so they must not consume the seed's sequence.
	random *rand.Rand
	// moveResults receives a description of each move of the series in progress. It is nil if there is none.
	moveResults chan string
	// readyBuckets is shared by the histories of the storages.
	readyBuckets readyBucketLog
	moveCount    int
}

func newVShardFeature() feature {
	return feature{name: vshardFeature, scenario: func(r *runner) {
		for _, fault := range listClusterFaults() {
			r.runStep(fault)
			r.runWorkload()
		}
	}}
}

func listClusterFaults() []step {
	return slices.Concat(listSecondTargetFaults(), []step{
		{"move buckets while the daemon is dead", 3, (*runner).moveWithDaemonKilled},
		{"move buckets under plain writes", 3, (*runner).moveWithoutScans},
	})
}

// startCluster starts the storages, and makes the first one r.target.
func (r *runner) startCluster() {
	options := testbed.TarantoolOptions{Init: r.setup.Features.buildTargetInit()}
	r.cluster = &storageCluster{
		Cluster:      testbed.NewCluster(r.t, bucketCount, options, "first", "second", "third"),
		random:       rand.New(rand.NewPCG(r.random.Uint64(), 0)),
		readyBuckets: readyBucketLog{},
	}
	r.requireNoError(r.cluster.Bootstrap())
	r.target = r.cluster.Storages["first"]
	r.setup.StoresDocumentsAsText = r.target.MustEval(r.t, "return require('msgpack').object == nil")[0] == true
	r.history.buckets = newBucketHistory(r.cluster.readyBuckets)
}

// formatWholeSpaces returns the entries of the configuration's spaces that keep wholeSpaces from being sharded.
func (s setup) formatWholeSpaces(mappings string) (entries string) {
	for _, name := range wholeSpaces {
		if s.Features.hasFeature(vshardFeature) && strings.Contains(mappings, "space: "+name+",") {
			entries += "\n  " + name + ": {sharded: false}"
		}
	}
	return entries
}

// listStorages returns the servers that together have every tuple of a sharded space.
func (r *runner) listStorages() []*testbed.Tarantool {
	if r.cluster == nil {
		return []*testbed.Tarantool{r.target}
	}
	return slices.Collect(maps.Values(r.cluster.Storages))
}

// replaceStorage runs replace, after which a storage may have lost commits or be another instance. It
// then does what vshard leaves to the operator: each bucket that is on two storages, or on none, is on one again.
func (r *runner) replaceStorage(name string, replace func() *testbed.Tarantool) {
	if r.cluster == nil {
		replace()
		return
	}
	r.finishMoves()
	r.cluster.readyBuckets.recordRollback(time.Now())
	r.cluster.Storages[name] = replace()
	r.requireNoError(r.cluster.Configure())
	// The daemon may see the inconsistent cluster.
	r.sleepRandomly(300)
	r.repairBuckets(name)
	r.cluster.readyBuckets.recordRollback(time.Now())
	// A bucket that has lost its log is scanned under the deletion guard.
	r.mayTripDeletionGuard = true
}

func (r *runner) moveWithDaemonKilled() {
	r.runWithDaemonKilled(func() {
		for range 3 {
			r.runWorkload()
			r.finishMoves()
		}
	})
}

// moveWithoutScans requires that moves under row changes, and a restart of the daemon, cost no scan.
func (r *runner) moveWithoutScans() {
	r.requireNoScan("users", func() {
		for range 4 {
			r.startMoves()
			for range 8 {
				table := pickRandom(r.random, users, profiles, presence)
				r.execAndRecord(r.prepareRandomSession(r.pickBinlogSettings()), table.generateWrite(r.random))
				r.sleepRandomly(30)
			}
			if r.random.isOneIn(3) {
				r.runWithDaemonKilled(r.finishMoves)
			}
		}
	})
}

// checkCluster requires that every storage can send a bucket to every other, and that all logs are then deleted.
func (r *runner) checkCluster() {
	r.waitUntilReady()
	names := r.cluster.ListNames()
	holder := r.cluster.findHolder(1)
	for _, destination := range slices.Concat(names, names[:1]) {
		if destination != holder {
			r.requireNoError(r.cluster.MoveBucket(1, holder, destination))
			r.waitUntilReady()
		}
		holder = destination
	}
	const isIdle = "return box.space.ReplicationBucketLog:len() == 0 and box.space.ReplicationBuckets:len() == box.space._bucket:len()"
	for _, name := range names {
		if !r.waitForSample(waitTimeout, func(sample) bool { return r.cluster.Storages[name].MustEval(r.t, isIdle)[0] == true }) {
			r.t.Fatalf("storage %s keeps the record or the log of a bucket that it does not own", name)
		}
	}
	r.t.Logf("%d buckets moved", r.cluster.moveCount)
}
