package sink

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// PrefixesBlocked is the Key of a KindPendingPrefix event if an expansion found no prefix that it could expand yet.
const PrefixesBlocked = "blocked"

// EncodeFields returns fields as the applier takes them: a msgpack array of field numbers from 1.
func EncodeFields(fields []int) []byte {
	encoded := msgp.AppendArrayHeader(nil, uint32(len(fields)))
	for _, field := range fields {
		encoded = msgp.AppendUint(encoded, uint(field+1))
	}
	return encoded
}

// AddPendingPrefix stores that the rows which have the values prefix in fields must be read from the
// source. If no tuple has them, it stores nothing.
func (b *Batch) AddPendingPrefix(fields mapping.FieldSet, prefix []byte) {
	b.flushCoalescer()
	b.addOperation(opAddPendingPrefix, fields.Space.Index, prefix, EncodeFields(fields.Fields), nil)
}

// ExpandPrefixes turns one page of the pending prefixes of space into pending keys. It skips those
// that the applier stored by itself after the batch barrier. A KindPendingPrefix event reports that some remain.
func (b *Batch) ExpandPrefixes(space *mapping.Space, barrier uint64) {
	b.flushCoalescer()
	b.addOperation(opExpandPrefixes, space.Index, nil, msgp.AppendUint64(nil, barrier), nil)
}

// CheckAuxiliaryChange must precede each streamed change of an auxiliary space.
func (b *Batch) CheckAuxiliaryChange(rowChange *change.Change) {
	space := rowChange.Table.Mapping.Space
	write := "other"
	switch {
	case !rowChange.Kind.IsSingleRow() || len(rowChange.Key) == 0:
		return
	case rowChange.Kind == change.Insert || rowChange.Kind == change.InvalidateKey:
		write = "insert"
	case rowChange.Kind == change.Patch:
		write = "patch"
	case space.Auxiliary.Owner == nil:
		return
	}
	if b.coalescer.Find(space, rowChange.Key) != nil {
		b.flushCoalescer()
	}
	b.addOperation(opCheckStreamedWrite, space.Index, rowChange.Key, []byte(write), nil)
}

// CheckAuxiliaryRow must precede ClearPendingKey and AddScannedRow for an entry of an auxiliary space.
func (b *Batch) CheckAuxiliaryRow(entry *change.KeyChange) {
	var tuple []byte
	switch kind := entry.Parts[0].Kind; {
	case kind == change.NoChange:
		return
	case kind.IsFullRow():
		tuple = entry.AppendTuple(nil)
	}
	b.flushCoalescer()
	b.addOperation(opCheckScannedRow, entry.Space.Index, entry.Key, nil, tuple)
}
