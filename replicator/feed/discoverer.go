package feed

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// discoveryRetryInterval is the time between attempts to discover tables that do not fit or cannot be read.
const discoveryRetryInterval = 2 * time.Second

// Catalog reads table definitions from the source.
type Catalog interface {
	// ReadTables fills in the results of discoveries, and returns a position after all the DDL
	// that they reflect. An error ends the feed.
	ReadTables(ctx context.Context, discoveries []*schematracker.Discovery) (highWatermark change.Position, err error)
}

// readDiscovery is a discovery with its result.
type readDiscovery struct {
	*schematracker.Discovery
	highWatermark change.Position
}

// Discoverer reads the catalog for a feed, beside the stream.
type Discoverer struct {
	feed    *Feed
	catalog Catalog

	// mutex guards rechecks. The feed's own is held while the queue is full, so a pipeline must not wait for it.
	mutex    sync.Mutex
	rechecks []recheckRequest
}

type recheckRequest struct {
	space *mapping.Space
	cause string
}

// NewDiscoverer returns a discoverer that does nothing until Run.
func NewDiscoverer(feed *Feed, catalog Catalog) *Discoverer {
	return &Discoverer{feed: feed, catalog: catalog}
}

// RequestRecheck has every table of space compared with the catalog. It does not block.
func (d *Discoverer) RequestRecheck(space *mapping.Space, cause string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.rechecks = append(d.rechecks, recheckRequest{space: space, cause: cause})
	d.feed.requestDiscovery()
}

func (d *Discoverer) takeRechecks() []recheckRequest {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	rechecks := d.rechecks
	d.rechecks = nil
	return rechecks
}

// Run performs the discoveries that the feed needs, until ctx ends.
func (d *Discoverer) Run(ctx context.Context) error {
	ticker := time.NewTicker(discoveryRetryInterval)
	defer ticker.Stop()
	isRetry := false
	for {
		if err := d.discover(ctx, isRetry); err != nil {
			return err
		}
		select {
		case <-d.feed.discoveryRequests:
			isRetry = false
		case <-ticker.C:
			isRetry = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (d *Discoverer) discover(ctx context.Context, isRetry bool) error {
	var started []*schematracker.Discovery
	err := d.feed.updateTracker(ctx, func(tracker *schematracker.Tracker) {
		for _, request := range d.takeRechecks() {
			tracker.AcceptRecheck(request.space, request.cause)
		}
		started = tracker.StartDiscoveries(isRetry)
	})
	if err != nil || started == nil {
		return err
	}
	highWatermark, err := d.catalog.ReadTables(ctx, started)
	if err != nil {
		return err
	}
	return d.feed.updateTracker(ctx, func(*schematracker.Tracker) {
		for _, discovery := range started {
			d.feed.discoveries = append(d.feed.discoveries, readDiscovery{Discovery: discovery, highWatermark: highWatermark})
		}
	})
}

// AddDiscoveryResult supplies tables of space that were read after the feed's start position and
// before highWatermark, so that they are not read again. It must be called before the stream starts.
func (f *Feed) AddDiscoveryResult(space *mapping.Space, tables []*mapping.BoundTable, highWatermark change.Position) {
	if discovery := f.tracker.StartDiscovery(space, false); discovery != nil {
		discovery.Result.Tables = tables
		f.discoveries = append(f.discoveries, readDiscovery{Discovery: discovery, highWatermark: highWatermark})
	}
}

// updateTracker runs update under the mutex. Between transactions it publishes the effects at
// once; otherwise they are published with the open transaction.
func (f *Feed) updateTracker(ctx context.Context, update func(*schematracker.Tracker)) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	update(f.tracker)
	if f.isClosed || f.builder.transaction.isOpen || f.builder.transaction.hasFragments() {
		return nil
	}
	f.applyDiscoveries()
	if err := f.pauseIfRequested(ctx); err != nil {
		return err
	}
	return f.builder.publish(ctx)
}

// applyDiscoveries applies the discoveries and the poll whose high watermarks the stream has reached.
// It must not run inside a transaction, whose earlier rows would have been skipped.
func (f *Feed) applyDiscoveries() {
	f.discoveries = slices.DeleteFunc(f.discoveries, func(read readDiscovery) bool {
		isReached := f.position.IsAtOrAfter(read.highWatermark)
		if isReached {
			f.tracker.ApplyDiscovery(read.Discovery)
		}
		return isReached
	})
	f.applyPoll()
	if effects := f.takeEffects(); effects != nil {
		f.builder.addStep(change.Notification, effects)
	}
}
