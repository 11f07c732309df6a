package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

const (
	maxLength  = 64 << 10
	maxDepth   = 32
	maxColumns = 256
)

const supportedSyntaxHint = "a filter takes columns, numbers and strings with =, <>, <, <=, >, >=, <=>, IN, BETWEEN, IS NULL, AND, OR and NOT"

var (
	// The server calls these functions even without parentheses.
	bareFunctions = []string{
		"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER", "CURRENT_ROLE",
		"LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP",
	}
	// None of these is a column's name unless it is quoted.
	reservedWords = []string{
		"AND", "BETWEEN", "BINARY", "CASE", "COLLATE", "DEFAULT", "DIV", "IN", "INTERVAL", "IS",
		"LIKE", "MOD", "NOT", "OR", "REGEXP", "RLIKE", "WHERE", "XOR",
	}
	hexOrBits = regexp.MustCompile(`^0(x[[:xdigit:]]+|b[01]+)$`)
)

// Parse reads a condition. It rejects any construct that depends on more than the row.
func Parse(where string) (*Expr, error) {
	if len(where) > maxLength {
		return nil, fmt.Errorf("the condition has %d bytes and the limit is %d; shorten it, or mark the rows in a column", len(where), maxLength)
	}
	if !utf8.ValidString(where) {
		return nil, errors.New("the condition is not UTF-8; save the configuration file in that encoding")
	}
	p := parser{Scanner: sqltoken.NewScanner(where, sqltoken.Options{})}
	root, err := p.parseDisjunction()
	if err == nil && p.Kind != sqltoken.End {
		err = p.newSyntaxError("AND, OR or the end")
	}
	if p.Err != nil {
		return nil, p.Err
	}
	if err != nil {
		return nil, err
	}
	return &Expr{root: root, columns: p.columns}, nil
}

type parser struct {
	sqltoken.Scanner
	columns []string
	depth   int
}

func (p *parser) parseDisjunction() (node, error) { return p.parseChain(opOr, p.parseConjunction) }
func (p *parser) parseConjunction() (node, error) { return p.parseChain(opAnd, p.parseFactor) }

func (p *parser) parseChain(operator string, part func() (node, error)) (node, error) {
	var children []node
	for more := true; more; more = p.Accept(operator) {
		child, err := part()
		if err != nil {
			return node{}, err
		}
		children = append(children, child)
	}
	if len(children) == 1 {
		return children[0], nil
	}
	return node{operator: operator, children: children}, nil
}

func (p *parser) parseFactor() (node, error) {
	if !p.Is(opNot, "(") {
		return p.parsePredicate()
	}
	p.depth++
	if p.depth > maxDepth {
		return node{}, fmt.Errorf("parentheses and NOT are nested more than %d deep; flatten the condition", maxDepth)
	}
	defer func() { p.depth-- }()
	if p.Accept(opNot) {
		child, err := p.parseFactor()
		return negateIf(true, child), err
	}
	p.ReadToken()
	inner, err := p.parseDisjunction()
	if err != nil {
		return node{}, err
	}
	return inner, p.expectToken(")")
}

func negateIf(isNegated bool, n node) node {
	if isNegated {
		return node{operator: opNot, children: []node{n}}
	}
	return n
}

func (p *parser) parsePredicate() (n node, err error) {
	if err := p.addOperand(&n); err != nil {
		return n, err
	}
	if _, isComparison := comparisons[p.Text]; isComparison && p.Kind == sqltoken.Symbol {
		n.operator = p.Text
		p.ReadToken()
		return n, p.addOperand(&n)
	}
	if p.Accept("IS") {
		n.operator = opIsNull
		isNegated := p.Accept(opNot)
		return negateIf(isNegated, n), p.expectToken("NULL")
	}
	isNegated := p.Accept(opNot)
	switch {
	case p.Accept(opIn):
		n.operator = opIn
		err = p.addList(&n)
	case p.Accept(opBetween):
		n.operator = opBetween
		err = p.addBounds(&n)
	case isNegated:
		err = p.newSyntaxError("IN or BETWEEN")
	}
	return negateIf(isNegated, n), err
}

