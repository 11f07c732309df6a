// Package pipeline is the target half of replication. It writes change sets from a feed and
// chunks from scans to one target, in batches that also store the checkpoint and the resync state.
package pipeline

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/cluster"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

const (
	// A set of minBacklogSteps transactions shows that the stream has a backlog.
	minBacklogSteps = 100
	// backlogSendInterval is how long a batch that is not full accumulates during a backlog, where
	// fewer batches save more time than the delay costs.
	backlogSendInterval = 5 * time.Millisecond
)

// ChunkReader reads chunks from the source; see snapshot.Member.
type ChunkReader interface {
	ReadChunk(ctx context.Context, request *snapshot.Request) error
	SetScheduled(space *mapping.Space, isScheduled bool)
}

// Cursor tracks the end of the last transaction that the pipeline has passed; see binlog.Cursor.
type Cursor interface {
	Advance(end *change.Boundary)
	GetPosition() change.Position
	GetEventTime() uint32
	GetLowWatermark() source.LowWatermark
	GetCheckpoint() state.Checkpoint
}

// Options are the dependencies of a Pipeline.
type Options struct {
	Config  *config.Config
	Log     *zap.Logger
	Monitor *Monitor
	Writer  sink.Writer
	Reader  ChunkReader
	// CutoffReader is used only if a space has a time window.
	CutoffReader CutoffReader
	// Cursor is at the position where the feed starts. The pipeline advances it.
	Cursor      Cursor
	CrashSafety CrashSafety
	// RequestRecheck asks the feed to compare a space's tables with the catalog. It must not block.
	RequestRecheck func(space *mapping.Space, cause string)
	// ReloadConfig reports whether the configuration file has changed, which ends the session.
	ReloadConfig func() bool
	Cascades     CascadeOptions
	// Verification must meter the reads of Reader. It is used only if Config enables verification.
	Verification *VerificationGroup
	// ConfigFingerprint is that of the configuration file, which some requests must have.
	ConfigFingerprint string
	// Storage is set if any space is sharded.
	Storage *cluster.Storage
}

// CrashSafety says where in the binlog the source's settings keep its tables and binlog consistent after a crash.
type CrashSafety struct {
	IsSafe bool
	// SafeFrom follows the events that were logged under earlier settings. A crash reverts a SET GLOBAL.
	SafeFrom change.Position
}

// IsSafeAt reports whether a crash that follows position loses nothing.
func (c CrashSafety) IsSafeAt(position change.Position) bool {
	return c.IsSafe && position.IsAtOrAfter(c.SafeFrom)
}

// Pipeline writes to one target until something fails.
type Pipeline struct {
	// mutex guards the other fields. Run releases it only while it waits for an event.
	mutex     sync.Mutex
	options   Options
	batch     *batchWriter
	spaces    *spaceList
	scheduler *scanScheduler
	expiry    expiryScheduler
	views     viewScheduler
	prepared  preparedSet
	buckets   bucketMover

	requests requestHandler
	wakeup   *wakeupTimer
	// appliedChangeCount counts the changes of an unfinished large transaction that the batches hold.
	appliedChangeCount int
	decoderFingerprint string
	// hasBacklog is set if the open batch has a large set.
	hasBacklog bool
	// uncountedTransactions is the number of the current set's transactions so far that changed a row.
	uncountedTransactions uint64
}

