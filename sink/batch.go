package sink

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// opcode is an operation of the applier, with its flags. The order of the values has no meaning.
// tarantool/lua/batch.lua has the same values. Test: TestOpcodesMatchTheApplier.
type opcode uint64

const (
	opReplace            opcode = 0
	opMerge              opcode = 1
	opPatch              opcode = 2
	opDelete             opcode = 3
	opDeleteRoot         opcode = 4
	opCall               opcode = 5
	opAddPendingKey      opcode = 6
	opRejectRow          opcode = 7
	opClearPendingKey    opcode = 8
	opAddPendingPrefix   opcode = 9
	opSetKeyOwner        opcode = 10
	opDeleteKeyOwner     opcode = 11
	opTruncate           opcode = 12
	opDeleteRecords      opcode = 13
	opPutRecord          opcode = 14
	opDeleteRecord       opcode = 15
	opAssertCoalescible  opcode = 16
	opExpandPrefixes     opcode = 17
	opCheckStreamedWrite opcode = 18
	opCheckScannedRow    opcode = 19
	opExpireTuples       opcode = 20
	opCheckOrphans       opcode = 21

	opSetViewActive     opcode = 24
	opDeriveKey         opcode = 25
	opDerivePage        opcode = 26
	opContinueFanOut    opcode = 27
	opRunBucketCommands opcode = 29
	opReviewBuckets     opcode = 30
	flagFromScan        opcode = 32
	flagEvictOnConflict opcode = 64
	flagRepair          opcode = 128
)

const (
	// spaceShift is the position of the space's index in an operation's header.
	spaceShift = 8
	// bucketShift is the position of the bucket of a write to a sharded space.
	bucketShift = spaceShift + 16
	// noSpace is the space index of an operation on records.
	noSpace = 1<<16 - 1
	// maxCoalescedKeys bounds the coalescer, and so the memory that a large transaction takes.
	maxCoalescedKeys = 4096
)

// Mode says how the rows of a space are written.
type Mode struct {
	// DisableCoalescing writes each change separately, because a trigger or an index could observe the difference.
	DisableCoalescing bool
	// EvictOnConflict deletes a tuple that conflicts with a row in a unique index, and marks its key as pending.
	EvictOnConflict bool
}

// Batch collects the writes of one Tarantool transaction.
type Batch struct {
	// Modes has an element for each space, by its index.
	Modes []Mode

	slot           uint64
	headers        []byte
	data           []byte
	operationCount int
	// coalescer holds the changes that later ones may still be merged into.
	coalescer change.Coalescer
	// coalescedSpaces lists the spaces for which the batch has an opAssertCoalescible.
	coalescedSpaces []*mapping.Space
}

// NewBatch returns an empty batch for spaceCount spaces, whose records are stored under slot.
func NewBatch(slot uint64, spaceCount int) *Batch {
	return &Batch{Modes: make([]Mode, spaceCount), slot: slot}
}

// Finish empties the batch and returns its encoding: four msgpack integers for each operation in
// headers, and the operands in data. Both are valid until the batch is written to again.
func (b *Batch) Finish() (operationCount int, headers, data []byte) {
	b.flushCoalescer()
	operationCount = b.operationCount
	headers = b.headers
	data = b.data
	b.operationCount = 0
	b.headers = b.headers[:0]
	b.data = b.data[:0]
	b.coalescedSpaces = b.coalescedSpaces[:0]
	return operationCount, headers, data
}

// GetOperationCount returns the number of operations in the batch.
func (b *Batch) GetOperationCount() int { return b.operationCount + len(b.coalescer.Entries) }

// GetByteCount returns the approximate size of the batch in bytes.
func (b *Batch) GetByteCount() int { return len(b.data) + b.coalescer.GetByteCount() }

// finishOperation appends the header of an operation whose key, operand and tuple start at the given offsets in data.
func (b *Batch) finishOperation(op opcode, spaceIndex, keyOffset, operandOffset, tupleOffset int) {
	b.headers = msgp.AppendUint64(b.headers, uint64(op)|uint64(spaceIndex)<<spaceShift)
	b.headers = msgp.AppendUint(b.headers, uint(operandOffset-keyOffset))
	b.headers = msgp.AppendUint(b.headers, uint(tupleOffset-operandOffset))
	b.headers = msgp.AppendUint(b.headers, uint(len(b.data)-tupleOffset))
	b.operationCount++
}

func (b *Batch) addOperation(op opcode, spaceIndex int, key, operand, tuple []byte) {
	start := len(b.data)
	b.data = append(b.data, key...)
	b.data = append(b.data, operand...)
	b.data = append(b.data, tuple...)
	b.finishOperation(op, spaceIndex, start, start+len(key), start+len(key)+len(operand))
}

