package value

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/collation"
	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/charset"
)

// keyHeader is the first byte of a sort key, or for a number that of zero.
//
// Invariant: no ascending sort key is a prefix of another, so inverting its bytes reverses the order.
// Counter-example: inverted, "a" still sorts before "ab".
// Test: TestComparisonsAgainstSource.
const keyHeader = 0x80

func newSortKeyConversion(column Column, options Options, serverMetadata *ServerMetadata) (conversion, error) {
	appendKey, err := newKeyPrinter(column, options.Comparison, serverMetadata)
	if err != nil {
		return conversion{}, err
	}
	// With IsKey, a TIMESTAMP is in UTC, and text is rejected if its conversion to UTF-8 loses its order.
	readerOptions := Options{IsKey: column.Type == "timestamp" || column.isText() && !column.hasLabels(), Session: options.Session}
	conv, err := newConversion(column, readerOptions, serverMetadata)
	if err != nil {
		return conversion{}, err
	}
	if column.hasLabels() && !options.Comparison.IsExtremum {
		conv = newLabelNumberConversion(conv)
	}
	if options.Comparison.IsDescending {
		appendKey = reverseOrder(appendKey)
	}
	return conv.appendStage(appendKey.encodeWith(writeString)), nil
}

// newKeyPrinter returns the printer of the ascending sort key of a msgpack value.
func newKeyPrinter(column Column, comparison Comparison, serverMetadata *ServerMetadata) (printer, error) {
	if column.hasLabels() && !comparison.IsExtremum {
		return appendPackedIntegerKey, nil
	}
	if column.Type == "float" || column.Type == "double" {
		return appendPackedFloatKey, nil
	}
	switch column.getDomain() {
	case domainInteger, "year", "bit":
		return appendPackedIntegerKey, nil
	case domainDecimal:
		return unpackString(appendDecimalKey), nil
	case domainDateTime, "timestamp":
		return unpackString(newTemporalKeyPrinter(binaryformat.ParseDateTime)), nil
	case "time":
		return unpackString(newTemporalKeyPrinter(binaryformat.ParseTime)), nil
	case "uuid":
		return unpackString(appendUUIDKey), nil
	case "inet4", "inet6":
		return unpackString(appendAddressKey), nil
	case domainBinary:
		return unpackString(func(dst, data []byte) ([]byte, error) { return appendStringKey(dst, data, nil), nil }), nil
	case domainText:
		appendKey, err := newTextKeyPrinter(column, serverMetadata)
		return unpackString(appendKey), err
	}
	return nil, fmt.Errorf("the source's order of %s values cannot be reproduced; sort by a number, a string or a date, "+
		"which CAST can extract", strings.ToUpper(column.Type))
}

func reverseOrder(appendKey printer) printer {
	return func(dst, src []byte) ([]byte, error) {
		extended, err := appendKey(dst, src)
		invertBytes(extended[len(dst):])
		return extended, err
	}
}

func invertBytes(data []byte) {
	for i := range data {
		data[i] = ^data[i]
	}
}

// newLabelNumberConversion encodes the number of an ENUM or a SET, given the conversion of its labels.
func newLabelNumberConversion(conv conversion) conversion {
	labelsFromImage := conv.fromImage
	conv.fromText = func(dst, cell []byte) ([]byte, error) {
		digits, _, _ := bytes.Cut(cell, []byte(":"))
		number, ok := parseLabelNumber(digits)
		if !ok {
			return dst, errMalformed
		}
		return msgp.AppendUint64(dst, number), nil
	}
	conv.fromImage = func(metadata ColumnMetadata) Encoder {
		if labelsFromImage(metadata) == nil {
			return nil
		}
		return func(dst, src []byte) ([]byte, error) {
			return msgp.AppendUint64(dst, binaryformat.ReadLittleEndian(src)), nil
		}
	}
	return conv
}

// appendIntegerKey appends a header that holds the sign and the size, and then the significant bytes.
func appendIntegerKey(dst []byte, abs uint64, isNegative bool) []byte {
	var digits [8]byte
	binary.BigEndian.PutUint64(digits[:], abs)
	size := (bits.Len64(abs) + 7) / 8
	key := append(append(dst, keyHeader+byte(size)), digits[8-size:]...)
	if isNegative && abs > 0 {
		invertBytes(key[len(dst):])
	}
	return key
}

func appendPackedIntegerKey(dst, packed []byte) ([]byte, error) {
	if msgp.NextType(packed) == msgp.UintType {
		number, _, err := msgp.ReadUint64Bytes(packed)
		return appendIntegerKey(dst, number, false), err
	}
	number, _, err := msgp.ReadInt64Bytes(packed)
	isNegative, abs := binaryformat.SplitSign(number)
	return appendIntegerKey(dst, abs, isNegative), err
}

func appendPackedFloatKey(dst, packed []byte) ([]byte, error) {
	number, _, err := msgp.ReadFloat64Bytes(packed)
	return appendIntegerKey(dst, math.Float64bits(math.Abs(number)), number < 0), err
}

