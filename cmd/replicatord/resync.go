package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/admin"
	"github.com/replicatord/replicatord/sink"
)

func newResyncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resync [SPACE...]", Short: "Rescan spaces while they keep serving",
		Long: "Rescan spaces while they keep serving, and return when they are ready.\nThe daemon runs the scans, and continues if this command is interrupted. With no daemon, this command runs them.",
	}
	force := cmd.Flags().Bool("force", false, "disable the deletion guard")
	allowsTruncation := cmd.Flags().Bool("allow-truncate", false, "if stored fields move or change their types, empty the space and load it again; rebuild keeps it serving")
	cmd.RunE = wrapWithConfig(func(cmd *cobra.Command, cfg *config.Config, names []string) error {
		spaces, err := admin.ResolveSpaces(cmd.Context(), cfg, names)
		if err != nil {
			return err
		}
		if !*force && !*allowsTruncation {
			warnAboutOtherConfig(cmd.Context(), cfg)
		}
		requests := map[string]sink.ResyncRequest{}
		for _, space := range spaces {
			requests[space] = sink.ResyncRequest{Cause: "a resync was requested", IsGuarded: !*force, IsForced: *force, AllowsTruncation: *allowsTruncation}
		}
		if err := resyncSpaces(cmd.Context(), cfg, requests); err != nil {
			return err
		}
		fmt.Println("ready:", strings.Join(spaces, ", "))
		return nil
	})
	return cmd
}

// resyncSpaces is admin.ResyncSpaces with a progress bar.
func resyncSpaces(ctx context.Context, cfg *config.Config, requests map[string]sink.ResyncRequest) error {
	bar := newProgressBar()
	defer bar.clearProgress()
	return admin.ResyncSpaces(ctx, cfg, requests, newOwnDaemonOptions(bar), newObserver(bar))
}
