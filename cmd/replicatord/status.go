package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/metrics"
	"github.com/replicatord/replicatord/replicator/admin"
	"github.com/replicatord/replicatord/sink"
)

type statusCommand struct {
	watch, json bool
	maxLag      time.Duration
}

func newStatusCommand() *cobra.Command {
	s := new(statusCommand)
	cmd := &cobra.Command{Use: "status", Short: "Show the replication status; exit with 0 only if the daemon streams within the maximum lag, and every space is ready", Args: cobra.NoArgs, RunE: s.run}
	cmd.Flags().BoolVar(&s.watch, "watch", false, "redraw every second")
	cmd.Flags().BoolVar(&s.json, "json", false, "print one line of JSON")
	cmd.Flags().DurationVar(&s.maxLag, "max-lag", metrics.MaxLag, "the maximum lag for exit code 0")
	return cmd
}

func (s *statusCommand) run(cmd *cobra.Command, _ []string) error {
	cfg, err := loadConfig(cmd, config.LoadWithoutSourcePassword)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	for {
		isHealthy, err := s.printStatus(ctx, cfg)
		if err != nil || !s.watch && isHealthy {
			return err
		}
		if !s.watch {
			return errReported
		}
		if clock.Sleep(ctx, time.Second) != nil {
			return nil
		}
	}
}

func (s *statusCommand) printStatus(ctx context.Context, cfg *config.Config) (isHealthy bool, err error) {
	healths := admin.GetHealth(ctx, cfg, s.maxLag)
	if ctx.Err() != nil {
		return false, nil
	}
	targets := cfg.ListTargets()
	summary := summarizeHealth(targets, healths)
	if s.json && cfg.HasNamedTargets() {
		return summary.Healthy, json.NewEncoder(os.Stdout).Encode(summary)
	}
	if s.json {
		return summary.Healthy, json.NewEncoder(os.Stdout).Encode(healths[0])
	}
	var output bytes.Buffer
	printTargets(&output, targets, healths, &summary)
	text := output.String()
	if s.watch && term.IsTerminal(int(os.Stdout.Fd())) {
		// Move the cursor to the top left, and erase the rest of each line and of the screen.
		text = "\x1b[H" + strings.ReplaceAll(text, "\n", "\x1b[K\n") + "\x1b[J"
	}
	_, err = fmt.Print(text)
	return summary.Healthy, err
}

// healthSummary is the JSON output for tarantool.targets.
type healthSummary struct {
	Healthy  bool                    `json:"healthy"`
	Problems []string                `json:"problems"`
	Targets  map[string]admin.Health `json:"targets"`

	unhealthyNames []string
}

func summarizeHealth(targets []*config.Config, healths []admin.Health) healthSummary {
	summary := healthSummary{Problems: []string{}, Targets: map[string]admin.Health{}}
	for i, health := range healths {
		name := targets[i].Tarantool.TargetName
		summary.Targets[name] = health
		for _, problem := range health.Problems {
			summary.Problems = append(summary.Problems, "target "+name+": "+problem)
		}
		if !health.Healthy {
			summary.unhealthyNames = append(summary.unhealthyNames, name)
		}
	}
	summary.Healthy = summary.unhealthyNames == nil
	return summary
}

func printTargets(out io.Writer, targets []*config.Config, healths []admin.Health, summary *healthSummary) {
	for i, target := range targets {
		printTargetHeader(out, target.Tarantool.TargetName)
		printTables(out, &healths[i])
		printProblems(out, target, &healths[i])
		if len(targets) > 1 {
			fmt.Fprintln(out)
		}
	}
	switch {
	case len(targets) == 1:
	case summary.Healthy:
		fmt.Fprintf(out, "all %d targets are healthy\n", len(targets))
	default:
		fmt.Fprintf(out, "%d of %d targets not healthy: %s\n", len(summary.unhealthyNames), len(targets), strings.Join(summary.unhealthyNames, ", "))
	}
}

func printTables(out io.Writer, health *admin.Health) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	printRow := func(name, format string, args ...any) { fmt.Fprintf(table, name+"\t"+format+"\n", args...) }
	if health.Daemon == "" {
		printRow("state", "%s", health.State)
	} else {
		printRow("state", "%s (%s)", health.State, health.Daemon)
	}
	if health.File != "" {
		printRow("position", "%s:%d", health.File, health.Offset)
	}
	if health.GTIDs != "" {
		printRow("gtid", "%s", health.GTIDs)
	}
	if health.Lag != nil && health.State == sink.Streaming {
		printRow("lag", "%.1fs, %s", *health.Lag, humanize.IBytes(health.LagBytes))
		printRow("per second", "%d transactions, %d rows, %d rows scanned", health.Rates.Transactions, health.Rates.Rows, health.Rates.Scanned)
	} else if health.Lag != nil {
		printRow("lag", "up to %.0fs", math.Ceil(*health.Lag))
	}
	if health.Error != "" {
		printRow("error", "since %s: %s", time.Unix(int64(health.ErrorSince), 0).Format(time.DateTime), health.Error)
	}
	if len(health.Spaces) > 0 {
		fmt.Fprintln(table, "\nspace\tstate\ttuples\tscan\tverified\trepairs")
	}
	spaces := health.MergeRebuilds()
	for _, name := range slices.Sorted(maps.Keys(spaces)) {
		space := spaces[name]
		scan := "-"
		if space.Total > 0 {
			scan = fmt.Sprintf("%d%%, %s left", space.GetPercent(), space.GetETA())
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\n", name, space.State, humanize.Comma(int64(space.Tuples)), scan, formatVerification(&space.VerificationStatus), space.Repairs)
	}
	_ = table.Flush()
}

func formatVerification(verification *sink.VerificationStatus) string {
	text := "never"
	if verification.VerifiedAt != 0 {
		text = humanize.Time(time.Unix(verification.VerifiedAt, 0))
	}
	switch {
	case verification.VerifyWaitReason != "":
		return fmt.Sprintf("%s; paused at %d%%, because %s", text, verification.GetVerifyPercent(), verification.VerifyWaitReason)
	case verification.VerifyTotal > 0:
		return fmt.Sprintf("%s; again at %d%%", text, verification.GetVerifyPercent())
	}
	return text
}

func printProblems(out io.Writer, cfg *config.Config, health *admin.Health) {
	for _, warning := range health.Warnings {
		fmt.Fprintln(out, "\nwarning:", warning)
	}
	if health.Healthy {
		fmt.Fprintln(out, "\nhealthy")
		return
	}
	fmt.Fprintln(out, "\nnot healthy:")
	for _, problem := range health.Problems {
		fmt.Fprintln(out, "  -", problem)
	}
	switch {
	case health.WriteError != "":
		fmt.Fprintln(out, "next: fix that in Tarantool; a running daemon reconnects automatically")
	case health.State == admin.Unknown:
		fmt.Fprintf(out, "next: make sure that Tarantool is running, then %s\n", cfg.FormatCommand("check"))
	case !health.Live:
		fmt.Fprintf(out, "next: %s, then start %s\n", cfg.FormatCommand("check"), cfg.FormatCommand("run"))
	case health.State == sink.Waiting || health.State == sink.Halted:
		fmt.Fprintf(out, "next: %s, and fix the cause; the daemon retries automatically\n", cfg.FormatCommand("check"))
	}
}
