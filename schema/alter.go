package schema

import (
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// ApplyAlter returns the version after alter, an ALTER of the table or of an ancestor, for a mapping
// whose ProjectColumns is project. keepsValues is false unless the ALTER provably changes no value of
// a column whose type the version has.
//
// Invariant: the result depends only on v and the statement, never on the catalog.
// Counter-example: the stream is behind two ALTERs that widen a VARCHAR, and the rows between them
// are decoded with the length prefix of the second.
// Test: TestAltersInTheBacklogCauseNoScan.
func (v TableVersion) ApplyAlter(alter *ddl.SchemaChange, project func(TableVersion) TableVersion) (altered TableVersion, keepsValues bool) {
	// Keys come first, so that one statement can drop a foreign key together with its columns.
	v.Ancestors = slices.Clone(v.Ancestors)
	for _, table := range v.ListTables() {
		if table.Name == alter.Table {
			table.applyKeyClauses(alter.Clauses)
		}
	}
	v.removeUnreachableAncestors()
	v = project(v)

	for _, table := range v.ListTables() {
		if table.Name == alter.Table && !table.applyColumnClauses(alter) {
			return TableVersion{}, false
		}
	}
	for _, clause := range alter.Clauses {
		if clause.Kind == ddl.AddForeignKey && !slices.Contains(v.NewParents, clause.Parent) {
			v.NewParents = append(slices.Clone(v.NewParents), clause.Parent)
		}
	}
	return v, true
}

func (v *TableVersion) removeUnreachableAncestors() {
	isReachable := map[ddl.Name]bool{}
	for keys := v.Table.ForeignKeys; len(keys) > 0; keys = keys[1:] {
		parent := keys[0].Parent
		if isReachable[parent] {
			continue
		}
		isReachable[parent] = true
		if index := slices.IndexFunc(v.Ancestors, func(t Table) bool { return t.Name == parent }); index >= 0 {
			keys = slices.Concat(keys, v.Ancestors[index].ForeignKeys)
		}
	}
	v.Ancestors = slices.DeleteFunc(v.Ancestors, func(t Table) bool { return !isReachable[t.Name] })
}

// applyKeyClauses drops and renames keys. A foreign key whose name is unknown is kept, which costs
// only needless reads until the version is confirmed.
func (t *Table) applyKeyClauses(clauses []ddl.Clause) {
	t.UniqueKeys = t.alterUniqueKeys(t.UniqueKeys, clauses)
	t.NullableUniqueKeys = t.alterUniqueKeys(t.NullableUniqueKeys, clauses)
	isDropped := func(key ddl.ForeignKey) bool {
		return key.Name != "" && findClause(clauses, key.Name, ddl.DropForeignKey, ddl.DropConstraint) != nil
	}
	t.ForeignKeys = slices.DeleteFunc(slices.Clone(t.ForeignKeys), isDropped)
	t.NoActionForeignKeys = slices.DeleteFunc(slices.Clone(t.NoActionForeignKeys), isDropped)
}

// alterUniqueKeys returns the keys that clauses keep, under their new names.
func (t *Table) alterUniqueKeys(keys []UniqueKey, clauses []ddl.Clause) []UniqueKey {
	var uniqueKeys []UniqueKey
	for _, key := range keys {
		// DROP CONSTRAINT prefers a foreign key to a unique key of the same name.
		hasForeignKey := slices.ContainsFunc(t.ListAllForeignKeys(), func(k ddl.ForeignKey) bool { return strings.EqualFold(k.Name, key.Name) })
		if findClause(clauses, key.Name, ddl.DropIndex) != nil || !hasForeignKey && findClause(clauses, key.Name, ddl.DropConstraint) != nil {
			continue
		}
		if rename := findClause(clauses, key.Name, ddl.RenameIndex); rename != nil {
			key.Name = rename.NewName
		}
		uniqueKeys = append(uniqueKeys, key)
	}
	return uniqueKeys
}

// findClause returns the first of clauses that has one of kinds and applies to name, or nil.
func findClause(clauses []ddl.Clause, name string, kinds ...ddl.ClauseKind) *ddl.Clause {
	for i := range clauses {
		if slices.Contains(kinds, clauses[i].Kind) && strings.EqualFold(clauses[i].Name, name) {
			return &clauses[i]
		}
	}
	return nil
}

// applyColumnClauses reports whether alter provably keeps the values of the columns that have types.
func (t *Table) applyColumnClauses(alter *ddl.SchemaChange) bool {
	oldNames := t.ListColumnNames()
	names, isCertain := ddl.ComputeColumnOrder(oldNames, t.omitUnlistedClauses(alter.Clauses))
	// The server keeps a generated key first, whatever the ALTER specifies.
	if !isCertain || t.FindColumn(GeneratedKey) == 0 && FindName(names, GeneratedKey) > 0 {
		return false
	}
	// A table copy computes the stored generated columns again, in the time zone of the ALTER.
	if alter.Mode.UsesTimeZone && slices.ContainsFunc(t.Columns, func(c value.Column) bool { return c.IsGenerated && c.Virtual == nil }) {
		return false
	}
	t.IsFromCatalog = false
	t.IsHiddenColumnCountUnknown = alter.Mode.IsMariaDB
	t.Columns = slices.Clone(t.Columns)
	// A new default collation applies to the columns that the same statement defines.
	for _, clause := range alter.Clauses {
		if clause.Kind == ddl.SetDefaultCollation {
			t.DefaultCollation = clause.Name
		}
	}
	for _, clause := range alter.Clauses {
		if !t.applyClause(clause, alter) {
			return false
		}
	}

	columns := make([]value.Column, len(names))
	for i, name := range names {
		isRedefined := findClause(alter.Clauses, name, ddl.AddColumn, ddl.DropColumn, ddl.ChangeColumn) != nil
		if index := t.FindColumn(name); index >= 0 && (t.hasColumnType(name) || !isRedefined) {
			columns[i] = t.Columns[index]
		}
		columns[i].Name = name
	}
	t.Columns = columns
	t.renumberPlaceholders(oldNames)
	t.moveNullableKeys()
	return true
}

// moveNullableKeys moves each unique key that now has a nullable column to NullableUniqueKeys.
func (t *Table) moveNullableKeys() {
	keys := t.UniqueKeys
	t.UniqueKeys = nil
	for _, key := range keys {
		if slices.ContainsFunc(key.Columns, t.isColumnNullable) {
			t.NullableUniqueKeys = append(slices.Clip(t.NullableUniqueKeys), key)
		} else {
			t.UniqueKeys = append(t.UniqueKeys, key)
		}
	}
}

// applyClause changes the type of a column in place, and reports whether clause keeps all values.
func (t *Table) applyClause(clause ddl.Clause, alter *ddl.SchemaChange) bool {
	switch {
	case clause.Kind == ddl.AddPrimaryKey:
		// A non-strict sql_mode replaces NULL with the type's implicit default.
		return !slices.ContainsFunc(clause.Columns, func(name string) bool {
			return t.isColumnNullable(name) || t.isGeneratedColumnInput(name)
		})
	case clause.Kind == ddl.DropColumn:
		return !t.hasColumnType(clause.Name) && !t.isGeneratedColumnInput(clause.Name)
	case clause.Kind != ddl.ChangeColumn:
		return true
	case !t.hasColumnType(clause.Name):
		return !t.isGeneratedColumnInput(clause.Name)
	case clause.Definition == nil || !strings.EqualFold(clause.Name, clause.NewName):
		return false
	}
	column := &t.Columns[t.FindColumn(clause.Name)]
	change := columnChange{table: t, old: *column, definition: clause.Definition, alter: alter}
	changed, keepsValues := change.computeColumn()
	*column = changed
	if !clause.Definition.IsAutoIncrement && strings.EqualFold(t.AutoIncrementColumn, clause.Name) {
		t.AutoIncrementColumn = ""
	}
	return keepsValues
}

func (t *Table) isColumnNullable(name string) bool {
	index := t.FindColumn(name)
	return index >= 0 && t.Columns[index].IsNullable
}

// isGeneratedColumnInput reports whether a column that has a type may be computed from the column name.
func (t *Table) isGeneratedColumnInput(name string) bool {
	return t.HasGeneratedColumn() && (t.GeneratedColumnInputs == nil || ContainsName(t.GeneratedColumnInputs, name))
}
