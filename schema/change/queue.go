package change

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	maxQueuedSets  = 8
	maxQueuedBytes = 4 << 20
	// maxReusedBytes is the largest set whose memory is kept for the next one.
	maxReusedBytes = 1 << 20
)

// Queue carries sets from a feed to a pipeline. It is bounded in sets and in bytes;
// a set larger than the bound is queued alone.
type Queue struct {
	sets      chan *Set
	freeSets  chan *Set
	freeBytes *semaphore.Weighted
	// unreleasedCount counts the sets that were queued and are not yet released.
	unreleasedCount atomic.Int32
	bypass          atomic.Pointer[func(*Set) bool]
}

// NewQueue returns an empty queue.
func NewQueue() *Queue {
	return &Queue{
		sets:      make(chan *Set, maxQueuedSets),
		freeSets:  make(chan *Set, maxQueuedSets),
		freeBytes: semaphore.NewWeighted(maxQueuedBytes),
	}
}

// NewSet returns an empty set for the producer to fill.
func (q *Queue) NewSet() *Set {
	select {
	case set := <-q.freeSets:
		return set
	default:
		return new(Set)
	}
}

// SetBypass has Push offer each set to tryConsume, on the producer's goroutine, if the consumer has
// released all earlier ones. tryConsume must not block. If it returns false, the set is queued.
func (q *Queue) SetBypass(tryConsume func(*Set) bool) { q.bypass.Store(&tryConsume) }

// Push waits until the queue has capacity for set, and adds it.
func (q *Queue) Push(ctx context.Context, set *Set) error {
	tryConsume := q.bypass.Load()
	if tryConsume != nil && q.unreleasedCount.Load() == 0 && (*tryConsume)(set) {
		q.recycle(set)
		return nil
	}
	q.unreleasedCount.Add(1)
	if err := q.freeBytes.Acquire(ctx, getWeight(set)); err != nil {
		return err
	}
	select {
	case q.sets <- set:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// IsEmpty reports whether the consumer has released every set.
func (q *Queue) IsEmpty() bool { return q.unreleasedCount.Load() == 0 }

// Close tells the consumer that no set follows.
func (q *Queue) Close() { close(q.sets) }

// GetSets returns the consumer's end. The consumer must pass each set to Release.
func (q *Queue) GetSets() <-chan *Set { return q.sets }

// Release frees the capacity that set occupied. Its changes are invalid afterwards.
func (q *Queue) Release(set *Set) {
	q.freeBytes.Release(getWeight(set))
	q.unreleasedCount.Add(-1)
	q.recycle(set)
}

func (q *Queue) recycle(set *Set) {
	if cap(set.Arena)+changeOverhead*cap(set.Changes) > maxReusedBytes {
		return
	}
	set.Reset()
	set.Steps = set.Steps[:0]
	select {
	case q.freeSets <- set:
	default:
	}
}

func getWeight(set *Set) int64 { return int64(min(set.GetMemorySize(), maxQueuedBytes)) }
