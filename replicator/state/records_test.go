package state

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

func TestStoredTablesAreSortedByID(t *testing.T) {
	var stored sink.StoredState
	// Tarantool sorts records by name, as strings.
	for _, id := range []uint32{10, 100, 9} {
		table := change.TableState{TableRef: change.TableRef{ID: id}}
		stored.Records = append(stored.Records, sink.Record{Kind: sink.KindTable, Space: 600, Name: FormatTableKey(id), Value: sink.Encode(table)})
	}
	records, err := DecodeRecords(&stored)
	require.NoError(t, err)
	var tableIDs []uint32
	for _, table := range records.Spaces[600].Tables {
		tableIDs = append(tableIDs, table.ID)
	}
	require.Equal(t, []uint32{9, 10, 100}, tableIDs)
}
