package resync

import (
	"slices"

	"github.com/replicatord/replicatord/schema/timewindow"
)

// State is what must be scanned before a space is ready. It is stored with the checkpoint.
//
// Invariant: an invalidation from the stream never moves the cursor of a running job backwards.
// Counter-example: a small table is truncated more often than the space can be loaded, and the
// load never ends.
// Test: TestInvalidationKeepsTheCursor.
type State struct {
	// Current is the job in progress. Next covers what was invalidated after Current started.
	Current, Next *Job
	// IsLoading is set while the space lacks rows. Current makes it complete.
	IsLoading bool
	// StartedEmpty is set during a load into an empty space.
	StartedEmpty bool
	// NeedsDiscovery is set while the space's tables, or their versions, are not all known.
	NeedsDiscovery bool
	// HasPartialTransaction is set while some fragments of a large transaction are in the space.
	HasPartialTransaction bool
	// SchemaError says why the tables do not fit the mapping, and GuardError why the deletion guard stopped Current.
	SchemaError, GuardError string
	// Cutoffs are those at which the space's time windows apply. IsExpiring, which is not stored, is set
	// while the deletion of the tuples that precede them is behind.
	Cutoffs      timewindow.Cutoffs
	IsExpiring   bool
	Verification Verification

	StartedScanCount, FinishedScanCount uint64
	LastTableID                         uint32
}

// Enqueue schedules job. A job in progress continues first, so it ends however often the cause recurs.
func (s *State) Enqueue(job Job) {
	switch {
	case s.GuardError != "" && !job.IsRateLimited && !job.IsDone():
		// DDL may have brought the rows back, so the guard counts again.
		s.Restart(job)
	case s.Current != nil && s.Current.Phase != Pending:
		s.Next = mergeJobs(s.Next, job)
	default:
		s.Current = mergeJobs(s.Current, job)
	}
}

// Restart replaces the scheduled jobs by one that does job and their remaining work.
// It is for causes that do not recur by themselves: a start-up or a request.
func (s *State) Restart(job Job) {
	s.Current = mergeJobs(s.Current, *mergeJobs(s.Next, job))
	s.Next = nil
	s.GuardError = ""
	if s.StartedEmpty {
		// The tuples of an unfinished load are not worth protecting.
		s.Current.Guard = NoGuard
	}
}

// AddTables schedules the copy of newly discovered tables, unless a job already lists them.
// They join the current job, which therefore leaves the space complete.
func (s *State) AddTables(tableIDs []uint32) {
	if s.Current == nil {
		s.Current = new(Job)
	}
	added := slices.DeleteFunc(slices.Clone(tableIDs), func(id uint32) bool {
		return slices.Contains(s.Current.TableIDs, id) || s.Next != nil && slices.Contains(s.Next.TableIDs, id)
	})
	switch {
	case len(added) == 0:
	case s.Current.IsJoined:
		// The rows before the shared cursor need a job of their own.
		s.Enqueue(Job{Cause: s.Current.Cause, TableIDs: added})
	default:
		s.Current.TableIDs = slices.Concat(s.Current.TableIDs, added)
	}
}

// RemoveTable takes a table that has left the space out of the jobs.
// isRoot says that it decided which tuples exist; a joined copy continues without any other.
func (s *State) RemoveTable(tableID uint32, isRoot bool) {
	for _, job := range []*Job{s.Current, s.Next, s.Verification.Job} {
		if job == nil {
			continue
		}
		if isRoot || !job.IsJoined {
			job.ResetCursor(tableID)
		}
		job.TableIDs = slices.DeleteFunc(slices.Clone(job.TableIDs), func(id uint32) bool { return id == tableID })
	}
}

// ResetCursors restarts the copies of the table tableID that are in progress.
func (s *State) ResetCursors(tableID uint32) {
	for _, job := range []*Job{s.Current, s.Verification.Job} {
		if job != nil {
			job.ResetCursor(tableID)
		}
	}
}

// Start begins the current job, which is expected to read rowsTotal rows.
func (s *State) Start(rowsTotal uint64) {
	s.Current.AdvancePhase()
	s.Current.RowsTotal = rowsTotal
	s.StartedScanCount++
}

// Finish ends the current job.
func (s *State) Finish() {
	if s.Current.IsFull {
		s.Verification.Finish()
	}
	s.Current = s.Next
	s.Next = nil
	s.IsLoading = false
	s.StartedEmpty = false
	s.FinishedScanCount++
}

// IsWriteSuspended reports whether the stream's changes must be kept out of the space.
func (s *State) IsWriteSuspended() bool {
	return s.Current != nil && s.Current.Guard == CountAndSuspendWrites
}

// IsGuarded reports whether the deletion guard applies to a scheduled job.
func (s *State) IsGuarded() bool {
	return s.Current != nil && s.Current.Guard != NoGuard || s.Next != nil && s.Next.Guard != NoGuard
}

// IsBusy reports whether the space may differ from the source until a job or a large transaction ends.
func (s *State) IsBusy() bool { return s.Current != nil || s.HasPartialTransaction }
