package tarantool

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/test/testbed"
)

// sendDirect is sendRows through SendDirect. The returned function waits for onDone, and returns the batch's error.
func (w writer) sendDirect(id byte, paddingSize int) (awaitDone func() error) {
	batch := w.NewBatch(1)
	batch.PutRecord(sink.KindPrepared, 0, string('0'+id), string(make([]byte, paddingSize)))
	batch.AddChange(&change.Change{Table: w.table, Kind: change.Insert, Key: []byte{0x91, id}})
	done := make(chan struct{})
	sent := w.SendDirect(batch, sink.Checkpoint{File: "bin.000001", Offset: uint64(id)}, func() { close(done) })
	return func() error {
		<-done
		return awaitError(sent)
	}
}

func TestDirectBatchesShareTheConnectionWithOtherRequests(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	awaitFirst := w.sendDirect(1, 0)
	second := w.sendRows(2)
	_, err := w.RenewLease(t.Context(), sink.Report{State: sink.Streaming})
	require.NoError(t, err)
	require.NoError(t, awaitFirst())
	require.NoError(t, awaitError(second))
	require.NoError(t, w.sendDirect(3, 2*maxDirectBytes)())
	require.NoError(t, w.sendDirect(4, 0)())
	w.requireStored(target, 1, 2, 3, 4)
}

func TestDirectBatchIgnoresAPushAndReturnsTheErrorCode(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	target.MustEval(t, `rawset(_G, 'store', function(row) pcall(box.session.push, 'text') box.space.items:replace({row[0]}) end)`)
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "store")
	require.NoError(t, w.sendDirect(1, 0)())
	w.requireStored(target, 1)
	target.MustEval(t, "box.space.ReplicationLog:replace({0, 'bin.000001', 99})")
	require.ErrorIs(t, w.sendDirect(2, 0)(), sink.ErrPositionModified)
}

func TestDirectBatchFailsWithItsConnection(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	w := newWriter(t, target, sink.LeaseRequest{Holder: "a"}, "")
	target.Suspend()
	awaitDone := w.sendDirect(1, 0)
	target.Kill()
	require.ErrorAs(t, awaitDone(), new(connectionError))
	require.ErrorAs(t, w.sendDirect(2, 0)(), new(connectionError))
}
