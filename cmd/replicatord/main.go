// Command replicatord keeps Tarantool spaces equal to chosen columns of MySQL tables.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/internal/printable"
)

// defaultConfigPath is the default of the C++ daemon.
const defaultConfigPath = "/usr/local/etc/replicatord.cfg"

const targetFlag = "target"

// errReported makes a command exit with 1 after it has printed the cause itself.
var errReported = errors.New("reported")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	for _, part := range errorclass.Split(err) {
		if !errors.Is(part, errReported) {
			printError(part)
		}
	}
	os.Exit(1)
}

// printError escapes each line of err. Some messages, such as cobra's suggestions, have several.
func printError(err error) {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = printable.Escape(strings.ReplaceAll(line, "\t", "  "))
	}
	fmt.Fprintln(os.Stderr, "replicatord:", strings.Join(lines, "\n  "))
}

func newRootCommand() *cobra.Command {
	// With no subcommand, the program behaves as `run`.
	root := newRunCommand()
	root.Use = "replicatord"
	root.Version = getVersion()
	root.Short = "Keep Tarantool spaces equal to chosen columns of MySQL tables"
	root.Example = "  replicatord init --user repl --password-env MYSQL_PWD -c app.yaml app.users\n  replicatord check -c app.yaml\n  replicatord -c app.yaml"
	root.Args = nil
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.PersistentFlags().StringP("config", "c", defaultConfigPath, "the configuration `file`")
	root.PersistentFlags().StringSlice(targetFlag, nil, "use only the targets with these `names` in tarantool.targets")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		cmd.PrintErrln(cmd.UsageString())
		return err
	})
	root.AddCommand(
		newRunCommand(), newInitCommand(), newCheckCommand(), newDDLCommand(), newStatusCommand(), newWaitCommand(),
		newVerifyCommand(), newResyncCommand(), newRebuildCommand(), newDropCommand(), newRepointCommand(), newVersionCommand(),
	)
	return root
}

func getConfigPath(cmd *cobra.Command) string { return cmd.Flag("config").Value.String() }

func getTargetNames(cmd *cobra.Command) []string {
	names, _ := cmd.Flags().GetStringSlice(targetFlag) // The root command defines the flag.
	return names
}

// loadConfig loads the configuration file with load, and keeps the targets that --target selects.
func loadConfig(cmd *cobra.Command, load func(path string) (*config.Config, error)) (*config.Config, error) {
	cfg, err := load(getConfigPath(cmd))
	if err != nil {
		return nil, err
	}
	if cmd.Flags().Changed(targetFlag) && len(getTargetNames(cmd)) == 0 {
		return nil, errors.New("--target is empty; give it a name from tarantool.targets, or remove it to use every target")
	}
	return cfg.SelectTargets(getTargetNames(cmd))
}

// printTargetHeader starts the output for a target, unless its name is empty.
func printTargetHeader(out io.Writer, name string) {
	if name != "" {
		fmt.Fprintf(out, "== target %s\n", name)
	}
}

// wrapWithConfig returns a RunE function that loads the configuration file and calls run.
func wrapWithConfig(run func(cmd *cobra.Command, cfg *config.Config, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := loadConfig(cmd, config.Load)
		if err != nil {
			return err
		}
		return run(cmd, cfg, args)
	}
}
