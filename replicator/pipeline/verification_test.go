package pipeline

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/schema/change"
)

var hourlyVerification = config.Verify{Interval: time.Hour, RowsPerSecond: 1000}

// startVerification starts with a ready space, and returns the first read of its pass.
func startVerification(t *testing.T) (*pipelineFixture, *snapshot.Request) {
	startedAt := time.Now()
	f := startFilteredPipeline(t, false, "", func(options *Options) {
		options.Config.Verify = hourlyVerification
		options.Verification = new(VerificationGroup)
	})
	read := <-f.reads
	require.Equal(t, time.Hour+passStartDelay, time.Since(startedAt), "a space with no stored time is due after one interval")
	f.takeBatches()
	return f, read
}

func TestVerificationMergesConcurrentChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, read := startVerification(t)
		require.Equal(t, hourlyVerification.RowsPerSecond/verificationChunksPerSecond, read.RowLimit)
		f.pushStep(newTransaction(10), f.newChange(change.Delete, 1, 0))
		f.finishRead(read, 10, [2]byte{1, 10}, [2]byte{2, 20})
		batches := f.takeBatches()
		require.Equal(t, []string{"2=20"}, batches[len(batches)-1].writes)
		require.Zero(t, batches[len(batches)-1].status.SpaceCondition)
	})
}

func TestFailedVerificationReadLeavesTheSpaceReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := startVerification(t)
		for range 2 * maxFailures {
			f.readResults <- errors.New("access denied")
			for _, batch := range f.takeBatches() {
				require.Zero(t, batch.status.SpaceCondition)
				require.Equal(t, "a read failed: access denied", batch.status.VerifyWaitReason)
			}
			failedAt := time.Now()
			<-f.reads
			require.Equal(t, verificationRetryDelay, time.Since(failedAt))
		}
		f.readResults <- context.Canceled
	})
}

// rowCountReader returns as many rows as a request allows.
type rowCountReader struct{}

func (rowCountReader) ReadChunk(_ context.Context, request *snapshot.Request) error {
	request.RowCount = request.RowLimit
	return nil
}

func TestTargetsShareTheVerificationRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group VerificationGroup
		for _, job := range []resync.Job{{IsVerification: true}, {IsVerification: true}, {Cause: "a resync"}} {
			request := &snapshot.Request{Job: &job, RowLimit: 500, Chunk: new(snapshot.Chunk)}
			require.NoError(t, group.MeterReads(rowCountReader{}, hourlyVerification).ReadChunk(t.Context(), request))
		}
		require.Equal(t, time.Second, time.Until(group.getNextReadTime()))
	})
}

func TestTargetsAlignTheirDueTimes(t *testing.T) {
	var group VerificationGroup
	now := time.Now()
	alignHours := func(targetName string, hours int) time.Duration {
		return group.alignDueTime(targetName, "users", now.Add(time.Duration(hours)*time.Hour), now).Sub(now) / time.Hour
	}
	require.EqualValues(t, 5, alignHours("a", 5))
	require.EqualValues(t, 5, alignHours("b", 9))
	require.EqualValues(t, 24, alignHours("a", 24), "a resync has postponed the pass of a")
	require.EqualValues(t, 9, alignHours("b", 9))
	require.EqualValues(t, 9, alignHours("a", 24))
}
