package value

import (
	"errors"
	"math"
	"math/bits"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

var integerBinlogTypes = map[string]byte{
	"tinyint": mysql.MYSQL_TYPE_TINY, "smallint": mysql.MYSQL_TYPE_SHORT, "mediumint": mysql.MYSQL_TYPE_INT24,
	"int": mysql.MYSQL_TYPE_LONG, "bigint": mysql.MYSQL_TYPE_LONGLONG, "year": mysql.MYSQL_TYPE_YEAR,
}

// A YEAR is stored as its distance from yearBase, except that 0 is the year 0000.
const yearBase = 1900

// integerColumn is an integer type, BIT or YEAR.
type integerColumn struct {
	metadata ColumnMetadata
	bits     int
	isSigned bool
	write    integerWriter
}

func newIntegerConversion(column Column, options Options) (conversion, error) {
	c := &integerColumn{metadata: newFixedMetadata(integerBinlogTypes[column.Type]), write: newIntegerWriter(options.Type)}
	c.bits = 8 * c.metadata.Size
	conv := conversion{fieldType: typeUnsigned, fromText: c.encodeCell, formatLiteral: c.formatLiteral}
	length, _ := column.ParseSize()
	switch {
	case column.Type == "bit":
		c.metadata = newBitMetadata(length)
		c.bits = length
		conv.selectExpr = column.formatOperand() + "+0"
	case column.Type == "year" && length == 2:
		return conv, errors.New("SELECT omits the century of a YEAR(2); ALTER TABLE … MODIFY it to YEAR")
	case column.Type != "year" && !column.hasAttribute("unsigned"):
		c.isSigned = true
		conv.fieldType = typeInteger
	}
	if c.write == nil || options.Type == typeDouble && c.bits > doubleBits {
		return conv, newLossyTypeError(options.Type, conv.fieldType, typeNumber, typeDecimal)
	}
	conv.fromImage = requireMetadata(c.metadata, c.encodeImageValue)
	return conv, nil
}

func (c *integerColumn) encodeImageValue(dst, src []byte) ([]byte, error) {
	switch {
	case len(src) != c.metadata.Size:
		return dst, errMalformed
	case c.isSigned:
		isNegative, abs := binaryformat.SplitSign(binaryformat.ReadSignedLittleEndian(src))
		return c.write(dst, abs, isNegative)
	case c.metadata.Type == mysql.MYSQL_TYPE_BIT:
		return c.write(dst, binaryformat.ReadBigEndian(src), false)
	case c.metadata.Type == mysql.MYSQL_TYPE_YEAR && src[0] != 0:
		return c.write(dst, yearBase+uint64(src[0]), false)
	}
	return c.write(dst, binaryformat.ReadLittleEndian(src), false)
}

func (c *integerColumn) encodeCell(dst, cell []byte) ([]byte, error) {
	abs, isNegative, ok := binaryformat.ParseInteger(cell)
	if !ok {
		return dst, errMalformed
	}
	return c.write(dst, abs, isNegative)
}

func (c *integerColumn) formatLiteral(cell []byte) (string, bool) {
	abs, isNegative, ok := binaryformat.ParseInteger(cell)
	return string(appendInteger(nil, abs, isNegative)), ok && c.isInRange(abs, isNegative)
}

func (c *integerColumn) isInRange(abs uint64, isNegative bool) bool {
	switch {
	case isNegative:
		return c.isSigned && (abs-1)>>(c.bits-1) == 0
	case c.isSigned:
		return abs>>(c.bits-1) == 0
	case c.metadata.Type == mysql.MYSQL_TYPE_YEAR:
		return abs == 0 || abs > yearBase && abs <= yearBase+math.MaxUint8
	}
	return bits.Len64(abs) <= c.bits
}

func appendInteger(dst []byte, abs uint64, isNegative bool) []byte {
	if isNegative {
		dst = append(dst, '-')
	}
	return strconv.AppendUint(dst, abs, 10)
}

// integerWriter appends a number from -2^63 to 2^64-1.
type integerWriter func(dst []byte, abs uint64, isNegative bool) ([]byte, error)

// doubleBits is the size of the integers that a float64 holds exactly.
const doubleBits = 53

var (
	errNegative   = errors.New("a negative number does not fit an unsigned field; declare the field as integer")
	errNotBoolean = errors.New("only 0 and 1 fit a boolean field; fix the value, or declare the field as integer")
	errInexact    = errors.New("a double field would round this integer; declare the field as number")
)

// newIntegerWriter returns nil if the field does not accept integers.
func newIntegerWriter(fieldType string) integerWriter {
	switch fieldType {
	case "", typeAny, typeScalar, typeInteger, typeNumber:
		return writeInteger
	case typeUnsigned:
		return writeUnsigned
	case typeBoolean:
		return writeBoolean
	case typeDouble:
		return writeIntegerAsDouble
	case typeDecimal:
		return newIntegerTextWriter(writeDecimal)
	case typeString:
		return newIntegerTextWriter(writeString)
	}
	return nil
}

// writeInteger never gives a non-negative number a signed encoding: Tarantool
// rejects that in an unsigned field, and treats it as another key in a HASH index.
func writeInteger(dst []byte, abs uint64, isNegative bool) ([]byte, error) {
	if isNegative {
		return msgp.AppendInt64(dst, -int64(abs)), nil
	}
	return msgp.AppendUint64(dst, abs), nil
}

func writeUnsigned(dst []byte, abs uint64, isNegative bool) ([]byte, error) {
	if isNegative {
		return dst, errNegative
	}
	return msgp.AppendUint64(dst, abs), nil
}

func writeBoolean(dst []byte, abs uint64, isNegative bool) ([]byte, error) {
	if isNegative || abs > 1 {
		return dst, errNotBoolean
	}
	return msgp.AppendBool(dst, abs == 1), nil
}

func writeIntegerAsDouble(dst []byte, abs uint64, isNegative bool) ([]byte, error) {
	if bits.Len64(abs)-bits.TrailingZeros64(abs) > doubleBits {
		return dst, errInexact
	}
	if isNegative {
		return msgp.AppendFloat64(dst, -float64(abs)), nil
	}
	return msgp.AppendFloat64(dst, float64(abs)), nil
}

func newIntegerTextWriter(write Encoder) integerWriter {
	return func(dst []byte, abs uint64, isNegative bool) ([]byte, error) {
		return rewriteTail(appendInteger(dst, abs, isNegative), len(dst), write)
	}
}
