package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
)

const (
	headerSize   = 19
	checksumSize = 4
	// maxBlockBytes and maxBlockEvents are the sizes at which a block is flushed although more input is buffered.
	maxBlockBytes  = 256 << 10
	maxBlockEvents = 2048
)

var littleEndian = binary.LittleEndian

// errCorrupt reports bytes that are not a valid binlog.
var errCorrupt = errors.New("the binlog is corrupt, or the position is not between two transactions")

// eventHeader is the start of every event.
type eventHeader []byte

func (h eventHeader) getTime() uint32                { return littleEndian.Uint32(h) }
func (h eventHeader) getType() replication.EventType { return replication.EventType(h[4]) }
func (h eventHeader) getServerID() uint32            { return littleEndian.Uint32(h[5:]) }
func (h eventHeader) getSize() uint32                { return littleEndian.Uint32(h[9:]) }
func (h eventHeader) getEndOffset() uint32           { return littleEndian.Uint32(h[13:]) }
func (h eventHeader) getFlags() uint16               { return littleEndian.Uint16(h[17:]) }

// reader reads events from the connection, tracks the position, and fills blocks.
type reader struct {
	stream *Stream
	conn   *source.Conn
	block  *block
	// handleEvents receives each block. Once it has returned handlerErr, it receives no more.
	handleEvents func([]Event) error
	handlerErr   error

	// boundary is the end of the last event, with its identity.
	boundary      change.Boundary
	lastEventType replication.EventType
	// checksumLength is the size of the checksum that ends each event of the current file.
	checksumLength int
	logsCascades   bool
	isMariaDB      bool
	charsets       charsetCatalog
	// isGTIDDump is set on a stream that was requested by GTID, and isVerifying while events before its start are read.
	isGTIDDump, isVerifying bool

	transaction
	// tableMapsByID has the table maps of the current file. tableMapCache has them by their bytes, across ids and files.
	tableMapsByID map[uint64]*Table
	tableMapCache map[string]*Table
	scratch       bytes.Buffer
	zstd          *zstd.Decoder
}

func newReader(stream *Stream, conn *source.Conn) *reader {
	return &reader{stream: stream, conn: conn, block: new(block), tableMapsByID: map[uint64]*Table{}, tableMapCache: map[string]*Table{}, isVerifying: true}
}

func (r *reader) close() {
	if r.zstd != nil {
		r.zstd.Close()
	}
	r.stream.cancel()
}

// verifyLogIdentity reads up to from, and checks that this is the binlog in which from was recorded. It sets start to the position reached.
func (r *reader) verifyLogIdentity(from ResumePoint, start *ResumePoint) error {
	for r.boundary.LogIdentity.FileCreated == 0 {
		if err := r.readEvent(); err != nil {
			return err
		}
	}
	errReplaced := &PositionUnavailableError{fmt.Sprintf("%s is not the binlog that was being read: the source was reset or restored", from.File)}
	switch {
	case r.isGTIDDump:
		if start.File == "" {
			start.Position = r.boundary.Position
		}
	case from.LogIdentity.FileCreated != 0 && from.LogIdentity.FileCreated != r.boundary.LogIdentity.FileCreated:
		return errReplaced
	case from.LogIdentity.EventOffset != 0:
		if err := r.readEvent(); err != nil {
			return err
		}
		if r.boundary.LogIdentity != from.LogIdentity {
			return errReplaced
		}
	}
	for !r.isGTIDDump && !r.boundary.IsAtOrAfter(from.Position) {
		if err := r.readEvent(); err != nil {
			return err
		}
	}
	if !r.isGTIDDump {
		start.Position = r.boundary.Position
		start.LogIdentity = r.boundary.LogIdentity
	}
	r.isVerifying = false
	return nil
}

// flushBlock passes the events read so far to the handler.
func (r *reader) flushBlock() error {
	if len(r.block.events) > 0 && r.handlerErr == nil {
		r.handlerErr = r.handleEvents(r.block.events)
	}
	r.block.events = r.block.events[:0]
	r.block.arena = r.block.arena[:0]
	return r.handlerErr
}

func (r *reader) flushBlockIfFull() error {
	if len(r.block.arena) < maxBlockBytes && len(r.block.events) < maxBlockEvents {
		return nil
	}
	return r.flushBlock()
}

// addEvent appends an event to the block.
func (r *reader) addEvent(kind Kind) *Event {
	r.block.events = append(r.block.events, Event{Kind: kind})
	return &r.block.events[len(r.block.events)-1]
}

// readEvent reads one event from the connection.
func (r *reader) readEvent() error {
	packet, err := r.conn.ReadPacket()
	switch {
	case err != nil:
	case packet == nil:
		err = r.readLargeEvent()
	case packet[0] == mysql.ERR_HEADER:
		err = r.conn.ParseServerError(packet)
	case packet[0] == mysql.EOF_HEADER:
		err = errors.New("the source ended the stream")
	default:
		err = r.readBufferedEvent(packet[1:])
	}
	if err != nil {
		return err
	}
	return r.flushBlockIfFull()
}

