package rowcodec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
)

// largeTypes are the column types that a row's digest omits, so that a probe reads little.
var largeTypes = []string{"mediumtext", "longtext", "mediumblob", "longblob", "json"}

// BuildEndQueries returns SELECTs of up to rowLimit rows from each end of the scan key's index. With
// an index that gives no order there is one, of arbitrary rows. With no usable index there is none.
func (b *SelectBuilder) BuildEndQueries(rowLimit int) []string {
	key := b.table.ScanKey
	limit := fmt.Sprintf(" LIMIT %d", rowLimit)
	switch {
	case key.Order == schema.UnsortedIndex:
		return nil
	case key.Order == schema.UnknownIndexOrder || key.HasPrefix():
		return []string{b.buildSelect("") + limit}
	}
	var queries []string
	for _, isReversed := range []bool{false, true} {
		terms := make([]string, len(key.Parts))
		for i, part := range key.Parts {
			// Unqualified, the name would refer to a result column.
			terms[i] = schema.QuoteName(b.table.Version.Table.Name) + "." + b.quoteColumn(b.keyReaders[b.table.ScanKeyParts[i]].Column)
			if part.IsDescending != isReversed {
				terms[i] += " DESC"
			}
		}
		queries = append(queries, b.buildSelect(key.Name)+" ORDER BY "+strings.Join(terms, ", ")+limit)
	}
	return queries
}

// BuildProbeQuery returns a SELECT of label and a digest of the row with key, which may be
// change.AnyRow. It can be an operand of UNION. It is "" if the table cannot contain key.
func (b *SelectBuilder) BuildProbeQuery(label int, key string) string {
	table := schema.QuoteName(b.table.Version.Table.Name)
	if key == change.AnyRow {
		return fmt.Sprintf("(SELECT %d, 0 FROM %s LIMIT 1)", label, table)
	}
	condition := b.buildKeyListCondition([][]byte{[]byte(key)})
	if condition == "" {
		return ""
	}
	operands := []string{"','", "''"}
	for _, encoder := range b.table.ValueEncoders {
		if encoder.Codec == nil || encoder.Expression != nil {
			continue
		}
		// A column that is computed, or that is mapped by a path, can change with no change to the tuple.
		column := b.table.Version.Table.Columns[encoder.Column]
		if !column.IsGenerated && b.table.Mapping.GetColumn(encoder.Field).Path == "" && !slices.Contains(largeTypes, column.Type) {
			operands = append(operands, "IFNULL(CRC32("+b.quoteColumn(encoder.Column)+"), '')")
		}
	}
	return fmt.Sprintf("(SELECT %d, CRC32(CONCAT_WS(%s)) FROM %s WHERE %s LIMIT 1)", label, strings.Join(operands, ", "), table, condition)
}
