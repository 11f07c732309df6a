package schematracker

import (
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
)

// writeScope is a set of tables whose rows may have changed. Its zero value is empty.
type writeScope struct {
	// names has tables, and whole databases as names with no Table.
	names       map[ddl.Name]bool
	isUnbounded bool
}

func (s *writeScope) isEmpty() bool { return !s.isUnbounded && len(s.names) == 0 }

func (s *writeScope) addName(name ddl.Name) {
	if s.names == nil {
		s.names = map[ddl.Name]bool{}
	}
	s.names[name] = true
}

func (s *writeScope) addScope(other writeScope) {
	s.isUnbounded = s.isUnbounded || other.isUnbounded
	for name := range other.names {
		s.addName(name)
	}
}

func (s *writeScope) containsTable(name ddl.Name) bool {
	return s.isUnbounded || s.names[name] || s.names[ddl.Name{Database: name.Database}]
}

// reachesVersion reports whether the scope contains the table of version, or one of its ancestors.
func (s *writeScope) reachesVersion(version *schema.TableVersion) bool {
	return slices.ContainsFunc(version.ListTables(), func(table *schema.Table) bool { return s.containsTable(table.Name) })
}

// reachesTable is false while the table's events are skipped, because its resync is already scheduled.
func (s *writeScope) reachesTable(table *Table) bool {
	return table.Bound != nil && s.reachesVersion(&table.Bound.Version)
}

func (s *writeScope) reachesSpace(space *spaceTables) bool {
	return slices.ContainsFunc(space.tables, s.reachesTable)
}
