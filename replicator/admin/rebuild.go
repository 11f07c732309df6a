package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// RebuildSpaces requests the rebuilds of plans, which has one for each target of cfg, and returns when
// the new spaces have replaced the old ones. If no daemon is running, it runs one with options until then.
func RebuildSpaces(ctx context.Context, cfg *config.Config, plans []*RebuildPlan, options replicator.Options, observer Observer) error {
	// A daemon accepts the new settings only if every target has its records, and it reloads once any rebuild is started.
	for _, isStarted := range []bool{false, true} {
		err := forEachTarget(cfg, func(index int, target *config.Config) error {
			records := map[uint32]sink.Rebuild{}
			for _, space := range plans[index].Spaces {
				record := space.Record
				record.IsStarted = record.IsStarted || isStarted
				records[space.OldInfo.ID] = record
			}
			return storeRebuilds(ctx, target, records)
		})
		if err != nil {
			return err
		}
	}
	return runWithDaemon(ctx, cfg, options, func(ctx context.Context, index int, watcher *daemonWatcher) error {
		return waitForSwaps(ctx, plans[index], watcher, observer)
	})
}

func storeRebuilds(ctx context.Context, cfg *config.Config, records map[uint32]sink.Rebuild) error {
	target, err := preflight.DialTarget(ctx, cfg.Tarantool, false)
	if err != nil {
		return err
	}
	defer target.Close()
	return target.StoreRebuilds(ctx, records)
}

func waitForSwaps(ctx context.Context, plan *RebuildPlan, watcher *daemonWatcher, observer Observer) error {
	if len(plan.Spaces) == 0 {
		return nil
	}
	w := &waiter{cfg: plan.Config, observer: observer, configFingerprint: planner.ComputeConfigFingerprint(plan.Config), failsOnStale: true}
	for _, space := range plan.Spaces {
		w.spaces = append(w.spaces, space.Record.Name)
	}
	w.checkStatus = func(status *sink.Status) error {
		if err := watcher.checkDaemon(status); err != nil {
			return err
		}
		if status.State != sink.Streaming {
			return pendingError(status.ListProblems(0, true)[0])
		}
		for _, space := range plan.Spaces {
			if err := checkSwapped(ctx, w, space, status); err != nil {
				return err
			}
		}
		return nil
	}
	return w.waitUntilCaughtUp(ctx)
}

// checkSwapped returns nil once the staging space of space has its final name. status is that of a streaming daemon.
func checkSwapped(ctx context.Context, w *waiter, space *SpaceRebuild, status *sink.Status) error {
	name := space.Record.Name
	rebuild, isInProgress := status.Rebuilds[name]
	obstacle := findRebuildObstacle(w.cfg, name, &rebuild)
	switch {
	case isInProgress && rebuild.StagingName != space.Record.StagingName:
		return errorclass.MarkPermanent(fmt.Errorf("another command has canceled or replaced the rebuild of space %s", name))
	case obstacle != nil:
		return errorclass.MarkPermanent(obstacle)
	case isInProgress:
		return progressError(fmt.Sprintf("the new space %s is %s, and the daemon continues its rebuild", name, rebuild.State))
	}
	instance, err := w.target.Describe(ctx, []string{name}, nil)
	isOldSpace := func(hidden sink.SpaceInfo) bool {
		return hidden.ID == space.OldInfo.ID && strings.Contains(hidden.Name, "_retired_")
	}
	switch {
	case slices.ContainsFunc(instance.HiddenSpaces, isOldSpace):
		return progressError(fmt.Sprintf("space %s is rebuilt, and the old space is not dropped yet", name))
	case err != nil || instance.Spaces[0].ID != space.OldInfo.ID:
		return err
	case status.Mappings == w.configFingerprint:
		return errorclass.MarkPermanent(fmt.Errorf("another command has canceled the rebuild of space %s", name))
	}
	return errorclass.MarkPermanent(fmt.Errorf("space %s is not rebuilt, because %s", name, formatConfigDifference(w.cfg, status)))
}

// findRebuildObstacle returns an error if rebuild, that of the space name, requires operator action.
func findRebuildObstacle(cfg *config.Config, name string, rebuild *sink.RebuildStatus) error {
	cause := rebuild.SwapError
	if rebuild.State == sink.Stale && !rebuild.Reading {
		cause = rebuild.Reason
	}
	switch {
	case cause != "":
		return fmt.Errorf("the rebuild of space %s cannot end: %s. Once that is fixed, run %s again; --cancel discards the new space",
			name, mapping.RemoveStagingPrefixes(cause), cfg.FormatCommand("rebuild", name))
	case resync.IsSwapBlocked(rebuild):
		return fmt.Errorf("the rebuild of space %s would replace its %d tuples by %d; if the source and the filter are right, run %s; --cancel discards the new space",
			name, rebuild.GuardedTuples, rebuild.Tuples, cfg.FormatCommand("rebuild --force", name))
	}
	return nil
}

// CancelRebuilds cancels the rebuilds of the spaces names on every target. The daemon then
// reloads its configuration file, which must fit the old spaces, and drops the staging spaces.
func CancelRebuilds(ctx context.Context, cfg *config.Config, names []string) error {
	canceled := make([]map[uint32]sink.Rebuild, len(cfg.ListTargets()))
	err := forEachTarget(cfg, func(index int, target *config.Config) (err error) {
		canceled[index], err = planCancellation(ctx, target, names)
		return err
	})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(canceled, func(records map[uint32]sink.Rebuild) bool { return len(records) > 0 }) {
		return fmt.Errorf("space %s is not being rebuilt, so there is nothing to cancel", names[0])
	}
	return forEachTarget(cfg, func(index int, target *config.Config) error { return storeRebuilds(ctx, target, canceled[index]) })
}

// planCancellation returns the records that cancel the rebuilds of names on the only target of cfg.
func planCancellation(ctx context.Context, cfg *config.Config, names []string) (map[uint32]sink.Rebuild, error) {
	inspection := preflight.Inspect(ctx, preflight.Input{Config: cfg})
	defer inspection.Close()
	if inspection.TargetError != nil || inspection.Source == nil {
		return nil, inspection.JoinProblems()
	}
	canceled := map[uint32]sink.Rebuild{}
	for spaceID, rebuild := range inspection.Records.Rebuilds {
		if slices.Contains(names, rebuild.Name) {
			canceled[spaceID] = sink.Rebuild{Name: rebuild.Name, Attempt: rebuild.Attempt, IsStarted: true}
			delete(inspection.Records.Rebuilds, spaceID)
		}
	}
	report, err := preflight.Run(inspection.Input)
	if err == nil && len(canceled) > 0 && len(report.Problems) > 0 {
		err = fmt.Errorf("the rebuild is not canceled; first restore the old settings in %s: %w", cfg.Path, errors.Join(report.Problems...))
	}
	return canceled, err
}
