package tarantool

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/test/testbed"
)

// writer holds a lease for a space "items" of one field, on its own connection.
type writer struct {
	*Lease
	t     *testing.T
	table *mapping.BoundTable
}

func dialTarget(t *testing.T, target *testbed.Tarantool) *Conn {
	conn, err := Dial(t.Context(), Config{
		Endpoints: []Endpoint{{Address: target.GetAddress(), User: testbed.User, Password: testbed.Password}}, PositionSpace: "ReplicationLog",
	}, false)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func newWriter(t *testing.T, target *testbed.Tarantool, request sink.LeaseRequest, insertCall string) writer {
	request.Engine = "memtx"
	lease, _, err := dialTarget(t, target).AcquireLease(t.Context(), request)
	require.NoError(t, err)
	space, err := mapping.NewSpace("items", mapping.TupleLayout{
		Fields: []mapping.Field{{Name: "id", SourceColumn: "shop.items.id", Type: "unsigned", NullReplacement: []byte{0xc0}}}, Key: []int{0}, FieldIndexes: [][]int{{0}}, IsManaged: true,
	}, []mapping.Spec{{Columns: []mapping.Column{{Name: "id"}}, InsertCall: insertCall}})
	require.NoError(t, err)
	info, err := lease.EnsureSpace(t.Context(), space, space.Fields, nil, false)
	require.NoError(t, err)
	require.NoError(t, lease.RegisterSpaces(t.Context(), []*mapping.Space{space}, []sink.SpaceInfo{info}))
	return writer{lease.(*Lease), t, &mapping.BoundTable{Mapping: space.Mappings[0]}}
}

// sendRows inserts rows and stores a record for each. The checkpoint's offset is the last id.
func (w writer) sendRows(ids ...byte) sink.InFlightBatch {
	batch := w.NewBatch(1)
	for _, id := range ids {
		batch.PutRecord(sink.KindPrepared, 0, fmt.Sprint(id), true)
		batch.AddChange(&change.Change{Table: w.table, Kind: change.Insert, Key: []byte{0x91, id}})
	}
	return w.Send(batch, sink.Checkpoint{File: "bin.000001", Offset: uint64(ids[len(ids)-1])})
}

func awaitError(batch sink.InFlightBatch) error {
	_, err := batch.AwaitResult()
	return err
}

// requireStored checks that rows, records and both positions show exactly the given ids.
func (w writer) requireStored(target *testbed.Tarantool, ids ...int) {
	w.t.Helper()
	stored, err := w.conn.LoadState(w.t.Context())
	require.NoError(w.t, err)
	var rows, records []string
	for _, tuple := range target.MustSelectTuples(w.t, "items") {
		rows = append(rows, fmt.Sprint(tuple[0]))
	}
	for _, record := range stored.Records {
		if record.Kind == sink.KindPrepared {
			records = append(records, record.Name)
		}
	}
	require.Equal(w.t, fmt.Sprint(ids), fmt.Sprint(rows))
	require.Equal(w.t, rows, records)
	require.EqualValues(w.t, ids[len(ids)-1], stored.Checkpoint.Offset)
	require.False(w.t, stored.IsExternallyModified())
}

func TestDelayedBatchOfAnOldEpochIsRejected(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	old := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	current := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	// Both are number 1, so only the epoch distinguishes them.
	require.ErrorIs(t, awaitError(old.sendRows(1)), sink.ErrFenced)
	require.NoError(t, awaitError(current.sendRows(2)))
	require.ErrorIs(t, awaitError(old.sendRows(3)), sink.ErrFenced)
	_, err := old.RenewLease(t.Context(), sink.Report{State: sink.Streaming})
	require.ErrorIs(t, err, sink.ErrFenced)
	current.requireStored(target, 2)
}

func TestBatchCommitsOnlyAfterItsPredecessor(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	require.NoError(t, awaitError(w.sendRows(1)))
	for _, before := range []uint64{2, 0} {
		w.sequence = before
		require.ErrorIs(t, awaitError(w.sendRows(2)), sink.ErrFenced, "batch %d after batch 1", before+1)
	}
	w.requireStored(target, 1)
	require.NoError(t, awaitError(w.sendRows(3)))
	w.requireStored(target, 1, 3)
}

func TestFailedBatchWritesNothingAndRejectsItsSuccessors(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	target.MustEval(t, `rawset(_G, 'store', function(row) assert(row[0] ~= 3, 'injected failure') box.space.items:replace({row[0]}) end)`)
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "store")
	first := w.sendRows(1)
	failing := w.sendRows(2, 3, 4)
	successor := w.sendRows(5)
	require.NoError(t, awaitError(first))
	require.ErrorContains(t, awaitError(failing), "injected failure")
	require.ErrorIs(t, awaitError(successor), sink.ErrFenced)
	w.requireStored(target, 1)
}

