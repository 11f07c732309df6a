package query

import (
	"errors"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/sqltoken"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/schema/value"
)

// conjunction holds the conjuncts of WHERE and ON clauses by their role.
type conjunction struct {
	equalities []columnEquality
	conditions []condition
	// existsTests are resolved after the joins, whose equalities their correlations may rely on.
	existsTests []existsTest
}

// columnEquality compares columns of two tables.
type columnEquality struct {
	left, right tableColumn
	tokenIndex  int
}

// condition is a conjunct that reads one table.
type condition struct {
	Expression
	tokenIndex int
	isConstant bool
	// constantColumn is set if only one value of that column satisfies the condition.
	constantColumn string
	// isWindow is set for a time window, and acceptsNull if that also holds for NULL.
	isWindow, acceptsNull bool
}

type existsTest struct {
	subquery  term
	isNegated bool
}

func (c *conjunction) addAll(other conjunction) {
	c.equalities = append(c.equalities, other.equalities...)
	c.conditions = append(c.conditions, other.conditions...)
	c.existsTests = append(c.existsTests, other.existsTests...)
}

// rejectsMissingRow reports whether c is certainly not true when all columns of table are NULL.
func (c *conjunction) rejectsMissingRow(table *Table) bool {
	return slices.ContainsFunc(c.equalities, func(e columnEquality) bool { return e.left.table == table || e.right.table == table }) ||
		len(c.listConstantColumns(table)) > 0
}

func (c *conjunction) listConstantColumns(table *Table) []string {
	var columns []string
	for _, item := range c.conditions {
		if item.Table == table && item.constantColumn != "" {
			columns = append(columns, item.constantColumn)
		}
	}
	return columns
}

// resolveConjunction sorts the conjuncts of clause, which may be empty.
func (r *resolver) resolveConjunction(clause expression, names *scope) (conjunction, error) {
	var result conjunction
	for _, conjunct := range clause.listConjuncts() {
		if subquery, isNegated := matchExists(conjunct); subquery != nil && names.outer == nil {
			result.existsTests = append(result.existsTests, existsTest{*subquery, isNegated})
			continue
		}
		equalities, err := r.resolveEqualities(conjunct, names)
		if err != nil {
			return conjunction{}, err
		}
		if len(equalities) > 0 {
			result.equalities = append(result.equalities, equalities...)
			continue
		}
		item, err := r.resolveCondition(conjunct, names)
		if err != nil {
			return conjunction{}, err
		}
		result.conditions = append(result.conditions, item)
	}
	return result, nil
}

// resolveEqualities returns nil unless conjunct is a = b or (a, b) = (c, d), with two tables in each pair of columns.
func (r *resolver) resolveEqualities(conjunct expression, names *scope) ([]columnEquality, error) {
	sides := conjunct.splitAt("=")
	if len(sides) != 2 {
		return nil, nil
	}
	leftItems := listRowItems(sides[0])
	rightItems := listRowItems(sides[1])
	if len(leftItems) != len(rightItems) || len(leftItems) > maxRowLength {
		return nil, nil
	}
	var equalities []columnEquality
	for i := range leftItems {
		leftTerm := leftItems[i].getOnlyTerm()
		rightTerm := rightItems[i].getOnlyTerm()
		if leftTerm.kind != columnTerm || rightTerm.kind != columnTerm {
			return nil, nil
		}
		left, err := r.resolveColumn(leftTerm, names)
		if err != nil {
			return nil, err
		}
		right, err := r.resolveColumn(rightTerm, names)
		if err != nil {
			return nil, err
		}
		if left.table == right.table || !names.containsTable(left.table) && !names.containsTable(right.table) {
			return nil, nil
		}
		equalities = append(equalities, columnEquality{left, right, leftTerm.start})
	}
	return equalities, nil
}

