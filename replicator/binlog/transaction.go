package binlog

import (
	"bytes"
	"fmt"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
)

// transaction is the state of the group of events being read.
type transaction struct {
	gtid   change.GTID
	isOpen bool
	// hasBegin is set when a COMMIT will follow; otherwise one statement is the whole group.
	hasBegin bool
	// isNoOpAlter marks the phases of a MariaDB two-phase ALTER that change nothing.
	isNoOpAlter bool
	// isEnded is set if the event being read ends the group, in the way that endKind gives.
	isEnded bool
	endKind Kind
	xid     string
}

// reportBoundary adds the event that ends a group, or moves the position between two.
func (r *reader) reportBoundary() {
	if r.isVerifying || r.isOpen && !r.isEnded {
		return
	}
	event := r.addEvent(Progress)
	event.End = r.boundary
	if r.isEnded {
		event.Kind = r.endKind
		event.Text = r.xid
		event.End.GTID = r.gtid
		event.End.IsCommit = r.endKind == Commit
		event.End.IsXACommit = r.endKind == CommitXA
		if r.gtid.Kind != change.NoGTID {
			r.stream.transactionCount.Add(1)
		}
		r.transaction = transaction{}
	}
}

// parseEvent handles one event whose body is in memory.
func (r *reader) parseEvent(h eventHeader, body []byte) error {
	kind := h.getType()
	if format := rowFormats[kind]; format.isValid {
		return r.parseRows(format, body)
	}
	switch kind {
	case replication.TABLE_MAP_EVENT:
		return r.parseTableMap(body)
	case replication.XID_EVENT:
		return r.endTransaction(Commit, "")
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT, replication.EXECUTE_LOAD_QUERY_EVENT:
		return r.parseQuery(h, body, false)
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT:
		return r.parseMySQLGTID(kind, body)
	case replication.MARIADB_GTID_EVENT:
		return r.parseMariaDBGTID(h, body)
	case replication.XA_PREPARE_LOG_EVENT:
		return r.parseXAPrepare(body)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return r.parsePayload(bytes.NewReader(body))
	case replication.ROTATE_EVENT:
		if len(body) <= 8 {
			return errCorrupt
		}
		r.boundary.Offset = littleEndian.Uint64(body)
		r.boundary.File = string(body[8:])
	case replication.INCIDENT_EVENT:
		r.addGap("the source logged an incident: changes are missing from its binlog")
		r.isOpen = true
		return r.endTransaction(Commit, "")
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2, replication.STOP_EVENT, replication.PREVIOUS_GTIDS_EVENT,
		replication.ROWS_QUERY_EVENT, replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
		replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
		replication.VIEW_CHANGE_EVENT, replication.TRANSACTION_CONTEXT_EVENT, replication.MARIADB_ANNOTATE_ROWS_EVENT,
		replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
	default:
		if h.getFlags()&replication.LOG_EVENT_IGNORABLE_F == 0 {
			r.addGap(fmt.Sprintf("the binlog has an event of the unknown type %d", kind))
		}
	}
	return nil
}

func (r *reader) addGap(reason string) { r.addEvent(Gap).Text = reason }

func (r *reader) endTransaction(kind Kind, xid string) error {
	if !r.isOpen {
		return errCorrupt
	}
	r.isEnded = true
	r.endKind = kind
	r.xid = xid
	return nil
}

func (r *reader) beginTransaction(next transaction) {
	if r.isOpen {
		// The last group never ended, so the source did not commit it either.
		r.transaction = transaction{isEnded: true, endKind: Rollback}
		r.reportBoundary()
	}
	if len(r.tableMapsByID) > maxTableMaps {
		clear(r.tableMapsByID)
	}
	r.transaction = next
}

func (r *reader) parseMySQLGTID(kind replication.EventType, body []byte) error {
	id := change.GTID{Kind: change.MySQLGTID}
	switch {
	case kind == replication.ANONYMOUS_GTID_EVENT:
		id.Kind = change.AnonymousGTID
	case kind == replication.GTID_TAGGED_LOG_EVENT:
		tagged, err := decodeTaggedGTID(body)
		if err != nil {
			return fmt.Errorf("%w: %w", errCorrupt, err)
		}
		copy(id.Origin[:], tagged.SID)
		id.Tag = tagged.Tag.String()
		id.Number = uint64(tagged.GNO)
	case len(body) < 25:
		return errCorrupt
	default:
		id.Origin = [16]byte(body[1:])
		id.Number = littleEndian.Uint64(body[17:])
	}
	r.beginTransaction(transaction{gtid: id, isOpen: true})
	return nil
}

// decodeTaggedGTID recovers from the panic of the library on a short event.
func decodeTaggedGTID(body []byte) (tagged replication.GtidTaggedLogEvent, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a tagged GTID: %v", cause)
		}
	}()
	err = tagged.Decode(body)
	return tagged, err
}

func (r *reader) parseMariaDBGTID(h eventHeader, body []byte) error {
	event, isValid := source.ParseMariaDBGTIDEvent(body)
	if !isValid {
		return errCorrupt
	}
	id := change.GTID{Kind: change.MariaDBGTID, Number: event.SequenceNumber}
	littleEndian.PutUint32(id.Origin[:], event.DomainID)
	littleEndian.PutUint32(id.Origin[4:], h.getServerID())
	r.beginTransaction(transaction{gtid: id, isOpen: true, hasBegin: !event.IsStandalone, isNoOpAlter: event.IsNoOpAlter})
	return nil
}

func (r *reader) parseXAPrepare(body []byte) error {
	const idsOffset = 13
	if len(body) < idsOffset {
		return errCorrupt
	}
	if isOnePhase := body[0] != 0; isOnePhase {
		return r.endTransaction(Commit, "")
	}
	formatID := littleEndian.Uint32(body[1:])
	globalEnd := uint64(littleEndian.Uint32(body[5:]))
	branchEnd := globalEnd + uint64(littleEndian.Uint32(body[9:]))
	ids := body[idsOffset:]
	if branchEnd > uint64(len(ids)) {
		return errCorrupt
	}
	// Both servers use this format for the xid in XA COMMIT.
	return r.endTransaction(Prepare, fmt.Sprintf("x'%x',x'%x',%d", ids[:globalEnd], ids[globalEnd:branchEnd], formatID))
}
