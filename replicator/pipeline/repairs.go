package pipeline

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

// verificationRetryDelay follows a verification read that has failed.
const verificationRetryDelay = 5 * time.Second

var differenceByKind = map[sink.Kind]string{
	sink.KindMissingTuple: "missing from the space",
	sink.KindExtraTuple:   "not in the source",
	sink.KindWrongTuple:   "other values",
}

// isRepairing reports whether a verification has scheduled the current job, and nothing else explains a changed tuple.
func (s *space) isRepairing() bool {
	return s.state.Current != nil && s.state.Current.IsRepair && s.state.Next == nil
}

// handleRead writes as much of a verification's chunk as the batch takes, and reports whether the read has ended.
// A failure leaves the state of the space as it is, because it says nothing about the tuples.
func (c *verificationScheduler) handleRead(read *chunkRead) (hasEnded bool) {
	s := read.space
	switch {
	case read.isInvalidated() || !s.canVerify():
		return true
	case read.err != nil:
		c.handleFailure(read)
		return true
	case !writeChunk(c.batch, read):
		return false
	}
	c.lastSequence = c.batch.getNextSequence()
	s.setVerificationWaitReason("")
	if len(read.orphans) == 0 {
		c.advancePass(read)
		return true
	}
	c.batch.CheckOrphans(s.Space, read.orphans, s.state.Verification.GetOrphanLimit())
	s.verification.checkedRead = read
	return true
}

func (c *verificationScheduler) handleFailure(read *chunkRead) {
	s := read.space
	reason := read.err.Error()
	s.verification.retryAt = time.Now().Add(verificationRetryDelay)
	switch {
	case errors.As(read.err, new(snapshot.BusyError)), errors.As(read.err, new(source.WaitError)):
		// The other spaces would fail in the same way.
		c.options.Verification.chargeRead(time.Now(), snapshot.LoadCheckInterval)
		s.verification.retryAt = time.Time{}
	case isLockTimeout(read.err):
		reason = tableLockedReason
	case isDefinitionError(read.err):
		requestRecheck(c.options, s, reason)
	default:
		c.options.Monitor.Counters.Errors.Add(1)
		reason = "a read failed: " + reason
		if reason != s.state.Verification.WaitReason {
			c.options.Log.Warn("verification is paused", zap.String("space", s.FormatName()), zap.Error(read.err))
		}
	}
	s.setVerificationWaitReason(reason)
}

// deferDeletion takes the deletions of the required rows out of entry, one of a verification's. In the search
// for orphans, it leaves the whole entry to CheckOrphans.
//
// Invariant: a verification deletes no tuple that the deletion guard has not counted.
// Counter-example: the root table is emptied with the binlog off, and each row of a joined table deletes its tuple.
// Test: TestVerificationAppliesTheDeletionGuard.
func (r *chunkRead) deferDeletion(entry *change.KeyChange) {
	for index, tableMapping := range r.space.Mappings {
		if entry.Parts[index].Kind != change.Delete || !tableMapping.IsRequired() {
			continue
		}
		entry.Parts[index].Kind = change.NoChange
		if r.phase == resync.DeleteOrphans {
			r.orphans = append(r.orphans, sink.Orphan{Key: entry.Key, PresenceField: tableMapping.GetPresenceField()})
			clear(entry.Parts)
		}
	}
}

// advancePass moves the pass of the space past the chunk of read.
func (c *verificationScheduler) advancePass(read *chunkRead) {
	s := read.space
	verification := &s.state.Verification
	// The read has also counted the tuples that the stream was about to delete.
	read.Job.OrphanCount = verification.Job.OrphanCount
	verification.Job = read.Job
	s.markDirty()
	switch {
	case !read.Job.IsDone():
	case read.phase == resync.CopyRows:
		verification.StartOrphanSearch()
	default:
		c.finishPass(s)
	}
}

// handleOrphanCheck acts on the applier's answer to CheckOrphans.
func (c *verificationScheduler) handleOrphanCheck(s *space, result sink.OrphanCheckResult) {
	read := s.verification.checkedRead
	s.verification.checkedRead = nil
	switch result {
	case sink.OrphansAccepted:
		if read.generation == s.scan.generation && s.canVerify() {
			c.advancePass(read)
		}
	case sink.OrphansInconclusive:
		s.verification.retryAt = time.Now().Add(verificationPollInterval)
	case sink.OrphansOverLimit:
		// The rows have been compared, so this job completes the pass.
		job := resync.NewFullScan("verification found tuples that the source lacks", nil)
		job.IsRepair = true
		if s.Auxiliary == nil {
			job.Guard = resync.CountFirst
		}
		s.enqueueScan(job)
	}
}

// recordRepair counts and logs the repair that event reports.
func (c *verificationScheduler) recordRepair(s *space, event sink.ApplierEvent) {
	verification := &s.state.Verification
	verification.RepairCount++
	if event.Kind == sink.KindExtraTuple && verification.Job != nil {
		verification.Job.OrphanCount++
	}
	s.markDirty()
	c.options.Log.Warn("verification repaired a tuple", zap.String("space", s.GetVisibleName()), zap.Stringer("table", s.GetRootMapping()),
		zap.String("key", s.FormatKey([]byte(event.Key))), zap.String("difference", differenceByKind[event.Kind]))
	if s.Reader != nil && s.Reader.View.HasSummaries() {
		// The stored totals have subtracted the old tuple, which an external writer may have made without adding it.
		job := resync.NewFullScan("verification repaired a row of "+s.GetRootMapping().String(), nil)
		job.IsRepair = true
		job.IsRateLimited = true
		s.list.get(s.Reader).enqueueScan(job)
	}
}
