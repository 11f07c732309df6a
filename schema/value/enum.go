package value

import (
	"bytes"
	"errors"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// ErrValueUnavailable is returned by an image encoder for an ENUM or SET value with an
// unknown label. A SELECT of the row returns the value.
var ErrValueUnavailable = errors.New("the binlog does not contain this ENUM or SET label; the row must be read from the source")

var errAmbiguousLabel = errors.New("the key's ENUM or SET value has the same text as another value of the column; " +
	"fix the value, or make the labels distinct and not empty")

// labelColumn is an ENUM or a SET. An image holds its number, an index from 1 or a bit for each label.
// So does a cell, because that is how the column sorts; if a label is unknown, a colon and the text follow.
type labelColumn struct {
	column       Column
	isSet, isKey bool
	hasUnknown   bool
	indexByLabel map[string]int // of the first label with that text
	write        Encoder
}

func newLabelConversion(column Column, options Options) (conversion, error) {
	c := &labelColumn{column: column, isSet: column.Type == "set", isKey: options.IsKey, indexByLabel: map[string]int{}, write: newStringWriter(options.Type)}
	if c.write == nil {
		return conversion{}, newLossyTypeError(options.Type, typeString)
	}
	if len(column.Labels) == 0 {
		return conversion{}, errNotLoaded
	}
	if options.IsKey && c.isSet && len(column.Labels) > doubleBits {
		return conversion{}, errors.New("the source compares a SET of over 53 labels inexactly, so it cannot be part of a key; choose another key")
	}
	for i, label := range slices.Backward(column.Labels) {
		c.indexByLabel[label] = i
	}
	conv := conversion{
		fieldType:     typeString,
		selectExpr:    buildLabelNumberSQL(column),
		fromText:      printer(c.printCell).encodeWith(c.write),
		fromImage:     c.newImageEncoder,
		formatLiteral: c.formatLiteral,
		convertToCell: c.convertToCell,
	}
	c.hasUnknown = slices.ContainsFunc(column.Labels, isUnknownLabel)
	if c.hasUnknown {
		conv.selectExpr = "CONCAT(" + conv.selectExpr + ", ':', " + buildLabelTextSQL(QuoteName(column.Name), column) + ")"
	}
	return conv, nil
}

func (c *labelColumn) newImageEncoder(metadata ColumnMetadata) Encoder {
	count := len(c.column.Labels)
	realType := mysql.MYSQL_TYPE_ENUM
	size := (bits.Len(uint(count)) + 7) / 8
	if c.isSet {
		realType = mysql.MYSQL_TYPE_SET
		size = (count + 7) / 8
		if size > 4 {
			size = 8
		}
	}
	if c.column.Labels[count-1] == truncatedLabels {
		size = max(size, metadata.Size)
	}
	if metadata != newLabelMetadata(realType, size) {
		return nil
	}
	return printer(func(dst, src []byte) ([]byte, error) {
		if len(src) != size {
			return dst, errMalformed
		}
		return c.printNumber(dst, binaryformat.ReadLittleEndian(src))
	}).encodeWith(c.write)
}

func (c *labelColumn) printCell(dst, cell []byte) ([]byte, error) {
	digits, text, hasText := bytes.Cut(cell, []byte(":"))
	number, ok := parseLabelNumber(digits)
	switch {
	case !hasText && ok && !c.hasUnknown:
		return c.printNumber(dst, number)
	case !hasText || !c.hasUnknown:
		return dst, errMalformed
	case ok:
		if withText, err := c.printNumber(dst, number); !errors.Is(err, ErrValueUnavailable) {
			return withText, err
		}
	}
	return append(dst, text...), nil
}

// parseLabelNumber accepts a negative number, which some servers return for a SET with its 64th label.
func parseLabelNumber(digits []byte) (number uint64, ok bool) {
	number, isNegative, ok := binaryformat.ParseInteger(digits)
	if isNegative {
		number = -number
	}
	return number, ok
}

func (c *labelColumn) printNumber(dst []byte, number uint64) (text []byte, err error) {
	if !c.isSet {
		if number > 0 {
			return c.appendLabel(dst, number-1)
		}
		// 0 is what a non-strict INSERT stores for an invalid value. It reads as empty text.
		if _, exists := c.indexByLabel[""]; exists && c.isKey {
			return dst, errAmbiguousLabel
		}
		return dst, nil
	}
	for start := len(dst); number != 0 && err == nil; number &= number - 1 {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst, err = c.appendLabel(dst, uint64(bits.TrailingZeros64(number)))
	}
	return dst, err
}

func (c *labelColumn) appendLabel(dst []byte, index uint64) ([]byte, error) {
	labels := c.column.Labels
	if index >= uint64(len(labels)) {
		if labels[len(labels)-1] == truncatedLabels {
			return dst, ErrValueUnavailable
		}
		return dst, errMalformed
	}
	label := labels[index]
	switch {
	case isUnknownLabel(label):
		return dst, ErrValueUnavailable
	case c.isKey && (c.indexByLabel[label] != int(index) || c.isSet && label == ""):
		return dst, errAmbiguousLabel
	default:
		return append(dst, label...), nil
	}
}

// convertToCell omits the number if text may contain an unknown label.
func (c *labelColumn) convertToCell(text []byte) ([]byte, bool) {
	var cell []byte
	number, known := c.findNumber(string(text))
	if known {
		cell = strconv.AppendUint(cell, number, 10)
	}
	if c.hasUnknown {
		return append(append(cell, ':'), text...), true
	}
	return cell, known
}

func (c *labelColumn) findNumber(text string) (number uint64, ok bool) {
	if index, found := c.indexByLabel[text]; !c.isSet && found {
		return uint64(index) + 1, true
	}
	if text == "" || !c.isSet {
		return 0, text == ""
	}
	for label := range strings.SplitSeq(text, ",") {
		index, found := c.indexByLabel[label]
		if !found {
			return 0, false
		}
		number |= 1 << index
	}
	return number, true
}

func (c *labelColumn) formatLiteral(cell []byte) (string, bool) {
	if _, err := c.printCell(nil, cell); errors.Is(err, errMalformed) {
		return "", false
	}
	digits, text, _ := bytes.Cut(cell, []byte(":"))
	number, ok := parseLabelNumber(digits)
	switch {
	case len(digits) > 0:
		return strconv.FormatUint(number, 10), ok
	case !c.column.isText():
		return sqltext.QuoteBinary(text), true
	}
	return convertLiteral(sqltext.QuoteText("utf8mb4", text), c.column), utf8.Valid(text)
}
