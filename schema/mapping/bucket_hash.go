package mapping

import (
	"hash/crc32"
	"strconv"

	"github.com/google/uuid"
	"github.com/tinylib/msgp/msgp"
)

// The hash functions of vshard's router.
const (
	TextHash    = "strcrc32"
	MsgpackHash = "mpcrc32"
)

// minSuffixedInteger is the magnitude from which Tarantool decodes an integer as a 64-bit cdata, whose text has a suffix.
const minSuffixedInteger = 1e14

var castagnoliTable = crc32.MakeTable(crc32.Castagnoli)

// IsHashableType reports whether every client computes the same bucket from a value of fieldType.
func IsHashableType(fieldType string) bool {
	return IsIntegerType(fieldType) || fieldType == "string" || fieldType == "uuid"
}

// ComputeBucket returns the bucket that vshard's router computes for key, which is a msgpack array. It returns 0
// for a key with a missing part, or with one that the space cannot hold. Test: TestBucketsMatchTheRouter.
func (s *Space) ComputeBucket(key []byte) uint32 {
	if len(key) <= s.KeyHeaderSize {
		return 0
	}
	var checksum uint32
	for _, part := range s.Sharding.KeyParts {
		packed, _ := CutValue(SkipValues(key[s.KeyHeaderSize:], part))
		var isHashable bool
		checksum, isHashable = updateChecksum(checksum, packed, s.Sharding.Function == TextHash)
		if !isHashable {
			return 0
		}
	}
	return ^checksum%s.Sharding.BucketCount + 1
}

// updateChecksum adds the value packed to checksum: its text if isText is set, and else its shortest msgpack.
func updateChecksum(checksum uint32, packed []byte, isText bool) (updated uint32, isHashable bool) {
	const uuidSize = 2 + len(uuid.UUID{})
	var buffer [24]byte
	switch valueType := msgp.NextType(packed); {
	case valueType == msgp.UintType || valueType == msgp.IntType:
		return updateBytewise(checksum, appendInteger(buffer[:0], packed, isText)), true
	case valueType == msgp.StrType:
		text, _, _ := msgp.ReadStringZC(packed)
		return crc32.Update(checksum, castagnoliTable, text), true
	case valueType != msgp.ExtensionType || len(packed) != uuidSize:
		return 0, false
	case isText:
		return crc32.Update(checksum, castagnoliTable, []byte(uuid.UUID(packed[2:]).String())), true
	}
	return crc32.Update(checksum, castagnoliTable, packed), true
}

// updateBytewise is crc32.Update for a few bytes on the stack, which that function would move to the heap.
func updateBytewise(checksum uint32, data []byte) uint32 {
	checksum = ^checksum
	for _, b := range data {
		checksum = castagnoliTable[byte(checksum)^b] ^ checksum>>8
	}
	return ^checksum
}

func appendInteger(dst, packed []byte, isText bool) []byte {
	if msgp.NextType(packed) == msgp.IntType {
		if signed, _, _ := msgp.ReadInt64Bytes(packed); signed < 0 {
			return appendNegative(dst, signed, isText)
		}
	}
	unsigned, _, _ := msgp.ReadUint64Bytes(packed)
	switch {
	case !isText:
		return msgp.AppendUint64(dst, unsigned)
	case unsigned >= minSuffixedInteger:
		return append(strconv.AppendUint(dst, unsigned, 10), "ULL"...)
	}
	return strconv.AppendUint(dst, unsigned, 10)
}

func appendNegative(dst []byte, number int64, isText bool) []byte {
	switch {
	case !isText:
		return msgp.AppendInt64(dst, number)
	case number <= -minSuffixedInteger:
		return append(strconv.AppendInt(dst, number, 10), "LL"...)
	}
	return strconv.AppendInt(dst, number, 10)
}