func (r *reader) readBufferedEvent(event []byte) error {
	h := eventHeader(event)
	if len(event) < headerSize+r.checksumLength || int(h.getSize()) != len(event) {
		return errCorrupt
	}
	if h.getType() == replication.FORMAT_DESCRIPTION_EVENT {
		return r.readFormatDescription(h, event[headerSize:])
	}
	if r.isVerifying && h.getType() == replication.HEARTBEAT_EVENT {
		return &PositionUnavailableError{"the binlog ends before the stored position: the source was reset or restored"}
	}
	end := len(event) - r.checksumLength
	checksum := crc32.ChecksumIEEE(event[:end])
	if r.checksumLength > 0 && checksum != littleEndian.Uint32(event[end:]) {
		return fmt.Errorf("%w: wrong checksum after %s", errCorrupt, r.boundary.Position)
	}
	if !r.isVerifying || h.getType() == replication.ROTATE_EVENT {
		if err := r.parseEvent(h, event[headerSize:end]); err != nil {
			return r.wrapParseError(err)
		}
	}
	r.advancePosition(h, checksum)
	return nil
}

// wrapParseError marks err as corruption. The whole event was in memory, so the stream's connection
// cannot have caused it.
func (r *reader) wrapParseError(err error) error {
	if errors.Is(err, errCorrupt) || errors.As(err, new(charsetLoadError)) || r.handlerErr != nil {
		return err
	}
	return fmt.Errorf("%w: %w", errCorrupt, err)
}

// readLargeEvent reads an event that is too large for the connection's buffer.
func (r *reader) readLargeEvent() error {
	var start [1 + headerSize]byte
	if _, err := io.ReadFull(r.conn.Packets, start[:]); err != nil {
		return err
	}
	h := eventHeader(start[1:])
	checksum := crc32.NewIEEE()
	_, _ = checksum.Write(h)
	size := int64(h.getSize()) - headerSize - int64(r.checksumLength)
	body := io.TeeReader(io.LimitReader(r.conn.Packets, size), checksum)
	if !r.isVerifying {
		if err := r.parseStreamedEvent(h, body, size); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, body); err != nil {
		return err
	}
	tail, err := io.ReadAll(r.conn.Packets)
	if err != nil {
		return err
	}
	if len(tail) != r.checksumLength || r.checksumLength > 0 && littleEndian.Uint32(tail) != checksum.Sum32() {
		return fmt.Errorf("%w: wrong checksum after %s", errCorrupt, r.boundary.Position)
	}
	r.advancePosition(h, checksum.Sum32())
	return nil
}

// advancePosition moves the position past a verified event, and reports the boundary if the event ends at one.
func (r *reader) advancePosition(h eventHeader, checksum uint32) {
	kind := h.getType()
	if kind == replication.HEARTBEAT_EVENT || kind == replication.HEARTBEAT_LOG_EVENT_V2 {
		r.stream.idlePosition.Store(new(r.boundary.Position))
		r.stream.idleHeartbeatCount.Add(1)
	} else if r.stream.idleHeartbeatCount.Load() != 0 {
		r.stream.idleHeartbeatCount.Store(0)
	}
	if h.getEndOffset() == 0 || kind == replication.ROTATE_EVENT || kind == replication.HEARTBEAT_LOG_EVENT_V2 {
		return
	}
	// An event's own end is 32 bits wide, and wraps in a file past 4 GiB.
	end := r.boundary.Offset&^math.MaxUint32 | uint64(h.getEndOffset())
	isArtificial := kind == replication.HEARTBEAT_EVENT || h.getFlags()&replication.LOG_EVENT_ARTIFICIAL_F != 0
	switch {
	case isArtificial && (!r.isGTIDDump || r.isOpen || end <= r.boundary.Offset):
		// Only a GTID dump skips events, and an artificial event then has the position that it reached.
		return
	case isArtificial:
		r.boundary.LogIdentity.EventOffset = 0
		r.boundary.LogIdentity.EventChecksum = 0
		r.stream.idleHeartbeatCount.Store(0)
	default:
		if end < r.boundary.Offset {
			end += 1 << 32
		}
		if start := end - uint64(h.getSize()); start <= math.MaxUint32 {
			r.boundary.LogIdentity.EventOffset = uint32(start)
			r.boundary.LogIdentity.EventChecksum = checksum
		}
		r.boundary.Time = h.getTime()
		r.lastEventType = kind
	}
	r.boundary.Offset = end
	r.reportBoundary()
}

// readFormatDescription reads the first event of each file, which is also sent at the start of a stream.
func (r *reader) readFormatDescription(h eventHeader, body []byte) error {
	const versionSize = 50
	const creationTimeOffset = 2 + versionSize
	if len(body) < creationTimeOffset+4+1+checksumSize {
		return errCorrupt
	}
	r.checksumLength = 0
	if body[len(body)-1-checksumSize] == byte(replication.BINLOG_CHECKSUM_ALG_CRC32) {
		r.checksumLength = checksumSize
	}
	version, _, _ := bytes.Cut(body[2:2+versionSize], []byte{0})
	versionOrder, _ := mysql.CompareServerVersions(string(version), "9.6.0-0")
	r.isMariaDB = bytes.Contains(version, []byte("MariaDB"))
	r.logsCascades = versionOrder >= 0 && !r.isMariaDB
	clear(r.tableMapsByID)
	r.boundary.LogIdentity = change.LogIdentity{FileCreated: max(h.getTime(), 1)}
	if h.getEndOffset() != 0 {
		r.boundary.Offset = max(r.boundary.Offset, uint64(h.getEndOffset()))
	}
	if r.isVerifying {
		return nil
	}
	if littleEndian.Uint32(body[creationTimeOffset:]) != 0 {
		if r.lastEventType == replication.STOP_EVENT {
			r.addEvent(Restart).End.Time = h.getTime()
		} else {
			r.addEvent(Crash).End.Time = h.getTime()
		}
	}
	if r.isOpen {
		// A crash truncated the last file in the middle of a transaction.
		r.transaction = transaction{isEnded: true, endKind: Rollback}
	}
	r.reportBoundary()
	return nil
}
