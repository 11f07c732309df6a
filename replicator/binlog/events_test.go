package binlog

import (
	"bytes"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
)

// testEvent is a type and a body. The functions below encode them as a server does.
type testEvent struct {
	eventType replication.EventType
	body      []byte
}

func (e testEvent) buildHeader(end uint32, checksum int) eventHeader {
	h := littleEndian.AppendUint32(append(littleEndian.AppendUint32(nil, 1700000000), byte(e.eventType)), 1)
	return littleEndian.AppendUint16(littleEndian.AppendUint32(littleEndian.AppendUint32(h, uint32(headerSize+len(e.body)+checksum)), end), 0)
}

func newGTIDEvent(number uint64) testEvent {
	return testEvent{replication.GTID_EVENT, littleEndian.AppendUint64(bytes.Repeat([]byte{1}, 17), number)}
}

// taggedGTID is number 1 of the tag "a". Each field follows its id, and small numbers are doubled.
var taggedGTID = testEvent{replication.GTID_TAGGED_LOG_EVENT, slices.Concat(
	[]byte{2, 74, 0, 0, 0, 2}, bytes.Repeat([]byte{2}, 16), []byte{4, 4, 6, 2, 'a', 8, 0, 10, 4, 12, 2, 16, 2, 18, 2})}

func newMariaDBGTIDEvent(number uint64) testEvent {
	return testEvent{replication.MARIADB_GTID_EVENT, append(littleEndian.AppendUint64(nil, number), 0, 0, 0, 0, 0)}
}

func newQueryEvent(text string) testEvent {
	return testEvent{replication.QUERY_EVENT, slices.Concat(make([]byte, 8), []byte{2, 0, 0, 0, 0}, []byte("db\x00"+text))}
}

var (
	begin = newQueryEvent("BEGIN")
	xid   = testEvent{replication.XID_EVENT, make([]byte, 8)}
	// tableIDAndFlags starts the table map and the rows events of db.t (id INT, doc JSON, body LONGBLOB).
	tableIDAndFlags = []byte{7, 0, 0, 0, 0, 0, 0, 0}
	tableMap        = testEvent{replication.TABLE_MAP_EVENT, slices.Concat(tableIDAndFlags, []byte("\x02db\x00\x01t\x00"),
		[]byte{3, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_BLOB, 2, 4, 4, 0b110})}
)

// buildImage is a row of db.t whose doc is NULL.
func buildImage(id uint32, body []byte) []byte {
	return append(littleEndian.AppendUint32(littleEndian.AppendUint32([]byte{0b010}, id), uint32(len(body))), body...)
}

func newRowsEvent(kind replication.EventType, images ...[]byte) testEvent {
	format := rowFormats[kind]
	body := slices.Clone(tableIDAndFlags)
	data := slices.Concat(images...)
	if format.hasExtraData {
		body = append(body, 2, 0)
	}
	body = append(body, 3, 0b111)
	if kind == replication.UPDATE_ROWS_EVENTv2 || kind == replication.PARTIAL_UPDATE_ROWS_EVENT {
		body = append(body, 0b111)
	}
	if format.isCompressed {
		data = compressAsMariaDB(data)
	}
	return testEvent{kind, append(body, data...)}
}

// compressAsMariaDB compresses as MariaDB does.
func compressAsMariaDB(data []byte) []byte {
	size := len(data)
	compressed := bytes.NewBuffer([]byte{0x84, byte(size >> 24), byte(size >> 16), byte(size >> 8), byte(size)})
	writer, _ := zlib.NewWriterLevel(compressed, zlib.BestSpeed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return compressed.Bytes()
}

func newPayloadEvent(compressed bool, events ...testEvent) testEvent {
	var inner []byte
	for _, e := range events {
		inner = slices.Concat(inner, e.buildHeader(0, 0), e.body)
	}
	method := []byte{replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD, 3, 0xfc, replication.NONE, 0}
	if compressed {
		method = []byte{replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD, 1, replication.ZSTD}
		inner = zstd.EncodeTo(nil, inner)
	}
	return testEvent{replication.TRANSACTION_PAYLOAD_EVENT, slices.Concat(method, []byte{replication.OTW_PAYLOAD_HEADER_END_MARK}, inner)}
}

// readerFixture is a reader without a connection. It passes each event that the reader reports to visitEvent.
type readerFixture struct {
	*reader
	stop func()
}

func newReaderFixture(tb testing.TB, visitEvent func(Event)) readerFixture {
	r := newReader(&Stream{cancel: func() {}}, nil)
	r.isVerifying = false
	r.checksumLength = checksumSize
	r.boundary.Position = change.Position{File: "bin.000001", Offset: 4}
	r.handleEvents = func(events []Event) error {
		for _, e := range events {
			visitEvent(e)
		}
		return nil
	}
	return readerFixture{r, func() {
		require.NoError(tb, r.flushBlock())
		r.close()
	}}
}

// sendEvent uses the path for an event that fits the connection's buffer, or with isStreamed the one for a larger event.
func (r readerFixture) sendEvent(e testEvent, isStreamed bool) error {
	h := e.buildHeader(uint32(r.boundary.Offset)+uint32(headerSize+len(e.body)+r.checksumLength), r.checksumLength)
	encoded := slices.Concat(h, e.body)
	checksum := crc32.ChecksumIEEE(encoded)
	if !isStreamed {
		return r.readBufferedEvent(littleEndian.AppendUint32(encoded, checksum)[:h.getSize()])
	}
	err := r.parseStreamedEvent(h, bytes.NewReader(e.body), int64(len(e.body)))
	if err == nil {
		r.advancePosition(h, checksum)
	}
	return err
}

// readEvents returns what the reader reports for events, up to its first error.
func readEvents(tb testing.TB, events ...testEvent) (actual []Event, err error) {
	const connectionBuffer = 256 << 10
	r := newReaderFixture(tb, func(e Event) {
		e.Rows.Images = bytes.Clone(e.Rows.Images)
		actual = append(actual, e)
	})
	for i := 0; i < len(events) && err == nil; i++ {
		err = r.sendEvent(events[i], len(events[i].body) > connectionBuffer)
	}
	r.stop()
	return actual, err
}
