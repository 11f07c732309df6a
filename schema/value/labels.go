package value

import (
	"encoding/hex"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/value/internal/charset"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

const (
	// unknownLabelPrefix, a noncharacter, begins a label that COLUMN_TYPE may have corrupted and no query has confirmed.
	unknownLabelPrefix = "\uFFFF"
	// truncatedLabels ends the labels of a definition that is truncated, as MySQL 5.7 does at a byte that is not UTF-8.
	truncatedLabels = unknownLabelPrefix + "…"
	// labelSampleRows bounds the search for labels in use, to limit the load on the source.
	labelSampleRows = 10000
)

func isUnknownLabel(label string) bool { return strings.HasPrefix(label, unknownLabelPrefix) }

// loadLabels parses the definition. That shows a four-byte character as ?, so such labels are queried.
func loadLabels(query sqltext.Querier, quotedTable string, column Column, isMariaDB bool) ([]string, error) {
	labels := parseLabels(column)
	if !slices.ContainsFunc(labels, isUnknownLabel) {
		return labels, nil
	}
	resolve := resolveLabelsFromRows
	if isMariaDB {
		resolve = resolveLabelsFromVariable
	}
	if err := resolve(query, quotedTable, column, labels); err != nil {
		return nil, fmt.Errorf("load its labels: %w", err)
	}
	return labels, nil
}

var (
	labelPattern          = regexp.MustCompile(`(?s)^(?:'((?:[^'\\]|''|\\.)*)'|x'([[:xdigit:]]*)')([,)])`)
	labelUnescaper        = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\0`, "\x00", `\n`, "\n", `\r`, "\r")
	ambiguousBytesPattern = regexp.MustCompile(`[?[:^ascii:]]`)
)

func parseLabels(column Column) (labels []string) {
	_, rest, _ := strings.Cut(column.Definition, "(")
	for {
		parts := labelPattern.FindStringSubmatch(rest)
		if parts == nil {
			return append(labels, truncatedLabels)
		}
		label := labelUnescaper.Replace(parts[1])
		if charset.HasSupplementaryCharacters(column.Charset) && strings.Contains(label, "?") || !column.isText() && ambiguousBytesPattern.MatchString(label) {
			label = unknownLabelPrefix + label
		}
		raw, _ := hex.DecodeString(parts[2])
		labels = append(labels, label+string(raw))
		rest = rest[len(parts[0]):]
		if parts[3] == ")" {
			return labels
		}
	}
}

// buildLabelNumberSQL does not add 0, which would convert a SET of over 53 labels to a double.
func buildLabelNumberSQL(column Column) string {
	return "CAST(" + QuoteName(column.Name) + " AS UNSIGNED)"
}

// buildLabelTextSQL returns SQL for the bytes that a field holds for expr, a value of the type of column.
func buildLabelTextSQL(expr string, column Column) string {
	if column.isText() {
		expr = "CONVERT(" + expr + " USING utf8mb4)"
	}
	return "CAST(" + expr + " AS BINARY)"
}

// resolveLabelsFromVariable has MariaDB assign each number to a variable of the column's type.
func resolveLabelsFromVariable(query sqltext.Querier, quotedTable string, column Column, labels []string) error {
	var statements strings.Builder
	var indexes []int
	for index, label := range labels {
		if !isUnknownLabel(label) || label == truncatedLabels {
			continue
		}
		number := uint64(index) + 1
		if column.Type == "set" {
			number = 1 << index
		}
		indexes = append(indexes, index)
		fmt.Fprintf(&statements, "SET v = %d; SET @labels = CONCAT(@labels, HEX(%s), ','); ", number, buildLabelTextSQL("v", column))
	}
	// The result goes through a variable because a block that selects has several result sets.
	if _, err := query(fmt.Sprintf("BEGIN NOT ATOMIC DECLARE v TYPE OF %s.%s; SET @labels = ''; %sEND", quotedTable, QuoteName(column.Name), &statements)); err != nil {
		return err
	}
	row, err := query.QueryRow("SELECT @labels", 1)
	if err != nil {
		return err
	}
	if results := strings.Split(string(row[0]), ","); len(results) == len(indexes)+1 {
		for i, index := range indexes {
			if label, err := hex.DecodeString(results[i]); err == nil {
				labels[index] = string(label)
			}
		}
	}
	return nil
}

// resolveLabelsFromRows finds the labels that the table's first rows use. MySQL has no other way for a reader.
func resolveLabelsFromRows(query sqltext.Querier, quotedTable string, column Column, labels []string) error {
	rows, err := query.QueryRows(fmt.Sprintf("SELECT DISTINCT n, label FROM (SELECT %s n, %s label FROM %s LIMIT %d) sample",
		buildLabelNumberSQL(column), buildLabelTextSQL(QuoteName(column.Name), column), quotedTable, labelSampleRows), 2)
	if err != nil {
		return err
	}
	resolve := func(index uint64, label string) {
		if index < uint64(len(labels)) && isUnknownLabel(labels[index]) && labels[index] != truncatedLabels {
			labels[index] = label
		}
	}
	for _, row := range rows {
		number, _ := parseLabelNumber(row[0])
		if column.Type == "enum" {
			resolve(number-1, string(row[1]))
		} else if members := strings.Split(string(row[1]), ","); len(members) == bits.OnesCount64(number) {
			for _, member := range members {
				resolve(uint64(bits.TrailingZeros64(number)), member)
				number &= number - 1
			}
		}
	}
	return nil
}
