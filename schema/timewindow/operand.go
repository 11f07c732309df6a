package timewindow

import (
	"regexp"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
	"github.com/replicatord/replicatord/schema/value"
)

type operandKind uint8

const (
	kindUnsupported operandKind = iota
	kindConstant
	kindDateTime // a date and time that advances with the clock
	kindEpoch    // a number that advances with the clock
	kindColumn   // a column, with any constants added
)

// operand is one side of a comparison, or a part of it.
type operand struct {
	kind operandKind
	sql  string
	// isSum is set if sql needs parentheses as a factor or a subtrahend.
	isSum bool
	// isProduct is set if sql needs parentheses as the right operand of *, / or DIV.
	isProduct bool
	column    string
	shifts    []shift
}

func (o operand) isClock() bool { return o.kind == kindDateTime || o.kind == kindEpoch }

func (o operand) formatAsFactor() string {
	if o.isSum {
		return "(" + o.sql + ")"
	}
	return o.sql
}

func (o operand) formatAsRightFactor() string {
	if o.isProduct {
		return "(" + o.sql + ")"
	}
	return o.formatAsFactor()
}

// shift is the addition or subtraction of a constant.
type shift struct {
	sql           string
	isSubtraction bool
	isInterval    bool
	// isCalendar is set for an interval in months, quarters or years.
	isCalendar bool
}

func (s shift) invert() shift {
	s.isSubtraction = !s.isSubtraction
	return s
}

func applyShift(base operand, s shift) operand {
	isNumber := base.kind == kindConstant || base.kind == kindEpoch
	if s.sql == "" || isNumber && s.isInterval || base.kind == kindDateTime && !s.isInterval {
		return operand{}
	}
	operator := " + "
	if s.isSubtraction {
		operator = " - "
	}
	base.sql += operator + s.sql
	base.isSum = true
	base.shifts = append(slices.Clone(base.shifts), s)
	return base
}

// parser reads operands. Whatever it does not support yields kindUnsupported.
type parser struct {
	tokens []token
	// err is set if there is a more specific reason than supportedForm.
	err error
}

func (p *parser) isComplete() bool { return len(p.tokens) == 0 }

func (p *parser) peekToken() token {
	if p.isComplete() {
		return token{}
	}
	return p.tokens[0]
}

func (p *parser) readToken() token {
	next := p.peekToken()
	if !p.isComplete() {
		p.tokens = p.tokens[1:]
	}
	return next
}

func (p *parser) acceptToken(text string) bool {
	isMatch := p.peekToken().Is(text)
	if isMatch {
		p.readToken()
	}
	return isMatch
}

func (p *parser) parseSum() operand {
	sum := p.parseProduct()
	for p.peekToken().Is("+", "-") {
		operator := p.readToken()
		term := p.parseShift(p.parseProduct)
		term.isSubtraction = operator.Is("-")
		if sum.kind == kindDateTime && term.sql != "" && !term.isInterval {
			p.err = &Error{Offset: operator.Offset, Reason: "this arithmetic treats the digits of a date as a number; " +
				"write an interval, as in NOW() - INTERVAL 3600 SECOND"}
		}
		sum = applyShift(sum, term)
	}
	return sum
}

var intervalStringPattern = regexp.MustCompile(`^[-0-9 :.]+$`)

// parseShift parses an interval, or else a constant with parseConstant. The result has no sql if it is neither.
func (p *parser) parseShift(parseConstant func() operand) shift {
	if !p.acceptToken("INTERVAL") {
		constant := parseConstant()
		if constant.kind != kindConstant {
			return shift{}
		}
		return shift{sql: constant.formatAsFactor()}
	}
	var quantity operand
	if p.peekToken().Kind == sqltoken.String && intervalStringPattern.MatchString(p.peekToken().Text) {
		quantity = operand{kind: kindConstant, sql: "'" + p.readToken().Text + "'"}
	} else {
		quantity = p.parseSum()
	}
	return newInterval(quantity, p.readToken().Token)
}

func newInterval(quantity operand, unit sqltoken.Token) shift {
	isCalendar := unit.Is("MONTH", "QUARTER", "YEAR", "YEAR_MONTH")
	isFixed := unit.Is("MICROSECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "SECOND_MICROSECOND", "MINUTE_MICROSECOND",
		"MINUTE_SECOND", "HOUR_MICROSECOND", "HOUR_SECOND", "HOUR_MINUTE", "DAY_MICROSECOND", "DAY_SECOND", "DAY_MINUTE", "DAY_HOUR")
	if quantity.kind != kindConstant || !isCalendar && !isFixed {
		return shift{}
	}
	return shift{sql: "INTERVAL " + quantity.formatAsFactor() + " " + strings.ToUpper(unit.Text), isInterval: true, isCalendar: isCalendar}
}

