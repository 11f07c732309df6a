package replicator

import (
	"context"

	"github.com/replicatord/replicatord/replicator/pipeline"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/schema/cascade"
)

// planCascades returns the configured spaces, followed by the auxiliary spaces that their foreign keys need.
func (b *sessionBuilder) planCascades() ([]*planner.Space, pipeline.CascadeOptions) {
	configured := b.report.AllSpaces
	options := pipeline.CascadeOptions{IsDisabled: b.report.Settings.LogsCascades() && !b.input.Records.HasUnloggedCascades}
	var tables []cascade.Table
	if !options.IsDisabled {
		tables = planner.ListCascadeTables(configured)
	}
	plan := cascade.NewPlan(tables, planner.FormatAuxiliaryPrefix(b.input.Config))
	plan.Apply()

	planned := planner.AddAuxiliarySpaces(configured, plan, &b.input.Target, b.input.Records)
	options.Fingerprint = planner.ComputeCascadeFingerprint(plan)
	options.StoredPlan = b.input.Records.CascadePlan
	options.IsInterrupted = planner.HasInterruptedCascade(planned, options.Fingerprint, b.input.Records)
	return planned, options
}

// dropUnusedSpaces drops the auxiliary spaces that planned lacks. The first batch must have deleted their state.
func (b *sessionBuilder) dropUnusedSpaces(ctx context.Context, planned []*planner.Space) error {
	var keptNames []string
	for _, space := range planned {
		keptNames = append(keptNames, space.Name)
	}
	return b.writer.DropAuxiliarySpaces(ctx, planner.FormatAuxiliaryPrefix(b.input.Config), keptNames)
}
