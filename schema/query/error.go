package query

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// The limits of a query. Parse enforces them before any other parser sees the text.
const (
	maxTextLength   = 256 << 10
	maxNestingDepth = 32
	// maxTableCount counts the tables of the subqueries too.
	maxTableCount    = 128
	maxSubqueryCount = 64
	maxFieldCount    = 4000
	// maxConditionCount limits the conjuncts of one SELECT, in WHERE and ON together.
	maxConditionCount = 512
	// maxRowLength limits the columns on each side of (a, b) = (c, d) in a join, as MariaDB limits those of an index.
	maxRowLength  = 32
	maxErrorCount = 20
)

// Error is the refusal of a query.
type Error struct {
	// Line and Column count lines and characters of the query's text, from 1.
	Line, Column int
	Reason       string
	// Rewrite says what to write instead, or is "".
	Rewrite string
}

// Error implements error.
func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.FormatMessage())
}

// FormatMessage returns the reason and the rewrite, without the position.
func (e *Error) FormatMessage() string {
	if e.Rewrite == "" {
		return e.Reason
	}
	return e.Reason + "; " + e.Rewrite
}

// newError returns an error at a byte offset of the statement's text.
func (s *Statement) newError(offset int, reason, rewrite string) *Error {
	prefix := s.text[:offset]
	lineStart := strings.LastIndexByte(prefix, '\n') + 1
	return &Error{
		Line:    strings.Count(prefix, "\n") + 1,
		Column:  utf8.RuneCountInString(prefix[lineStart:]) + 1,
		Reason:  reason,
		Rewrite: rewrite,
	}
}

// newErrorAt returns an error at the token with tokenIndex.
func (s *Statement) newErrorAt(tokenIndex int, reason, rewrite string) *Error {
	return s.newError(s.tokens[tokenIndex].Offset, reason, rewrite)
}

// wrapErrorAt is newErrorAt for the message of another package, in which a semicolon precedes the rewrite.
func (s *Statement) wrapErrorAt(tokenIndex int, message string) *Error {
	reason, rewrite, _ := strings.Cut(message, "; ")
	return s.newErrorAt(tokenIndex, reason, rewrite)
}
