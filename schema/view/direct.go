package view

import (
	"bytes"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
	"github.com/replicatord/replicatord/schema/timewindow"
)

// pairWithKey returns the columns of table that equal each of keyColumns, the key of root. It returns
// nil unless the join is one-to-one on that key with equal bytes, so that a flattened space can hold both rows.
func pairWithKey(table, root *query.Table, keyColumns []mapping.Column, uniqueKeys []schema.UniqueKey) []mapping.Column {
	hasGuard := slices.ContainsFunc(table.OnConditions, func(condition query.Expression) bool { return condition.Table != table })
	if table.Parent != root || hasGuard {
		return nil
	}
	var columns []mapping.Column
	var names []string
	for _, keyColumn := range keyColumns {
		if keyColumn.Name == mapping.SourceNameColumn {
			columns = append(columns, keyColumn)
			continue
		}
		i := slices.IndexFunc(table.Equalities, func(equality query.Equality) bool { return strings.EqualFold(equality.ParentColumn, keyColumn.Name) })
		if i < 0 {
			return nil
		}
		column := table.Definition.Columns[table.Definition.FindColumn(table.Equalities[i].Column)]
		rootColumn := root.Definition.Columns[root.Definition.FindColumn(keyColumn.Name)]
		hasSameBytes := column.IsInteger() && rootColumn.IsInteger() || column.Definition == rootColumn.Definition && table.Equalities[i].Comparison.Collation == ""
		if !hasSameBytes || column.IsNullable || schema.ContainsName(names, column.Name) {
			return nil
		}
		columns = append(columns, mapping.Column{Name: column.Name})
		names = append(names, column.Name)
	}
	if len(names) != len(table.Equalities) || !slices.ContainsFunc(uniqueKeys, func(key schema.UniqueKey) bool { return key.IsWithin(names) }) {
		return nil
	}
	return columns
}

func hasWindow(condition query.Expression) bool { return timewindow.ListColumns(condition.SQL) != nil }

// compileToMappings returns the configured space with a mapping for each table of q, or nil if q needs a view.
func (c *compiler) compileToMappings(q *query.Query, columns []mapping.Column, layout mapping.TupleLayout) (*Space, error) {
	root := q.Tables[0]
	isOnJoinedTable := func(condition query.Expression) bool { return condition.Table != root }
	isComposite := func(field query.Field) bool {
		_, isExpression := field.Value.(query.Expression)
		return !isExpression && field.Value != nil
	}
	if len(q.Exists)+len(q.NotExists) > 0 || slices.ContainsFunc(q.Conditions, isOnJoinedTable) || slices.ContainsFunc(q.Fields, isComposite) {
		return nil, nil
	}
	var keyColumns []mapping.Column
	for _, number := range layout.Key {
		keyColumns = append(keyColumns, newColumn(q.Fields[number].Value.(query.Expression)))
	}
	space := &Space{Layout: layout}
	space.Layout.Fields = slices.Clone(layout.Fields)
	space.Layout.FieldIndexes = nil
	space.addMapping(NewSpec(root), nil, nil)
	space.addFilter(0, joinConditions(q.Conditions))
	for _, table := range q.Tables[1:] {
		paired := pairWithKey(table, root, keyColumns, table.Definition.UniqueKeys)
		if paired == nil || !table.IsOptional {
			return nil, nil
		}
		space.addFilter(space.addMapping(NewSpec(table), paired, nil), joinConditions(table.OnConditions))
	}
	for number, field := range q.Fields {
		if field.Value == nil {
			continue
		}
		if err := c.assignField(space, number, field.Value.(query.Expression), slices.Index(q.Tables, field.Value.(query.Expression).Table), columns[number]); err != nil {
			return nil, err
		}
	}
	if !space.Layout.CanExpireDirectly(space.Specs, root.Definition) {
		return nil, nil
	}
	return space, nil
}

// assignField makes expression, on the table of a mapping, fill a field that has the settings of configured.
func (c *compiler) assignField(space *Space, number int, expression query.Expression, mappingIndex int, configured mapping.Column) error {
	column := configured
	column.Name = expression.Column
	column.Expression = newColumn(expression).Expression
	if column.As == column.Name {
		// The fingerprint is then that of the equal mappings.
		column.As = ""
	}
	field := &space.Layout.Fields[number]
	field.MappingIndex = mappingIndex
	if mappingIndex > 0 {
		absent, err := c.computeAbsentValue(expression.Table, &column, field)
		if err != nil {
			return err
		}
		setAbsentValue(field, absent)
	}
	space.assignColumn(mappingIndex, column, number)
	return nil
}

func setAbsentValue(field *mapping.Field, absent []byte) {
	if !bytes.Equal(absent, field.NullReplacement) {
		field.AbsentValue = absent
	}
}

func joinConditions(conditions []query.Expression) string {
	var texts []string
	for _, condition := range conditions {
		texts = append(texts, condition.SQL)
	}
	return joinConjuncts(texts...)
}
