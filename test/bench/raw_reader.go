package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/test/testbed"
)

// rawReader reads packets from the source's socket and discards them. It shares no code with the
// daemon, so that a slow reader there cannot lower the reference rate.
type rawReader struct {
	socket net.Conn
	reader *bufio.Reader
}

func connectToSource(address string) (*client.Conn, error) {
	conn, err := client.Connect(address, testbed.User, testbed.Password, "", func(conn *client.Conn) error {
		conn.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
		conn.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)
		return nil
	})
	if err != nil {
		return nil, err
	}
	// The variables declare that the reader supports checksums and MariaDB's events.
	_, err = conn.Execute("SET NAMES utf8mb4, @master_binlog_checksum = 'NONE', " +
		"@source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4")
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func openRawReader(address string) (*rawReader, error) {
	conn, err := connectToSource(address)
	if err != nil {
		return nil, err
	}
	socket := conn.Conn.Conn
	return &rawReader{socket: socket, reader: bufio.NewReaderSize(socket, 1<<20)}, nil
}

func (r *rawReader) close() { _ = r.socket.Close() }

func (r *rawReader) sendCommand(command byte, body []byte) error {
	packet := binary.LittleEndian.AppendUint32(nil, uint32(1+len(body))) //nolint:gosec // far below a packet's limit
	_, err := r.socket.Write(append(append(packet, command), body...))
	return err
}

// requestBinlog requests the events that start at from. With stopAtEnd, an EOF
// packet follows the last one.
func (r *rawReader) requestBinlog(from testbed.Position, stopAtEnd bool) error {
	const serverID = 7
	var flags uint16
	if stopAtEnd {
		flags = 1
	}
	le := binary.LittleEndian
	body := le.AppendUint32(le.AppendUint16(le.AppendUint32(nil, uint32(from.Offset)), flags), serverID) //nolint:gosec // files rotate at 1 GB
	return r.sendCommand(mysql.COM_BINLOG_DUMP, append(body, from.File...))
}

// readPacket returns a packet without copying it, or nil for an EOF packet. No workload has a
// packet larger than the buffer.
func (r *rawReader) readPacket() ([]byte, error) {
	const headerSize = 4
	const maxEOFSize = 8
	packet, err := r.reader.Peek(headerSize)
	if err != nil {
		return nil, err
	}
	packet, err = r.reader.Peek(headerSize + int(binary.LittleEndian.Uint32(packet))&mysql.MaxPayloadLen)
	if err != nil {
		return nil, err
	}
	_, _ = r.reader.Discard(len(packet))
	packet = packet[headerSize:]
	switch {
	case packet[0] == mysql.ERR_HEADER:
		return nil, fmt.Errorf("the source returned the error packet %q", packet)
	case packet[0] == mysql.EOF_HEADER && len(packet) <= maxEOFSize:
		return nil, nil
	}
	return packet, nil
}

func (r *rawReader) discardUntilEOF() error {
	for {
		if packet, err := r.readPacket(); packet == nil {
			return err
		}
	}
}

// timeRawRead returns the seconds that read takes on a connection that is already open.
func timeRawRead(address string, read func(*rawReader) error) (float64, error) {
	r, err := openRawReader(address)
	if err != nil {
		return 0, err
	}
	defer r.close()
	startedAt := time.Now()
	if err := read(r); err != nil {
		return 0, fmt.Errorf("raw read: %w", err)
	}
	return time.Since(startedAt).Seconds(), nil
}

func (r *rawReader) discardBinlog(from testbed.Position) error {
	if err := r.requestBinlog(from, true); err != nil {
		return err
	}
	return r.discardUntilEOF()
}

func (r *rawReader) discardSelectResults(data dataset) error {
	queries := data.rawQueries
	if queries == nil {
		for _, s := range data.spaces {
			queries = append(queries, s.query)
		}
	}
	for _, query := range queries {
		if err := r.sendCommand(mysql.COM_QUERY, []byte(query)); err != nil {
			return err
		}
		for range 2 { // the columns, then the rows
			if err := r.discardUntilEOF(); err != nil {
				return err
			}
		}
	}
	return nil
}
