// Package feed is the source half of replication. It turns binlog events into change sets: it
// decodes rows, applies savepoints and XA outcomes, splits large transactions, and discovers tables.
// It knows no target.
package feed

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/value"
)

// Consumer receives a feed's sets, in order; see change.Queue. The feed never calls it concurrently.
type Consumer interface {
	// NewSet returns an empty set for the feed to fill.
	NewSet() *change.Set
	// Push takes ownership of set. It may block, which blocks the feed.
	Push(ctx context.Context, set *change.Set) error
	// Close means that no set follows.
	Close()
}

// Options are what a Feed starts from.
type Options struct {
	// Tracker holds the table versions at Position. The feed owns it from now on.
	Tracker  *schematracker.Tracker
	Position change.Position
	Metadata *value.ServerMetadata
	// LogsCascades is set if the source logs the rows that foreign key actions change.
	LogsCascades bool
	// SkipChangeCount is the number of changes of the first transaction that were applied before.
	SkipChangeCount int
	Queue           Consumer
}

// Feed converts one binlog stream. HandleEvents runs on the stream's goroutine, so a transaction
// crosses one queue on its way to the target.
type Feed struct {
	// mutex guards the other fields against a Discoverer.
	mutex    sync.Mutex
	tracker  *schematracker.Tracker
	decoders decoderCache
	builder  setBuilder
	prepared xaBuffer
	// position is the end of the last transaction.
	position change.Position
	// discoveries have been read, and wait for the stream to reach their high watermarks.
	discoveries []readDiscovery
	// discoveryRequests wakes the Discoverer.
	discoveryRequests chan struct{}
	// poll and pollRequests are the same for the Poller.
	poll         *readPoll
	pollRequests chan struct{}
	// eventTime is the time of the event that ends at position.
	eventTime uint32
	isClosed  bool
	// requestedPause is set without the mutex.
	requestedPause atomic.Pointer[Pause]
}

// New returns a feed at options.Position.
func New(options Options) *Feed {
	f := &Feed{
		tracker:           options.Tracker,
		decoders:          newDecoderCache(options),
		builder:           setBuilder{queue: options.Queue, set: options.Queue.NewSet()},
		prepared:          xaBuffer{transactions: map[string]*change.Buffer{}},
		position:          options.Position,
		discoveryRequests: make(chan struct{}, 1),
		pollRequests:      make(chan struct{}, 1),
	}
	f.builder.transaction.skipChangeCount = options.SkipChangeCount
	return f
}

// HandleEvents converts one block of events, and queues the transactions that ended in it.
// It blocks while the queue is full.
func (f *Feed) HandleEvents(ctx context.Context, events []binlog.Event) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for i := range events {
		if err := f.handleEvent(ctx, &events[i]); err != nil {
			return err
		}
	}
	return f.builder.publish(ctx)
}

// Close closes the queue, after the stream has ended.
func (f *Feed) Close() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.isClosed = true
	f.builder.queue.Close()
}

func (f *Feed) handleEvent(ctx context.Context, event *binlog.Event) error {
	if event.Kind.IsBoundary() {
		f.finishTransaction(event)
		return f.pauseIfRequested(ctx)
	}
	transaction := &f.builder.transaction
	transaction.isOpen = true
	switch event.Kind {
	case binlog.Rows:
		f.decoders.decode(event, &f.builder.set.Buffer)
		if f.builder.isFragmentDue() {
			f.builder.addFragment(f.takeEffects())
			return f.builder.publish(ctx)
		}
	case binlog.Statement:
		return f.tracker.AddStatement(&transaction.statements, event.Text, event.Query, f.position)
	case binlog.Savepoint:
		f.builder.setSavepoint(event.Text)
	case binlog.RollbackTo:
		f.builder.rollBackTo(event.Text)
		f.tracker.DiscardInsertedRows()
	case binlog.Gap:
		transaction.statements.GapReason = event.Text
	case binlog.Restart, binlog.Crash:
		f.tracker.HandleSourceRestart(event.Kind == binlog.Crash)
		f.tracker.RecordDowntime(int64(f.eventTime), int64(event.End.Time))
	}
	return nil
}

// finishTransaction adds a step for the transaction, according to how event ends it.
func (f *Feed) finishTransaction(event *binlog.Event) {
	builder := &f.builder
	transaction := &builder.transaction
	if transaction.hasFragments() {
		builder.finishFragments(event.Kind == binlog.Commit)
	}
	if event.Kind == binlog.Commit {
		f.tracker.CommitInsertedRows()
	} else {
		f.tracker.DiscardInsertedRows()
	}
	var effects []change.Effect
	switch event.Kind {
	case binlog.Prepare:
		effects = append(effects, f.prepareXA(event.Text))
	case binlog.CommitXA, binlog.RollbackXA:
		effects = append(effects, f.finishXA(event.Text, event.Kind == binlog.CommitXA))
	case binlog.Rollback:
		builder.undoChanges(0)
	}
	if transaction.needsResync {
		effects = append(effects, builder.buildResyncEffects()...)
	}
	if !transaction.statements.IsEmpty() {
		effects = append(effects, f.applyStatements()...)
	}
	builder.addTransaction(append(effects, f.takeEffects()...), &event.End)
	f.position = event.End.Position
	f.eventTime = event.End.Time
	if len(f.discoveries) > 0 || f.poll != nil {
		f.applyDiscoveries()
	}
}

func (f *Feed) applyStatements() []change.Effect {
	statements := &f.builder.transaction.statements
	f.tracker.ApplyStatements(statements)
	// The rows of CREATE OR REPLACE … SELECT were decoded for the table that it replaced.
	f.builder.deleteChanges(f.isOutdated)
	if statements.GapReason == "" {
		return nil
	}
	f.prepared.clear()
	return []change.Effect{change.XACleared{}}
}

// takeEffects returns the tracker's effects, and wakes the Discoverer and the Poller if they may have work.
func (f *Feed) takeEffects() []change.Effect {
	effects := f.tracker.TakeEffects()
	if slices.ContainsFunc(effects, mayNeedCatalog) {
		f.requestDiscovery()
		f.requestPoll()
	}
	return effects
}

func mayNeedCatalog(effect change.Effect) bool {
	_, isIdentity := effect.(change.IdentityUpdated)
	return !isIdentity
}

func (f *Feed) requestDiscovery() {
	select {
	case f.discoveryRequests <- struct{}{}:
	default:
	}
}

// isOutdated reports whether rowChange was decoded with a table version that has been replaced since.
func (f *Feed) isOutdated(rowChange change.Change) bool { return !f.tracker.IsCurrent(rowChange.Table) }
