package fanout

import (
	"sync/atomic"
	"unsafe"

	"github.com/replicatord/replicatord/schema/change"
)

const (
	// maxBacklogBytes bounds a backlog. Those of one group hold the same sets, so it also bounds their total.
	maxBacklogBytes = 16 << 20
	// A feed continues while any backlog has at most shortBacklogSets.
	shortBacklogSets = 4
	// A group keeps up to maxPooledSets of at most maxPooledBytes for reuse.
	maxPooledSets  = 8
	maxPooledBytes = 1 << 20
	// setOverhead is the approximate size of an empty set in a backlog.
	setOverhead = 256
)

// setPool holds empty sets.
type setPool chan *change.Set

func newSetPool() setPool { return make(setPool, maxPooledSets) }

// sharedSet is a set that several backlogs hold. Each subscriber copies it.
type sharedSet struct {
	set       *change.Set
	byteCount int
	pool      setPool
	// referenceCount never reaches zero if a backlog is dropped, which leaves the set to the garbage collector.
	referenceCount atomic.Int32
}

func newSharedSet(set *change.Set, pool setPool) *sharedSet {
	byteCount := setOverhead + cap(set.Arena) + cap(set.Changes)*int(unsafe.Sizeof(change.Change{})) + cap(set.Steps)*int(unsafe.Sizeof(change.Step{}))
	return &sharedSet{set: set, byteCount: byteCount, pool: pool}
}

func (s *sharedSet) releaseReference() {
	if s.referenceCount.Add(-1) > 0 || s.byteCount > maxPooledBytes {
		return
	}
	s.set.Reset()
	s.set.Steps = s.set.Steps[:0]
	select {
	case s.pool <- s.set:
	default:
	}
}

// backlogEntry is a set with the translator, which may be nil, from the feed that made it.
type backlogEntry struct {
	*sharedSet
	translator *translator
}

// backlog holds the sets that a subscriber has yet to put in its queue.
type backlog struct {
	entries   []backlogEntry
	byteCount int
}

func (b *backlog) pushEntry(entry backlogEntry) {
	entry.referenceCount.Add(1)
	b.entries = append(b.entries, entry)
	b.byteCount += entry.byteCount
}

func (b *backlog) popEntry() backlogEntry {
	entry := b.entries[0]
	b.entries[0] = backlogEntry{}
	b.entries = b.entries[1:]
	b.byteCount -= entry.byteCount
	return entry
}

// isFull is false for a single set of any size.
func (b *backlog) isFull() bool { return b.byteCount > maxBacklogBytes && len(b.entries) > 1 }

func (b *backlog) isShort() bool { return len(b.entries) <= shortBacklogSets }