// appendDecimalKey appends a header that holds the sign and the count of integer digits, and then a
// nibble for each digit. A zero nibble ends them. The key does not depend on the column's scale.
func appendDecimalKey(dst, text []byte) ([]byte, error) {
	d, ok := binaryformat.ParseDecimal(text)
	if !ok || len(d.Whole) > binaryformat.MaxPrecision {
		return dst, errMalformed
	}
	var buffer [2 * binaryformat.MaxPrecision]byte
	digits := bytes.TrimRight(append(append(buffer[:0], d.Whole...), d.Fraction...), "0")
	key := dst
	key = append(key, keyHeader+byte(len(d.Whole)), 0)
	for i, digit := range digits {
		nibble := digit - '0' + 1
		if i%2 == 0 {
			key[len(key)-1] = nibble << 4
		} else {
			key[len(key)-1] |= nibble
			key = append(key, 0)
		}
	}
	if d.IsNegative && !d.IsZero() {
		invertBytes(key[len(dst):])
	}
	return key, nil
}

func newTemporalKeyPrinter(parse func(text []byte) (binaryformat.DateTime, bool)) printer {
	return func(dst, text []byte) ([]byte, error) {
		m, ok := parse(text)
		if !ok {
			return dst, errMalformed
		}
		// A month and a day can be zero.
		days := (uint64(m.Year)*13+uint64(m.Month))*32 + uint64(m.Day)
		seconds := ((days*24+uint64(m.Hour))*60+uint64(m.Minute))*60 + uint64(m.Second)
		return appendIntegerKey(dst, seconds*1e6+uint64(m.Micro), m.IsNegative), nil
	}
}

// appendUUIDKey follows MariaDB, which compares the groups of a UUID of versions 1 to 5 from the last to the first.
func appendUUIDKey(dst, text []byte) ([]byte, error) {
	id, ok := parseUUID(text)
	if !ok {
		return dst, errMalformed
	}
	dst = append(dst, keyHeader)
	if id[6] == 0 || id[6] >= 0x60 || id[8] < 0x80 {
		return append(dst, id[:]...), nil
	}
	for _, group := range [][]byte{id[10:], id[8:10], id[6:8], id[4:6], id[:4]} {
		dst = append(dst, group...)
	}
	return dst, nil
}

func appendAddressKey(dst, text []byte) ([]byte, error) {
	address, err := netip.ParseAddr(string(text))
	if err != nil {
		return dst, errMalformed
	}
	return append(append(dst, keyHeader), address.AsSlice()...), nil
}

var errUnknownWeight = errors.New("the text has a character whose position in the collation is unknown; " +
	"fix the value, or give the column a _bin, _general_ci or _unicode_ci collation")

func newTextKeyPrinter(column Column, serverMetadata *ServerMetadata) (printer, error) {
	if !collation.HasExactWeights(column.Collation) {
		return nil, fmt.Errorf("the order of collation %s cannot be reproduced; "+
			"give the column a _bin, _general_ci or _unicode_ci collation with ALTER TABLE … MODIFY", column.Collation)
	}
	textCollation, err := lookUpCollation(column.Collation)
	if err != nil {
		return nil, err
	}
	set, err := serverMetadata.getCharset(column.Charset)
	if err != nil {
		return nil, err
	}
	weigh := textCollation.AppendUntrimmedWeights
	if strings.HasSuffix(column.Collation, "_bin") && charset.FindUnicode(column.Charset) == nil {
		// The order is that of the character set's own codes.
		weigh = func(dst, text []byte) ([]byte, bool) {
			encoded, isValid := set.Encode(text)
			return append(dst, encoded...), isValid
		}
	}
	appendWeights := func(dst, text []byte) ([]byte, error) {
		weights, isValid := weigh(dst, text)
		if !isValid {
			return dst, errUnknownWeight
		}
		return weights, nil
	}
	return printer(printer(appendWeights).encodeWith(func(dst, weights []byte) ([]byte, error) {
		return appendStringKey(dst, weights, textCollation.GetPadding()), nil
	})), nil
}

// In the key of a string, each occurrence of the padding is followed by how the rest of the string
// compares with more padding.
const (
	restIsLess byte = iota
	restIsEqual
	restIsGreater
)

// appendStringKey appends a key that compares like weights followed by infinitely many copies of padding,
// as PAD SPACE does. If padding is empty, the key compares like weights.
func appendStringKey(dst, weights, padding []byte) []byte {
	isPadded := len(padding) > 0
	if !isPadded {
		padding = []byte{0}
	}
	dst = append(dst, keyHeader)
	runLength := 0
	for len(weights) > 0 {
		unit := weights[:min(len(padding), len(weights))]
		weights = weights[len(unit):]
		switch bytes.Compare(unit, padding) {
		case 0:
			runLength++
			continue
		case -1:
			dst = appendPaddingRun(dst, padding, runLength, restIsLess)
		default:
			dst = appendPaddingRun(dst, padding, runLength, restIsGreater)
		}
		dst = append(dst, unit...)
		runLength = 0
	}
	if !isPadded {
		dst = appendPaddingRun(dst, padding, runLength, restIsGreater)
	}
	return appendPaddingRun(dst, padding, 1, restIsEqual)
}

func appendPaddingRun(dst, padding []byte, runLength int, restOrder byte) []byte {
	for range runLength {
		dst = append(append(dst, padding...), restOrder)
	}
	return dst
}
