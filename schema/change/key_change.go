package change

import (
	"encoding/binary"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/mapping"
)

// AppendTuple appends the entry as a full-width tuple. Fields that the entry
// has no value for get their default values.
func (k *KeyChange) AppendTuple(dst []byte) []byte {
	space := k.Space
	dst = msgp.AppendArrayHeader(dst, uint32(len(space.Fields)))
	for _, segment := range space.Segments {
		if segment.MappingIndex == mapping.BucketSegment {
			dst = msgp.AppendUint32(dst, k.GetBucket())
			continue
		}
		values := k.Key[space.KeyHeaderSize:]
		if segment.MappingIndex >= 0 {
			values = space.Mappings[segment.MappingIndex].DefaultValues
			part := &k.Parts[segment.MappingIndex]
			if part.Kind.IsFullRow() {
				values = part.Values
			} else if part.Kind == Patch {
				values = appendPatched(nil, values, part.Values)
			}
		}
		values = mapping.SkipValues(values, segment.Offset)
		if !segment.IsLast {
			values = values[:len(values)-len(mapping.SkipValues(values, segment.Count))]
		}
		dst = append(dst, values...)
	}
	return dst
}

// AppendAssignments appends the operations of a Tarantool update that set the
// fields which the entry's parts, from firstMapping on, have values for.
func (k *KeyChange) AppendAssignments(dst []byte, firstMapping int) (out []byte, count int) {
	const array16 = 0xdc
	header := len(dst)
	dst = append(dst, array16, 0, 0)
	for _, tableMapping := range k.Space.Mappings[firstMapping:] {
		part := &k.Parts[tableMapping.Index]
		if part.Kind == NoChange {
			continue
		}
		values := part.Values
		if part.Kind == Delete {
			values = tableMapping.DefaultValues
		}
		for _, field := range tableMapping.Fields {
			var packed []byte
			packed, values = mapping.CutValue(values)
			if !IsUnchanged(packed) {
				// The operation is the array ["=", field, value].
				dst = append(dst, 0x93, 0xa1, '=')
				dst = msgp.AppendUint(dst, uint(field+1))
				dst = append(dst, packed...)
				count++
			}
		}
	}
	binary.BigEndian.PutUint16(dst[header+1:], uint16(count))
	return dst, count
}

// IsUnchanged reports whether a value of a Patch leaves its field unchanged.
func IsUnchanged(packed []byte) bool { return packed[0] == mapping.UnchangedValue }

func appendPatched(dst, old, patch []byte) []byte {
	for len(patch) > 0 {
		var oldValue, newValue []byte
		oldValue, old = mapping.CutValue(old)
		newValue, patch = mapping.CutValue(patch)
		if IsUnchanged(newValue) {
			newValue = oldValue
		}
		dst = append(dst, newValue...)
	}
	return dst
}
