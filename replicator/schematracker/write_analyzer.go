package schematracker

import (
	"slices"

	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
)

// systemDatabase is the database in which the source allows no triggers.
const systemDatabase = "mysql"

// maxCacheEntries bounds each cache of a writeAnalyzer.
const maxCacheEntries = 10_000

// StatementCatalog answers, for the source as it is now, what a statement's text does not show.
type StatementCatalog interface {
	// GetTableType also returns a position after all the DDL that the answer reflects.
	GetTableType(name ddl.Name) (tableType ddl.TableType, highWatermark change.Position, err error)
	IsBuiltIn(call ddl.Call) (bool, error)
	// GetTriggerFreeRange returns nil if the source cannot show that it has executed no trigger.
	GetTriggerFreeRange() (*TriggerFreeRange, error)
}

// TriggerFreeRange is a part of the binlog in which no statement executed a trigger.
type TriggerFreeRange struct {
	// StartTime is in seconds on the source's clock.
	StartTime int64
	End       change.Position
}

// writeAnalyzer proves that a statement changed only the tables that it names as its targets.
type writeAnalyzer struct {
	options      *Options
	tableTypes   map[ddl.Name]tableTypeAnswer
	builtInCalls map[ddl.Call]bool
	// triggerFreeRange is the last answer, and mayHaveTriggers is set once that was nil.
	triggerFreeRange TriggerFreeRange
	mayHaveTriggers  bool
}

type tableTypeAnswer struct {
	tableType     ddl.TableType
	highWatermark change.Position
	// isOutdated is set once the stream has passed any DDL after the answer was read.
	isOutdated bool
}

func newWriteAnalyzer(options *Options) *writeAnalyzer {
	return &writeAnalyzer{options: options, tableTypes: map[ddl.Name]tableTypeAnswer{}, builtInCalls: map[ddl.Call]bool{}}
}

// findIndirectWrite returns how write, in the transaction that starts at position, may have changed
// tables other than its targets. It returns "" if it cannot have.
func (a *writeAnalyzer) findIndirectWrite(write ddl.StatementWrite, query *binlog.Query, position change.Position) (string, error) {
	if write.MayWriteAnyTable {
		return "it may call a stored function", nil
	}
	for _, name := range write.Targets {
		mayHaveTriggers, err := a.mayExecuteTriggers(name, query, position)
		if err != nil || mayHaveTriggers {
			return "if " + schema.FormatName(name) + " has no triggers, list it in mysql.ignore_statements", err
		}
	}
	for _, name := range slices.Concat(write.Targets, write.Sources) {
		mayBeView, err := a.mayBeView(name)
		if err != nil || mayBeView {
			return schema.FormatName(name) + " may be a view", err
		}
	}
	for _, call := range write.Calls {
		isBuiltIn, err := a.isBuiltIn(call)
		if err != nil || !isBuiltIn {
			return "it calls the stored function " + call.Name, err
		}
	}
	return "", nil
}

func (a *writeAnalyzer) isIgnored(name ddl.Name) bool {
	return slices.ContainsFunc(a.options.Config.MySQL.IgnoreStatements, func(pattern schema.Pattern) bool {
		return a.options.Names.Matches(pattern, name)
	})
}

func (a *writeAnalyzer) mayExecuteTriggers(name ddl.Name, query *binlog.Query, position change.Position) (bool, error) {
	if name.Database == systemDatabase || a.isIgnored(name) {
		return false, nil
	}
	if !a.mayHaveTriggers && position.IsAtOrAfter(a.triggerFreeRange.End) {
		answer, err := a.options.Catalog.GetTriggerFreeRange()
		if err != nil {
			return true, err
		}
		a.mayHaveTriggers = answer == nil
		if answer != nil {
			a.triggerFreeRange = *answer
		}
	}
	return a.mayHaveTriggers || int64(query.Time) < a.triggerFreeRange.StartTime, nil
}

// mayBeView returns false for an ignored table that the account may not read.
func (a *writeAnalyzer) mayBeView(name ddl.Name) (bool, error) {
	if name.Database == systemDatabase {
		return false, nil
	}
	answer, isCached := a.tableTypes[name]
	if !isCached || answer.isOutdated {
		tableType, highWatermark, err := a.options.Catalog.GetTableType(name)
		if err != nil {
			return true, err
		}
		if len(a.tableTypes) >= maxCacheEntries {
			clear(a.tableTypes)
		}
		answer = tableTypeAnswer{tableType: tableType, highWatermark: highWatermark}
		a.tableTypes[name] = answer
	}
	return answer.tableType == ddl.IndirectTable || answer.tableType == ddl.InvisibleTable && !a.isIgnored(name), nil
}

func (a *writeAnalyzer) isBuiltIn(call ddl.Call) (bool, error) {
	isBuiltIn, isCached := a.builtInCalls[call]
	if isCached {
		return isBuiltIn, nil
	}
	isBuiltIn, err := a.options.Catalog.IsBuiltIn(call)
	if err != nil {
		return false, err
	}
	if len(a.builtInCalls) >= maxCacheEntries {
		clear(a.builtInCalls)
	}
	a.builtInCalls[call] = isBuiltIn
	return isBuiltIn, nil
}

// applyDDL expires the table types for a statement with changes, in the transaction that starts at
// position. It reports whether the statement shows that an earlier answer may have been wrong.
//
// The catalog describes the present. If a name was a view when a write used it, and is none now,
// the DDL that removed the view lies between that write and the answer's high watermark.
func (a *writeAnalyzer) applyDDL(changes []ddl.SchemaChange, position change.Position) (mayHaveMissedView bool) {
	for name, answer := range a.tableTypes {
		if position.IsAtOrAfter(answer.highWatermark) {
			delete(a.tableTypes, name)
			continue
		}
		answer.isOutdated = true
		a.tableTypes[name] = answer
		mayRemoveView := slices.ContainsFunc(changes, func(c ddl.SchemaChange) bool {
			return slices.Contains([]ddl.Kind{ddl.DropView, ddl.DropDatabase, ddl.Rename, ddl.Unknown}, c.Kind) && affectsTable(&c, name)
		})
		mayHaveMissedView = mayHaveMissedView || mayRemoveView && answer.tableType != ddl.IndirectTable
	}
	return mayHaveMissedView
}
