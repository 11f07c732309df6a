package cascade

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// auxiliaryBuilder collects the columns of one auxiliary space. Its tuples have the key of the
// source's row, and then the normalized values of columns.
type auxiliaryBuilder struct {
	// owner is the mapping whose rows the space finds, or nil for the space of an ancestor table.
	owner *mapping.Mapping
	// versions describes the source tables.
	versions []*schema.TableVersion
	columns  []string
	// space is set by build.
	space *mapping.Space
}

// addColumns adds names, unless a table lacks one of them.
func (b *auxiliaryBuilder) addColumns(names []string) {
	for _, version := range b.versions {
		if !containsAll(version.Table.ListColumnNames(), names) {
			return
		}
	}
	for _, name := range names {
		if !schema.ContainsName(b.columns, name) {
			b.columns = append(b.columns, name)
		}
	}
}

// build sets b.space, unless the table cannot be replicated. The space's name is namePrefix and a hash
// of its definition, so a space with another definition is another space.
func (b *auxiliaryBuilder) build(namePrefix string) {
	table := &b.versions[0].Table
	spec := mapping.Spec{Pattern: schema.Pattern{Database: table.Name.Database, Table: table.Name.Table}}
	layout := mapping.TupleLayout{IsManaged: true, FieldIndexes: [][]int{nil}}
	addField := func(column string, field mapping.Field) {
		field.Name = fmt.Sprintf("%s_%d", mapping.FormatFieldName(column), len(layout.Fields))
		field.SourceColumn = column
		field.NullReplacement = msgp.AppendNil(nil)
		spec.Columns = append(spec.Columns, mapping.Column{Name: column})
		layout.FieldIndexes[0] = append(layout.FieldIndexes[0], len(layout.Fields))
		layout.Fields = append(layout.Fields, field)
	}
	auxiliary := new(mapping.Auxiliary)
	ownerName := ""
	stagingPrefix := ""
	if b.owner != nil {
		// The same options give the same bytes as the owner's key has.
		auxiliary.Owner = b.owner.Space
		ownerName = fmt.Sprintf("%s/%d", b.owner.Space.GetFinalName(), b.owner.Index)
		stagingPrefix = mapping.GetStagingPrefix(b.owner.Space.Name)
		if b.owner.SourceName != "" {
			ownerName += "/" + b.owner.SourceName
		}
		spec.Pattern = b.owner.Pattern
		spec.SourceName = b.owner.SourceName
		layout.IsManaged = b.owner.Space.IsManaged
		for _, number := range b.owner.Space.Key {
			field := &b.owner.Space.Fields[number]
			addField(b.owner.GetColumn(number).Name, mapping.Field{DeclaredType: field.DeclaredType, Type: field.Type})
		}
	} else if len(table.UniqueKeys) > 0 && !spec.HasWildcard() {
		for _, column := range table.UniqueKeys[0].Columns {
			addField(column, mapping.Field{Type: "scalar"})
		}
	}
	layout.Key = slices.Clone(layout.FieldIndexes[0])
	if len(layout.Key) == 0 || len(b.columns) == 0 {
		return
	}
	for _, column := range slices.Sorted(slices.Values(b.columns)) {
		addField(column, mapping.Field{Type: "scalar", IsNormalized: true})
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %t %d", ownerName, spec.Database, spec.Table, layout.IsManaged, len(layout.Key))
	for _, field := range layout.Fields {
		fmt.Fprintf(hash, " %q %q %q", field.SourceColumn, field.DeclaredType, field.Type)
	}
	spec.Space = fmt.Sprintf("%s%s%x", stagingPrefix, namePrefix, hash.Sum(nil)[:8])
	// Only a filter can be invalid.
	b.space, _ = mapping.NewSpace(spec.Space, layout, []mapping.Spec{spec})
	b.space.Auxiliary = auxiliary
}

// getSpace returns nil if b is nil or has built no space.
func (b *auxiliaryBuilder) getSpace() *mapping.Space {
	if b == nil {
		return nil
	}
	return b.space
}
