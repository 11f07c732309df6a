package view

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
	"github.com/replicatord/replicatord/schema/value"
)

// Catalog asks the source about expressions.
type Catalog interface {
	// DescribeExpression returns the type of the result of sql on a row of table.
	DescribeExpression(table *schema.Table, sql string) (value.Column, error)
	// EvaluateOnNullRow returns what column, which is computed, would give field if all of the columns of table were NULL.
	EvaluateOnNullRow(table *schema.Table, column mapping.Column, field mapping.Field, isManaged bool) ([]byte, error)
}

// compiler holds what all the scopes of one query share.
type compiler struct {
	plan      *Plan
	catalog   Catalog
	isManaged bool
}

// ListColumns returns a column for each field of q, with its name and the settings that options has for it.
// It also returns a description of each field's source.
func ListColumns(q *query.Query, options mapping.SpaceOptions) (columns []mapping.Column, sources []string, err error) {
	var names []string
	for _, field := range q.Fields {
		column := mapping.Column{Line: options.QueryLine, As: field.Name}
		if i := slices.IndexFunc(options.Fields, func(configured mapping.Column) bool { return configured.As == field.Name }); i >= 0 {
			column = options.Fields[i]
		}
		columns = append(columns, column)
		names = append(names, field.Name)

		switch source := field.Value.(type) {
		case query.Expression:
			sources = append(sources, formatSource(source))
		case query.Document:
			sources = append(sources, "the document "+field.Name)
		case *query.Subquery:
			sources = append(sources, source.Text)
		case nil:
			sources = append(sources, "")
		}
	}
	for _, configured := range options.Fields {
		if !slices.Contains(names, configured.As) {
			cause := fmt.Errorf("the query has no field %q%s", configured.As, suggest.FormatHint(configured.As, names))
			err = errors.Join(err, &mapping.LineError{Line: configured.Line, Err: cause})
		}
	}
	return columns, sources, err
}

func formatSource(expression query.Expression) string {
	if expression.Column != "" {
		return schema.FormatName(expression.Table.Definition.Name) + "." + expression.Column
	}
	return schema.FormatName(expression.Table.Definition.Name) + "." + expression.SQL
}

// Compile plans the spaces for q. columns are those of ListColumns, and layout has a field for each.
// A field that has a type keeps it.
func Compile(q *query.Query, columns []mapping.Column, layout mapping.TupleLayout, catalog Catalog) (*Plan, error) {
	c := &compiler{plan: new(Plan), catalog: catalog, isManaged: layout.IsManaged}
	c.plan.Joins = describeJoins(q)
	visible, err := c.compileToMappings(q, columns, layout)
	if err != nil {
		return nil, err
	}
	if visible != nil {
		c.plan.Spaces = []*Space{visible}
		return c.plan, nil
	}
	return c.plan, c.compileToView(q, layout)
}

func (c *compiler) compileToView(q *query.Query, layout mapping.TupleLayout) error {
	visible := c.plan.addSpace(c.isManaged)
	visible.Layout = layout
	visible.Layout.Fields = slices.Clone(layout.Fields)
	var keyColumns []mapping.Column
	var keyFields []mapping.Field
	for _, number := range layout.Key {
		keyColumns = append(keyColumns, newColumn(q.Fields[number].Value.(query.Expression)))
		keyFields = append(keyFields, layout.Fields[number])
	}
	s, err := c.newScope(&q.From, visible, keyColumns, keyFields)
	if err != nil {
		return err
	}
	subqueries, err := newSubqueryCompiler(s, q)
	if err != nil {
		return err
	}
	for number, field := range q.Fields {
		subquery, isSubquery := field.Value.(*query.Subquery)
		switch {
		case slices.Contains(layout.Key, number):
			s.appendKeyPart(slices.Index(layout.Key, number))
		case field.Value == nil:
			s.builder.appendReservedField(number)
		case isSubquery:
			err = subqueries.appendValue(subquery, &visible.Layout.Fields[number])
		default:
			err = s.appendValue(field.Value, &visible.Layout.Fields[number])
		}
		if err != nil {
			return fmt.Errorf("field %s: %w", field.Name, err)
		}
		s.builder.endField()
	}
	subqueries.finishViews(q)
	s.builder.finishProgram()
	s.builder.shardInputs()
	return nil
}

