package tarantool

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/test/testbed"
)

func TestOutdatedAdoptionIsIgnored(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	target.MustEval(t, "box.schema.space.create('_bucket'):create_index('pk') box.space._bucket:insert({1, 'active'})")
	lease, _, err := dialTarget(t, target).AcquireLease(t.Context(), sink.LeaseRequest{Holder: "a", Engine: "memtx"})
	require.NoError(t, err)
	space, err := mapping.NewSpace("items", mapping.TupleLayout{
		Fields: []mapping.Field{{Name: "id", SourceColumn: "shop.items.id", Type: "unsigned"}, {Name: mapping.BucketFieldName, Type: "unsigned"}},
		Key:    []int{0}, FieldIndexes: [][]int{{0}}, IsManaged: true,
		Sharding: &mapping.Sharding{BucketCount: 1, Function: mapping.TextHash, KeyParts: []int{0}, Field: 1},
	}, []mapping.Spec{{Columns: []mapping.Column{{Name: "id"}}}})
	require.NoError(t, err)
	info, err := lease.EnsureSpace(t.Context(), space, space.Fields, nil, false)
	require.NoError(t, err)
	require.NoError(t, lease.RegisterSpaces(t.Context(), []*mapping.Space{space}, []sink.SpaceInfo{info}))

	// sendBatch adopts the bucket as of each of states, and returns the state that the batch reports.
	sendBatch := func(states ...sink.BucketState) sink.BucketState {
		batch := lease.NewBatch(1)
		batch.PutRecord(sink.KindSpace, info.ID, "", sink.SpaceRecord{Name: "items"})
		for _, state := range states {
			adoption := sink.Adoption{BucketVersion: sink.BucketVersion{ID: 1}, ChangeSequence: state.ChangeSequence, IsScanned: true}
			batch.RunBucketCommands(&sink.BucketCommands{Adoptions: []sink.Adoption{adoption}})
		}
		result, err := lease.Send(batch, sink.Checkpoint{File: "bin.000001"}).AwaitResult()
		require.NoError(t, err)
		var report sink.BucketReport
		require.NoError(t, msgpack.Unmarshal([]byte(result.Events[len(result.Events)-1].Key), &report))
		return report.States[0]
	}
	const countRequests = "return box.space.ReplicationState:count({0, 'drift'})"

	arrived := sendBatch()
	target.MustEval(t, "box.space._bucket:replace({1, 'sending'})")
	require.False(t, sendBatch().IsAdoptable)
	target.MustEval(t, "box.space._bucket:replace({1, 'active'})")
	returned := sendBatch(arrived)
	require.False(t, returned.IsOwned)
	require.EqualValues(t, 0, target.MustEval(t, countRequests)[0])

	require.True(t, sendBatch(returned).IsOwned)
	require.EqualValues(t, 1, target.MustEval(t, countRequests)[0])
}
