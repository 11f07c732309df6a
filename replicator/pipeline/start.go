package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// New returns a pipeline for planned, the spaces of the configuration. Call AddSpace for each, and then Start.
// Its first batch deletes the state that records holds for any other space.
func New(options Options, planned []*planner.Space, records *state.Records) *Pipeline {
	p := &Pipeline{
		options: options,
		batch:   newBatchWriter(options.Writer, len(planned), options.Monitor),
		spaces:  &spaceList{byID: map[uint32]*space{}},
		wakeup:  newWakeupTimer(),
	}
	p.scheduler = newScanScheduler(&p.options, p.batch, p.spaces, p.wakeup)
	p.expiry = expiryScheduler{reader: options.CutoffReader, batch: p.batch}
	p.views = viewScheduler{p.scheduler}
	p.buckets = bucketMover{storage: options.Storage, options: &p.options, batch: p.batch, spaces: p.spaces}
	p.prepared = preparedSet{batch: p.batch, spaces: p.spaces, records: records.Prepared}
	p.requests = requestHandler{options: &p.options, batch: p.batch, spaces: p.spaces}
	for id, stored := range records.Spaces {
		p.requests.plannedRequests = slices.AppendSeq(p.requests.plannedRequests, maps.Keys(stored.TruncationRequests))
		if slices.ContainsFunc(planned, func(s *planner.Space) bool { return s.Stored == stored }) {
			continue
		}
		p.deleteSpaceState(id)
		if plan := stored.Plan; plan != nil && plan.MappingFingerprint != "" {
			// The layout stays, because the fields must not move if the space is mapped again.
			p.batch.PutRecord(sink.KindPlan, id, "", state.Plan{
				TupleLayout: plan.TupleLayout, FilterFingerprint: plan.FilterFingerprint, SpaceName: plan.SpaceName, RemovedFields: plan.RemovedFields,
			})
		}
	}
	return p
}

func (p *Pipeline) deleteSpaceState(spaceID uint32) {
	for _, kind := range []sink.Kind{sink.KindSpace, sink.KindResync, sink.KindTable, sink.KindPendingKey, sink.KindPendingPrefix,
		sink.KindPendingFanOut, sink.KindRejectedRow, sink.KindApplierRequest, sink.KindDefinition} {
		p.batch.DeleteRecords(kind, spaceID)
	}
}

// AddSpace restores the state of planned, which info describes, and schedules the scan that resume calls for.
// It returns the restored state, and whether the stored table versions are still valid.
func (p *Pipeline) AddSpace(planned *planner.Space, info sink.SpaceInfo, resume resync.Resume) (restored resync.State, keepsTables bool) {
	s := &space{Space: planned.Space, batch: p.batch, list: p.spaces, plan: planned.Plan, info: info, tables: tableList{}, rejectedKeys: map[string]bool{}}
	p.spaces.all = append(p.spaces.all, s)
	p.spaces.byID[info.ID] = s
	p.batch.PutRecord(sink.KindPlan, info.ID, "", &s.plan)
	if resume.HasState {
		restoreSpace(s, planned.Stored)
	} else {
		p.deleteSpaceState(info.ID)
	}
	if !s.IsHidden() {
		definition := state.Definition{Specs: planned.Specs, Options: planned.Options}
		p.batch.PutRecord(sink.KindDefinition, info.ID, "", definition.Encode())
	}
	if resume.HasViewChanged {
		// Nothing continues the fan-outs of a space that is no longer derived.
		p.batch.DeleteRecords(sink.KindPendingFanOut, info.ID)
	}
	keepsTables = !s.state.Resume(resume)
	if !keepsTables {
		p.prepared.clear()
		for id := range s.tables {
			removeTable(s, id)
		}
	}
	s.discardReads()
	return s.state, keepsTables
}

func restoreSpace(s *space, stored *state.Space) {
	s.state = *stored.Resync
	for _, tableState := range stored.Tables {
		s.tables[tableState.ID] = table{TableState: tableState}
	}
	for _, key := range stored.PendingKeys {
		s.pendingKeys.Add(key)
	}
	if stored.HasPendingPrefixes {
		s.trackPrefixes(false)
	}
	for _, key := range stored.RejectedKeys {
		s.rejectedKeys[key] = true
	}
}

