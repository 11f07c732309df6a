// Package binlog reads the source's replication stream. It verifies and decompresses events, and
// reports where and how each transaction ends.
package binlog

import (
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
)

// Kind is the class of an Event.
type Kind uint8

// The kinds of Event.
const (
	// Rows carries Table and Rows.
	Rows Kind = iota
	// Statement carries DDL or a statement-format write.
	Statement
	// Savepoint and RollbackTo carry the savepoint's name in Text.
	Savepoint
	RollbackTo
	// Gap means that changes are missing from the stream; Text has the reason.
	Gap
	// Restart means that the source restarted after a shutdown, and Crash that it restarted without one.
	// They carry the time of the start in End.Time.
	Restart
	Crash
	Commit
	Rollback
	// Prepare, CommitXA and RollbackXA carry the xid in Text.
	Prepare
	CommitXA
	RollbackXA
	// Progress only moves the position.
	Progress
)

// IsBoundary reports whether an event of this kind ends a transaction or lies between two. Only
// those have an End.
func (k Kind) IsBoundary() bool {
	switch k {
	case Commit, Rollback, Prepare, CommitXA, RollbackXA, Progress:
		return true
	default:
		return false
	}
}

// Event is one step of the stream. Its bytes are valid while its handler runs.
type Event struct {
	Kind Kind
	// NoForeignKeyChecks is set on rows written with foreign_key_checks off, which cascade nowhere.
	NoForeignKeyChecks bool
	// LogsCascades is set on rows whose cascades have row events of their own. MySQL 9.6 logs those,
	// except for the rows that it replicates from an older version.
	LogsCascades bool
	Table        *Table
	Rows         rowcodec.Rows
	Text         string
	Query        *Query
	End          change.Boundary
}

// Query is the context of a Statement, whose SQL is in Text.
type Query struct {
	Database string
	// Mode includes the character set of the text.
	Mode ddl.Mode
	// Time is when the statement started, in seconds on the source's clock.
	Time uint32
	// AccessedDatabases has every database with a table that the statement read or wrote, also
	// through views, triggers and stored functions. It is nil if the event does not list them.
	AccessedDatabases []string
	// IsTruncated is set if the text is only the beginning of a statement that exceeds the size limit.
	IsTruncated bool
	// HasFailed is set when the statement ended in an error, after doing part of its work.
	HasFailed bool
	// MayUseTemporaryTable is set when a name in it may be that of a temporary table.
	MayUseTemporaryTable bool
	// EndTime is when the statement ended on this server, in Unix seconds.
	EndTime int64
}

// Table is a table map. While a table stays the same, so does the pointer.
type Table struct {
	Name    ddl.Name
	Columns []value.ColumnMetadata
	// Err is the reason why the table's rows cannot be read.
	Err error

	rawBytes []byte
}

// block is a sequence of events. Their bytes are in the connection's buffer, or else in arena.
type block struct {
	events []Event
	arena  []byte
}
