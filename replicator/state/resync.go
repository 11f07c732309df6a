package state

import (
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/timewindow"
)

// Resync is the stored form of a resync.State.
type Resync struct {
	Current               *Job   `msgpack:"Current"`
	Next                  *Job   `msgpack:"Next"`
	IsLoading             bool   `msgpack:"Loading"`
	StartedEmpty          bool   `msgpack:"Fresh"`
	NeedsDiscovery        bool   `msgpack:"Unsurveyed"`
	HasPartialTransaction bool   `msgpack:"Partial"`
	SchemaError           string `msgpack:"Unfit"`
	GuardError            string `msgpack:"Blocked"`
	StartedScanCount      uint64 `msgpack:"Scans"`
	FinishedScanCount     uint64 `msgpack:"Finished"`
	LastTableID           uint32 `msgpack:"LastTable"`
	// Cutoffs is missing from format 1.
	Cutoffs timewindow.Cutoffs `msgpack:"Cutoffs,omitempty"`
	// Verification is missing until a daemon that verifies has run.
	Verification *Verification `msgpack:"Verification,omitempty"`
}

// Job is the stored form of a resync.Job. It lists the remaining work, from which the phase follows.
type Job struct {
	Cause          string          `msgpack:"Cause"`
	CountDeletions bool            `msgpack:"Guard"`
	DeleteOrphans  bool            `msgpack:"Sweep"`
	TableIDs       []uint32        `msgpack:"Tables"`
	SuspendWrites  bool            `msgpack:"Held"`
	IsRateLimited  bool            `msgpack:"Routine"`
	StaleReason    string          `msgpack:"Doubt"`
	IsStarted      bool            `msgpack:"Started"`
	LastTargetKey  string          `msgpack:"After"`
	TupleCount     uint64          `msgpack:"Seen"`
	OrphanCount    uint64          `msgpack:"Missing"`
	Cursor         rowcodec.Cursor `msgpack:"Cursor"`
	IsJoined       bool            `msgpack:"Joined"`
	RowsDone       uint64          `msgpack:"Done"`
	RowsTotal      uint64          `msgpack:"Total"`
	// OrphanTables limits DeleteOrphans to the tuples of these tables. Format 1 lacks it.
	OrphanTables []change.TableRef `msgpack:"OrphanTables"`
	IsFull       bool              `msgpack:"Full"`
	IsRepair     bool              `msgpack:"Repair"`
}

// EncodeResync returns the stored form of s.
func EncodeResync(s *resync.State) *Resync {
	return &Resync{
		Current:               encodeJob(s.Current),
		Next:                  encodeJob(s.Next),
		IsLoading:             s.IsLoading,
		StartedEmpty:          s.StartedEmpty,
		NeedsDiscovery:        s.NeedsDiscovery,
		HasPartialTransaction: s.HasPartialTransaction,
		SchemaError:           s.SchemaError,
		GuardError:            s.GuardError,
		StartedScanCount:      s.StartedScanCount,
		FinishedScanCount:     s.FinishedScanCount,
		LastTableID:           s.LastTableID,
		Cutoffs:               s.Cutoffs,
		Verification:          encodeVerification(&s.Verification),
	}
}

func (r *Resync) decode() *resync.State {
	return &resync.State{
		Current:               r.Current.decode(),
		Next:                  r.Next.decode(),
		IsLoading:             r.IsLoading,
		StartedEmpty:          r.StartedEmpty,
		NeedsDiscovery:        r.NeedsDiscovery,
		HasPartialTransaction: r.HasPartialTransaction,
		SchemaError:           r.SchemaError,
		GuardError:            r.GuardError,
		StartedScanCount:      r.StartedScanCount,
		FinishedScanCount:     r.FinishedScanCount,
		LastTableID:           r.LastTableID,
		Cutoffs:               r.Cutoffs,
		Verification:          r.Verification.decode(),
	}
}

func encodeJob(job *resync.Job) *Job {
	if job == nil {
		return nil
	}
	return &Job{
		Cause:          job.Cause,
		CountDeletions: job.Guard != resync.NoGuard,
		SuspendWrites:  job.Guard == resync.CountAndSuspendWrites,
		DeleteOrphans:  !job.Orphans.IsEmpty(),
		OrphanTables:   job.Orphans.Tables,
		TableIDs:       job.TableIDs,
		IsRateLimited:  job.IsRateLimited,
		StaleReason:    job.StaleReason,
		IsStarted:      job.Phase != resync.Pending,
		LastTargetKey:  job.LastTargetKey,
		TupleCount:     job.TupleCount,
		OrphanCount:    job.OrphanCount,
		Cursor:         job.Cursor,
		IsJoined:       job.IsJoined,
		RowsDone:       job.RowsDone,
		RowsTotal:      job.RowsTotal,
		IsFull:         job.IsFull,
		IsRepair:       job.IsRepair,
	}
}

func (j *Job) decode() *resync.Job {
	if j == nil {
		return nil
	}
	job := &resync.Job{
		Cause:         j.Cause,
		Orphans:       resync.OrphanScope{IsWholeSpace: j.DeleteOrphans && len(j.OrphanTables) == 0, Tables: j.OrphanTables},
		TableIDs:      j.TableIDs,
		IsRateLimited: j.IsRateLimited,
		StaleReason:   j.StaleReason,
		TupleCount:    j.TupleCount,
		OrphanCount:   j.OrphanCount,
		Cursor:        j.Cursor,
		IsJoined:      j.IsJoined,
		RowsDone:      j.RowsDone,
		RowsTotal:     j.RowsTotal,
		IsFull:        j.IsFull,
		IsRepair:      j.IsRepair,
	}
	switch {
	case j.SuspendWrites:
		job.Guard = resync.CountAndSuspendWrites
	case j.CountDeletions:
		job.Guard = resync.CountFirst
	}
	if j.IsStarted {
		job.AdvancePhase()
	}
	job.LastTargetKey = j.LastTargetKey
	return job
}
