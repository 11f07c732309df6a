package cascade

import (
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/schema/value"
)

// findMappedFields returns the fields by which a configured space itself finds the child rows of a
// direct rule. It returns nil if an auxiliary space must find them.
func (r *Rule) findMappedFields(tableMapping *mapping.Mapping) []int {
	space := tableMapping.Space
	fields := r.findPlainFields(tableMapping)
	if fields == nil || space.HasCalls() {
		return nil
	}
	if slices.Equal(fields, space.Key) {
		return fields
	}
	// A joined row that has no root row is stored in a separate space, where only its key finds it.
	if tableMapping.Index > 0 {
		return nil
	}
	rewritesRow := r.OnUpdate == LookUp || r.OnDelete == LookUp && r.ForeignKey.OnDelete == ddl.SetNull
	// A rewritten row may begin to pass the filter. And a partial update of one of several
	// columns would take it from under the old values, with the other columns out of date.
	if rewritesRow && (r.rewritesAny(tableMapping.ListFilterColumns()) || r.rewritesAny(timewindow.ListColumns(tableMapping.Where)) || len(fields) > 1) {
		return nil
	}
	return fields
}

// findPlainFields returns the fields that hold the foreign key's columns in a form that the parent's
// values decide byte for byte, or nil. Those of the key come first, in its order.
func (r *Rule) findPlainFields(tableMapping *mapping.Mapping) []int {
	space := tableMapping.Space
	var fields []int
	var found []string
	for _, field := range slices.Concat(space.Key, tableMapping.Fields) {
		column := tableMapping.GetColumn(field)
		if column == nil || !column.IsPlain() || !schema.ContainsName(r.ForeignKey.Columns, column.Name) || schema.ContainsName(found, column.Name) {
			continue
		}
		parentColumn := r.getParentColumn(r.GetReferencedColumn(column.Name))
		if parentColumn.Collation == "" && (!r.isParentDeletable() || hasNormalizedEncoding(&space.Fields[field], parentColumn)) {
			fields = append(fields, field)
			found = append(found, column.Name)
		}
	}
	if len(fields) < len(r.ForeignKey.Columns) {
		return nil
	}
	return fields
}

// hasNormalizedEncoding reports whether field stores the values of column as an auxiliary space does.
func hasNormalizedEncoding(field *mapping.Field, column value.Column) bool {
	return column.IsInteger() && mapping.IsIntegerType(field.Type) ||
		strings.HasSuffix(column.Type, "binary") && field.Type == "varbinary"
}

// findNormalizedFields returns the fields of an auxiliary space that hold columns. It returns nil if
// space is nil, or lacks one of them.
func findNormalizedFields(space *mapping.Space, columns []string) []int {
	if space == nil {
		return nil
	}
	root := space.Mappings[0]
	var fields []int
	for _, name := range columns {
		index := slices.IndexFunc(root.Fields, func(field int) bool { return strings.EqualFold(root.GetColumn(field).Name, name) })
		if index < 0 {
			return nil
		}
		fields = append(fields, root.Fields[index])
	}
	return fields
}
