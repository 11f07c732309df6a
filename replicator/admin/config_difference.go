package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/sink"
)

// findConfigDifference returns an error if status is that of a running daemon whose mappings differ from those of cfg.
func findConfigDifference(cfg *config.Config, status *sink.Status) error {
	if !status.Live || status.Mappings == "" || status.Mappings == planner.ComputeConfigFingerprint(cfg) {
		return nil
	}
	return errors.New(formatConfigDifference(cfg, status))
}

func formatConfigDifference(cfg *config.Config, status *sink.Status) string {
	message := fmt.Sprintf("the daemon's mappings differ from those in %s; ", cfg.Path)
	if status.ReloadError != "" {
		return message + "it rejected its last reload: " + status.ReloadError
	}
	return message + "use the daemon's configuration file, or send it SIGHUP if that has changed"
}

// FindConfigDifferences returns an error for each reachable target whose daemon has other mappings than cfg.
func FindConfigDifferences(ctx context.Context, cfg *config.Config) error {
	return forEachTarget(cfg, func(_ int, target *config.Config) error {
		// An unreachable target has no live daemon, and the command itself reports it.
		status, _ := fetchStatus(ctx, target)
		return findConfigDifference(target, &status)
	})
}
