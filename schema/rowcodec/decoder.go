// Package rowcodec converts binlog row images and SELECT results to changes, with no decoded rows in between.
package rowcodec

import (
	"errors"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// Decoder converts a table's rows events to changes.
type Decoder interface {
	// Decode appends the changes that rows cause in one bound table.
	Decode(rows *Rows, changes *change.Buffer) error
}

// rowDecoder decodes the events of the mapped table itself.
type rowDecoder struct {
	imageParser
	table                                   *mapping.BoundTable
	keyReaders, valueReaders, filterReaders []columnReader
	// scanOrderReaders read the columns of the scan order that are not in the key, and those of the time windows.
	scanOrderReaders []columnReader
	// filterValues holds the filter's operands, which are stored in filterArena.
	filterValues   [][]byte
	filterArena    []byte
	virtualColumns []virtualColumn
}

// NewDecoder binds boundTable to the metadata of a table map. An error means that the
// table in the binlog does not match the table version.
func NewDecoder(boundTable *mapping.BoundTable, metadata []value.ColumnMetadata) (Decoder, error) {
	table := &boundTable.Version.Table
	parser, err := newImageParser(table, metadata)
	if err != nil {
		return nil, err
	}
	d := &rowDecoder{imageParser: parser, table: boundTable, filterValues: make([][]byte, len(boundTable.FilterEncoders))}
	var keyErr, valueErr, filterErr, scanOrderErr, virtualErr error
	d.keyReaders, keyErr = d.newColumnReaders(table, metadata, boundTable.KeyEncoders)
	d.valueReaders, valueErr = d.newColumnReaders(table, metadata, boundTable.ValueEncoders)
	d.filterReaders, filterErr = d.newColumnReaders(table, metadata, boundTable.FilterEncoders)
	d.scanOrderReaders, scanOrderErr = d.newColumnReaders(table, metadata, append(boundTable.ScanOrder.ListUnmappedEncoders(), boundTable.ListWindowEncoders()...))
	d.virtualColumns, virtualErr = d.newVirtualColumns(metadata)
	return d, errors.Join(keyErr, valueErr, filterErr, scanOrderErr, virtualErr)
}

func (d *rowDecoder) Decode(rows *Rows, changes *change.Buffer) error {
	changes.Arena = change.GrowArena(changes.Arena, min(len(rows.Images), 1<<20))
	if space := d.table.Mapping.Space; space.Sharding != nil {
		defer changes.ComputeBuckets(space, len(changes.Changes))
	}
	return d.forEachRow(rows, func() {
		for i := range d.virtualColumns {
			d.virtualColumns[i].resolveCells(rows.Action, d.before, d.after)
		}
		switch rows.Action {
		case Inserted:
			d.decodeInsert(changes)
		case Deleted:
			d.decodeDelete(changes)
		case Updated, PartialUpdate:
			d.decodeUpdate(changes)
		}
	})
}

func (d *rowDecoder) decodeInsert(changes *change.Buffer) {
	switch d.matchFilter(d.after) {
	case expr.Accept:
		d.appendAfterImage(changes, change.Insert, false)
	case expr.Indeterminate:
		d.appendAfterImage(changes, change.InvalidateKey, false)
	case expr.Reject:
	}
}

func (d *rowDecoder) decodeUpdate(changes *change.Buffer) {
	tableMapping := d.table.Mapping
	if !d.areUnchanged(d.keyReaders) {
		d.decodeDelete(changes)
		d.decodeInsert(changes)
		return
	}
	// A row that moves behind the cursor of a scan is never read, so the stream must write all of it.
	// So must it for a row that moves into a time window.
	// Test: TestRowMovedBehindTheCursorArrives.
	isMoved := !d.areUnchanged(d.scanOrderReaders)
	isSameMatch := d.areUnchanged(d.filterReaders)
	if !isMoved && isSameMatch && tableMapping.UpdateCall == "" && d.areUnchanged(d.valueReaders) {
		return
	}
	after := d.matchFilter(d.after)
	before := after
	if !isSameMatch {
		before = d.matchFilter(d.before)
	}
	switch {
	case after == expr.Reject:
		d.decodeDelete(changes)
	case after == expr.Accept && before == expr.Reject:
		d.appendAfterImage(changes, change.Insert, false)
	case after == expr.Accept:
		d.appendAfterImage(changes, change.Update, !isMoved && before == expr.Accept)
	case !isMoved && isSameMatch && tableMapping.Index == 0 && !tableMapping.MayHaveKeyConflicts:
		// The tuple exists exactly if the row matched the filter, so a patch is correct either way.
		d.appendAfterImage(changes, change.Patch, true)
	default:
		d.appendAfterImage(changes, change.InvalidateKey, false)
	}
}

func (d *rowDecoder) decodeDelete(changes *change.Buffer) {
	if d.matchFilter(d.before) == expr.Reject {
		return
	}
	key, err := d.appendKey(changes, d.before)
	if isUnavailable(err) {
		d.handleMissingKey(changes)
	}
	if err != nil {
		// A key that cannot be converted was never stored.
		return
	}
	start := len(changes.Arena)
	if d.table.Mapping.DeleteCall != "" {
		for i := range d.valueReaders {
			changes.Arena, err = d.valueReaders[i].appendValue(changes.Arena, d.before)
			if err != nil {
				changes.Arena = append(changes.Arena, d.valueReaders[i].Codec.GetNull()...)
			}
		}
	}
	changes.Changes = append(changes.Changes, change.Change{Table: d.table, Kind: change.Delete, Key: key, Values: changes.GetArenaSlice(start)})
}

// appendAfterImage appends the after image as a change of the given kind. If the image lacks
// values, the kind becomes Patch where mayPatch allows it, and InvalidateKey otherwise.
func (d *rowDecoder) appendAfterImage(changes *change.Buffer, kind change.Kind, mayPatch bool) {
	key, err := d.appendKey(changes, d.after)
	if isUnavailable(err) {
		d.handleMissingKey(changes)
		return
	}
	start := len(changes.Arena)
	for i := 0; i < len(d.valueReaders) && kind != change.InvalidateKey && err == nil; i++ {
		reader := &d.valueReaders[i]
		changes.Arena, err = reader.appendValue(changes.Arena, d.after)
		if err == nil {
			continue
		}
		switch {
		case mayPatch && errors.Is(err, errAbsent):
			changes.Arena = append(changes.Arena, mapping.UnchangedValue)
			kind = change.Patch
			err = nil
		case isUnavailable(err):
			kind = change.InvalidateKey
			err = nil
		default:
			err = d.table.WrapConversionError(reader.FieldEncoder, err)
		}
	}
	rowChange := change.Change{Table: d.table, Kind: kind, Key: key, Values: changes.GetArenaSlice(start)}
	if err != nil {
		rowChange.Kind = change.ConversionError
		rowChange.Values = []byte(err.Error())
	} else if kind == change.Patch && d.table.Mapping.UpdateCall != "" {
		rowChange.Kind = change.InvalidateKey
	}
	changes.Changes = append(changes.Changes, rowChange)
}

func (d *rowDecoder) handleMissingKey(changes *change.Buffer) {
	changes.InvalidateAllRows(d.table, "a row image of "+d.table.FormatName()+" lacks the key")
}

func (d *rowDecoder) appendKey(changes *change.Buffer, cells []cell) ([]byte, error) {
	key, failed, err := appendArray(changes, d.keyReaders, cells)
	if err != nil {
		return nil, d.table.WrapConversionError(failed.FieldEncoder, err)
	}
	return key, nil
}

// appendArray encodes cells as one msgpack array, or returns the reader that failed.
func appendArray(changes *change.Buffer, readers []columnReader, cells []cell) (array []byte, failed *columnReader, err error) {
	start := len(changes.Arena)
	changes.Arena = msgp.AppendArrayHeader(changes.Arena, uint32(len(readers)))
	for i := range readers {
		changes.Arena, err = readers[i].appendValue(changes.Arena, cells)
		if err != nil {
			return nil, &readers[i], err
		}
	}
	return changes.GetArenaSlice(start), nil, nil
}

func (d *rowDecoder) matchFilter(cells []cell) expr.MatchResult {
	if d.table.Filter == nil {
		return expr.Accept
	}
	d.filterArena = d.filterArena[:0]
	for i := range d.filterReaders {
		start := len(d.filterArena)
		var err error
		d.filterArena, err = d.filterReaders[i].appendValue(d.filterArena, cells)
		if err != nil {
			d.filterValues[i] = nil
		} else {
			d.filterValues[i] = d.filterArena[start:]
		}
	}
	return d.table.Filter.Match(d.filterValues)
}
