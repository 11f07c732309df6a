package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

// tableColumn is a column of one occurrence of a table.
type tableColumn struct {
	table *Table
	index int
}

func (c tableColumn) getDefinition() value.Column { return c.table.Definition.Columns[c.index] }

// formatName returns alias.column, for messages.
func (c tableColumn) formatName() string { return c.table.Alias + "." + c.getDefinition().Name }

// columnReference is a resolved columnTerm.
type columnReference struct {
	tableColumn
	span
}

// scopedTable is a table under the name by which columns refer to it.
type scopedTable struct {
	*Table
	reference *tableReference
	// usingColumns belong to an earlier table when they have no qualifier.
	usingColumns []string
}

func (t *scopedTable) getQualifier() string {
	if t.reference.alias != "" {
		return t.reference.alias
	}
	return t.reference.name.Table
}

func (t *scopedTable) matchesQualifier(name columnName, isEqual func(a, b string) bool) bool {
	return isEqual(t.getQualifier(), name.table) && (name.database == "" || isEqual(t.reference.name.Database, name.database))
}

// scope holds the tables that one clause can read. outer is that of the enclosing query, or nil.
type scope struct {
	tables []*scopedTable
	outer  *scope
	// root is the table that evaluates constants.
	root *Table
	// rewrite explains why a table of the FROM clause may be missing from tables.
	rewrite string
}

func (s *scope) containsTable(table *Table) bool {
	return slices.ContainsFunc(s.tables, func(t *scopedTable) bool { return t.Table == table })
}

// findColumns returns the columns that name can mean in the innermost scope that has one.
// isEqual compares the names of tables.
func (s *scope) findColumns(name columnName, isEqual func(a, b string) bool) []tableColumn {
	var columns []tableColumn
	for ; s != nil && len(columns) == 0; s = s.outer {
		for _, table := range s.tables {
			isVisible := table.matchesQualifier(name, isEqual) || name.table == "" && !schema.ContainsName(table.usingColumns, name.name)
			if !isVisible {
				continue
			}
			if index := table.Definition.FindColumn(name.name); index >= 0 {
				columns = append(columns, tableColumn{table.Table, index})
			}
		}
	}
	return columns
}

// resolveColumn finds the column of a columnTerm. A qualifier in another letter case matches if no other does.
func (r *resolver) resolveColumn(column term, names *scope) (tableColumn, error) {
	if isSourceColumn(column) {
		return tableColumn{}, r.newMisplacedSourceError(column)
	}
	matches := names.findColumns(column.column, func(a, b string) bool { return a == b })
	if len(matches) == 0 {
		matches = names.findColumns(column.column, strings.EqualFold)
	}
	switch len(matches) {
	case 0:
		return tableColumn{}, r.newUnknownColumnError(column, names)
	case 1:
		return matches[0], nil
	default:
		return tableColumn{}, r.newErrorAt(column.start, "the column "+r.formatExcerpt(column.span)+" is ambiguous",
			fmt.Sprintf("write %s or %s", matches[0].formatName(), matches[1].formatName()))
	}
}

func (r *resolver) newUnknownColumnError(column term, names *scope) error {
	name := column.column
	var qualifiers, tableNames, columnNames []string
	var grantHints string
	for current := names; current != nil; current = current.outer {
		for _, table := range current.tables {
			qualifiers = append(qualifiers, table.getQualifier())
			if name.table == "" || table.matchesQualifier(name, strings.EqualFold) {
				tableNames = append(tableNames, schema.FormatName(table.Definition.Name))
				columnNames = append(columnNames, table.Definition.ListColumnNames()...)
				grantHints += table.Definition.FormatUnlistedHint(name.name)
			}
		}
	}
	if len(tableNames) == 0 {
		return r.newErrorAt(column.start, r.formatExcerpt(column.span)+" names no table that is visible here",
			"qualify the column with one of "+strings.Join(qualifiers, ", ")+names.rewrite)
	}
	return r.newErrorAt(column.start, fmt.Sprintf("there is no column %.64q in %s", name.name, strings.Join(tableNames, " or ")),
		strings.TrimPrefix(suggest.FormatHint(name.name, columnNames)+grantHints, "; "))
}

// newScope returns the scope of block's select list and WHERE. Its root is the first table.
func (r *resolver) newScope(block *selectBlock, outer *scope) (*scope, error) {
	names := &scope{outer: outer}
	for _, reference := range block.tables {
		definition := r.definitions[reference.name]
		if definition == nil {
			return nil, r.newErrorAt(reference.start, "the source has no table "+schema.FormatName(reference.name), "")
		}
		if len(definition.UniqueKeys) == 0 {
			return nil, r.newErrorAt(reference.start, schema.NewNoKeyError(definition).Error(), "")
		}
		table := &scopedTable{Table: &Table{Definition: definition, IsOptional: reference.isLeftJoin}, reference: reference}
		table.Alias = table.getQualifier()
		for _, tokenIndex := range reference.using {
			table.usingColumns = append(table.usingColumns, r.tokens[tokenIndex].Text)
		}
		for _, earlier := range names.tables {
			if earlier.getQualifier() != table.getQualifier() {
				continue
			}
			if earlier.reference.alias != "" || reference.alias != "" || earlier.reference.name == reference.name {
				return nil, r.newErrorAt(reference.start, fmt.Sprintf("two tables have the name %.64q", table.getQualifier()), "give each its own alias")
			}
			table.Alias = schema.FormatName(reference.name)
		}
		names.tables = append(names.tables, table)
	}
	names.root = names.tables[0].Table
	return names, nil
}

// getJoinScope returns the scope of the ON clause of the table with tableIndex. A comma binds less tightly than JOIN.
func (s *scope) getJoinScope(tableIndex int) *scope {
	start := tableIndex
	for start > 0 && !s.tables[start].reference.followsComma {
		start--
	}
	return &scope{
		tables:  s.tables[start : tableIndex+1],
		outer:   s.outer,
		root:    s.tables[tableIndex].Table,
		rewrite: "; ON cannot read a later table, or one before a comma",
	}
}
