package schematracker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	// maxMismatches is how many consecutive versions a table's events may fail to fit before the space is stale.
	maxMismatches = 3
	// maxConcurrentChanges bounds the DDL that a discovery records. Past it, the discovery is repeated.
	maxConcurrentChanges = 10_000
)

// Discovery is one reading of a space's tables from the source's catalog.
//
// Invariant: a version is used only from a position at which the stream has passed all DDL that the
// catalog reflected, and only if none of the DDL since StartDiscovery affected that table.
// Counter-example: two columns swap after the stream's position, and the rows before the swap
// are decoded with the current definition.
// Test: TestDiscoveryIgnoresTablesAffectedByConcurrentDDL.
type Discovery struct {
	Space *mapping.Space
	// Tracked has a map for each mapping, with its known tables. The value is true if the table need not be described.
	Tracked []map[ddl.Name]bool
	// NewParents are the tables to describe in Result.ParentVersions.
	NewParents []ddl.Name
	// Result is filled in by the reader of the catalog.
	Result DiscoveryResult

	// isConfirmation is set if the space had no discovery pending at the start.
	isConfirmation bool
	// changes is the DDL that the stream has passed since the start.
	changes []ddl.SchemaChange
}

// DiscoveryResult is what the catalog held.
type DiscoveryResult struct {
	// Tables are the described tables. Their IDs are ignored.
	Tables []*mapping.BoundTable
	// ParentVersions has the tables of Discovery.NewParents that exist.
	ParentVersions map[ddl.Name]schema.TableVersion
	// Missing lists tracked tables of wildcard mappings that do not exist.
	Missing []change.TableRef
	// SchemaError says why a table does not fit its mapping, and FailedTable which one, if that is known.
	SchemaError error
	FailedTable change.TableRef
	// ReadError is a failure that says nothing about the tables.
	ReadError error
	// IsLockTimeout is set if ReadError is a timeout on a table's lock.
	IsLockTimeout bool
}

// discoveryState is the progress of one space's discovery.
type discoveryState struct {
	isPending bool
	// isDue is set if the next attempt should start at once, not after the retry interval.
	isDue bool
	// isConfirmationDue is the same for the tables that need confirmation.
	isConfirmationDue bool
	running           *Discovery
	// schemaError and waitReason are the last attempt's failure.
	schemaError, waitReason string
	// failureCount is change.DiscoveryUpdated.FailureCount.
	failureCount int
	recheckCount uint64
	// isWaitingForPoll is set while only a poll keeps the discovery pending.
	isWaitingForPoll bool
}

// scheduleDiscovery keeps the space from being ready until its tables have been listed and described.
func (s *spaceTables) scheduleDiscovery(cause string) {
	s.discovery.isDue = true
	if s.discovery.isPending {
		return
	}
	s.discovery.isPending = true
	// A confirmation in progress does not describe what the pending discovery needs.
	s.discovery.running = nil
	s.emit(change.RowsInvalidated{Space: s.Space, Cause: cause})
	s.emitDiscoveryState()
}

// scheduleRecheck has discovery describe the tables with known versions too.
func (s *spaceTables) scheduleRecheck(cause string) {
	s.removeShadowTables()
	for _, table := range s.tables {
		table.needsRecheck = true
		table.mismatchCount = 0
	}
	// A discovery that has already read the catalog is too old.
	s.discovery.running = nil
	s.scheduleDiscovery(cause)
}

func (s *spaceTables) emitDiscoveryState() {
	d := &s.discovery
	s.emit(change.DiscoveryUpdated{
		Space: s.Space, IsPending: d.isPending, SchemaError: d.schemaError,
		WaitReason: d.waitReason, FailureCount: d.failureCount, RecheckCount: d.recheckCount,
	})
}

// AcceptRecheck compares every table of space with the catalog, to find DDL that was not logged.
func (t *Tracker) AcceptRecheck(space *mapping.Space, cause string) {
	s := t.spaces[space.Index]
	s.discovery.recheckCount++
	for _, table := range s.tables {
		// A requested resync repairs what they would show, under its own deletion guard.
		table.removeSentinels()
	}
	s.discovery.schemaError = ""
	s.scheduleRecheck(cause)
	s.emitDiscoveryState()
}

