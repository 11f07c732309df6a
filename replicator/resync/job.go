// Package resync tracks what must be read from the source before a space is ready: scan jobs and
// their phases, pending keys, and the deletion guard. It does no I/O.
package resync

import (
	"cmp"
	"slices"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

// Phase is the progress of a Job. A job skips the phases in which it has no work.
type Phase uint8

const (
	// Pending is a job that has not started, and so can still absorb others.
	Pending Phase = iota
	// CountOrphans counts the tuples that DeleteOrphans would delete, for the deletion guard.
	CountOrphans
	// DeleteOrphans pages through the space, and deletes what the source no longer has.
	DeleteOrphans
	// CopyRows pages through the source tables.
	CopyRows
)

// Guard says how a job protects a space from a source that is not the intended one.
type Guard uint8

// The guards, from the weakest to the strongest.
const (
	NoGuard Guard = iota
	// CountFirst stops the job if it would delete too many tuples.
	CountFirst
	// CountAndSuspendWrites also keeps the stream's changes out of the space until the count has passed.
	CountAndSuspendWrites
)

// maxOrphanTables is the number of tables past which an OrphanScope covers the whole space.
const maxOrphanTables = 1000

// OrphanScope says whose tuples may be orphans: tuples for which the source has no row.
type OrphanScope struct {
	IsWholeSpace bool
	Tables       []change.TableRef
}

// IsEmpty reports whether no tuple can be an orphan.
func (s OrphanScope) IsEmpty() bool { return !s.IsWholeSpace && len(s.Tables) == 0 }

func (s OrphanScope) mergeWith(other OrphanScope) OrphanScope {
	tables := slices.Clone(s.Tables)
	for _, table := range other.Tables {
		if !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
	}
	if s.IsWholeSpace || other.IsWholeSpace || len(tables) > maxOrphanTables {
		return OrphanScope{IsWholeSpace: true}
	}
	return OrphanScope{Tables: tables}
}

// Job is one scan of a space. Its slices are never modified in place, so a copy is independent.
type Job struct {
	Cause   string
	Phase   Phase
	Guard   Guard
	Orphans OrphanScope
	// TableIDs are the tables that remain to be copied.
	TableIDs []uint32
	// IsRateLimited marks a job whose cause can recur at any rate. Such jobs start at intervals.
	IsRateLimited bool
	// StaleReason keeps the space stale until the job is done.
	StaleReason string
	// IsFull marks a job that covers every tuple, and so counts as a verification.
	IsFull bool
	// IsVerification marks the job of a Verification. IsRepair marks one that a verification has
	// scheduled. The tuples that either changes are reported as repairs.
	IsVerification, IsRepair bool

	// LastTargetKey is the key that CountOrphans or DeleteOrphans has reached.
	LastTargetKey string
	// TupleCount and OrphanCount are the counts of CountOrphans so far.
	TupleCount, OrphanCount uint64
	// Cursor is the last row copied from the first of TableIDs, or with IsJoined from all of them.
	Cursor   rowcodec.Cursor
	IsJoined bool
	// RowsDone and RowsTotal measure progress. RowsTotal is an estimate.
	RowsDone, RowsTotal uint64
}

// NewFullScan returns a job that deletes all orphans and copies tableIDs.
func NewFullScan(cause string, tableIDs []uint32) Job {
	return Job{Cause: cause, Orphans: OrphanScope{IsWholeSpace: true}, TableIDs: tableIDs, IsFull: true}
}

// IsDone reports whether no work remains.
func (j *Job) IsDone() bool { return j.Guard == NoGuard && j.Orphans.IsEmpty() && len(j.TableIDs) == 0 }

// AdvancePhase ends the current phase, and moves to the next one that has work.
func (j *Job) AdvancePhase() {
	j.LastTargetKey = ""
	switch {
	case j.Phase == Pending && j.Guard != NoGuard:
		j.Phase = CountOrphans
	case j.Phase == CountOrphans, j.Phase == Pending && !j.Orphans.IsEmpty():
		j.Phase = DeleteOrphans
	default:
		j.Phase = CopyRows
		j.Orphans = OrphanScope{}
	}
}

// AdvanceCursor records the last row copied. A nil cursor ends the table, or with IsJoined all tables.
func (j *Job) AdvanceCursor(cursor rowcodec.Cursor) {
	j.Cursor = cursor
	switch {
	case cursor != nil:
	case j.IsJoined:
		j.TableIDs = nil
		j.IsJoined = false
	default:
		j.TableIDs = j.TableIDs[1:]
	}
}

// ResetCursor restarts the copy of the table tableID, if it is in progress.
func (j *Job) ResetCursor(tableID uint32) {
	if index := slices.Index(j.TableIDs, tableID); index == 0 || index > 0 && j.IsJoined {
		j.Cursor = nil
		j.IsJoined = false
	}
}

// maxUnguardedDeletions is the number of orphans that may be deleted from a space of any size.
const maxUnguardedDeletions = 10

// ExceedsDeletionLimit reports whether deleting orphanCount of tupleCount tuples requires an operator's confirmation.
func ExceedsDeletionLimit(orphanCount, tupleCount uint64) bool {
	const maxFraction = 10
	return orphanCount > maxUnguardedDeletions && orphanCount*maxFraction > tupleCount
}

// mergeJobs returns a pending job that does the remaining work of first and second. first may be nil.
func mergeJobs(first *Job, second Job) *Job {
	if first == nil {
		first = &Job{IsRateLimited: true, IsRepair: true}
	}
	tableIDs := slices.Concat(first.TableIDs, second.TableIDs)
	slices.Sort(tableIDs)
	merged := &Job{
		Cause:         cmp.Or(first.Cause, second.Cause),
		Guard:         max(first.Guard, second.Guard),
		Orphans:       first.Orphans.mergeWith(second.Orphans),
		TableIDs:      slices.Compact(tableIDs),
		IsRateLimited: first.IsRateLimited && second.IsRateLimited,
		StaleReason:   cmp.Or(first.StaleReason, second.StaleReason),
		IsFull:        first.IsFull || second.IsFull,
		IsRepair:      first.IsRepair && second.IsRepair,
	}
	if second.Guard != NoGuard {
		merged.Cause = second.Cause
	}
	return merged
}
