package timewindow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/value"
)

const supportedForm = "the clock can only be compared with a column, in a condition that is joined to the others by AND; " +
	"write it as created_at > NOW() - INTERVAL 24 HOUR, expires_at >= CURDATE(), created > UNIX_TIMESTAMP() - 86400 " +
	"or (ends_at IS NULL OR ends_at > NOW())"

// maxWindowTokens bounds the recursion of the parser.
const maxWindowTokens = 200

// parseWindow parses a conjunct that reads the clock. The conjunct equals the window AND residual, which may be empty.
func parseWindow(conjunct []token) (window Window, residual string, err error) {
	unsupportedError := &Error{Offset: conjunct[findClock(conjunct)].Offset, Reason: supportedForm}
	if len(conjunct) > maxWindowTokens {
		return Window{}, "", unsupportedError
	}
	disjuncts := splitAt(trimParentheses(conjunct), "OR", "||")
	if len(disjuncts) == 1 {
		return parseComparison(disjuncts[0], unsupportedError)
	}
	if findClock(disjuncts[0]) < 0 {
		slices.Reverse(disjuncts)
	}
	nullColumn, isNullTest := parseNullTest(trimParentheses(disjuncts[1]))
	if len(disjuncts) > 2 || !isNullTest {
		return Window{}, "", unsupportedError
	}
	window, residual, err = parseComparison(trimParentheses(disjuncts[0]), unsupportedError)
	if err != nil {
		return Window{}, "", err
	}
	if !strings.EqualFold(nullColumn, window.Column) {
		return Window{}, "", unsupportedError
	}
	window.IncludesNull = true
	if residual != "" {
		residual = "(" + value.QuoteName(window.Column) + " IS NULL OR " + residual + ")"
	}
	return window, residual, nil
}

// parseNullTest parses `column IS NULL`.
func parseNullTest(tokens []token) (column string, ok bool) {
	p := parser{tokens: tokens}
	tested := p.parseSum()
	isNullTest := p.acceptToken("IS") && p.acceptToken("NULL") && p.isComplete()
	return tested.column, isNullTest && tested.kind == kindColumn && len(tested.shifts) == 0
}

func parseComparison(tokens []token, unsupportedError *Error) (window Window, residual string, err error) {
	p := parser{tokens: tokens}
	columnSide := p.parseSum()
	operator := p.readToken()
	clockSide := p.parseSum()
	if p.err != nil {
		return Window{}, "", p.err
	}
	isExpiring := operator.Is(">", ">=")
	if clockSide.kind == kindColumn {
		columnSide, clockSide = clockSide, columnSide
		isExpiring = operator.Is("<", "<=")
	}
	if !p.isComplete() || !operator.Is("<", "<=", ">", ">=", "=") || columnSide.kind != kindColumn || !clockSide.isClock() {
		return Window{}, "", unsupportedError
	}
	if !isExpiring {
		return Window{}, "", &Error{Offset: operator.Offset, Reason: fmt.Sprintf(
			"with this comparison rows would appear as time passes, and a time window can only expire rows; "+
				"keep the lower bound alone, as in %[1]s >= %[2]s, or select %[1]s and compare it in the application",
			value.QuoteName(columnSide.column), clockSide.sql)}
	}
	for _, columnShift := range slices.Backward(columnSide.shifts) {
		if columnShift.isCalendar {
			return Window{}, "", &Error{Offset: tokens[0].Offset, Reason: fmt.Sprintf(
				"months and years differ in length, so this interval cannot be moved off the column; apply it to the clock, as in %s > %s",
				value.QuoteName(columnSide.column), applyShift(clockSide, columnShift.invert()).sql)}
		}
		clockSide = applyShift(clockSide, columnShift.invert())
	}
	if !clockSide.isClock() {
		return Window{}, "", unsupportedError
	}
	if len(columnSide.shifts) > 0 && clockSide.kind == kindDateTime {
		// Date arithmetic gives NULL after the year 9999 and for a date with a zero month or day.
		residual = "(" + columnSide.sql + ") IS NOT NULL"
	}
	window = Window{Column: columnSide.column, Cutoff: clockSide.sql, IsNumeric: clockSide.kind == kindEpoch, IsInclusive: operator.Is("<=", ">=")}
	return window, residual, nil
}
