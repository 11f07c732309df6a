package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/admin"
)

func newWaitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "wait", Short: "Wait until the source's committed transactions are applied, and every space is ready", Args: cobra.NoArgs}
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "exit with 1 after this duration; 0 means no timeout")
	cmd.RunE = wrapWithConfig(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
		ctx := cmd.Context()
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, *timeout, fmt.Errorf("timed out after %s", *timeout))
			defer cancel()
		}
		bar := newProgressBar()
		defer bar.clearProgress()
		return admin.WaitUntilCaughtUp(ctx, cfg, newObserver(bar))
	})
	return cmd
}
