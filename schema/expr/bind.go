package expr

import (
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value"
)

// Bind binds the condition to columns, which are in the order of ListColumns and whose
// metadata env has loaded. It rejects a predicate whose result would depend on the session.
func (e *Expr) Bind(columns []value.Column, env *value.ServerMetadata) (*Filter, error) {
	if len(columns) != len(e.columns) {
		return nil, fmt.Errorf("the condition reads %d columns, and %d were given", len(e.columns), len(columns))
	}
	f := &Filter{}
	for _, column := range columns {
		codec, err := value.NewCodec(column, getCodecOptions(column), env)
		if err != nil {
			return nil, err
		}
		f.codecs = append(f.codecs, codec)
	}
	b := binder{columns: columns, env: env}
	root, err := b.resolve(e.root, false)
	if err != nil {
		return nil, err
	}
	f.root = b.compile(root)
	f.sql = root.formatSQL()
	f.portableSQL = b.convertDatesToNumbers(root).formatSQL()
	return f, nil
}

type binder struct {
	columns []value.Column
	env     *value.ServerMetadata
}

// resolve checks a tree against the columns and returns a copy that means the same in UTC.
// isNegated is set if n has an odd number of NOT ancestors.
func (b binder) resolve(n node, isNegated bool) (node, error) {
	n.children = slices.Clone(n.children)
	n.operands = slices.Clone(n.operands)
	for i, child := range n.children {
		var err error
		n.children[i], err = b.resolve(child, isNegated != (n.operator == opNot))
		if err != nil {
			return n, err
		}
	}
	if len(n.operands) == 0 {
		return n, nil
	}
	column, hasColumn := b.findFirstColumn(n)
	name := value.QuoteName(column.Name)
	switch {
	case !hasColumn:
		if i := slices.IndexFunc(n.operands, func(o operand) bool { return o.kind == stringLiteral }); i >= 0 {
			return n, fmt.Errorf("the string %.64s is compared with no column; write a column name unquoted or in backticks", n.operands[i].formatSQL())
		}
	case n.operator == opBare && !isInteger(column): // servers differ on whether 0.1 is true
		return n, fmt.Errorf("column %s is a %s, and only an integer is true or false by itself; compare it with a value, as in <> 0", name, column.Type)
	case n.operator == opIsNull && !isNegated:
		return n, checkNullTest(column)
	}
	if n.operator == opBare {
		n.operator = "<>"
		n.operands = append(n.operands, operand{kind: numberLiteral, text: "0"})
	}
	return n, b.resolveDateTimes(n, column)
}

// findFirstColumn returns the first column of a predicate. Its type determines how the operands compare.
func (b binder) findFirstColumn(n node) (value.Column, bool) {
	for _, o := range n.operands {
		if o.kind == columnName {
			return b.columns[o.column], true
		}
	}
	return value.Column{Type: "decimal"}, false
}

// resolveDateTimes rewrites n's date literals in place.
func (b binder) resolveDateTimes(n node, firstColumn value.Column) (err error) {
	isDateTime := firstColumn.IsDate()
	_, isComparison := comparisons[n.operator]
	for i, o := range n.operands {
		switch {
		case o.kind == columnName && (b.columns[o.column].Type == "timestamp") != (firstColumn.Type == "timestamp"):
			return fmt.Errorf("of the columns %s and %s only one is a TIMESTAMP, so comparing them depends on the session's time zone; compare each with a constant",
				value.QuoteName(firstColumn.Name), o.formatSQL())
		case o.kind == columnName && isDateTime != b.columns[o.column].IsDate():
			return fmt.Errorf("of the columns %s and %s only one is a date; compare each with a constant", value.QuoteName(firstColumn.Name), o.formatSQL())
		case isDateTime && isComparison && o.kind == numberLiteral && o.text == "0":
			n.operands[i] = operand{kind: stringLiteral, text: zeroDateTime}
		case isDateTime && (o.kind == stringLiteral || o.kind == numberLiteral):
			n.operands[i], err = normalizeDateTime(o, firstColumn, b.env)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// convertDatesToNumbers returns a copy of the resolved tree n in which dates are compared as numbers.
func (b binder) convertDatesToNumbers(n node) node {
	converted := node{operator: n.operator}
	for _, child := range n.children {
		converted.children = append(converted.children, b.convertDatesToNumbers(child))
	}
	firstColumn, _ := b.findFirstColumn(n)
	for _, o := range n.operands {
		if firstColumn.IsDate() && o.kind == columnName {
			o = operand{kind: numberLiteral, text: value.FormatDateTimeOperand(b.columns[o.column])}
		} else if firstColumn.IsDate() && o.kind == stringLiteral {
			o = operand{kind: numberLiteral, text: value.FormatDateTimeNumber(firstColumn, []byte(o.text))}
		}
		converted.operands = append(converted.operands, o)
	}
	return converted
}

func (b binder) compile(n node) condition {
	var parts []condition
	for _, child := range n.children {
		parts = append(parts, b.compile(child))
	}
	switch n.operator {
	case opAnd:
		return compileAnd(parts)
	case opOr:
		return compileOr(parts)
	case opNot:
		return compileNot(parts[0])
	}
	terms, compare := b.compileTerms(n)
	subject := terms[0]
	switch {
	case n.operator == opIsNull:
		return compileIsNull(subject)
	case n.operator != opIn && n.operator != opBetween:
		return compileComparison(subject, n.operator, terms[1], compare)
	case compare == nil || !b.comparesPairwise(n):
		return compileIndeterminate(subject)
	case n.operator == opBetween:
		return compileAnd([]condition{compileComparison(subject, ">=", terms[1], compare), compileComparison(subject, "<=", terms[2], compare)})
	}
	for _, member := range terms[1:] {
		parts = append(parts, compileComparison(subject, "=", member, compare))
	}
	return compileOr(parts)
}

// comparesPairwise reports whether an IN or BETWEEN means what its single comparisons do.
// The server converts all the operands to one type, which a NULL, a second column, a string
// among numbers or a number of the other signedness can change.
func (b binder) comparesPairwise(n node) bool {
	firstColumn, _ := b.findFirstColumn(n)
	return !slices.ContainsFunc(n.operands[1:], func(o operand) bool {
		return o.kind == nullLiteral || o.kind == columnName || o.kind != n.operands[1].kind ||
			isInteger(firstColumn) && !keepsSignedness(firstColumn, o.text)
	})
}

// compileTerms returns no comparer if any operand lies outside the first column's domain.
func (b binder) compileTerms(n node) ([]term, comparer) {
	firstColumn, _ := b.findFirstColumn(n)
	shared := getDomain(firstColumn)
	terms := make([]term, len(n.operands))
	compare := shared.compare
	for i, o := range n.operands {
		switch o.kind {
		case nullLiteral:
			terms[i].constant = msgp.AppendNil(nil)
		case columnName:
			terms[i].column = o.column
			if getDomain(b.columns[o.column]).name != shared.name {
				compare = nil
			}
		default:
			terms[i].constant = shared.encodeConstant(o)
			if terms[i].constant == nil {
				terms[i].constant = msgp.AppendString(nil, o.text)
				compare = nil
			}
		}
	}
	return terms, compare
}