// ListUndiscoveredSpaces returns the spaces for which some row events are skipped.
func (t *Tracker) ListUndiscoveredSpaces() []*mapping.Space {
	var spaces []*mapping.Space
	for _, s := range t.spaces {
		if s.discovery.isPending {
			spaces = append(spaces, s.Space)
		}
	}
	return spaces
}

// StartDiscoveries calls StartDiscovery for every space.
func (t *Tracker) StartDiscoveries(isRetry bool) []*Discovery {
	var started []*Discovery
	for _, s := range t.spaces {
		if discovery := t.StartDiscovery(s.Space, isRetry); discovery != nil {
			started = append(started, discovery)
		}
	}
	return started
}

// StartDiscovery returns the discovery that space needs now, or nil.
// One that failed is repeated only with isRetry, or after DDL on the space's tables.
func (t *Tracker) StartDiscovery(space *mapping.Space, isRetry bool) *Discovery {
	s := t.spaces[space.Index]
	if s.discovery.running != nil || !s.isDiscoveryDue(isRetry) {
		return nil
	}
	discovery := &Discovery{Space: space, isConfirmation: !s.discovery.isPending}
	for range s.Mappings {
		discovery.Tracked = append(discovery.Tracked, map[ddl.Name]bool{})
	}
	for _, table := range s.tables {
		if !table.IsShadow {
			discovery.Tracked[table.MappingIndex][table.Name] = !table.needsDescription() && !table.needsConfirmation()
		}
		if s.hasNewParents(table) {
			discovery.NewParents = append(discovery.NewParents, table.Version.NewParents...)
		}
	}
	s.discovery.running = discovery
	s.discovery.isDue = false
	s.discovery.isConfirmationDue = false
	return discovery
}

func (s *spaceTables) isDiscoveryDue(isRetry bool) bool {
	if s.discovery.isPending {
		return s.discovery.isDue || isRetry && !s.discovery.isWaitingForPoll
	}
	return (s.discovery.isConfirmationDue || isRetry) && slices.ContainsFunc(s.tables, (*Table).needsConfirmation)
}

func (s *spaceTables) hasNewParents(table *Table) bool { return s.output.newParents[table] != nil }

func (t *Table) needsDescription() bool { return t.Version == nil || t.needsRecheck }

func (d *Discovery) recordChanges(changes []ddl.SchemaChange) {
	if d != nil && len(d.changes) <= maxConcurrentChanges {
		d.changes = append(d.changes, changes...)
	}
}

// isAffectedByDDL reports whether what the catalog said about the table name may be outdated.
func (d *Discovery) isAffectedByDDL(name ddl.Name) bool {
	return len(d.changes) > maxConcurrentChanges || slices.ContainsFunc(d.changes, func(c ddl.SchemaChange) bool { return affectsTable(&c, name) })
}

func (d *Discovery) isVersionAffectedByDDL(version *schema.TableVersion) bool {
	return slices.ContainsFunc(version.ListTables(), func(table *schema.Table) bool { return d.isAffectedByDDL(table.Name) })
}

// ApplyDiscovery uses the result of discovery. The stream must be between two transactions,
// and at or after the end of the binlog as it was when the catalog had been read.
func (t *Tracker) ApplyDiscovery(discovery *Discovery) {
	s := t.spaces[discovery.Space.Index]
	state := &s.discovery
	if state.running != discovery {
		return
	}
	state.running = nil
	if discovery.isConfirmation {
		s.applyConfirmation(discovery)
		return
	}
	if discovery.Result.ReadError == nil {
		state.failureCount = 0
	} else if !discovery.Result.IsLockTimeout {
		state.failureCount++
	}
	state.waitReason = ""
	state.isWaitingForPoll = false
	if err := discovery.Result.ReadError; err != nil {
		state.waitReason = err.Error()
	} else if err := s.applyResult(discovery); err != nil {
		state.schemaError = err.Error()
	} else {
		state.schemaError = ""
		state.isDue = state.isDue || s.hasMissingTable() || slices.ContainsFunc(s.tables, (*Table).needsDescription) ||
			slices.ContainsFunc(s.tables, s.hasNewParents)
		state.isPending = state.isDue
		s.delayDiscoveryForPoll()
	}
	s.emitDiscoveryState()
}

