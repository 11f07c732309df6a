package change

import (
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Effect is what a feed tells its pipelines besides row changes: one of the types in this file.
type Effect interface {
	// Translate returns a copy of the effect in the terms of t.
	Translate(t Translator) Effect
}

// TableRef identifies a source table of a space.
type TableRef struct {
	MappingIndex int `msgpack:"Source"`
	// ID stays with the table through renames and schema changes.
	ID   uint32   `msgpack:"ID"`
	Name ddl.Name `msgpack:"Name"`
}

// TableState is a source table of a space, as it is at a binlog position. It is stored.
type TableState struct {
	TableRef
	// IsShadow marks an empty, unmapped copy of a mapped table, which a RENAME may swap in.
	IsShadow bool `msgpack:"Spare"`
	// Version is nil until discovery has described the table.
	Version *schema.TableVersion `msgpack:"Layout"`
	// Identity is zero until the table has been polled. Format 1 lacks it.
	Identity TableIdentity `msgpack:"Identity,omitempty"`
	// Renames lists the columns that were renamed since the table last fitted its mapping, in order.
	Renames []ColumnRename `msgpack:"Renames,omitempty"`
}

// ColumnRename is the change of a column's name by an ALTER.
type ColumnRename struct {
	OldName string `msgpack:"OldName"`
	NewName string `msgpack:"NewName"`
}

// TableUpdated reports a new table, or a new state of a known one.
type TableUpdated struct {
	Space *mapping.Space
	State TableState
	// Bound is nil while the table's events are skipped.
	Bound *mapping.BoundTable
}

// TableRemoved reports that a table no longer feeds the space.
type TableRemoved struct {
	Space *mapping.Space
	ID    uint32
}

// DiscoveryUpdated reports whether all of a space's tables and their versions are known.
type DiscoveryUpdated struct {
	Space     *mapping.Space
	IsPending bool
	// SchemaError says why the tables do not fit the mapping, and WaitReason why they could not be read.
	SchemaError, WaitReason string
	// FailureCount counts the consecutive attempts that could not read them, apart from lock timeouts.
	FailureCount int
	// RecheckCount is the number of recheck requests that the feed has accepted for the space.
	RecheckCount uint64
}

// TablesDiscovered lists tables whose events are decoded from here on, and whose rows must be copied.
type TablesDiscovered struct {
	Space    *mapping.Space
	TableIDs []uint32
}

// RowsInvalidated reports that rows may have changed without row events.
type RowsInvalidated struct {
	Space *mapping.Space
	Cause string
	// CopyTableIDs are the tables that may have new or changed rows.
	CopyTableIDs []uint32
	// OrphanTables are the tables that may have lost rows.
	OrphanTables []TableRef
	// IsWholeSpace stands for every table in both lists.
	IsWholeSpace bool
	// MayLackRows is set when the source has rows that the space has under no key.
	MayLackRows bool
	// IsRecurring marks a cause that can occur at any rate.
	IsRecurring bool
	// NeedsGuard puts the scan under the deletion guard.
	NeedsGuard bool
}

// SpaceEmptied reports that the space's only table is empty.
type SpaceEmptied struct {
	Space *mapping.Space
	Cause string
}

// FragmentsInvalidated reports that the fragments sent so far differ from what their transaction committed.
type FragmentsInvalidated struct {
	Cause string
}

// XAPrepared lists what an XA transaction wrote. It is stored, because a restart sees the XA COMMIT but not the rows.
type XAPrepared struct {
	XID              string
	AffectsAllSpaces bool
	// Spaces are those in which any row may be affected.
	Spaces []*mapping.Space
	Keys   map[*mapping.Space][]string
}

// XAFinished reports an XA COMMIT or XA ROLLBACK.
type XAFinished struct {
	XID string
	// NeedsResync is set for a commit whose changes the feed had not buffered.
	NeedsResync bool
}

// XACleared makes every prepared transaction unknown, because events are missing from the binlog.
type XACleared struct{}
