package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/admin"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/verify"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// maxRepairAttempts is how many direct repairs may leave as many differences as before.
const maxRepairAttempts = 3

type verifyCommand struct {
	*preflight.Inspection
	shouldRepair bool
	keyLimit     int
	// requests holds the repairs for a daemon to make.
	requests map[string]sink.ResyncRequest
}

func newVerifyCommand() *cobra.Command {
	v := new(verifyCommand)
	cmd := &cobra.Command{Use: "verify [SPACE...]", Short: "Compare spaces with the source; exit with 1 and list the keys if any differ", RunE: wrapWithConfig(v.run)}
	cmd.Flags().BoolVar(&v.shouldRepair, "repair", false, "resync the keys that differ; exit with 0 once they are repaired")
	cmd.Flags().IntVar(&v.keyLimit, "limit", 100, "list this many keys for each space, up to 10000")
	return cmd
}

func (v *verifyCommand) run(cmd *cobra.Command, cfg *config.Config, names []string) error {
	warnAboutOtherConfig(cmd.Context(), cfg)
	var errs []error
	for _, target := range cfg.ListTargets() {
		printTargetHeader(os.Stdout, target.Tarantool.TargetName)
		for _, err := range errorclass.Split(v.verifyTarget(cmd.Context(), target, names)) {
			errs = append(errs, target.WrapTargetError(err))
		}
	}
	return errors.Join(errs...)
}

func (v *verifyCommand) verifyTarget(ctx context.Context, cfg *config.Config, names []string) error {
	v.requests = map[string]sink.ResyncRequest{}
	references, err := admin.ResolveSpaces(ctx, cfg, names)
	if err != nil {
		return err
	}
	narrowed := *cfg
	narrowed.Mappings = slices.DeleteFunc(slices.Clone(cfg.Mappings), func(m mapping.Spec) bool { return !slices.Contains(references, m.Space) })
	narrowed.Spaces = maps.Clone(cfg.Spaces)
	maps.DeleteFunc(narrowed.Spaces, func(reference string, _ mapping.SpaceOptions) bool { return !slices.Contains(references, reference) })
	v.Inspection = preflight.Inspect(ctx, preflight.Input{Config: &narrowed, ForceTableChecks: true, IsVerification: true, ReadOnly: !v.shouldRepair})
	defer v.Close()
	if len(v.Problems) > 0 {
		return errors.Join(v.Problems...)
	}
	areAllEqual := true
	for _, space := range v.Spaces {
		isEqual, err := v.verifySpace(ctx, space)
		if err != nil {
			return fmt.Errorf("verify space %s: %w", space.Reference, err)
		}
		areAllEqual = areAllEqual && isEqual
	}
	if len(v.requests) > 0 {
		if err := resyncSpaces(ctx, cfg, v.requests); err != nil {
			return err
		}
		fmt.Println("repaired:", strings.Join(slices.Sorted(maps.Keys(v.requests)), ", "))
	}
	if !areAllEqual {
		return errReported
	}
	return nil
}

// verifySpace reports whether space is equal, or will be once its request is completed.
func (v *verifyCommand) verifySpace(ctx context.Context, space *planner.Space) (bool, error) {
	spaces := append([]*planner.Space{space}, space.Hidden...)
	if space.Info.ID == 0 || len(space.Info.Indexes) == 0 {
		return false, errors.New("it does not exist yet; the daemon creates it")
	}
	if slices.ContainsFunc(space.Hidden, func(hidden *planner.Space) bool { return hidden.Info.ID == 0 }) {
		return false, errors.New("it is derived from input spaces that do not exist yet; start the daemon with this configuration file")
	}
	var results []*verify.Result
	for _, compared := range spaces {
		result, err := v.compareSpace(ctx, compared)
		if err != nil {
			return false, err
		}
		results = append(results, result)
	}
	v.printResults(results)
	isEqual := !slices.ContainsFunc(results, hasDifferences)
	switch {
	case isEqual || !v.shouldRepair:
		return isEqual, nil
	case v.Stored.Checkpoint.File != "":
		v.requests[space.Reference] = verify.BuildRequest(results)
		return true, nil
	default:
		return v.repairDirectly(ctx, results[0])
	}
}

func (v *verifyCommand) compareSpace(ctx context.Context, space *planner.Space) (*verify.Result, error) {
	bar := newProgressBar()
	defer bar.clearProgress()
	return verify.CompareSpace(ctx, v.Inspection, space, func(done, total uint64) { bar.setProgress("verifying "+space.FormatName(), done, total) })
}

// repairDirectly repairs a space that an external writer maintains, until it is equal or no longer improves.
func (v *verifyCommand) repairDirectly(ctx context.Context, result *verify.Result) (isEqual bool, err error) {
	fewestCount, noProgressCount := result.Count, 0
	for {
		if err := result.Repair(ctx, v.Config, v.Sink); err != nil {
			return false, err
		}
		result, err = v.compareSpace(ctx, result.Space)
		if err != nil {
			return false, err
		}
		if result.Count >= fewestCount {
			noProgressCount++
		}
		fewestCount = min(fewestCount, result.Count)
		switch {
		case result.Count == 0:
			v.printResults([]*verify.Result{result})
			return true, nil
		case noProgressCount == maxRepairAttempts:
			v.printDifferences(result)
			fmt.Println("  these are not repaired: they cannot be stored, or an external writer overwrites them")
			return false, nil
		}
		fmt.Printf("space %s: keys left to repair: %s\n", result.Space.Name, humanize.Comma(int64(result.Count)))
	}
}

func hasDifferences(result *verify.Result) bool { return result.Count > 0 }

// printResults prints the results of one configured space and its hidden spaces.
func (v *verifyCommand) printResults(results []*verify.Result) {
	name := results[0].Space.Name
	var rowCount uint64
	for _, result := range results {
		rowCount += result.RowCount
		if hasDifferences(result) {
			v.printDifferences(result)
		}
	}
	switch {
	case !slices.ContainsFunc(results, hasDifferences):
		fmt.Printf("space %s: equal (%s rows read)\n", name, humanize.Comma(int64(rowCount)))
	case !v.shouldRepair:
		fmt.Println(" ", v.Config.FormatCommand("verify --repair", name), "resyncs them")
	}
}

func (v *verifyCommand) printDifferences(result *verify.Result) {
	fmt.Printf("space %s: keys that differ: %s (%s rows read)\n", result.Space.FormatName(), humanize.Comma(int64(result.Count)), humanize.Comma(int64(result.RowCount)))
	listed := result.Differences[:min(len(result.Differences), max(v.keyLimit, 0))]
	for _, difference := range listed {
		key := "a row"
		if difference.Key != "" {
			key = result.Space.FormatKey([]byte(difference.Key))
		}
		fmt.Println(" ", strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", key, difference.Cause, difference.Detail), ": "))
	}
	if unlistedCount := result.Count - len(listed); unlistedCount > 0 {
		fmt.Printf("  and %s more\n", humanize.Comma(int64(unlistedCount)))
	}
	fmt.Println("  by cause:", formatCounts(result.CountByCause))
	if len(result.CountByField) > 0 {
		fmt.Println("  by field:", formatCounts(result.CountByField))
	}
	if result.IsBehind {
		fmt.Println("  the position is behind the source and is not advancing, so some of these may be changes that are not applied yet")
	}
}

func formatCounts[Name ~string](counts map[Name]int) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%s %d", name, counts[name]))
	}
	return strings.Join(items, ", ")
}