func TestBatchesThatArriveTogetherRunInOrderWithReadersBetween(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	target.MustEval(t, `rawset(_G, 'loop_times', {})
		box.space.items:on_replace(function() loop_times[require('fiber').clock()] = true end)`)
	target.Suspend()
	batches := []sink.InFlightBatch{w.sendRows(1), w.sendRows(2), w.sendRows(3), w.sendRows(4), w.sendRows(5)}
	target.Resume()
	for _, batch := range batches {
		require.NoError(t, awaitError(batch))
	}
	w.requireStored(target, 1, 2, 3, 4, 5)
	require.EqualValues(t, 5, target.MustEval(t, "return require('fun').iter(loop_times):length()")[0], "iterations of the event loop")
}

func TestLiveLeaseIsAcquiredOnlyByForce(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	first := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	_, _, err := dialTarget(t, target).AcquireLease(t.Context(), sink.LeaseRequest{Holder: "b", Engine: "memtx"})
	require.ErrorIs(t, err, sink.ErrStandby)
	require.NoError(t, awaitError(first.sendRows(1)))
	second := newWriter(t, target, sink.LeaseRequest{Holder: "b", Force: true}, "")
	require.ErrorIs(t, awaitError(first.sendRows(2)), sink.ErrFenced)
	second.requireStored(target, 1)
}

func TestPositionModifiedByAnExternalWriterStopsBatches(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	require.NoError(t, awaitError(w.sendRows(1)))
	target.MustEval(t, "box.space.ReplicationLog:replace({0, 'bin.000001', 99})")
	require.ErrorIs(t, awaitError(w.sendRows(2)), sink.ErrPositionModified)
	require.Len(t, target.MustSelectTuples(t, "items"), 1)
}

func TestFormat1IsUpgradedAndANewerOneIsRejected(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	old := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	require.NoError(t, awaitError(old.sendRows(1)))
	const setFormat = "box.space.ReplicationState:replace({0, 'format', 0, '', ...})"
	target.MustEval(t, setFormat, 1)
	newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "").requireStored(target, 1)
	require.EqualValues(t, 2, target.MustEval(t, "return box.space.ReplicationState:get({0, 'format', 0, ''})[5]")[0])

	target.MustEval(t, setFormat, 3)
	target.MustEval(t, "box.schema.func.drop('replicatord.wait')")
	_, _, err := dialTarget(t, target).AcquireLease(t.Context(), sink.LeaseRequest{Holder: "a"})
	require.ErrorContains(t, err, "format 3")
	require.True(t, errorclass.IsPermanent(err))
	require.Equal(t, true, target.MustEval(t, "return box.func['replicatord.wait'] == nil")[0], "the functions are left as they were")
}

func TestHeartbeatRestoresTheFunctionsThatFormat1Replaced(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	target.MustEval(t, `
		for _, name in ipairs({'replicatord.status', 'replicatord.wait'}) do
			box.schema.func.drop(name)
			box.schema.func.create(name, {body = "function(...)\nreturn {state = 'format 1'}\nend"})
		end
		rawset(_G, 'replicatord', {status = function() return {state = 'format 1'} end})`)
	_, err := w.RenewLease(t.Context(), sink.Report{State: sink.Streaming})
	require.NoError(t, err)
	require.Equal(t, []any{"streaming", "streaming", false}, target.MustEval(t, `
		return replicatord.status().state, box.func['replicatord.status']:call().state,
			box.func['replicatord.wait']:call({{file = 'bin.000009', position = 4}})`))
}

func TestLeaseOfARejectedFormat1BinaryIsIgnored(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	target.MustEval(t, `package.loaded['replicatord.leases'][0] =
		{holder = 'format 1', session = box.session.id(), renewed = require('clock').monotonic(), spaces = {}}`)
	require.ErrorIs(t, awaitError(w.sendRows(1)), sink.ErrFenced)
	w = newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	require.NoError(t, awaitError(w.sendRows(2)))
	w.requireStored(target, 2)
}
