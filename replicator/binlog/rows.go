package binlog

import (
	"bytes"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
)

// maxTableMaps bounds the cached table maps. A table gets a new id whenever the source reopens it.
const maxTableMaps = 20000

// rowFormat is one of the types of rows event.
type rowFormat struct {
	isValid bool
	action  rowcodec.Action
	// hasExtraData is set when the header has a part of variable length.
	hasExtraData, isCompressed bool
}

var rowFormats = [256]rowFormat{
	replication.WRITE_ROWS_EVENTv1:                      {isValid: true, action: rowcodec.Inserted},
	replication.UPDATE_ROWS_EVENTv1:                     {isValid: true, action: rowcodec.Updated},
	replication.DELETE_ROWS_EVENTv1:                     {isValid: true, action: rowcodec.Deleted},
	replication.WRITE_ROWS_EVENTv2:                      {isValid: true, action: rowcodec.Inserted, hasExtraData: true},
	replication.UPDATE_ROWS_EVENTv2:                     {isValid: true, action: rowcodec.Updated, hasExtraData: true},
	replication.DELETE_ROWS_EVENTv2:                     {isValid: true, action: rowcodec.Deleted, hasExtraData: true},
	replication.PARTIAL_UPDATE_ROWS_EVENT:               {isValid: true, action: rowcodec.PartialUpdate, hasExtraData: true},
	replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:  {isValid: true, action: rowcodec.Inserted, isCompressed: true},
	replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: {isValid: true, action: rowcodec.Updated, isCompressed: true},
	replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: {isValid: true, action: rowcodec.Deleted, isCompressed: true},
}

// getTableID reads the six bytes that start table maps and rows events; two bytes of flags follow.
func getTableID(body []byte) uint64 { return littleEndian.Uint64(body) & (1<<48 - 1) }

func (r *reader) parseTableMap(body []byte) error {
	if len(body) < 8 {
		return errCorrupt
	}
	id := getTableID(body)
	raw := body[8:]
	if cached := r.tableMapsByID[id]; cached != nil && bytes.Equal(cached.rawBytes, raw) {
		return nil
	}
	if cached := r.tableMapCache[string(raw)]; cached != nil {
		r.tableMapsByID[id] = cached
		return nil
	}
	// The parts are the database, the table, the column types and their metadata.
	terminatorSizes := [4]uint64{1, 1, 0, 0}
	var parts [4][]byte
	rest := raw
	for i := range parts {
		size, after, isValid := source.CutLength(rest)
		if !isValid || size >= uint64(len(after)) {
			return errCorrupt
		}
		parts[i] = after[:size]
		rest = after[size+terminatorSizes[i]:]
	}
	table := &Table{Name: ddl.Name{Database: string(parts[0]), Table: string(parts[1])}, rawBytes: bytes.Clone(raw)}
	table.Columns, table.Err = value.ParseColumnMetadata(parts[2], parts[3])
	if len(r.tableMapCache) >= maxTableMaps {
		clear(r.tableMapCache)
	}
	r.tableMapsByID[id] = table
	r.tableMapCache[string(raw)] = table
	return nil
}

// parseRowsHeader reads a rows event up to its images, which it returns in Rows.Images.
func (r *reader) parseRowsHeader(format rowFormat, body []byte, event *Event) error {
	if len(body) < 10 || !r.isOpen {
		return errCorrupt
	}
	event.Table = r.tableMapsByID[getTableID(body)]
	event.Rows.Action = format.action
	flags := littleEndian.Uint16(body[6:])
	event.NoForeignKeyChecks = flags&replication.NO_FOREIGN_KEY_CHECKS_F != 0
	event.LogsCascades = r.logsCascades && flags&replication.USE_SQL_FOREIGN_KEY_F != 0
	offset := 8
	if format.hasExtraData {
		offset += int(littleEndian.Uint16(body[8:]))
	}
	columnCount, rest, isValid := source.CutLength(body[min(offset, len(body)):])
	bitmapSize := (columnCount + 7) / 8
	bitmapCount := uint64(1)
	if format.action == rowcodec.Updated || format.action == rowcodec.PartialUpdate {
		bitmapCount = 2
	}
	if !isValid || columnCount > 1<<16 || bitmapCount*bitmapSize > uint64(len(rest)) {
		return errCorrupt
	}
	imagesOffset := bitmapCount * bitmapSize
	event.Rows.Before = rest[:bitmapSize]
	event.Rows.After = rest[imagesOffset-bitmapSize : imagesOffset]
	event.Rows.Images = rest[imagesOffset:]
	if event.Table == nil && len(event.Rows.Images) > 0 {
		return fmt.Errorf("%w: rows without a table map", errCorrupt)
	}
	return nil
}

// parseRows adds an event that refers to body, which must stay valid until the block is flushed.
func (r *reader) parseRows(format rowFormat, body []byte) error {
	if format.isCompressed {
		return r.parseStreamedRows(format, bytes.NewReader(body), int64(len(body)))
	}
	event := r.addEvent(Rows)
	err := r.parseRowsHeader(format, body, event)
	if err != nil || event.Table == nil {
		r.block.events = r.block.events[:len(r.block.events)-1]
	}
	return err
}

// parseCompressionHeader returns the uncompressed size of MariaDB's compressed data, and the size of its header.
func parseCompressionHeader(data []byte) (size int64, headerSize int, err error) {
	if len(data) == 0 || len(data) <= int(data[0]&7) {
		return 0, 0, errCorrupt
	}
	headerSize = 1 + int(data[0]&7)
	return int64(mysql.BFixedLengthInt(data[1:headerSize])), headerSize, nil
}
