package query

import (
	"slices"

	"github.com/replicatord/replicatord/schema/mapping"
)

func isSourceColumn(t term) bool {
	return t.kind == columnTerm && t.column == columnName{name: mapping.SourceNameColumn}
}

// newSourceField returns the field of an item that is only $source.
func newSourceField(item selectItem, root *Table) Field {
	field := Field{Name: item.alias, Value: Expression{Table: root, SQL: mapping.SourceNameColumn, Column: mapping.SourceNameColumn}}
	if field.Name == "" {
		field.Name = "source"
	}
	return field
}

func (r *resolver) newMisplacedSourceError(column term) error {
	return r.newErrorAt(column.start, "$source must be a whole item of the outer select list, and only one",
		"select it once, as in SELECT $source, id, and write the name as a string elsewhere")
}

// FindSourceField returns the index of the field that holds $source, or -1.
func (q *Query) FindSourceField() int {
	for i := range q.Fields {
		if q.getRootColumn(i) == mapping.SourceNameColumn {
			return i
		}
	}
	return -1
}

// prependSourceToKey makes the field of $source, if there is one, the first part of the key.
func (r *resolver) prependSourceToKey(query *Query) error {
	sourceIndex := query.FindSourceField()
	if sourceIndex < 0 {
		return nil
	}
	for _, item := range r.block.items[sourceIndex+1:] {
		if column := item.getOnlyTerm(); isSourceColumn(column) {
			return r.newMisplacedSourceError(column)
		}
	}
	query.Key = slices.Insert(query.Key, 0, sourceIndex)
	return nil
}
