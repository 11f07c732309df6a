package resync

import (
	"time"

	"github.com/replicatord/replicatord/sink"
)

// Verification is the state of a space's continuous verification. A pass is two jobs, which run only while
// the space has no other: one compares the source's rows, and one then looks for orphans. The rows come
// first because several targets can share that read, if they start it together.
type Verification struct {
	// Job is the part of the pass that is in progress, or nil. Its OrphanCount counts the confirmed orphans.
	Job *Job
	// VerifiedAt is when the last pass or full scan ended. It is zero if none has.
	VerifiedAt time.Time
	// IntervalStart is the time from which the interval to the next pass counts.
	IntervalStart time.Time
	RepairCount   uint64

	// DueAt, which is zero while verification is disabled, and WaitReason are not stored.
	DueAt      time.Time
	WaitReason string
}

// Start begins a pass with job, which is expected to read rowsTotal rows and tuples.
func (v *Verification) Start(job Job, rowsTotal uint64) {
	job.IsVerification = true
	job.RowsTotal = rowsTotal
	job.AdvancePhase()
	v.Job = &job
}

// StartOrphanSearch replaces the comparison of the rows, which has ended, with the second job of the pass.
func (v *Verification) StartOrphanSearch() {
	v.Start(Job{Orphans: OrphanScope{IsWholeSpace: true}, RowsDone: v.Job.RowsDone}, v.Job.RowsTotal)
}

// GetOrphanLimit returns how many more orphans the pass may delete without counting all of them first.
func (v *Verification) GetOrphanLimit() uint64 {
	return maxUnguardedDeletions - min(v.Job.OrphanCount, maxUnguardedDeletions)
}

// Finish records that every tuple has been compared with the source, or written from it.
func (v *Verification) Finish() {
	v.Job = nil
	v.VerifiedAt = time.Now()
	v.IntervalStart = v.VerifiedAt
	v.WaitReason = ""
}

func (v *Verification) buildStatus() sink.VerificationStatus {
	status := sink.VerificationStatus{Repairs: v.RepairCount, VerifyWaitReason: v.WaitReason}
	if !v.VerifiedAt.IsZero() {
		status.VerifiedAt = v.VerifiedAt.Unix()
	}
	if !v.DueAt.IsZero() {
		status.VerifyDueAt = v.DueAt.Unix()
	}
	if v.Job != nil {
		status.VerifyScanned = v.Job.RowsDone
		status.VerifyTotal = max(v.Job.RowsTotal, v.Job.RowsDone+1)
	}
	return status
}
