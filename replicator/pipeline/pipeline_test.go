package pipeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/test/schematest"
)

func TestLoneChangeIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		startedAt := time.Now()
		f.pushStep(newTransaction(10), f.newChange(change.Insert, 1, 10))
		batch := <-f.batches
		require.Equal(t, []string{"1=10"}, batch.writes)
		require.EqualValues(t, 10, batch.offset)
		require.Zero(t, time.Since(startedAt))
	})
}

func TestCheckpointPassesUnmappedTransactionsAtIntervals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		startedAt := time.Now()
		f.pushStep(newTransaction(10))
		f.pushStep(newTransaction(20))
		require.EqualValues(t, 20, (<-f.batches).offset)
		require.Equal(t, syncRetry, time.Since(startedAt))
	})
}

func TestChangesAccumulateWhileBatchesAreInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		f.holdsAcks.Store(true)
		for n := range byte(5) {
			f.pushStep(newTransaction(uint64(n)+1), f.newChange(change.Update, 1, n))
		}
		inFlight := f.takeBatches()
		require.Len(t, inFlight, minPipelineDepth)
		close(inFlight[0].done)
		require.Equal(t, []string{"1=4"}, f.takeWrites(), "the three changes of one key are coalesced")
	})
}

func TestBacklogIsSentAtIntervals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		startedAt := time.Now()
		for value := range byte(3) {
			set := new(change.Set)
			for n := range uint64(minBacklogSteps) {
				step := newTransaction(uint64(value)*minBacklogSteps + n + 1)
				step.ChangeCount = 1
				set.Steps = append(set.Steps, step)
				set.Changes = append(set.Changes, f.newChange(change.Update, 1, value))
			}
			require.NoError(t, f.queue.Push(t.Context(), set))
			synctest.Wait()
		}
		require.Equal(t, []string{"1=2"}, (<-f.batches).writes)
		require.Equal(t, backlogSendInterval, time.Since(startedAt))
	})
}

func TestBatchesEndBetweenTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		const rowCount, transactionCount = 50, 20
		set := new(change.Set)
		for n := range transactionCount {
			step := newTransaction(uint64(n+1) * rowCount)
			step.ChangeCount = rowCount
			set.Steps = append(set.Steps, step)
			for id := range byte(rowCount) {
				rowChange := f.newChange(change.Insert, id, 0)
				rowChange.Key = []byte{0x91, 0xcd, byte(n), id}
				set.Changes = append(set.Changes, rowChange)
			}
		}
		require.NoError(t, f.queue.Push(t.Context(), set))
		batches, writeCount := f.takeBatches(), 0
		require.Greater(t, len(batches), 1)
		for _, batch := range batches {
			writeCount += len(batch.writes)
			require.EqualValues(t, writeCount, batch.offset)
		}
		require.Equal(t, rowCount*transactionCount, writeCount)
	})
}

func TestSpaceIsBusyBetweenFragments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		f.pushStep(change.Step{Kind: change.Fragment}, f.newChange(change.Insert, 1, 10), f.newChange(change.InvalidateKey, 2, 0))
		batch := <-f.batches
		require.True(t, batch.status.Busy)
		require.Zero(t, batch.offset)
		require.Empty(t, f.reads, "no read starts between fragments")
		f.pushStep(newTransaction(10))
		require.False(t, (<-f.batches).status.Busy)
		require.Len(t, f.reads, 1)
	})
}

func TestRowDeletedDuringAReadStaysDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, true)
		read := <-f.reads
		f.pushStep(newTransaction(10), f.newChange(change.Delete, 1, 0))
		read.Job.AdvanceCursor(nil)
		f.finishRead(read, 20, [2]byte{1, 10}, [2]byte{2, 20}, [2]byte{3, 30})
		require.Equal(t, []string{"-1"}, f.takeWrites(), "the chunk waits for its high watermark")
		f.pushStep(newTransaction(20), f.newChange(change.Update, 2, 21))
		batches := f.takeBatches()
		require.Len(t, batches, 1)
		require.Equal(t, []string{"2=21", "3=30"}, batches[0].writes)
		require.False(t, batches[0].status.Busy)
	})
}

func TestKeyInvalidatedDuringAReadIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, true)
		rangeRead := <-f.reads
		f.pushStep(newTransaction(10), f.newChange(change.InvalidateKey, 1, 0))
		rangeRead.Job.AdvanceCursor(nil)
		f.finishRead(rangeRead, 20, [2]byte{1, 10})
		keyRead := <-f.reads
		require.Equal(t, [][]byte{{0x91, 1}}, keyRead.Keys)
		f.finishRead(keyRead, 10, [2]byte{1, 11})
		require.Empty(t, f.takeWrites(), "the newer read waits for the older one")

		f.pushStep(newTransaction(20), f.newChange(change.InvalidateKey, 1, 0))
		require.Equal(t, []string{"1=10", "1=11"}, f.takeWrites())
		f.finishRead(<-f.reads, 20, [2]byte{1, 12})
		require.Equal(t, []string{"1=12"}, f.takeWrites())
		require.Empty(t, f.reads)
	})
}

func TestLoadContinuesAtItsCursorAfterAnInvalidation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, true)
		cursor := rowcodec.Cursor{[]byte("1")}
		read := <-f.reads
		read.Job.AdvanceCursor(cursor)
		f.finishRead(read, 0, [2]byte{1, 10})
		read = <-f.reads

		step := newTransaction(10)
		step.Effects = []change.Effect{
			change.RowsInvalidated{Space: read.Space, OrphanTables: []change.TableRef{{ID: 2}}},
			change.TableRemoved{Space: read.Space, ID: 2},
		}
		f.pushStep(step)
		f.finishRead(read, 10, [2]byte{2, 20})
		read = <-f.reads
		require.Equal(t, cursor, read.Job.Cursor)
		require.Equal(t, []string{"1=10"}, f.takeWrites(), "the overlapping chunk is discarded")

		read.Job.AdvanceCursor(nil)
		f.finishRead(read, 10, [2]byte{2, 20})
		read = <-f.reads
		require.Equal(t, resync.DeleteOrphans, read.Job.Phase)
		require.Equal(t, []change.TableRef{{ID: 2}}, read.Job.Orphans.Tables)
	})
}

func TestLoadIncludesATableThatWasInvalidatedBeforeItsDiscovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, true)
		read := <-f.reads
		space := read.Space
		added := schematest.BindTable(t, space.Mappings[0], 2, schematest.NewVersion("t2", "id", "a"))
		addedRef := change.TableRef{ID: added.ID}
		f.pushStep(change.Step{Kind: change.Notification, Effects: []change.Effect{
			change.TableUpdated{Space: space, State: change.TableState{TableRef: addedRef}},
			change.DiscoveryUpdated{Space: space, IsPending: true},
			change.RowsInvalidated{Space: space, IsWholeSpace: true},
			change.TableUpdated{Space: space, State: change.TableState{TableRef: addedRef, Version: &added.Version}, Bound: added},
			change.TablesDiscovered{Space: space, TableIDs: []uint32{added.ID}},
			change.DiscoveryUpdated{Space: space},
		}})
		f.finishRead(read, 0)

		read = <-f.reads
		read.Job.AdvanceCursor(nil)
		f.finishRead(read, 0, [2]byte{1, 10})
		for _, batch := range f.takeBatches() {
			require.True(t, batch.status.IsIncomplete, "the rows of t2 are missing")
		}
		require.Equal(t, []uint32{added.ID}, (<-f.reads).Job.TableIDs)
	})
}

func TestSpaceIsStaleWhileItsDiscoveryKeepsFailing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		space := f.table.Mapping.Space
		pushEffects := func(effects ...change.Effect) *sink.SpaceRecord {
			f.pushStep(change.Step{Kind: change.Notification, Effects: effects})
			return f.takeBatches()[0].status
		}
		failure := change.DiscoveryUpdated{Space: space, IsPending: true, WaitReason: "too many connections", FailureCount: maxFailures - 1}
		require.False(t, pushEffects(change.RowsInvalidated{Space: space, Cause: "t was altered", IsWholeSpace: true}, failure).IsBlocked)
		failure.FailureCount++
		status := pushEffects(failure)
		require.True(t, status.IsBlocked)
		require.Equal(t, "t was altered; waiting, because too many connections", status.Reason)
		require.False(t, pushEffects(change.DiscoveryUpdated{Space: space}).IsBlocked)
	})
}

func TestWaitingReadIsNamedInTheStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, true)
		<-f.reads
		f.readResults <- source.WaitError{Reason: "a commit is stalled"}
		require.Equal(t, "the initial snapshot; waiting, because a commit is stalled", (<-f.batches).status.Reason)
		require.NotNil(t, (<-f.reads).Job)
	})
}
