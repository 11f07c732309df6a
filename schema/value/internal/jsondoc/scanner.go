package jsondoc

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Syntax says which texts count as JSON.
type Syntax bool

const (
	// Strict is RFC 8259, for text that may hold anything.
	Strict Syntax = false
	// Lenient adds what servers accept for or return from a JSON column: raw control
	// characters, unknown escapes, and no digit after a number's point.
	Lenient Syntax = true
)

// scanner reads JSON text without allocating.
type scanner struct {
	text   []byte
	pos    int
	syntax Syntax
}

// peek skips white space and returns the next byte, 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.text); s.pos++ {
		if c := s.text[s.pos]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *scanner) isAtEnd() bool { return s.peek() == 0 && s.pos == len(s.text) }

// acceptByte consumes the next byte if it is c.
func (s *scanner) acceptByte(c byte) bool {
	if s.pos < len(s.text) && s.text[s.pos] == c {
		s.pos++
		return true
	}
	return false
}

func (s *scanner) acceptToken(c byte) bool { return s.peek() == c && s.acceptByte(c) }

// scanNextItem moves to the value of a container's item, or past the container if it has no more.
// For index 0 the scanner is at the opening bracket. The key keeps its escapes.
func (s *scanner) scanNextItem(opening byte, index, depth int) (key []byte, hasMore bool, err error) {
	if index == 0 {
		if depth >= MaxDepth {
			return nil, false, ErrTooDeep
		}
		s.pos++
	}
	if closing := opening + 2; s.acceptToken(closing) {
		return nil, false, nil
	}
	ok := index == 0 || s.acceptByte(',')
	if ok && opening == '{' {
		key, ok = s.scanString()
		ok = ok && s.acceptToken(':')
	}
	if !ok {
		return nil, false, ErrInvalid
	}
	return key, true, nil
}

// skipValue skips one value.
func (s *scanner) skipValue(depth int) error {
	opening := s.peek()
	if opening != '[' && opening != '{' {
		_, err := s.scanScalar()
		return err
	}
	for index := 0; ; index++ {
		if _, hasMore, err := s.scanNextItem(opening, index, depth); !hasMore {
			return err
		}
		if err := s.skipValue(depth + 1); err != nil {
			return err
		}
	}
}

// scanScalar skips a string, number, true, false or null, and returns its text.
func (s *scanner) scanScalar() ([]byte, error) {
	first := s.peek()
	start := s.pos
	var ok bool
	switch first {
	case '"':
		_, ok = s.scanString()
	case 't':
		ok = s.scanKeyword("true")
	case 'f':
		ok = s.scanKeyword("false")
	case 'n':
		ok = s.scanKeyword("null")
	default:
		ok = s.scanNumber()
	}
	if !ok {
		return nil, ErrInvalid
	}
	return s.text[start:s.pos], nil
}

func (s *scanner) scanKeyword(word string) bool {
	end := s.pos + len(word)
	if end > len(s.text) || string(s.text[s.pos:end]) != word {
		return false
	}
	s.pos = end
	return true
}

func (s *scanner) scanNumber() bool {
	s.acceptByte('-')
	if !s.acceptByte('0') && !s.scanDigits() {
		return false
	}
	if s.acceptByte('.') && !s.scanDigits() && s.syntax == Strict {
		return false
	}
	if s.acceptByte('e') || s.acceptByte('E') {
		_ = s.acceptByte('+') || s.acceptByte('-')
		return s.scanDigits()
	}
	return true
}

func (s *scanner) scanDigits() bool {
	start := s.pos
	for s.pos < len(s.text) && s.text[s.pos]-'0' <= 9 {
		s.pos++
	}
	return s.pos > start
}

// scanString skips a string and returns what is between its quotes.
func (s *scanner) scanString() (escaped []byte, ok bool) {
	if !s.acceptToken('"') {
		return nil, false
	}
	rest := s.text[s.pos:]
	for i := 0; i < len(rest); i++ {
		switch c := rest[i]; {
		case c == '"':
			s.pos += i + 1
			return rest[:i], true
		case c == '\\':
			if _, isUnit := parseCodeUnit(rest[i:]); !isUnit && s.syntax == Strict &&
				(i+1 == len(rest) || strings.IndexByte(escapeLetters+"/", rest[i+1]) < 0) {
				return nil, false
			}
			i++
		case c < ' ' && s.syntax == Strict:
			return nil, false
		}
	}
	return nil, false
}

// The characters that have a one-letter escape, and those letters.
const (
	escapedBytes  = "\"\\\b\f\n\r\t"
	escapeLetters = `"\bfnrt`
)

// Unescape appends the text that the inside of a JSON string represents.
func Unescape(dst, escaped []byte) []byte {
	var buffer [utf8.UTFMax]byte
	for len(escaped) > 0 {
		var part []byte
		part, escaped = cutSegment(buffer[:0], escaped)
		dst = append(dst, part...)
	}
	return dst
}

// cutSegment splits off either a substring with no escapes, or one escape, which it decodes into buffer.
func cutSegment(buffer, escaped []byte) (part, rest []byte) {
	switch backslash := bytes.IndexByte(escaped, '\\'); {
	case backslash < 0 || len(escaped) == 1:
		return escaped, nil
	case backslash > 0:
		return escaped[:backslash], escaped[backslash:]
	}
	if r, ok := parseCodeUnit(escaped); ok {
		low, _ := parseCodeUnit(escaped[6:])
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return utf8.AppendRune(buffer, pair), escaped[12:]
		}
		return utf8.AppendRune(buffer, r), escaped[6:]
	}
	if i := strings.IndexByte(escapeLetters, escaped[1]); i >= 0 {
		return append(buffer, escapedBytes[i]), escaped[2:]
	}
	return escaped[1:2], escaped[2:]
}

// parseCodeUnit reads a leading \uXXXX.
func parseCodeUnit(text []byte) (r rune, ok bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], text[2:6]); err != nil {
		return 0, false
	}
	return rune(unit[0])<<8 | rune(unit[1]), true
}
