package rowcodec

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// Action is the type of a rows event.
type Action uint8

// The actions. A PartialUpdate may contain JSON diffs instead of documents.
const (
	Inserted Action = iota
	Updated
	PartialUpdate
	Deleted
)

// Rows is the body of a binlog rows event.
type Rows struct {
	Action Action
	// Before and After are bitmaps of the columns that each image contains.
	Before, After []byte
	Images        []byte
}

// ErrMalformed reports a row image that does not match its table map.
var ErrMalformed = errors.New("a row image does not match its table map")

// GetElidedLength returns the length that marks a value as removed from an image, for a
// length prefix of prefixSize bytes. No buffered image has a value of that length.
func GetElidedLength(prefixSize int) int { return 1<<(8*prefixSize) - 1 }

type cellState uint8

const (
	// absent is a column that the image omits; in an after image it has not changed.
	absent cellState = iota
	null
	present
	// unavailable is a column that is in the image without a usable value.
	unavailable
)

// cell is one column of one image.
type cell struct {
	data  []byte
	state cellState
}

func (c *cell) isEqual(other *cell) bool {
	return c.state == other.state && c.state != unavailable && (c.state != present || bytes.Equal(c.data, other.data))
}

// imageParser parses row images and extracts the cells of the selected columns.
type imageParser struct {
	columns, presentColumns []columnLayout
	jsonColumnCount         int
	before, after           []cell
	// isGenerated marks the cells whose value can change without being logged.
	isGenerated []bool
}

// columnLayout is the size of a column in a row image: size bytes, or a length of prefixSize bytes
// and that many more. cell is -1 for a column that is not selected.
type columnLayout struct {
	size       int32
	prefixSize uint8
	isJSON     bool
	cell       int16
}

func newImageParser(table *schema.Table, metadata []value.ColumnMetadata) (imageParser, error) {
	if !table.MatchesColumnCount(metadata) {
		expectedCount := len(table.Columns) + table.HiddenColumnCount
		return imageParser{}, fmt.Errorf("the binlog has %d columns for %s, but its definition has %d", len(metadata), schema.FormatName(table.Name), expectedCount)
	}
	p := imageParser{columns: make([]columnLayout, len(metadata))}
	for i, columnMetadata := range metadata {
		if i < len(table.Columns) && columnMetadata.NeedsColumnDefinition() {
			if table.Columns[i].Definition == "" {
				return imageParser{}, fmt.Errorf("%s.%s has an old temporal format of unknown size", schema.FormatName(table.Name), table.Columns[i].Name)
			}
			columnMetadata = columnMetadata.ResolveSize(table.Columns[i])
		}
		p.columns[i] = columnLayout{size: int32(columnMetadata.Size), prefixSize: uint8(columnMetadata.Prefix), isJSON: columnMetadata.Type == mysql.MYSQL_TYPE_JSON, cell: -1}
		if p.columns[i].isJSON {
			p.jsonColumnCount++
		}
	}
	return p, nil
}

// selectColumn returns the index of the cell that will contain column.
func (p *imageParser) selectColumn(table *schema.Table, column int) int {
	layout := &p.columns[column]
	if layout.cell < 0 {
		layout.cell = int16(len(p.before))
		p.before = append(p.before, cell{})
		p.after = append(p.after, cell{})
		p.isGenerated = append(p.isGenerated, table.Columns[column].IsGenerated)
	}
	return int(layout.cell)
}

// parseRow reads one row into before, after or both, and returns the remaining images.
func (p *imageParser) parseRow(rows *Rows, images []byte) ([]byte, error) {
	switch rows.Action {
	case Inserted:
		return p.parseImage(images, rows.After, nil, p.after)
	case Deleted:
		return p.parseImage(images, rows.Before, nil, p.before)
	case Updated, PartialUpdate:
	}
	images, err := p.parseImage(images, rows.Before, nil, p.before)
	if err != nil {
		return nil, err
	}
	var partialJSON []byte
	if rows.Action == PartialUpdate {
		if len(images) == 0 {
			return nil, ErrMalformed
		}
		size := int(images[0]&1) * (p.jsonColumnCount + 7) / 8
		if len(images) < 1+size {
			return nil, ErrMalformed
		}
		partialJSON = images[1 : 1+size]
		images = images[1+size:]
	}
	images, err = p.parseImage(images, rows.After, partialJSON, p.after)
	if err != nil {
		return nil, err
	}
	for i := range p.after {
		after := &p.after[i]
		if after.state != absent {
			continue
		}
		if p.isGenerated[i] {
			after.state = unavailable
		} else {
			*after = p.before[i]
		}
	}
	return images, nil
}

// CountColumns counts the set bits among the first width bits of bitmap.
func CountColumns(bitmap []byte, width int) int {
	count := 0
	for i, b := range bitmap {
		if paddingBits := 8*(i+1) - width; paddingBits > 0 {
			b &= 0xff >> paddingBits
		}
		count += bits.OnesCount8(b)
	}
	return count
}

// IsBitSet reads one bit of a binlog bitmap.
func IsBitSet(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }

func (p *imageParser) parseImage(data, bitmap, partialJSON []byte, cells []cell) ([]byte, error) {
	if len(bitmap) != (len(p.columns)+7)/8 {
		return nil, ErrMalformed
	}
	columns := p.columns
	if CountColumns(bitmap, len(columns)) != len(columns) {
		columns = p.listPresentColumns(bitmap, cells)
	}
	rest, ok := extractCells(columns, data, cells)
	if !ok {
		return nil, ErrMalformed
	}
	if len(partialJSON) > 0 {
		p.markPartialJSON(partialJSON, cells)
	}
	return rest, nil
}

