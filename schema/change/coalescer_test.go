package change

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/mapping"
)

type rowID struct {
	mapping *mapping.Mapping
	key     string
}

// referenceModel applies changes one by one. A row that it has not seen holds two zeros, and a deleted row is nil.
type referenceModel map[rowID][][]byte

func (m referenceModel) apply(id rowID, kind Kind, values []byte) {
	row, seen := m[id]
	if !seen || kind.IsFullRow() {
		row = [][]byte{{0}, {0}}
	}
	if kind == Delete {
		row = nil
	}
	if row != nil {
		for i, packed := range mapping.SplitValues(bytes.Clone(values), len(row)) {
			if !IsUnchanged(packed) {
				row[i] = packed
			}
		}
	}
	m[id] = row
}

func newRandomChange(random *rand.Rand, boundTables []*mapping.BoundTable, keyCount int) Change {
	c := Change{
		Table: boundTables[random.IntN(len(boundTables))], Key: msgp.AppendInt([]byte{0x91}, random.IntN(keyCount)),
		Kind: []Kind{Insert, Update, Patch, Patch, Delete}[random.IntN(5)],
	}
	for range 2 {
		if c.Kind == Patch && random.IntN(2) == 0 {
			c.Values = append(c.Values, mapping.UnchangedValue)
		} else {
			c.Values = msgp.AppendString(c.Values, strings.Repeat(string(rune('a'+random.IntN(26))), random.IntN(40)))
		}
	}
	return c
}

func TestCoalescerMatchesSequentialApplication(t *testing.T) {
	var boundTables []*mapping.BoundTable
	// The spaces have the same index, so that their keys collide.
	for _, space := range []*mapping.Space{{}, {}} {
		for index := range 2 {
			space.Mappings = append(space.Mappings, &mapping.Mapping{Space: space, Index: index})
			boundTables = append(boundTables, &mapping.BoundTable{Mapping: space.Mappings[index]})
		}
	}
	// One coalescer serves all rounds: Reset clears a dense index in one way and a sparse one in another.
	var coalescer Coalescer
	for seed := range uint64(120) {
		random := rand.New(rand.NewPCG(seed, 0))
		expected := referenceModel{}
		actual := referenceModel{}
		keyCount := []int{1, 5, 40, 400}[seed%4]
		for range 5 * keyCount {
			c := newRandomChange(random, boundTables, keyCount)
			coalescer.Add(&c)
			expected.apply(rowID{c.Table.Mapping, string(c.Key)}, c.Kind, c.Values)
			// A change's bytes belong to its caller.
			clear(c.Key)
			clear(c.Values)
		}
		changes := 0
		for i := range coalescer.Entries {
			entry := &coalescer.Entries[i]
			require.Same(t, entry, coalescer.Find(entry.Space, entry.Key))
			changes += entry.ChangeCount
			for index, part := range entry.Parts {
				if part.Kind != NoChange {
					actual.apply(rowID{entry.Space.Mappings[index], string(entry.Key)}, part.Kind, part.Values)
				}
			}
		}
		require.Equal(t, expected, actual, "seed %d", seed)
		require.Equal(t, 5*keyCount, changes)

		coalescer.Reset()
		require.Zero(t, len(coalescer.Entries)+coalescer.GetByteCount()+int(slices.Max(coalescer.slots)), "seed %d", seed)
	}
}

func TestCoalescerMarksMultipleTables(t *testing.T) {
	var coalescer Coalescer
	var part MappingChange
	for _, step := range []struct{ tableID, expected uint32 }{{1, 1}, {1, 1}, {2, MultipleTables}, {2, MultipleTables}} {
		coalescer.Merge(&part, MappingChange{Kind: Delete, TableID: step.tableID})
		require.Equal(t, step.expected, part.TableID)
	}
}