// Start stores the start position together with the restored state and effects, the feed's
// initial ones. appliedChangeCount is the number of changes of the first transaction that the
// feed skips, and decoderFingerprint identifies the settings under which it counts them.
func (p *Pipeline) Start(ctx context.Context, effects []change.Effect, appliedChangeCount int, decoderFingerprint string) error {
	p.applyEffects(effects)
	p.startCascades()
	p.buckets.start()
	p.appliedChangeCount = appliedChangeCount
	p.decoderFingerprint = decoderFingerprint
	var planned []*mapping.Space
	var infos []sink.SpaceInfo
	for _, s := range p.spaces.all {
		if s.state.HasPartialTransaction && appliedChangeCount == 0 {
			s.state.HasPartialTransaction = false
			s.restartScan(s.newFullScan("a large transaction was interrupted"))
		}
		// A plan that an earlier version stored lacks the source's collations.
		p.spaces.withUncheckedIndexes = append(p.spaces.withUncheckedIndexes, s)
		planned = append(planned, s.Space)
		infos = append(infos, s.info)
	}
	// Invariant: the views are activated before the first write to an input.
	// Counter-example: a row that expired during the downtime leaves its input, and stays in the derived space.
	// Test: TestTimeWindowsInDerivedSpaces.
	p.views.startViews()
	if err := p.expiry.start(ctx, p.spaces.all); err != nil {
		return err
	}
	p.scheduler.verifier.start()
	// The plans were made from the tables as they are now.
	p.spaces.needsReplan = false
	if err := p.options.Writer.RegisterSpaces(ctx, planned, infos); err != nil {
		return err
	}
	return p.drain(ctx)
}

// checkViewPlans returns ErrReplan if a table has stopped fitting a compiled plan. The next session compiles it
// from the source's catalog, or else keeps it, with the space stale.
func (p *Pipeline) checkViewPlans(ctx context.Context) error {
	if !p.spaces.needsReplan || p.appliedChangeCount > 0 {
		return nil
	}
	return cmp.Or(p.drain(ctx), ErrReplan)
}

// updateIndexes gives the indexes of the retyped spaces the collations of their columns.
func (p *Pipeline) updateIndexes(ctx context.Context) error {
	for len(p.spaces.withUncheckedIndexes) > 0 {
		s := p.spaces.withUncheckedIndexes[0]
		p.spaces.withUncheckedIndexes = p.spaces.withUncheckedIndexes[1:]
		fields := s.plan.Fields
		switch {
		case s.View != nil:
			fields = s.copyInputCollations()
		case s.Auxiliary == nil:
			fields = s.plan.InferFieldTypes(s.tables.listBound())
		}
		if s.Visible != nil {
			p.spaces.withUncheckedIndexes = append(p.spaces.withUncheckedIndexes, p.spaces.get(s.Visible))
		}
		hasSameCollations := slices.EqualFunc(fields, s.plan.Fields, func(a, b mapping.Field) bool { return a.SourceCollation == b.SourceCollation })
		if hasSameCollations && !s.hasOutdatedIndex {
			continue
		}
		if err := p.drain(ctx); err != nil {
			return err
		}
		_, err := p.options.Writer.EnsureSpace(ctx, s.Space, fields, p.options.Config.Spaces[s.Name].Indexes, false)
		switch {
		case errors.As(err, new(sink.ServerError)) && !s.hasOutdatedIndex:
			// Outdated tuples may violate the new index. The end of the scan tries again.
			p.options.Log.Warn("the indexes keep their collations", zap.String("space", s.Name), zap.Error(err))
		case err != nil:
			return err
		default:
			s.hasOutdatedIndex = false
			s.plan.Fields = fields
			p.batch.PutRecord(sink.KindPlan, s.info.ID, "", &s.plan)
		}
	}
	return nil
}
