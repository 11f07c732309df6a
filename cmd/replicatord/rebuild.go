package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/printable"
	"github.com/replicatord/replicatord/replicator/admin"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

func newRebuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rebuild SPACE...", Short: "Load a new layout or type beside a space, and swap them in one transaction",
		Long: "Load each space as the configuration file defines it, beside the old one, and swap them in one transaction.\n" +
			"The daemon does the work, and continues if this command is interrupted. With no daemon, this command does it.",
		Example: "  replicatord rebuild -c app.yaml users",
	}
	addConfirmationFlag(cmd)
	shouldCancel := cmd.Flags().Bool("cancel", false, "end a rebuild in progress, and keep the old space")
	force := cmd.Flags().Bool("force", false, "disable the deletion guard: swap even if the new space has far fewer tuples")
	cmd.MarkFlagsMutuallyExclusive("cancel", "force")
	cmd.RunE = wrapWithConfig(func(cmd *cobra.Command, cfg *config.Config, names []string) error {
		if len(names) == 0 {
			return errors.New("name the space to rebuild, as in " + cfg.FormatCommand("rebuild", "SPACE"))
		}
		spaces, err := admin.ResolveSpaces(cmd.Context(), cfg, names)
		if err != nil {
			return err
		}
		slices.Sort(spaces)
		spaces = slices.Compact(spaces)
		outcome := "rebuilt:"
		if *shouldCancel {
			outcome = "canceled:"
			err = admin.CancelRebuilds(cmd.Context(), cfg, spaces)
		} else {
			err = rebuildSpaces(cmd, cfg, spaces, *force)
		}
		if err == nil {
			fmt.Println(outcome, printable.Escape(strings.Join(spaces, ", ")))
		}
		return err
	})
	return cmd
}

func rebuildSpaces(cmd *cobra.Command, cfg *config.Config, spaces []string, isForced bool) error {
	plans, err := admin.PlanRebuilds(cmd.Context(), cfg, spaces)
	if err != nil {
		return err
	}
	for _, plan := range plans {
		for _, space := range plan.Spaces {
			space.Record.IsForced = space.Record.IsForced || isForced
		}
		printRebuildPlan(plan)
	}
	if err := confirmPlan(cmd); err != nil {
		return err
	}
	bar := newProgressBar()
	defer bar.clearProgress()
	observer := newObserver(bar)
	observer.OnStatus = func(targetName string, status *sink.Status) {
		stagingStatus := sink.Status{Spaces: map[string]sink.SpaceStatus{}}
		for name, rebuild := range status.Rebuilds {
			stagingStatus.Spaces[name] = rebuild.SpaceStatus
		}
		bar.showScans(targetName, &stagingStatus)
	}
	return admin.RebuildSpaces(cmd.Context(), cfg, plans, newOwnDaemonOptions(bar), observer)
}

func printRebuildPlan(plan *admin.RebuildPlan) {
	printTargetHeader(os.Stdout, plan.Config.Tarantool.TargetName)
	for _, space := range plan.Spaces {
		name := printable.Escape(space.Record.Name)
		if space.IsResumed {
			fmt.Printf("space %s is already being rebuilt, and that continues\n", name)
		} else {
			fmt.Printf("space %s will be loaded again beside its %s tuples, and then swapped in one transaction\n", name, humanize.Comma(int64(space.OldInfo.TupleCount)))
		}
		printLayoutChange(&space.OldPlan.TupleLayout, &space.Staging.Plan.TupleLayout)
		switch {
		case space.OldState == sink.Stale:
			fmt.Println("  until then, the old space stays stale")
		case space.IsOldUpdated:
			fmt.Println("  until then, the old space keeps being updated")
		default:
			fmt.Println("  until then, the old space is stale, because its settings are not stored")
		}
		if !space.IsResumed {
			printInheritance(&space.Preview)
		}
		fmt.Println("  it gets a new id, so a client that caches ids must reload the schema")
	}
	if plan.NeededBytes > 0 {
		fmt.Printf("memory: about %s more until the swap, of %s that is free\n", humanize.IBytes(plan.NeededBytes), humanize.IBytes(plan.FreeBytes))
	}
}

func printInheritance(preview *sink.StagingPreview) {
	items := []string{"its name", english.Plural(preview.GrantCount, "grant", "")}
	if preview.TriggerCount > 0 {
		items = append(items, english.Plural(preview.TriggerCount, "trigger", ""))
	}
	for _, indexName := range preview.IndexNames {
		items = append(items, "index "+printable.Escape(indexName))
	}
	fmt.Println("  it keeps", english.WordSeries(items, "and"))
}

func printLayoutChange(old, current *mapping.TupleLayout) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  field\tbefore\tafter")
	for number := range max(len(old.Fields), len(current.Fields)) {
		fmt.Fprintf(table, "  %d\t%s\t%s\n", number, formatField(old, number), formatField(current, number))
	}
	_ = table.Flush()
}

func formatField(layout *mapping.TupleLayout, number int) string {
	if number >= len(layout.Fields) || layout.Fields[number].SourceColumn == "" {
		return "-"
	}
	field := &layout.Fields[number]
	text := printable.Escape(field.Name) + " " + cmp.Or(field.Type, "?")
	if slices.Contains(layout.Key, number) {
		text += " (key)"
	}
	return text
}
