package value

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

// decimalColumn is a DECIMAL(precision, scale).
type decimalColumn struct {
	precision, scale int
	minIntegerDigits int // digits that SELECT shows before the point: more than one under ZEROFILL
}

func newDecimalConversion(column Column, options Options) (conversion, error) {
	c := decimalColumn{minIntegerDigits: 1}
	c.precision, c.scale = column.ParseSize()
	if column.hasAttribute("zerofill") {
		c.minIntegerDigits = max(1, c.precision-c.scale)
	}
	write := newStringWriter(options.Type)
	switch {
	case options.Type == typeDecimal || options.Type == typeNumber:
		write = writeDecimal
	case (options.Type == typeInteger || options.Type == typeUnsigned) && c.scale == 0:
		write = newDigitsWriter(newIntegerWriter(options.Type))
	case write == nil:
		return conversion{}, newLossyTypeError(options.Type, typeDecimal, typeString)
	}
	fromText := printer(c.printCell).encodeWith(write)
	fromImage := printer(c.printImage).encodeWith(write)
	if c.minIntegerDigits > 1 {
		fromImage = printer(c.printImage).encodeWith(fromText)
	}
	keyFormat := fmt.Sprintf("a DECIMAL with %d fractional digits", c.scale)
	if c.minIntegerDigits > 1 && newStringWriter(options.Type) != nil {
		keyFormat += fmt.Sprintf(", zero-filled to %d digits", c.precision)
	}
	return conversion{
		keyFormat:     keyFormat,
		fieldType:     typeString,
		fromText:      fromText,
		fromImage:     requireMetadata(newDecimalMetadata(c.precision, c.scale), fromImage),
		formatLiteral: c.formatLiteral,
	}, nil
}

func (c decimalColumn) printImage(dst, src []byte) ([]byte, error) {
	dst, ok := binaryformat.AppendDecimal(dst, src, c.precision, c.scale)
	if !ok {
		return dst, errMalformed
	}
	return dst, nil
}

func (c decimalColumn) printCell(dst, cell []byte) ([]byte, error) {
	d, ok := binaryformat.ParseDecimal(cell)
	if !ok || len(d.Whole) > c.precision-c.scale || len(d.Fraction) > c.scale {
		return dst, errMalformed
	}
	return d.Append(dst, c.minIntegerDigits, c.scale), nil
}

func (c decimalColumn) formatLiteral(cell []byte) (string, bool) {
	c.minIntegerDigits = 1
	text, err := c.printCell(nil, cell)
	return string(text), err == nil
}

var errNotInteger = errors.New("the value is not an integer of up to 64 bits; declare the field as decimal or number")

// newDigitsWriter encodes the text of a number whose fraction is absent or zero.
func newDigitsWriter(write integerWriter) Encoder {
	return func(dst, text []byte) ([]byte, error) {
		whole, fraction, _ := bytes.Cut(text, []byte("."))
		abs, isNegative, ok := binaryformat.ParseInteger(whole)
		if !ok || len(binaryformat.TrimZeros(fraction)) > 0 {
			return dst, errNotInteger
		}
		return write(dst, abs, isNegative)
	}
}
