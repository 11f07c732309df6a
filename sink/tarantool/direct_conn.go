package tarantool

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarantool/go-iproto"
	"github.com/tarantool/go-tarantool/v3"
	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/replicatord/replicatord/sink"
)

const (
	// frameLengthSize is the size of the msgpack uint32 that starts each frame.
	frameLengthSize = 5
	// maxReplyHeaderSize bounds a reply's header, which has three integers.
	maxReplyHeaderSize = 64
	// maxLibrarySync is the highest request number that the client library uses.
	maxLibrarySync = math.MaxUint32
)

// directConn is the client library's connection, with a second call path: the caller's
// goroutine writes the request, and the library's reader completes it. The library's own path passes a
// request through one more goroutine and its reply through another, and each wakes a thread.
type directConn struct {
	tarantool.Conn
	dialer tarantool.Dialer

	// writeMutex guards Conn's write buffer, to which the library writes only whole frames, and the next two fields.
	writeMutex sync.Mutex
	frame      []byte
	callCount  uint64
	// pending is the direct call that has no reply yet.
	pending atomic.Pointer[directCall]

	reader *bufio.Reader
	// unreadSize is the part of the current frame that the library has yet to read.
	unreadSize int
}

// directCall is a request that directConn has written.
type directCall struct {
	sync      uint64
	startedAt time.Time
	onDone    func()
	// done is closed once future is set.
	done   chan struct{}
	future tarantool.Future
}

// Dial implements tarantool.Dialer, for one connection.
func (c *directConn) Dial(ctx context.Context, options tarantool.DialOpts) (tarantool.Conn, error) {
	conn, err := c.dialer.Dial(ctx, options)
	if err != nil {
		return nil, err
	}
	c.Conn = conn
	c.reader = bufio.NewReader(conn)
	return c, nil
}

func (c *directConn) Write(frames []byte) (int, error) {
	c.writeMutex.Lock()
	defer c.writeMutex.Unlock()
	return c.Conn.Write(frames)
}

func (c *directConn) Flush() error {
	c.writeMutex.Lock()
	defer c.writeMutex.Unlock()
	return c.Conn.Flush()
}

// Close fails the pending call. The library calls it after any error of the connection.
func (c *directConn) Close() error {
	err := c.Conn.Close()
	c.failCall(c.pending.Load(), net.ErrClosed)
	return err
}

// tryCall writes a call of function with arguments, a msgpack array. It returns nil, having written
// nothing, if the library is writing or another direct call is pending.
func (c *directConn) tryCall(function string, arguments []byte, onDone func()) *directCall {
	if !c.writeMutex.TryLock() {
		return nil
	}
	defer c.writeMutex.Unlock()
	c.callCount++
	call := &directCall{sync: maxLibrarySync + c.callCount, startedAt: time.Now(), onDone: onDone, done: make(chan struct{})}
	if !c.pending.CompareAndSwap(nil, call) {
		return nil
	}
	c.frame = encodeCallFrame(c.frame, call.sync, function, arguments)
	_, writeErr := c.Conn.Write(c.frame)
	if err := errors.Join(writeErr, c.Conn.Flush()); err != nil {
		c.failCall(call, err)
	}
	return call
}

// encodeCallFrame returns an IPROTO_CALL request, in the memory of frame.
func encodeCallFrame(frame []byte, sync uint64, function string, arguments []byte) []byte {
	frame = append(frame[:0], msgpcode.Uint32, 0, 0, 0, 0)
	frame = msgp.AppendMapHeader(frame, 2)
	frame = msgp.AppendInt(append(frame, byte(iproto.IPROTO_REQUEST_TYPE)), int(iproto.IPROTO_CALL))
	frame = msgp.AppendUint64(append(frame, byte(iproto.IPROTO_SYNC)), sync)
	frame = msgp.AppendMapHeader(frame, 2)
	frame = msgp.AppendString(append(frame, byte(iproto.IPROTO_FUNCTION_NAME)), function)
	frame = append(append(frame, byte(iproto.IPROTO_TUPLE)), arguments...)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-frameLengthSize))
	return frame
}

func (c *directConn) failCall(call *directCall, err error) {
	c.completeCall(call, tarantool.NewFutureWithErr(nil, err))
}

// completeCall gives call its result, unless it is nil or has one.
func (c *directConn) completeCall(call *directCall, future tarantool.Future) {
	if call != nil && c.pending.CompareAndSwap(call, nil) {
		call.future = future
		close(call.done)
		call.onDone()
	}
}

// Read returns the frames that are for the library.
func (c *directConn) Read(buffer []byte) (int, error) {
	for c.unreadSize == 0 {
		if err := c.dispatchFrame(); err != nil {
			c.failCall(c.pending.Load(), fmt.Errorf("read a reply: %w", err))
			return 0, err
		}
	}
	size, err := c.reader.Read(buffer[:min(len(buffer), c.unreadSize)])
	c.unreadSize -= size
	return size, err
}

// dispatchFrame consumes the next frame if it replies to a direct call, and otherwise sets unreadSize.
func (c *directConn) dispatchFrame() error {
	// The call needs no timer: the library's pings end either in a frame or in a read timeout.
	if call := c.pending.Load(); call != nil && time.Since(call.startedAt) > sink.RequestTimeout {
		c.failCall(call, fmt.Errorf("no reply to a batch in %s", sink.RequestTimeout))
	}
	length, err := c.reader.Peek(frameLengthSize)
	if err != nil {
		return err
	}
	frameSize := frameLengthSize + int(binary.BigEndian.Uint32(length[1:]))
	start, err := c.reader.Peek(min(frameSize, frameLengthSize+maxReplyHeaderSize))
	if err != nil {
		return err
	}
	header, err := parseReplyHeader(start[frameLengthSize:])
	if err != nil {
		return fmt.Errorf("decode the header of a reply: %w", err)
	}
	if header.sync <= maxLibrarySync {
		c.unreadSize = frameSize
		return nil
	}
	frame := make([]byte, frameSize)
	if _, err := io.ReadFull(c.reader, frame); err != nil {
		return err
	}
	call := c.pending.Load()
	// A chunk comes from box.session.push in an application's function.
	if call == nil || call.sync != header.sync || header.replyType == iproto.IPROTO_CHUNK {
		return nil
	}
	future, err := tarantool.NewFutureWithResponse(tarantool.NewCallRequest(""),
		tarantool.Header{Error: header.getErrorCode()}, bytes.NewReader(frame[frameLengthSize+header.size:]))
	if err == nil {
		c.completeCall(call, future)
	}
	return err
}

type replyHeader struct {
	replyType iproto.Type
	sync      uint64
	// size is the length of the encoded header.
	size int
}

func (h replyHeader) getErrorCode() iproto.Error {
	if h.replyType&iproto.IPROTO_TYPE_ERROR == 0 {
		return tarantool.ErrorNo
	}
	return iproto.Error(h.replyType &^ iproto.IPROTO_TYPE_ERROR)
}

func parseReplyHeader(data []byte) (header replyHeader, err error) {
	keyCount, rest, err := msgp.ReadMapHeaderBytes(data)
	for ; keyCount > 0 && err == nil; keyCount-- {
		var key, value uint64
		key, rest, err = msgp.ReadUint64Bytes(rest)
		if err == nil {
			value, rest, err = msgp.ReadUint64Bytes(rest)
		}
		switch iproto.Key(key) {
		case iproto.IPROTO_REQUEST_TYPE:
			header.replyType = iproto.Type(value)
		case iproto.IPROTO_SYNC:
			header.sync = value
		}
	}
	header.size = len(data) - len(rest)
	return header, err
}
