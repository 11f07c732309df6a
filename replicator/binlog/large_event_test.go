package binlog

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"
)

func TestCompressedRowsLargerThanTheConnectionsBuffer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	text := make([]byte, 1<<20)
	// The zeros make the output longer than the input read so far.
	for i := len(text) / 2; i < len(text); i++ {
		text[i] = byte(random.Uint32())
	}
	row := buildImage(1, text)
	requireImages(t, row, newRowsEvent(replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1, row))
}

func TestCompressedStatementHasTheSameSizeLimit(t *testing.T) {
	compressed := compressAsMariaDB([]byte(strings.Repeat(" ", 2*maxEventBytes)))
	actual, err := readEvents(t, testEvent{replication.MARIADB_QUERY_COMPRESSED_EVENT, newQueryEvent(string(compressed)).body})
	require.NoError(t, err)
	require.Equal(t, []Kind{Gap, Commit}, listKinds(actual))
}

// Any other error is treated as a connection failure, and the same bytes would be requested indefinitely.
func TestCorruptionInCompressedDataIsReported(t *testing.T) {
	truncate := func(e testEvent) testEvent { return testEvent{e.eventType, e.body[:len(e.body)-12]} }
	for name, e := range map[string]testEvent{
		"short payload":         truncate(newPayloadEvent(true, insert, xid)),
		"short compressed rows": truncate(newRowsEvent(replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1, buildImage(1, []byte("some text")))),
		"no zstd":               {replication.TRANSACTION_PAYLOAD_EVENT, []byte("\x00not compressed")},
		"window of 512 MiB":     {replication.TRANSACTION_PAYLOAD_EVENT, []byte("\x00\x28\xb5\x2f\xfd\x00\x98\x09\x00\x00x")},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readEvents(t, begin, tableMap, e)
			require.ErrorIs(t, err, errCorrupt)
		})
	}
}
