package feed

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/schema/change"
)

// State is all that determines a feed's further sets, besides the events.
type State struct {
	Position change.Position
	Tables   schematracker.Summary
	// BufferedXIDs are the prepared transactions whose changes the feed holds.
	BufferedXIDs []string
}

// Pause holds a feed between two transactions, with all earlier sets pushed to its consumer.
type Pause struct {
	State

	feed     *Feed
	earliest change.Position
	started  chan struct{}
	resumed  chan struct{}
}

// PauseAt pauses the feed at its first position between transactions that is at or after earliest.
// It returns nil after timeout. ctx must be that of HandleEvents. At most one pause may exist at a time.
func (f *Feed) PauseAt(ctx context.Context, earliest change.Position, timeout time.Duration) *Pause {
	pause := f.requestPause(earliest)
	// No event arrives on an idle stream. An error ends the feed's other goroutines too.
	go func() { _ = f.updateTracker(ctx, func(*schematracker.Tracker) {}) }()
	return pause.waitUntilStarted(timeout)
}

// Resume ends the pause.
func (p *Pause) Resume() { close(p.resumed) }

// ResumeUntil ends the pause, and returns the next one as PauseAt does. The feed cannot pass earliest in between.
func (p *Pause) ResumeUntil(earliest change.Position, timeout time.Duration) *Pause {
	if p.Position.IsAtOrAfter(earliest) {
		return p
	}
	next := p.feed.requestPause(earliest)
	p.Resume()
	return next.waitUntilStarted(timeout)
}

func (f *Feed) requestPause(earliest change.Position) *Pause {
	pause := &Pause{feed: f, earliest: earliest, started: make(chan struct{}), resumed: make(chan struct{})}
	f.requestedPause.Store(pause)
	return pause
}

func (p *Pause) waitUntilStarted(timeout time.Duration) *Pause {
	select {
	case <-p.started:
	case <-time.After(timeout):
		if p.feed.requestedPause.CompareAndSwap(p, nil) {
			return nil
		}
		<-p.started
	}
	return p
}

// pauseIfRequested must be called between two transactions.
func (f *Feed) pauseIfRequested(ctx context.Context) error {
	pause := f.requestedPause.Load()
	if pause == nil || !f.position.IsAtOrAfter(pause.earliest) {
		return nil
	}
	if effects := f.takeEffects(); effects != nil {
		f.builder.addStep(change.Notification, effects)
	}
	if err := f.builder.publish(ctx); err != nil {
		return err
	}
	if f.requestedPause.CompareAndSwap(pause, nil) {
		pause.State = State{Position: f.position, Tables: f.tracker.Summarize(), BufferedXIDs: slices.Collect(maps.Keys(f.prepared.transactions))}
		close(pause.started)
		<-pause.resumed
	}
	return nil
}
