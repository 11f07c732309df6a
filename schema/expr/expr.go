// Package expr checks expressions on one row, and decides whether a row matches a mapping's `where`.
//
// Inspect accepts any deterministic expression, for package evaluator. A condition that only compares
// columns and constants has a path that does not allocate, and whose SQL is part of stored signatures:
// Parse reads the text, Bind binds it to one table's columns, and Match evaluates it on a row
// from the binlog. Where Match cannot determine the server's result it returns Indeterminate,
// and the daemon evaluates the condition on the source.
package expr

import (
	"strings"

	"github.com/replicatord/replicatord/schema/value"
)

// Expr is a parsed condition that is not yet bound to a table. It is immutable.
type Expr struct {
	root    node
	columns []string
}

// ListColumns lists the columns that the condition reads, once each, as they first appear.
func (e *Expr) ListColumns() []string { return e.columns }

// The operators of a node, besides the comparisons.
const (
	opAnd           = "AND"
	opOr            = "OR"
	opNot           = "NOT"
	opIn            = "IN"
	opBetween       = "BETWEEN"
	opIsNull        = "IS NULL"
	opBare          = ""
	opNullSafeEqual = "<=>"
)

// node is AND, OR or NOT over children, or a predicate that compares its first operand with the others.
type node struct {
	operator string
	children []node
	operands []operand
}

type operandKind int

const (
	nullLiteral operandKind = iota
	numberLiteral
	stringLiteral
	columnName
)

type operand struct {
	kind   operandKind
	text   string
	column int // for a columnName, its index in Expr.columns
}

// formatSQL has parentheses around every node, so that no sql_mode can change its meaning.
func (n node) formatSQL() string {
	var parts []string
	for _, child := range n.children {
		parts = append(parts, child.formatSQL())
	}
	for _, o := range n.operands {
		parts = append(parts, o.formatSQL())
	}
	switch n.operator {
	case opNot:
		return "(NOT " + parts[0] + ")"
	case opIsNull:
		return "(" + parts[0] + " IS NULL)"
	case opIn:
		return "(" + parts[0] + " IN (" + strings.Join(parts[1:], ", ") + "))"
	case opBetween:
		return "(" + parts[0] + " BETWEEN " + parts[1] + " AND " + parts[2] + ")"
	}
	return "(" + strings.Join(parts, " "+n.operator+" ") + ")"
}

var stringEscapes = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\x00", `\0`, "\n", `\n`, "\r", `\r`, "\x1a", `\Z`)

func (o operand) formatSQL() string {
	switch o.kind {
	case nullLiteral:
		return "NULL"
	case stringLiteral:
		return "'" + stringEscapes.Replace(o.text) + "'"
	case columnName:
		return value.QuoteName(o.text)
	default:
		return o.text
	}
}