func (p *parser) addList(n *node) error {
	if err := p.expectToken("("); err != nil {
		return err
	}
	for more := true; more; more = p.Accept(",") {
		if err := p.addOperand(n); err != nil {
			return err
		}
	}
	return p.expectToken(")")
}

func (p *parser) addBounds(n *node) error {
	if err := p.addOperand(n); err != nil {
		return err
	}
	if err := p.expectToken(opAnd); err != nil {
		return err
	}
	return p.addOperand(n)
}

func (p *parser) addOperand(n *node) error {
	o, err := p.parseOperand()
	n.operands = append(n.operands, o)
	p.ReadToken()
	return err
}

// parseOperand leaves the scanner at the operand's last token.
func (p *parser) parseOperand() (operand, error) {
	switch {
	case p.Is("NULL"):
		return operand{kind: nullLiteral}, nil
	case p.Is("TRUE"):
		return operand{kind: numberLiteral, text: "1"}, nil
	case p.Is("FALSE"):
		return operand{kind: numberLiteral, text: "0"}, nil
	case p.Kind == sqltoken.String:
		return operand{kind: stringLiteral, text: p.Text}, nil
	case p.Kind == sqltoken.Number, p.Is("-", "+"):
		return p.parseNumber()
	case p.IsName() && !p.Is(reservedWords...):
		return p.parseColumn()
	}
	return operand{}, p.newSyntaxError("a column or a value")
}

func (p *parser) parseNumber() (operand, error) {
	sign := ""
	if p.Is("-") {
		sign = "-"
	}
	if p.AcceptAny("-", "+") && p.Kind != sqltoken.Number {
		return operand{}, p.newSyntaxError("a number")
	}
	if _, err := strconv.ParseFloat(p.Text, 64); err != nil {
		return operand{}, fmt.Errorf("the number %.40s is larger than any column can hold", p.Text)
	}
	return operand{kind: numberLiteral, text: sign + p.Text}, nil
}

func (p *parser) parseColumn() (operand, error) {
	if err := p.rejectNonColumn(); err != nil {
		return operand{}, err
	}
	index := slices.IndexFunc(p.columns, func(name string) bool { return strings.EqualFold(name, p.Text) })
	if index < 0 {
		index = len(p.columns)
		if index == maxColumns {
			return operand{}, fmt.Errorf("the condition reads more than %d columns; combine them in a generated column", maxColumns)
		}
		p.columns = append(p.columns, p.Text)
	}
	return operand{kind: columnName, text: p.columns[index], column: index}, nil
}

// rejectNonColumn returns an error for a construct that starts like a column name but is not one.
func (p *parser) rejectNonColumn() error {
	lookahead := p.Scanner
	lookahead.ReadToken()
	switch {
	case p.Is("SELECT", "EXISTS"), p.Is("ANY", "ALL", "SOME") && lookahead.Is("("):
		return fmt.Errorf("a subquery (%s) is not allowed; a filter reads one row of one table", p.Text)
	case p.Is(bareFunctions...), lookahead.Is("("):
		return fmt.Errorf("the function %.64s() is not allowed; compare with a constant, or filter on a stored generated column", p.Text)
	case lookahead.Is("."):
		return fmt.Errorf("the qualifier %.64q is not allowed; write the column's name alone", p.Text+".")
	case p.Kind == sqltoken.Word && hexOrBits.MatchString(p.Text):
		return fmt.Errorf("the literal %.64s is not allowed; write a decimal number or a quoted string", p.Text)
	case lookahead.Kind == sqltoken.String:
		return fmt.Errorf("%.64q before a string is not allowed; put an operator between them, or write the string alone", p.Text)
	}
	return nil
}

func (p *parser) expectToken(token string) error {
	if !p.Accept(token) {
		return p.newSyntaxError(token)
	}
	return nil
}

func (p *parser) newSyntaxError(expected string) error {
	switch {
	case p.Kind == sqltoken.End:
		return fmt.Errorf("the condition ends where it needs %s", expected)
	case p.Is("@"):
		return errors.New("a variable (@) is not allowed; write its value")
	case p.IsAt("(", "SELECT"):
		p.ReadToken()
		return p.rejectNonColumn()
	}
	return fmt.Errorf("%.64q is not allowed where the condition needs %s; %s", p.Text, expected, supportedSyntaxHint)
}