// Run applies the sets in queue until it closes, and returns nil once they are acknowledged.
func (p *Pipeline) Run(ctx context.Context, queue *change.Queue, heartbeatReplies <-chan sink.HeartbeatReply) error {
	// The mutex stays locked on return, which ends the bypass.
	p.mutex.Lock()
	bypassEvents := p.startBypass(queue)
	go p.expiry.pollCutoffs(ctx)
	go p.buckets.watchBuckets(ctx)
	for {
		err := p.runPendingWork(ctx)
		if err != nil {
			return err
		}
		ackChannel := p.batch.getAckChannel()
		p.mutex.Unlock()
		select {
		case set, isOpen := <-queue.GetSets():
			p.mutex.Lock()
			if !isOpen {
				// What was read is kept, so that an unstable connection still makes progress.
				return p.drain(ctx)
			}
			err = p.applySet(ctx, set)
			queue.Release(set)
		case <-bypassEvents:
			p.mutex.Lock()
		case <-ackChannel:
			p.mutex.Lock()
			err = p.awaitAck(ctx)
		case event := <-p.scheduler.events:
			p.mutex.Lock()
			p.scheduler.handleEvent(event)
		case sample := <-p.expiry.samples:
			p.mutex.Lock()
			err = p.expiry.applySample(sample)
		case err = <-p.buckets.changes:
			p.mutex.Lock()
			p.buckets.mustSend = true
		case <-p.buckets.getWakeups():
			p.mutex.Lock()
			p.buckets.mayHaveWork = true
		case reply := <-heartbeatReplies:
			p.mutex.Lock()
			p.buckets.storeClusterError()
			err = p.handleHeartbeatReply(ctx, &reply)
		case <-p.wakeup.timer.C:
			p.mutex.Lock()
			p.wakeup.deadline = time.Time{}
		case <-ctx.Done():
			p.mutex.Lock()
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// runPendingWork does everything that needs no event. Outside a backlog, a batch is sent
// as soon as the target has capacity, and takes whatever has accumulated until then.
func (p *Pipeline) runPendingWork(ctx context.Context) error {
	for {
		if p.appliedChangeCount == 0 && p.buckets.addCommands() {
			if err := p.send(ctx); err != nil {
				return err
			}
		}
		if err := p.scheduler.writeChunks(); err != nil {
			return err
		}
		if err := p.updateIndexes(ctx); err != nil {
			return err
		}
		if err := p.checkCascadePlan(ctx); err != nil {
			return err
		}
		if err := p.checkViewPlans(ctx); err != nil {
			return err
		}
		p.scheduler.expandPrefixes()
		p.expiry.expireTuples()
		p.views.scheduleWork()
		p.scheduler.verifier.scheduleStep()
		// The window of a read that started between two fragments would lack the earlier ones.
		if p.appliedChangeCount == 0 {
			p.scheduler.startRead(ctx)
		}
		if !p.shouldSend() {
			return nil
		}
		if err := p.send(ctx); err != nil {
			return err
		}
	}
}

func (p *Pipeline) shouldSend() bool {
	switch {
	case !p.batch.shouldFlush():
		return false
	case p.hasBacklog && !p.batch.isFull() && !p.wakeup.checkDeadline(p.batch.sentAt.Add(backlogSendInterval)):
		return false
	case p.batch.GetOperationCount() > 0 || len(p.spaces.dirty) > 0:
		return true
	case p.options.Cursor.GetPosition() == p.batch.sentPosition:
		return false
	}
	// Past unmapped traffic, the checkpoint advances only at intervals.
	return p.wakeup.checkDeadline(p.batch.sentAt.Add(p.options.Config.Tarantool.SyncRetry))
}

// applySet adds a set's steps to the batch.
//
// Invariant: a batch ends between two steps or inside a Fragment, so a transaction's changes
// and effects commit together with the checkpoint that follows it.
// Test: TestBatchesEndBetweenTransactions.
func (p *Pipeline) applySet(ctx context.Context, set *change.Set) error {
	remaining := set.Changes
	for i := range set.Steps {
		step := &set.Steps[i]
		changes := remaining[:step.ChangeCount]
		remaining = remaining[step.ChangeCount:]
		p.applyEffects(step.Effects)
		switch step.Kind {
		case change.Fragment:
			if err := p.applyFragment(ctx, changes); err != nil {
				return err
			}
		case change.Transaction:
			p.applyTransaction(changes, &step.End)
		}
		// A later cascade under an outdated plan would cost a resync.
		if step.Kind == change.Transaction && len(step.Effects) > 0 {
			if err := p.checkCascadePlan(ctx); err != nil {
				return err
			}
		}
		if err := p.sendIfFull(ctx); err != nil {
			return err
		}
	}
	p.hasBacklog = p.hasBacklog || len(set.Steps) >= minBacklogSteps
	p.updateCounters(set)
	return nil
}

// updateCounters must follow each applied set.
func (p *Pipeline) updateCounters(set *change.Set) {
	p.options.Monitor.Counters.Transactions.Add(p.uncountedTransactions)
	p.options.Monitor.Counters.Rows.Add(uint64(len(set.Changes)))
	p.uncountedTransactions = 0
}

func (p *Pipeline) applyTransaction(changes []change.Change, end *change.Boundary) {
	if len(changes) > 0 || p.appliedChangeCount > 0 {
		p.uncountedTransactions++
	}
	for i := range changes {
		p.spaces.getOwner(&changes[i]).applyChange(&changes[i])
	}
	if p.appliedChangeCount > 0 {
		p.appliedChangeCount = 0
		for _, space := range p.spaces.all {
			space.setPartialTransaction(false)
		}
	}
	p.options.Cursor.Advance(end)
}

// applyFragment writes a part of a large transaction, whose spaces are not ready until it ends.
func (p *Pipeline) applyFragment(ctx context.Context, changes []change.Change) error {
	for i := range changes {
		space := p.spaces.getOwner(&changes[i])
		space.setPartialTransaction(true)
		space.applyChange(&changes[i])
		p.appliedChangeCount++
		if err := p.sendIfFull(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline) sendIfFull(ctx context.Context) error {
	if !p.batch.isFull() {
		return nil
	}
	return p.send(ctx)
}

// send waits for capacity, and sends the batch with the checkpoint and the state of the dirty spaces.
func (p *Pipeline) send(ctx context.Context) error {
	for !p.batch.hasCapacity() {
		if err := p.awaitAck(ctx); err != nil {
			return err
		}
	}
	p.sendWith(p.options.Writer.Send)
	return nil
}

func (p *Pipeline) sendWith(sendBatch sendFunc) {
	p.hasBacklog = false
	p.buckets.mustSend = false
	p.scheduler.announceJobs()
	hasStateChange := p.spaces.persistDirty()
	checkpoint := p.options.Cursor.GetCheckpoint()
	checkpoint.AppliedChangeCount = p.appliedChangeCount
	checkpoint.IsCrashUnsafe = !p.options.CrashSafety.IsSafeAt(checkpoint.Position)
	if p.appliedChangeCount > 0 {
		checkpoint.DecoderFingerprint = p.decoderFingerprint
	}
	p.batch.send(sendBatch, checkpoint, p.options.Cursor.GetEventTime(), hasStateChange)
}

// awaitAck waits for the oldest batch in flight, and tracks the records that the applier stored with it.
func (p *Pipeline) awaitAck(ctx context.Context) error {
	events, err := p.batch.awaitAck(ctx)
	for _, event := range events {
		space := p.spaces.findByID(event.Space)
		switch {
		case event.Kind == sink.KindBuckets:
			err = errors.Join(err, p.buckets.recordReport(event.Key))
		case space == nil:
		case event.Kind == sink.KindPendingKey:
			space.trackPendingKey(event.Key)
		case event.Kind == sink.KindDeferredWrite:
			space.delayReads()
		case event.Kind == sink.KindPendingPrefix:
			space.trackPrefixes(event.Key == sink.PrefixesBlocked)
		case event.Kind == sink.KindExpiry:
			space.handleExpiryEvent(event.Key)
		case event.Kind == sink.KindPendingFanOut:
			space.trackFanOuts()
		case event.Kind == sink.KindViewPage:
			err = errors.Join(err, p.views.recordPage(space, event.Key))
		case event.Kind == sink.KindOutdatedIndex:
			space.hasOutdatedIndex = true
			p.spaces.withUncheckedIndexes = append(p.spaces.withUncheckedIndexes, space)
		case event.Kind == sink.KindOrphanCheck:
			p.scheduler.verifier.handleOrphanCheck(space, sink.OrphanCheckResult(event.Key))
		case differenceByKind[event.Kind] != "":
			p.scheduler.verifier.recordRepair(space, event)
		case event.Kind == sink.KindRejectedRow:
			space.rejectedKeys[event.Key] = true
		default:
			p.options.Monitor.requestHeartbeat()
		}
	}
	return err
}

// drain returns once everything so far is acknowledged.
func (p *Pipeline) drain(ctx context.Context) error {
	err := p.send(ctx)
	for err == nil && len(p.batch.inFlight) > 0 {
		err = p.awaitAck(ctx)
	}
	return err
}
