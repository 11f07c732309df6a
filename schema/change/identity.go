package change

import (
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// TableIdentity is what a poll of the source is expected to show for a table, unless something
// changed the table with no binlog event. It is stored. The zero value of a field means unknown.
type TableIdentity struct {
	// Server is the identity and the version of the server that was polled.
	Server string `msgpack:"Server,omitempty"`
	// CreateTime is CREATE_TIME of information_schema.TABLES. All times are Unix seconds on the source's clock.
	CreateTime int64 `msgpack:"CreateTime,omitempty"`
	// Logged DDL or a restart explains another CreateTime in (ExplainedAfter, ExplainedUntil].
	ExplainedAfter int64 `msgpack:"ExplainedAfter,omitempty"`
	ExplainedUntil int64 `msgpack:"ExplainedUntil,omitempty"`
	// ColumnDigest covers the table's column definitions, and AncestorDigest those of its ancestors with their create times.
	ColumnDigest   string `msgpack:"ColumnDigest,omitempty"`
	AncestorDigest string `msgpack:"AncestorDigest,omitempty"`
	// Sentinels is never modified in place, so a copy of the identity is independent.
	Sentinels []Sentinel `msgpack:"Sentinels,omitempty"`
	// UnloggedChangeTime is when a poll last found a change that the binlog lacks.
	UnloggedChangeTime int64 `msgpack:"UnloggedChangeTime,omitempty"`
	// Statistics are polled for a while after UnloggedChangeTime. A row event resets them.
	Statistics *schema.TableStatistics `msgpack:"Statistics,omitempty"`
}

// Sentinel is a row whose state at the binlog position is known. A TRUNCATE changes nothing in
// the catalog that SELECT may read, so only rows can show it.
type Sentinel struct {
	// Key is the row's key in the space, or AnyRow.
	Key string `msgpack:"Key,omitempty"`
	RowState
	// IsReinserted is set once the binlog has inserted the row, which it had not deleted.
	IsReinserted bool `msgpack:"IsReinserted,omitempty"`
}

// AnyRow is the key of a sentinel that only says whether the table is empty.
const AnyRow = ""

// RowState is the result of looking up one key.
type RowState struct {
	Exists bool `msgpack:"Exists,omitempty"`
	// Digest covers the row's mapped columns. It is "" if they are unknown.
	Digest string `msgpack:"Digest,omitempty"`
}

// IdentityUpdated reports a new identity of a table whose version is unchanged.
type IdentityUpdated struct {
	Space    *mapping.Space
	ID       uint32
	Identity TableIdentity
}
