package jsondoc

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

// Pack appends a JSON text as msgpack. A number is an integer if it is written
// as one and fits 64 bits, else a float64. Members keep their order.
func Pack(dst, text []byte) ([]byte, error) {
	s := scanner{text: text, syntax: Lenient}
	packed, err := s.packValue(dst, 0)
	if err == nil && !s.isAtEnd() {
		err = ErrInvalid
	}
	if err != nil {
		return dst, err
	}
	return packed, nil
}

func (s *scanner) packValue(dst []byte, depth int) ([]byte, error) {
	opening := s.peek()
	if opening == '[' || opening == '{' {
		return s.packContainer(dst, opening, depth)
	}
	text, err := s.scanScalar()
	switch {
	case err != nil:
		return nil, err
	case opening == '"':
		return packString(dst, text[1:len(text)-1]), nil
	case opening == 'n':
		return msgp.AppendNil(dst), nil
	case opening == 't' || opening == 'f':
		return msgp.AppendBool(dst, opening == 't'), nil
	}
	return packNumber(dst, text)
}

func (s *scanner) packContainer(dst []byte, opening byte, depth int) ([]byte, error) {
	start := len(dst)
	dst = append(dst, 0)
	count := 0
	for ; ; count++ {
		key, hasMore, err := s.scanNextItem(opening, count, depth)
		if err != nil {
			return nil, err
		}
		if !hasMore {
			break
		}
		if opening == '{' {
			dst = packString(dst, key)
		}
		dst, err = s.packValue(dst, depth+1)
		if err != nil {
			return nil, err
		}
	}
	if opening == '{' {
		return moveHeader(msgp.AppendMapHeader(dst, uint32(count)), start, len(dst)), nil
	}
	return moveHeader(msgp.AppendArrayHeader(dst, uint32(count)), start, len(dst)), nil
}

// moveHeader replaces the placeholder byte at start with the header that was appended at end.
func moveHeader(dst []byte, start, end int) []byte {
	var header [5]byte
	size := copy(header[:], dst[end:])
	return slices.Replace(dst[:end], start, start+1, header[:size]...)
}

func packString(dst, escaped []byte) []byte {
	if bytes.IndexByte(escaped, '\\') < 0 {
		return msgp.AppendStringFromBytes(dst, escaped)
	}
	start := len(dst)
	dst = Unescape(dst, escaped)
	return slices.Delete(msgp.AppendStringFromBytes(dst, dst[start:]), start, len(dst))
}

func packNumber(dst, text []byte) ([]byte, error) {
	switch magnitude, negative, ok := binaryformat.ParseInteger(text); {
	case ok && negative:
		return msgp.AppendInt64(dst, -int64(magnitude)), nil
	case ok:
		return msgp.AppendUint64(dst, magnitude), nil
	}
	f, err := strconv.ParseFloat(msgp.UnsafeString(text), 64)
	if err != nil {
		return nil, ErrRange
	}
	return msgp.AppendFloat64(dst, f), nil
}
