package schema

import (
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/value"
)

// UniqueKey is an index that identifies a row.
type UniqueKey struct {
	Name    string   `msgpack:"Name"`
	Columns []string `msgpack:"Columns"`
	// Order and Parts, which follows Columns, are missing from the table versions of stored format 1.
	Order IndexOrder  `msgpack:"Order,omitempty"`
	Parts []IndexPart `msgpack:"Parts,omitempty"`
}

// IndexOrder tells whether a query can read an index in the order of its parts.
type IndexOrder int

// The values of IndexOrder, which are stored.
const (
	UnknownIndexOrder IndexOrder = iota
	SortedIndex
	// UnsortedIndex is a hash index, or one that the optimizer ignores.
	UnsortedIndex
)

// IndexPart describes how an index stores one column.
type IndexPart struct {
	IsDescending bool `msgpack:"Descending,omitempty"`
	// PrefixLength is the number of indexed characters or bytes, or 0 for the whole value.
	PrefixLength int `msgpack:"PrefixLength,omitempty"`
}

// IsPrefix reports whether the index stores only the start of the column's value.
func (p IndexPart) IsPrefix() bool { return p.PrefixLength > 0 }

// HasPrefix reports whether any part of the key is a prefix.
func (k UniqueKey) HasPrefix() bool { return slices.ContainsFunc(k.Parts, IndexPart.IsPrefix) }

// IsWithin reports whether columns has every column of the key.
func (k UniqueKey) IsWithin(columns []string) bool {
	return !slices.ContainsFunc(k.Columns, func(name string) bool { return !ContainsName(columns, name) })
}

// FindUniqueKeyWithin returns the columns of the first unique key, nullable or not, that lies within columns, or nil.
func (t *Table) FindUniqueKeyWithin(columns []string) []string {
	for _, key := range slices.Concat(t.UniqueKeys, t.NullableUniqueKeys) {
		if key.IsWithin(columns) {
			return key.Columns
		}
	}
	return nil
}

// FormatAddUnique returns the statement that adds a unique key on columns, for a message.
func (t *Table) FormatAddUnique(columns []string) string {
	return "ALTER TABLE " + QuoteName(t.Name) + " ADD UNIQUE (" + value.QuoteNames(columns) + ")"
}

// HasReorderingPrefix reports whether a prefix part of key can have another order than the whole values,
// so that a range condition misses rows. Under a collation with expansions, 'ssa' precedes 'ßab', though
// 'ssaz' follows it. The columns of key must have their types.
func (t *Table) HasReorderingPrefix(key UniqueKey) bool {
	for i, part := range key.Parts {
		collation := t.Columns[t.FindColumn(key.Columns[i])].Collation
		hasOneWeightPerCharacter := collation == "" || collation == "latin1_swedish_ci" ||
			strings.HasSuffix(collation, "_bin") || strings.HasSuffix(collation, "_general_ci")
		if part.IsPrefix() && !hasOneWeightPerCharacter {
			return true
		}
	}
	return false
}

// HasUnknownIndexOrder reports whether t has a unique key as stored format 1 described it.
func (t *Table) HasUnknownIndexOrder() bool {
	return slices.ContainsFunc(t.UniqueKeys, func(key UniqueKey) bool { return key.Order == UnknownIndexOrder })
}
