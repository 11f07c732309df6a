// Package change holds row changes as msgpack, and the change sets that carry them from a feed to its pipelines.
package change

import (
	"github.com/replicatord/replicatord/schema/mapping"
)

// Kind is the type of a change.
type Kind uint8

// The kinds of change. Their order has no meaning.
const (
	// NoChange marks a MappingChange into which no change was merged.
	NoChange Kind = iota
	// Insert and Update carry every value of the mapping's fields.
	Insert
	Update
	// Patch carries only some values, for a row that exists.
	Patch
	// Delete carries the old values only where a delete_call needs them.
	Delete
	// InvalidateKey means that the row with Key changed, and must be read from the source. A partial
	// Key has nil for some of its values, and stands for all keys that have the others.
	InvalidateKey
	// ConversionError means that the row cannot be converted; Values is the reason. Key is
	// empty when the key itself cannot be converted.
	ConversionError
	// InvalidatePrefix means that the rows changed which have the values Key in the fields of a mapping.Lookup.
	InvalidatePrefix
	// InvalidateTable means that any row may have changed; Values is the reason.
	InvalidateTable
)

// IsFullRow reports whether a change of this kind carries a complete row.
func (k Kind) IsFullRow() bool { return k == Insert || k == Update }

// IsWrite reports whether a change of this kind can be applied without reading the source.
func (k Kind) IsWrite() bool { return k.IsFullRow() || k == Patch || k == Delete }

// IsSingleRow reports whether a change of this kind affects only the row with its Key.
func (k Kind) IsSingleRow() bool { return k.IsWrite() || k == InvalidateKey || k == ConversionError }

// Change is a change to the rows of one table, encoded as msgpack.
type Change struct {
	Table *mapping.BoundTable
	Kind  Kind
	// LookupIndex is the index of an InvalidatePrefix in Mapping.Lookups.
	LookupIndex uint16
	// Bucket is that of Key in a sharded space, so that each storage's pipeline need not hash it. It is 0 if it is unknown.
	Bucket uint32
	// Key is an array of the key's values, in the order of the primary index.
	Key []byte
	// Values are the values of Mapping.Fields, concatenated.
	Values []byte
}

// Buffer collects changes and owns their bytes.
type Buffer struct {
	Changes []Change
	Arena   []byte
	// EventStart is the index of the first change of the event that is being decoded.
	EventStart int
}

// GetByteCount returns the number of bytes in the changes' keys and values.
func (b *Buffer) GetByteCount() int { return len(b.Arena) }

// Reset removes the changes and keeps the allocated memory.
func (b *Buffer) Reset() {
	b.Changes = b.Changes[:0]
	b.Arena = b.Arena[:0]
	b.EventStart = 0
}

// InvalidateAllRows records that any row of boundTable may have changed. It omits a repetition
// only within one event, so that the number of changes in a transaction is deterministic.
func (b *Buffer) InvalidateAllRows(boundTable *mapping.BoundTable, cause string) {
	n := len(b.Changes)
	if n <= b.EventStart || b.Changes[n-1].Kind != InvalidateTable || b.Changes[n-1].Table != boundTable {
		b.Changes = append(b.Changes, Change{Table: boundTable, Kind: InvalidateTable, Values: []byte(cause)})
	}
}

// ComputeBuckets sets the Bucket of the changes from the index first on, which belong to space.
func (b *Buffer) ComputeBuckets(space *mapping.Space, first int) {
	for i := first; i < len(b.Changes); i++ {
		if rowChange := &b.Changes[i]; rowChange.Kind.IsSingleRow() {
			rowChange.Bucket = space.ComputeBucket(rowChange.Key)
		}
	}
}

// GetArenaSlice returns what was appended to the arena after start. Such slices stay
// valid when the arena grows, since they keep the old array alive.
func (b *Buffer) GetArenaSlice(start int) []byte { return b.Arena[start:len(b.Arena):len(b.Arena)] }
