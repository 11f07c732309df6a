package source

import (
	"encoding/binary"
	"io"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	packetHeaderSize = 4
	bufferSize       = 256 << 10
)

// Packets reads the protocol's packets without copying them. go-mysql's reader copies each
// packet twice and buffers all of it, which is too slow for a backlog of small
// events and too much memory for a huge row.
type Packets struct {
	// Timeout is the timeout of each read from the socket.
	Timeout time.Duration
	// BeforeRead, if set, runs before the buffer is refilled from the socket.
	BeforeRead func() error

	socket socketReader
	// unread is the end of the data in buffer.
	buffer, unread []byte
	// remainingSize is the number of unread bytes in the current fragment of a large packet.
	remainingSize   int
	hasNextFragment bool
}

type socketReader interface {
	io.Reader
	SetReadDeadline(deadline time.Time) error
}

func newPackets(socket socketReader, timeout time.Duration) *Packets {
	return &Packets{Timeout: timeout, socket: socket, buffer: make([]byte, bufferSize)}
}

// fillBuffer reads from the socket until size bytes are unread. It invalidates all earlier packets.
func (p *Packets) fillBuffer(size int) error {
	if p.BeforeRead != nil {
		if err := p.BeforeRead(); err != nil {
			return err
		}
	}
	p.unread = p.buffer[:copy(p.buffer, p.unread)]
	for len(p.unread) < size {
		_ = p.socket.SetReadDeadline(time.Now().Add(p.Timeout))
		readSize, err := p.socket.Read(p.buffer[len(p.unread):])
		p.unread = p.buffer[:len(p.unread)+readSize]
		switch {
		case err == nil || len(p.unread) >= size:
		case err == io.EOF: //nolint:errorlint // io.Reader returns it unwrapped
			return io.ErrUnexpectedEOF
		default:
			return err
		}
	}
	return nil
}

// ReadPacket returns the next packet. It is valid until BeforeRead next returns, and at least until the following
// call. For a packet too large for the buffer it returns nil; the caller must then Read it to its end.
func (p *Packets) ReadPacket() ([]byte, error) {
	size, err := p.peekSize()
	if err != nil {
		return nil, err
	}
	end := packetHeaderSize + size
	if end > bufferSize {
		p.hasNextFragment = true
		return nil, nil
	}
	if end > len(p.unread) {
		if err := p.fillBuffer(end); err != nil {
			return nil, err
		}
	}
	packet := p.unread[packetHeaderSize:end]
	p.unread = p.unread[end:]
	if size == 0 {
		return nil, mysql.ErrMalformPacket
	}
	return packet, nil
}

func (p *Packets) peekSize() (int, error) {
	if len(p.unread) < packetHeaderSize {
		if err := p.fillBuffer(packetHeaderSize); err != nil {
			return 0, err
		}
	}
	// The fourth byte is the sequence number.
	return int(binary.LittleEndian.Uint32(p.unread)) & mysql.MaxPayloadLen, nil
}

// Read returns the bytes of a large packet, across its fragments, then io.EOF.
func (p *Packets) Read(dst []byte) (int, error) {
	for p.remainingSize == 0 {
		if !p.hasNextFragment {
			return 0, io.EOF
		}
		size, err := p.peekSize()
		if err != nil {
			return 0, err
		}
		p.unread = p.unread[packetHeaderSize:]
		p.remainingSize = size
		p.hasNextFragment = size == mysql.MaxPayloadLen
	}
	if len(p.unread) == 0 {
		if err := p.fillBuffer(1); err != nil {
			return 0, err
		}
	}
	size := copy(dst[:min(len(dst), p.remainingSize)], p.unread)
	p.unread = p.unread[size:]
	p.remainingSize -= size
	return size, nil
}
