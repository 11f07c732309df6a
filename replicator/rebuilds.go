package replicator

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/sink"
)

// prepareRebuilds creates the staging spaces of the rebuilds in records, and returns the records after that. For a rebuild
// with other settings than cfg has, it reloads the configuration file. If that changes nothing, it abandons the rebuild.
func (s *supervisor) prepareRebuilds(ctx context.Context, cfg *config.Config, target *acquiredTarget, records *state.Records, reloadConfig func() bool) (*state.Records, error) {
	rebuilder, canRebuild := target.writer.(sink.Rebuilder)
	if !canRebuild || len(records.Rebuilds) == 0 {
		return records, nil
	}
	prepared := map[uint32]sink.Rebuild{}
	for spaceID, rebuild := range records.Rebuilds {
		var err error
		switch {
		case planner.IsRebuildCurrent(cfg, &target.instance, spaceID, &rebuild):
			prepared[spaceID] = rebuild
			err = rebuilder.EnsureStagingSpace(ctx, spaceID)
		case !rebuild.IsStarted:
		case reloadConfig():
			return nil, context.Cause(ctx)
		default:
			s.log.Warn("the rebuild is canceled, or was requested with other settings than the daemon has", zap.String("space", rebuild.Name))
			err = rebuilder.AbandonRebuild(ctx, spaceID, rebuild.StagingName)
		}
		if err != nil {
			return nil, fmt.Errorf("prepare the rebuild of space %s: %w", rebuild.Name, err)
		}
	}
	var err error
	target.instance, err = preflight.DescribeTarget(ctx, cfg, s.target)
	if err != nil {
		return nil, err
	}
	stored, err := s.target.LoadState(ctx)
	if err != nil {
		return nil, err
	}
	records, err = state.DecodeRecords(&stored)
	if err != nil {
		return nil, errorclass.MarkPermanent(err)
	}
	records.Rebuilds = prepared
	return records, nil
}