// listPresentColumns returns the columns of a partial image, and marks the other cells as absent.
func (p *imageParser) listPresentColumns(bitmap []byte, cells []cell) []columnLayout {
	p.presentColumns = p.presentColumns[:0]
	for i, column := range p.columns {
		if IsBitSet(bitmap, i) {
			p.presentColumns = append(p.presentColumns, column)
		} else if column.cell >= 0 {
			cells[column.cell] = cell{}
		}
	}
	return p.presentColumns
}

// markPartialJSON marks the JSON cells that contain a diff as unavailable.
func (p *imageParser) markPartialJSON(partialJSON []byte, cells []cell) {
	jsonIndex := 0
	for _, column := range p.columns {
		if !column.isJSON {
			continue
		}
		if column.cell >= 0 && cells[column.cell].state == present && IsBitSet(partialJSON, jsonIndex) {
			cells[column.cell].state = unavailable
		}
		jsonIndex++
	}
}

// extractCells is the hot loop. It parses one image that contains exactly the given columns.
func extractCells(columns []columnLayout, data []byte, cells []cell) (rest []byte, ok bool) {
	offset := (len(columns) + 7) / 8
	if len(data) < offset {
		return nil, false
	}
	var nulls byte
	for i, column := range columns {
		nulls >>= 1
		if i&7 == 0 {
			nulls = data[i>>3]
		}
		state := present
		size := int(column.size)
		prefixSize := int(column.prefixSize)
		if nulls&1 != 0 {
			state = null
			size = 0
		} else if prefixSize > 0 {
			if offset+prefixSize > len(data) {
				return nil, false
			}
			size = int(data[offset])
			for b := 1; b < prefixSize; b++ {
				size |= int(data[offset+b]) << (8 * b)
			}
			offset += prefixSize
			if prefixSize > 2 && size == GetElidedLength(prefixSize) {
				state = unavailable
				size = 0
			}
		}
		offset += size
		if column.cell >= 0 {
			if offset > len(data) {
				return nil, false
			}
			c := &cells[column.cell]
			c.data = data[offset-size : offset]
			c.state = state
		}
	}
	if offset > len(data) {
		return nil, false
	}
	return data[offset:], true
}

// forEachRow calls handleRow for every row of an event.
func (p *imageParser) forEachRow(rows *Rows, handleRow func()) error {
	for images := rows.Images; len(images) > 0; {
		rest, err := p.parseRow(rows, images)
		if err != nil {
			return err
		}
		if len(rest) == len(images) {
			return ErrMalformed
		}
		handleRow()
		images = rest
	}
	return nil
}

// columnReader encodes a cell, or a constant, as one msgpack value.
type columnReader struct {
	*mapping.FieldEncoder
	cell   int
	encode value.Encoder
	// computed is set, and cell is -1, for an expression.
	computed *computedCell
}

func (p *imageParser) newColumnReaders(table *schema.Table, metadata []value.ColumnMetadata, encoders []mapping.FieldEncoder) ([]columnReader, error) {
	readers := make([]columnReader, len(encoders))
	for i := range encoders {
		encoder := &encoders[i]
		readers[i] = columnReader{FieldEncoder: encoder, cell: -1}
		if encoder.Codec == nil {
			continue
		}
		if encoder.Expression != nil {
			var err error
			readers[i].computed, err = p.newComputedCell(table, metadata, encoder)
			if err != nil {
				return nil, err
			}
			continue
		}
		encode, err := encoder.Codec.NewImageEncoder(metadata[encoder.Column].ResolveSize(table.Columns[encoder.Column]))
		if err != nil {
			return nil, fmt.Errorf("the binlog's %s.%s differs from its definition: %w", schema.FormatName(table.Name), table.Columns[encoder.Column].Name, err)
		}
		readers[i].cell = p.selectColumn(table, encoder.Column)
		readers[i].encode = encode
	}
	return readers, nil
}

// errAbsent reports a column that an image omits.
var errAbsent = errors.New("the row image lacks the column")

// appendValue encodes the reader's cell. On an error it returns dst unchanged.
func (r *columnReader) appendValue(dst []byte, cells []cell) ([]byte, error) {
	if r.cell < 0 {
		if r.computed != nil {
			return r.computed.appendValue(dst, cells)
		}
		return append(dst, r.Constant...), nil
	}
	switch c := &cells[r.cell]; c.state {
	case present:
		out, err := r.encode(dst, c.data)
		if err != nil {
			return dst, err
		}
		return out, nil
	case null:
		return append(dst, r.Codec.GetNull()...), nil
	case unavailable:
		return dst, value.ErrValueUnavailable
	case absent:
	}
	return dst, errAbsent
}

// areUnchanged reports whether the readers' columns are equal in the before and after images.
func (p *imageParser) areUnchanged(readers []columnReader) bool {
	for i := range readers {
		c := readers[i].cell
		if c >= 0 && !p.before[c].isEqual(&p.after[c]) {
			return false
		}
		if c < 0 && readers[i].computed != nil && !p.areUnchanged(readers[i].computed.operands) {
			return false
		}
	}
	return true
}

// isUnavailable reports whether err means that only the source has the value.
func isUnavailable(err error) bool {
	return errors.Is(err, errAbsent) || errors.Is(err, value.ErrValueUnavailable)
}
