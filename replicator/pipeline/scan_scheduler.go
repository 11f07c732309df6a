package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/sink"
)

const (
	// minScanInterval is the least time between rate-limited jobs.
	minScanInterval = time.Second
	// maxSlowPathRows bounds a chunk whose rows may each call a function or make a key pending.
	maxSlowPathRows = 500
)

// scanScheduler runs the reads that the spaces need, in turns, up to scan.connections at a time.
//
// Invariant: chunks are written in the order in which their reads started, in whatever order they complete.
// Counter-example: a key is invalidated during a range read, and its own read is written first.
// The range's older row then overwrites it, because a window does not record key invalidations.
// Test: TestConcurrentReadsAreWrittenInTheirStartOrder.
type scanScheduler struct {
	options  *Options
	batch    *batchWriter
	spaces   *spaceList
	wakeup   *wakeupTimer
	verifier *verificationScheduler

	// waiting has the reads that can be written, and running the later ones, from the first that has not completed.
	waiting, running []*chunkRead
	events           chan readEvent
	// hasWaitingReads is for the goroutines of the running reads.
	hasWaitingReads atomic.Bool

	freeBuffers     []*chunkBuffer
	lastReadID      resync.ReadID
	roundRobinIndex int
}

// scanRuntime is what the scheduler remembers about one space between chunks. It is not stored.
type scanRuntime struct {
	// generation increases whenever the reads in progress become invalid.
	generation uint64
	// readAheadJob is the current job as of the last chunk that was read, but not yet written.
	readAheadJob *resync.Job
	// barrierSequence is the batch that must be acknowledged before the job reads the space's tuples.
	barrierSequence uint64
	// No read starts before retryAt, and no rate-limited job before nextScanAt.
	retryAt, nextScanAt time.Time
	rejectedRetryAt     time.Time
	// preferPendingKeys alternates between the pending keys and the job.
	preferPendingKeys bool
	sizers            snapshot.ChunkSizers
	orphanKeys        resync.OrphanKeys
	progress          resync.Progress
	lastDuration      time.Duration
	// failureCount counts consecutive failed reads.
	failureCount int
}

// chunkRead is one read of the source, from its start until its chunk is written.
type chunkRead struct {
	snapshot.Request
	id         resync.ReadID
	space      *space
	generation uint64
	buffer     *chunkBuffer
	// phase is the job's before the read. It is Pending for a read of keys.
	phase resync.Phase
	// firstMissedSequence is the first batch whose changes the read may not have seen.
	firstMissedSequence uint64
	err                 error
	writtenCount        int
	// orphans lists the tuples that a verification has found no row for.
	orphans []sink.Orphan

	isCompleted bool
	// predictedJob is the job from which later reads may continue before this one has completed.
	predictedJob *resync.Job
	// isSuperseded is set if the read continues from a prediction that was wrong.
	isSuperseded bool
}

// readEvent is a prediction of a running read, or with no predictedJob its completion.
type readEvent struct {
	read         *chunkRead
	predictedJob *resync.Job
}

func newScanScheduler(options *Options, batch *batchWriter, spaces *spaceList, wakeup *wakeupTimer) *scanScheduler {
	// Each running read sends at most two events, so none blocks after the pipeline has ended.
	events := make(chan readEvent, 2*options.Config.Scan.GetConnectionCount())
	verifier := &verificationScheduler{options: options, batch: batch, spaces: spaces, wakeup: wakeup}
	return &scanScheduler{options: options, batch: batch, spaces: spaces, wakeup: wakeup, verifier: verifier, events: events}
}

type chunkBuffer struct {
	chunk  snapshot.Chunk
	window snapshot.Window
}

func (r *chunkRead) isInvalidated() bool {
	return r.generation != r.space.scan.generation || r.buffer.window.HasOverflowed
}

// isJobReadOf reports whether r reads a chunk that the current job of s still needs.
func (r *chunkRead) isJobReadOf(s *space) bool {
	return r.space == s && r.phase != resync.Pending && r.generation == s.scan.generation && !r.isSuperseded
}

