package mapping

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// ScanMethod is how a scan divides a table into chunks.
//
// Invariant: no method makes the source sort rows.
// Counter-example: a filesort compares only the first max_sort_length bytes, so it returns long keys
// out of order, and the next chunk starts after rows that were never read.
// Test: TestScanNeverSorts.
type ScanMethod uint8

const (
	// ScanByIndex reads the first rows after the cursor in the order of an index.
	ScanByIndex ScanMethod = iota
	// ScanByColumnRange reads all rows between two cursors, in any order.
	ScanByColumnRange
	// ScanByDigestRange is ScanByColumnRange for a digest of the key. Each chunk reads the whole table.
	ScanByDigestRange
)

// ScanOrder is a total order of a table's rows, and the method of reading it.
type ScanOrder struct {
	Method ScanMethod
	// IndexName is the index to force, or "".
	IndexName string
	Parts     []ScanOrderPart
	// ID identifies the order in a cursor. It is "" for the ascending order of the whole values of
	// BoundTable.ScanKey, which is the only order of stored format 1.
	ID string
	// Condition, unless it is "", is SQL that limits the scan to a part of the order.
	Condition string
}

// ScanOrderPart is one column of a ScanOrder.
type ScanOrderPart struct {
	FieldEncoder
	schema.IndexPart
	// KeyPart is the column's index in KeyEncoders, or -1 if it is not in the mapped key.
	KeyPart int
}

// ListUnmappedEncoders returns the encoders of the columns outside the mapped key. An update of one of
// them moves a row in the order.
func (o *ScanOrder) ListUnmappedEncoders() []FieldEncoder {
	var encoders []FieldEncoder
	for _, part := range o.Parts {
		if part.KeyPart < 0 {
			encoders = append(encoders, part.FieldEncoder)
		}
	}
	return encoders
}

// GetScanKeyOrder returns the order whose ID is "". It is correct for any table, but slow without an index.
func (t *BoundTable) GetScanKeyOrder() ScanOrder {
	order := ScanOrder{Method: ScanByColumnRange}
	for _, keyPart := range t.ScanKeyParts {
		order.Parts = append(order.Parts, ScanOrderPart{FieldEncoder: t.KeyEncoders[keyPart], KeyPart: keyPart})
	}
	return order
}

// NeedsTableScans reports whether the source may read the whole table for a range or a list of keys.
func (t *BoundTable) NeedsTableScans() bool {
	return t.ScanOrder.Method == ScanByDigestRange || t.ScanKey.Order == schema.UnsortedIndex
}

// chooseScanOrder returns the cheapest order that the table's unique keys allow.
func (t *BoundTable) chooseScanOrder(env *value.ServerMetadata) ScanOrder {
	table := &t.Version.Table
	for _, key := range t.Mapping.listSortableKeys(table) {
		if order, ok := t.newIndexOrder(key, env); ok {
			return order
		}
	}
	order := t.GetScanKeyOrder()
	if t.ScanKey.Order != schema.UnknownIndexOrder && !isRangeSearchable(table, t.ScanKey) {
		order.Method = ScanByDigestRange
		order.ID = "digest"
	}
	return order
}

// newIndexOrder returns the order of key. It fails if the table version lacks the type of a column.
// A descending index is not read backwards, because MySQL then sorts some ranges.
func (t *BoundTable) newIndexOrder(key schema.UniqueKey, env *value.ServerMetadata) (ScanOrder, bool) {
	table := &t.Version.Table
	order := ScanOrder{Method: ScanByIndex, IndexName: key.Name}
	isScanKeyOrder := slices.Equal(key.Columns, t.ScanKey.Columns)
	for i, name := range key.Columns {
		column := table.FindColumn(name)
		part := ScanOrderPart{IndexPart: key.Parts[i]}
		part.KeyPart = slices.IndexFunc(t.KeyEncoders, func(encoder FieldEncoder) bool { return encoder.Column == column })
		if part.KeyPart >= 0 {
			part.FieldEncoder = t.KeyEncoders[part.KeyPart]
			order.ID += fmt.Sprintf("key %d", part.KeyPart)
		} else {
			codec, err := value.NewCodec(table.Columns[column], value.Options{IsKey: true, Session: t.Session}, env)
			if err != nil {
				return ScanOrder{}, false
			}
			part.FieldEncoder = FieldEncoder{Column: column, Codec: codec}
			order.ID += value.QuoteName(name) + " " + getSortOrder(table.Columns[column])
		}
		order.ID += fmt.Sprintf(" %t %d,", part.IsDescending, part.PrefixLength)
		order.Parts = append(order.Parts, part)
		isScanKeyOrder = isScanKeyOrder && part.IndexPart == schema.IndexPart{}
	}
	if isScanKeyOrder {
		order.ID = ""
	}
	return order, true
}

