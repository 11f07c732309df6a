package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// memoryMarginPercent covers the error of the estimate.
const memoryMarginPercent = 20

// RebuildPlan is what a rebuild will do on one target.
type RebuildPlan struct {
	Config *config.Config
	Spaces []*SpaceRebuild
	// NeededBytes is the memtx memory that the staging spaces will take, and FreeBytes what is left now.
	NeededBytes, FreeBytes uint64
}

// SpaceRebuild is the rebuild of one space.
type SpaceRebuild struct {
	Record sink.Rebuild
	// OldInfo and OldPlan describe the space as it is now.
	OldInfo sink.SpaceInfo
	OldPlan *state.Plan
	// IsOldUpdated is set if the old space keeps being replicated, and IsResumed if the rebuild was already in progress.
	IsOldUpdated, IsResumed bool
	// OldState is the state of the old space now.
	OldState sink.SpaceState
	Staging  *planner.Space
	Preview  sink.StagingPreview
}

// PlanRebuilds checks that the spaces names can be rebuilt, and returns a plan for each target of cfg. It changes nothing.
func PlanRebuilds(ctx context.Context, cfg *config.Config, names []string) ([]*RebuildPlan, error) {
	var plans []*RebuildPlan
	for _, target := range cfg.ListTargets() {
		plan, err := planTargetRebuilds(ctx, target, names)
		if err != nil {
			var problems []error
			for _, problem := range errorclass.Split(err) {
				problems = append(problems, target.WrapTargetError(errors.New(mapping.RemoveStagingPrefixes(problem.Error()))))
			}
			return nil, errors.Join(problems...)
		}
		plans = append(plans, plan)
	}
	if !slices.ContainsFunc(plans, func(plan *RebuildPlan) bool { return len(plan.Spaces) > 0 }) {
		return nil, fmt.Errorf("no daemon has replicated space %s, so there is nothing to rebuild; start %s", names[0], cfg.FormatCommand("run"))
	}
	return plans, nil
}

// rebuildPlanner runs the preflight as if the target had the records of the rebuilds.
type rebuildPlanner struct {
	*preflight.Inspection
	plan *RebuildPlan
}

func planTargetRebuilds(ctx context.Context, cfg *config.Config, names []string) (*RebuildPlan, error) {
	p := rebuildPlanner{Inspection: preflight.Inspect(ctx, preflight.Input{Config: cfg}), plan: &RebuildPlan{Config: cfg}}
	defer p.Close()
	if p.TargetError != nil || p.Source == nil {
		return nil, p.JoinProblems()
	}
	status, err := p.Sink.GetStatus(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := p.addSpace(name, &status); err != nil {
			return nil, fmt.Errorf("cannot rebuild space %s: %w", name, err)
		}
	}
	// The first run yields the layouts, from which the staging spaces follow. The second checks those.
	if _, err := p.runPreflight(); err != nil {
		return nil, err
	}
	for _, space := range p.plan.Spaces {
		if err := p.previewStagingSpace(ctx, space); err != nil {
			return nil, fmt.Errorf("cannot rebuild space %s: %w", space.Record.Name, err)
		}
	}
	p.EstimatesMemory = true
	report, err := p.runPreflight()
	if err != nil {
		return nil, err
	}
	if err := p.Sink.CheckLeaseRequest(ctx, preflight.NewLeaseRequest(cfg, p.Target, "")); err != nil {
		return nil, err
	}
	return p.plan, p.checkMemory(report)
}

// addSpace adds the space name to the plan, if it has been replicated. A rebuild in progress continues, unless status has it as stale.
func (p *rebuildPlanner) addSpace(name string, status *sink.Status) error {
	truncateCommand := p.Config.FormatCommand("resync --allow-truncate", name)
	if _, err := strconv.ParseUint(name, 10, 32); err == nil {
		return fmt.Errorf("it is mapped by id, and the new space would have another; map it by name, or run %s, during which it is incomplete", truncateCommand)
	}
	hasCalls := func(spec mapping.Spec) bool { return spec.InsertCall+spec.UpdateCall+spec.DeleteCall != "" }
	if slices.ContainsFunc(planner.GetDefinition(p.Config, name).Specs, hasCalls) {
		return fmt.Errorf("its *_call functions decide where a row is stored; remove them, or run %s, during which it is incomplete", truncateCommand)
	}
	info := p.Target.Spaces[slices.Index(planner.ListReferences(p.Config), name)]
	stored := p.Records.Spaces[info.ID]
	if info.ID == 0 || stored == nil || stored.Plan == nil {
		return nil
	}
	if stored.Plan.Sharding != nil || p.Config.Spaces[name].Sharding != nil {
		// The storages must keep one layout.
		allStorages := *p.Config
		allStorages.Tarantool.TargetName = ""
		return fmt.Errorf("vshard would move tuples between storages that have swapped it and others that have not; "+
			"map a space with another name, or run %s, during which it is incomplete", allStorages.FormatCommand("resync --allow-truncate", name))
	}
	space := &SpaceRebuild{OldInfo: info, OldPlan: stored.Plan, OldState: status.Spaces[name].State}
	_, space.IsOldUpdated = planner.FindOldDefinition(p.Config, name, info, p.Records)
	previous, hasPrevious := p.Records.Rebuilds[info.ID]
	space.IsResumed = status.Rebuilds[name].State != sink.Stale && planner.IsRebuildCurrent(p.Config, &p.Target, info.ID, &previous)
	space.Record = previous
	if !space.IsResumed {
		space.Record = sink.Rebuild{Name: name}
		if hasPrevious {
			space.Record.Attempt = previous.Attempt + 1
		}
		space.Record.StagingName = planner.FormatStagingName(p.Config, name, space.Record.Attempt)
	}
	p.plan.Spaces = append(p.plan.Spaces, space)
	return nil
}

