package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// testBucketCount gives the storage a the buckets 1 to 4, b 5 to 8, and c 9 to 12.
const testBucketCount = 12

// clusterFixture is a fixture whose daemon feeds a vshard cluster with the storages a, b and c.
type clusterFixture struct {
	*targetsFixture
	cluster *testbed.Cluster
}

func addCluster(f *fixture) *clusterFixture {
	c := addUnbootstrappedCluster(f)
	f.requireNoError(c.cluster.Bootstrap())
	return c
}

func addUnbootstrappedCluster(f *fixture) *clusterFixture {
	f.tarantool.Kill()
	cluster := testbed.NewCluster(f.t, testBucketCount, testbed.TarantoolOptions{}, "a", "b", "c")
	f.tarantool = cluster.Storages["a"]
	return &clusterFixture{targetsFixture: &targetsFixture{fixture: f, targets: cluster.Storages, http: f.reserveHTTPEndpoint()}, cluster: cluster}
}

func (f *clusterFixture) buildConfig(spaces string) string {
	return f.cluster.FormatTargets() + f.http.buildConfig() + spaces
}

// replicateTableT creates the table t with rowCount rows and replicates it.
func (f *clusterFixture) replicateTableT(rowCount int) {
	f.t.Helper()
	f.createTable("t", rowCount)
	f.startAndSync(f.buildConfig(mappingT))
}

func (f *clusterFixture) moveBucket(bucketID int, from, to string) {
	f.t.Helper()
	f.cluster.MustMoveBucket(f.t, bucketID, from, to)
}

// startHeldMove starts a move, and returns once it is held with the bucket in status on the sender. finishMove completes it.
func (f *clusterFixture) startHeldMove(bucketID int, from, to, status string) (finishMove func()) {
	f.t.Helper()
	holder := f.targets[map[string]string{"sending": from, "sent": to}[status]]
	holder.MustEval(f.t, "shard.hold_transfers(...)", status)
	var mover sync.WaitGroup
	mover.Go(func() { assert.NoError(f.t, f.cluster.MoveBucket(bucketID, from, to)) })
	finishMove = sync.OnceFunc(func() {
		holder.MustEval(f.t, "shard.hold_transfers()")
		mover.Wait()
	})
	f.t.Cleanup(finishMove)
	f.waitUntil("the move to be held", func() bool {
		return f.selectTarget(from).evalLua("return box.space._bucket:get(...)[2]", bucketID) == status &&
			f.selectTarget(to).evalLua("return box.space.ReplicationBucketMarkers:get({0, ...}) ~= nil", bucketID) == true
	})
	return finishMove
}

// moveRandomBuckets makes moveCount moves, starting from the distribution of the bootstrap.
func (f *clusterFixture) moveRandomBuckets(moveCount int, afterMove func(moveIndex int)) {
	f.t.Helper()
	random := rand.New(rand.NewPCG(3, 4))
	names := f.cluster.ListNames()
	holders := map[int]int{}
	for index := range testBucketCount {
		holders[index+1] = index * len(names) / testBucketCount
	}
	for moveIndex := range moveCount {
		bucketID := 1 + random.IntN(testBucketCount)
		to := (holders[bucketID] + 1 + random.IntN(len(names)-1)) % len(names)
		f.moveBucket(bucketID, names[holders[bucketID]], names[to])
		holders[bucketID] = to
		afterMove(moveIndex)
	}
}

// findIDInBucket returns the first id from firstID on that is in the bucket.
func (f *clusterFixture) findIDInBucket(bucketID, firstID int) int {
	f.t.Helper()
	return int(f.selectTarget("b").evalLua("local bucket_id, id = ... while shard.compute_bucket('strcrc32', {id}) ~= bucket_id do id = id + 1 end return id", bucketID, firstID).(int64))
}

// selectClusterRows returns the tuples of the active buckets without their field bucket_id. It requires
// that the router computes each one's bucket from its first keySize fields.
func (f *clusterFixture) selectClusterRows(space string, keySize int) []string {
	f.t.Helper()
	const selectActive = `local name, key_size = ...
		local field = box.space[name].index.bucket_id.parts[1].fieldno
		local tuples = {}
		for _, tuple in box.space[name]:pairs() do
			local bucket = box.space._bucket:get(tuple[field])
			assert(bucket, 'a tuple is in a bucket that the storage lacks')
			assert(shard.compute_bucket('strcrc32', tuple:totable(1, key_size)) == bucket[1], 'a tuple is in the wrong bucket')
			tuples[#tuples + 1] = bucket[2] == 'active' and tuple:transform(field, 1) or nil
		end
		return tuples`
	var tuples [][]any
	for name := range f.targets {
		for _, tuple := range f.selectTarget(name).evalLua(selectActive, space, keySize).([]any) {
			tuples = append(tuples, tuple.([]any))
		}
	}
	return formatRows(tuples, func(tuple []any, i int) any { return tuple[i] })
}

// requireEqual checks that, as soon as `wait` returns, the buckets of space together equal query.
func (f *clusterFixture) requireEqual(space, query string) {
	f.t.Helper()
	f.waitForSync()
	expected, actual := f.selectSourceRows(query), f.selectClusterRows(space, 1)
	require.Empty(f.t, subtractRows(expected, actual), "rows that %s lacks", space)
	require.Empty(f.t, subtractRows(actual, expected), "unexpected tuples in %s", space)
	require.Len(f.t, actual, len(expected))
}

// requireNoScans checks that action reads no row from the source.
func (f *clusterFixture) requireNoScans(action func()) {
	f.t.Helper()
	countScans := func() (count int) {
		for name := range f.targets {
			for _, space := range f.selectTarget(name).getStatus().Spaces {
				count += space.Scans
			}
		}
		return count
	}
	scanCount := countScans()
	action()
	f.waitForSync()
	require.Equal(f.t, scanCount, countScans(), "scans")
}

func (f *clusterFixture) assertState(storage, space, expectedState string) {
	f.t.Helper()
	status := f.selectTarget(storage).evalLua("return box.func['replicatord.status']:call().spaces[...]", space).(map[string]any)
	assert.Equal(f.t, expectedState, status["state"], "%s on %s: %v", space, storage, status)
}

func (f *clusterFixture) waitForState(storage, space, expectedState, reasonPart string) {
	f.t.Helper()
	f.waitUntil(fmt.Sprint(space, " to be ", expectedState, " on ", storage), func() bool {
		status := f.selectTarget(storage).getStatus().Spaces[space]
		return status.State == expectedState && strings.Contains(status.Reason, reasonPart)
	})
}

// waitForEmptyLogs waits until no storage keeps a record or a log of a bucket that it does not own.
func (f *clusterFixture) waitForEmptyLogs() {
	f.t.Helper()
	f.waitUntil("the logs of the moved buckets to be deleted", func() bool {
		return !slices.ContainsFunc(f.cluster.ListNames(), func(name string) bool {
			return f.selectTarget(name).evalLua("return box.space.ReplicationBucketLog:len() == 0 and box.space.ReplicationBuckets:len() == box.space._bucket:len()") != true
		})
	})
}

func newClusterFixture(t *testing.T) *clusterFixture { return addCluster(newFixture(t)) }
