package fanout

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/replicatord/replicatord/replicator/feed"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// starvationCheckInterval is the longest time between checks of the subscribers while a feed waits for them.
const starvationCheckInterval = 2 * time.Millisecond

var errNoSubscribers = errors.New("no target uses the feed")

// Feed describes the feed of a group.
type Feed struct {
	*feed.Feed
	// Fingerprint covers the source server, and all settings that affect the sets.
	Fingerprint string
	// Spaces are those to which the sets refer.
	Spaces []*mapping.Space
	// Start is where the stream starts.
	Start change.Boundary
	// MergeableFrom is the position from which the sets no longer depend on Start.
	MergeableFrom change.Position
	// CountLogged returns the number of transactions that the stream has read.
	CountLogged    func() uint64
	RequestRecheck func(space *mapping.Space, cause string)
}

func (f *Feed) isCompatible(other *Feed) bool {
	return f.Fingerprint == other.Fingerprint && slices.EqualFunc(f.Spaces, other.Spaces, (*mapping.Space).HasSameEncoding)
}

// Group is the feed.Consumer of one feed. It passes each set to all its subscribers.
type Group struct {
	hub    *Hub
	ctx    context.Context
	cancel context.CancelCauseFunc
	// initialQueue is the queue of the subscriber for which the feed was built.
	initialQueue *change.Queue
	pool         setPool
	// dequeues signals that a subscriber has taken a set from its backlog.
	dequeues chan struct{}

	feed        Feed
	subscribers []*Subscriber
	// joining collects the sets for the subscribers of another group, while that one catches up. It may be nil.
	joining *backlog
	// position, fileCreated and transactionCount describe the sets that were pushed.
	position         change.Position
	fileCreated      uint32
	transactionCount uint64
	// roundPosition and previousRoundPosition are the positions at the hub's last two rounds of merges.
	roundPosition, previousRoundPosition change.Position
	requestedRecheckCount                uint64
	isClosed                             bool
}

// NewGroup returns a group with one subscriber, which ends with session. The group continues until it has none.
func (h *Hub) NewGroup(session context.Context, options SubscriberOptions) (*Group, *Subscriber) {
	g := &Group{hub: h, initialQueue: options.Queue, pool: newSetPool(), dequeues: make(chan struct{}, 1)}
	g.ctx, g.cancel = context.WithCancelCause(context.WithoutCancel(session))
	subscriber := newSubscriber(g, options)
	g.subscribers = []*Subscriber{subscriber}
	context.AfterFunc(session, subscriber.Close)
	go subscriber.forwardSets(session)
	return g, subscriber
}

// GetContext returns the context for the feed and its connections.
func (g *Group) GetContext() context.Context { return g.ctx }

// Start makes the group eligible for merges. It must precede the first Push.
func (g *Group) Start(groupFeed Feed) {
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	g.feed = groupFeed
	g.position = groupFeed.Start.Position
	g.roundPosition = g.position
	g.fileCreated = groupFeed.Start.LogIdentity.FileCreated
	if !g.isClosed {
		g.hub.groups = append(g.hub.groups, g)
		sendSignal(g.hub.groupStarts)
	}
}

// ListSubscribers returns the current subscribers.
func (g *Group) ListSubscribers() []*Subscriber {
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	return slices.Clone(g.subscribers)
}

// NewSet implements feed.Consumer.
func (g *Group) NewSet() *change.Set {
	select {
	case set := <-g.pool:
		return set
	default:
		return g.initialQueue.NewSet()
	}
}

// Push implements feed.Consumer. It waits until the fastest subscriber has capacity.
func (g *Group) Push(_ context.Context, set *change.Set) error {
	if g.distributeSet(set) {
		return g.waitForCapacity()
	}
	return g.initialQueue.Push(g.ctx, set)
}

// distributeSet adds set to every backlog. It returns false instead if initialQueue can take set itself.
func (g *Group) distributeSet(set *change.Set) (isDistributed bool) {
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	g.recordProgress(set)
	if g.isExclusive() && g.subscribers[0].isIdle() {
		return false
	}
	shared := newSharedSet(set, g.pool)
	for _, subscriber := range g.subscribers {
		subscriber.enqueueSet(shared)
	}
	if g.joining != nil {
		g.joining.pushEntry(backlogEntry{sharedSet: shared})
		if g.joining.isFull() {
			g.joining = nil
		}
	}
	return true
}

// isExclusive reports whether the feed serves only the subscriber for which it was built.
func (g *Group) isExclusive() bool {
	return len(g.subscribers) == 1 && g.subscribers[0].translator == nil && g.joining == nil
}

func (g *Group) recordProgress(set *change.Set) {
	for i := range set.Steps {
		step := &set.Steps[i]
		if step.Kind != change.Transaction {
			continue
		}
		g.position = step.End.Position
		g.fileCreated = step.End.LogIdentity.FileCreated
		if step.End.GTID.Kind != change.NoGTID {
			g.transactionCount++
		}
	}
}

func (g *Group) waitForCapacity() error {
	var starvation time.Duration
	for {
		hasCapacity, isAnyStarved := g.checkCapacity(starvation)
		if hasCapacity {
			return nil
		}
		startedAt := time.Now()
		select {
		case <-g.dequeues:
		case <-time.After(starvationCheckInterval):
		case <-g.ctx.Done():
			return context.Cause(g.ctx)
		}
		starvation = 0
		if isAnyStarved {
			starvation = time.Since(startedAt)
		}
	}
}

// checkCapacity charges starvation, a time for which a subscriber had no set to apply, to those
// whose backlogs are full. It detaches each one that exceeds its budget.
//
// Invariant: no backlog grows once it is full, and a full one delays the other subscribers only within its budget.
// Test: TestSuspendedSubscriberIsDetached.
func (g *Group) checkCapacity(starvation time.Duration) (hasCapacity, isAnyStarved bool) {
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	isAnyFull := false
	for _, subscriber := range slices.Backward(g.subscribers) {
		if subscriber.backlog.isFull() && !subscriber.delayBudget.Spend(starvation) {
			subscriber.detach(ErrBehind)
			continue
		}
		isAnyFull = isAnyFull || subscriber.backlog.isFull()
		hasCapacity = hasCapacity || subscriber.backlog.isShort()
		isAnyStarved = isAnyStarved || subscriber.isIdle() && subscriber.Queue.IsEmpty()
	}
	return hasCapacity && !isAnyFull, isAnyStarved
}

// Close implements feed.Consumer. End must follow it.
func (g *Group) Close() {
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	g.markClosed()
}

func (g *Group) markClosed() {
	g.isClosed = true
	g.joining = nil
	g.hub.groups = slices.DeleteFunc(g.hub.groups, func(other *Group) bool { return other == g })
}

// End closes the queue of each subscriber with cause, after the sets in its backlog.
func (g *Group) End(cause error) {
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	for _, subscriber := range g.subscribers {
		subscriber.closeQueue(cause)
	}
}

// Fail ends the session of each subscriber with cause, at once.
func (g *Group) Fail(cause error) {
	g.Close()
	for _, subscriber := range g.ListSubscribers() {
		subscriber.CancelSession(cause)
	}
}

func (g *Group) removeSubscriber(subscriber *Subscriber) {
	// The copy keeps an iteration over the old slice valid.
	g.subscribers = slices.DeleteFunc(slices.Clone(g.subscribers), func(other *Subscriber) bool { return other == subscriber })
	sendSignal(g.dequeues)
	if len(g.subscribers) == 0 {
		g.markClosed()
		g.cancel(errNoSubscribers)
	}
}

func sendSignal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
