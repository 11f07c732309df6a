package pipeline

import (
	"cmp"
	"reflect"
	"time"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

// applyEffects updates the resync state for what the feed reports besides row changes.
func (p *Pipeline) applyEffects(effects []change.Effect) {
	for _, effect := range effects {
		switch effect := effect.(type) {
		case change.TableUpdated:
			updateTable(p.spaces.get(effect.Space), effect)
		case change.IdentityUpdated:
			updateIdentity(p.spaces.get(effect.Space), effect)
		case change.TableRemoved:
			removeTable(p.spaces.get(effect.Space), effect.ID)
		case change.DiscoveryUpdated:
			updateDiscovery(p.spaces.get(effect.Space), effect)
		case change.TablesDiscovered:
			addDiscoveredTables(p.spaces.get(effect.Space), effect.TableIDs)
		case change.RowsInvalidated:
			invalidateRows(p.spaces.get(effect.Space), effect)
		case change.SpaceEmptied:
			truncateSpace(p.spaces.get(effect.Space), effect.Cause)
		case change.FragmentsInvalidated:
			for _, s := range p.spaces.all {
				if s.state.HasPartialTransaction {
					s.enqueueFullScan(effect.Cause)
				}
			}
		case change.XAPrepared:
			p.prepared.add(effect)
		case change.XAFinished:
			p.prepared.finish(effect)
		case change.XACleared:
			p.prepared.clear()
		}
	}
}

func updateTable(s *space, update change.TableUpdated) {
	id := update.State.ID
	previous := s.tables[id]
	s.list.hasTableChange = true
	s.tables[id] = table{TableState: update.State, bound: cmp.Or(update.Bound, previous.bound)}
	s.state.LastTableID = max(s.state.LastTableID, id)
	if !reflect.DeepEqual(previous.TableState, update.State) {
		s.batch.PutRecord(sink.KindTable, s.info.ID, state.FormatTableKey(id), &update.State)
	}
	if update.State.IsShadow {
		s.markDirty()
		return
	}
	keepsOrder := previous.Version != nil
	if previous.bound != nil {
		keepsOrder = update.Bound == nil || update.Bound.HasSameOrder(previous.bound)
	}
	if !keepsOrder {
		s.state.ResetCursors(id)
	}
	s.discardReads()
}

func updateIdentity(s *space, update change.IdentityUpdated) {
	updated := s.tables[update.ID]
	updated.Identity = update.Identity
	s.tables[update.ID] = updated
	s.batch.PutRecord(sink.KindTable, s.info.ID, state.FormatTableKey(update.ID), &updated.TableState)
}

func removeTable(s *space, id uint32) {
	removed := s.tables[id]
	delete(s.tables, id)
	s.list.hasTableChange = true
	s.batch.DeleteRecord(sink.KindTable, s.info.ID, state.FormatTableKey(id))
	if !removed.IsShadow {
		s.state.RemoveTable(id, removed.MappingIndex == 0)
		s.discardReads()
	}
}

func updateDiscovery(s *space, update change.DiscoveryUpdated) {
	if update.RecheckCount < s.recheckCount {
		// It is older than a recheck that the feed has yet to accept.
		return
	}
	s.state.NeedsDiscovery = update.IsPending
	hasErrorChanged := update.SchemaError != s.state.SchemaError
	s.state.SchemaError = update.SchemaError
	// The previous SchemaError may have prevented the compilation that another input's error requires.
	if hasErrorChanged && s.plan.DependsOnCatalog(s.Space) && s.hasSchemaErrorInPlan() {
		s.list.needsReplan = true
	}
	if s.scan.failureCount == 0 {
		s.scan.progress.WaitReason = update.WaitReason
	}
	// The events of an undiscovered table are skipped, so the space falls further behind with each failure.
	s.scan.progress.IsRetryLimitReached = max(s.scan.failureCount, update.FailureCount) >= maxFailures
	s.discardReads()
}

func addDiscoveredTables(s *space, tableIDs []uint32) {
	s.state.AddTables(tableIDs)
	if len(tableIDs) > 0 {
		s.scan.retryAt = time.Time{}
	}
	s.list.withUncheckedIndexes = append(s.list.withUncheckedIndexes, s)
	s.discardReads()
}

func invalidateRows(s *space, invalidation change.RowsInvalidated) {
	job := resync.Job{Cause: invalidation.Cause, TableIDs: invalidation.CopyTableIDs, Orphans: resync.OrphanScope{Tables: invalidation.OrphanTables}}
	if invalidation.IsWholeSpace {
		job = s.newFullScan(invalidation.Cause)
	}
	job.IsRateLimited = invalidation.IsRecurring
	if invalidation.NeedsGuard {
		job.Guard = resync.CountFirst
	}
	if invalidation.MayLackRows {
		s.state.IsLoading = true
	}
	s.enqueueScan(job)
}

func truncateSpace(s *space, cause string) {
	// A trigger or a *_call must see each deletion, and the tuples of other sources and of moving buckets must stay.
	if s.HasCalls() || s.IsShareable() || s.Sharding != nil || s.info.RequiresOrdering || s.state.IsWriteSuspended() {
		s.enqueueScan(resync.NewFullScan(cause, nil))
		return
	}
	if s.Auxiliary != nil && s.Auxiliary.Dependents != nil {
		s.resyncDependents(cause)
	}
	s.batch.Truncate(s.Space)
	s.invalidateReader(cause)
	s.discardReads()
}
