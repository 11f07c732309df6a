package schema

import (
	"slices"

	"github.com/replicatord/replicatord/schema/value"
)

// ExpressionResult is the source's description of the result of an expression. It is stored with
// a table version, because the source can derive it only from the current table.
type ExpressionResult struct {
	Column value.Column `msgpack:"Column"`
	// OperandTypes is the FormatColumnTypes of the operands for which Column is valid.
	OperandTypes []string `msgpack:"OperandTypes"`
}

// FindExpression returns the description of the expression sql, or nil.
func (v *TableVersion) FindExpression(sql string) *ExpressionResult {
	index := slices.IndexFunc(v.Expressions, func(result ExpressionResult) bool { return result.Column.Name == sql })
	if index < 0 {
		return nil
	}
	return &v.Expressions[index]
}

// ListExpressionColumns returns the Column of each element of Expressions.
func (v *TableVersion) ListExpressionColumns() []value.Column {
	var columns []value.Column
	for _, result := range v.Expressions {
		columns = append(columns, result.Column)
	}
	return columns
}

// SelectColumns returns the definitions of the columns that have names.
func (t *Table) SelectColumns(names []string) ([]value.Column, error) {
	columns := make([]value.Column, len(names))
	for i, name := range names {
		index := t.FindColumn(name)
		if index < 0 {
			return nil, NewMissingColumnError(t, name)
		}
		columns[i] = t.Columns[index]
	}
	return columns, nil
}

// FormatColumnTypes returns the type and the collation of each of columns, in a form that every server release shares.
func FormatColumnTypes(columns []value.Column) []string {
	types := make([]string, len(columns))
	for i, column := range columns {
		if column.Type == "enum" || column.Type == "set" {
			// The labels may not be loaded yet, and they do not change the type of a result.
			column.Definition = column.Type
		}
		types[i] = normalizeType(column)
	}
	return types
}
