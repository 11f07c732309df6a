package pipeline

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/sink"
)

const windowOnA = "a >= UNIX_TIMESTAMP()"

// fakeExpiry is the source's clock, and the applier's part in expiry.
type fakeExpiry struct {
	clock atomic.Int32
	// hasMore is what each page reports.
	hasMore atomic.Bool
}

func (e *fakeExpiry) ReadCutoffs(context.Context, []mapping.TimeWindow) (timewindow.Cutoffs, error) {
	return timewindow.Cutoffs{windowOnA: fmt.Sprint(e.clock.Load())}, nil
}

func (e *fakeExpiry) deletePage() sink.ApplierEvent {
	result := msgp.AppendArrayHeader(msgp.AppendBool(msgp.AppendInt(nil, 0), e.hasMore.Load()), 0)
	return sink.ApplierEvent{Kind: sink.KindExpiry, Space: 600, Key: string(result)}
}

// setClock waits until the pipeline has sampled the source's clock at seconds.
func (f *pipelineFixture) setClock(seconds int32) {
	f.expiry.clock.Store(seconds)
	time.Sleep(cutoffPollInterval)
	synctest.Wait()
}

func TestCutoffIsStoredWithItsExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startFilteredPipeline(t, false, windowOnA)
		f.pushStep(newTransaction(10), f.newChange(change.Insert, 1, 5))
		require.Equal(t, []string{"1=5"}, f.takeWrites())
		f.setClock(5)
		require.Empty(t, f.takeBatches(), "no tuple has expired")

		f.setClock(6)
		batches := f.takeBatches()
		require.Len(t, batches, 1)
		assert.Equal(t, []string{"<6"}, batches[0].writes)
		assert.Equal(t, timewindow.Cutoffs{windowOnA: "6"}, batches[0].status.Cutoffs)
		assert.False(t, batches[0].status.IsOutdated)

		f.pushStep(newTransaction(20), f.newChange(change.Update, 2, 5), f.newChange(change.Update, 3, 6))
		assert.Equal(t, []string{"-2", "3=6"}, f.takeWrites())
	})
}

func TestIdleCutoffIsStoredAtIntervals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startFilteredPipeline(t, false, windowOnA)
		f.setClock(7)
		require.Empty(t, f.takeBatches())
		time.Sleep(3 * maxCutoffAge)
		assert.Equal(t, []string{"<7"}, f.takeWrites())
	})
}

func TestRowThatExpiresDuringAReadIsNotWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startFilteredPipeline(t, true, windowOnA)
		request := <-f.reads
		f.pushStep(newTransaction(10), f.newChange(change.Insert, 9, 1))
		f.setClock(5)
		f.takeBatches()
		f.finishRead(request, 10, [2]byte{1, 4}, [2]byte{2, 5})
		assert.Equal(t, []string{"-1", "2=5"}, f.takeWrites())
		assert.Equal(t, timewindow.Cutoffs{windowOnA: "5"}, (<-f.reads).Cutoffs)
	})
}

func TestSpaceIsRefreshingWhileExpiryIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startFilteredPipeline(t, false, windowOnA)
		f.pushStep(newTransaction(10), f.newChange(change.Insert, 1, 1))
		f.takeBatches()
		f.holdsAcks.Store(true)
		f.expiry.hasMore.Store(true)
		f.setClock(5)
		acknowledgePage := func() *sentBatch {
			batches := f.takeBatches()
			require.Len(t, batches, 1, "one page is in flight")
			close(batches[0].done)
			synctest.Wait()
			return batches[0]
		}
		assert.False(t, acknowledgePage().status.IsOutdated)
		time.Sleep(2 * maxExpiryDelay)
		f.expiry.hasMore.Store(false)
		assert.Nil(t, acknowledgePage().status)
		assert.True(t, acknowledgePage().status.IsOutdated)
		assert.False(t, acknowledgePage().status.IsOutdated)
	})
}

func TestOnlyLastingRegressionOfCutoffResyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startFilteredPipeline(t, false, windowOnA)
		f.pushStep(newTransaction(10), f.newChange(change.Insert, 1, 1))
		f.setClock(50)
		f.takeBatches()
		for _, seconds := range []int32{49, 49, 49, 50, 49, 50} {
			f.setClock(seconds)
		}
		require.Empty(t, f.takeBatches())

		f.setClock(20)
		time.Sleep(maxRegressionDuration)
		status := f.takeBatches()[0].status
		assert.Equal(t, timewindow.Cutoffs{windowOnA: "20"}, status.Cutoffs)
		assert.Equal(t, "the cutoff of a time window moved backwards", status.Reason)
		assert.Equal(t, status.Cutoffs, (<-f.reads).Cutoffs)
	})
}