// newColumn returns the mapping's column for the value of expression.
func newColumn(expression query.Expression) mapping.Column {
	if expression.Column != "" {
		return mapping.Column{Name: expression.Column}
	}
	return mapping.Column{Expression: expression.SQL}
}

// newFlagColumn returns a column that is 1 if condition holds, and 0 otherwise.
func newFlagColumn(condition string) mapping.Column {
	return mapping.Column{Expression: "(" + condition + ") IS TRUE"}
}

// NewSpec returns a mapping of table with no columns.
func NewSpec(table *query.Table) mapping.Spec {
	name := table.Definition.Name
	return mapping.Spec{Pattern: schema.Pattern{Database: name.Database, Table: name.Table}, UniqueColumns: table.UniqueColumns}
}

func getSQL(column mapping.Column) string {
	if column.Name != "" {
		return value.QuoteName(column.Name)
	}
	return column.Expression
}

// computeAbsentValue returns the value of field when table has no row. If it has to ask the source,
// it sets the Format of column, because the answer depends on it.
func (c *compiler) computeAbsentValue(table *query.Table, column *mapping.Column, field *mapping.Field) ([]byte, error) {
	if column.Name != "" && !column.Comparison.IsSortKey {
		return field.NullReplacement, nil
	}
	if _, err := c.pinFormat(table, column); err != nil {
		return nil, err
	}
	probe := *column
	probe.Expression = getSQL(*column)
	return c.catalog.EvaluateOnNullRow(table.Definition, probe, *field, c.isManaged)
}

// pinFormat returns the type of column, and sets its Format, so that the query is planned again when that changes.
func (c *compiler) pinFormat(table *query.Table, column *mapping.Column) (described value.Column, err error) {
	if column.Name != "" {
		described = table.Definition.Columns[table.Definition.FindColumn(column.Name)]
	} else {
		described, err = c.catalog.DescribeExpression(table.Definition, column.Expression)
	}
	column.Format = described.GetFormat()
	return described, err
}

// describeJoins returns a line for each join and subquery of q.
func describeJoins(q *query.Query) []string {
	lines := describeLookups(&q.From, "")
	for _, subquery := range listSubqueries(q) {
		child := subquery.Tables[0]
		lines = append(lines, fmt.Sprintf("subquery on %s WHERE %s: one-to-many", formatTable(child), formatEqualities(child)))
		lines = append(lines, describeLookups(&subquery.From, "  ")...)
	}
	return lines
}

func describeLookups(from *query.From, indentation string) []string {
	var lines []string
	for _, table := range from.Tables[1:] {
		operator := "JOIN"
		if table.IsOptional {
			operator = "LEFT JOIN"
		}
		kind := "many-to-one"
		if hasOneParent(table) {
			kind = "one-to-one"
		}
		lines = append(lines, fmt.Sprintf("%s%s %s ON %s: %s", indentation, operator, formatTable(table), formatEqualities(table), kind))
	}
	return lines
}

func formatTable(table *query.Table) string {
	if table.Alias == table.Definition.Name.Table {
		return schema.FormatName(table.Definition.Name)
	}
	return schema.FormatName(table.Definition.Name) + " " + table.Alias
}

func formatEqualities(table *query.Table) string {
	var terms []string
	for _, equality := range table.Equalities {
		term := fmt.Sprintf("%s.%s = %s.%s", table.Alias, equality.Column, table.Parent.Alias, equality.ParentColumn)
		if equality.Comparison.Collation != "" {
			term += " COLLATE " + equality.Comparison.Collation
		}
		terms = append(terms, term)
	}
	return strings.Join(terms, " AND ")
}

// hasOneParent reports whether the equalities of table cover a unique key of its parent.
func hasOneParent(table *query.Table) bool {
	var columns []string
	for _, equality := range table.Equalities {
		if equality.ParentComparison.PreservesUniqueness() {
			columns = append(columns, equality.ParentColumn)
		}
	}
	return slices.ContainsFunc(table.Parent.Definition.UniqueKeys, func(key schema.UniqueKey) bool { return key.IsWithin(columns) })
}
