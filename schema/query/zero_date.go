package query

import (
	"slices"

	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/value"
)

// resolveNullTests handles IS NULL on a NOT NULL date. In a condition the source lets that match the zero
// date too, and in the select list, where a view may evaluate the condition, it does not.
func (p *joinPlanner) resolveNullTests() error {
	conditions := p.filter.conditions
	for i := range conditions {
		conditions[i].SQL = rewriteMissingRowTest(conditions[i].Expression)
	}
	for _, table := range p.names.tables {
		conditions = slices.Concat(conditions, p.onClauses[table.Table].conditions)
	}
	for _, item := range conditions {
		if err := checkNullTests(item); err != nil {
			return p.wrapErrorAt(item.tokenIndex, err.Error())
		}
	}
	return nil
}

// rewriteMissingRowTest returns the SQL of a conjunct of WHERE. If that only tests a NOT NULL date of a LEFT JOIN
// for NULL, the result has the same meaning in a select list.
func rewriteMissingRowTest(conjunct Expression) string {
	for _, column := range conjunct.Table.Definition.Columns {
		name := value.QuoteName(column.Name)
		if conjunct.Table.IsOptional && column.MatchesZeroDateAsNull() && conjunct.SQL == name+" IS NULL" {
			return "(" + name + " = 0) IS NOT FALSE"
		}
	}
	return conjunct.SQL
}

func checkNullTests(item condition) error {
	if item.isWindow {
		// The mapping of a window checks it.
		return nil
	}
	analysis, err := expr.Inspect(item.SQL)
	if err != nil {
		return err
	}
	operands, err := item.Table.Definition.SelectColumns(analysis.Columns)
	if err != nil {
		return err
	}
	return analysis.CheckCondition(operands)
}
