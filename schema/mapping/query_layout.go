package mapping

import (
	"errors"
	"slices"
)

// NewQueryLayout returns the layout that has a field for each of columns, named by its As. sources describes where each
// comes from, and key lists the key's fields. The layout assigns no mappings yet.
func NewQueryLayout(root Spec, columns []Column, sources []string, key []int, options SpaceOptions, target ExistingFormat) (TupleLayout, error) {
	b := layoutBuilder{TupleLayout: TupleLayout{Key: slices.Clone(key), FieldIndexes: [][]int{nil}, IsManaged: target.IsManaged}}
	for number, column := range columns {
		b.Fields = append(b.Fields, Field{Name: column.As, SourceColumn: sources[number], ConfiguredType: column.Type})
		b.FieldIndexes[0] = append(b.FieldIndexes[0], number)
	}
	root.Columns = columns
	b.applyIndexOrder(&root, target.Key)
	b.resolveFieldTypes([]Spec{root}, options, target.Types)
	b.addBucketField(&root, options.Sharding, target)
	b.FieldIndexes = nil
	return b.TupleLayout, errors.Join(b.problems...)
}