// AddChange writes an Insert, Update, Patch or Delete from the stream.
func (b *Batch) AddChange(rowChange *change.Change) {
	tableMapping := rowChange.Table.Mapping
	part := change.MappingChange{Kind: rowChange.Kind, TableID: rowChange.Table.ID, Values: rowChange.Values}
	if tableMapping.MayHaveKeyConflicts {
		b.SetKeyOwner(tableMapping, rowChange.Key, part, false)
	}
	if tableMapping.HasCalls() {
		if function := selectFunction(tableMapping, part.Kind, false); function != "" {
			b.addCall(function, tableMapping, rowChange.Key, part, false)
			return
		}
	}
	b.coalescer.Add(rowChange)
	if b.Modes[tableMapping.Space.Index].DisableCoalescing || len(b.coalescer.Entries) >= maxCoalescedKeys {
		b.flushCoalescer()
	}
}

// flushCoalescer encodes the coalesced changes. An operation that must follow them calls it first.
func (b *Batch) flushCoalescer() {
	for i := range b.coalescer.Entries {
		entry := &b.coalescer.Entries[i]
		if entry.ChangeCount > 1 && !slices.Contains(b.coalescedSpaces, entry.Space) {
			b.coalescedSpaces = append(b.coalescedSpaces, entry.Space)
			b.addOperation(opAssertCoalescible, entry.Space.Index, nil, nil, nil)
		}
		b.addWrite(entry, 0)
	}
	b.coalescer.Reset()
}

// AddScannedRow writes an entry that was read from the source. With compare, the applier skips it if the tuple is equal.
func (b *Batch) AddScannedRow(entry *change.KeyChange, compare bool) {
	if len(b.coalescer.Entries) > 0 {
		b.flushCoalescer()
	}
	switch {
	case entry.Space.HasCalls():
		b.addScannedParts(entry)
	case compare:
		b.addWrite(entry, flagFromScan)
	default:
		b.addWrite(entry, 0)
	}
}

// addScannedParts writes each mapping's part of entry separately, through its function if it has one.
func (b *Batch) addScannedParts(entry *change.KeyChange) {
	for index, part := range entry.Parts {
		if part.Kind == change.NoChange {
			continue
		}
		tableMapping := entry.Space.Mappings[index]
		if function := selectFunction(tableMapping, part.Kind, true); function != "" {
			b.addCall(function, tableMapping, entry.Key, part, true)
			continue
		}
		single := change.KeyChange{Space: entry.Space, Key: entry.Key, Parts: make([]change.MappingChange, len(entry.Parts))}
		single.Parts[index] = part
		b.addWrite(&single, flagFromScan)
	}
}

// addWrite appends the cheapest operation that has the effect of entry.
func (b *Batch) addWrite(entry *change.KeyChange, flags opcode) {
	space := entry.Space
	if b.Modes[space.Index].EvictOnConflict {
		flags |= flagEvictOnConflict
	}
	bucket := opcode(entry.GetBucket()) << bucketShift
	areJoinsKnown := true
	areJoinsDeleted := true
	hasJoinChange := false
	for _, part := range entry.Parts[1:] {
		areJoinsKnown = areJoinsKnown && (part.Kind.IsFullRow() || part.Kind == change.Delete)
		areJoinsDeleted = areJoinsDeleted && part.Kind == change.Delete
		hasJoinChange = hasJoinChange || part.Kind != change.NoChange
	}
	rootKind := entry.Parts[0].Kind
	op := opPatch
	firstPart := 0
	// Only a repair's deletion leaves the applier's fast path.
	var deleteFlags opcode
	if flags&flagRepair != 0 {
		deleteFlags = flags
	}
	switch {
	case rootKind.IsFullRow() && areJoinsKnown:
		op = opReplace
	case rootKind.IsFullRow():
		op = opMerge
	case rootKind == change.Delete && areJoinsDeleted:
		b.addOperation(opDelete|deleteFlags|bucket, space.Index, entry.Key, nil, nil)
		return
	case rootKind == change.Delete:
		b.addOperation(opDeleteRoot|deleteFlags|bucket, space.Index, entry.Key, nil, nil)
		firstPart = 1
	}
	keyOffset := len(b.data)
	b.data = append(b.data, entry.Key...)
	operandOffset := len(b.data)
	if op != opReplace {
		var assignmentCount int
		b.data, assignmentCount = entry.AppendAssignments(b.data, firstPart)
		if assignmentCount == 0 && op == opPatch {
			b.data = b.data[:keyOffset]
			return
		}
	}
	tupleOffset := len(b.data)
	if op != opPatch || hasJoinChange {
		b.data = entry.AppendTuple(b.data)
	}
	b.finishOperation(op|flags|bucket, space.Index, keyOffset, operandOffset, tupleOffset)
}

// selectFunction returns the mapping's *_call for a change of kind, or "" if the change is written directly.
func selectFunction(tableMapping *mapping.Mapping, kind change.Kind, isFromScan bool) string {
	switch {
	case kind == change.Delete && tableMapping.Index > 0:
		return tableMapping.UpdateCall
	case kind == change.Delete:
		return tableMapping.DeleteCall
	case kind == change.Patch:
		return ""
	case kind == change.Update && !isFromScan:
		return tableMapping.UpdateCall
	}
	return tableMapping.InsertCall
}

