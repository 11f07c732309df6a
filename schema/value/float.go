package value

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/tinylib/msgp/msgp"
)

// floatColumn is a FLOAT or a DOUBLE.
type floatColumn struct {
	size              int
	asFloat32         bool
	keepsNegativeZero bool
	keyLimit          float64 // in a key of FLOAT(M,D), the magnitude that exceeds the range; else 0
}

func newFloatConversion(column Column, options Options) (conversion, error) {
	if !acceptsAnyScalar(options.Type) && options.Type != typeNumber && options.Type != typeDouble {
		return conversion{}, newLossyTypeError(options.Type, typeDouble, typeNumber)
	}
	c := floatColumn{size: 8}
	binlogType := mysql.MYSQL_TYPE_DOUBLE
	fieldType := typeDouble
	if column.Type == "float" {
		c = floatColumn{size: 4, asFloat32: options.Type != typeDouble}
		binlogType = mysql.MYSQL_TYPE_FLOAT
		fieldType = typeNumber
	}
	c.keepsNegativeZero = options.KeepsNegativeZero
	if length, scale := column.ParseSize(); options.IsKey && length > 0 {
		c.keyLimit = math.Pow10(length - scale)
	}
	return conversion{
		fieldType: fieldType,
		// The bare column is rounded, to six digits or to its declared scale.
		selectExpr:    column.formatOperand() + "+0e0",
		fromText:      c.encodeCell,
		fromImage:     requireMetadata(ColumnMetadata{Type: binlogType, Meta: uint16(c.size), Size: c.size}, c.encodeImageValue),
		formatLiteral: c.formatLiteral,
	}, nil
}

func (c floatColumn) encodeImageValue(dst, src []byte) ([]byte, error) {
	switch {
	case len(src) != c.size:
		return dst, errMalformed
	case c.size == 4:
		return c.write(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(src))))
	}
	return c.write(dst, math.Float64frombits(binary.LittleEndian.Uint64(src)))
}

func (c floatColumn) encodeCell(dst, cell []byte) ([]byte, error) {
	f, ok := c.parse(cell)
	if !ok {
		return dst, errMalformed
	}
	return c.write(dst, f)
}

func (c floatColumn) parse(cell []byte) (f float64, ok bool) {
	f, err := strconv.ParseFloat(msgp.UnsafeString(cell), 8*c.size)
	return f, err == nil && isFinite(f)
}

var errRoundedKey = errors.New("the key was rounded up past its column's range, where the source's own index cannot find it; " +
	"fix the value, or widen the column")

func (c floatColumn) write(dst []byte, f float64) ([]byte, error) {
	if !isFinite(f) {
		return dst, errMalformed
	}
	if c.keyLimit > 0 && math.Abs(f) >= c.keyLimit {
		return dst, errRoundedKey
	}
	if f == 0 && !c.keepsNegativeZero {
		f = 0 // -0 equals 0 in SQL, and SELECT does not always show the sign
	}
	if c.asFloat32 {
		return msgp.AppendFloat32(dst, float32(f)), nil
	}
	return msgp.AppendFloat64(dst, f), nil
}

// formatLiteral has all the digits of a double, since that is how a FLOAT is compared.
func (c floatColumn) formatLiteral(cell []byte) (string, bool) {
	f, ok := c.parse(cell)
	return strconv.FormatFloat(f, 'e', -1, 64), ok
}

func isFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }
