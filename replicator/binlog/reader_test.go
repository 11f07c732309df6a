package binlog

import (
	"bufio"
	"bytes"
	"hash/crc32"
	"runtime"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
)

var (
	insert    = newRowsEvent(replication.WRITE_ROWS_EVENTv2, buildImage(1, []byte("one")))
	prepareXA = testEvent{replication.XA_PREPARE_LOG_EVENT, []byte{0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 'a'}}
)

var transactionCases = map[string]struct {
	events   []testEvent
	expected []Kind
}{
	"commit":        {[]testEvent{newGTIDEvent(1), begin, tableMap, insert, xid}, []Kind{Rows, Commit}},
	"tagged GTID":   {[]testEvent{taggedGTID, begin, xid}, []Kind{Commit}},
	"payload":       {[]testEvent{newGTIDEvent(1), newPayloadEvent(true, begin, tableMap, insert, xid)}, []Kind{Rows, Commit}},
	"plain payload": {[]testEvent{newGTIDEvent(1), newPayloadEvent(false, begin, tableMap, insert, xid)}, []Kind{Rows, Commit}},
	"compressed rows": {
		[]testEvent{newMariaDBGTIDEvent(1), tableMap, newRowsEvent(replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1, buildImage(1, nil)), xid},
		[]Kind{Rows, Commit},
	},
	"DDL": {[]testEvent{newGTIDEvent(1), newQueryEvent("DROP TABLE t")}, []Kind{Statement, Commit}},
	"compressed DDL": {
		[]testEvent{newGTIDEvent(1), {replication.MARIADB_QUERY_COMPRESSED_EVENT, newQueryEvent(string(compressAsMariaDB([]byte("DROP TABLE t")))).body}},
		[]Kind{Statement, Commit},
	},
	"savepoint": {
		[]testEvent{begin, newQueryEvent("SAVEPOINT `a`"), newQueryEvent("ROLLBACK TO `a`"), newQueryEvent("ROLLBACK")},
		[]Kind{Savepoint, RollbackTo, Rollback},
	},
	"XA": {
		[]testEvent{newQueryEvent("XA START X'61',X'',1"), newQueryEvent("XA END X'61',X'',1"), prepareXA, newQueryEvent("XA COMMIT X'61',X'',1")},
		[]Kind{Prepare, CommitXA},
	},
	"never ended":  {[]testEvent{newGTIDEvent(1), begin, tableMap, insert, newGTIDEvent(2)}, []Kind{Rows, Rollback}},
	"incident":     {[]testEvent{{replication.INCIDENT_EVENT, nil}}, []Kind{Gap, Commit}},
	"unknown type": {[]testEvent{{99, nil}}, []Kind{Gap, Progress}},
}

func listKinds(events []Event) (list []Kind) {
	for _, e := range events {
		list = append(list, e.Kind)
	}
	return list
}

func TestTransactionsEndAsTheSourceEndedThem(t *testing.T) {
	for name, c := range transactionCases {
		actual, err := readEvents(t, c.events...)
		require.NoError(t, err, name)
		require.Equal(t, c.expected, listKinds(actual), name)
	}
}

func TestReopenedTableKeepsItsTableMap(t *testing.T) {
	withTableID8 := func(e testEvent) testEvent { return testEvent{e.eventType, append([]byte{8}, e.body[1:]...)} }
	actual, err := readEvents(t, begin, tableMap, insert, withTableID8(tableMap), withTableID8(insert), xid)
	require.NoError(t, err)
	require.Same(t, actual[0].Table, actual[1].Table)
}

func TestCorruptionIsReported(t *testing.T) {
	for name, events := range map[string][]testEvent{
		"rows without a table map":   {begin, insert},
		"rows outside a transaction": {tableMap, insert},
		"a commit of nothing":        {xid},
		"a payload in a payload":     {newPayloadEvent(false, newPayloadEvent(false))},
	} {
		_, err := readEvents(t, events...)
		require.ErrorIs(t, err, errCorrupt, name)
	}
}

func TestAnyFlippedByteIsDetected(t *testing.T) {
	e := newQueryEvent("DROP TABLE t")
	encoded := slices.Concat(e.buildHeader(100, checksumSize), e.body)
	encoded = littleEndian.AppendUint32(encoded, crc32.ChecksumIEEE(encoded))
	r := newReaderFixture(t, func(Event) {})
	defer r.stop()
	for i := range encoded {
		encoded[i] ^= 0x40
		require.ErrorIs(t, r.readBufferedEvent(encoded), errCorrupt, "byte %d", i)
		encoded[i] ^= 0x40
	}
	require.NoError(t, r.readBufferedEvent(encoded))
}

