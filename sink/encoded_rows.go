package sink

import (
	"slices"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// RowEncoding holds what the operations for a scanned row depend on, besides the row and its space's layout.
type RowEncoding struct {
	mode    Mode
	compare bool
}

// GetRowEncoding returns the encoding with which AddScannedRow now writes a row of space.
func (b *Batch) GetRowEncoding(space *mapping.Space, compare bool) RowEncoding {
	return RowEncoding{mode: b.Modes[space.Index], compare: compare}
}

// EncodedRows holds the operations for scanned rows, so that the batches of several targets need only copy them.
type EncodedRows struct {
	batch Batch
	// ends has the size of batch before the first row, and after each.
	ends []batchSize
}

type batchSize struct{ headerBytes, dataBytes, operationCount int }

// EncodeEntries replaces the rows by entries, which belong to one space. One with a ConversionError gets no operation.
func (r *EncodedRows) EncodeEntries(entries []change.KeyChange, encoding RowEncoding) {
	b := &r.batch
	b.Finish()
	r.ends = append(r.ends[:0], batchSize{})
	if len(entries) == 0 {
		return
	}
	spaceIndex := entries[0].Space.Index
	b.Modes = make([]Mode, spaceIndex+1)
	b.Modes[spaceIndex] = encoding.mode
	for i := range entries {
		if !slices.ContainsFunc(entries[i].Parts, func(part change.MappingChange) bool { return part.Kind == change.ConversionError }) {
			b.AddScannedRow(&entries[i], encoding.compare)
		}
		r.ends = append(r.ends, batchSize{headerBytes: len(b.headers), dataBytes: len(b.data), operationCount: b.operationCount})
	}
}

// TryAddEncodedRow is AddScannedRow for the entry of rows with index. It returns false if that has no operation.
func (b *Batch) TryAddEncodedRow(rows *EncodedRows, index int) bool {
	start := &rows.ends[index]
	end := &rows.ends[index+1]
	if start.operationCount == end.operationCount {
		return false
	}
	if len(b.coalescer.Entries) > 0 {
		b.flushCoalescer()
	}
	b.headers = append(b.headers, rows.batch.headers[start.headerBytes:end.headerBytes]...)
	b.data = append(b.data, rows.batch.data[start.dataBytes:end.dataBytes]...)
	b.operationCount += end.operationCount - start.operationCount
	return true
}
