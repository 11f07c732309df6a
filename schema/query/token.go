package query

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/replicatord/replicatord/schema/sqltoken"
	"github.com/replicatord/replicatord/schema/value"
)

// maxExcerptLength is the number of characters of the query that one part of a message quotes.
const maxExcerptLength = 200

// token is a token of the query. The parser changes the Kind of every identifier to sqltoken.Name.
type token struct {
	sqltoken.Token
	endOffset int
	// isPrefix marks a sign, or the X of X'1F'. No space follows it in the canonical text.
	isPrefix bool
}

// compoundOperators are those that sqltoken returns in several tokens.
var compoundOperators = []string{"->", "->>", "<<", ">>", ":="}

// readTokens fills s.tokens, which always ends with a token of kind End.
func (s *Statement) readTokens() error {
	if len(s.text) > maxTextLength {
		return s.newError(0, fmt.Sprintf("the query has %d bytes, and the limit is %d", len(s.text), maxTextLength), "split it between several spaces")
	}
	for offset, character := range s.text {
		if character == utf8.RuneError && !strings.HasPrefix(s.text[offset:], string(utf8.RuneError)) {
			return s.newError(offset, "the query is not UTF-8 text", "convert it to UTF-8, and write binary values as X'1F'")
		}
	}
	scanner := sqltoken.NewScanner(s.text, sqltoken.Options{MariaDBComments: true})
	for ; scanner.Kind != sqltoken.End; scanner.ReadToken() {
		if scanner.IsInExecutableComment() {
			return s.newError(scanner.Offset, "an executable comment has a meaning that depends on the server", "remove the comment's markers, or the whole comment")
		}
		if scanner.Kind == sqltoken.Word && strings.ContainsAny(scanner.Text, "\u00a0‘’“”") {
			return s.newError(scanner.Offset, "the query has a no-break space or a typographic quote here", "replace it with an ASCII space or quote")
		}
		s.appendToken(token{Token: scanner.Token, endOffset: scanner.GetEndOffset()})
	}
	if scanner.Err != nil {
		return s.newError(scanner.Offset, scanner.Err.Error(), "close it")
	}
	end := token{}
	if len(s.tokens) > 0 {
		end.Offset = s.tokens[len(s.tokens)-1].endOffset
		end.endOffset = end.Offset
	}
	s.tokens = append(s.tokens, end)
	return nil
}

func (s *Statement) appendToken(next token) {
	if len(s.tokens) > 0 && next.Kind == sqltoken.Symbol {
		last := &s.tokens[len(s.tokens)-1]
		if last.Kind == sqltoken.Symbol && last.endOffset == next.Offset && slices.Contains(compoundOperators, last.Text+next.Text) {
			last.Text += next.Text
			last.endOffset = next.endOffset
			return
		}
	}
	s.tokens = append(s.tokens, next)
}

// formatSource returns the tokens of part as they were written, with one space for each gap between them.
func (s *Statement) formatSource(part span) string {
	var text strings.Builder
	for i := part.start; i < part.end; i++ {
		if i > part.start && s.tokens[i-1].endOffset < s.tokens[i].Offset {
			text.WriteByte(' ')
		}
		text.WriteString(s.text[s.tokens[i].Offset:s.tokens[i].endOffset])
	}
	return text.String()
}

// formatExcerpt is formatSource for a message.
func (s *Statement) formatExcerpt(part span) string {
	text := s.formatSource(part)
	if utf8.RuneCountInString(text) > maxExcerptLength {
		return fmt.Sprintf("%.*s…", maxExcerptLength, text)
	}
	return text
}

// canonicalSQL is a part of the query in a form that does not depend on its spacing, comments, quotes or keywords' letter case.
type canonicalSQL struct {
	text string
	// offsets has the start in text of each token that tokenIndexes lists.
	offsets, tokenIndexes []int
}

// findToken returns the index of the token at a byte offset of c.text.
func (c canonicalSQL) findToken(offset int) int {
	i, isFound := slices.BinarySearch(c.offsets, offset)
	if !isFound {
		i = max(i-1, 0)
	}
	return c.tokenIndexes[i]
}

// formatCanonical returns the tokens of part without the qualifiers of its columns.
// columns has each reference to a column by the index of its first token.
func (s *Statement) formatCanonical(part span, columns map[int]columnReference) canonicalSQL {
	var result canonicalSQL
	var text strings.Builder
	for i := part.start; i < part.end; i++ {
		var previous token
		if i > part.start {
			previous = s.tokens[i-1]
			if needsSpace(previous, s.tokens[i]) {
				text.WriteByte(' ')
			}
		}
		result.offsets = append(result.offsets, text.Len())
		result.tokenIndexes = append(result.tokenIndexes, i)
		if reference, isColumn := columns[i]; isColumn {
			text.WriteString(value.QuoteName(reference.getDefinition().Name))
			i = reference.end - 1
		} else {
			text.WriteString(formatToken(previous, s.tokens[i]))
		}
	}
	result.text = text.String()
	return result
}

func needsSpace(previous, next token) bool {
	isCall := next.Is("(") && previous.Kind == sqltoken.Word && !previous.Is(reservedWords...) && !previous.Is("EXISTS", "COLUMNS", "OF")
	return !isCall && !previous.isPrefix && !previous.Is("(", ".", "->", "->>") && !next.Is(")", ",", ".", "->", "->>")
}

var stringEscapes = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\x00", `\0`, "\n", `\n`, "\r", `\r`, "\x1a", `\Z`)

func formatToken(previous, current token) string {
	switch {
	case current.Kind == sqltoken.Name:
		return value.QuoteName(current.Text)
	case current.Kind == sqltoken.String:
		return "'" + stringEscapes.Replace(current.Text) + "'"
	case current.Kind != sqltoken.Word:
		return current.Text
	case previous.Is("COLLATE", "USING", "CHARSET", "SET"), current.Text[0] == '_', current.Text[0] == '0':
		// Character sets and collations are listed in lower case, and 0X1F is not a number.
		return strings.ToLower(current.Text)
	default:
		return strings.ToUpper(current.Text)
	}
}
