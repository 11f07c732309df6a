package snapshot

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

const unchanged = 0xc1

// newTables returns a table for each mapping of a new space.
func newTables(mappingCount int) (boundTables []*mapping.BoundTable) {
	space := new(mapping.Space)
	for number := range mappingCount {
		space.Mappings = append(space.Mappings, &mapping.Mapping{Space: space, Index: number})
		boundTables = append(boundTables, &mapping.BoundTable{Mapping: space.Mappings[number], ID: uint32(number + 1)})
	}
	return boundTables
}

type rowID struct {
	mappingIndex int
	key          byte
}

// rows holds two values of one byte for each row.
type rows map[rowID][2]byte

// apply writes a part as a batch does: a Patch needs the row to exist.
func (r rows) apply(id rowID, kind change.Kind, values []byte) {
	row, exists := r[id]
	if kind == change.Delete {
		delete(r, id)
	} else if kind.IsFullRow() || kind == change.Patch && exists {
		for i, value := range values {
			if value != unchanged {
				row[i] = value
			}
		}
		r[id] = row
	}
}

// makeChange makes a random change to the rows, and returns it.
func (r rows) makeChange(random *rand.Rand, boundTables []*mapping.BoundTable, keys int) *change.Change {
	id := rowID{random.IntN(len(boundTables)), byte(random.IntN(keys))}
	c := &change.Change{Table: boundTables[id.mappingIndex], Key: []byte{id.key}, Kind: change.Insert, Values: []byte{byte(random.IntN(128)), byte(random.IntN(128))}}
	if _, exists := r[id]; exists {
		c.Kind = []change.Kind{change.Update, change.Patch, change.Patch, change.Delete}[random.IntN(4)]
	}
	if c.Kind == change.Patch {
		c.Values[random.IntN(2)] = unchanged
	}
	r.apply(id, c.Kind, c.Values)
	return c
}

func (r rows) readInto(chunk *Chunk, boundTable *mapping.BoundTable, keys int) {
	for key := range byte(keys) {
		rowChange := change.Change{Table: boundTable, Kind: change.Delete}
		if row, exists := r[rowID{boundTable.Mapping.Index, key}]; exists {
			rowChange.Kind, rowChange.Values = change.Insert, row[:]
		}
		chunk.setPart(chunk.GetOrInsert(boundTable.Mapping.Space, []byte{key}), &rowChange)
	}
}

// The target starts out wrong and gets the stream's changes; each table is read at a step of its own.
func TestChunkReadAtAnyStepMatchesStream(t *testing.T) {
	const keys, steps = 4, 16
	boundTables := newTables(2)
	var window Window
	var chunk Chunk
	for seed := range uint64(2000) {
		random, source, target := rand.New(rand.NewPCG(seed, 0)), rows{}, rows{}
		for range 8 {
			source.makeChange(random, boundTables, keys)
			target.makeChange(random, boundTables, keys)
		}
		window.Reset()
		chunk.Reset()
		readSteps := []int{random.IntN(steps + 1), random.IntN(steps + 1)}
		for step := range steps + 1 {
			if step > 0 {
				c := source.makeChange(random, boundTables, keys)
				window.RecordChange(c)
				target.apply(rowID{c.Table.Mapping.Index, c.Key[0]}, c.Kind, c.Values)
			}
			for number, readStep := range readSteps {
				if readStep == step {
					source.readInto(&chunk, boundTables[number], keys)
				}
			}
		}
		rewrite := seed%2 == 0
		if rewrite {
			// The chunk alone must then be enough.
			clear(target)
		}
		for i := range chunk.Entries {
			entry := &chunk.Entries[i]
			require.True(t, window.MergeChanges(&chunk, entry, rewrite))
			for number, part := range entry.Parts {
				target.apply(rowID{number, entry.Key[0]}, part.Kind, part.Values)
			}
		}
		require.Equal(t, source, target, "seed %d", seed)
	}
}

func TestKeyThatMovesBetweenTablesIsReadAgain(t *testing.T) {
	first := newTables(1)[0]
	first.Mapping.MayHaveKeyConflicts = true
	second := &mapping.BoundTable{Mapping: first.Mapping, ID: 2}
	mergeWrites := func(writers ...*mapping.BoundTable) (bool, change.Kind) {
		var window Window
		var chunk Chunk
		rows{{}: {1, 1}}.readInto(&chunk, first, 1)
		for _, boundTable := range writers {
			window.RecordChange(&change.Change{Table: boundTable, Kind: change.Update, Key: []byte{0}, Values: []byte{2, 2}})
		}
		return window.MergeChanges(&chunk, &chunk.Entries[0], true), chunk.Entries[0].Parts[0].Kind
	}
	for _, writers := range [][]*mapping.BoundTable{{second}, {second, first}} {
		isResolved, kind := mergeWrites(writers...)
		require.False(t, isResolved)
		require.Equal(t, change.NoChange, kind)
	}
	isResolved, kind := mergeWrites(first, first)
	require.True(t, isResolved)
	require.Equal(t, change.Update, kind)
}

func TestFullWindowOverflows(t *testing.T) {
	var window Window
	rowChange := change.Change{Table: newTables(1)[0], Kind: change.Insert, Key: []byte{0}, Values: make([]byte, maxWindowBytes)}
	window.RecordChange(&rowChange)
	require.False(t, window.HasOverflowed)
	window.RecordChange(&rowChange)
	require.True(t, window.HasOverflowed)
	window.Reset()
	window.RecordChange(&rowChange)
	require.False(t, window.HasOverflowed)
}
