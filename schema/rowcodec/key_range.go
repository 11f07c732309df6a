package rowcodec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// BuildKeyRangeQuery returns a SELECT of the rows from the first to the last of keys, which are consecutive
// in a space. The source executes it several times faster than a list. Its order may differ from the space's,
// so the result may lack any of keys. It returns "" if BuildKeyQuery is as fast, or no index finds the range.
func (b *SelectBuilder) BuildKeyRangeQuery(keys [][]byte) string {
	const minKeyCount, maxRowsPerKey = 32, 2
	if len(keys) < minKeyCount || !b.hasOrderedPrimaryKey() || b.buildDenseRangeCondition(keys) != "" {
		return ""
	}
	first := b.formatKeyLiterals(keys[0])
	last := b.formatKeyLiterals(keys[len(keys)-1])
	if first == nil || last == nil {
		return ""
	}
	return fmt.Sprintf("%s WHERE (%s) AND (%s) LIMIT %d", b.buildSelect(schema.PrimaryKey),
		b.buildKeyBound(">", first), b.buildKeyBound("<", last), maxRowsPerKey*len(keys))
}

// hasOrderedPrimaryKey reports whether the primary key has the columns of the space's key in the same order, and finds a range of them.
func (b *SelectBuilder) hasOrderedPrimaryKey() bool {
	table := b.table
	hasUnorderedType := slices.ContainsFunc(table.ScanKeyParts, func(keyPart int) bool {
		column := table.GetSourceColumn(b.keyReaders[keyPart].FieldEncoder)
		return slices.Contains([]string{"enum", "set", "bit"}, column.Type) || column.IsDate() && table.Session != nil
	})
	isScanOrder := table.ScanOrder.Method == mapping.ScanByIndex && table.ScanOrder.ID == ""
	return table.ScanKey.Name == schema.PrimaryKey && isScanOrder && slices.IsSorted(table.ScanKeyParts) && !hasUnorderedType
}

// buildKeyBound returns the condition for the key with literals, and those that compare with it as operator says.
func (b *SelectBuilder) buildKeyBound(operator string, literals []string) string {
	var disjuncts []string
	equalities := ""
	for i, keyPart := range b.table.ScanKeyParts {
		codec := b.keyReaders[keyPart].Codec
		if i == len(literals)-1 {
			operator += "="
		}
		disjuncts = append(disjuncts, equalities+codec.BuildComparison(operator, literals[i]))
		equalities += codec.BuildComparison("=", literals[i]) + " AND "
	}
	return strings.Join(disjuncts, " OR ")
}
