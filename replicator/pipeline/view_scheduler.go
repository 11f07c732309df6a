package pipeline

import (
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

const (
	// maxViewSteps is how many batches in flight may have a page or a continuation of one derived space.
	maxViewSteps = 2
	// keyRetryInterval is the time between attempts to derive the pending keys of a space.
	keyRetryInterval = 100 * time.Millisecond
	maxDerivedKeys   = 500
)

// viewRuntime is the pipeline's in-memory state of a derived space. It is not stored.
type viewRuntime struct {
	// isActive is the last value that was sent to the applier, if isAnnounced is set.
	isActive, isAnnounced bool
	// continuationCount is how many more continuations may be sent before a batch reports pending fan-outs again.
	continuationCount int

	// stepSequences are the batches in flight that have a page or a continuation.
	stepSequences []uint64
	keyRetryAt    time.Time
}

// viewScheduler has the applier do the work of the derived spaces that no change to an input causes:
// their jobs, pending keys and pending fan-outs. None of it reads the source.
type viewScheduler struct {
	*scanScheduler
}

// startViews schedules a job for each derived space that has a new input.
func (c viewScheduler) startViews() {
	for _, s := range c.spaces.all {
		if s.View == nil {
			continue
		}
		c.spaces.derived = append(c.spaces.derived, s)
		s.view.continuationCount = 1
		// A job that has started has passed keys whose rows the new input may lack.
		isLoadPending := s.state.IsLoading && s.state.Current.Phase == resync.Pending
		if !isLoadPending && slices.ContainsFunc(s.listViewInputs(), func(input *space) bool { return input.state.StartedEmpty }) {
			s.state.IsLoading = true
			s.restartScan(resync.Job{Cause: "an input is being loaded", Guard: resync.CountAndSuspendWrites})
		}
	}
	c.scheduleWork()
}

func (s *space) listViewInputs() []*space {
	var inputs []*space
	for _, input := range s.ListHiddenInputs() {
		inputs = append(inputs, s.list.get(input))
	}
	return inputs
}

// hasSchemaErrorInPlan reports whether a table does not fit s, or another input of the same configured space.
func (s *space) hasSchemaErrorInPlan() bool {
	if s.Visible == nil {
		return s.state.SchemaError != ""
	}
	return slices.ContainsFunc(s.list.get(s.Visible).listViewInputs(), func(input *space) bool { return input.state.SchemaError != "" })
}

// copyInputCollations returns the fields of s, a derived space, with the collations of the inputs' fields that they copy.
func (s *space) copyInputCollations() []mapping.Field {
	fields := slices.Clone(s.plan.Fields)
	if s.plan.Compiled == nil {
		return fields
	}
	for _, input := range s.listViewInputs() {
		for number, inputNumber := range s.plan.Compiled.ListCopiedFields(input.GetFinalName()) {
			fields[number].Collation = input.plan.Fields[inputNumber].Collation
			fields[number].SourceCollation = input.plan.Fields[inputNumber].SourceCollation
		}
	}
	return fields
}

// invalidateReader schedules a job for the space that is derived from s, after a change to s that the applier has not seen.
func (s *space) invalidateReader(cause string) {
	if s.Reader != nil {
		s.list.get(s.Reader).enqueueScan(resync.NewFullScan(cause, nil))
	}
}

// scheduleWork adds the next step of each derived space to the batch.
func (c viewScheduler) scheduleWork() {
	if !c.spaces.mayHaveViewWork {
		return
	}
	c.spaces.mayHaveViewWork = false
	derived := c.spaces.derived
	firstIndex := c.spaces.nextDerivedIndex
	for offset := range derived {
		index := (firstIndex + offset) % len(derived)
		s := derived[index]
		c.startJob(s)
		c.announceActivity(s)
		if c.addStep(s) {
			c.spaces.nextDerivedIndex = index + 1
		}
		c.derivePendingKeys(s)
	}
}

// checkDeadline reports whether deadline has passed. If not, the scheduler runs again then.
func (c viewScheduler) checkDeadline(deadline time.Time) bool {
	isPassed := c.wakeup.checkDeadline(deadline)
	c.spaces.mayHaveViewWork = c.spaces.mayHaveViewWork || !isPassed
	return isPassed
}

// startJob starts the pending job of s, once its inputs have their rows.
func (c viewScheduler) startJob(s *space) {
	job := s.state.Current
	if job == nil || job.Phase != resync.Pending || slices.ContainsFunc(s.listViewInputs(), func(input *space) bool { return input.state.IsLoading }) {
		return
	}
	if job.IsRateLimited && !s.state.IsLoading && !c.checkDeadline(s.scan.nextScanAt) {
		return
	}
	setViewScope(job)
	s.state.Start(0)
	s.scan.progress.StartedAt = time.Now()
	s.discardReads()
}

// setViewScope makes job cover a whole derived space. The one table that it copies is the root input.
func setViewScope(job *resync.Job) {
	job.TableIDs = []uint32{0}
	job.Orphans = resync.OrphanScope{IsWholeSpace: true}
}

// announceActivity tells the applier whether to derive tuples of s as its inputs change.
//
// Invariant: a view is inactive only while its job has yet to begin writing.
// Counter-example: a row changes unnoticed after the job has passed its key.
// Test: TestQuerySnapshotUnderWrites.
func (c viewScheduler) announceActivity(s *space) {
	job := s.state.Current
	isBeforeWrites := job != nil && (job.Phase == resync.Pending || job.Phase == resync.CountOrphans)
	isActive := !s.state.IsWriteSuspended() && (!s.state.IsLoading || !isBeforeWrites)
	if !s.view.isAnnounced || isActive != s.view.isActive {
		s.view.isAnnounced = true
		s.view.isActive = isActive
		c.batch.SetViewActive(s.Space, isActive)
	}
}

var pagePhases = map[resync.Phase]sink.PagePhase{
	resync.CountOrphans:  sink.CountPhase,
	resync.DeleteOrphans: sink.DeletePhase,
	resync.CopyRows:      sink.CopyPhase,
}

// addStep continues the fan-outs and the job of s, and reports whether it did. A step takes as long as a
// full batch, so each batch has one, in round-robin order of the spaces.
// Test: TestEndlessFanOutDelaysNoOtherSpace.
func (c viewScheduler) addStep(s *space) bool {
	job := s.state.Current
	hasPage := job != nil && job.Phase != resync.Pending && s.state.GuardError == ""
	if !hasPage && s.view.continuationCount == 0 {
		return false
	}
	c.spaces.mayHaveViewWork = true
	sequence := c.batch.getNextSequence()
	s.view.stepSequences = slices.DeleteFunc(s.view.stepSequences, func(sent uint64) bool { return sent <= c.batch.ackedCount })
	if len(s.view.stepSequences) >= maxViewSteps || c.spaces.lastStepSequence == sequence {
		return false
	}
	s.view.stepSequences = append(s.view.stepSequences, sequence)
	c.spaces.lastStepSequence = sequence
	if s.view.continuationCount > 0 {
		s.view.continuationCount--
		c.batch.ContinueFanOuts(s.Space)
	}
	if hasPage {
		c.batch.DerivePage(s.Space, sink.PageRequest{Pass: s.scan.generation, Phase: pagePhases[job.Phase], Cursor: job.LastTargetKey, IsRepair: s.isRepairing()})
	}
	return true
}

// trackFanOuts records that a batch has left s with pending fan-outs.
func (s *space) trackFanOuts() {
	s.view.continuationCount = maxViewSteps
	s.list.mayHaveViewWork = true
}

// recordPage advances the job of s past the page that encoded describes.
func (c viewScheduler) recordPage(s *space, encoded string) error {
	var page sink.PageResult
	if err := msgpack.Unmarshal([]byte(encoded), &page); err != nil || page.Pass != s.scan.generation {
		return err
	}
	job := s.state.Current
	if job == nil || job.Phase == resync.Pending {
		c.verifier.recordPage(s, &page)
		return nil
	}
	job.LastTargetKey = page.Cursor
	job.RowsDone += page.KeyCount
	job.RowsTotal = max(job.RowsTotal, page.RootCount+s.info.TupleCount)
	job.TupleCount += page.KeyCount
	job.OrphanCount += page.OrphanCount
	s.markDirty()
	if page.Cursor != "" {
		return nil
	}
	s.discardReads()
	finishedPhase := job.Phase
	job.AdvancePhase()
	switch finishedPhase {
	case resync.CountOrphans:
		s.state.ApplyGuardResult(resync.OrphanKeys{}, job.TableIDs, c.options.Config.FormatCommand("resync --force", s.GetVisibleName()))
	case resync.CopyRows:
		c.finishJob(s)
	case resync.Pending, resync.DeleteOrphans:
	}
	return nil
}

// derivePendingKeys retries the keys of s that were rejected, or that conflicted in a unique index.
func (c viewScheduler) derivePendingKeys(s *space) {
	if s.pendingKeys.GetKeyCount() == 0 || !s.view.isActive || !c.checkDeadline(s.view.keyRetryAt) {
		return
	}
	isFinal := !s.state.IsBusy() && !slices.ContainsFunc(s.listViewInputs(), func(input *space) bool {
		return input.state.IsBusy() || input.pendingKeys.GetKeyCount() > 0 || input.cascades.hasPrefixes
	})
	c.lastReadID++
	keys := s.pendingKeys.Assign(c.lastReadID, maxDerivedKeys)
	for _, key := range keys {
		// A row that was rejected for a conflict stays so until it is stored.
		wasRejected := s.rejectedKeys[string(key)]
		s.pendingKeys.Clear(c.lastReadID, key)
		delete(s.rejectedKeys, string(key))
		c.batch.ClearPendingKey(s.Space, key)
		c.batch.DeriveKey(s.Space, key, isFinal || wasRejected)
	}
	s.view.keyRetryAt = time.Now().Add(keyRetryInterval)
	c.spaces.mayHaveViewWork = true
}