var positiveNumberPattern = regexp.MustCompile(`^[0-9]*\.?[0-9]*[1-9][0-9]*\.?[0-9]*$`)

func (p *parser) parseProduct() operand {
	product := p.parseFactor()
	for p.peekToken().Is("*", "/", "DIV") {
		operator := p.readToken()
		factor := p.parseFactor()
		result := operand{sql: product.formatAsFactor() + " " + strings.ToUpper(operator.Text) + " " + factor.formatAsRightFactor(), isProduct: true}
		switch {
		case product.kind == kindConstant && factor.kind == kindConstant:
			result.kind = kindConstant
		case product.kind == kindEpoch && positiveNumberPattern.MatchString(factor.sql),
			factor.kind == kindEpoch && positiveNumberPattern.MatchString(product.sql) && operator.Is("*"):
			result.kind = kindEpoch
		}
		product = result
	}
	return product
}

func (p *parser) parseFactor() operand {
	isClock := findClock(p.tokens) == 0
	first := p.readToken()
	switch {
	case isClock:
		return p.parseClock(first)
	case first.Kind == sqltoken.Number:
		return operand{kind: kindConstant, sql: first.Text}
	case first.Is("-") && p.peekToken().Kind == sqltoken.Number:
		return operand{kind: kindConstant, sql: "-" + p.readToken().Text}
	case first.Is("("):
		return p.closeParenthesis(p.parseSum())
	case first.Kind == sqltoken.Word && p.acceptToken("("):
		return p.closeParenthesis(p.parseArguments(first))
	case !first.IsName() || first.Is("NOT", "NULL", "TRUE", "FALSE"):
		return operand{}
	}
	column := first
	for p.acceptToken(".") {
		column = p.readToken()
	}
	if !column.IsName() {
		return operand{}
	}
	return operand{kind: kindColumn, sql: value.QuoteName(column.Text), column: column.Text}
}

func (p *parser) closeParenthesis(enclosed operand) operand {
	if !p.acceptToken(")") {
		return operand{}
	}
	return enclosed
}

var precisionPattern = regexp.MustCompile(`^[0-6]$`)

// parseClock gives synonyms one spelling.
func (p *parser) parseClock(name token) operand {
	precision := ""
	if p.acceptToken("(") {
		if precisionPattern.MatchString(p.peekToken().Text) {
			precision = p.readToken().Text
		}
		if !p.acceptToken(")") {
			return operand{}
		}
	}
	switch {
	case name.Is("NOW", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "SYSDATE"):
		return operand{kind: kindDateTime, sql: "NOW(" + precision + ")"}
	case name.Is("UTC_TIMESTAMP"):
		return operand{kind: kindDateTime, sql: "UTC_TIMESTAMP(" + precision + ")"}
	case name.Is("CURDATE", "CURRENT_DATE") && precision == "":
		return operand{kind: kindDateTime, sql: "CURDATE()"}
	case name.Is("UTC_DATE") && precision == "":
		return operand{kind: kindDateTime, sql: "UTC_DATE()"}
	case name.Is("UNIX_TIMESTAMP"):
		return operand{kind: kindEpoch, sql: "UNIX_TIMESTAMP()"}
	}
	return operand{}
}

// parseArguments parses a call of function, up to its closing parenthesis.
func (p *parser) parseArguments(function token) operand {
	if function.Is("TIMESTAMPADD") {
		return p.parseTimestampAdd()
	}
	argument := p.parseSum()
	callSQL := strings.ToUpper(function.Text) + "(" + argument.sql + ")"
	switch {
	case function.Is("UNIX_TIMESTAMP") && argument.kind == kindDateTime:
		return operand{kind: kindEpoch, sql: callSQL}
	case function.Is("DATE") && argument.kind == kindDateTime, function.Is("FROM_UNIXTIME") && argument.kind == kindEpoch:
		return operand{kind: kindDateTime, sql: callSQL}
	case !function.Is("DATE_ADD", "DATE_SUB", "ADDDATE", "SUBDATE") || !p.acceptToken(","):
		return operand{}
	}
	interval := p.parseShift(p.parseSum)
	if interval.sql != "" && !interval.isInterval && function.Is("ADDDATE", "SUBDATE") {
		interval = shift{sql: "INTERVAL " + interval.sql + " DAY", isInterval: true}
	}
	if !interval.isInterval {
		return operand{}
	}
	interval.isSubtraction = function.Is("DATE_SUB", "SUBDATE")
	return applyShift(argument, interval)
}

func (p *parser) parseTimestampAdd() operand {
	unit := p.readToken()
	if !p.acceptToken(",") {
		return operand{}
	}
	quantity := p.parseSum()
	if !p.acceptToken(",") {
		return operand{}
	}
	return applyShift(p.parseSum(), newInterval(quantity, unit.Token))
}
