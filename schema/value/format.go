package value

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// maxMessageBytes is the maximum length of a value in a message.
const maxMessageBytes = 80

// FormatValue returns a short, readable text for any msgpack value, safe to print in a terminal or a log.
func FormatValue(packed []byte) string {
	text, _ := appendFormatted(nil, packed)
	return truncateText(string(text))
}

// appendFormatted appends the first value of packed. It stops after maxMessageBytes, which also bounds the recursion.
func appendFormatted(dst, packed []byte) (text, rest []byte) {
	kind := msgp.NextType(packed)
	if kind == msgp.ArrayType || kind == msgp.MapType {
		return appendFormattedContainer(dst, packed, kind)
	}
	rest, err := msgp.Skip(packed)
	if err != nil {
		return fmt.Appendf(dst, "<not msgpack: %x>", packed[:min(len(packed), maxMessageBytes)]), nil
	}
	first := packed[:len(packed)-len(rest)]
	plain, ok := formatScalar(first)
	plain = plain[:min(len(plain), 2*maxMessageBytes)]
	switch {
	case kind == msgp.NilType:
		return append(dst, "null"...), rest
	case !ok:
		return fmt.Appendf(dst, "<extension %x>", first[:min(len(first), maxMessageBytes)]), rest
	case kind == msgp.BoolType:
		return strconv.AppendBool(dst, plain[0] == '1'), rest
	case kind == msgp.StrType:
		return strconv.AppendQuote(dst, string(plain)), rest
	case kind == msgp.BinType:
		return append(hex.AppendEncode(append(dst, "x'"...), plain), '\''), rest
	}
	return append(dst, plain...), rest
}

func appendFormattedContainer(dst, packed []byte, kind msgp.Type) (text, rest []byte) {
	brackets := "[]"
	readHeader := msgp.ReadArrayHeaderBytes
	if kind == msgp.MapType {
		brackets = "{}"
		readHeader = msgp.ReadMapHeaderBytes
	}
	count, rest, err := readHeader(packed)
	if err != nil {
		return fmt.Appendf(dst, "<not msgpack: %x>", packed[:min(len(packed), maxMessageBytes)]), nil
	}
	dst = append(dst, brackets[0])
	for i := uint32(0); i < count && len(dst) <= maxMessageBytes; i++ {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if kind == msgp.MapType {
			dst, rest = appendFormatted(dst, rest)
			dst = append(dst, ": "...)
		}
		dst, rest = appendFormatted(dst, rest)
	}
	return append(dst, brackets[1]), rest
}

// formatScalar returns a scalar as SQL text: a string's bytes, a number's digits, 0 or 1 for a boolean.
func formatScalar(packed []byte) (text []byte, ok bool) {
	if text, _, err := msgp.ReadStringZC(packed); err == nil {
		return text, true
	}
	if data, _, err := msgp.ReadBytesZC(packed); err == nil {
		return data, true
	}
	if n, _, err := msgp.ReadUint64Bytes(packed); err == nil {
		return strconv.AppendUint(nil, n, 10), true
	}
	if n, _, err := msgp.ReadInt64Bytes(packed); err == nil {
		return strconv.AppendInt(nil, n, 10), true
	}
	if f, _, err := msgp.ReadFloat32Bytes(packed); err == nil {
		return strconv.AppendFloat(nil, float64(f), 'g', -1, 32), true
	}
	if f, _, err := msgp.ReadFloat64Bytes(packed); err == nil {
		return formatFloat(f), true
	}
	if boolean, _, err := msgp.ReadBoolBytes(packed); err == nil {
		if boolean {
			return []byte("1"), true
		}
		return []byte("0"), true
	}
	return formatExtension(packed)
}

// formatFloat uses no exponent for the integers that an integer column can store in a double field.
func formatFloat(f float64) []byte {
	if f == math.Trunc(f) && math.Abs(f) <= 1<<doubleBits {
		return strconv.AppendFloat(nil, f, 'f', -1, 64)
	}
	return strconv.AppendFloat(nil, f, 'g', -1, 64)
}

func formatExtension(packed []byte) (text []byte, ok bool) {
	var body []byte
	switch {
	case len(packed) > 2 && packed[0] >= fixExt1 && packed[0] <= fixExt16:
		body = packed[1:]
	case len(packed) > 3 && packed[0] == ext8:
		body = packed[2:]
	default:
		return nil, false
	}
	extType := body[0]
	body = body[1:]
	switch {
	case extType == extDecimal:
		return formatDecimal(body)
	case extType == extDatetime:
		return formatDatetime(body)
	case extType == extUUID && len(body) == uuidSize:
		return appendUUID(nil, body), true
	}
	return nil, false
}

// truncateText truncates text to maxMessageBytes, at a character boundary.
func truncateText(text string) string {
	if len(text) <= maxMessageBytes {
		return text
	}
	end := maxMessageBytes
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}
