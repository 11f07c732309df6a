package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/printable"
	"github.com/replicatord/replicatord/replicator/admin"
)

func newDropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drop SPACE", Short: "Drop a space that is no longer mapped, with its auxiliary spaces and records",
		Example: "  replicatord drop -c app.yaml users",
		RunE:    wrapWithConfig(runDrop),
	}
	addConfirmationFlag(cmd)
	return cmd
}

func runDrop(cmd *cobra.Command, cfg *config.Config, names []string) error {
	if len(names) != 1 {
		return errors.New("name one space to drop; " + cfg.FormatCommand("check") + " lists those that are no longer mapped")
	}
	plans, err := admin.PlanDrop(cmd.Context(), cfg, names[0])
	if err != nil {
		return err
	}
	warnAboutOtherConfig(cmd.Context(), cfg)
	for _, plan := range plans {
		if plan.Leftover != nil {
			printTargetHeader(os.Stdout, plan.Config.Tarantool.TargetName)
			fmt.Println("this will permanently delete", printable.Escape(plan.Leftover.FormatContents()))
		}
	}
	if err := confirmPlan(cmd); err != nil {
		return err
	}
	if err := admin.DropLeftovers(cmd.Context(), cfg, plans); err != nil {
		return err
	}
	fmt.Println("dropped:", printable.Escape(names[0]))
	return nil
}