// applyResult returns an error if the space's tables do not fit its mappings.
func (s *spaceTables) applyResult(discovery *Discovery) error {
	result := &discovery.Result
	if result.SchemaError != nil {
		return s.applySchemaError(discovery)
	}
	var described []*mapping.BoundTable
	for _, bound := range result.Tables {
		table := s.findTable(bound.Mapping.Index, bound.Version.Table.Name)
		switch {
		case !discovery.isVersionAffectedByDDL(&bound.Version):
			described = append(described, bound)
		case table == nil:
			s.discovery.isDue = true
		}
	}
	for _, missing := range result.Missing {
		table := s.findTable(missing.MappingIndex, missing.Name)
		if table != nil && !discovery.isAffectedByDDL(missing.Name) {
			s.removeTable(table)
			s.emit(change.RowsInvalidated{Space: s.Space, Cause: schema.FormatName(table.Name) + " no longer exists", OrphanTables: []change.TableRef{table.TableRef}})
		}
	}
	if err := s.validateTables(described); err != nil {
		return err
	}
	return s.setDescribedVersions(described, result.ParentVersions)
}

func (s *spaceTables) applySchemaError(discovery *Discovery) error {
	failed, err := discovery.Result.FailedTable, discovery.Result.SchemaError
	if discovery.isAffectedByDDL(failed.Name) {
		s.discovery.isDue = true
		return nil
	}
	table := s.findTable(failed.MappingIndex, failed.Name)
	if table != nil {
		err = table.explainMissingColumn(err)
	}
	if table != nil && table.Version != nil {
		s.invalidateSchema(table, err.Error())
	}
	return err
}

// validateTables checks described together with the tables that keep their versions.
func (s *spaceTables) validateTables(described []*mapping.BoundTable) error {
	all := slices.Clone(described)
	for _, table := range s.tables {
		isReplaced := table.needsConfirmation() && slices.ContainsFunc(described, func(bound *mapping.BoundTable) bool {
			return bound.Mapping.Index == table.MappingIndex && bound.Version.Table.Name == table.Name
		})
		switch {
		case table.IsShadow, isReplaced:
		case !table.needsDescription():
			all = append(all, table.Bound)
		case table.mismatchCount >= maxMismatches:
			return fmt.Errorf("%w, although the table was described again; fix that, then run %s",
				table.lastMismatch, s.options.Config.FormatCommand("resync", s.GetVisibleName()))
		}
	}
	return mapping.CheckJoin(all)
}

func (s *spaceTables) setDescribedVersions(described []*mapping.BoundTable, parentVersions map[ddl.Name]schema.TableVersion) error {
	var discoveredIDs []uint32
	var firstError error
	for _, bound := range described {
		name := bound.Version.Table.Name
		table := s.findTable(bound.Mapping.Index, name)
		if table == nil {
			table = s.addTable(bound.Mapping.Index, name)
		}
		table.monitor.needsBaseline = table.monitor.needsBaseline || table.Version == nil || table.needsRecheck
		switch previous := table.Version; {
		case previous == nil:
			discoveredIDs = append(discoveredIDs, table.ID)
		case !isConfirmedBy(previous, bound):
			s.invalidateRows(table, schema.FormatName(name)+" is defined differently on the source")
		case s.output.newParents.mayHaveMissedCascades(table, parentVersions):
			s.invalidateRows(table, "a new foreign key may have cascaded to "+schema.FormatName(name))
		}
		table.needsRecheck = false
		firstError = cmp.Or(firstError, s.setVersion(table, bound.Version))
	}
	s.emit(change.TablesDiscovered{Space: s.Space, TableIDs: discoveredIDs})
	return firstError
}
