package expr

import (
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

// columnResolver lists the table's columns in a syntax tree, and refuses the constructs that read other rows.
type columnResolver struct {
	text    *expressionText
	columns []string
	// rowReferenceCount and localReferenceCount count the references to columns of the table and of a JSON_TABLE.
	rowReferenceCount, localReferenceCount int
}

// scope holds the names that a subquery over JSON_TABLE defines. It is nil outside a subquery.
type scope struct {
	parent          *scope
	tables, columns []string
}

func (s *scope) definesColumn(column *sqlparser.ColName) bool {
	switch {
	case s == nil || column.Qualifier.Qualifier.NotEmpty():
		return false
	case column.Qualifier.IsEmpty() && containsName(s.columns, column.Name.String()), slices.Contains(s.tables, column.Qualifier.Name.String()):
		return true
	}
	return s.parent.definesColumn(column)
}

func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func (r *columnResolver) newRefusalError(word, reason, rewrite string) error {
	return &RefusalError{Offset: r.text.findOffset(word), Reason: reason, Rewrite: rewrite}
}

func (r *columnResolver) visit(root sqlparser.SQLNode, names *scope) error {
	return sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		switch node := node.(type) {
		case *sqlparser.ColName:
			return false, r.addColumn(node, names)
		case *sqlparser.Subquery:
			return false, r.visitSubquery(node, names)
		case *sqlparser.OverClause:
			return false, r.newRefusalError("OVER", "a window function reads other rows", "")
		case *sqlparser.Default:
			return false, r.newRefusalError("DEFAULT", "DEFAULT is not a value", "write the value as a constant")
		case sqlparser.AggrFunc:
			if node != root || names == nil {
				return false, r.visitAggregate(node, names)
			}
		}
		return true, nil
	}, root)
}

func (r *columnResolver) addColumn(column *sqlparser.ColName, names *scope) error {
	if names.definesColumn(column) {
		r.localReferenceCount++
		return nil
	}
	name := column.Name.String()
	if qualifier := column.Qualifier.Name.String(); qualifier != "" {
		return r.newRefusalError(qualifier, fmt.Sprintf("the qualifier %.64q is not allowed", qualifier+"."), "write the column's name alone")
	}
	r.rowReferenceCount++
	if containsName(r.columns, name) {
		return nil
	}
	if len(r.columns) == maxColumns {
		return r.newRefusalError(name, fmt.Sprintf("the expression reads more than %d columns", maxColumns), "combine them in a generated column")
	}
	r.columns = append(r.columns, name)
	return nil
}

// visitAggregate refuses an aggregate of the table's rows. Inside a subquery, that is one which reads only the table's columns.
func (r *columnResolver) visitAggregate(aggregate sqlparser.AggrFunc, names *scope) error {
	before := *r
	if names != nil {
		if err := r.visit(aggregate, names); err != nil {
			return err
		}
		if r.localReferenceCount > before.localReferenceCount || r.rowReferenceCount == before.rowReferenceCount {
			return nil
		}
	}
	name := strings.ToUpper(aggregate.AggrName())
	return r.newRefusalError(name, name+"() aggregates several rows of the table", "aggregate a child table in a correlated subquery")
}

func (r *columnResolver) visitSubquery(subquery *sqlparser.Subquery, outer *scope) error {
	query, isSelect := subquery.Select.(*sqlparser.Select)
	if !isSelect || query.With != nil || query.Into != nil || query.Lock != sqlparser.NoLock || query.Windows != nil {
		return r.newRefusalError("SELECT", "a subquery with UNION, WITH, INTO, WINDOW or a lock is not allowed", "write one SELECT over JSON_TABLE")
	}
	names := &scope{parent: outer}
	for _, table := range query.From {
		if err := r.visitTable(table, names); err != nil {
			return err
		}
	}
	if err := r.visit(query.SelectExprs, names); err != nil {
		return err
	}
	if err := r.visit(query.Where, names); err != nil {
		return err
	}
	// Only the remaining clauses can name the aliases of the select list.
	for _, item := range query.SelectExprs.Exprs {
		if aliased, isAliased := item.(*sqlparser.AliasedExpr); isAliased && aliased.As.NotEmpty() {
			names.columns = append(names.columns, aliased.As.String())
		}
	}
	for _, clause := range []sqlparser.SQLNode{query.GroupBy, query.Having, query.OrderBy} {
		if err := r.visit(clause, names); err != nil {
			return err
		}
	}
	return nil
}

// visitTable adds the names that table defines to names.
func (r *columnResolver) visitTable(table sqlparser.TableExpr, names *scope) error {
	switch table := table.(type) {
	case *sqlparser.JSONTableExpr:
		err := r.visit(table.Expr, names)
		names.tables = append(names.tables, table.Alias.String())
		names.addColumns(table.Columns)
		return err
	case *sqlparser.JoinTableExpr:
		if err := r.visitTable(table.LeftExpr, names); err != nil {
			return err
		}
		if err := r.visitTable(table.RightExpr, names); err != nil {
			return err
		}
		return r.visit(table.Condition, names)
	}
	if sqlparser.String(table) == "dual" && r.text.findOffset("dual") == 0 {
		// The parser adds this table to a SELECT without FROM.
		return nil
	}
	return r.newRefusalError("SELECT", "a subquery (SELECT) on a table is not allowed in an expression, which reads one row", "only JSON_TABLE may follow its FROM")
}

func (s *scope) addColumns(definitions []*sqlparser.JtColumnDefinition) {
	for _, definition := range definitions {
		switch {
		case definition.JtOrdinal != nil:
			s.columns = append(s.columns, definition.JtOrdinal.Name.String())
		case definition.JtPath != nil:
			s.columns = append(s.columns, definition.JtPath.Name.String())
		default:
			s.addColumns(definition.JtNestedPath.Columns)
		}
	}
}
