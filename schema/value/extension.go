package value

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/bits"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

// Tarantool's msgpack extension types.
const (
	extDecimal  = 1
	extUUID     = 2
	extDatetime = 4
)

// The first bytes of msgpack extensions.
const (
	fixExt1  = 0xD4
	fixExt16 = 0xD8
	ext8     = 0xC7
)

// appendExtHeader starts an extension of up to 255 bytes.
func appendExtHeader(dst []byte, extType byte, size int) []byte {
	if size <= 16 && bits.OnesCount(uint(size)) == 1 {
		return append(dst, fixExt1+byte(bits.TrailingZeros(uint(size))), extType)
	}
	return append(dst, ext8, byte(size), extType)
}

// A decimal is its scale, then a digit in each nibble, and last a nibble for the sign.
const (
	maxDecimalDigits = 38
	decimalPlus      = 0xC
	decimalMinus     = 0xD
)

var (
	errNotDecimal    = errors.New("the value is not a decimal number; declare the field as string")
	errDecimalDigits = errors.New("a decimal field holds 38 digits and this value has more; declare the field as string")
)

// writeDecimal keeps the text's scale, but drops trailing zeros if it would exceed maxDecimalDigits.
func writeDecimal(dst, text []byte) ([]byte, error) {
	d, ok := binaryformat.ParseDecimal(text)
	if !ok {
		return dst, errNotDecimal
	}
	for len(d.Whole)+len(d.Fraction) > maxDecimalDigits {
		d.Fraction, ok = bytes.CutSuffix(d.Fraction, []byte("0"))
		if !ok {
			return dst, errDecimalDigits
		}
	}
	var buffer [maxDecimalDigits + 2]byte
	nibbles := append(append(buffer[:0], d.Whole...), d.Fraction...)
	sign := byte(decimalPlus)
	if d.IsNegative && !d.IsZero() {
		sign = decimalMinus
	}
	nibbles = append(binaryformat.TrimZeros(nibbles), sign)
	dst = append(appendExtHeader(dst, extDecimal, 1+(len(nibbles)+1)/2), byte(len(d.Fraction)))
	if len(nibbles)%2 == 1 {
		dst = append(dst, nibbles[0]&0xF)
		nibbles = nibbles[1:]
	}
	for ; len(nibbles) > 0; nibbles = nibbles[2:] {
		dst = append(dst, nibbles[0]<<4|nibbles[1]&0xF)
	}
	return dst, nil
}

func formatDecimal(body []byte) (text []byte, ok bool) {
	scale, packed, err := msgp.ReadInt8Bytes(body)
	if err != nil || len(packed) == 0 {
		return nil, false
	}
	digits := hex.AppendEncode(bytes.Repeat([]byte("0"), max(0, int(scale))), packed)
	sign := digits[len(digits)-1]
	digits = digits[:len(digits)-1]
	digits = append(digits, bytes.Repeat([]byte("0"), max(0, -int(scale)))...)
	point := len(digits) - max(0, int(scale))
	d := binaryformat.Decimal{IsNegative: sign == 'b' || sign == 'd', Whole: binaryformat.TrimZeros(digits[:point]), Fraction: digits[point:]}
	return d.Append(nil, 1, len(d.Fraction)), true
}

const (
	uuidSize       = 16
	uuidTextLength = 36
)

// uuidGroups are the sizes in bytes of the groups between the dashes.
var uuidGroups = [...]int{4, 2, 2, 2, 6}

var errNotUUID = errors.New("the value is not a UUID of 16 bytes or of 36 characters with dashes; fix it, or declare the field as string")

func writeUUID(dst, id []byte) ([]byte, error) {
	if len(id) != uuidSize {
		return dst, errNotUUID
	}
	return append(appendExtHeader(dst, extUUID, uuidSize), id...), nil
}

func writeUUIDText(dst, text []byte) ([]byte, error) {
	id, ok := parseUUID(text)
	if !ok {
		return dst, errNotUUID
	}
	return writeUUID(dst, id[:])
}

func parseUUID(text []byte) (id [uuidSize]byte, ok bool) {
	if len(text) != uuidTextLength {
		return id, false
	}
	byteCount := 0
	for dashes, size := range uuidGroups {
		start := 2*byteCount + dashes
		if _, err := hex.Decode(id[byteCount:], text[start:start+2*size]); err != nil || dashes > 0 && text[start-1] != '-' {
			return id, false
		}
		byteCount += size
	}
	return id, true
}

func parseUUIDBytes(text []byte) ([]byte, bool) {
	id, ok := parseUUID(text)
	return id[:], ok
}

func appendUUID(dst, id []byte) []byte {
	for _, size := range uuidGroups {
		dst = append(hex.AppendEncode(dst, id[:size]), '-')
		id = id[size:]
	}
	return dst[:len(dst)-1]
}

var errInvalidDate = errors.New("a datetime field cannot hold an invalid date, such as 0000-00-00; " +
	"fix the value, or declare the field as string")

// writeDatetime reads m as UTC. A datetime is its epoch, then, unless they are all zero,
// four bytes of nanoseconds and four for a zone.
func writeDatetime(dst []byte, m binaryformat.DateTime) ([]byte, error) {
	epoch, ok := m.ConvertToUnix()
	switch {
	case !ok:
		return dst, errInvalidDate
	case m.Micro == 0:
		return binary.LittleEndian.AppendUint64(appendExtHeader(dst, extDatetime, 8), uint64(epoch)), nil
	}
	dst = binary.LittleEndian.AppendUint64(appendExtHeader(dst, extDatetime, 16), uint64(epoch))
	return binary.LittleEndian.AppendUint64(dst, uint64(m.Micro)*1000), nil
}

func formatDatetime(body []byte) (text []byte, ok bool) {
	if len(body) != 8 && len(body) != 16 {
		return nil, false
	}
	nanos := binaryformat.ReadLittleEndian(body[8:min(12, len(body))])
	t := time.Unix(binaryformat.ReadSignedLittleEndian(body[:8]), int64(nanos))
	return t.UTC().AppendFormat(nil, time.DateTime+".999999999"), true
}
