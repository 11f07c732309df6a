package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/sink"
)

// DropPlan is what `drop` will remove from one target.
type DropPlan struct {
	Config *config.Config
	// Leftover is nil if the target has nothing to remove.
	Leftover *sink.Leftover
}

// PlanDrop finds what remains of a space, given by name or id, on each target of cfg. It changes nothing.
func PlanDrop(ctx context.Context, cfg *config.Config, name string) ([]DropPlan, error) {
	plans := make([]DropPlan, len(cfg.ListTargets()))
	namesByTarget := make([][]string, len(plans))
	err := forEachTarget(cfg, func(index int, target *config.Config) error {
		plans[index].Config = target
		leftovers, isDaemonLive, err := listLeftovers(ctx, target, name)
		for _, leftover := range leftovers {
			namesByTarget[index] = append(namesByTarget[index], leftover.GetReference())
			if leftover.GetReference() != name && fmt.Sprint(leftover.ID) != name {
				continue
			}
			if leftover.IsReplicated && isDaemonLive {
				return fmt.Errorf("the daemon still replicates space %s; remove it from the daemon's configuration file, and send it SIGHUP", name)
			}
			plans[index].Leftover = &leftover
		}
		return err
	})
	if err == nil && !slices.ContainsFunc(plans, func(plan DropPlan) bool { return plan.Leftover != nil }) {
		err = fmt.Errorf("binlog_pos_key %d has left no space %q behind; %s lists those that it has%s",
			cfg.Tarantool.PositionKey, name, cfg.FormatCommand("check"), suggest.FormatHint(name, slices.Concat(namesByTarget...)))
	}
	return plans, err
}

// listLeftovers lists those of the only target of cfg. It returns an error if cfg maps the space name.
func listLeftovers(ctx context.Context, cfg *config.Config, name string) (leftovers []sink.Leftover, isDaemonLive bool, err error) {
	target, err := preflight.DialTarget(ctx, cfg.Tarantool, false)
	if err != nil {
		return nil, false, err
	}
	defer target.Close()
	instance, err := preflight.DescribeTarget(ctx, cfg, target)
	if err != nil {
		return nil, false, err
	}
	if findReference(cfg, &instance, name) != "" {
		return nil, false, fmt.Errorf("%s maps space %s; remove it there, and send the daemon SIGHUP", cfg.Path, name)
	}
	// A configuration file for other spaces does not say which are unmapped.
	if err := target.CheckLeaseRequest(ctx, preflight.NewLeaseRequest(cfg, instance, "")); err != nil {
		return nil, false, err
	}
	status, err := target.GetStatus(ctx)
	if err != nil {
		return nil, false, err
	}
	leftovers, err = target.ListLeftovers(ctx, planner.ListReferences(cfg))
	return leftovers, status.Live, err
}

// DropLeftovers carries out plans, which has one for each target of cfg.
func DropLeftovers(ctx context.Context, cfg *config.Config, plans []DropPlan) error {
	return forEachTarget(cfg, func(index int, target *config.Config) error {
		if plans[index].Leftover == nil {
			return nil
		}
		conn, err := preflight.DialTarget(ctx, target.Tarantool, false)
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.DropLeftover(ctx, *plans[index].Leftover)
	})
}