// announceJobs tells the reader which of the dirty spaces have a job that can proceed.
func (c *scanScheduler) announceJobs() {
	for _, s := range c.spaces.dirty {
		c.options.Reader.SetScheduled(s.Space, s.state.Current != nil && s.state.GuardError == "" && s.state.SchemaError == "" || s.isVerifyingRows())
	}
}

// startRead starts reads for the next spaces that need them, until enough are in progress. One chunk
// more than there are connections may be in memory.
func (c *scanScheduler) startRead(ctx context.Context) {
	connectionCount := c.options.Config.Scan.GetConnectionCount()
	for c.spaces.mayNeedRead && len(c.running) < connectionCount && len(c.running)+len(c.waiting) <= connectionCount {
		read := c.selectNextRead()
		if read == nil {
			return
		}
		c.launchRead(ctx, read)
	}
}

// selectNextRead returns a read for the next space that needs one now, or nil.
func (c *scanScheduler) selectNextRead() *chunkRead {
	spaces := c.spaces
	spaces.mayNeedRead = false
	for range spaces.all {
		c.roundRobinIndex = (c.roundRobinIndex + 1) % len(spaces.all)
		if read := c.selectRead(spaces.all[c.roundRobinIndex]); read != nil {
			return read
		}
	}
	if !spaces.mayNeedRead && len(c.running)+len(c.waiting) == 0 {
		c.freeBuffers = nil
	}
	return nil
}

// selectRead returns the next read of s, or nil if it needs none now.
func (c *scanScheduler) selectRead(s *space) *chunkRead {
	if read := c.verifier.takeRead(s); read != nil {
		return read
	}
	hasWork := s.state.Current != nil || s.pendingKeys.GetKeyCount() > 0
	if !hasWork || s.View != nil || s.state.NeedsDiscovery || !c.checkDeadline(s.scan.retryAt) {
		return nil
	}
	c.lastReadID++
	read := &chunkRead{id: c.lastReadID, space: s}
	s.scan.preferPendingKeys = !s.scan.preferPendingKeys || s.scan.progress.IsRetryLimitReached
	isSelected := s.scan.preferPendingKeys && c.selectKeys(read) || c.selectJobChunk(read) || c.selectKeys(read)
	if !isSelected {
		return nil
	}
	return read
}

// checkDeadline reports whether deadline has passed. If not, the scheduler runs again then.
func (c *scanScheduler) checkDeadline(deadline time.Time) bool {
	if c.wakeup.checkDeadline(deadline) {
		return true
	}
	c.spaces.mayNeedRead = true
	return false
}

// selectKeys makes read one of pending keys, if any are unassigned.
func (c *scanScheduler) selectKeys(read *chunkRead) bool {
	s := read.space
	if s.state.IsWriteSuspended() {
		return false
	}
	s.scan.sizers.SetRowLimit(&read.Request, c.options.Config.Scan)
	read.Keys = s.pendingKeys.Assign(read.id, read.RowLimit)
	return read.Keys != nil
}

// selectJobChunk makes read the next chunk of the current job, if that can proceed.
func (c *scanScheduler) selectJobChunk(read *chunkRead) bool {
	s := read.space
	if !c.prepareJob(s) {
		return false
	}
	if c.batch.ackedCount < s.scan.barrierSequence {
		c.spaces.mayNeedRead = true
		return false
	}
	current := s.state.Current
	if s.scan.progress.StartedAt.IsZero() {
		s.scan.progress.StartedAt = time.Now()
		s.scan.progress.RowsDoneAtStart = current.RowsDone
	}
	nextJob := cmp.Or(s.scan.readAheadJob, current)
	for _, earlier := range c.running {
		if earlier.isJobReadOf(s) {
			nextJob = earlier.predictedJob
		}
	}
	if nextJob == nil {
		return false
	}
	job := *nextJob
	// What follows CountOrphans depends on its result.
	if job.IsDone() || current.Phase == resync.CountOrphans && job.Phase != resync.CountOrphans {
		return false
	}
	read.Job = &job
	read.phase = job.Phase
	read.Tables = s.tables.listBound()
	s.scan.sizers.SetRowLimit(&read.Request, c.options.Config.Scan)
	if job.Phase == resync.CopyRows && (s.HasCalls() || s.MayHaveKeyConflicts() || s.expectsCollisions()) {
		read.RowLimit = min(read.RowLimit, maxSlowPathRows)
	}
	return true
}

