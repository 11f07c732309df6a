package schematracker

import (
	"slices"
	"time"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

const (
	sentinelsPerTable = 2
	// maxRecordedKeys bounds the keys that a streamActivity records for one table.
	maxRecordedKeys = 10_000
)

// tableMonitor is the part of a table's polling state that is not stored.
type tableMonitor struct {
	// activity starts with the table's latest poll, and previousActivity with the poll before it.
	activity, previousActivity streamActivity
	// needsBaseline delays the table's scan until its next poll, so that any later change is detected.
	needsBaseline bool
	// needsCandidates is set once the stream has added or removed a sentinel.
	needsCandidates bool
	// isSuspect is set if the latest poll found a difference, which the next one must confirm.
	isSuspect bool
	// insertCount counts the inserted rows that have become sentinels since the latest poll. Each is a write to the target.
	insertCount int
	// lastKey is the key at the end of the index, and polledAt the source's time, at the latest complete poll.
	lastKey  string
	polledAt int64
	// baselineAt is when a poll last set the identity with nothing to compare, and confirmedAt when
	// the latest poll that found no difference started. They are on the daemon's clock.
	baselineAt, confirmedAt time.Time
	// isDirty is set while the identity is not yet emitted, and isRemoved once the table has left its space.
	isDirty, isRemoved bool
}

// streamActivity is what the stream has passed for one table since a poll started.
type streamActivity struct {
	hasDDL, hasRows, hasDeletes bool
	// hasUnknownKeys is set if any row may have changed.
	hasUnknownKeys bool
	// keys has the changed sentinels, or with recordsAllKeys all changed rows.
	keys           map[string]bool
	recordsAllKeys bool
}

func (a *streamActivity) addKey(key []byte) {
	switch {
	case len(a.keys) >= maxRecordedKeys:
		a.hasUnknownKeys = true
	case a.keys == nil:
		a.keys = map[string]bool{string(key): true}
	default:
		a.keys[string(key)] = true
	}
}

// mayHaveChanged reports whether the stream may have changed the row with key, which a poll found in state.
func (a *streamActivity) mayHaveChanged(key string, state change.RowState) bool {
	switch {
	case a.hasUnknownKeys:
		return true
	case key != change.AnyRow:
		return a.keys[key]
	case state.Exists:
		return a.hasDeletes
	default:
		return a.hasRows
	}
}

// insertedRow is a row of the open transaction, which becomes a sentinel at the commit.
type insertedRow struct {
	table *Table
	key   string
}

// RecordRows updates the sentinels for a row event of the table, which was decoded to changes.
//
// Invariant: a sentinel is removed before the checkpoint passes an event that may delete its row.
// Counter-example: a queue's only row is deleted, and the next poll reports a TRUNCATE.
// Test: TestLoggedChangesCostNoScan.
func (t *Table) RecordRows(action rowcodec.Action, changes []change.Change) {
	activity := &t.monitor.activity
	activity.hasRows = true
	activity.hasDeletes = activity.hasDeletes || action == rowcodec.Deleted
	if t.Identity.Statistics != nil {
		t.Identity.Statistics = nil
		t.markIdentityDirty()
	}
	if index := t.findSentinel(nil); index >= 0 && activity.mayHaveChanged(change.AnyRow, t.Identity.Sentinels[index].RowState) {
		t.removeSentinel(index)
	}
	for i := range changes {
		t.recordChange(action, &changes[i])
	}
}

func (t *Table) recordChange(action rowcodec.Action, rowChange *change.Change) {
	switch {
	case !rowChange.Kind.IsSingleRow():
		t.removeSentinels()
		return
	case len(rowChange.Key) == 0:
		return
	}
	index := t.findSentinel(rowChange.Key)
	if index >= 0 || t.monitor.activity.recordsAllKeys {
		t.monitor.activity.addKey(rowChange.Key)
	}
	output := t.space.output
	if action != rowcodec.Inserted && len(output.insertedRows) > 0 {
		output.insertedRows = slices.DeleteFunc(output.insertedRows, func(row insertedRow) bool { return row.table == t && row.key == string(rowChange.Key) })
	}
	switch {
	case index >= 0:
		t.updateSentinel(index, action, rowChange.Kind)
	case action == rowcodec.Inserted && rowChange.Kind == change.Insert && len(t.Identity.Sentinels)+t.monitor.insertCount < sentinelsPerTable:
		t.monitor.insertCount++
		output.insertedRows = append(output.insertedRows, insertedRow{table: t, key: string(rowChange.Key)})
	}
}

func (t *Table) updateSentinel(index int, action rowcodec.Action, kind change.Kind) {
	sentinel := t.Identity.Sentinels[index]
	switch {
	case sentinel.IsReinserted:
		return
	case action == rowcodec.Inserted:
		sentinel.IsReinserted = true
	case kind == change.Update || kind == change.Patch:
		sentinel.Digest = ""
	default:
		t.removeSentinel(index)
		return
	}
	if sentinel != t.Identity.Sentinels[index] {
		t.setSentinels(slices.Replace(slices.Clone(t.Identity.Sentinels), index, index+1, sentinel))
	}
}

// RecordAncestorRows is RecordRows for a row event of an ancestor, whose cascades are not logged.
func (t *Table) RecordAncestorRows(action rowcodec.Action, changes []change.Change) {
	if action == rowcodec.Deleted || len(changes) > 0 {
		t.removeSentinels()
	}
}

// CommitInsertedRows makes sentinels of the rows that RecordRows selected in the transaction that has committed.
func (t *Tracker) CommitInsertedRows() {
	for _, row := range t.output.insertedRows {
		table := row.table
		if table.findSentinel([]byte(row.key)) < 0 {
			table.monitor.activity.addKey([]byte(row.key))
			table.monitor.needsCandidates = true
			table.setSentinels(slices.Concat(table.Identity.Sentinels, []change.Sentinel{{Key: row.key, Exists: true}}))
		}
	}
	t.DiscardInsertedRows()
}

// DiscardInsertedRows must be called if the open transaction's rows may not commit.
func (t *Tracker) DiscardInsertedRows() { t.output.insertedRows = nil }

func (t *Table) findSentinel(key []byte) int {
	for i := range t.Identity.Sentinels {
		if t.Identity.Sentinels[i].Key == string(key) {
			return i
		}
	}
	return -1
}

func (t *Table) setSentinels(sentinels []change.Sentinel) {
	if !slices.Equal(sentinels, t.Identity.Sentinels) {
		t.Identity.Sentinels = sentinels
		t.markIdentityDirty()
	}
}

func (t *Table) removeSentinel(index int) {
	t.monitor.needsCandidates = true
	t.setSentinels(slices.Delete(slices.Clone(t.Identity.Sentinels), index, index+1))
}

// removeSentinels records that any row of the table may have changed.
func (t *Table) removeSentinels() {
	t.monitor.activity.hasUnknownKeys = true
	t.setSentinels(nil)
	output := t.space.output
	output.insertedRows = slices.DeleteFunc(output.insertedRows, func(row insertedRow) bool { return row.table == t })
}

// removeInvalidatedSentinels removes the sentinels of the tables whose rows effect invalidates.
func (s *spaceTables) removeInvalidatedSentinels(effect change.Effect) {
	invalidation, isInvalidation := effect.(change.RowsInvalidated)
	if !isInvalidation || !invalidation.IsWholeSpace && invalidation.OrphanTables == nil {
		return
	}
	for _, table := range s.tables {
		isListed := slices.ContainsFunc(invalidation.OrphanTables, func(ref change.TableRef) bool { return ref.ID == table.ID })
		if invalidation.IsWholeSpace || isListed {
			table.removeSentinels()
		}
	}
}

// recordDDL makes each table that changes may affect accept a new identity. endTime is when the statement ended.
func (t *Tracker) recordDDL(changes []ddl.SchemaChange, endTime int64) {
	if len(changes) == 0 {
		return
	}
	if t.poll != nil {
		t.poll.ddl.recordChanges(changes)
	}
	for _, space := range t.spaces {
		for _, table := range space.tables {
			for i := range changes {
				table.recordDDL(&changes[i], endTime)
			}
		}
	}
}

func (t *Table) recordDDL(schemaChange *ddl.SchemaChange, endTime int64) {
	if t.Version != nil && t.Identity.AncestorDigest != "" {
		for i := range t.Version.Ancestors {
			if affectsTable(schemaChange, t.Version.Ancestors[i].Name) {
				t.Identity.AncestorDigest = ""
				t.markIdentityDirty()
			}
		}
	}
	isRedundantCreate := schemaChange.Kind == ddl.Create && t.Version != nil
	if isRedundantCreate || !affectsTable(schemaChange, t.Name) {
		return
	}
	t.monitor.activity.hasDDL = true
	t.monitor.isSuspect = false
	t.explainCreateTime(0, endTime)
	t.Identity.ColumnDigest = ""
	t.Identity.Statistics = nil
	if schemaChange.Kind != ddl.Alter {
		t.removeSentinels()
	} else if schemaChange.Clauses != nil {
		sentinels := slices.Clone(t.Identity.Sentinels)
		for i := range sentinels {
			sentinels[i].Digest = ""
		}
		t.setSentinels(sentinels)
	}
}

// explainCreateTime accepts a new CREATE_TIME in (after, until] at the next poll.
func (t *Table) explainCreateTime(after, until int64) {
	// File times and event times are rounded separately.
	const toleranceSeconds = 1
	if t.Identity.ExplainedUntil == 0 || after < t.Identity.ExplainedAfter {
		t.Identity.ExplainedAfter = after
	}
	t.Identity.ExplainedUntil = max(t.Identity.ExplainedUntil, until+toleranceSeconds)
	t.markIdentityDirty()
}

// RecordDowntime records that the source was down between two times. Before MySQL 8.0 and on MariaDB,
// CREATE_TIME is the ctime of a file, which a container's start-up changes when it sets the files' owner.
func (t *Tracker) RecordDowntime(stopTime, startTime int64) {
	for _, space := range t.spaces {
		for _, table := range space.tables {
			table.explainCreateTime(stopTime, startTime)
		}
	}
}

func (t *Table) markIdentityDirty() {
	if !t.monitor.isDirty && t.space.options.PollsIdentities {
		t.monitor.isDirty = true
		t.space.output.dirtyTables = append(t.space.output.dirtyTables, t)
	}
}

// emitIdentities emits the identities that have changed.
func (o *output) emitIdentities() {
	for _, table := range o.dirtyTables {
		table.monitor.isDirty = false
		if !table.monitor.isRemoved {
			o.effects = append(o.effects, change.IdentityUpdated{Space: table.space.Space, ID: table.ID, Identity: table.Identity})
		}
	}
	o.dirtyTables = nil
}
