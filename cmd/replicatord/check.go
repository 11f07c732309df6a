package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/internal/printable"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
)

func newCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Report every error in the configuration file, the source and the target, and print the tuple layout", Args: cobra.NoArgs,
		RunE: wrapWithConfig(runCheck),
	}
}

func runCheck(cmd *cobra.Command, cfg *config.Config, _ []string) error {
	warnAboutOtherConfig(cmd.Context(), cfg)
	var inputs []preflight.Input
	for _, target := range cfg.ListTargets() {
		inputs = append(inputs, preflight.Input{Config: target, ForceTableChecks: true, EstimatesMemory: true})
	}
	var result error
	// nameByLayout has the first target with each text of layouts.
	nameByLayout := map[string]string{}
	inspections := preflight.InspectTargets(cmd.Context(), inputs, new(preflight.TargetRegistry))
	if cfg.Tarantool.VShard != nil && len(getTargetNames(cmd)) == 0 {
		clusterProblems := preflight.CheckCluster(inspections)
		for _, inspection := range inspections {
			inspection.Problems = append(inspection.Problems, clusterProblems...)
		}
	}
	for _, inspection := range inspections {
		name := inspection.Config.Tarantool.TargetName
		printTargetHeader(os.Stdout, name)
		layouts := formatLayouts(inspection)
		if otherName, isPrinted := nameByLayout[layouts]; isPrinted && layouts != "" {
			fmt.Printf("the spaces are as on target %s\n", otherName)
		} else {
			nameByLayout[layouts] = name
			fmt.Print(layouts)
		}
		if !printFindings(inspection) {
			result = errReported
		}
	}
	return result
}

func formatLayouts(inspection *preflight.Inspection) string {
	var text strings.Builder
	for _, space := range inspection.Spaces {
		if space.Space != nil {
			printLayout(&text, space, inspection.Target.Spaces != nil && space.Info.ID == 0 && space.Info.Conflict == "")
			if estimate, isEstimated := inspection.MemoryEstimates[space]; isEstimated {
				printMemoryEstimate(&text, estimate)
			}
			text.WriteString("\n")
		}
	}
	return text.String()
}

// printFindings prints the warnings and errors of inspection, and reports whether there are no errors.
func printFindings(inspection *preflight.Inspection) (isValid bool) {
	for _, warning := range inspection.Warnings {
		fmt.Println("warning:", printable.Escape(warning))
	}
	problems := errorclass.Split(inspection.JoinProblems())
	for _, problem := range problems {
		fmt.Println("error:", printable.Escape(problem.Error()))
	}
	if len(problems) > 0 {
		fmt.Println(english.Plural(len(problems), "error", ""))
		return false
	}
	fmt.Printf("no errors: %s to Tarantool %s\n", inspection.Source.Server.FormatVersion(), inspection.Target.Version)
	return true
}

func printLayout(out io.Writer, space *planner.Space, isMissing bool) {
	suffix := ""
	if isMissing {
		suffix = " (will be created)"
	}
	if space.IsStaging() {
		suffix = " (after its rebuild)"
	}
	fmt.Fprintf(out, "space %s%s\n", printable.Escape(space.GetFinalName()), suffix)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  field\tname\tsource\ttype")
	for number, field := range space.Plan.Fields {
		key := ""
		if slices.Contains(space.Key, number) {
			key = " (key)"
		}
		fmt.Fprintf(table, "  %d\t%s\t%s\t%s%s\n", number, printable.Escape(field.Name), formatSource(field.SourceColumn), cmp.Or(field.Type, "?"), key)
	}
	_ = table.Flush()
	if space.Sharding != nil {
		fmt.Fprintln(out, "  bucket:", printable.Escape(space.FormatSharding()))
	}
	for _, join := range space.DescribeJoins() {
		fmt.Fprintln(out, " ", printable.Escape(join))
	}
}

func printMemoryEstimate(out io.Writer, estimate preflight.MemoryEstimate) {
	fmt.Fprintf(out, "  memory: about %s for %s tuples", humanize.IBytes(estimate.SpaceBytes), humanize.Comma(int64(estimate.TupleCount)))
	if estimate.HiddenBytes > 0 {
		fmt.Fprintf(out, ", and %s in auxiliary spaces", humanize.IBytes(estimate.HiddenBytes))
	}
	fmt.Fprintln(out)
}

// formatSource returns a field's column, or the start of its SQL on one line.
func formatSource(source string) string {
	const maxLength = 60
	characters := []rune(strings.Join(strings.Fields(cmp.Or(source, "-")), " "))
	if len(characters) > maxLength && strings.ContainsAny(source, " (") {
		characters = append(characters[:maxLength-1], '…')
	}
	return printable.Escape(string(characters))
}