// expectsCollisions reports whether many rows of a chunk may collide in a unique index. A space that
// started empty has no outdated tuples, so only duplicates in the source do that.
func (s *space) expectsCollisions() bool {
	return s.info.RequiresOrdering && (!s.state.StartedEmpty || s.pendingKeys.GetKeyCount() > 0 || len(s.rejectedKeys) > 0)
}

// prepareJob starts or finishes the current job of s as needed, and reports whether it has chunks to read.
func (c *scanScheduler) prepareJob(s *space) bool {
	job := s.state.Current
	switch {
	case job == nil || s.state.GuardError != "":
		return false
	case job.IsDone():
		c.finishJob(s)
		return false
	case s.Sharding != nil && !c.spaces.buckets.hasWrittenBuckets:
		// A storage with no buckets has every row that it should.
		s.discardReads()
		c.finishJob(s)
		return false
	case job.Phase != resync.Pending:
		return true
	case s.isWaitingForInputs():
		return false
	case job.IsRateLimited && !s.state.IsLoading && !c.checkDeadline(s.scan.nextScanAt):
		return false
	}
	s.state.Start(estimateRowCount(s))
	s.scan.progress.StartedAt = time.Time{}
	s.scan.orphanKeys = resync.NewOrphanKeys()
	c.options.Log.Debug("a scan starts", zap.String("space", s.Name), zap.String("cause", job.Cause), zap.Int("tables", len(job.TableIDs)))
	// A row that was read before the job's cause must not be written after DeleteOrphans has passed its key.
	s.discardReads()
	return true
}

func (c *scanScheduler) finishJob(s *space) {
	scan := &s.scan
	if !scan.progress.StartedAt.IsZero() {
		scan.lastDuration = time.Since(scan.progress.StartedAt)
	}
	if s.state.Current.IsRateLimited {
		scan.nextScanAt = time.Now().Add(max(minScanInterval, 2*scan.lastDuration))
	}
	scan.progress.StartedAt = time.Time{}
	scan.readAheadJob = nil
	s.suspendedSince = time.Time{}
	s.state.Finish()
	s.list.withUncheckedIndexes = append(s.list.withUncheckedIndexes, s)
	s.markDirty()
}

// estimateRowCount returns how many tuples and rows the current job of s will read.
func estimateRowCount(s *space) (rowCount uint64) {
	job := s.state.Current
	if !job.Orphans.IsEmpty() {
		rowCount = s.info.TupleCount
	}
	isJoined := snapshot.ShouldJoin(job, s.Space, s.tables.listBound())
	for _, id := range job.TableIDs {
		bound := s.tables[id].bound
		tableRowCount := uint64(bound.Version.Table.RowCount)
		isRoot := bound.Mapping.Index == 0
		if isRoot && !bound.Mapping.HasWildcard() && bound.Mapping.Where == "" {
			// The stored estimate may be old.
			tableRowCount = max(tableRowCount, s.info.TupleCount)
		}
		if isRoot || !isJoined {
			rowCount += tableRowCount
		}
	}
	return rowCount
}

// isInSnapshot reports whether the current job is the first of an empty space. Any other job may be due to
// a change that the binlog lacks, and so a replica too.
func (s *space) isInSnapshot() bool { return s.state.StartedEmpty && s.state.StartedScanCount == 1 }

// launchRead opens the window of read, and runs it on a goroutine that touches only its Request and err.
func (c *scanScheduler) launchRead(ctx context.Context, read *chunkRead) {
	s := read.space
	read.buffer = c.takeBuffer()
	read.generation = s.scan.generation
	read.firstMissedSequence = c.batch.getNextSequence()
	read.Space = s.Space
	read.SpaceID = s.info.ID
	read.Tables = s.tables.listBound()
	read.Buckets = c.spaces.buckets.owned
	read.Cutoffs = s.expiry.cutoffs
	read.SkipsExpiredTuples = s.hasStoredCutoffs()
	read.Chunk = &read.buffer.chunk
	read.LowWatermark = new(c.options.Cursor.GetLowWatermark())
	read.AllowsReplica = s.isInSnapshot()
	read.IsStarved = func() bool { return !c.hasWaitingReads.Load() }
	if read.phase != resync.CountOrphans {
		s.windows = append(s.windows, &read.buffer.window)
	}
	if c.options.Config.Scan.GetConnectionCount() > 1 && !read.isVerification() {
		read.OnPrediction = func(predicted *resync.Job) { c.events <- readEvent{read: read, predictedJob: predicted} }
	}
	c.running = append(c.running, read)
	c.spaces.mayNeedRead = true
	go func() {
		read.err = c.options.Reader.ReadChunk(ctx, &read.Request)
		c.events <- readEvent{read: read}
	}()
}

