package jsondoc

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

// Print appends the text that the server gives for the value at path in a binary
// document, or null if there is none. It reads no other part of the document.
func (d Dialect) Print(dst, doc []byte, path Path) ([]byte, error) {
	if len(doc) == 0 { // what a NOT NULL column gets when a non-strict INSERT omits it
		return append(dst, "null"...), nil
	}
	n := node{doc[0], doc[1:]}
	for _, s := range path {
		child, found, err := n.findChild(s)
		if !found {
			return append(dst, "null"...), err
		}
		n = child
	}
	// No valid document grows this much. One whose offsets overlap could grow without bound.
	p := printer{Dialect: d, limit: len(dst) + 8*len(doc) + 64}
	return p.print(dst, n, 0)
}

type printer struct {
	Dialect
	limit int
}

func (p printer) print(dst []byte, n node, depth int) ([]byte, error) {
	if !n.isObject() && !n.isArray() {
		if dst, ok := p.appendScalar(dst, n); ok {
			return dst, nil
		}
		return nil, ErrInvalid
	}
	if depth >= MaxDepth {
		return nil, ErrTooDeep
	}
	c, ok := n.parseContainer()
	if !ok {
		return nil, ErrInvalid
	}
	brackets := "[]"
	if n.isObject() {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i := range c.count {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if n.isObject() {
			var key []byte
			key, ok = c.getKey(i)
			dst = append(p.appendQuoted(dst, key), ": "...)
		}
		if !ok || len(dst) > p.limit {
			return nil, ErrInvalid
		}
		var err error
		dst, err = p.print(dst, c.getValue(i), depth+1)
		if err != nil {
			return nil, err
		}
	}
	return append(dst, brackets[1]), nil
}

var (
	scalarSizes = [256]uint8{tagLiteral: 1, tagInt16: 2, tagUint16: 2, tagInt32: 4, tagUint32: 4, tagInt64: 8, tagUint64: 8, tagDouble: 8, tagOpaque: 1}
	literals    = [...]string{"null", "true", "false"}
)

func (d Dialect) appendScalar(dst []byte, n node) (text []byte, ok bool) {
	size := int(scalarSizes[n.tag])
	if len(n.data) < size {
		return dst, false
	}
	bits := binaryformat.ReadLittleEndian(n.data[:size])
	switch n.tag {
	case tagLiteral:
		if bits < uint64(len(literals)) {
			return append(dst, literals[bits]...), true
		}
	case tagInt16, tagInt32, tagInt64:
		return strconv.AppendInt(dst, binaryformat.ReadSignedLittleEndian(n.data[:size]), 10), true
	case tagUint16, tagUint32, tagUint64:
		return strconv.AppendUint(dst, bits, 10), true
	case tagDouble:
		if f := math.Float64frombits(bits); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return d.appendDouble(dst, f), true
		}
	case tagString:
		body, ok := readLengthPrefixed(n.data)
		return d.appendQuoted(dst, body), ok
	case tagOpaque:
		if body, ok := readLengthPrefixed(n.data[1:]); ok {
			return d.appendOpaque(dst, n.data[0], body)
		}
	}
	return dst, false
}

// appendDouble writes the shortest digits, with an exponent only where the server uses one.
func (d Dialect) appendDouble(dst []byte, f float64) []byte {
	abs := math.Abs(f)
	whole := f == math.Trunc(f)
	if f == 0 || abs >= 1e-15 && (abs < 1e15 || !whole) {
		dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
		if whole && !d.BareWholeDoubles {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if sign := bytes.LastIndexByte(dst, 'e') + 1; dst[sign] == '+' {
		dst = append(dst[:sign], dst[sign+1:]...)
	}
	return dst
}

func (d Dialect) appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	plainFrom := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' || c == 0x1F && d.RawUnitSeparator {
			continue
		}
		dst = append(dst, text[plainFrom:i]...)
		plainFrom = i + 1
		if letter := strings.IndexByte(escapedBytes, c); letter >= 0 {
			dst = append(dst, '\\', escapeLetters[letter])
		} else {
			dst = hex.AppendEncode(append(dst, `\u00`...), text[i:i+1])
		}
	}
	return append(append(dst, text[plainFrom:]...), '"')
}

// appendOpaque prints an SQL value that JSON has no type for.
func (d Dialect) appendOpaque(dst []byte, sqlType byte, body []byte) (text []byte, ok bool) {
	if sqlType == mysql.MYSQL_TYPE_NEWDECIMAL {
		if len(body) < 2 {
			return dst, false
		}
		return binaryformat.AppendDecimal(dst, body[2:], int(body[0]), int(body[1]))
	}
	dst = append(dst, '"')
	ok = len(body) == 8
	switch sqlType {
	case mysql.MYSQL_TYPE_DATE:
		dst = binaryformat.ReadPackedDateTime(body).AppendDate(dst)
	case mysql.MYSQL_TYPE_TIME:
		dst = binaryformat.ReadPackedTime(body).AppendTime(dst, binaryformat.MaxFraction)
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		dst = binaryformat.ReadPackedDateTime(body).AppendDateTime(dst, binaryformat.MaxFraction)
	default:
		dst = append(strconv.AppendUint(append(dst, "base64:type"...), uint64(sqlType), 10), ':')
		dst = d.appendBase64(dst, body)
		ok = true
	}
	return append(dst, '"'), ok
}

func (d Dialect) appendBase64(dst, body []byte) []byte {
	const bytesPerLine = 57
	lineBreak := `\n`
	if d.RawBase64Newline {
		lineBreak = "\n"
	}
	for ; len(body) > bytesPerLine; body = body[bytesPerLine:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, body[:bytesPerLine]), lineBreak...)
	}
	return base64.StdEncoding.AppendEncode(dst, body)
}
