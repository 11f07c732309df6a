package fanout

import (
	"cmp"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/replicator/feed"
	"github.com/replicatord/replicatord/schema/change"
)

const (
	// pauseTimeout is how long a feed may take to reach the end of a transaction. It bounds the follower's pause.
	pauseTimeout = 20 * time.Millisecond
	// catchUpTimeout is how long the follower may take to reach the leader's position.
	catchUpTimeout = 2 * time.Second

	failureTimeout      = "a feed has not reached the position in time"
	failureStateChanged = "a feed has ended, moved too far ahead or been asked for a recheck"
)

// mergePoint is the state of a group at the position of a merge.
type mergePoint struct {
	feed.State
	fileCreated      uint32
	transactionCount uint64
	// joining is the leader's backlog of the sets after the position.
	joining *backlog
}

// mergeGroup moves the subscribers of follower to leader and returns "", or else returns the reason for the failure.
// The leader never waits for the follower: it records its state at some position, and keeps its
// later sets until the follower has reached that position too.
//
// Invariant: a subscriber changes feeds only at a position where both have equivalent states, after
// all of the old feed's sets up to it, and before all of the new feed's sets after it.
// Tests: those of this package; docs/architecture.md has the argument.
func mergeGroup(follower, leader *Group) (failureReason string) {
	pause := follower.feed.PauseAt(follower.ctx, follower.feed.MergeableFrom, pauseTimeout)
	if pause == nil {
		return failureTimeout
	}
	var point *mergePoint
	failureReason = pause.Tables.FindPendingWork()
	if failureReason == "" {
		point, failureReason = leader.openMergePoint(pause.Position)
	}
	if failureReason != "" {
		pause.Resume()
		return failureReason
	}
	defer leader.closeMergePoint()
	pause = pause.ResumeUntil(point.Position, catchUpTimeout)
	if pause == nil {
		return failureTimeout
	}
	defer pause.Resume()
	if failureReason := findDifference(&pause.State, &point.State); failureReason != "" {
		return failureReason
	}
	return follower.moveSubscribers(&pause.State, leader, point)
}

// openMergePoint records the group's state at or after earliest, and starts to collect its later sets.
func (g *Group) openMergePoint(earliest change.Position) (point *mergePoint, failureReason string) {
	if !earliest.IsAtOrAfter(g.feed.MergeableFrom) {
		earliest = g.feed.MergeableFrom
	}
	pause := g.feed.PauseAt(g.ctx, earliest, pauseTimeout)
	if pause == nil {
		return nil, failureTimeout
	}
	defer pause.Resume()
	if failureReason := pause.Tables.FindPendingWork(); failureReason != "" {
		return nil, failureReason
	}
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	if !g.canMerge(&pause.State) {
		return nil, failureStateChanged
	}
	g.joining = new(backlog)
	return &mergePoint{State: pause.State, fileCreated: g.fileCreated, transactionCount: g.transactionCount, joining: g.joining}, ""
}

func (g *Group) closeMergePoint() {
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	g.joining = nil
}

// canMerge reports whether the group is running, and state reflects every recheck that was requested from it.
func (g *Group) canMerge(state *feed.State) bool {
	var acceptedCount uint64
	for i := range state.Tables {
		acceptedCount += state.Tables[i].RecheckCount
	}
	return !g.isClosed && acceptedCount == g.requestedRecheckCount
}

// findDifference says why the feed of leader cannot replace that of follower, or returns "".
func findDifference(follower, leader *feed.State) string {
	if follower.Position != leader.Position {
		return "the feeds have no common position"
	}
	// An XA COMMIT is also applied correctly without the buffered rows, but may then cost a scan.
	if slices.ContainsFunc(follower.BufferedXIDs, func(xid string) bool { return !slices.Contains(leader.BufferedXIDs, xid) }) {
		return "only one feed has the rows of a prepared XA transaction"
	}
	return cmp.Or(follower.Tables.FindPendingWork(), follower.Tables.FindDifference(leader.Tables))
}

// moveSubscribers completes a merge. The group's feed is paused in state.
func (g *Group) moveSubscribers(state *feed.State, leader *Group, point *mergePoint) (failureReason string) {
	g.hub.mutex.Lock()
	defer g.hub.mutex.Unlock()
	if !g.canMerge(state) || leader.joining != point.joining {
		return failureStateChanged
	}
	if g.fileCreated != point.fileCreated {
		return "the feeds read different binlogs with the same name"
	}
	removals, additions := listRemovals(state), listAdditions(&point.State)
	for _, subscriber := range g.subscribers {
		subscriber.enqueueSet(newNotification(removals))
		subscriber.translator = newTranslator(subscriber.translator, state.Tables, point.Tables)
		subscriber.enqueueSet(newNotification(additions))
		for _, entry := range point.joining.entries {
			subscriber.enqueueSet(entry.sharedSet)
		}
		subscriber.transactionOffset += g.transactionCount - point.transactionCount
		subscriber.group = leader
		leader.subscribers = append(leader.subscribers, subscriber)
		g.removeSubscriber(subscriber)
		subscriber.Log.Info("sharing the binlog connection of another target", zap.Stringer("position", point.Position))
	}
	return ""
}

// listRemovals returns the effects that remove the shadow tables of state, which the leader may not track.
func listRemovals(state *feed.State) (effects []change.Effect) {
	for _, space := range state.Tables {
		for i := range space.ShadowTables {
			effects = append(effects, change.TableRemoved{Space: space.Space, ID: space.ShadowTables[i].ID})
		}
	}
	return effects
}

// listAdditions returns the effects that store the identities and shadow tables of state, which its feed maintains.
func listAdditions(state *feed.State) (effects []change.Effect) {
	for _, space := range state.Tables {
		for i := range space.Tables {
			table := &space.Tables[i]
			effects = append(effects, change.IdentityUpdated{Space: space.Space, ID: table.ID, Identity: table.Identity})
		}
		for i := range space.ShadowTables {
			table := &space.ShadowTables[i]
			effects = append(effects, change.TableUpdated{Space: space.Space, State: table.TableState, Bound: table.Bound})
		}
	}
	return effects
}

func newNotification(effects []change.Effect) *sharedSet {
	return newSharedSet(&change.Set{Steps: []change.Step{{Kind: change.Notification, Effects: effects}}}, nil)
}
