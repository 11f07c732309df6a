package value

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/zone"
)

const (
	microsecondsPerSecond = 1_000_000
	microsecondsPerDay    = 24 * secondsPerHour * microsecondsPerSecond
)

// ParseCutoff parses the cell of a time window's cutoff. It returns a number as it is, a date and
// time as microseconds since 1970-01-01 in the same zone, and nil for anything else.
func ParseCutoff(cell string) *big.Rat {
	m, isDateTime := binaryformat.ParseDateTime([]byte(cell))
	seconds, isValidDate := m.ConvertToUnix()
	if isDateTime && isValidDate {
		return big.NewRat(seconds*microsecondsPerSecond+int64(m.Micro), 1)
	}
	number, _ := new(big.Rat).SetString(cell)
	return number
}

// TimeBound is the least value of a column that is inside a time window.
type TimeBound struct {
	// Packed is a key for the field: CompareTimes is negative exactly for the expired values.
	Packed []byte
	// Condition is SQL that can use an index, and that holds for every value inside the window. In the
	// hour that daylight saving time repeats, it may also hold for expired values.
	Condition string
}

// TimeBoundEncoder converts cutoffs to the bounds of one field. It is immutable.
type TimeBoundEncoder struct {
	codec     *Codec
	fieldType string
	// zone is that of the cutoffs, for a TIMESTAMP. isLocal is set if the field has the same zone, and not UTC.
	zone    *zone.Zone
	isLocal bool
}

// NewTimeBoundEncoder returns the encoder for the field that codec fills, which isKey if it is part of the
// key. isNumeric tells whether the cutoffs are numbers. The error names the fix.
func NewTimeBoundEncoder(codec *Codec, isKey, isNumeric bool, serverMetadata *ServerMetadata) (*TimeBoundEncoder, error) {
	column := codec.column
	e := &TimeBoundEncoder{codec: codec}
	var err error
	e.fieldType, err = normalizeFieldType(codec.fieldType)
	isText := newStringWriter(e.fieldType) != nil && (column.IsDate() || column.Type == "decimal" || e.fieldType == typeString)
	isNumber := column.isInDomain(domainDecimal) || column.getDomain() == domainDouble
	switch {
	case err != nil:
	case !isNumeric && !column.IsDate():
		err = errors.New("is not a DATE, DATETIME or TIMESTAMP; compare a number of seconds with UNIX_TIMESTAMP(), or convert the column to DATETIME")
	case isNumeric && !isNumber:
		err = errors.New("is not an integer, DECIMAL or DOUBLE; compare a date with NOW(), or convert the column to BIGINT")
	case isNumeric && isText:
		err = errors.New("is stored as text, which does not have the order of numbers; declare its field as decimal")
	case column.Type == "timestamp":
		e.zone, err = serverMetadata.zones.get(serverMetadata.zoneName)
		e.isLocal = isText && !isKey
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", column.formatNameAndType(), err)
	}
	return e, nil
}

// GetFormat names what the Packed bounds depend on. Encoders of one field can share their bounds only if their formats are equal.
func (e *TimeBoundEncoder) GetFormat() string {
	column := e.codec.column
	_, scale := column.ParseSize()
	switch {
	case e.zone != nil && !e.isLocal && e.zone.ComputeSignature() != zone.UTC.ComputeSignature():
		return "a TIMESTAMP in UTC"
	case column.IsDate():
		return "a local time"
	case column.getDomain() == domainDouble:
		return "a floating-point number"
	}
	return fmt.Sprintf("a number with %d fractional digits", scale)
}

// EncodeBound returns the bound of the condition column > cutoff, or with isInclusive column >= cutoff.
func (e *TimeBoundEncoder) EncodeBound(cutoff *big.Rat, isInclusive bool) TimeBound {
	column := e.codec.column
	if column.IsDate() {
		return e.encodeDateTime(roundUp(cutoff, 0, isInclusive).Num().Int64())
	}
	if column.getDomain() == domainDouble {
		least, _ := cutoff.Float64()
		if !isInclusive {
			least = math.Nextafter(least, math.Inf(1))
		}
		return e.newBound(msgp.AppendFloat64(nil, least), strconv.FormatFloat(least, 'e', -1, 64))
	}
	_, scale := column.ParseSize()
	literal := roundUp(cutoff, scale, isInclusive).FloatString(scale)
	if e.fieldType == typeDecimal || scale > 0 {
		packed, _ := writeDecimal(nil, []byte(literal))
		return e.newBound(packed, literal)
	}
	abs, isNegative, _ := binaryformat.ParseInteger([]byte(literal))
	if isNegative && e.fieldType == typeUnsigned {
		return e.newBound(msgp.AppendUint64(nil, 0), literal)
	}
	packed, _ := newIntegerWriter(e.fieldType)(nil, abs, isNegative)
	return e.newBound(packed, literal)
}

