// Package timewindow recognizes the conditions that compare a column with the source's clock, such as
// created_at > NOW() - INTERVAL 1 DAY. It does no I/O.
package timewindow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// Window is the condition Column > Cutoff. The cutoff advances with the source's clock, so rows expire.
type Window struct {
	// Column has no qualifier.
	Column string
	// Cutoff is an SQL expression on the clock and constants.
	Cutoff string
	// IsNumeric is set if Cutoff is a number, as from UNIX_TIMESTAMP(). Otherwise it is a date and time.
	IsNumeric bool
	// IsInclusive is set for >=.
	IsInclusive bool
	// IncludesNull is set if a row whose column is NULL never expires. Otherwise it is never in the window.
	IncludesNull bool
}

// Error is an unsupported use of the clock.
type Error struct {
	// Offset is that of a byte in the condition, from 0.
	Offset int
	// Reason includes a rewrite.
	Reason string
}

func (e *Error) Error() string { return fmt.Sprintf("at offset %d: %s", e.Offset, e.Reason) }

// Split returns the time windows among the conjuncts of condition, and the conjunction of the rest,
// which reads no clock and may be empty. A condition that reads no clock is returned unchanged, even if it
// is malformed. Columns may be qualified. The error is an *Error.
func Split(condition string) (windows []Window, rest string, err error) {
	tokens := readTokens(condition)
	if findClock(tokens) < 0 {
		return nil, condition, nil
	}
	var remaining []string
	for _, conjunct := range splitConjuncts(tokens) {
		if len(conjunct) == 0 {
			return nil, "", &Error{Reason: "AND lacks an operand; add a condition on each side of it"}
		}
		if findClock(conjunct) < 0 {
			remaining = append(remaining, strings.Trim(condition[conjunct[0].Offset:conjunct[len(conjunct)-1].end], " "))
			continue
		}
		window, residual, err := parseWindow(conjunct)
		if err != nil {
			return nil, "", err
		}
		windows = append(windows, window)
		if residual != "" {
			remaining = append(remaining, residual)
		}
	}
	return windows, strings.Join(remaining, " AND "), nil
}

// ListColumns lists the column of each time window in condition, without duplicates. It returns nil if Split fails.
func ListColumns(condition string) []string {
	windows, _, _ := Split(condition)
	var columns []string
	for _, window := range windows {
		isListed := slices.ContainsFunc(columns, func(column string) bool { return strings.EqualFold(column, window.Column) })
		if !isListed {
			columns = append(columns, window.Column)
		}
	}
	return columns
}

// token has the offset at which the next token starts.
type token struct {
	sqltoken.Token
	end int
}

// readTokens returns nil for text with an unclosed quote or comment.
func readTokens(text string) []token {
	var tokens []token
	scanner := sqltoken.NewScanner(text, sqltoken.Options{})
	for scanner.Kind != sqltoken.End {
		current := scanner.Token
		scanner.ReadToken()
		tokens = append(tokens, token{Token: current, end: scanner.Offset})
	}
	if scanner.Err != nil {
		return nil
	}
	return tokens
}

// findClock returns the index of the first token that reads the clock, or -1.
func findClock(tokens []token) int {
	for i, current := range tokens {
		following := tokens[i+1:]
		isCall := len(following) > 1 && following[0].Is("(")
		switch {
		case i > 0 && tokens[i-1].Is("."):
		case current.Is("CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "UTC_TIMESTAMP", "CURRENT_DATE", "UTC_DATE", "CURRENT_TIME", "UTC_TIME"),
			isCall && current.Is("NOW", "CURDATE", "CURTIME", "SYSDATE"),
			isCall && current.Is("UNIX_TIMESTAMP") && following[1].Is(")"):
			return i
		}
	}
	return -1
}

// splitConjuncts also splits a conjunction in parentheses, if it reads the clock.
func splitConjuncts(tokens []token) [][]token {
	if findClock(tokens) < 0 {
		return [][]token{tokens}
	}
	inner := trimParentheses(tokens)
	operands := splitAt(inner, "AND", "&&")
	if len(operands) == 1 || len(splitAt(inner, "OR", "||", "XOR")) > 1 {
		return [][]token{tokens}
	}
	var conjuncts [][]token
	for _, operand := range operands {
		conjuncts = append(conjuncts, splitConjuncts(operand)...)
	}
	return conjuncts
}

// splitAt splits tokens at the operators that are outside parentheses, CASE … END and BETWEEN … AND.
func splitAt(tokens []token, operators ...string) [][]token {
	var operands [][]token
	var start, depth, caseDepth, betweenCount int
	for i, current := range tokens {
		switch {
		case current.Is("("):
			depth++
		case current.Is(")"):
			depth--
		case depth > 0 || i > 0 && tokens[i-1].Is("."):
		case current.Is("CASE"):
			caseDepth++
		case current.Is("END") && caseDepth > 0:
			caseDepth--
		case caseDepth > 0:
		case current.Is("BETWEEN"):
			betweenCount++
		case current.Is("AND") && betweenCount > 0:
			betweenCount--
		case current.Is(operators...):
			operands = append(operands, tokens[start:i])
			start = i + 1
		}
	}
	return append(operands, tokens[start:])
}

// trimParentheses removes the parentheses that enclose all of tokens.
func trimParentheses(tokens []token) []token {
	for isEnclosed(tokens) {
		tokens = tokens[1 : len(tokens)-1]
	}
	return tokens
}

func isEnclosed(tokens []token) bool {
	depth := 0
	for i, current := range tokens {
		if current.Is("(") {
			depth++
		} else if current.Is(")") {
			depth--
		}
		if depth <= 0 {
			return i > 0 && i == len(tokens)-1
		}
	}
	return false
}
