package fanout

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/replicator/pipeline"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// A full backlog may keep other subscribers idle for maxDelayFraction of the time, and maxDelayBurst more.
const (
	maxDelayFraction = 0.5
	maxDelayBurst    = 25 * time.Millisecond
)

// The causes of a detachment. The next session should start at once.
var (
	ErrBehind       = errors.New("the target is behind the others")
	ErrNeedsRecheck = errors.New("the target's tables must be compared with the source")
)

// SubscriberOptions connect a subscriber to the session of its target.
type SubscriberOptions struct {
	Queue         *change.Queue
	CancelSession context.CancelCauseFunc
	Log           *zap.Logger
	// Lag and LogWarning receive what is observed on the source.
	Lag        *pipeline.LagTracker
	LogWarning func(text string)
}

// Subscriber fills one pipeline's queue from the feed of its current group.
type Subscriber struct {
	SubscriberOptions
	hub     *Hub
	wakeups chan struct{}

	group *Group
	// translator is nil in the group that was created with the subscriber.
	translator *translator
	// transactionOffset is the subscriber's count of transactions minus its group's, modulo 2^64.
	transactionOffset uint64
	backlog           backlog
	delayBudget       clock.Budget
	// isForwarding is set while a set is between the backlog and the queue.
	isForwarding bool
	// closeCause is set once no set will be added to the backlog.
	closeCause error
}

func newSubscriber(group *Group, options SubscriberOptions) *Subscriber {
	return &Subscriber{
		SubscriberOptions: options,
		hub:               group.hub,
		wakeups:           make(chan struct{}, 1),
		group:             group,
		delayBudget:       clock.NewBudget(maxDelayFraction, maxDelayBurst),
	}
}

// Close removes the subscriber from its group.
func (s *Subscriber) Close() {
	s.hub.mutex.Lock()
	defer s.hub.mutex.Unlock()
	s.backlog = backlog{}
	s.group.removeSubscriber(s)
}

// GetCloseCause says why the queue was closed.
func (s *Subscriber) GetCloseCause() error {
	s.hub.mutex.Lock()
	defer s.hub.mutex.Unlock()
	return s.closeCause
}

// CountLogged returns the number of transactions that have been read from the binlog since the subscriber's start.
func (s *Subscriber) CountLogged() uint64 {
	s.hub.mutex.Lock()
	defer s.hub.mutex.Unlock()
	return s.group.feed.CountLogged() + s.transactionOffset
}

// RequestRecheck has the tables of space compared with the catalog. It does not block. On a shared feed
// it detaches the subscriber, whose stored state has the next session make the comparison.
//
// Invariant: a feed accepts a recheck only while it serves the requester alone.
// Counter-example: a recheck discards the sentinels, because the requester's resync repairs what they
// would show. Another target on the feed then misses an unlogged TRUNCATE.
// Test: TestRecheckDetachesFromASharedFeed.
func (s *Subscriber) RequestRecheck(space *mapping.Space, cause string) {
	s.hub.mutex.Lock()
	defer s.hub.mutex.Unlock()
	s.group.joining = nil
	if s.closeCause != nil || !slices.Contains(s.group.subscribers, s) {
		return
	}
	if !s.group.isExclusive() {
		s.detach(ErrNeedsRecheck)
		return
	}
	s.group.requestedRecheckCount++
	s.group.feed.RequestRecheck(space, cause)
}

// AddSample passes sample to the lag tracker, unless the subscriber has left group.
func (s *Subscriber) AddSample(group *Group, sample pipeline.Sample) {
	s.hub.mutex.Lock()
	defer s.hub.mutex.Unlock()
	if slices.Contains(group.subscribers, s) {
		s.Lag.AddSample(sample)
	}
}

func (s *Subscriber) isIdle() bool { return len(s.backlog.entries) == 0 && !s.isForwarding }

func (s *Subscriber) enqueueSet(shared *sharedSet) {
	s.backlog.pushEntry(backlogEntry{sharedSet: shared, translator: s.translator})
	sendSignal(s.wakeups)
}

// detach drops the backlog. The pipeline has then received a prefix of the sets, as after a lost connection.
func (s *Subscriber) detach(cause error) {
	s.backlog = backlog{}
	s.closeQueue(cause)
	s.group.removeSubscriber(s)
}

func (s *Subscriber) closeQueue(cause error) {
	s.closeCause = cause
	sendSignal(s.wakeups)
}

// forwardSets moves the backlog to the queue, until the queue is closed or ctx ends.
func (s *Subscriber) forwardSets(ctx context.Context) {
	for {
		entry, isClosed := s.takeEntry()
		switch {
		case entry.sharedSet != nil:
			if s.Queue.Push(ctx, s.copySet(entry)) != nil {
				return
			}
		case isClosed:
			s.Queue.Close()
			return
		default:
			select {
			case <-s.wakeups:
			case <-ctx.Done():
				return
			}
		}
	}
}

// takeEntry returns a zero entry if the backlog is empty.
func (s *Subscriber) takeEntry() (entry backlogEntry, isClosed bool) {
	s.hub.mutex.Lock()
	defer s.hub.mutex.Unlock()
	s.isForwarding = len(s.backlog.entries) > 0
	if s.isForwarding {
		entry = s.backlog.popEntry()
		sendSignal(s.group.dequeues)
	}
	return entry, s.closeCause != nil
}

// copySet returns the subscriber's own copy of the set in entry.
func (s *Subscriber) copySet(entry backlogEntry) *change.Set {
	defer entry.releaseReference()
	set := s.Queue.NewSet()
	if entry.translator == nil {
		set.AppendTranslated(entry.set, nil)
	} else {
		set.AppendTranslated(entry.set, entry.translator)
	}
	return set
}
