package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/printable"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/sink"
)

// Unknown is the state when Tarantool is unreachable, or no daemon can report to it.
const Unknown sink.DaemonState = "unknown"

// Health is the status, with the reasons why it is not healthy.
type Health struct {
	Healthy  bool     `json:"healthy"`
	Problems []string `json:"problems"`
	// Warnings do not affect the data.
	Warnings []string `json:"warnings,omitempty"`
	sink.Status
}

// GetHealth returns the health of each element of cfg.ListTargets. It queries only
// Tarantool, so it works while the source or the daemon is down.
func GetHealth(ctx context.Context, cfg *config.Config, maxLag time.Duration) []Health {
	healths := make([]Health, len(cfg.ListTargets()))
	_ = forEachTarget(cfg, func(index int, target *config.Config) error {
		healths[index] = getTargetHealth(ctx, target, maxLag)
		return nil
	})
	return healths
}

func getTargetHealth(ctx context.Context, cfg *config.Config, maxLag time.Duration) Health {
	status, err := fetchStatus(ctx, cfg)
	if err != nil {
		health := Health{Problems: []string{printable.Escape(err.Error())}}
		health.State = Unknown
		return health
	}
	problems := append([]string{}, status.ListProblems(maxLag, true)...)
	for _, reference := range planner.ListReferences(cfg) {
		_, isReplicated := status.Spaces[reference]
		_, isRebuilt := status.Rebuilds[reference]
		if !isReplicated && isRebuilt {
			problems = append(problems, "space "+printable.Escape(reference)+" is stale: it is not updated until its rebuild ends")
		} else if !isReplicated && status.State == sink.Streaming {
			problems = append(problems, "the daemon does not replicate space "+printable.Escape(reference)+"; send it SIGHUP, and see its log")
		}
	}
	if status.WriteError != "" && !status.Live {
		status.State = Unknown
	}
	health := Health{Healthy: len(problems) == 0, Problems: problems, Status: status}
	if err := findConfigDifference(cfg, &status); err != nil {
		health.Warnings = append(health.Warnings, printable.Escape(err.Error()))
	} else if status.ReloadError != "" {
		health.Warnings = append(health.Warnings, "the daemon rejected its last reload: "+status.ReloadError)
	}
	for _, name := range slices.Sorted(maps.Keys(status.Rebuilds)) {
		if err := findRebuildObstacle(cfg, name, new(status.Rebuilds[name])); err != nil {
			health.Warnings = append(health.Warnings, printable.Escape(err.Error()))
		}
	}
	return health
}

func fetchStatus(ctx context.Context, cfg *config.Config) (sink.Status, error) {
	target, err := preflight.DialTarget(ctx, cfg.Tarantool, true)
	if err != nil {
		return sink.Status{}, err
	}
	defer target.Close()
	return target.GetStatus(ctx)
}
