package feed

import (
	"context"
	"time"

	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/schema/change"
)

const (
	// All tables are polled at pollIntervalFactor times the duration of such a poll, within these limits.
	minPollInterval    = 3 * time.Second
	maxPollInterval    = 8 * time.Second
	pollIntervalFactor = 30
	// confirmationInterval is the time between polls of the tables that seem to be changing.
	confirmationInterval = time.Second
)

// IdentityReader reads the identities of tables from the source.
type IdentityReader interface {
	// ReadIdentities fills in the results of poll, and returns a position after all the logged
	// changes that they reflect. An error ends the feed.
	ReadIdentities(ctx context.Context, poll *schematracker.Poll) (highWatermark change.Position, err error)
}

// readPoll is a poll with its results.
type readPoll struct {
	*schematracker.Poll
	highWatermark change.Position
}

// Poller polls the source for the changes to tables that the binlog lacks, beside the stream.
type Poller struct {
	feed   *Feed
	reader IdentityReader
	// The next polls of the two wider scopes are due at these times.
	nextFullPollAt, nextConfirmationAt time.Time
}

// NewPoller returns a poller that does nothing until Run.
func NewPoller(feed *Feed, reader IdentityReader) *Poller {
	return &Poller{feed: feed, reader: reader}
}

// Run polls until ctx ends.
func (p *Poller) Run(ctx context.Context) error {
	ticker := time.NewTicker(confirmationInterval / 4)
	defer ticker.Stop()
	for {
		if err := p.pollTables(ctx); err != nil {
			return err
		}
		select {
		case <-p.feed.pollRequests:
		case <-ticker.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (p *Poller) selectScope(now time.Time) schematracker.PollScope {
	switch {
	case now.Before(p.nextConfirmationAt):
		return schematracker.NewTables
	case now.Before(p.nextFullPollAt):
		return schematracker.ChangingTables
	default:
		return schematracker.AllTables
	}
}

func (p *Poller) pollTables(ctx context.Context) error {
	scope := p.selectScope(time.Now())
	var poll *schematracker.Poll
	err := p.feed.updateTracker(ctx, func(tracker *schematracker.Tracker) { poll = tracker.StartPoll(scope) })
	if err != nil || poll == nil {
		return err
	}
	startedAt := time.Now()
	highWatermark, err := p.reader.ReadIdentities(ctx, poll)
	if err != nil {
		return err
	}
	if scope >= schematracker.ChangingTables {
		p.nextConfirmationAt = time.Now().Add(confirmationInterval)
	}
	if scope == schematracker.AllTables {
		p.nextFullPollAt = time.Now().Add(min(max(pollIntervalFactor*time.Since(startedAt), minPollInterval), maxPollInterval))
	}
	return p.feed.updateTracker(ctx, func(*schematracker.Tracker) {
		p.feed.poll = &readPoll{Poll: poll, highWatermark: highWatermark}
	})
}

// applyPoll applies the poll that has been read, if the stream has reached its high watermark.
func (f *Feed) applyPoll() {
	if f.poll != nil && f.position.IsAtOrAfter(f.poll.highWatermark) {
		f.tracker.ApplyPoll(f.poll.Poll)
		f.poll = nil
		f.requestPoll()
	}
}

func (f *Feed) requestPoll() {
	select {
	case f.pollRequests <- struct{}{}:
	default:
	}
}
