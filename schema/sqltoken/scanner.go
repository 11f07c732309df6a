// Package sqltoken reads MySQL's and MariaDB's SQL a token at a time, in one pass and without
// keeping the tokens.
package sqltoken

import (
	"slices"
	"strings"
)

// Kind is the class of a token.
type Kind int

// The kinds of token.
const (
	End    Kind = iota // the end of the text, or the offset at which Scanner.Err was set
	Word               // a keyword or an unquoted identifier; also 0x1F and 0b01
	Name               // a quoted identifier
	String             // a quoted string
	Number             // 12, 1.5, .5 or 1e3, with no sign
	Symbol             // punctuation or an operator
)

// Token is one lexical unit of SQL.
type Token struct {
	Kind   Kind
	Text   string // in UTF-8, with quotes removed and escapes resolved
	Offset int    // of its first byte in the text
}

// Is reports whether the token is one of choices: keywords, in any letter case, or symbols.
func (t Token) Is(choices ...string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && slices.ContainsFunc(choices, func(choice string) bool {
		// Comparing the lengths prevents letters such as the Kelvin sign from folding to ASCII.
		return len(choice) == len(t.Text) && strings.EqualFold(choice, t.Text)
	})
}

// IsName reports whether the token can be an identifier.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Name }

// Options are the session's settings that change how text is split into tokens.
type Options struct {
	ANSIQuotes         bool
	NoBackslashEscapes bool
	// MariaDBComments reads /*M! … */ as code, as MariaDB does. For MySQL it is a plain comment.
	MariaDBComments bool
	// Charset is the character set of the text, or nil for UTF-8.
	Charset *Charset
}

// Scanner is positioned at one token. A copy of it is independent, which allows lookahead.
type Scanner struct {
	Token
	// Err is set, and the token is End, if a quote or comment is never closed.
	Err error

	text                  string
	nextOffset            int
	options               Options
	isInExecutableComment bool
	isQualifierDot        bool // the token is the dot of a qualified name
}

// NewScanner returns a scanner at the first token of text.
func NewScanner(text string, options Options) Scanner {
	s := Scanner{text: text, options: options}
	s.ReadToken()
	return s
}

// Accept consumes sequence, a list of keywords and symbols, if all of it comes next.
func (s *Scanner) Accept(sequence ...string) bool {
	if !s.Is(sequence[0]) {
		return false
	}
	lookahead := *s
	for _, expected := range sequence {
		if !lookahead.Is(expected) {
			return false
		}
		lookahead.ReadToken()
	}
	*s = lookahead
	return true
}

// AcceptAny consumes the token if it is one of choices.
func (s *Scanner) AcceptAny(choices ...string) bool {
	isMatch := s.Is(choices...)
	if isMatch {
		s.ReadToken()
	}
	return isMatch
}

// IsAt reports whether sequence comes next. It consumes nothing.
func (s *Scanner) IsAt(sequence ...string) bool {
	lookahead := *s
	return lookahead.Accept(sequence...)
}

// Skip consumes one token or, at an opening parenthesis, the whole group.
func (s *Scanner) Skip() {
	depth := 0
	for s.Kind != End {
		if s.Is("(") {
			depth++
		} else if s.Is(")") {
			depth--
		}
		s.ReadToken()
		if depth <= 0 {
			return
		}
	}
}

// SkipTo advances to the next token outside parentheses that is one of choices, and reports whether
// there is one.
func (s *Scanner) SkipTo(choices ...string) bool {
	for s.Kind != End && !s.Is(choices...) {
		s.Skip()
	}
	return s.Kind != End
}

// GetEndOffset returns the offset of the byte that follows the token.
func (s *Scanner) GetEndOffset() int { return s.nextOffset }

// IsInExecutableComment reports whether the token is inside /*! … */.
func (s *Scanner) IsInExecutableComment() bool { return s.isInExecutableComment }
