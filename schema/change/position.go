package change

import (
	"cmp"
	"fmt"
)

// Position is a location in one server's binlog.
type Position struct {
	File   string `json:"File"`
	Offset uint64 `json:"Offset"`
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// IsAtOrAfter reports whether p is at or past other.
func (p Position) IsAtOrAfter(other Position) bool {
	// The number in a file's name grows a digit after 999999.
	return cmp.Or(cmp.Compare(len(p.File), len(other.File)), cmp.Compare(p.File, other.File), cmp.Compare(p.Offset, other.Offset)) >= 0
}

// LogIdentity identifies the log that was being read. A reset or restored source
// uses the same names and offsets again.
type LogIdentity struct {
	// FileCreated is the time in the file's first event.
	FileCreated uint32 `json:"FileCreated"`
	// EventOffset is the offset of an event at or before the position, and EventChecksum its
	// checksum. The protocol cannot request an offset past 4 GiB, so there it lags.
	EventOffset   uint32 `json:"Anchor"`
	EventChecksum uint32 `json:"Print"`
}

// Boundary is the end of a transaction, or of an event outside any.
type Boundary struct {
	Position
	LogIdentity LogIdentity
	// Time is the event's timestamp, in seconds on the source's clock.
	Time uint32
	GTID GTID
	// IsCommit and IsXACommit say how a transaction ended.
	IsCommit, IsXACommit bool
}

// GTIDKind is the flavor of a GTID.
type GTIDKind uint8

// The kinds of GTID.
const (
	NoGTID GTIDKind = iota
	AnonymousGTID
	MySQLGTID
	MariaDBGTID
)

// GTID is one transaction's id. For MariaDB, Origin is the domain and the server id.
type GTID struct {
	Kind   GTIDKind
	Origin [16]byte
	Tag    string
	Number uint64
}
