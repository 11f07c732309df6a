package resync

import (
	"cmp"
	"time"

	"github.com/replicatord/replicatord/sink"
)

// Progress is what the status needs to know about the scan in progress, besides the State. It is not stored.
type Progress struct {
	// WaitReason says why the last reads failed, and IsRetryLimitReached that retrying is unlikely to help.
	WaitReason          string
	IsRetryLimitReached bool
	// StartedAt is when this session began to work on the job, and RowsDoneAtStart its progress then.
	StartedAt       time.Time
	RowsDoneAtStart uint64
}

// BuildStatusRecord summarizes the state for replicatord.status() and replicatord.wait().
func (s *State) BuildStatusRecord(spaceName string, progress *Progress) sink.SpaceRecord {
	record := sink.SpaceRecord{Name: spaceName, Busy: s.IsBusy(), Finished: s.FinishedScanCount, CleanAfter: s.FinishedScanCount}
	record.Scans = s.StartedScanCount
	record.VerificationStatus = s.Verification.buildStatus()
	record.Cutoffs = s.Cutoffs
	record.SpaceCondition, record.Reason = s.getCondition(progress)
	for _, job := range []*Job{s.Current, s.Next} {
		if job != nil {
			record.CleanAfter++
		}
	}
	job := s.Current
	if job == nil || job.Phase == Pending || s.getStaleReason() != "" {
		return record
	}
	record.Scanned = job.RowsDone
	record.Total = max(job.RowsTotal, job.RowsDone+1)
	if job.RowsDone > progress.RowsDoneAtStart && !progress.StartedAt.IsZero() {
		secondsPerRow := time.Since(progress.StartedAt).Seconds() / float64(job.RowsDone-progress.RowsDoneAtStart)
		record.ETA = 1 + uint64(secondsPerRow*float64(record.Total-record.Scanned))
	}
	return record
}

func (s *State) getStaleReason() string {
	return cmp.Or(s.SchemaError, s.GuardError, s.Current.StaleReason)
}

func (s *State) getCondition(progress *Progress) (condition sink.SpaceCondition, reason string) {
	switch {
	case s.Current == nil && s.HasPartialTransaction:
		return sink.SpaceCondition{IsOutdated: true}, "a large transaction is being applied"
	case s.Current == nil && s.IsExpiring:
		return sink.SpaceCondition{IsOutdated: true}, "expired tuples are being deleted"
	case s.Current == nil:
		return sink.SpaceCondition{}, ""
	}
	condition = sink.SpaceCondition{IsOutdated: true, IsIncomplete: s.IsLoading, IsBlocked: progress.IsRetryLimitReached}
	if staleReason := s.getStaleReason(); staleReason != "" {
		condition.IsBlocked = true
		return condition, staleReason
	}
	reason = s.Current.Cause
	if progress.WaitReason != "" {
		reason += "; waiting, because " + progress.WaitReason
	}
	return condition, reason
}
