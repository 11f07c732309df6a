package replicator

import (
	"context"
	"slices"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/cluster"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/schema/mapping"
)

// listStorageNames returns the names of the targets of cfg if they are a vshard cluster.
func listStorageNames(cfg *config.Config) []string {
	if cfg.Tarantool.VShard == nil {
		return nil
	}
	var names []string
	for _, target := range cfg.Tarantool.Targets {
		names = append(names, target.Name)
	}
	return names
}

// exchangeLayouts publishes the layouts that the storage of input has. If it lacks one, it gives input those of the others.
func (s *supervisor) exchangeLayouts(ctx context.Context, input *preflight.Input) {
	if input.Config.Tarantool.VShard == nil {
		return
	}
	layouts := map[string]mapping.TupleLayout{}
	isComplete := true
	for _, space := range planner.NewSpaces(input.Config, input.Target.Spaces, input.Records) {
		if space.Stored.Plan != nil && !space.Stored.AllowsTruncation() {
			layouts[space.Reference] = space.Stored.Plan.TupleLayout
		}
		isComplete = isComplete && space.Stored.Plan != nil
	}
	s.shared.cluster.PublishLayouts(s.targetName, layouts)
	if !isComplete {
		input.SiblingLayouts = s.shared.cluster.AwaitLayouts(ctx)
	}
}

// joinCluster returns the session's part in the hand-over of buckets, or nil if no space of report is sharded.
func (s *supervisor) joinCluster(cfg *config.Config, report *preflight.Report) *cluster.Storage {
	if !slices.ContainsFunc(report.Spaces, func(space *planner.Space) bool { return space.Sharding != nil }) {
		return nil
	}
	layouts := map[string]mapping.TupleLayout{}
	for _, space := range report.Spaces {
		layouts[space.Reference] = space.Plan.TupleLayout
	}
	s.shared.cluster.PublishLayouts(s.targetName, layouts)
	return s.shared.cluster.NewStorage(cluster.Settings{
		Name:        s.targetName,
		BucketCount: cfg.Tarantool.VShard.BucketCount,
		Fingerprint: planner.ComputeConfigFingerprint(cfg) + planner.ComputeShardingFingerprint(report.AllSpaces),
	})
}
