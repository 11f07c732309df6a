package schematracker

import (
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// A version that was derived from DDL, or stored in format 1, decodes events correctly but lacks
// facts such as new indexes and constraint names. A discovery replaces it with the catalog's, with no
// scan. The space stays ready during that discovery, unless the version has NewParents.

func (t *Table) needsConfirmation() bool {
	return !t.IsShadow && t.Version != nil && t.Version.NeedsConfirmation()
}

// applyConfirmation uses a discovery that ran while the space had none pending. It leaves every
// disagreement with the catalog to a pending discovery.
func (s *spaceTables) applyConfirmation(discovery *Discovery) {
	const cause = "a table differs from its expected definition"
	result := &discovery.Result
	if result.ReadError != nil {
		return
	}
	if result.SchemaError != nil && !discovery.isAffectedByDDL(result.FailedTable.Name) {
		s.scheduleDiscovery(cause)
	}
	for _, missing := range result.Missing {
		if !discovery.isAffectedByDDL(missing.Name) {
			s.scheduleDiscovery(cause)
		}
	}
	for _, bound := range result.Tables {
		table := s.findTable(bound.Mapping.Index, bound.Version.Table.Name)
		if table == nil || !table.needsConfirmation() || discovery.isVersionAffectedByDDL(&bound.Version) {
			continue
		}
		isConfirmed := isConfirmedBy(table.Version, bound) && s.validateTables([]*mapping.BoundTable{bound}) == nil
		if !isConfirmed || s.setVersion(table, bound.Version) != nil {
			s.scheduleDiscovery(cause)
		}
	}
}

func isConfirmedBy(version *schema.TableVersion, current *mapping.BoundTable) bool {
	return version.Signature == current.Version.Signature && version.IsConfirmedBy(&current.Version)
}

// newParentLog has, for each table whose version has NewParents, the tables whose changes since the
// foreign key was added may have cascaded. Which of them are ancestors is unknown until discovery.
//
// Invariant: a table with NewParents is resynced if any table that was its ancestor at some position
// since the ALTER was updated or deleted from.
// Counter-example: a foreign key is added, a grandparent row is deleted, and the parent's own
// foreign key is dropped, so that the catalog no longer shows the grandparent.
// Test: TestChangeOfANewAncestorCausesAResync.
type newParentLog map[*Table]*writeScope

// updateTable starts or ends the log of table, after a change of its version.
func (l newParentLog) updateTable(table *Table) {
	switch {
	case table.IsShadow || table.Version == nil || len(table.Version.NewParents) == 0:
		delete(l, table)
	case l[table] == nil:
		l[table] = new(writeScope)
		table.space.scheduleDiscovery("a foreign key now cascades to " + schema.FormatName(table.Name))
	}
}

func (l newParentLog) recordWrites(scope writeScope) {
	for _, writes := range l {
		writes.addScope(scope)
	}
}

func (l newParentLog) recordTable(name ddl.Name) {
	for _, writes := range l {
		writes.addName(name)
	}
}

// recordDDL treats DDL that can remove a foreign key as a write, since it hides earlier ancestors.
func (l newParentLog) recordDDL(schemaChange *ddl.SchemaChange) {
	switch schemaChange.Kind {
	case ddl.Create, ddl.CreateLike, ddl.Truncate:
	case ddl.Alter:
		if slices.ContainsFunc(schemaChange.Clauses, func(c ddl.Clause) bool { return c.Kind == ddl.DropForeignKey || c.Kind == ddl.DropConstraint }) {
			l.recordTable(schemaChange.Table)
		}
	case ddl.Rename:
		l.recordTable(schemaChange.Table)
		l.recordTable(schemaChange.Other)
	case ddl.Unknown:
		l.recordWrites(writeScope{isUnbounded: true})
	default:
		l.recordTable(schemaChange.Table)
	}
}

// mayHaveMissedCascades reports whether a logged table is one of the NewParents of table, or one of
// their ancestors in parentVersions.
func (l newParentLog) mayHaveMissedCascades(table *Table, parentVersions map[ddl.Name]schema.TableVersion) bool {
	return slices.ContainsFunc(table.Version.NewParents, func(parent ddl.Name) bool {
		version, isDescribed := parentVersions[parent]
		return !isDescribed || l[table].reachesVersion(&version)
	})
}

// HasNewParents reports whether RecordRowChange must be called for updates and deletes.
func (t *Tracker) HasNewParents() bool { return len(t.output.newParents) > 0 }

// RecordRowChange records that rows of the table name were updated or deleted.
func (t *Tracker) RecordRowChange(name ddl.Name) {
	t.output.newParents.recordTable(t.NormalizeCase(name))
}
