package expr

import (
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/replicatord/replicatord/schema/value"
)

// ConvertToFlag returns the expression that is 1 where the condition a is true, and 0 elsewhere.
func (a *Analysis) ConvertToFlag() *Analysis {
	flag := *a
	flag.SQL = "(" + a.SQL + ") IS TRUE"
	flag.tree = &sqlparser.IsExpr{Left: a.tree, Right: sqlparser.IsTrueOp}
	return &flag
}

// GetTree returns the syntax tree, which the caller must not change.
func (a *Analysis) GetTree() sqlparser.Expr { return a.tree }

// UsesTimeZone reports whether the value can depend on time_zone. operands follows Columns.
func (a *Analysis) UsesTimeZone(operands []value.Column) bool {
	return a.convertsEpochs || slices.ContainsFunc(operands, func(operand value.Column) bool { return operand.Type == "timestamp" })
}

// FindOperand returns the index in Columns of the column that node is, or -1.
func (a *Analysis) FindOperand(node sqlparser.Expr) int {
	column, isColumn := node.(*sqlparser.ColName)
	if !isColumn {
		return -1
	}
	return slices.IndexFunc(a.Columns, func(name string) bool { return strings.EqualFold(name, column.Name.String()) })
}

// CheckCondition rejects a condition that means something else in WHERE than in a select list. operands follows Columns.
func (a *Analysis) CheckCondition(operands []value.Column) error {
	return sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		index := a.FindOperand(findNullTestSubject(node))
		if index < 0 {
			return true, nil
		}
		return true, checkNullTest(operands[index])
	}, a.tree)
}

// findNullTestSubject returns x if node is x IS NULL or ISNULL(x), and otherwise nil.
func findNullTestSubject(node sqlparser.SQLNode) sqlparser.Expr {
	switch node := node.(type) {
	case *sqlparser.IsExpr:
		if node.Right == sqlparser.IsNullOp {
			return node.Left
		}
	case *sqlparser.FuncExpr:
		if node.Name.EqualString("isnull") && len(node.Exprs) == 1 {
			return node.Exprs[0]
		}
	}
	return nil
}

func checkNullTest(column value.Column) error {
	if !column.MatchesZeroDateAsNull() {
		return nil
	}
	name := value.QuoteName(column.Name)
	return fmt.Errorf("column %s is NOT NULL, where the server interprets IS NULL as the zero date; write %s = '0000-00-00'", name, name)
}

// HasUnroundedQuotient reports whether a division can give the value more fractional digits than its type shows.
func (a *Analysis) HasUnroundedQuotient() bool {
	hasQuotient := false
	// The visitor returns no error.
	_ = sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		switch node := node.(type) {
		case *sqlparser.BinaryExpr:
			hasQuotient = hasQuotient || node.Operator == sqlparser.DivOp
			return node.Operator != sqlparser.IntDivOp, nil
		case *sqlparser.FuncExpr:
			return !roundingFunctions[node.Name.Lowered()], nil
		case *sqlparser.CastExpr, *sqlparser.ConvertExpr, *sqlparser.ComparisonExpr, *sqlparser.BetweenExpr, *sqlparser.IsExpr:
			return false, nil
		}
		return true, nil
	}, a.tree)
	return hasQuotient
}

var roundingFunctions = newNameSet("ceil ceiling floor round truncate")

// jsonFunctions return a JSON document.
var jsonFunctions = newNameSet(`json_array json_array_append json_array_insert json_array_intersect json_arrayagg json_compact
	json_extract json_insert json_key_value json_keys json_merge json_merge_patch json_merge_preserve json_normalize json_object
	json_object_filter_keys json_object_to_array json_objectagg json_query json_remove json_replace json_search json_set st_asgeojson`)

// ReturnsJSON reports whether the result is a JSON document, which MariaDB describes as text. operands follows Columns.
func (a *Analysis) ReturnsJSON(operands []value.Column) bool { return a.isJSON(a.tree, operands) }

func (a *Analysis) isJSON(node sqlparser.Expr, operands []value.Column) bool {
	if index := a.FindOperand(node); index >= 0 {
		return operands[index].Type == "json"
	}
	if branches := listBranches(node); branches != nil {
		branches = slices.DeleteFunc(slices.Clone(branches), func(branch sqlparser.Expr) bool { return branch == nil || sqlparser.IsNull(branch) })
		return len(branches) > 0 && !slices.ContainsFunc(branches, func(branch sqlparser.Expr) bool { return !a.isJSON(branch, operands) })
	}
	_, isCall := node.(sqlparser.Callable)
	_, isAggregate := node.(sqlparser.AggrFunc)
	name, _, _ := strings.Cut(sqlparser.String(node), "(")
	return (isCall || isAggregate) && jsonFunctions[strings.ToLower(name)]
}

// listBranches returns the expressions of which node returns one, or nil if node computes a new value.
func listBranches(node sqlparser.Expr) []sqlparser.Expr {
	switch node := node.(type) {
	case *sqlparser.Subquery:
		if item, isExpression := node.Select.GetColumns()[0].(*sqlparser.AliasedExpr); isExpression {
			return []sqlparser.Expr{item.Expr}
		}
	case *sqlparser.CaseExpr:
		branches := []sqlparser.Expr{node.Else}
		for _, when := range node.Whens {
			branches = append(branches, when.Val)
		}
		return branches
	case *sqlparser.FuncExpr:
		switch name := node.Name.Lowered(); {
		case name == "coalesce", name == "ifnull":
			return node.Exprs
		case name == "if" && len(node.Exprs) == 3:
			return node.Exprs[1:]
		case name == "nullif" && len(node.Exprs) == 2:
			return node.Exprs[:1]
		}
	}
	return nil
}
