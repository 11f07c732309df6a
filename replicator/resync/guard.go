package resync

import "fmt"

// maxOrphanKeys is the number of orphans up to which their keys are kept.
const maxOrphanKeys = MaxPendingKeys / 2

// OrphanKeys collects the keys that CountOrphans finds. While they are few, re-reading them
// replaces DeleteOrphans. The zero value is an incomplete collection, as after a restart.
type OrphanKeys struct {
	keys       []string
	isComplete bool
}

// NewOrphanKeys returns the collection for a count that starts now.
func NewOrphanKeys() OrphanKeys { return OrphanKeys{isComplete: true} }

// Add records the key of an orphan.
func (o *OrphanKeys) Add(key []byte) {
	if len(o.keys) >= maxOrphanKeys {
		*o = OrphanKeys{}
	}
	if o.isComplete {
		o.keys = append(o.keys, string(key))
	}
}

// ApplyGuardResult continues or stops the current job after CountOrphans has ended, and returns
// the keys to re-read. allTableIDs lists the space's tables, and forceCommand is the command that overrides the guard.
func (s *State) ApplyGuardResult(orphans OrphanKeys, allTableIDs []uint32, forceCommand string) (pendingKeys []string) {
	job := s.Current
	if ExceedsDeletionLimit(job.OrphanCount, job.TupleCount) {
		job.Phase = CountOrphans
		s.GuardError = fmt.Sprintf("%s, and a resync would delete %d of its %d tuples; if the source is right, run %s",
			job.Cause, job.OrphanCount, job.TupleCount, forceCommand)
		return nil
	}
	wasSuspended := s.IsWriteSuspended()
	job.Guard = NoGuard
	if job.IsRepair {
		// DeleteOrphans reports each deletion, and the verification has compared the rows.
		job.RowsTotal += job.TupleCount
		return nil
	}
	if orphans.isComplete && !wasSuspended {
		job.AdvancePhase()
		return orphans.keys
	}
	// While writes were suspended, any table may have changed, also one that joined the space empty.
	job.TableIDs = allTableIDs
	job.RowsTotal += job.TupleCount
	return nil
}

// DisableDeletionGuard lets the current job, which must be pending, delete any number of tuples.
func (s *State) DisableDeletionGuard() { s.Current.Guard = NoGuard }
