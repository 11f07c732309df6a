package schematracker

import (
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Table is a source table that feeds a space, as it is at the binlog position.
type Table struct {
	change.TableState
	// Bound is nil while the table's events are skipped. If it is set and Version is not,
	// it is the table's current definition, which is used until discovery confirms one.
	Bound *mapping.BoundTable

	space *spaceTables
	// needsRecheck is set while Version may differ from the source's table, by DDL that was not logged.
	needsRecheck bool
	// mismatchCount counts consecutive versions that the table's events did not fit, and lastMismatch says why.
	mismatchCount int
	lastMismatch  error
	monitor       tableMonitor
}

// dependsOn reports whether the table name is this table or one of its ancestors.
func (t *Table) dependsOn(name ddl.Name) bool {
	return t.Bound != nil && t.Bound.Version.ContainsTable(name)
}

// RecordMatch records that an event fits the table's version.
func (t *Table) RecordMatch() { t.mismatchCount = 0 }

// RecordMismatch records that an event does not fit the table's version, as after DDL that was not logged.
func (t *Table) RecordMismatch(err error) {
	t.mismatchCount++
	t.lastMismatch = err
	t.space.invalidateSchema(t, err.Error())
}

// spaceTables is the set of tables of one space. Each change to it emits an effect.
type spaceTables struct {
	*mapping.Space
	options *Options
	output  *output

	tables      []*Table
	lastTableID uint32
	discovery   discoveryState
	// untrackedNames are the tables that the latest poll listed for a wildcard, and that no event has created.
	untrackedNames map[change.TableRef]bool
}

func (s *spaceTables) emit(effect change.Effect) {
	s.removeInvalidatedSentinels(effect)
	s.output.effects = append(s.output.effects, effect)
}

func (s *spaceTables) findTable(mappingIndex int, name ddl.Name) *Table {
	for _, table := range s.tables {
		if table.MappingIndex == mappingIndex && table.Name == name {
			return table
		}
	}
	return nil
}

// hasMissingTable reports whether a mapping that names one table has none.
func (s *spaceTables) hasMissingTable() bool {
	return slices.ContainsFunc(s.Mappings, func(m *mapping.Mapping) bool {
		hasTable := slices.ContainsFunc(s.tables, func(table *Table) bool { return table.MappingIndex == m.Index && !table.IsShadow })
		return !m.HasWildcard() && !hasTable
	})
}

// addTable adds a table whose version is not known yet.
func (s *spaceTables) addTable(mappingIndex int, name ddl.Name) *Table {
	s.lastTableID++
	table := &Table{space: s}
	table.TableRef = change.TableRef{MappingIndex: mappingIndex, ID: s.lastTableID, Name: name}
	s.tables = append(s.tables, table)
	return table
}

// addIfMatching adds the table name and schedules its discovery, if it is new to tableMapping. It returns the added table.
func (s *spaceTables) addIfMatching(tableMapping *mapping.Mapping, name ddl.Name) *Table {
	if !s.options.Names.Matches(tableMapping.Pattern, name) || s.findTable(tableMapping.Index, name) != nil {
		return nil
	}
	table := s.addTable(tableMapping.Index, name)
	s.emitUpdate(table)
	s.scheduleDiscovery("table " + schema.FormatName(name) + " has appeared")
	return table
}

func (s *spaceTables) emitUpdate(table *Table) {
	s.output.generation++
	s.emit(change.TableUpdated{Space: s.Space, State: table.TableState, Bound: table.Bound})
	s.output.newParents.updateTable(table)
	s.discovery.isConfirmationDue = s.discovery.isConfirmationDue || table.needsConfirmation()
}

func (s *spaceTables) removeTable(table *Table) {
	s.tables = slices.DeleteFunc(s.tables, func(other *Table) bool { return other == table })
	table.monitor.isRemoved = true
	s.output.generation++
	delete(s.output.newParents, table)
	s.emit(change.TableRemoved{Space: s.Space, ID: table.ID})
}

func (s *spaceTables) removeShadowTables() {
	for _, table := range slices.Clone(s.tables) {
		if table.IsShadow {
			s.removeTable(table)
		}
	}
}

func (s *spaceTables) bindTable(table *Table, version schema.TableVersion) (*mapping.BoundTable, error) {
	return s.Mappings[table.MappingIndex].BindTable(table.ID, version, s.options.Metadata)
}

// setVersion gives table a version that is valid at the binlog position.
func (s *spaceTables) setVersion(table *Table, version schema.TableVersion) error {
	bound, err := s.bindTable(table, version)
	if err != nil {
		return err
	}
	table.Renames = nil
	table.Bound = bound
	table.Version = &bound.Version
	table.Name = version.Table.Name
	s.emitUpdate(table)
	return nil
}

// invalidateRows schedules a resync of one table.
func (s *spaceTables) invalidateRows(table *Table, cause string) {
	s.emit(change.RowsInvalidated{Space: s.Space, Cause: cause, CopyTableIDs: []uint32{table.ID}, OrphanTables: []change.TableRef{table.TableRef}})
}

// invalidateSchema skips the table's events until discovery has described it again, and schedules its resync.
func (s *spaceTables) invalidateSchema(table *Table, cause string) {
	if table.IsShadow {
		s.removeTable(table)
		return
	}
	// A table that is already undiscovered has its resync scheduled.
	if table.Bound != nil || table.Version != nil {
		table.Bound = nil
		table.Version = nil
		s.emitUpdate(table)
		s.invalidateRows(table, cause)
	}
	s.scheduleDiscovery(cause)
}