func (c *scanScheduler) takeBuffer() *chunkBuffer {
	last := len(c.freeBuffers) - 1
	if last < 0 {
		return new(chunkBuffer)
	}
	buffer := c.freeBuffers[last]
	c.freeBuffers = c.freeBuffers[:last]
	buffer.window.Reset()
	return buffer
}

// handleEvent queues the completed reads that no running one precedes.
func (c *scanScheduler) handleEvent(event readEvent) {
	c.spaces.mayNeedRead = true
	if event.predictedJob != nil {
		event.read.predictedJob = event.predictedJob
		return
	}
	event.read.isCompleted = true
	for len(c.running) > 0 && c.running[0].isCompleted {
		read := c.running[0]
		c.running = slices.Delete(c.running, 0, 1)
		c.checkPrediction(read)
		c.queueRead(read)
	}
}

// checkPrediction supersedes the reads that continue from the prediction of read, if it has ended elsewhere.
//
// Invariant: each range that is written starts at the cursor of the previous one.
// Counter-example: inserts make a range exceed its row limit, and the rows from there to the next range are never read.
// Test: TestRangeAfterAWrongPredictionIsReadAgain.
func (c *scanScheduler) checkPrediction(read *chunkRead) {
	if read.predictedJob == nil || !read.isJobReadOf(read.space) {
		return
	}
	if read.err == nil && read.Job.Cursor.IsEqual(read.predictedJob.Cursor) {
		return
	}
	for _, later := range c.running {
		if later.isJobReadOf(read.space) {
			later.isSuperseded = true
		}
	}
}

// queueRead queues a completed read for writing.
func (c *scanScheduler) queueRead(read *chunkRead) {
	if read.isSuperseded || errors.Is(read.err, snapshot.ErrDeferred) {
		c.releaseRead(read)
		return
	}
	c.waiting = append(c.waiting, read)
	c.hasWaitingReads.Store(true)
	read.buffer.window.Chunk = read.Chunk
	c.options.Monitor.Counters.ScannedRows.Add(uint64(read.Chunk.SourceRowCount))
	scan := &read.space.scan
	switch {
	case read.isVerification():
	case read.err != nil:
		// No read of the space starts until the failure has been handled.
		scan.retryAt = time.Now().Add(failureRetryDelay)
	case read.Job != nil && !read.isInvalidated():
		if previous := scan.readAheadJob; previous != nil && read.phase == resync.CopyRows {
			// A predicted job lacks the rows of the reads that were running.
			read.Job.RowsDone = previous.RowsDone + uint64(read.RowCount)
		}
		scan.readAheadJob = read.Job
	}
}

// releaseRead removes read, which has completed.
func (c *scanScheduler) releaseRead(read *chunkRead) {
	s := read.space
	c.waiting = slices.DeleteFunc(c.waiting, func(other *chunkRead) bool { return other == read })
	c.hasWaitingReads.Store(len(c.waiting) > 0)
	if read.WaitReason != "" && s.scan.progress.WaitReason == "" && s.state.Current != nil {
		s.scan.progress.WaitReason = read.WaitReason
		s.markDirty()
	}
	c.verifier.releaseRead(read)
	s.pendingKeys.Release(read.id, read.Keys)
	s.windows = slices.DeleteFunc(s.windows, func(window *snapshot.Window) bool { return window == &read.buffer.window })
	c.freeBuffers = append(c.freeBuffers, read.buffer)
	c.spaces.mayNeedRead = true
}
