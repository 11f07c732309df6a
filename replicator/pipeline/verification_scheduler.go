package pipeline

import (
	"slices"
	"time"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

const (
	// verificationPollInterval is the longest time between two searches for a step to take.
	verificationPollInterval = 500 * time.Millisecond
	// passStartDelay lets every target announce a pass before any of them reads its first chunk.
	passStartDelay = 250 * time.Millisecond
	// maxVerificationLag is the lag above which verification leaves the target to the stream.
	maxVerificationLag = 2 * time.Second
	// verificationChunksPerSecond divides the rate limit into chunks that delay a reader by a fraction of a millisecond.
	verificationChunksPerSecond = 25
	// viewPageCost is the least number of rows that a page of a derived space is charged, since it takes as long as a full batch.
	viewPageCost = 400
)

// verificationScheduler runs the continuous verification of a pipeline's spaces, one step at a time.
// A step is a chunk, which the scanScheduler reads in order with all others, or a page of a derived space.
type verificationScheduler struct {
	options *Options
	batch   *batchWriter
	spaces  *spaceList
	wakeup  *wakeupTimer

	// selected is the space whose chunk the scanScheduler is to read next, and read is that read until it is released.
	selected *space
	read     *chunkRead
	// No step starts before nextStepAt, nor before the batch lastSequence, which has the previous one, is acknowledged.
	nextStepAt   time.Time
	lastSequence uint64
}

// verificationRuntime is what the scheduler remembers about one space between steps. It is not stored.
type verificationRuntime struct {
	// plannedFrom is the IntervalStart from which DueAt was computed.
	plannedFrom time.Time
	retryAt     time.Time
	sizers      snapshot.ChunkSizers
	// checkedRead has the job that takes effect if the applier accepts the orphans of its chunk.
	checkedRead *chunkRead
}

// isVerifiable is false if a function makes the writes: it may store anything, and would be called again in each pass.
func (s *space) isVerifiable(settings config.Verify) bool {
	return settings.Interval > 0 && !s.HasCalls()
}

// canVerify reports whether s has a pass in progress, and is otherwise expected to equal the source.
func (s *space) canVerify() bool {
	return s.state.Verification.Job != nil && s.state.Current == nil && !s.state.NeedsDiscovery && s.state.SchemaError == ""
}

// isVerifyingRows reports whether the next step of s reads a range of the source, which other targets can share.
func (s *space) isVerifyingRows() bool {
	return s.canVerify() && s.View == nil && s.state.Verification.Job.Phase == resync.CopyRows
}

// start adapts the restored state of the spaces to the settings.
func (c *verificationScheduler) start() {
	for _, s := range c.spaces.all {
		verification := &s.state.Verification
		// The state of an earlier version has no time, and a clock that was set back leaves one in the future.
		if verification.IntervalStart.IsZero() || verification.IntervalStart.After(time.Now()) {
			verification.IntervalStart = time.Now()
		}
		if !s.isVerifiable(c.options.Config.Verify) {
			verification.Job = nil
		}
	}
	c.planPasses()
}

// planPasses updates the due time of each space, and starts the passes that are due. It returns the earliest time of the others.
func (c *verificationScheduler) planPasses() (nextDueAt time.Time) {
	now := time.Now()
	nextDueAt = now.Add(verificationPollInterval)
	for _, s := range c.spaces.all {
		c.planPass(s, now)
		verification := &s.state.Verification
		switch {
		case verification.DueAt.IsZero() || verification.Job != nil:
		case verification.DueAt.After(now):
			nextDueAt = selectEarlier(nextDueAt, verification.DueAt)
		case s.state.Current == nil && !s.state.NeedsDiscovery:
			s.startPass()
		}
	}
	return nextDueAt
}

func selectEarlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// planPass sets the DueAt of s. It stays fixed once it has passed, until the pass ends.
func (c *verificationScheduler) planPass(s *space, now time.Time) {
	cfg := c.options.Config
	verification := &s.state.Verification
	isPlanned := s.verification.plannedFrom.Equal(verification.IntervalStart)
	if !s.isVerifiable(cfg.Verify) || isPlanned && !verification.DueAt.After(now) {
		return
	}
	s.verification.plannedFrom = verification.IntervalStart
	dueAt := c.options.Verification.alignDueTime(cfg.Tarantool.TargetName, s.Name, verification.IntervalStart.Add(cfg.Verify.Interval), now)
	if !dueAt.Equal(verification.DueAt) {
		verification.DueAt = dueAt
		s.markDirty()
	}
}

func (s *space) startPass() {
	if s.View != nil {
		var job resync.Job
		setViewScope(&job)
		s.state.Verification.Start(job, 2*s.info.TupleCount)
		s.discardReads()
		return
	}
	job := resync.Job{TableIDs: s.tables.listIDs()}
	var rowCount uint64
	for _, table := range s.tables.listBound() {
		if table.Mapping.Index == 0 || !snapshot.ShouldJoin(&job, s.Space, s.tables.listBound()) {
			rowCount += uint64(table.Version.Table.RowCount)
		}
	}
	s.state.Verification.Start(job, max(rowCount, s.info.TupleCount)+s.info.TupleCount)
	s.verification.retryAt = time.Now().Add(passStartDelay)
	s.markDirty()
}

// scheduleStep takes the next step, if the previous one has ended and the rate limit allows it.
func (c *verificationScheduler) scheduleStep() {
	isStepInProgress := c.selected != nil || c.read != nil || c.batch.ackedCount < c.lastSequence
	if c.options.Config.Verify.Interval == 0 || isStepInProgress || !c.wakeup.checkDeadline(c.nextStepAt) {
		return
	}
	s, nextCheckAt := c.selectSpace()
	switch {
	case s == nil:
		c.nextStepAt = nextCheckAt
		// A deadline that has passed by now would otherwise wake nobody.
		c.wakeup.checkDeadline(time.Now().Add(max(time.Until(nextCheckAt), time.Millisecond)))
	case c.options.Monitor.Lag.IsBehind(c.options.Cursor.GetPosition(), maxVerificationLag):
		s.setVerificationWaitReason("the stream has a backlog")
		c.nextStepAt = time.Now().Add(verificationPollInterval)
		c.wakeup.checkDeadline(c.nextStepAt)
	case s.View != nil:
		job := s.state.Verification.Job
		c.batch.DerivePage(s.Space, sink.PageRequest{Pass: s.scan.generation, Phase: pagePhases[job.Phase], Cursor: job.LastTargetKey, IsRepair: true})
		c.lastSequence = c.batch.getNextSequence()
	default:
		c.selected = s
		c.spaces.mayNeedRead = true
	}
}

// selectSpace returns the space whose step is next. If none can take one, it returns the time of the next search.
func (c *verificationScheduler) selectSpace() (selected *space, nextCheckAt time.Time) {
	nextCheckAt = c.planPasses()
	now := time.Now()
	for _, s := range c.spaces.all {
		switch {
		case !s.canVerify():
		case s.verification.retryAt.After(now):
			nextCheckAt = selectEarlier(nextCheckAt, s.verification.retryAt)
		case selected == nil || s.isVerifiedBefore(selected):
			selected = s
		}
	}
	return selected, nextCheckAt
}

// isVerifiedBefore is the order of the steps, which is the same for all targets. The shared reads come first, since the
// others take each target a different time. An input is due before the space that is derived from it.
func (s *space) isVerifiedBefore(other *space) bool {
	if s.isVerifyingRows() != other.isVerifyingRows() {
		return s.isVerifyingRows()
	}
	return s.state.Verification.DueAt.Before(other.state.Verification.DueAt)
}

// takeRead returns the read of the next chunk of s, if that step has been selected.
func (c *verificationScheduler) takeRead(s *space) *chunkRead {
	if c.selected != s {
		return nil
	}
	c.selected = nil
	if !s.canVerify() {
		c.wakeup.checkDeadline(time.Now().Add(verificationPollInterval))
		return nil
	}
	verification := &s.state.Verification
	if verification.Job.IsDone() {
		// Its last table has left the space.
		verification.StartOrphanSearch()
	}
	c.read = &chunkRead{space: s, phase: verification.Job.Phase}
	c.read.Job = new(*verification.Job)
	s.verification.sizers.SetRowLimit(&c.read.Request, c.options.Config.Scan)
	rate := c.options.Config.Verify.RowsPerSecond
	// Without an index, a smaller chunk costs the source as much.
	if rate > 0 && !slices.ContainsFunc(s.tables.listBound(), (*mapping.BoundTable).NeedsTableScans) {
		c.read.RowLimit = min(c.read.RowLimit, max(rate/verificationChunksPerSecond, 1))
	}
	return c.read
}

// releaseRead must be called for each read that has ended.
func (c *verificationScheduler) releaseRead(read *chunkRead) {
	if read == c.read {
		c.read = nil
		c.nextStepAt = c.options.Verification.getNextReadTime()
	}
}

// recordPage advances the pass over s, a derived space, past page.
func (c *verificationScheduler) recordPage(s *space, page *sink.PageResult) {
	c.nextStepAt = time.Now().Add(c.options.Config.Verify.GetDuration(max(int(page.KeyCount), viewPageCost)))
	job := s.state.Verification.Job
	job.LastTargetKey = page.Cursor
	job.RowsDone += page.KeyCount
	s.setVerificationWaitReason("")
	s.markDirty()
	if page.Cursor != "" {
		return
	}
	s.discardReads()
	if job.Phase == resync.CopyRows {
		c.finishPass(s)
	} else {
		job.AdvancePhase()
	}
}

func (c *verificationScheduler) finishPass(s *space) {
	s.state.Verification.Finish()
	c.planPass(s, time.Now())
	s.markDirty()
}

func (s *space) setVerificationWaitReason(reason string) {
	if s.state.Verification.WaitReason != reason {
		s.state.Verification.WaitReason = reason
		s.markDirty()
	}
}
