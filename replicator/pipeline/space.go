package pipeline

import (
	"slices"
	"time"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// space keeps one target space's resync state, and stores each change to it with the batch.
type space struct {
	*mapping.Space
	batch *batchWriter
	list  *spaceList

	plan   state.Plan
	info   sink.SpaceInfo
	tables tableList
	state  resync.State

	pendingKeys  resync.PendingKeys
	rejectedKeys map[string]bool
	// windows are those of the reads in progress.
	windows      []*snapshot.Window
	scan         scanRuntime
	cascades     cascadeState
	expiry       expiryState
	view         viewRuntime
	verification verificationRuntime
	// hasOutdatedIndex is set if the applier has asked for an index to be built.
	hasOutdatedIndex bool

	// recheckCount is the number of rechecks requested from the feed.
	recheckCount uint64
	// suspendedSince is the time of the first change that was dropped while writes are suspended.
	suspendedSince     time.Time
	isDirty            bool
	persistedCondition sink.SpaceCondition
}

// spaceList holds a pipeline's spaces, and which of them have pending work.
type spaceList struct {
	// all is indexed by mapping.Space.Index.
	all  []*space
	byID map[uint32]*space
	// dirty lists the spaces whose records the next batch must store.
	dirty []*space
	// withUncheckedIndexes lists the spaces whose tables have new versions, which may call for other indexes.
	withUncheckedIndexes []*space
	// withPrefixes lists the spaces that have pending prefixes.
	withPrefixes []*space
	// hasTableChange and hasUnloggedCascade are set when the cascade plan may be out of date.
	hasTableChange, hasUnloggedCascade bool
	// mayNeedRead is set while any space may need a read.
	mayNeedRead bool
	// derived lists the spaces that have a view. lastStepSequence is the last batch with a page or a continuation of any.
	derived          []*space
	mayHaveViewWork  bool
	lastStepSequence uint64
	nextDerivedIndex int
	// needsReplan is set once a compiled plan no longer fits a table.
	needsReplan bool
	buckets     bucketFilter
}

func (l *spaceList) get(planned *mapping.Space) *space { return l.all[planned.Index] }

func (l *spaceList) getOwner(rowChange *change.Change) *space {
	return l.get(rowChange.Table.Mapping.Space)
}

func (l *spaceList) findByID(id uint32) *space { return l.byID[id] }

// persistDirty adds the records of the dirty spaces to the batch, and reports whether the state of any changed.
func (l *spaceList) persistDirty() (hasStateChange bool) {
	for _, s := range l.dirty {
		record := buildSpaceRecord(s.Space, &s.state, &s.scan.progress)
		for _, input := range s.listViewInputs() {
			record.ViewInputIDs = append(record.ViewInputIDs, input.info.ID)
		}
		for _, input := range s.cascades.inputs {
			record.InputIDs = append(record.InputIDs, input.info.ID)
		}
		s.batch.PutRecord(sink.KindResync, s.info.ID, "", state.EncodeResync(&s.state))
		s.batch.PutRecord(sink.KindSpace, s.info.ID, "", record)
		if s.Sharding != nil {
			s.batch.ReviewBuckets(s.Space, false)
		}
		hasStateChange = hasStateChange || record.SpaceCondition != s.persistedCondition
		s.persistedCondition = record.SpaceCondition
		s.isDirty = false
	}
	l.dirty = l.dirty[:0]
	return hasStateChange
}

func buildSpaceRecord(planned *mapping.Space, resyncState *resync.State, progress *resync.Progress) sink.SpaceRecord {
	record := resyncState.BuildStatusRecord(planned.Name, progress)
	record.IsAuxiliary = planned.IsHidden() || planned.IsStaging()
	record.IsSharded = planned.Sharding != nil
	record.IsGuarded = record.IsSharded && resyncState.IsGuarded()
	if planned.Visible != nil {
		record.TableName = planned.GetRootMapping().String()
	}
	return record
}

// markDirty must follow each change to state or info.
func (s *space) markDirty() {
	s.batch.Modes[s.Index] = sink.Mode{DisableCoalescing: s.info.RequiresOrdering, EvictOnConflict: s.state.IsBusy()}
	s.list.mayNeedRead = true
	s.list.mayHaveViewWork = true
	if !s.isDirty {
		s.isDirty = true
		s.list.dirty = append(s.list.dirty, s)
	}
}

// discardReads has the reads in progress repeated from the stored cursor.
func (s *space) discardReads() {
	s.scan.generation++
	s.scan.readAheadJob = nil
	s.scan.barrierSequence = s.batch.getNextSequence()
	s.markDirty()
}

func (s *space) newFullScan(cause string) resync.Job {
	return resync.NewFullScan(cause, s.tables.listIDs())
}

// enqueueScan schedules job, without the tables that have yet to be discovered. Discovery adds those to
// the current job; in the next one, their rows would still be missing when the space stops loading.
func (s *space) enqueueScan(job resync.Job) {
	job.TableIDs = slices.DeleteFunc(slices.Clone(job.TableIDs), func(id uint32) bool { return s.tables[id].bound == nil })
	s.state.Enqueue(job)
	s.markIncomplete()
	s.markDirty()
}

// enqueueFullScan is for a cause that can recur at any rate.
func (s *space) enqueueFullScan(cause string) {
	job := s.newFullScan(cause)
	job.IsRateLimited = true
	s.enqueueScan(job)
}

func (s *space) restartScan(job resync.Job) {
	s.state.Restart(job)
	s.markIncomplete()
	s.scan.retryAt = time.Time{}
	s.discardReads()
}

func (s *space) setPartialTransaction(hasPartialTransaction bool) {
	if s.state.HasPartialTransaction != hasPartialTransaction {
		s.state.HasPartialTransaction = hasPartialTransaction
		s.markDirty()
	}
}

// applyChange adds a committed change to the batch, or the invalidation that stands for it.
func (s *space) applyChange(rowChange *change.Change) {
	if s.state.IsWriteSuspended() {
		if s.suspendedSince.IsZero() {
			s.suspendedSince = time.Now()
		}
		return
	}
	if !s.isWritten(rowChange.Bucket) {
		s.skipChange(rowChange)
		return
	}
	if s.Auxiliary != nil {
		s.batch.CheckAuxiliaryChange(rowChange)
	}
	switch rowChange.Kind {
	case change.InvalidateKey:
		s.invalidateKey(rowChange.Key)
	case change.ConversionError:
		s.rejectRow(rowChange.Key, rowChange.Values)
	case change.InvalidateTable:
		s.invalidateTable(rowChange.Table, string(rowChange.Values))
		s.list.hasUnloggedCascade = s.list.hasUnloggedCascade || hasAncestors(rowChange.Table)
	case change.InvalidatePrefix:
		s.invalidatePrefix(rowChange)
	default:
		rowChange = s.applyTimeWindows(rowChange)
		s.batch.AddChange(rowChange)
		s.recordInWindows(rowChange)
	}
}

func (s *space) recordInWindows(rowChange *change.Change) {
	for _, window := range s.windows {
		window.RecordChange(rowChange)
	}
}

func (s *space) invalidateTable(table *mapping.BoundTable, cause string) {
	ref := change.TableRef{MappingIndex: table.Mapping.Index, ID: table.ID, Name: table.Version.Table.Name}
	orphans := resync.OrphanScope{Tables: []change.TableRef{ref}}
	s.enqueueScan(resync.Job{Cause: cause, Orphans: orphans, TableIDs: []uint32{table.ID}, IsRateLimited: true})
}
