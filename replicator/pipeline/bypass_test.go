package pipeline

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

func (f *pipelineFixture) SendDirect(batch *sink.Batch, checkpoint sink.Checkpoint, onDone func()) sink.InFlightBatch {
	f.directCount.Add(1)
	sent := f.Send(batch, checkpoint)
	go func() {
		select {
		case <-sent.Done():
			onDone()
		case <-f.t.Context().Done():
		}
	}()
	return sent
}

func TestOnlyAnIdlePipelineIsBypassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		f.pushStep(newTransaction(1), f.newChange(change.Insert, 1, 10))
		f.holdsAcks.Store(true)
		f.pushStep(newTransaction(2), f.newChange(change.Update, 1, 20))
		require.EqualValues(t, 2, f.directCount.Load(), "the first acknowledgement makes the pipeline idle again")
		f.pushStep(newTransaction(3), f.newChange(change.Update, 1, 30))
		require.EqualValues(t, 2, f.directCount.Load(), "a batch is in flight")
		require.Equal(t, []string{"1=10", "1=20", "1=30"}, f.takeWrites())
	})
}

func TestBypassDoesNotOvertakeAQueuedSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startPipeline(t, false)
		for value := range byte(100) {
			step := newTransaction(uint64(value) + 1)
			step.ChangeCount = 1
			if value%3 == 0 {
				step.Effects = []change.Effect{change.XACleared{}}
			}
			changes := []change.Change{f.newChange(change.Update, 1, value)}
			require.NoError(t, f.queue.Push(t.Context(), &change.Set{Buffer: change.Buffer{Changes: changes}, Steps: []change.Step{step}}))
		}
		var offsets []uint64
		for _, batch := range f.takeBatches() {
			offsets = append(offsets, batch.offset)
		}
		require.IsIncreasing(t, offsets)
		require.EqualValues(t, 100, offsets[len(offsets)-1])
	})
}
