package binlog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
)

const (
	heartbeatInterval = time.Second
	// readTimeout is how long the connection may deliver no event, not even a heartbeat.
	readTimeout = 8 * heartbeatInterval
)

// PositionUnavailableError means that the stream can never resume at a point.
type PositionUnavailableError struct{ Reason string }

func (e *PositionUnavailableError) Error() string { return e.Reason }

// ErrDuplicateServerID means that another reader has connected with the same server id.
var ErrDuplicateServerID = errors.New("another reader of the binlog uses the same server id")

// Stream delivers the events after a point.
type Stream struct {
	// Cursor belongs to the consumer. It starts where the stream does.
	Cursor *Cursor

	reader           *reader
	cancel           context.CancelFunc
	serverID         uint32
	account          string
	transactionCount atomic.Uint64
	// idleHeartbeatCount counts the heartbeats since the last other event.
	idleHeartbeatCount atomic.Int32
	idlePosition       atomic.Pointer[change.Position]
}

// Open resumes at a point, on the point's own server or by GTID on another.
// It returns a PositionUnavailableError unless it can prove that nothing is skipped or repeated.
func Open(ctx context.Context, settings config.MySQL, server source.Server, from ResumePoint) (*Stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	s := &Stream{cancel: cancel, serverID: settings.ServerID}
	if s.serverID == 0 {
		s.serverID = 1<<31 + rand.Uint32N(1<<30)
	}
	conn, err := server.Redial(ctx, settings)
	if err != nil {
		cancel()
		return nil, err
	}
	s.account = conn.GetAccount()
	r := newReader(s, conn)
	r.charsets, err = newCharsetCatalog(conn, func() (*source.Conn, error) { return server.Redial(ctx, settings) })
	if err == nil {
		err = s.resumeAt(r, conn, from)
	}
	if err != nil {
		cancel()
		return nil, s.classifyError(err)
	}
	s.reader = r
	return s, nil
}

// Run passes the events to handleEvents, on the calling goroutine, until the stream or the handler
// fails. It calls the handler before it waits for the source, so a single change is not delayed.
// The events are valid only during the call.
func (s *Stream) Run(handleEvents func([]Event) error) error {
	r := s.reader
	defer r.close()
	r.handleEvents = handleEvents
	r.conn.BeforeRead = r.flushBlock
	var err error
	for err == nil {
		err = r.readEvent()
	}
	if handlerErr := r.flushBlock(); handlerErr != nil {
		return handlerErr
	}
	return s.classifyError(err)
}

// GetIdleState returns the position at which the source has sent only heartbeats, and for how long.
func (s *Stream) GetIdleState() (change.Position, time.Duration) {
	count := s.idleHeartbeatCount.Load()
	if count == 0 {
		return change.Position{}, 0
	}
	return *s.idlePosition.Load(), time.Duration(count) * heartbeatInterval
}

// OpenAtEnd opens a stream at the binlog's end, under a server id that evicts no daemon.
func OpenAtEnd(ctx context.Context, settings config.MySQL, conn *source.Conn) (*Stream, error) {
	end, err := GetResumePoint(conn, change.Position{})
	if err != nil {
		return nil, err
	}
	settings.ServerID = 0
	return Open(ctx, settings, conn.Server, end)
}

// Close ends the stream.
func (s *Stream) Close() { s.cancel() }

func (s *Stream) resumeAt(r *reader, conn *source.Conn, from ResumePoint) (err error) {
	if from.Server != conn.Server.Identity {
		if from.GetExactGTIDs() == "" {
			return &PositionUnavailableError{fmt.Sprintf("the source is another server (%s, was %s), and without GTIDs their binlogs cannot be matched", conn.Server.Identity, from.Server)}
		}
		from, err = ResolveGTIDSet(conn, from.GTIDs)
		if err != nil {
			return err
		}
	}
	s.Cursor, err = NewCursor(from, conn.Server.IsMariaDB, &s.transactionCount)
	if err != nil {
		return &PositionUnavailableError{err.Error()}
	}
	end, err := conn.GetBinlogEnd()
	if err != nil {
		return err
	}
	if !end.IsAtOrAfter(from.Position) {
		return &PositionUnavailableError{fmt.Sprintf("the binlog ends at %s, before the stored position %s: the source was reset or restored", end, from.Position)}
	}
	r.isGTIDDump = !from.IsAtOrAfter(from.GTIDDumpUntil)
	if err := s.requestDump(conn, from, r.isGTIDDump); err != nil {
		return err
	}
	conn.Timeout = readTimeout
	err = r.verifyLogIdentity(from, &s.Cursor.point)
	// An XA COMMIT may immediately precede the start.
	s.Cursor.lastXACommit = s.Cursor.point.Position
	return err
}

func (s *Stream) requestDump(conn *source.Conn, from ResumePoint, isGTIDDump bool) error {
	// 'NONE' declares support for checksums, and disables the one of the initial rotate event.
	settings := fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', "+
		"@master_heartbeat_period = %[1]d, @source_heartbeat_period = %[1]d, @mariadb_slave_capability = 4", heartbeatInterval.Nanoseconds())
	if isGTIDDump && conn.Server.IsMariaDB {
		settings += ", @slave_gtid_strict_mode = 1, @slave_connect_state = " + source.QuoteString(from.GTIDs)
	}
	if _, err := conn.Query(settings); err != nil {
		return err
	}
	if isGTIDDump && !conn.Server.IsMariaDB {
		set := s.Cursor.gtidSet.Encode()
		body := littleEndian.AppendUint32(littleEndian.AppendUint16(nil, 0), s.serverID)
		body = littleEndian.AppendUint64(littleEndian.AppendUint32(body, 0), source.FirstEventOffset)
		return conn.Send(mysql.COM_BINLOG_DUMP_GTID, append(littleEndian.AppendUint32(body, uint32(len(set))), set...))
	}
	file := from.File
	offset := uint32(max(from.Offset, source.FirstEventOffset))
	switch {
	case isGTIDDump:
		file = ""
		offset = source.FirstEventOffset
	case from.LogIdentity.EventOffset != 0:
		offset = from.LogIdentity.EventOffset
	case from.Offset > math.MaxUint32:
		offset = source.FirstEventOffset
	}
	return conn.RequestBinlogDump(file, offset, 0, s.serverID)
}

func (s *Stream) classifyError(err error) error {
	const mariaDBDuplicateServerID = 4052
	var serverError *mysql.MyError
	switch {
	case errors.As(err, new(*PositionUnavailableError)):
		return err
	case errors.Is(err, errCorrupt):
		return &PositionUnavailableError{err.Error()}
	case !errors.As(err, &serverError):
	case serverError.Code == mariaDBDuplicateServerID || strings.Contains(serverError.Message, "same server_uuid/server_id"):
		return fmt.Errorf("%w, %d; give each a mysql.server_id of its own, or remove the setting", ErrDuplicateServerID, s.serverID)
	case serverError.Code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR || serverError.Code == mysql.ER_ACCESS_DENIED_ERROR:
		return source.NewPreconditionError(fmt.Errorf("the binlog may not be read; run GRANT REPLICATION SLAVE ON *.* TO %s", s.account))
	case serverError.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return &PositionUnavailableError{"the source cannot send its binlog from the stored position: " + serverError.Message}
	}
	return fmt.Errorf("read the binlog: %w", err)
}
