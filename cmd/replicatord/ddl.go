package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/preflight"
)

func newDDLCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ddl", Short: "Print the Lua that creates the spaces, the functions and a role with no grant on universe", Args: cobra.NoArgs,
		RunE: wrapWithConfig(runDDL),
	}
}

func runDDL(cmd *cobra.Command, cfg *config.Config, _ []string) error {
	script, err := preflight.FormatSetupScript(cmd.Context(), cfg)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), script)
	return err
}
