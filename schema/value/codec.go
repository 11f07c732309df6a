package value

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

// Options describes the field that a column fills.
type Options struct {
	// Type is the declared Tarantool type in lower case, or empty.
	Type string
	// IsKey marks a part of a key. Its TIMESTAMP text is UTC, and a value
	// that FormatKeyLiteral could not look up is rejected.
	IsKey bool
	// IsManaged is set when the daemon creates the space: with no Type, binary strings are varbinary.
	IsManaged bool
	// IsNormalized gives the values that the source considers equal the same bytes: text becomes its weight string.
	IsNormalized bool
	// KeepsNegativeZero keeps the sign of a floating-point zero.
	KeepsNegativeZero bool
	// Comparison, unless it is zero, selects a join key or a sort key, and overrides Null.
	Comparison Comparison
	// Path, such as $.a.b[1], extracts one value from a JSON column or from text that holds JSON.
	Path string
	// Null is the msgpack for SQL NULL, a missing path and JSON null. nil means msgpack nil.
	Null []byte
	// Session is the session of the scan, or nil for the connection's own.
	Session *Session
}

// Encoder appends one msgpack value for src, which is never NULL. It may use dst's unused
// capacity as scratch space. An error means that this one value does not fit.
type Encoder func(dst, src []byte) ([]byte, error)

// Codec converts the values of one column for one field. It is immutable and safe for concurrent use.
type Codec struct {
	conversion
	column  Column
	null    []byte
	session *Session
}

// conversion is the type-specific part of a Codec.
type conversion struct {
	fieldType string // the default when no type is declared
	signature string
	// keyFormat is what GetKeyFormat returns.
	keyFormat  string
	selectExpr string // empty for the bare column
	fromText   Encoder
	// fromResult is nil unless selectExpr changes the value, and not only its format.
	fromResult Encoder
	// fromImage returns nil for metadata that does not match the column.
	fromImage func(ColumnMetadata) Encoder
	// formatLiteral is nil for a column that cannot be a key.
	formatLiteral func(cell []byte) (sql string, ok bool)
	// convertToCell returns a candidate cell for the formatScalar text of a field. It is nil if that text is the cell.
	convertToCell func(plain []byte) (cell []byte, ok bool)
}

// NewCodec returns the codec of column. If the field type cannot hold its values without loss, the error names the fix.
func NewCodec(column Column, options Options, serverMetadata *ServerMetadata) (*Codec, error) {
	if err := column.checkNames(); err != nil {
		return nil, err
	}
	if options.Null == nil {
		options.Null = msgp.AppendNil(nil)
	}
	if options.Comparison != (Comparison{}) {
		options.Null = options.Comparison.getNull()
	}
	declared := options.Type
	var conv conversion
	var err error
	options.Type, err = normalizeFieldType(declared)
	if err == nil {
		conv, err = newConversion(column, options, serverMetadata)
	}
	if err != nil {
		return nil, fmt.Errorf("column %s (%s): %w", QuoteName(column.Name), truncateText(column.Definition), err)
	}
	conv.fieldType = cmp.Or(declared, conv.fieldType)
	return &Codec{conversion: conv, column: column, null: options.Null, session: options.Session}, nil
}

func newConversion(column Column, options Options, serverMetadata *ServerMetadata) (conversion, error) {
	if column.hasAttribute("compressed") {
		return conversion{}, errors.New("a COMPRESSED column cannot be replicated; unmap it, or ALTER TABLE … MODIFY it without COMPRESSED")
	}
	if options.Comparison != (Comparison{}) {
		return newComparisonConversion(column, options, serverMetadata)
	}
	if column.Type == "json" || options.Path != "" {
		return newJSONConversion(column, options, serverMetadata)
	}
	if column.IsInteger() || column.Type == "bit" || column.Type == "year" {
		return newIntegerConversion(column, options)
	}
	switch column.Type {
	case "float", "double":
		return newFloatConversion(column, options)
	case "decimal":
		return newDecimalConversion(column, options)
	case "date", "time", "datetime":
		return newDateTimeConversion(column, options)
	case "timestamp":
		return newTimestampConversion(column, options, serverMetadata)
	case "enum", "set":
		return newLabelConversion(column, options)
	case "uuid", "inet4", "inet6":
		return newAddressConversion(column, options)
	}
	if column.isText() && options.IsNormalized {
		return newWeightConversion(column, serverMetadata)
	}
	if column.isText() {
		return newTextConversion(column, options, serverMetadata)
	}
	return newBinaryConversion(column, options, serverMetadata)
}

// GetFieldType returns Options.Type if one was declared, else the type for a created space's format.
func (c *Codec) GetFieldType() string { return c.fieldType }

// GetSignature returns a string that changes when server metadata changes the encoded bytes. For most columns it is empty.
func (c *Codec) GetSignature() string { return c.signature }

