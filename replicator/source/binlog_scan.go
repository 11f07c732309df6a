package source

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/replicatord/replicatord/schema/change"
)

// FirstEventOffset is where the events of every binlog file start.
const FirstEventOffset = 4

// scannedEvent is an event that scanBinlog has read.
type scannedEvent struct {
	eventType replication.EventType
	endOffset uint64
	// body includes the checksum, if there is one. It is empty for an event larger than the read buffer.
	body []byte
}

// RequestBinlogDump sends COM_BINLOG_DUMP. The source disconnects any other reader that has serverID.
func (c *Conn) RequestBinlogDump(file string, offset uint32, flags uint16, serverID uint32) error {
	request := binary.LittleEndian.AppendUint32(nil, offset)
	request = binary.LittleEndian.AppendUint16(request, flags)
	request = binary.LittleEndian.AppendUint32(request, serverID)
	return c.Send(mysql.COM_BINLOG_DUMP, append(request, file...))
}

// scanBinlog passes the events of one MariaDB binlog file, from startOffset or earlier up to end, to
// handleEvent until that returns false. It dumps the file on another connection, because SHOW BINLOG
// EVENTS blocks all commits while it runs.
func (c *Conn) scanBinlog(startOffset uint64, end change.Position, handleEvent func(scannedEvent) bool) error {
	conn, err := c.Server.Redial(c.ctx, c.settings)
	if err != nil {
		return err
	}
	defer conn.Close()
	if startOffset < FirstEventOffset || startOffset > math.MaxUint32 {
		startOffset = FirstEventOffset
	}
	if _, err := conn.Query("SET @master_binlog_checksum = 'NONE', @mariadb_slave_capability = 4"); err != nil {
		return err
	}
	// The server id is 0, which disconnects no replica.
	if err := conn.RequestBinlogDump(end.File, uint32(startOffset), replication.BINLOG_DUMP_NON_BLOCK, 0); err != nil {
		return err
	}
	for offset := startOffset; offset < end.Offset; {
		header, body, err := conn.readEvent()
		if err != nil {
			return fmt.Errorf("read %s after offset %d: %w", end.File, offset, err)
		}
		switch {
		case header == nil:
			return nil
		case header.LogPos == 0:
			// The server generated this event for the dump.
			continue
		}
		// LogPos wraps at 4 GiB, as does this subtraction.
		offset += uint64(header.LogPos - uint32(offset))
		if header.EventType == replication.ROTATE_EVENT || !handleEvent(scannedEvent{eventType: header.EventType, endOffset: offset, body: body}) {
			return nil
		}
	}
	return nil
}

// readEvent returns the next event of a binlog dump, or a nil header at its end.
func (c *Conn) readEvent() (*replication.EventHeader, []byte, error) {
	packet, err := c.ReadPacket()
	if err == nil && packet == nil {
		packet = make([]byte, 1+replication.EventHeaderSize)
		_, err = io.ReadFull(c.Packets, packet)
		if err == nil {
			_, err = io.Copy(io.Discard, c.Packets)
		}
	}
	switch {
	case err != nil:
		return nil, nil, err
	case packet[0] == mysql.ERR_HEADER:
		return nil, nil, c.ParseServerError(packet)
	case packet[0] == mysql.EOF_HEADER:
		return nil, nil, nil
	}
	header := new(replication.EventHeader)
	if err := header.Decode(packet[1:]); err != nil {
		return nil, nil, err
	}
	return header, packet[1+replication.EventHeaderSize:], nil
}
