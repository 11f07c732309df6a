package binlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/value"
)

const (
	// maxEventBytes is the largest event held in memory. From a larger rows event,
	// values over maxValueBytes are elided; if one is mapped, its row is read by key.
	maxEventBytes = 2 << 20
	maxValueBytes = 64 << 10
	// maxZstdWindowBytes is what zstd's highest level needs.
	maxZstdWindowBytes = 128 << 20
	// maxRowsHeaderBytes covers a rows event's header for the widest table.
	maxRowsHeaderBytes = 2048
)

// parseStreamedEvent handles one event whose body is still to be read. It may leave some unread.
func (r *reader) parseStreamedEvent(h eventHeader, body io.Reader, size int64) error {
	kind := h.getType()
	if kind == replication.TRANSACTION_PAYLOAD_EVENT {
		return r.parsePayload(body)
	}
	if format := rowFormats[kind]; format.isValid && (format.isCompressed || size > maxEventBytes) {
		return r.parseStreamedRows(format, body, size)
	}
	r.scratch.Reset()
	if _, err := io.CopyN(&r.scratch, body, min(size, maxEventBytes)); err != nil {
		return err
	}
	if size > maxEventBytes && (kind == replication.QUERY_EVENT || kind == replication.MARIADB_QUERY_COMPRESSED_EVENT) {
		return r.parseQuery(h, r.scratch.Bytes(), true)
	}
	if rowFormats[kind].isValid {
		return r.parseEvent(h, change.CopyToArena(&r.block.arena, r.scratch.Bytes()))
	}
	return r.parseEvent(h, r.scratch.Bytes())
}

// parsePayload reads the events of a compressed transaction, one at a time.
func (r *reader) parsePayload(body io.Reader) error {
	events, err := r.openPayload(body)
	if err != nil {
		return err
	}
	h := make(eventHeader, headerSize)
	for {
		_, err := io.ReadFull(events, h)
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		inner := &io.LimitedReader{R: events, N: int64(h.getSize()) - headerSize}
		if inner.N < 0 || h.getType() == replication.TRANSACTION_PAYLOAD_EVENT {
			return errCorrupt
		}
		if err := r.parseStreamedEvent(h, inner, inner.N); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, inner, inner.N); err != nil {
			return err
		}
		if err := r.flushBlockIfFull(); err != nil {
			return err
		}
	}
}

func (r *reader) openPayload(body io.Reader) (io.Reader, error) {
	// The header is a list of type, length and value; all but the values fit in a byte.
	compression := uint64(replication.ZSTD)
	var field [2 + 255]byte
	for {
		if _, err := io.ReadFull(body, field[:1]); err != nil {
			return nil, err
		}
		if field[0] == replication.OTW_PAYLOAD_HEADER_END_MARK {
			break
		}
		if _, err := io.ReadFull(body, field[1:2]); err != nil {
			return nil, err
		}
		content := field[2 : 2+int(field[1])]
		if _, err := io.ReadFull(body, content); err != nil {
			return nil, err
		}
		if field[0] == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compression, _, _ = source.CutLength(content)
		}
	}
	if compression == replication.NONE {
		return body, nil
	}
	if r.zstd == nil {
		var err error
		r.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindowBytes))
		if err != nil {
			return nil, err
		}
	}
	return r.zstd, r.zstd.Reset(body)
}

// parseStreamedRows reads a rows event that is compressed or larger than maxEventBytes.
func (r *reader) parseStreamedRows(format rowFormat, body io.Reader, size int64) error {
	start := make([]byte, min(size, maxRowsHeaderBytes))
	if _, err := io.ReadFull(body, start); err != nil {
		return err
	}
	var event Event
	if err := r.parseRowsHeader(format, start, &event); err != nil || event.Table == nil {
		return err
	}
	images := io.MultiReader(bytes.NewReader(event.Rows.Images), body)
	if format.isCompressed {
		uncompressedSize, dataOffset, err := parseCompressionHeader(event.Rows.Images)
		if err != nil {
			return err
		}
		size = uncompressedSize
		images, err = zlib.NewReader(io.MultiReader(bytes.NewReader(event.Rows.Images[dataOffset:]), body))
		if err != nil {
			return fmt.Errorf("%w: %w", errCorrupt, err)
		}
	}
	emitRows := func() error {
		event.Rows.Images = change.CopyToArena(&r.block.arena, r.scratch.Bytes())
		*r.addEvent(Rows) = event
		r.scratch.Reset()
		return r.flushBlockIfFull()
	}
	r.scratch.Reset()
	if size > maxEventBytes && slices.ContainsFunc(event.Table.Columns, value.ColumnMetadata.NeedsColumnDefinition) {
		event.Table = &Table{Name: event.Table.Name, Err: errors.New("an oversized row has a temporal column in an old format, whose size is not in the binlog")}
	}
	if event.Table.Err != nil {
		return emitRows()
	}
	if size <= maxEventBytes {
		if _, err := io.CopyN(&r.scratch, images, size); err != nil {
			return err
		}
		return emitRows()
	}
	filter := largeValueFilter{input: bufio.NewReaderSize(images, maxValueBytes), output: &r.scratch, event: &event}
	return filter.copyRows(emitRows)
}
