package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/internal/logging"
	"github.com/replicatord/replicatord/internal/printable"
	"github.com/replicatord/replicatord/replicator"
	"github.com/replicatord/replicatord/replicator/admin"
)

const yesFlag = "yes"

// addConfirmationFlag must precede confirmPlan.
func addConfirmationFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP(yesFlag, "y", false, "do not ask for confirmation")
}

// confirmPlan returns nil if --yes is set, or the user agrees at a terminal to the plan that was just printed.
func confirmPlan(cmd *cobra.Command) error {
	if isConfirmed, err := cmd.Flags().GetBool(yesFlag); isConfirmed || err != nil {
		return err
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("nothing is changed, because there is no terminal to confirm on; add --yes")
	}
	fmt.Fprint(os.Stderr, "continue? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		// A read error leaves the answer empty.
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
		fmt.Fprintln(os.Stderr)
	}
	return errors.New("nothing is changed, because the answer was not yes")
}

// warnAboutOtherConfig prints a warning if a running daemon has other mappings than cfg.
func warnAboutOtherConfig(ctx context.Context, cfg *config.Config) {
	for _, difference := range errorclass.Split(admin.FindConfigDifferences(ctx, cfg)) {
		fmt.Fprintln(os.Stderr, "warning:", printable.Escape(difference.Error()))
	}
}

// newObserver returns an observer that shows the scans in bar, and prints each obstacle above it.
func newObserver(bar *progressBar) admin.Observer {
	return admin.Observer{
		OnStatus:   bar.showScans,
		OnObstacle: func(obstacle error) { fmt.Fprintln(bar, "waiting:", printable.Escape(obstacle.Error())) },
	}
}

// newOwnDaemonOptions is for the daemon that a command runs if there is no other.
func newOwnDaemonOptions(bar *progressBar) replicator.Options {
	return replicator.Options{Log: logging.New(config.Log{Level: "error"}, bar), Version: getVersion()}
}
