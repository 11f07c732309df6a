package fanout

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSuspendedSubscriberIsDetached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, suspended, healthy := startMergedPair(t)
		offset := healthy.consumeSets(0)
		startedAt := time.Now()
		suspended.pushLargeTransactions(1)
		synctest.Wait()
		assert.EqualValues(t, largeTransactionCount, offset.Load())
		assert.Less(t, time.Since(startedAt), 3*maxDelayBurst)

		assert.Equal(t, ErrBehind, suspended.GetCloseCause())
		commits := slices.DeleteFunc(suspended.takeSteps(), func(word string) bool { return !strings.HasPrefix(word, "@") })
		assert.NotEmpty(t, commits)
		for i, commit := range commits {
			assert.Equal(t, fmt.Sprint("@", i+1), commit, "the sets before the detachment have no gap")
		}
	})
}

func TestOnlyAMuchSlowerSubscriberIsDetached(t *testing.T) {
	for delay, expectedCause := range map[time.Duration]error{10 * time.Millisecond: nil, 14 * time.Millisecond: nil, 50 * time.Millisecond: ErrBehind} {
		synctest.Test(t, func(t *testing.T) {
			_, fast, slow := startMergedPair(t)
			fast.consumeSets(10 * time.Millisecond)
			slow.consumeSets(delay)
			for round := range uint64(3) {
				fast.pushLargeTransactions(1 + round*largeTransactionCount)
			}
			time.Sleep(time.Minute)
			assert.NoError(t, fast.GetCloseCause())
			assert.Equal(t, expectedCause, slow.GetCloseCause(), "with a delay of %s", delay)
		})
	}
}

func TestFeedWaitsWhileEverySubscriberIsSuspended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, first, second := startMergedPair(t)
		go first.pushLargeTransactions(1)
		time.Sleep(time.Second)
		assert.Less(t, first.loggedCount.Load(), uint64(largeTransactionCount/2))

		firstOffset, secondOffset := first.consumeSets(0), second.consumeSets(0)
		time.Sleep(time.Second)
		assert.EqualValues(t, largeTransactionCount, firstOffset.Load())
		assert.EqualValues(t, largeTransactionCount, secondOffset.Load())
	})
}
