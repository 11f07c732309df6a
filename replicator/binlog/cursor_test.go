package binlog

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
)

// checkCursor passes GTIDs to a cursor, and their text one by one to the library's set.
func checkCursor(t *testing.T, isMariaDB bool, start string, generateGTID func(*rand.Rand) (change.GTID, string)) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		expected, err := parseGTIDs(isMariaDB, start)
		require.NoError(t, err)
		cursor := Cursor{gtidSet: expected.Clone(), point: ResumePoint{GTIDs: start}}
		for range 100 {
			id, text := generateGTID(random)
			require.NoError(t, expected.Update(text))
			cursor.Advance(&change.Boundary{GTID: id})
			if random.IntN(4) == 0 {
				cursor.Advance(&change.Boundary{})
			}
			if random.IntN(10) == 0 {
				require.Equal(t, expected.String(), cursor.GetResumePoint().GTIDs, "seed %d", seed)
			}
		}
	}
}

func TestCursorKeepsMySQLsGTIDSet(t *testing.T) {
	id := change.GTID{Kind: change.MySQLGTID}
	checkCursor(t, false, uuid.UUID{}.String()+":1-20:40", func(random *rand.Rand) (change.GTID, string) {
		id.Number++
		switch random.IntN(10) {
		case 0:
			id.Number = 1 + random.Uint64N(200)
		case 1:
			id.Origin[0] ^= 1
		case 2:
			id.Tag = []string{"", "a", "b"}[random.IntN(3)]
		}
		origin := uuid.UUID(id.Origin).String()
		if id.Tag != "" {
			origin += ":" + id.Tag
		}
		return id, fmt.Sprint(origin, ":", id.Number)
	})
}

func TestCursorKeepsMariaDBsGTIDSet(t *testing.T) {
	id := change.GTID{Kind: change.MariaDBGTID, Number: 5}
	checkCursor(t, true, "0-1-5,9-1-3", func(random *rand.Rand) (change.GTID, string) {
		id.Number++
		if random.IntN(4) == 0 {
			id.Origin[0] = byte(random.IntN(3))
			id.Origin[4] = byte(1 + random.IntN(2))
		}
		return id, fmt.Sprintf("%d-%d-%d", id.Origin[0], id.Origin[4], id.Number)
	})
}

func TestGTIDsIdentifyAPointOnlyIfTheyAreExact(t *testing.T) {
	set, err := parseGTIDs(false, "")
	require.NoError(t, err)
	cursor := Cursor{gtidSet: set}
	cursor.point.GTIDsFrom.Offset = 200
	getGTIDsAfter := func(offset uint64, id change.GTID) string {
		end := change.Boundary{GTID: id}
		end.Offset = offset
		cursor.Advance(&end)
		point := cursor.GetResumePoint()
		return point.GetExactGTIDs()
	}
	require.Empty(t, getGTIDsAfter(100, change.GTID{Kind: change.MySQLGTID, Number: 1}), "the set was read at a later position")
	require.Equal(t, uuid.UUID{}.String()+":1-2", getGTIDsAfter(200, change.GTID{Kind: change.MySQLGTID, Number: 2}))
	require.Empty(t, getGTIDsAfter(300, change.GTID{Kind: change.AnonymousGTID}))
	require.Empty(t, getGTIDsAfter(400, change.GTID{}), "the last transaction is still the anonymous one")
}