func (e *TimeBoundEncoder) newBound(packed []byte, literal string) TimeBound {
	return TimeBound{Packed: packed, Condition: e.codec.BuildComparison(">=", literal)}
}

// roundUp returns the least number with scale fractional digits that is greater than limit, or with isInclusive equal to it.
func roundUp(limit *big.Rat, scale int, isInclusive bool) *big.Rat {
	unitsPerOne := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	units, remainder := new(big.Int).DivMod(new(big.Int).Mul(limit.Num(), unitsPerOne), limit.Denom(), new(big.Int))
	if !isInclusive || remainder.Sign() != 0 {
		units.Add(units, big.NewInt(1))
	}
	return new(big.Rat).SetFrac(units, unitsPerOne)
}

// encodeDateTime takes the least local time in the window, as ParseCutoff returns it.
func (e *TimeBoundEncoder) encodeDateTime(microseconds int64) TimeBound {
	column := e.codec.column
	fraction, _ := column.ParseSize()
	unit := int64(math.Pow10(binaryformat.MaxFraction - fraction))
	if column.Type == "date" {
		unit = microsecondsPerDay
	}
	local := time.UnixMicro(microseconds)
	// ceiling is the column's least value in the window. Packed does not use it, because the tables of a wildcard can differ in precision.
	ceiling := time.UnixMicro(microseconds + unit - 1).Truncate(time.Duration(unit) * time.Microsecond)
	stored := local
	if e.zone != nil {
		ceiling = e.findFirstInstant(ceiling)
		if !e.isLocal {
			stored = e.findFirstInstant(local)
		}
	}
	return e.newBound(e.packDateTime(stored), "'"+string(convertToDateTime(ceiling).AppendDateTime(nil, fraction))+"'")
}

// findFirstInstant returns the first valid TIMESTAMP whose local time is at least local.
func (e *TimeBoundEncoder) findFirstInstant(local time.Time) time.Time {
	epoch, exists := e.zone.FindFirstEpoch(local.Unix())
	if !exists || epoch < 1 {
		return time.Unix(max(epoch, 1), 0)
	}
	return time.Unix(epoch, int64(local.Nanosecond()))
}

func convertToDateTime(t time.Time) binaryformat.DateTime {
	return binaryformat.ConvertFromUnix(t.Unix(), uint32(t.Nanosecond()/1000))
}

func (e *TimeBoundEncoder) packDateTime(t time.Time) []byte {
	m := convertToDateTime(t)
	switch {
	case e.fieldType == typeDatetime:
		packed, _ := writeDatetime(nil, m)
		return packed
	case newStringWriter(e.fieldType) == nil:
		return msgp.AppendUint64(nil, uint64(t.Add(time.Second-time.Microsecond).Unix()))
	}
	// Without its trailing zeros, the text compares correctly with a date or time of any precision.
	text := bytes.TrimRight(m.AppendDateTime(nil, binaryformat.MaxFraction), "0")
	text = bytes.TrimSuffix(bytes.TrimSuffix(text, []byte(".")), []byte(" 00:00:00"))
	return msgp.AppendStringFromBytes(nil, text)
}

// CompareTimes compares two msgpack values of the field of a time window, as an index does. It returns 0
// if their types are not comparable.
func CompareTimes(a, b []byte) int {
	if msgp.NextType(a) == msgp.StrType && msgp.NextType(b) == msgp.StrType {
		textA, _, _ := msgp.ReadStringZC(a)
		textB, _, _ := msgp.ReadStringZC(b)
		return bytes.Compare(textA, textB)
	}
	if msgp.NextType(a) == msgp.UintType && msgp.NextType(b) == msgp.UintType {
		numberA, _, _ := msgp.ReadUint64Bytes(a)
		numberB, _, _ := msgp.ReadUint64Bytes(b)
		return cmp.Compare(numberA, numberB)
	}
	timeA := parsePackedTime(a)
	timeB := parsePackedTime(b)
	if timeA == nil || timeB == nil {
		return 0
	}
	return timeA.Cmp(timeB)
}

func parsePackedTime(packed []byte) *big.Rat {
	if packedType := msgp.NextType(packed); packedType == msgp.Float32Type || packedType == msgp.Float64Type {
		number, _, _ := msgp.ReadFloat64Bytes(packed)
		return new(big.Rat).SetFloat64(number)
	}
	text, _ := formatScalar(packed)
	return ParseCutoff(string(text))
}
