package schematracker

import (
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// maxShadowTables bounds the empty copies that a space tracks.
const maxShadowTables = 16

// ApplyDDL applies the schema changes of one transaction to every space.
func (t *Tracker) ApplyDDL(changes []ddl.SchemaChange) {
	for i := range changes {
		t.output.newParents.recordDDL(&changes[i])
	}
	for _, space := range t.spaces {
		space.discovery.running.recordChanges(changes)
		applier := ddlApplier{space: space}
		for i := range changes {
			applier.apply(&changes[i])
		}
		applier.finish()
	}
}

// ddlApplier computes the net effect of one statement on one space.
type ddlApplier struct {
	space *spaceTables
	// emptiedTables have lost all their rows, or have left the space, for the reason in emptiedCause.
	emptiedTables []change.TableRef
	emptiedCause  string
	// renamedTables have entered a wildcard root mapping with their rows.
	renamedTables []*Table
}

// affectsTable reports whether schemaChange applies, or may apply, to the table name.
func affectsTable(schemaChange *ddl.SchemaChange, name ddl.Name) bool {
	switch schemaChange.Kind {
	case ddl.DropDatabase:
		return schemaChange.Table.Database == name.Database
	case ddl.Unknown:
		return slices.ContainsFunc(schemaChange.Identifiers, func(identifier string) bool {
			return strings.EqualFold(identifier, name.Table) || strings.EqualFold(identifier, name.Database)
		})
	case ddl.Rename:
		return schemaChange.Table == name || schemaChange.Other == name
	default:
		return schemaChange.Table == name
	}
}

// invalidatesAncestor reports whether schemaChange leaves the version of an ancestor of table unknown.
func invalidatesAncestor(schemaChange *ddl.SchemaChange, table *Table) bool {
	if table.Bound == nil || schemaChange.Kind == ddl.Alter || schemaChange.Kind == ddl.Truncate {
		return false
	}
	return slices.ContainsFunc(table.Bound.Version.Ancestors, func(ancestor schema.Table) bool {
		isRedundantCreate := schemaChange.Kind == ddl.Create && len(ancestor.Columns) > 0
		return affectsTable(schemaChange, ancestor.Name) && !isRedundantCreate
	})
}

func (a *ddlApplier) apply(schemaChange *ddl.SchemaChange) {
	for _, table := range slices.Clone(a.space.tables) {
		if invalidatesAncestor(schemaChange, table) {
			a.space.invalidateSchema(table, "a table from which a foreign key cascades to "+schema.FormatName(table.Name)+" has changed")
		}
		switch {
		case schemaChange.Kind == ddl.Alter && table.dependsOn(schemaChange.Table):
			a.applyAlter(table, schemaChange)
		case affectsTable(schemaChange, table.Name):
			a.applyToTable(table, schemaChange)
		}
	}
	for _, tableMapping := range a.space.Mappings {
		a.addMatchingTable(tableMapping, schemaChange)
	}
}

func (a *ddlApplier) applyAlter(table *Table, alter *ddl.SchemaChange) {
	previous := table.Bound
	version, keepsValues := previous.Version.ApplyAlter(alter, previous.Mapping.ProjectColumns)
	if table.Version == nil || !keepsValues || a.space.setVersion(table, version) != nil || !hasSameFieldTypes(previous, table.Bound) {
		a.space.invalidateSchema(table, schema.FormatName(alter.Table)+" was altered")
		table.recordRenames(alter)
	}
}

// hasSameFieldTypes reports whether the rows of b fit the fields that were typed for a.
func hasSameFieldTypes(a, b *mapping.BoundTable) bool {
	hasSameType := func(x, y mapping.FieldEncoder) bool { return x.GetFieldType() == y.GetFieldType() }
	return slices.EqualFunc(a.KeyEncoders, b.KeyEncoders, hasSameType) && slices.EqualFunc(a.ValueEncoders, b.ValueEncoders, hasSameType)
}

func (a *ddlApplier) applyToTable(table *Table, schemaChange *ddl.SchemaChange) {
	switch schemaChange.Kind {
	case ddl.Create:
		// The table exists, so this is IF NOT EXISTS.
	case ddl.Truncate:
		a.markEmptied(table, "was truncated")
	case ddl.Drop, ddl.DropDatabase, ddl.CreateLike:
		a.markEmptied(table, "was dropped")
		a.space.removeTable(table)
	case ddl.Rename:
		if schemaChange.Table != table.Name || !a.renameTable(table, schemaChange.Other) {
			a.markEmptied(table, "was renamed")
			a.space.removeTable(table)
		}
	default:
		table.mismatchCount = 0
		a.space.invalidateSchema(table, schema.FormatName(table.Name)+" was altered")
		table.recordRenames(schemaChange)
	}
}

func (a *ddlApplier) markEmptied(table *Table, predicate string) {
	if !table.IsShadow {
		a.emptiedTables = append(a.emptiedTables, table.TableRef)
		a.emptiedCause = schema.FormatName(table.Name) + " " + predicate
	}
}

// renameTable reports whether table stays in the space, with its tuples, under newName.
func (a *ddlApplier) renameTable(table *Table, newName ddl.Name) bool {
	tableMapping := a.space.Mappings[table.MappingIndex]
	isMapped := a.space.options.Names.Matches(tableMapping.Pattern, newName)
	keepsTuples := isMapped && !tableMapping.UsesTableName()
	if table.Version == nil || !table.IsShadow && !keepsTuples {
		return false
	}
	table.IsShadow = !isMapped
	return a.space.setVersion(table, table.Version.RenameAs(newName)) == nil
}

// addMatchingTable adds the table that schemaChange creates, if tableMapping matches it.
func (a *ddlApplier) addMatchingTable(tableMapping *mapping.Mapping, schemaChange *ddl.SchemaChange) {
	switch schemaChange.Kind {
	case ddl.Rename:
		added := a.space.addIfMatching(tableMapping, schemaChange.Other)
		if added != nil && tableMapping.Index == 0 && tableMapping.HasWildcard() {
			a.renamedTables = append(a.renamedTables, added)
		}
	case ddl.CreateLike:
		a.cloneTable(tableMapping, schemaChange)
		a.space.addIfMatching(tableMapping, schemaChange.Table)
	case ddl.Create, ddl.UnsupportedAlter:
		a.space.addIfMatching(tableMapping, schemaChange.Table)
	case ddl.Unknown:
		tablePattern := schema.Pattern{Table: tableMapping.Table}
		if slices.ContainsFunc(schemaChange.Identifiers, func(identifier string) bool { return tablePattern.Match("", identifier, true) }) {
			a.space.scheduleDiscovery("a statement that is not understood names " + tableMapping.String())
		}
	}
}

// cloneTable applies CREATE TABLE … LIKE, whose version is known without discovery.
func (a *ddlApplier) cloneTable(tableMapping *mapping.Mapping, createLike *ddl.SchemaChange) {
	space := a.space
	original := space.findTable(tableMapping.Index, createLike.Other)
	if original == nil || original.needsDescription() {
		return
	}
	isShadow := !space.options.Names.Matches(tableMapping.Pattern, createLike.Table)
	shadowTables := slices.DeleteFunc(slices.Clone(space.tables), func(table *Table) bool { return !table.IsShadow })
	if isShadow && len(shadowTables) >= maxShadowTables {
		space.removeTable(shadowTables[0])
	}
	table := space.addTable(tableMapping.Index, createLike.Table)
	table.IsShadow = isShadow
	if space.setVersion(table, original.Version.CloneAs(createLike.Table)) != nil {
		space.removeTable(table)
	}
}

// finish emits the invalidations for the rows that the statement added and removed.
func (a *ddlApplier) finish() {
	space := a.space
	for _, table := range a.renamedTables {
		// A table that replaces one of the same name, as in an online schema change, has the same keys.
		isReplacement := slices.ContainsFunc(a.emptiedTables, func(emptied change.TableRef) bool { return emptied.Name == table.Name })
		if !isReplacement && slices.Contains(space.tables, table) {
			space.emit(change.RowsInvalidated{Space: space.Space, Cause: "a table was renamed to " + schema.FormatName(table.Name), MayLackRows: true})
		}
	}
	if a.emptiedTables == nil {
		return
	}
	if space.hasMissingTable() {
		// The tuples stay, and the space is stale, until the table is back.
		space.scheduleDiscovery(a.emptiedCause)
	}
	if space.discovery.isPending || space.IsFlattened() || space.Mappings[0].HasWildcard() {
		space.emit(change.RowsInvalidated{Space: space.Space, Cause: a.emptiedCause, OrphanTables: a.emptiedTables})
	} else {
		space.emit(change.SpaceEmptied{Space: space.Space, Cause: a.emptiedCause})
	}
}
