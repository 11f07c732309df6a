package mapping

import (
	"slices"

	"github.com/tinylib/msgp/msgp"
)

// FieldSegment is a range of fields whose values are contiguous in the key or in
// one mapping's values, so that a tuple is usually built without parsing any.
type FieldSegment struct {
	// MappingIndex may be KeySegment or BucketSegment.
	MappingIndex  int
	Offset, Count int
	IsLast        bool
}

// The segments that no mapping fills.
const (
	KeySegment    = -1
	BucketSegment = -2
)

func (s *Space) computeSegments() []FieldSegment {
	var segments []FieldSegment
	for number, field := range s.Fields {
		if s.IsBucketField(number) {
			segments = append(segments, FieldSegment{MappingIndex: BucketSegment})
			continue
		}
		mappingIndex := field.MappingIndex
		fields := s.Mappings[mappingIndex].Fields
		if slices.Contains(s.Key, number) {
			mappingIndex = KeySegment
			fields = s.Key
		}
		offset := slices.Index(fields, number)
		n := len(segments)
		if n == 0 || segments[n-1].MappingIndex != mappingIndex || segments[n-1].Offset+segments[n-1].Count != offset {
			segments = append(segments, FieldSegment{MappingIndex: mappingIndex, Offset: offset})
		}
		last := &segments[len(segments)-1]
		last.Count++
		last.IsLast = offset == len(fields)-1
	}
	return segments
}

// AppendCallArgument appends what a *_call function receives: a map from field
// number to value, for the mapping's own columns.
func (m *Mapping) AppendCallArgument(dst, key, values []byte) []byte {
	dst = msgp.AppendMapHeader(dst, uint32(len(m.Columns)))
	for i, part := range m.Space.SplitKey(key) {
		dst = append(msgp.AppendUint(dst, uint(m.Space.Key[i])), part...)
	}
	for _, field := range m.Fields {
		var fieldValue []byte
		fieldValue, values = CutValue(values)
		if m.Space.Fields[field].SourceColumn != "" {
			dst = append(msgp.AppendUint(dst, uint(field)), fieldValue...)
		}
	}
	return dst
}

// Tuple is a stored tuple split into its fields.
type Tuple [][]byte

// SplitTuple splits the first msgpack array of packed into its values, reusing buffer.
func SplitTuple(buffer Tuple, packed []byte) (tuple Tuple, rest []byte) {
	count, rest, _ := msgp.ReadArrayHeaderBytes(packed)
	buffer = buffer[:0]
	for range count {
		var fieldValue []byte
		fieldValue, rest = CutValue(rest)
		buffer = append(buffer, fieldValue)
	}
	return buffer, rest
}

// GetField returns a field's bytes, or msgpack nil past the tuple's end.
func (t Tuple) GetField(number int) []byte {
	if number < len(t) {
		return t[number]
	}
	return []byte{packedNil}
}

// AppendFields appends the fields with the given numbers, without an array header.
func (t Tuple) AppendFields(dst []byte, numbers []int) []byte {
	for _, number := range numbers {
		dst = append(dst, t.GetField(number)...)
	}
	return dst
}

// AppendKey appends the key of one of the space's tuples.
func (s *Space) AppendKey(dst []byte, tuple Tuple) []byte {
	return tuple.AppendFields(msgp.AppendArrayHeader(dst, uint32(len(s.Key))), s.Key)
}

// SplitValues splits values into count msgpack values.
func SplitValues(values []byte, count int) [][]byte {
	parts := make([][]byte, count)
	for i := range parts {
		parts[i], values = CutValue(values)
	}
	return parts
}

// CutValue splits well-formed msgpack after its first value.
func CutValue(values []byte) (first, rest []byte) {
	b := values[0]
	if b < 0x80 || b == UnchangedValue {
		return values[:1], values[1:]
	}
	if b&0xe0 == 0xa0 {
		// After small integers, short strings are the most common values.
		return values[:1+b&0x1f], values[1+b&0x1f:]
	}
	rest, _ = msgp.Skip(values)
	return values[:len(values)-len(rest)], rest
}

// SkipValues returns values without the first count of them.
func SkipValues(values []byte, count int) []byte {
	for range count {
		_, values = CutValue(values)
	}
	return values
}

const (
	packedNil = 0xc0
	// UnchangedValue is the placeholder for a value that a Patch does not change. Msgpack never uses the byte.
	UnchangedValue = 0xc1
)
