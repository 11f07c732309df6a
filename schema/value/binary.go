package value

import (
	"math"

	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// newBinaryConversion converts binary strings, geometry and vectors.
func newBinaryConversion(column Column, options Options, serverMetadata *ServerMetadata) (conversion, error) {
	metadata, err := newStringMetadata(column, 1, serverMetadata.isMariaDB)
	if err != nil {
		return conversion{}, err
	}
	conv := conversion{
		fieldType:     typeString,
		fromText:      newStringWriter(options.Type),
		formatLiteral: func(cell []byte) (string, bool) { return sqltext.QuoteBinary(cell), true },
	}
	length, _ := column.ParseSize()
	switch {
	case options.IsManaged && options.Type == "":
		conv.fieldType = typeVarbinary
		conv.fromText = writeBinary
	case options.Type == typeUUID && (column.Type == "binary" && length == uuidSize || column.Type == "varbinary" && length >= uuidSize):
		conv.fromText = writeUUID
		conv.convertToCell = parseUUIDBytes
	case conv.fromText == nil:
		return conv, newLossyTypeError(options.Type, typeVarbinary, typeString)
	}
	if column.Type == "binary" {
		conv.fromText = addZeroPadding(length, conv.fromText)
	}
	conv.fromImage = requireMetadata(metadata, conv.fromText)
	return conv, nil
}

// addZeroPadding restores the trailing zero bytes that the binlog strips from a value of size bytes.
func addZeroPadding(size int, write Encoder) Encoder {
	zeros := make([]byte, min(size, math.MaxUint8))
	return func(dst, src []byte) ([]byte, error) {
		switch {
		case len(src) == len(zeros):
			return write(dst, src)
		case len(src) > len(zeros):
			return dst, errMalformed
		}
		return rewriteTail(append(append(dst, src...), zeros[len(src):]...), len(dst), write)
	}
}
