package schematracker

import (
	"cmp"
	"slices"

	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Statements collects what the statements of one transaction do. It is applied at the end of
// the transaction, in the batch that advances the checkpoint, because DDL must not be applied twice.
type Statements struct {
	// GapReason says why tables may have changed without DDL events.
	GapReason     string
	schemaChanges []ddl.SchemaChange
	// writes has the tables whose rows may have changed without row events, and writeCause says why.
	writes     writeScope
	writeCause string
	// optimizations has an Alter for each table that OPTIMIZE TABLE has rebuilt.
	optimizations []ddl.SchemaChange
	// endTime is when the last statement ended, in Unix seconds on the source's clock.
	endTime int64
}

// IsEmpty reports whether applying the statements would do nothing.
func (s *Statements) IsEmpty() bool {
	return s.schemaChanges == nil && s.optimizations == nil && s.writes.isEmpty() && s.GapReason == ""
}

// ApplyStatements applies the statements of a transaction that has ended.
func (t *Tracker) ApplyStatements(statements *Statements) {
	t.recordDDL(slices.Concat(statements.schemaChanges, statements.optimizations), statements.endTime)
	if !statements.writes.isEmpty() {
		t.applyWrites(statements.writes, statements.writeCause)
	}
	if statements.GapReason != "" {
		t.InvalidateAllSchemas(statements.GapReason)
	}
	if statements.schemaChanges != nil {
		t.ApplyDDL(statements.schemaChanges)
	}
}

// TakeWrites removes the writes from statements, and returns the spaces that they can have reached.
func (t *Tracker) TakeWrites(statements *Statements) []*mapping.Space {
	var spaces []*mapping.Space
	if !statements.writes.isEmpty() {
		for _, space := range t.spaces {
			if statements.writes.reachesSpace(space) {
				spaces = append(spaces, space.Space)
			}
		}
	}
	statements.writes = writeScope{}
	return spaces
}

// AddStatement parses the text of a statement in the transaction that starts at position, and adds
// what it does to statements. An error is one of the StatementCatalog.
func (t *Tracker) AddStatement(statements *Statements, text string, query *binlog.Query, position change.Position) error {
	statements.endTime = query.EndTime
	for _, name := range ddl.ListOptimizedTables(text, query.Database, query.Mode) {
		statements.optimizations = append(statements.optimizations, ddl.SchemaChange{Kind: ddl.Alter, Table: t.NormalizeCase(name)})
	}
	changes := ddl.Parse(text, query.Database, query.Mode)
	for i := range changes {
		changes[i].MapNames(t.options.Names.NormalizeCase)
	}
	isOnlyWrite := len(changes) == 1 && changes[0].Kind == ddl.Write
	if query.IsTruncated && !isOnlyWrite {
		statements.GapReason = "the binlog has a statement that is too long to parse"
		return nil
	}
	if !isOnlyWrite && t.writeAnalyzer.applyDDL(changes, position) {
		statements.writes.isUnbounded = true
		statements.writeCause = "a write that was logged as a statement may have used a view"
	}
	for _, parsed := range changes {
		switch parsed.Kind {
		case ddl.DropView:
		case ddl.Write:
			parsed.Write.MayWriteAnyTable = parsed.Write.MayWriteAnyTable || query.IsTruncated
			if err := t.addWrite(statements, parsed.Write, query, position); err != nil {
				return err
			}
		default:
			statements.schemaChanges = append(statements.schemaChanges, downgradeIfUncertain(parsed, query)...)
		}
	}
	return nil
}

// downgradeIfUncertain covers DDL that failed partway, or that may have meant a temporary table.
func downgradeIfUncertain(parsed ddl.SchemaChange, query *binlog.Query) []ddl.SchemaChange {
	// The DROP of a temporary table is logged as such.
	mayBeTemporary := query.MayUseTemporaryTable && parsed.Kind != ddl.Drop && parsed.Kind != ddl.DropDatabase
	switch {
	case parsed.Kind == ddl.Unknown, !query.HasFailed && !mayBeTemporary:
		return []ddl.SchemaChange{parsed}
	case parsed.Kind == ddl.DropDatabase:
		return []ddl.SchemaChange{{Kind: ddl.Unknown, Identifiers: []string{parsed.Table.Database}}}
	case parsed.Kind == ddl.Rename:
		return []ddl.SchemaChange{{Kind: ddl.UnsupportedAlter, Table: parsed.Table}, {Kind: ddl.UnsupportedAlter, Table: parsed.Other}}
	default:
		return []ddl.SchemaChange{{Kind: ddl.UnsupportedAlter, Table: parsed.Table}}
	}
}

// addWrite adds the tables that write can have changed: its targets, or, if it may have executed a
// trigger, a view or a stored function, every table in the databases that it accessed.
func (t *Tracker) addWrite(statements *Statements, write ddl.StatementWrite, query *binlog.Query, position change.Position) error {
	var targets writeScope
	for _, name := range write.Targets {
		targets.addName(name)
	}
	scope := writeScope{isUnbounded: query.AccessedDatabases == nil}
	for _, database := range query.AccessedDatabases {
		scope.addName(t.options.Names.NormalizeCase(ddl.Name{Database: database}))
	}
	scope.addScope(targets)

	cause := "a write was logged as a statement"
	if len(write.Targets) > 0 {
		cause = "a write to " + schema.FormatName(write.Targets[0]) + " was logged as a statement"
	}
	if slices.ContainsFunc(t.spaces, scope.reachesSpace) {
		indirection, err := t.writeAnalyzer.findIndirectWrite(write, query, position)
		switch {
		case err != nil:
			return err
		case indirection == "":
			scope = targets
		case !slices.ContainsFunc(t.spaces, targets.reachesSpace):
			cause += "; " + indirection
		}
	}
	statements.writes.addScope(scope)
	if slices.ContainsFunc(t.spaces, scope.reachesSpace) {
		statements.writeCause = cmp.Or(statements.writeCause, cause)
	}
	return nil
}

// applyWrites schedules a resync of the tables that scope reaches.
func (t *Tracker) applyWrites(scope writeScope, cause string) {
	t.output.newParents.recordWrites(scope)
	for _, space := range t.spaces {
		invalidation := change.RowsInvalidated{Space: space.Space, Cause: cause, IsRecurring: true}
		for _, table := range slices.Clone(space.tables) {
			switch {
			case !scope.reachesTable(table):
			case table.IsShadow:
				// It may no longer be empty.
				space.removeTable(table)
			default:
				invalidation.CopyTableIDs = append(invalidation.CopyTableIDs, table.ID)
				invalidation.OrphanTables = append(invalidation.OrphanTables, table.TableRef)
			}
		}
		if invalidation.CopyTableIDs != nil {
			invalidation.IsWholeSpace = len(invalidation.CopyTableIDs) == len(space.tables)
			space.emit(invalidation)
		}
	}
}
