package source

import "encoding/binary"

// MariaDBGTIDEvent is the event that starts each transaction in MariaDB's binlog.
type MariaDBGTIDEvent struct {
	SequenceNumber uint64
	DomainID       uint32
	// IsStandalone is set if one statement follows, with no COMMIT.
	IsStandalone bool
	// IsNoOpAlter marks the phases of a two-phase ALTER that change nothing.
	IsNoOpAlter bool

	completesXA bool
	// xid starts with the xid of an XA transaction, and is empty for any other.
	xid []byte
}

// ParseMariaDBGTIDEvent parses the body of the event.
func ParseMariaDBGTIDEvent(body []byte) (event MariaDBGTIDEvent, isValid bool) {
	const (
		flagsOffset     = 12
		commitIDSize    = 8
		standaloneFlag  = 1
		commitIDFlag    = 2
		preparesXAFlag  = 64
		completesXAFlag = 128
		// These are among the extra flags.
		startAlterFlag    = 2
		rollbackAlterFlag = 8
	)
	if len(body) <= flagsOffset {
		return event, false
	}
	flags := body[flagsOffset]
	event.SequenceNumber = binary.LittleEndian.Uint64(body)
	event.DomainID = binary.LittleEndian.Uint32(body[8:])
	event.IsStandalone = flags&standaloneFlag != 0
	event.completesXA = flags&completesXAFlag != 0
	rest := body[flagsOffset+1:]
	if flags&commitIDFlag != 0 {
		rest = rest[min(commitIDSize, len(rest)):]
	}
	if flags&(preparesXAFlag|completesXAFlag) != 0 {
		event.xid = rest
	} else if len(rest) > 0 {
		event.IsNoOpAlter = rest[0]&(startAlterFlag|rollbackAlterFlag) != 0
	}
	return event, true
}
