package value

import (
	"errors"
	"fmt"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/collation"
)

// Comparison encodes a column for an index instead of a reader, so that Tarantool compares the values
// as the source does. The zero value encodes it for a reader.
type Comparison struct {
	// Domain names the values that a join can compare, such as "integer". It is empty for a sort key.
	Domain string `msgpack:"domain"`
	// Collation is that of a join on text, and ColumnCollation the column's own when the join was planned.
	Collation       string `msgpack:"collation"`
	ColumnCollation string `msgpack:"column_collation"`
	// IsSortKey gives each value, NULL too, a string whose bytes have the order of ORDER BY.
	IsSortKey bool `msgpack:"sort_key"`

	IsDescending bool `msgpack:"descending"`
	// IsExtremum gives the order of MIN, or with IsDescending of MAX: NULL is last, and an ENUM is its label.
	IsExtremum bool `msgpack:"extremum"`
}

// IsReversible reports whether the field holds the column's value as a reader would get it.
func (c Comparison) IsReversible() bool { return c == Comparison{} || c.Domain == domainInteger }

// newComparisonConversion encodes a join key or a sort key. It converts the msgpack that a reader
// would get, so it serves cells and row images alike.
func newComparisonConversion(column Column, options Options, serverMetadata *ServerMetadata) (conversion, error) {
	comparison := options.Comparison
	var conv conversion
	var err error
	switch {
	case options.Path != "":
		err = errors.New("a value of a JSON document cannot be compared; cast it in a generated column, and use that")
	case options.IsKey && !comparison.IsReversible():
		err = errors.New("a sort key, or a join key other than an integer, cannot identify a row; map the column once more for the key")
	case comparison.IsSortKey:
		conv, err = newSortKeyConversion(column, options, serverMetadata)
	default:
		conv, err = newJoinKeyConversion(column, options, serverMetadata)
	}
	if err == nil && !acceptsAnyScalar(options.Type) && options.Type != conv.fieldType {
		err = newLossyTypeError(options.Type, conv.fieldType)
	}
	return conv, err
}

// getNull returns the msgpack for SQL NULL. Every other sort key starts with a byte from 0x01 to 0xFE.
func (c Comparison) getNull() []byte {
	switch {
	case !c.IsSortKey:
		return msgp.AppendNil(nil)
	case c.IsDescending || c.IsExtremum:
		return msgp.AppendString(nil, "\xFF")
	}
	return msgp.AppendString(nil, "")
}

// appendStage returns the conversion that passes each msgpack value of c to encode, which writes a string.
func (c conversion) appendStage(encode Encoder) conversion {
	return conversion{
		fieldType:     typeString,
		selectExpr:    c.selectExpr,
		formatLiteral: c.formatLiteral,
		fromText:      printer(c.fromText).encodeWith(encode),
		fromImage: func(metadata ColumnMetadata) Encoder {
			fromImage := c.fromImage(metadata)
			if fromImage == nil {
				return nil
			}
			return printer(fromImage).encodeWith(encode)
		},
	}
}

// unpackString returns a printer of msgpack strings, given one of their contents.
func unpackString(printText printer) printer {
	return func(dst, packed []byte) ([]byte, error) {
		text, _, err := msgp.ReadStringZC(packed)
		if err != nil {
			return dst, errMalformed
		}
		return printText(dst, text)
	}
}

func lookUpCollation(name string) (*collation.Collation, error) {
	textCollation := collation.Lookup(name)
	if textCollation == nil {
		return nil, fmt.Errorf("the weights of collation %s are not loaded", name)
	}
	return textCollation, nil
}

// newWeightConversion encodes text as its weight string, a binary value that is equal for the texts
// that the column's collation considers equal.
func newWeightConversion(column Column, serverMetadata *ServerMetadata) (conversion, error) {
	textCollation, err := lookUpCollation(column.Collation)
	if err != nil {
		return conversion{}, err
	}
	conv, err := newTextConversionTo(newWeightPrinter(textCollation).encodeWith(writeBinary), column, false, serverMetadata)
	conv.fieldType = typeVarbinary
	return conv, err
}

func newWeightPrinter(textCollation *collation.Collation) printer {
	return func(dst, text []byte) ([]byte, error) { return textCollation.AppendWeights(dst, text), nil }
}
