package replicator

import (
	"context"
	"sync"

	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/fanout"
	"github.com/replicatord/replicatord/replicator/feed"
)

// feedRunner runs the source half that a session has built. It outlives that session while
// the targets of other sessions use it.
//
//	stream -> feed -> group -> each subscriber's queue
type feedRunner struct {
	group         *fanout.Group
	description   fanout.Feed
	stream        *binlog.Stream
	feed          *feed.Feed
	discoverer    *feed.Discoverer
	poller        *feed.Poller
	sourceMonitor *sourceMonitor
}

// run returns once the group has no subscribers. It delays the stream until sessionBuilds have
// finished, because feeds that start at the same position can then be merged before they read anything.
func (r *feedRunner) run(sessionBuilds *barrier) {
	ctx := r.group.GetContext()
	var parts sync.WaitGroup
	for _, runPart := range []func(context.Context) error{r.discoverer.Run, r.poller.Run, r.sourceMonitor.run} {
		parts.Go(func() { r.group.Fail(runPart(ctx)) })
	}
	sessionBuilds.waitForSteps(ctx)
	err := r.stream.Run(func(events []binlog.Event) error { return r.feed.HandleEvents(ctx, events) })
	// The end of the stream cancels nothing, so the pipelines can apply what is queued.
	r.feed.Close()
	r.group.End(err)
	parts.Wait()
}

// selectServerID returns the server id for a stream that runs until ctx ends: configuredID, or else 0
// for a random one if another stream has it. Two readers with one id would disconnect each other.
func (s *sharedState) selectServerID(ctx context.Context, configuredID uint32) uint32 {
	owner := s.serverIDOwner.Load()
	isFree := owner == nil || (*owner).Err() != nil
	if isFree && !s.usesRandomServerID && s.serverIDOwner.CompareAndSwap(owner, &ctx) {
		return configuredID
	}
	return 0
}
