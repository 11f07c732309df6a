package binlog

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/rowcodec"
)

// largeValueFilter copies row images without their large values.
type largeValueFilter struct {
	input  *bufio.Reader
	output *bytes.Buffer
	event  *Event
	err    error
}

func (f *largeValueFilter) copyRows(emitRows func() error) error {
	rows := &f.event.Rows
	columnCount := len(f.event.Table.Columns)
	if columnCount == 0 || len(rows.Before) != (columnCount+7)/8 || rowcodec.CountColumns(rows.After, columnCount) == 0 {
		return errCorrupt
	}
	for {
		if _, err := f.input.Peek(1); errors.Is(err, io.EOF) {
			return emitRows()
		}
		if rows.Action != rowcodec.Inserted {
			f.copyImage(rows.Before)
		}
		if rows.Action == rowcodec.PartialUpdate {
			valueOptions := f.copyBytes(1)[0]
			if hasPartialJSON := valueOptions&1 != 0; hasPartialJSON {
				f.copyBytes((f.countJSONColumns() + 7) / 8)
			}
		}
		if rows.Action != rowcodec.Deleted {
			f.copyImage(rows.After)
		}
		if f.err == nil && f.output.Len() > maxBlockBytes {
			f.err = emitRows()
		}
		if f.err != nil {
			return f.err
		}
	}
}

func (f *largeValueFilter) countJSONColumns() (count int) {
	for _, column := range f.event.Table.Columns {
		if column.Type == mysql.MYSQL_TYPE_JSON {
			count++
		}
	}
	return count
}

func (f *largeValueFilter) copyImage(presenceBitmap []byte) {
	columns := f.event.Table.Columns
	nullBitmap := bytes.Clone(f.copyBytes((rowcodec.CountColumns(presenceBitmap, len(columns)) + 7) / 8))
	presentCount := 0
	for i := 0; i < len(columns) && f.err == nil; i++ {
		if !rowcodec.IsBitSet(presenceBitmap, i) {
			continue
		}
		isNull := rowcodec.IsBitSet(nullBitmap, presentCount)
		presentCount++
		if isNull {
			continue
		}
		size := columns[i].Size
		if columns[i].Prefix > 0 {
			prefix := f.copyBytes(columns[i].Prefix)
			size = int(mysql.FixedLengthInt(prefix))
			if size > maxValueBytes && f.err == nil {
				copy(prefix, littleEndian.AppendUint64(nil, uint64(rowcodec.GetElidedLength(len(prefix)))))
				_, f.err = f.input.Discard(size)
				continue
			}
		}
		f.copyBytes(size)
	}
}

// copyBytes copies size bytes to the output, and returns that part of it. After an error it writes zeros.
func (f *largeValueFilter) copyBytes(size int) []byte {
	f.output.Write(make([]byte, min(size, maxValueBytes)))
	copied := f.output.Bytes()[f.output.Len()-min(size, maxValueBytes):]
	if f.err == nil {
		_, f.err = io.ReadFull(f.input, copied)
	}
	return copied
}
