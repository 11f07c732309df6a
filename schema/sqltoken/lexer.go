package sqltoken

import (
	"errors"
	"strings"
)

var (
	errUnclosedQuote   = errors.New("a quote is never closed")
	errUnclosedComment = errors.New("a comment is never closed")
)

var multibyteOperators = []string{"<=>", "<=", ">=", "<>", "!=", "&&", "||"}

// escapeSequences has the backslash sequences whose value is not their own second byte.
var escapeSequences = map[byte]string{
	'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`,
}

// ReadToken advances to the following token. Executable comments are read as code: the server logs
// those that it did not execute as plain comments.
func (s *Scanner) ReadToken() {
	if s.Err != nil {
		return
	}
	followsName := s.IsName()
	followsQualifierDot := s.isQualifierDot
	previousEnd := s.nextOffset

	s.skipSpaceAndComments()
	s.Token = Token{Kind: End, Offset: s.nextOffset}
	s.isQualifierDot = false
	rest := s.text[s.nextOffset:]
	if s.Err != nil || rest == "" {
		return
	}

	isAdjacent := s.nextOffset == previousEnd
	switch c := rest[0]; {
	case c == '`' || c == '"' && s.options.ANSIQuotes:
		s.readQuoted(Name)
	case c == '\'' || c == '"':
		s.readQuoted(String)
	case c == '.' && followsName && isAdjacent:
		s.readToken(Symbol, 1)
		s.isQualifierDot = true
	case (!followsQualifierDot || !isAdjacent) && getNumberLength(rest) > 0:
		s.readToken(Number, getNumberLength(rest))
	case isWordByte(c):
		s.readToken(Word, s.getWordLength(rest))
	default:
		s.readToken(Symbol, getSymbolLength(rest))
	}
}

func (s *Scanner) readToken(kind Kind, length int) {
	s.Kind = kind
	s.Text = s.options.Charset.ConvertToUTF8(s.text[s.nextOffset : s.nextOffset+length])
	s.nextOffset += length
}

func (s *Scanner) skipSpaceAndComments() {
	charset := s.options.Charset
	for s.Err == nil {
		rest := s.text[s.nextOffset:]
		switch {
		case rest == "":
			if s.isInExecutableComment {
				s.Err = errUnclosedComment
			}
			return
		case charset.startsWithSpace(rest):
			s.nextOffset++
		case rest[0] == '#', strings.HasPrefix(rest, "--") && (len(rest) == 2 || charset.startsWithSpace(rest[2:])):
			s.nextOffset += countLeading(rest, func(c byte) bool { return c != '\n' })
		case s.isInExecutableComment && strings.HasPrefix(rest, "*/"):
			s.nextOffset += len("*/")
			s.isInExecutableComment = false
		case strings.HasPrefix(rest, "/*!"), s.options.MariaDBComments && strings.HasPrefix(rest, "/*M!"):
			s.nextOffset += strings.IndexByte(rest, '!') + 1
			if versionLength := countLeading(s.text[s.nextOffset:], isDigit); versionLength >= 5 {
				s.nextOffset += min(versionLength, 6)
			}
			s.isInExecutableComment = true
		case strings.HasPrefix(rest, "/*"):
			if length := strings.Index(rest[2:], "*/"); length >= 0 {
				s.nextOffset += length + len("/**/")
			} else {
				s.Err = errUnclosedComment
			}
		default:
			return
		}
	}
}

// readQuoted reads a String or a Name. As in the server, a backslash escapes one byte, even if that
// byte could start a multibyte character.
func (s *Scanner) readQuoted(kind Kind) {
	text := s.text[s.nextOffset:]
	quote := text[0]
	hasEscapes := kind == String && !s.options.NoBackslashEscapes
	var value strings.Builder
	for i := 1; i < len(text); {
		isLast := i+1 == len(text)
		switch {
		case text[i] == quote && (isLast || text[i+1] != quote):
			s.Kind = kind
			s.Text = s.options.Charset.ConvertToUTF8(value.String())
			s.nextOffset += i + 1
			return
		case text[i] == quote:
			value.WriteByte(quote)
			i += 2
		case text[i] == '\\' && hasEscapes && !isLast:
			if unescaped, isSpecial := escapeSequences[text[i+1]]; isSpecial {
				value.WriteString(unescaped)
			} else {
				value.WriteByte(text[i+1])
			}
			i += 2
		default:
			length := s.options.Charset.getCharacterLength(text[i:])
			value.WriteString(text[i : i+length])
			i += length
		}
	}
	s.Err = errUnclosedQuote
}

func (s *Scanner) getWordLength(text string) int {
	charset := s.options.Charset
	length := 0
	for length < len(text) && isWordByte(text[length]) && !charset.startsWithSpace(text[length:]) {
		length += charset.getCharacterLength(text[length:])
	}
	return length
}

// getNumberLength returns 0 unless text starts with a number: 1st and 0x1F are words.
func getNumberLength(text string) int {
	length := countLeading(text, isDigit)
	hasPoint := strings.HasPrefix(text[length:], ".")
	if hasPoint {
		length += 1 + countLeading(text[length+1:], isDigit)
	}
	if length == 0 || hasPoint && length == 1 {
		return 0
	}
	rest := text[length:]
	if len(rest) > 1 && (rest[0] == 'e' || rest[0] == 'E') {
		markerLength := 1
		if rest[1] == '+' || rest[1] == '-' {
			markerLength++
		}
		if digitCount := countLeading(rest[markerLength:], isDigit); digitCount > 0 {
			return length + markerLength + digitCount
		}
	}
	if !hasPoint && rest != "" && isWordByte(rest[0]) {
		return 0
	}
	return length
}

func getSymbolLength(text string) int {
	for _, operator := range multibyteOperators {
		if strings.HasPrefix(text, operator) {
			return len(operator)
		}
	}
	return 1
}

// countLeading returns the number of leading bytes of text that satisfy predicate.
func countLeading(text string, predicate func(byte) bool) int {
	length := 0
	for length < len(text) && predicate(text[length]) {
		length++
	}
	return length
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || c == '$' || c >= 0x80
}