// addCall appends a call of function with the values of part.
func (b *Batch) addCall(function string, tableMapping *mapping.Mapping, key []byte, part change.MappingChange, isFromScan bool) {
	isDelete := part.Kind == change.Delete
	values := part.Values
	if len(values) == 0 || isDelete && tableMapping.Index > 0 {
		values = tableMapping.DefaultValues
	}
	op := opCall
	functionIfExists := function
	// The applier compares a scanned row with its tuple, and calls update_call if they differ.
	if isFromScan && (!isDelete || tableMapping.Index > 0) {
		op |= flagFromScan
		if tableMapping.UpdateCall != "" {
			functionIfExists = tableMapping.UpdateCall
		}
	}
	names := msgp.AppendArrayHeader(nil, 2)
	names = msgp.AppendString(names, function)
	names = msgp.AppendString(names, functionIfExists)
	b.flushCoalescer()
	b.addOperation(op, tableMapping.Space.Index, key, names, tableMapping.AppendCallArgument(nil, key, values))
}

// SetKeyOwner records which table of a wildcard mapping has key, or for a Delete that it no longer does.
// Unless isFromScan is set, a conflict with the stored owner marks key as pending.
func (b *Batch) SetKeyOwner(tableMapping *mapping.Mapping, key []byte, part change.MappingChange, isFromScan bool) {
	op := opSetKeyOwner
	if part.Kind == change.Delete {
		op = opDeleteKeyOwner
	}
	if isFromScan {
		op |= flagFromScan
	}
	var buffer [16]byte
	owner := msgp.AppendArrayHeader(buffer[:0], 2)
	owner = msgp.AppendUint(owner, uint(tableMapping.Index))
	owner = msgp.AppendUint32(owner, part.TableID)
	b.addOperation(op, tableMapping.Space.Index, key, owner, nil)
}

// AddPendingKey stores that key must be read from the source.
func (b *Batch) AddPendingKey(space *mapping.Space, key []byte) {
	b.addOperation(opAddPendingKey, space.Index, key, nil, nil)
}

// ClearPendingKey deletes the KindPendingKey and KindRejectedRow records of key.
func (b *Batch) ClearPendingKey(space *mapping.Space, key []byte) {
	b.flushCoalescer()
	b.addOperation(opClearPendingKey, space.Index, key, nil, nil)
}

// InvalidKeyPrefix replaces the key in the reason for a rejected row whose key cannot be converted.
const InvalidKeyPrefix = "a row's key: "

// RejectRow stores that a row cannot be converted. An empty key stands for any row.
func (b *Batch) RejectRow(space *mapping.Space, key, cause []byte) {
	if len(key) > 0 {
		cause = fmt.Appendf(nil, "%s: %s", space.FormatKey(key), cause)
	} else {
		cause = append([]byte(InvalidKeyPrefix), cause...)
	}
	b.addOperation(opRejectRow, space.Index, key, cause, nil)
}

// Truncate empties space.
func (b *Batch) Truncate(space *mapping.Space) {
	b.flushCoalescer()
	b.addOperation(opTruncate, space.Index, nil, nil, nil)
}

// PutRecord writes a record.
func (b *Batch) PutRecord(kind Kind, spaceID uint32, name string, value any) {
	tuple := append(b.encodeRecordKey(5, kind, spaceID, name), Encode(value)...)
	b.addOperation(opPutRecord, noSpace, nil, nil, tuple)
}

// DeleteRecord deletes a record.
func (b *Batch) DeleteRecord(kind Kind, spaceID uint32, name string) {
	b.addOperation(opDeleteRecord, noSpace, b.encodeRecordKey(4, kind, spaceID, name), nil, nil)
}

// DeleteRecords deletes a space's records of one kind.
func (b *Batch) DeleteRecords(kind Kind, spaceID uint32) {
	prefix := msgp.AppendArrayHeader(nil, 2)
	prefix = msgp.AppendString(prefix, string(kind))
	prefix = msgp.AppendUint32(prefix, spaceID)
	b.flushCoalescer()
	b.addOperation(opDeleteRecords, noSpace, prefix, nil, nil)
}

// encodeRecordKey returns the first four elements of an array of fieldCount elements.
func (b *Batch) encodeRecordKey(fieldCount uint32, kind Kind, spaceID uint32, name string) []byte {
	key := msgp.AppendArrayHeader(nil, fieldCount)
	key = msgp.AppendUint64(key, b.slot)
	key = msgp.AppendString(key, string(kind))
	key = msgp.AppendUint32(key, spaceID)
	return msgp.AppendString(key, name)
}

// Encode returns the msgpack encoding of one of the daemon's own values. It panics unless value is plain data.
func Encode(value any) []byte {
	var encoded bytes.Buffer
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&encoded)
	encoder.UseCompactInts(true)
	encoder.SetSortMapKeys(true)
	encoder.SetOmitEmpty(true)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return encoded.Bytes()
}
