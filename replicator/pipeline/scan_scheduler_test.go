package pipeline

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

// concurrentReader delivers reads that a test completes in any order.
type concurrentReader struct {
	*pipelineFixture
	startedReads chan *startedRead
}

type startedRead struct {
	*snapshot.Request
	result chan error
}

func startConcurrentPipeline(t *testing.T) *concurrentReader {
	r := &concurrentReader{startedReads: make(chan *startedRead, 10)}
	r.pipelineFixture = startFilteredPipeline(t, true, "", func(options *Options) {
		options.Config.Scan.ConnectionCount = 3
		options.Reader = r
	})
	return r
}

func (r *concurrentReader) ReadChunk(ctx context.Context, request *snapshot.Request) error {
	request.Chunk.Reset()
	read := &startedRead{Request: request, result: make(chan error)}
	r.startedReads <- read
	select {
	case err := <-read.result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// predictEnd reports that read will end at lastID, and returns the read that starts there.
func (r *concurrentReader) predictEnd(read *startedRead, lastID byte) *startedRead {
	predicted := *read.Job
	predicted.AdvanceCursor(rowcodec.Cursor{{lastID}})
	read.OnPrediction(&predicted)
	next := <-r.startedReads
	require.Equal(r.t, predicted.Cursor, next.Job.Cursor)
	return next
}

// completeRead ends read at cursor, with rows that map each id to its column a.
func (r *concurrentReader) completeRead(read *startedRead, cursor rowcodec.Cursor, rows ...[2]byte) {
	for _, row := range rows {
		read.Chunk.Add(new(r.newChange(change.Insert, row[0], row[1])))
	}
	read.RowCount = len(rows)
	if read.Job != nil {
		read.Job.AdvanceCursor(cursor)
		read.Job.RowsDone += uint64(len(rows))
	}
	read.result <- nil
	synctest.Wait()
}

func TestConcurrentReadsAreWrittenInTheirStartOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startConcurrentPipeline(t)
		firstRange := <-r.startedReads
		secondRange := r.predictEnd(firstRange, 1)
		r.pushStep(newTransaction(10), r.newChange(change.InvalidateKey, 1, 0))
		r.completeRead(<-r.startedReads, nil, [2]byte{1, 11})
		r.completeRead(secondRange, rowcodec.Cursor{{2}}, [2]byte{2, 20})
		require.Empty(t, r.takeWrites(), "the later reads wait for the first one")
		require.Empty(t, r.startedReads, "completed reads count against the limit")

		r.completeRead(firstRange, rowcodec.Cursor{{1}}, [2]byte{1, 10})
		require.Equal(t, []string{"1=10", "2=20", "1=11"}, r.takeWrites())
		thirdRange := <-r.startedReads
		require.Equal(t, rowcodec.Cursor{{2}}, thirdRange.Job.Cursor)
		require.EqualValues(t, 2, thirdRange.Job.RowsDone)
	})
}

func TestRangeAfterAWrongPredictionIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startConcurrentPipeline(t)
		firstRange := <-r.startedReads
		secondRange := r.predictEnd(firstRange, 5)
		thirdRange := r.predictEnd(secondRange, 7)
		r.completeRead(thirdRange, nil, [2]byte{8, 80})
		r.completeRead(firstRange, rowcodec.Cursor{{3}}, [2]byte{3, 30})
		repeated := <-r.startedReads
		require.Equal(t, rowcodec.Cursor{{3}}, repeated.Job.Cursor)

		r.completeRead(secondRange, rowcodec.Cursor{{7}}, [2]byte{7, 70})
		r.completeRead(repeated, rowcodec.Cursor{{4}}, [2]byte{4, 40})
		require.Equal(t, []string{"3=30", "4=40"}, r.takeWrites())
		require.Equal(t, rowcodec.Cursor{{4}}, (<-r.startedReads).Job.Cursor)
	})
}

func TestRangeAfterADeferredReadIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startConcurrentPipeline(t)
		firstRange := <-r.startedReads
		r.completeRead(r.predictEnd(firstRange, 5), nil, [2]byte{6, 60})
		firstRange.result <- snapshot.ErrDeferred
		require.Nil(t, (<-r.startedReads).Job.Cursor)
		require.Empty(t, r.takeWrites())
	})
}
