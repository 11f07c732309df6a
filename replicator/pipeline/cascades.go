package pipeline

import (
	"context"
	"slices"

	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/cascade"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// maxCascadeKeys is the number of pending keys at which a space expands no more prefixes.
const maxCascadeKeys = 2048

// CascadeOptions describes the cascade plan of a session.
type CascadeOptions struct {
	// Fingerprint is that of the plan, and StoredPlan describes the previous session's.
	Fingerprint string
	StoredPlan  state.CascadePlan
	// IsDisabled is set, and the plan is empty, while the source has logged every cascade.
	IsDisabled bool
	// IsInterrupted is set if the plan cannot complete the cascades that were in progress.
	IsInterrupted bool
}

// cascadeState is one space's part in the cascades. It is not stored.
type cascadeState struct {
	// inputs are the auxiliary spaces that the space's lookups read, and readers the spaces that have it as an input.
	inputs, readers []*space
	hasPrefixes     bool
	// expansionSequence is the batch with the last expansion, and expansionBarrier its barrier.
	expansionSequence, expansionBarrier uint64
	// isBlocked is set if that expansion found no prefix that was old enough.
	isBlocked bool
	// completeAfter is the FinishedScanCount from which an auxiliary space has every row of its table.
	completeAfter uint64
	// hasUnreadRows is set while an auxiliary space may lack rows whose keys are pending.
	hasUnreadRows bool
}

// startCascades links the spaces, once all were added, and stores the plan.
func (p *Pipeline) startCascades() {
	options := &p.options.Cascades
	plan := state.CascadePlan{Fingerprint: options.Fingerprint}
	for _, s := range p.spaces.all {
		for _, planned := range s.ListInputs() {
			input := p.spaces.get(planned)
			s.cascades.inputs = append(s.cascades.inputs, input)
			input.cascades.readers = append(input.cascades.readers, s)
		}
		s.cascades.hasUnreadRows = s.pendingKeys.GetKeyCount() > 0
		s.markIncomplete()
		if s.Auxiliary != nil && s.state.Current != nil {
			// No application reads the space.
			s.state.DisableDeletionGuard()
		}
		if s.Auxiliary == nil && slices.ContainsFunc(s.Mappings, hasLookups) {
			plan.SpaceIDs = append(plan.SpaceIDs, s.info.ID)
		}
		if options.IsInterrupted && slices.Contains(options.StoredPlan.SpaceIDs, s.info.ID) {
			s.enqueueFullScan("a foreign key changed during its cascade")
		}
	}
	if plan.Fingerprint != "" || options.StoredPlan.Fingerprint != "" {
		p.batch.PutRecord(sink.KindCascadePlan, 0, "", plan)
	}
}

func hasLookups(tableMapping *mapping.Mapping) bool { return len(tableMapping.Lookups) > 0 }

// markIncomplete must follow the scheduling of a scan that may find rows which the space lacks.
func (s *space) markIncomplete() {
	s.cascades.completeAfter = s.state.FinishedScanCount
	for _, job := range []*resync.Job{s.state.Current, s.state.Next} {
		if job != nil {
			s.cascades.completeAfter++
		}
	}
}

// isComplete reports whether an auxiliary space has every row of its table. It may have deleted rows too.
func (s *space) isComplete() bool {
	if s.pendingKeys.GetKeyCount() == 0 {
		s.cascades.hasUnreadRows = false
	}
	// The owner's key follows a pending key, but the children of a row that was never stored are unknown.
	mayLackParents := s.cascades.hasUnreadRows && s.Auxiliary.Dependents != nil
	return s.state.FinishedScanCount >= s.cascades.completeAfter && !s.state.NeedsDiscovery && len(s.rejectedKeys) == 0 && !mayLackParents
}

// isWaitingForInputs reports whether the scan of a configured space should not start yet. Each cascade
// during the load of an input invalidates the table, which costs nothing until the scan has started.
func (s *space) isWaitingForInputs() bool {
	return s.Auxiliary == nil && slices.ContainsFunc(s.cascades.inputs, func(input *space) bool {
		return input.state.IsLoading && input.state.SchemaError == "" && !input.scan.progress.IsRetryLimitReached
	})
}

// resyncDependents schedules a scan of each space that depends on s, after its pending cascades were discarded.
func (s *space) resyncDependents(cause string) {
	for _, reader := range s.cascades.readers {
		if reader.Auxiliary == nil {
			reader.enqueueFullScan(cause)
		}
	}
}

// invalidateInputKeys re-reads key for the auxiliary spaces that have the keys of s.
func (s *space) invalidateInputKeys(key []byte) {
	for _, input := range s.cascades.inputs {
		if input.Auxiliary.Owner == s.Space {
			input.invalidateKey(key)
		}
	}
}

// invalidatePrefix stores a cascade, or scans the table if an auxiliary space may lack some of its rows.
func (s *space) invalidatePrefix(rowChange *change.Change) {
	lookups := rowChange.Table.Mapping.Lookups
	lookup := &lookups[rowChange.LookupIndex]
	// The rows that s itself lacks are read later, with the cascade applied.
	isUsable := func(lookup *mapping.Lookup) bool {
		return lookup.IsDirect() && lookup.Space == s.Space || s.list.get(lookup.Space).isComplete()
	}
	canLookUp := isUsable(lookup)
	for i := range lookups {
		// The rows of an ancestor resolve to the table through the other lookups.
		canLookUp = canLookUp && (lookup.IsDirect() || isUsable(&lookups[i]))
	}
	if owner := rowChange.Table.Mapping.Space; owner.Sharding != nil && lookup.Space != owner {
		// No log can replay a cascade through an auxiliary space.
		s.batch.ReviewBuckets(owner, true)
	}
	if canLookUp {
		s.batch.AddPendingPrefix(lookup.FieldSet, rowChange.Key)
		for _, window := range s.list.get(lookup.Space).windows {
			window.Prefixes.Add(rowChange.Key)
		}
		return
	}
	// An auxiliary space gets here only for deletions, which leave it complete. Otherwise steady
	// deletions in a table that refers to itself would never let it become complete.
	completeAfter := s.cascades.completeAfter
	s.invalidateTable(rowChange.Table, "a foreign key cascades to "+rowChange.Table.FormatName()+" while its auxiliary space is being loaded")
	s.cascades.completeAfter = completeAfter
}

// requeuePrefixes adds the prefixes of entry again, if a cascade since its read may have had one. It must follow the entry's write.
//
// Invariant: a row that was read before a cascade to it is read again.
// Counter-example: a chunk is read, the source deletes its rows by a cascade, the lookup finds
// nothing, and the chunk then writes the rows.
// Test: TestCascadesDuringInitialLoad.
func (s *space) requeuePrefixes(read *chunkRead, entry *change.KeyChange) {
	for fields, prefix := range read.buffer.window.Prefixes.FindMatches(entry) {
		s.batch.AddPendingPrefix(mapping.FieldSet{Space: s.Space, Fields: fields}, prefix)
	}
}

// requeueKeyIfCascaded is repeatPrefixes for a read of pending keys. It must precede clearPendingKey.
func (s *space) requeueKeyIfCascaded(read *chunkRead, entry *change.KeyChange) {
	for range read.buffer.window.Prefixes.FindMatches(entry) {
		s.trackPendingKey(string(entry.Key))
	}
}

// invalidateResolvedKeys moves keys from resolved to the pending keys, and reports whether they all fit in the batch.
func (s *space) invalidateResolvedKeys(resolved *snapshot.ResolvedKeys) bool {
	if resolved.IsTruncated {
		*resolved = snapshot.ResolvedKeys{}
		s.enqueueFullScan("a foreign key has changed the keys of many rows")
	}
	for len(resolved.Keys) > 0 && !s.batch.isFull() {
		key := string(resolved.Keys[0])
		resolved.Keys = resolved.Keys[1:]
		// The cause is as old as the partial key, so replicatord.wait must count it.
		s.batch.PutRecord(sink.KindPendingKey, s.info.ID, key, 0)
		s.cascades.hasUnreadRows = true
		s.trackPendingKey(key)
		// An auxiliary space resolves the partial key later, when another cascade may have moved or deleted the row.
		s.invalidateInputKeys([]byte(key))
	}
	return len(resolved.Keys) == 0
}

// trackPrefixes records that the space has pending prefixes.
func (s *space) trackPrefixes(isBlocked bool) {
	s.cascades.isBlocked = isBlocked
	if !s.cascades.hasPrefixes {
		s.cascades.hasPrefixes = true
		s.list.withPrefixes = append(s.list.withPrefixes, s)
	}
}

// expandPrefixes adds a page of each space's pending prefixes to the batch, unless enough keys are pending.
func (c *scanScheduler) expandPrefixes() {
	c.spaces.withPrefixes = slices.DeleteFunc(c.spaces.withPrefixes, func(s *space) bool {
		barrier := c.getBarrier(s)
		if !s.canExpand() || s.cascades.isBlocked && barrier == s.cascades.expansionBarrier || c.batch.isFull() {
			return false
		}
		c.batch.ExpandPrefixes(s.Space, barrier)
		s.cascades.hasPrefixes = false
		s.cascades.expansionSequence = c.batch.getNextSequence()
		s.cascades.expansionBarrier = barrier
		return true
	})
}

// getBarrier returns the last batch that was sent before the oldest unwritten read of s started.
func (c *scanScheduler) getBarrier(s *space) uint64 {
	for _, read := range slices.Concat(c.waiting, c.running) {
		if read.space == s {
			return read.firstMissedSequence - 1
		}
	}
	return c.batch.getNextSequence()
}

// canExpand bounds the stored state: the spaces to which the rows of s lead must have caught up.
func (s *space) canExpand() bool {
	isBehind := func(reader *space) bool {
		// Two tables that refer to each other must not wait for each other.
		if slices.Contains(s.cascades.inputs, reader) {
			return false
		}
		hasPrefixes := reader.cascades.hasPrefixes && !reader.cascades.isBlocked || reader.isExpanding()
		return reader.state.SchemaError == "" && (hasPrefixes || reader.pendingKeys.GetKeyCount() >= maxCascadeKeys)
	}
	return !s.isExpanding() && s.pendingKeys.GetKeyCount() < maxCascadeKeys && !slices.ContainsFunc(s.cascades.readers, isBehind)
}

func (s *space) isExpanding() bool { return s.batch.ackedCount < s.cascades.expansionSequence }

// checkCascadePlan returns ErrReplan if the tables at the checkpoint need another plan.
func (p *Pipeline) checkCascadePlan(ctx context.Context) error {
	spaces := p.spaces
	options := &p.options.Cascades
	if spaces.hasUnloggedCascade && options.IsDisabled {
		p.batch.PutRecord(sink.KindUnloggedCascades, 0, "", true)
		options.IsDisabled = false
		spaces.hasTableChange = true
	}
	if !spaces.hasTableChange || options.IsDisabled || p.appliedChangeCount > 0 {
		return nil
	}
	var tables []cascade.Table
	for _, s := range spaces.all {
		if s.Auxiliary != nil {
			continue
		}
		// A table that is being replaced keeps its indexes and auxiliary spaces.
		if s.state.NeedsDiscovery && s.state.SchemaError == "" {
			return nil
		}
		for _, id := range s.tables.listIDs() {
			if table := s.tables[id]; table.Version != nil {
				tables = append(tables, cascade.Table{Mapping: s.Mappings[table.MappingIndex], Version: table.Version})
			}
		}
	}
	spaces.hasTableChange = false
	plan := cascade.NewPlan(tables, planner.FormatAuxiliaryPrefix(p.options.Config))
	if planner.ComputeCascadeFingerprint(plan) == options.Fingerprint {
		return nil
	}
	if err := p.drain(ctx); err != nil {
		return err
	}
	return ErrReplan
}

func hasAncestors(table *mapping.BoundTable) bool { return len(table.Version.Ancestors) > 0 }