// listSortableKeys returns the unique keys that ScanByIndex can read, the preferred one first.
func (m *Mapping) listSortableKeys(table *schema.Table) []schema.UniqueKey {
	var mappedKeys, unmappedKeys, prefixKeys []schema.UniqueKey
	for _, key := range table.UniqueKeys {
		switch {
		case key.Order != schema.SortedIndex:
		case slices.ContainsFunc(key.Columns, func(name string) bool { return !m.canOrderBy(table, name) }):
		case key.HasPrefix():
			if isPrefixOrderReadable(table, key) {
				prefixKeys = append(prefixKeys, key)
			}
		case slices.ContainsFunc(key.Columns, func(name string) bool { return !m.IsKeyColumn(name) }):
			unmappedKeys = append(unmappedKeys, key)
		default:
			mappedKeys = append(mappedKeys, key)
		}
	}
	return slices.Concat(mappedKeys, unmappedKeys, prefixKeys)
}

// listScanOrderColumns returns the columns of the unique key that a scan of table would follow.
func (m *Mapping) listScanOrderColumns(table *schema.Table) []string {
	keys := m.listSortableKeys(table)
	if len(keys) == 0 {
		return nil
	}
	return keys[0].Columns
}

// canOrderBy reports whether a scan order can include the column name. Outside the mapped key, the
// column needs a common type, and each change of its value must be in a row image.
func (m *Mapping) canOrderBy(table *schema.Table, name string) bool {
	index := table.FindColumn(name)
	if index < 0 {
		return false
	}
	if m.IsKeyColumn(name) {
		return true
	}
	column := table.Columns[index]
	if column.IsGenerated || slices.ContainsFunc(table.ForeignKeys, func(key ddl.ForeignKey) bool {
		return key.OnUpdate != ddl.NoAction && schema.ContainsName(key.Columns, name)
	}) {
		return false
	}
	switch column.Type {
	case "decimal", "date", "datetime", "timestamp", "binary", "varbinary", "uuid":
		return true
	case "char", "varchar":
		return column.Charset == "ascii" || column.Charset == "latin1" || strings.HasPrefix(column.Charset, "utf8")
	}
	return column.IsInteger()
}

// isPrefixOrderReadable reports whether a SELECT returns the rows in the order of key, which has a prefix
// part. ORDER BY cannot name that part, so it must be the last one, and something else must make the
// source read the index: an ORDER BY of the other parts, or the index being the clustered one.
func isPrefixOrderReadable(table *schema.Table, key schema.UniqueKey) bool {
	lastIndex := len(key.Parts) - 1
	if key.Parts[lastIndex].IsDescending || slices.IndexFunc(key.Parts, schema.IndexPart.IsPrefix) != lastIndex {
		return false
	}
	return lastIndex > 0 || key.Name == schema.PrimaryKey && table.IsTransactional()
}

// isRangeSearchable reports whether key finds exactly the rows in an ascending range of whole values.
func isRangeSearchable(table *schema.Table, key schema.UniqueKey) bool {
	hasDescendingPart := slices.ContainsFunc(key.Parts, func(part schema.IndexPart) bool { return part.IsDescending })
	return key.Order == schema.SortedIndex && !hasDescendingPart && !table.HasReorderingPrefix(key)
}