// GetKeyFormat names the representation of a number or a time in a key, where several are possible
// for one field type. Equal values have equal bytes only in equal formats. For other types it is empty.
func (c *Codec) GetKeyFormat() string { return c.keyFormat }

// GetNull returns the msgpack for SQL NULL. The caller must not change it.
func (c *Codec) GetNull() []byte { return c.null }

// GetSelectExpression returns the select-list expression that yields the cells of this codec.
func (c *Codec) GetSelectExpression() string { return cmp.Or(c.selectExpr, c.column.formatOperand()) }

// GetTextEncoder returns the encoder of the cells that GetSelectExpression yields.
func (c *Codec) GetTextEncoder() Encoder { return c.fromText }

// NewImageEncoder returns the encoder of a value's bytes in a row image, without their length prefix.
// It fails if the type, length or precision in metadata differs from the column's.
func (c *Codec) NewImageEncoder(metadata ColumnMetadata) (Encoder, error) {
	if encode := c.fromImage(metadata); encode != nil {
		return encode, nil
	}
	return nil, fmt.Errorf("column %s is %s, but the binlog has type %d with metadata %#x at its index",
		QuoteName(c.column.Name), truncateText(c.column.Definition), metadata.Type, metadata.Meta)
}

// FormatCellLiteral returns the SQL literal for a cell, such that comparing the column with it follows ORDER BY.
func (c *Codec) FormatCellLiteral(cell []byte) (string, error) {
	if c.formatLiteral == nil {
		return "", fmt.Errorf("column %s: JSON has no sort order for a scan; choose another key", QuoteName(c.column.Name))
	}
	literal, ok := c.formatLiteral(cell)
	if !ok {
		return "", fmt.Errorf("column %s (%s) cannot hold %q", QuoteName(c.column.Name), truncateText(c.column.Definition), truncateText(string(cell)))
	}
	return literal, nil
}

// BuildComparison returns the condition `column operator literal`, which agrees with ORDER BY and can
// use an index. operator is =, <, <=, > or >=, and literal is from FormatCellLiteral or FormatKeyLiteral.
func (c *Codec) BuildComparison(operator, literal string) string {
	labels := c.column.Labels
	switch {
	case c.session != nil && c.column.IsDate():
		return c.session.buildComparison(c.column, operator, literal)
	case operator == ">" && c.column.Type == "enum" && labels[len(labels)-1] != truncatedLabels:
		if number, err := strconv.Atoi(literal); err == nil {
			return c.buildLaterLabelsCondition(number)
		}
	}
	return QuoteName(c.column.Name) + " " + operator + " " + literal
}

// buildLaterLabelsCondition lists the ENUM values after number, since no server uses an index for > on an ENUM.
func (c *Codec) buildLaterLabelsCondition(number int) string {
	var later []string
	for ; number < len(c.column.Labels); number++ {
		later = append(later, strconv.Itoa(number+1))
	}
	if len(later) == 0 {
		return "FALSE"
	}
	return QuoteName(c.column.Name) + " IN (" + strings.Join(later, ",") + ")"
}

// FormatKeyLiteral returns a literal that finds the row whose value encodes to packed.
// ok is false if no value of the column can encode to those bytes.
func (c *Codec) FormatKeyLiteral(packed []byte) (literal string, ok bool) {
	cell, ok := formatScalar(packed)
	if ok && c.convertToCell != nil {
		cell, ok = c.convertToCell(cell)
	}
	if !ok {
		return "", false
	}
	// The cell is only a candidate. Encoding it again verifies it, so no conversion needs an exact inverse.
	reencoded, err := c.fromText(nil, cell)
	if err != nil || !bytes.Equal(reencoded, packed) {
		return "", false
	}
	literal, err = c.FormatCellLiteral(cell)
	return literal, err == nil
}

var errMalformed = errors.New("the source sent bytes that this column's type cannot hold; if its definition has changed, resync the space")

// printer appends a value's text, as opposed to its msgpack.
type printer func(dst, src []byte) ([]byte, error)

// encodeWith returns an Encoder that passes the printed text to write. It uses dst as scratch space.
func (p printer) encodeWith(write Encoder) Encoder {
	return func(dst, src []byte) ([]byte, error) {
		withText, err := p(dst, src)
		if err != nil {
			return dst, err
		}
		return rewriteTail(withText, len(dst), write)
	}
}

// rewriteTail replaces buffer[start:] with its encoding by write.
func rewriteTail(buffer []byte, start int, write Encoder) ([]byte, error) {
	extended, err := write(buffer, buffer[start:])
	if err != nil {
		return buffer[:start], err
	}
	return append(extended[:start], extended[len(buffer):]...), nil
}

// requireMetadata returns the fromImage of a column whose only valid metadata is expected.
func requireMetadata(expected ColumnMetadata, encode Encoder) func(ColumnMetadata) Encoder {
	return func(metadata ColumnMetadata) Encoder {
		if metadata != expected {
			return nil
		}
		return encode
	}
}
