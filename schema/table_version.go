package schema

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// TableVersion has what one mapping needs to decode the binlog events of one table. It is stored with
// the checkpoint, because the source can describe only the current table, not the one that an older
// event was written for.
type TableVersion struct {
	Table Table `msgpack:"Table"`
	// Ancestors are the tables from which a foreign key's action can reach Table.
	Ancestors []Table `msgpack:"Ancestors"`
	// Signature records the source's settings that the stored values depend on.
	Signature string `msgpack:"Signature"`
	// NewParents are the parents of cascading foreign keys that DDL has added. Those keys, and the
	// ancestors that they bring, are missing from the version until it is confirmed.
	NewParents []ddl.Name `msgpack:"NewParents"`
	// Expressions describes the results of the mapping's computed columns and general filter.
	Expressions []ExpressionResult `msgpack:"Expressions,omitempty"`
}

// LoadMetadata fetches from the source the metadata that converting the columns requires.
func (v *TableVersion) LoadMetadata(metadata *value.ServerMetadata, query value.Querier) error {
	for _, table := range v.ListTables() {
		for i := range table.Columns {
			if table.Columns[i].Type == "" {
				continue
			}
			if err := metadata.LoadMetadata(query, QuoteName(table.Name), &table.Columns[i]); err != nil {
				return err
			}
		}
	}
	for i := range v.Expressions {
		if err := metadata.LoadMetadata(query, QuoteName(v.Table.Name), &v.Expressions[i].Column); err != nil {
			return err
		}
	}
	return nil
}

// ContainsTable reports whether name is the table or one of its ancestors.
func (v *TableVersion) ContainsTable(name ddl.Name) bool {
	return v.Table.Name == name || slices.ContainsFunc(v.Ancestors, func(t Table) bool { return t.Name == name })
}

// IsEquivalent reports whether v and other differ at most in the source's size estimates.
func (v *TableVersion) IsEquivalent(other *TableVersion) bool {
	isSameTable := func(a, b *Table) bool {
		adjusted := *a
		adjusted.RowCount = b.RowCount
		adjusted.ByteCount = b.ByteCount
		return reflect.DeepEqual(&adjusted, b)
	}
	return v.Signature == other.Signature && slices.Equal(v.NewParents, other.NewParents) && slices.EqualFunc(v.ListTables(), other.ListTables(), isSameTable)
}

// isSameForeignKey ignores the names of the constraints.
func isSameForeignKey(a, b ddl.ForeignKey) bool {
	a.Name = b.Name
	return reflect.DeepEqual(a, b)
}

// NeedsConfirmation reports whether the version lacks facts that only the catalog has.
func (v *TableVersion) NeedsConfirmation() bool {
	// An ancestor with no columns does not exist.
	return slices.ContainsFunc(v.ListTables(), func(t *Table) bool { return !t.IsFromCatalog && len(t.Columns) > 0 })
}

// IsConfirmedBy reports whether the rows that were decoded with v are also right for current, which
// the catalog describes at the same binlog position, possibly on another release of the server.
// current may have more facts, other indexes and fewer foreign keys.
func (v *TableVersion) IsConfirmedBy(current *TableVersion) bool {
	for _, table := range v.ListTables() {
		for _, currentTable := range current.ListTables() {
			if table.Name == currentTable.Name && !v.isTableConfirmedBy(table, currentTable) {
				return false
			}
		}
	}
	return true
}

func (v *TableVersion) isTableConfirmedBy(table, current *Table) bool {
	for _, key := range current.ForeignKeys {
		isKnown := slices.ContainsFunc(table.ForeignKeys, func(known ddl.ForeignKey) bool { return isSameForeignKey(known, key) })
		if !isKnown && !slices.Contains(v.NewParents, key.Parent) {
			return false
		}
	}
	return slices.EqualFunc(table.Columns, current.Columns, func(a, b value.Column) bool {
		isSameType := a.Type == "" || b.Type == "" || normalizeType(a) == normalizeType(b) && value.MayHaveSameLabels(a, b)
		return strings.EqualFold(a.Name, b.Name) && isSameType
	})
}

// typeAliasPattern matches what server releases print differently: display widths, and the name of three-byte UTF-8.
var typeAliasPattern = regexp.MustCompile(`(int|year)\(\d+\)|(utf8)mb3`)

// normalizeType returns the type and the collation of column, without its labels.
func normalizeType(column value.Column) string {
	definition := column.Definition
	if column.Labels != nil {
		definition = column.Type
	}
	return typeAliasPattern.ReplaceAllString(definition+" "+column.Collation, "$1$2")
}

// CloneAs returns the version of a table made by CREATE TABLE name LIKE this
// one, which copies no foreign key.
func (v TableVersion) CloneAs(name ddl.Name) TableVersion {
	v.Table.Name = name
	v.Table.ForeignKeys = nil
	v.Table.NoActionForeignKeys = nil
	v.Table.RowCount = 0
	v.Ancestors = nil
	v.NewParents = nil
	return v
}

// RenameAs returns the version after RENAME TABLE. The server renames the foreign keys whose names
// it generated.
func (v TableVersion) RenameAs(name ddl.Name) TableVersion {
	v.Table.Name = name
	v.Table.ForeignKeys = slices.Clone(v.Table.ForeignKeys)
	for i, key := range v.Table.ForeignKeys {
		if strings.Contains(key.Name, "_ibfk_") {
			v.Table.ForeignKeys[i].Name = ""
			v.Table.IsFromCatalog = false
		}
	}
	return v
}

// ListTables returns the table, followed by its ancestors.
func (v *TableVersion) ListTables() []*Table {
	tables := []*Table{&v.Table}
	for i := range v.Ancestors {
		tables = append(tables, &v.Ancestors[i])
	}
	return tables
}

// ForeignKeyEdge is a foreign key. IsDirect is set if it belongs to the mapped table itself.
type ForeignKeyEdge struct {
	Key      ddl.ForeignKey
	IsDirect bool
}

// ListEdgesTo returns the foreign keys that reference parent.
func (v *TableVersion) ListEdgesTo(parent ddl.Name) []ForeignKeyEdge {
	var edges []ForeignKeyEdge
	for i, table := range v.ListTables() {
		for _, key := range table.ForeignKeys {
			if key.Parent == parent {
				edges = append(edges, ForeignKeyEdge{Key: key, IsDirect: i == 0})
			}
		}
	}
	return edges
}

// IsCyclic reports whether the table's own rows can cascade back to it, so that
// children have children.
func (v *TableVersion) IsCyclic() bool { return len(v.ListEdgesTo(v.Table.Name)) > 0 }

// ProjectColumns keeps the types of the needed columns and of the foreign key columns, and only the
// names of the others. An ALTER of the others can then be applied without a scan.
func (v TableVersion) ProjectColumns(needed []string) TableVersion {
	needed = slices.Clone(needed)
	for _, key := range v.Table.ForeignKeys {
		needed = append(needed, key.Columns...)
	}
	projected := TableVersion{Table: v.Table.projectColumns(needed), NewParents: v.NewParents, Expressions: v.Expressions}
	for _, ancestor := range v.Ancestors {
		var referenced []string
		for _, edge := range v.ListEdgesTo(ancestor.Name) {
			referenced = append(referenced, edge.Key.ParentColumns...)
		}
		projected.Ancestors = append(projected.Ancestors, ancestor.projectColumns(referenced))
	}
	return projected
}
