// Package schematracker knows each mapped table's version at the binlog position. It turns DDL
// and discovery results into table versions and invalidations, which it returns as effects. It does no I/O.
package schematracker

import (
	"slices"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// NameRules compares table names as the source does.
type NameRules interface {
	NormalizeCase(name ddl.Name) ddl.Name
	Matches(pattern schema.Pattern, name ddl.Name) bool
}

// Options are the facts about the source that a Tracker needs.
type Options struct {
	Config   *config.Config
	Names    NameRules
	Metadata *value.ServerMetadata
	Catalog  StatementCatalog
	// IsCrashSafe is set if the source's tables and binlog agree after a crash.
	IsCrashSafe bool
	// PollsIdentities is set if polls are applied. A table's scan then waits for its first one.
	PollsIdentities bool
}

// Tracker tracks the tables of all spaces. It is not safe for concurrent use.
type Tracker struct {
	options       *Options
	spaces        []*spaceTables
	output        *output
	writeAnalyzer *writeAnalyzer
	// poll has been started, and is not yet applied.
	poll *Poll
}

// output collects the results of all spaces.
type output struct {
	effects []change.Effect
	// generation increases whenever a table is added, removed or given another version.
	generation uint64
	newParents newParentLog
	// dirtyTables have identities that are not yet emitted.
	dirtyTables  []*Table
	insertedRows []insertedRow
}

// New returns a tracker that knows no table yet. Each space's Index is its index in spaces.
func New(options Options, spaces []*mapping.Space) *Tracker {
	t := &Tracker{options: &options, output: &output{newParents: newParentLog{}}, writeAnalyzer: newWriteAnalyzer(&options)}
	for _, space := range spaces {
		t.spaces = append(t.spaces, &spaceTables{Space: space, options: t.options, output: t.output})
	}
	return t
}

// TakeEffects returns the effects since the previous call, in order.
func (t *Tracker) TakeEffects() []change.Effect {
	t.output.emitIdentities()
	effects := t.output.effects
	t.output.effects = nil
	return effects
}

// GetGeneration returns a number that changes whenever FindTables may return other tables.
func (t *Tracker) GetGeneration() uint64 { return t.output.generation }

// FindTables is called for a row event of the table name. It returns the tables that the event
// is decoded for: that table itself, and those to which its foreign key actions cascade.
func (t *Tracker) FindTables(name ddl.Name) []*Table {
	var found []*Table
	for _, space := range t.spaces {
		for _, tableMapping := range space.Mappings {
			space.addIfMatching(tableMapping, name)
		}
		for _, table := range slices.Clone(space.tables) {
			switch {
			case !table.dependsOn(name):
			case table.IsShadow:
				// It is no longer empty.
				space.removeTable(table)
			default:
				found = append(found, table)
			}
		}
	}
	return found
}

// NormalizeCase spells name as the source compares it.
func (t *Tracker) NormalizeCase(name ddl.Name) ddl.Name { return t.options.Names.NormalizeCase(name) }

// IsCurrent reports whether bound is the version with which its table's events are decoded now.
func (t *Tracker) IsCurrent(bound *mapping.BoundTable) bool {
	return slices.ContainsFunc(t.spaces[bound.Mapping.Space.Index].tables, func(table *Table) bool { return table.Bound == bound })
}

// RemoveShadowTables removes the tables that are known to be empty, after a write to unknown tables.
func (t *Tracker) RemoveShadowTables() {
	for _, space := range t.spaces {
		space.removeShadowTables()
	}
}

// InvalidateAllSchemas records that any table may have changed in any way.
func (t *Tracker) InvalidateAllSchemas(cause string) {
	for _, space := range t.spaces {
		space.emit(change.RowsInvalidated{Space: space.Space, Cause: cause, IsWholeSpace: true})
		space.scheduleDiscovery(cause)
		for _, table := range slices.Clone(space.tables) {
			space.invalidateSchema(table, cause)
		}
	}
}

// HandleSourceRestart invalidates the tables that a restart of the source changes without logging it.
func (t *Tracker) HandleSourceRestart(hasCrashed bool) {
	cause := "the source restarted"
	if hasCrashed {
		cause = "the source crashed, and its binlog and tables may differ"
	}
	for _, space := range t.spaces {
		for _, table := range space.tables {
			if table.Bound == nil || table.IsShadow {
				continue
			}
			definition := &table.Bound.Version.Table
			isDurable := definition.IsTransactional() && t.options.IsCrashSafe
			if definition.IsVolatile() || hasCrashed && !isDurable {
				space.invalidateRows(table, cause)
			}
		}
	}
}