// listRowItems returns the items of (a, b), or else e alone.
func listRowItems(e expression) []expression {
	if row := e.getOnlyTerm(); row.isCall("") {
		return row.listArguments()
	}
	return []expression{e}
}

// resolveUsing returns the equalities of the USING clause of the last table of names.
func (r *resolver) resolveUsing(names *scope) ([]columnEquality, error) {
	lastIndex := len(names.tables) - 1
	joined := names.tables[lastIndex]
	var equalities []columnEquality
	for _, tokenIndex := range joined.reference.using {
		column := term{span: span{tokenIndex, tokenIndex + 1}, column: columnName{name: r.tokens[tokenIndex].Text}}
		left, err := r.resolveColumn(column, &scope{tables: names.tables[:lastIndex]})
		if err != nil {
			return nil, err
		}
		column.column.table = joined.getQualifier()
		right, err := r.resolveColumn(column, &scope{tables: names.tables[lastIndex:]})
		if err != nil {
			return nil, err
		}
		equalities = append(equalities, columnEquality{left, right, tokenIndex})
	}
	return equalities, nil
}

func (r *resolver) resolveCondition(conjunct expression, names *scope) (condition, error) {
	resolved, sql, err := r.resolveOneTable(conjunct, names)
	if err != nil {
		return condition{}, err
	}
	result := condition{Expression: resolved, tokenIndex: conjunct.getSpan().start, isConstant: conjunct.isConstant()}
	windows, residual, err := timewindow.Split(sql.text)
	if windowError, isWindowError := errors.AsType[*timewindow.Error](err); isWindowError {
		return condition{}, r.wrapErrorAt(sql.findToken(windowError.Offset), windowError.Reason)
	}
	if len(windows) == 0 {
		result.constantColumn = r.findConstantColumn(conjunct, resolved.Table)
		return result, r.checkDeterministic(sql)
	}
	result.isWindow = true
	result.acceptsNull = windows[0].IncludesNull
	if residual != "" {
		if _, err := expr.Inspect(residual); err != nil {
			return condition{}, r.newErrorAt(result.tokenIndex, err.Error(), "")
		}
	}
	return result, nil
}

// findConstantColumn returns the column of table that conjunct equates with a literal, or "".
func (r *resolver) findConstantColumn(conjunct expression, table *Table) string {
	sides := conjunct.splitAt("=")
	if len(sides) != 2 {
		return ""
	}
	if sides[0].getOnlyTerm().kind != columnTerm {
		slices.Reverse(sides)
	}
	column := sides[0].getOnlyTerm()
	constant := sides[1].removeParentheses()
	if len(constant) == 2 && constant[0].isKeyword("-", "+") && r.tokens[constant[1].start].Kind == sqltoken.Number {
		constant = constant[1:]
	}
	literal := constant.getOnlyTerm()
	if column.kind != columnTerm || literal.kind != literalTerm {
		return ""
	}
	definition := table.Definition.Columns[table.Definition.FindColumn(column.column.name)]
	if !isComparedExactly(definition, r.tokens[literal.start]) {
		return ""
	}
	return definition.Name
}

// isComparedExactly reports whether at most one value of column equals the literal that starts with first.
// The source converts text to compare it with a number, so that code = 0 holds for both 'a' and 'b'.
func isComparedExactly(column value.Column, first token) bool {
	isFloat := first.Kind == sqltoken.Number && strings.ContainsAny(first.Text, "eE")
	isNumber := first.Kind == sqltoken.Number || first.Is("TRUE", "FALSE")
	switch {
	case first.Is("DATE", "TIME", "TIMESTAMP"):
		return column.IsDate() || column.Type == "time"
	case column.Type == "decimal":
		return isNumber && !isFloat
	case column.IsInteger(), column.Type == "year", column.Type == "bit", column.Type == "enum", column.Type == "set":
		return !isFloat
	default:
		return !isNumber && !strings.HasPrefix(column.Definition, "float(") && !strings.HasPrefix(column.Definition, "double(")
	}
}