// requireImages checks the row images that the reader reports for one rows event.
func requireImages(t *testing.T, expected []byte, rows testEvent) {
	t.Helper()
	actual, err := readEvents(t, begin, tableMap, rows, xid)
	require.NoError(t, err)
	var images []byte
	for _, e := range actual {
		images = append(images, e.Rows.Images...)
	}
	require.True(t, bytes.Equal(expected, images), "the images differ: %d bytes for %d", len(images), len(expected))
}

func TestOversizedRowsLoseOnlyTheirLargeValues(t *testing.T) {
	kept := buildImage(1, bytes.Repeat([]byte("k"), maxValueBytes))
	oversized := buildImage(2, make([]byte, maxEventBytes))
	elided := littleEndian.AppendUint32(oversized[:5:5], uint32(rowcodec.GetElidedLength(4)))
	many := bytes.Repeat(kept, 6)
	for _, kind := range []replication.EventType{
		replication.WRITE_ROWS_EVENTv2, replication.UPDATE_ROWS_EVENTv2, replication.DELETE_ROWS_EVENTv1,
		replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1,
	} {
		requireImages(t, slices.Concat(many, elided, kept), newRowsEvent(kind, many, oversized, kept))
	}
	edits := []byte{1, 0}
	requireImages(t, slices.Concat(elided, edits, kept), newRowsEvent(replication.PARTIAL_UPDATE_ROWS_EVENT, oversized, edits, kept))
}

// FuzzEvents reads its input as events: a type, a length of two bytes and a body each.
func FuzzEvents(f *testing.F) {
	encodeEvents := func(events ...testEvent) (data []byte) {
		for _, e := range events {
			data = append(littleEndian.AppendUint16(append(data, byte(e.eventType)), uint16(len(e.body))), e.body...)
		}
		return data
	}
	for _, c := range transactionCases {
		f.Add(encodeEvents(c.events...), false)
		f.Add(encodeEvents(c.events...), true)
	}
	f.Add(encodeEvents(testEvent{replication.ROTATE_EVENT, append(littleEndian.AppendUint64(nil, 4), "bin.000002"...)},
		testEvent{replication.FORMAT_DESCRIPTION_EVENT, append([]byte("\x04\x008.4.0"), make([]byte, 70)...)}), false)
	f.Fuzz(func(t *testing.T, data []byte, isStreamed bool) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		set := mysql.NewMysqlGTIDSet()
		cursor := Cursor{gtidSet: &set}
		hasRowsWithoutTable := false
		r := newReaderFixture(t, func(e Event) {
			hasRowsWithoutTable = hasRowsWithoutTable || e.Kind == Rows && e.Table == nil
			if e.Kind.IsBoundary() {
				cursor.Advance(&e.End)
			}
		})
		for len(data) >= 3 {
			end := min(3+int(littleEndian.Uint16(data[1:])), len(data))
			if r.sendEvent(testEvent{replication.EventType(data[0]), data[3:end]}, isStreamed) != nil {
				break
			}
			data = data[end:]
		}
		r.stop()
		cursor.GetResumePoint()
		runtime.ReadMemStats(&after)
		require.False(t, hasRowsWithoutTable, "a rows event has no table")
		// The best compression that MySQL offers takes a window of 128 MiB.
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(300<<20))
	})
}

func FuzzLargeValueFilter(f *testing.F) {
	types := []byte{mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_BLOB}
	metadata := []byte{4, 4}
	row := buildImage(1, []byte("one"))
	f.Add(types, metadata, uint8(rowcodec.Inserted), []byte{7}, []byte{7}, row)
	f.Add(types, metadata, uint8(rowcodec.PartialUpdate), []byte{7}, []byte{7}, slices.Concat(row, []byte{1, 0}, row))
	f.Fuzz(func(t *testing.T, types, metadata []byte, action uint8, before, after, images []byte) {
		columns, err := value.ParseColumnMetadata(types, metadata)
		rows := rowcodec.Rows{Action: rowcodec.Action(action % 4), Before: before, After: after}
		if rows.Action == rowcodec.Inserted || rows.Action == rowcodec.Deleted {
			rows.After = before
		}
		if err != nil || len(rows.Before) != len(rows.After) || len(images) > maxValueBytes {
			return
		}
		var out bytes.Buffer
		s := largeValueFilter{input: bufio.NewReader(bytes.NewReader(images)), output: &out, event: &Event{Table: &Table{Columns: columns}, Rows: rows}}
		if s.copyRows(func() error { return nil }) == nil {
			require.Equal(t, string(images), out.String(), "there was no value large enough to elide")
		}
		require.LessOrEqual(t, out.Len(), len(images)+2*maxValueBytes)
	})
}
