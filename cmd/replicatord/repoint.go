package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/admin"
	"github.com/replicatord/replicatord/schema/change"
)

func newRepointCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "repoint (--file NAME --position OFFSET | --gtid SET)", Short: "Set the position manually, after a switchover", Args: cobra.NoArgs,
		Long:    "Set the position on the source that the configuration file names, with no scan.\nThe spaces must hold exactly the changes before it; `replicatord verify` checks that.",
		Example: "  replicatord repoint -c app.yaml --file db-bin.000007 --position 4711",
	}
	var position change.Position
	cmd.Flags().StringVar(&position.File, "file", "", "the binlog's `name`")
	cmd.Flags().Uint64Var(&position.Offset, "position", 0, "the `offset` in it, between two transactions")
	gtids := cmd.Flags().String("gtid", "", "the GTID `set` that the spaces hold")
	cmd.RunE = wrapWithConfig(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
		byFile := position.File != "" && position.Offset != 0 && *gtids == ""
		byGTID := *gtids != "" && position == (change.Position{})
		if !byFile && !byGTID {
			return errors.New("give either --file and --position, or --gtid")
		}
		warnAboutOtherConfig(cmd.Context(), cfg)
		changes, err := admin.SetPosition(cmd.Context(), cfg, position, *gtids)
		for _, changed := range changes {
			printTargetHeader(os.Stdout, changed.TargetName)
			if byFile {
				fmt.Println("the position is now", changed.Current)
			} else {
				fmt.Println("the position is now just after", *gtids)
			}
			if changed.Previous.File != "" {
				fmt.Println("it was", changed.Previous)
			}
		}
		return err
	})
	return cmd
}
