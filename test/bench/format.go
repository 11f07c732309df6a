package main

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// reportTable is one table of the report.
type reportTable struct {
	title  string
	header []string
	rows   [][]string
}

// formatText returns "" for a table with no rows.
func (g reportTable) formatText(markdown bool) string {
	if len(g.rows) == 0 {
		return ""
	}
	if markdown {
		lines := slices.Concat([][]string{g.header, slices.Repeat([]string{"---"}, len(g.header))}, g.rows)
		return "### " + g.title + "\n\n" + joinFormatted(lines, "", func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }) + "\n"
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, cells := range append([][]string{g.header}, g.rows...) {
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // Writes to a strings.Builder cannot fail.
	}
	_ = columns.Flush()
	return g.title + "\n" + strings.Repeat("-", len(g.title)) + "\n" + text.String() + "\n"
}

func formatCount(n float64) string { return message.NewPrinter(language.English).Sprintf("%.0f", n) }

func formatPercent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func formatMultiple(ratio float64) string { return fmt.Sprintf("%.1fx", ratio) }

func formatSeconds(s float64) string { return fmt.Sprintf("%.2f s", s) }

func formatMilliseconds(d time.Duration) string { return fmt.Sprintf("%.3f ms", 1000*d.Seconds()) }

func formatMegabytes(bytes int64) string { return fmt.Sprintf("%d MB", bytes>>20) }

func formatGoalStatus(isMet bool) string {
	if isMet {
		return "met"
	}
	return "MISSED"
}
