package schematracker

import (
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// StoredTables is what a target holds about the tables of one space.
type StoredTables struct {
	Tables      []change.TableState
	LastTableID uint32
	// SchemaError is why the last discovery failed, if it did.
	SchemaError string
}

// BindResult is a stored version bound to its mapping, or the reason why that failed.
type BindResult struct {
	Bound *mapping.BoundTable
	Err   error
	// MayLackRows is set with an Err that means that the last scan may have skipped rows.
	MayLackRows bool
}

// RestoreTables resumes with the stored versions. results has an element for each of them, by table id.
// A non-empty recheckCause has discovery compare each version with the source's table.
func (t *Tracker) RestoreTables(space *mapping.Space, stored StoredTables, results map[uint32]BindResult, recheckCause string) {
	s := t.spaces[space.Index]
	s.lastTableID = stored.LastTableID
	s.discovery.schemaError = stored.SchemaError
	for _, state := range stored.Tables {
		table := &Table{TableState: state, space: s}
		s.tables = append(s.tables, table)
		switch result := results[state.ID]; {
		case state.Version == nil:
		case result.Err != nil:
			s.invalidateSchema(table, result.Err.Error())
			if result.MayLackRows {
				s.emit(change.RowsInvalidated{Space: space, Cause: result.Err.Error(), MayLackRows: true})
			}
		case result.Bound.Version.Signature != state.Version.Signature:
			s.invalidateSchema(table, "the time zone, sql_mode or server version that its values depend on has changed")
		case len(state.Version.NewParents) > 0:
			// The newParentLog is not stored.
			s.invalidateSchema(table, "a new foreign key may have cascaded to "+schema.FormatName(table.Name))
		default:
			table.Bound = result.Bound
			table.Version = &result.Bound.Version
			s.emitUpdate(table)
		}
	}
	// Format 1 stored joins that are now rejected. Discovery reports the error.
	if recheckCause == "" && s.validateTables(nil) != nil {
		recheckCause = "its join is being checked"
	}
	if recheckCause != "" {
		s.scheduleRecheck(recheckCause)
	}
}

// ResetTables discards the stored versions, and schedules discovery. Until it completes, events are
// decoded with the definitions in current, so that a space which is being served stays up to date.
// isPositionContinuous says that the stored versions describe the binlog position; a table whose
// columns differ from its stored version is then behind an ALTER, and its events are skipped.
func (t *Tracker) ResetTables(space *mapping.Space, stored StoredTables, current []*mapping.BoundTable, isPositionContinuous bool) {
	s := t.spaces[space.Index]
	s.lastTableID = stored.LastTableID
	for _, bound := range current {
		table := s.addTable(bound.Mapping.Index, bound.Version.Table.Name)
		if !isPositionContinuous || !isBehindAlter(stored.Tables, &bound.Version.Table) {
			// current was bound from the same version, so this cannot fail.
			table.Bound, _ = s.bindTable(table, bound.Version)
		}
		s.emitUpdate(table)
	}
	s.scheduleDiscovery("")
}

func isBehindAlter(stored []change.TableState, current *schema.Table) bool {
	return slices.ContainsFunc(stored, func(old change.TableState) bool {
		if old.Name != current.Name {
			return false
		}
		return old.Version == nil || !slices.Equal(old.Version.Table.ListColumnNames(), current.ListColumnNames())
	})
}