// runPreflight plans the staging spaces.
func (p *rebuildPlanner) runPreflight() (*preflight.Report, error) {
	rebuilds := map[uint32]sink.Rebuild{}
	maps.Copy(rebuilds, p.Records.Rebuilds)
	for _, space := range p.plan.Spaces {
		rebuilds[space.OldInfo.ID] = space.Record
	}
	p.Records.Rebuilds = rebuilds
	report, err := preflight.Run(p.Input)
	if err != nil {
		return nil, err
	}
	for _, space := range p.plan.Spaces {
		index := slices.IndexFunc(report.Spaces, func(planned *planner.Space) bool { return planned.Reference == space.Record.StagingName })
		space.Staging = report.Spaces[index]
	}
	return report, report.JoinProblems()
}

// previewStagingSpace completes the record of space, and has the next preflight find its staging space.
func (p *rebuildPlanner) previewStagingSpace(ctx context.Context, space *SpaceRebuild) (err error) {
	if space.IsResumed && space.Staging.Info.ID != 0 {
		return nil
	}
	space.Record.Fields = planner.ListRebuildFields(&space.Staging.TupleLayout, &space.OldPlan.TupleLayout)
	space.Record.Key = nil
	for _, number := range space.Staging.Key {
		space.Record.Key = append(space.Record.Key, number+1)
	}
	space.Preview, err = p.Sink.PreviewRebuild(ctx, space.OldInfo.ID, space.Record)
	if err != nil || space.Staging.Info.ID != 0 {
		return err
	}
	info := space.Preview.Info
	// Tarantool reuses the id of a space that was rolled back. No space has this one.
	info.ID = math.MaxUint32 - uint32(len(p.Target.HiddenSpaces))
	p.Target.HiddenSpaces = append(p.Target.HiddenSpaces, info)
	return nil
}

// checkMemory sets the sizes in the plan, and returns an error if the staging spaces may not fit beside the old ones.
func (p *rebuildPlanner) checkMemory(report *preflight.Report) error {
	plan := p.plan
	plan.FreeBytes = p.Target.Memory - min(p.Target.Memory, p.Target.Used)
	for _, space := range plan.Spaces {
		if space.OldInfo.Engine != "vinyl" {
			plan.NeededBytes += estimateRemainingBytes(space, report.MemoryEstimates[space.Staging])
		}
	}
	requiredBytes := plan.NeededBytes * (100 + memoryMarginPercent) / 100
	if requiredBytes <= plan.FreeBytes {
		return nil
	}
	const mebibyte = 1 << 20
	return fmt.Errorf("the rebuild needs about %s and a margin of %d%%, and memtx_memory has %s left; in Tarantool, run box.cfg{memtx_memory = %d}",
		humanize.IBytes(plan.NeededBytes), memoryMarginPercent, humanize.IBytes(plan.FreeBytes), (p.Target.Used+requiredBytes)*5/4/mebibyte*mebibyte+mebibyte)
}

// estimateRemainingBytes returns the part of estimate that is not loaded yet. The source's row counts may be
// outdated, so the old space is a lower bound if it has the same rows.
func estimateRemainingBytes(space *SpaceRebuild, estimate preflight.MemoryEstimate) uint64 {
	totalBytes := estimate.SpaceBytes + estimate.HiddenBytes
	oldPlan := space.OldPlan
	hasSameRows := oldPlan.FilterFingerprint == space.Staging.Plan.FilterFingerprint && oldPlan.QueryFingerprint == space.Staging.Plan.QueryFingerprint
	switch {
	case estimate.TupleCount == 0:
		totalBytes = max(totalBytes, space.OldInfo.ByteCount)
	case hasSameRows && space.OldInfo.TupleCount > estimate.TupleCount:
		totalBytes = totalBytes / estimate.TupleCount * space.OldInfo.TupleCount
	}
	loadedBytes := space.Staging.Info.ByteCount
	for _, hidden := range space.Staging.Hidden {
		loadedBytes += hidden.Info.ByteCount
	}
	return totalBytes - min(totalBytes, loadedBytes)
}
