package snapshot

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/sink"
)

// The state of one mapping's part of a stored tuple, while its row is looked up.
const (
	unresolved = change.InvalidateKey
	resolved   = change.NoChange
)

var storedKeyPool = sync.Pool{New: func() any { return new(change.Coalescer) }}

// orphanFinder finds, in one page of tuples, the values whose rows the source no longer has.
// It looks up each key, because the two servers order and compare text differently.
type orphanFinder struct {
	conn    *source.Conn
	target  sink.Reader
	request *Request
	// tables are those in which rows are looked up.
	tables []*mapping.BoundTable
	// stored has an entry for each key of the page.
	stored *change.Coalescer
}

// findOrphans fills the request's chunk with a Delete for each orphaned part in page, and adds the page to the job's counts.
func (f *orphanFinder) findOrphans(ctx context.Context, page *sink.Page) error {
	request := f.request
	f.stored, _ = storedKeyPool.Get().(*change.Coalescer)
	defer storedKeyPool.Put(f.stored)
	f.stored.Reset()
	root := request.Space.Mappings[0]
	f.addStoredTuples(page.Tuples, unresolved)
	request.RowCount = len(f.stored.Entries)
	required := slices.DeleteFunc(slices.Clone(request.Space.Mappings), func(m *mapping.Mapping) bool { return !m.IsRequired() })
	// The deletion guard counts the tuples that have a row of each required mapping.
	var guardedIndexes []int
	for i := range f.stored.Entries {
		if countUnresolvedParts(&f.stored.Entries[i], required) == len(required) {
			guardedIndexes = append(guardedIndexes, i)
		}
	}
	request.Job.TupleCount += uint64(len(guardedIndexes))
	f.addStoredTuples(page.UnmatchedRows, resolved)
	for _, tableMapping := range request.Space.Mappings {
		if err := f.resolveMapping(ctx, tableMapping); err != nil {
			return err
		}
	}
	for i := range f.stored.Entries {
		entry := &f.stored.Entries[i]
		for index, part := range entry.Parts {
			if part.Kind == unresolved {
				request.Chunk.GetOrInsert(request.Space, entry.Key).Parts[index].Kind = change.Delete
			}
		}
	}
	if request.Job.Phase == resync.CountOrphans && request.Space.TimeWindows != nil {
		// The deletion guard does not count a row that the source has outside a time window.
		f.tables = request.Tables
		if err := f.resolveMapping(ctx, root); err != nil {
			return err
		}
	}
	for _, i := range guardedIndexes {
		if countUnresolvedParts(&f.stored.Entries[i], required) > 0 {
			request.Job.OrphanCount++
		}
	}
	return nil
}

func countUnresolvedParts(entry *change.KeyChange, mappings []*mapping.Mapping) (partCount int) {
	for _, tableMapping := range mappings {
		if entry.Parts[tableMapping.Index].Kind == unresolved {
			partCount++
		}
	}
	return partCount
}

func (f *orphanFinder) addStoredTuples(tuples []byte, rootState change.Kind) {
	space := f.request.Space
	var tuple mapping.Tuple
	var buffer []byte
	sourceValue := space.EncodeSourceValue()
	for len(tuples) > 0 {
		tuple, tuples = mapping.SplitTuple(tuple, tuples)
		// A page of a shared space can include tuples of other sources.
		if sourceValue != nil && !bytes.Equal(tuple.GetField(space.Key[0]), sourceValue) {
			continue
		}
		buffer = space.AppendKey(buffer[:0], tuple)
		if !f.request.Buckets.ContainsKey(space, buffer) {
			continue
		}
		entry := f.stored.GetOrInsert(space, buffer)
		entry.Parts[0].Kind = rootState
		if f.request.SkipsExpiredTuples && len(f.tables) > 0 && f.tables[0].Bounds.IsTupleExpired(tuple) {
			entry.Parts[0].Kind = resolved
		}
		for _, joined := range space.Mappings[1:] {
			buffer = tuple.AppendFields(buffer[:0], joined.Fields)
			if !bytes.Equal(buffer, joined.DefaultValues) {
				entry.Parts[joined.Index].Kind = unresolved
			}
		}
	}
}

func (f *orphanFinder) listUnresolvedKeys(tableMapping *mapping.Mapping) [][]byte {
	keys := make([][]byte, 0, len(f.stored.Entries))
	for i := range f.stored.Entries {
		if entry := &f.stored.Entries[i]; entry.Parts[tableMapping.Index].Kind == unresolved {
			keys = append(keys, entry.Key)
		}
	}
	return keys
}

func (f *orphanFinder) resolveKey(tableMapping *mapping.Mapping, key []byte) {
	if entry := f.stored.Find(f.request.Space, key); entry != nil {
		entry.Parts[tableMapping.Index].Kind = resolved
	}
}

// resolveMapping resolves the parts of tableMapping that are out of the job's scope, or whose rows exist.
func (f *orphanFinder) resolveMapping(ctx context.Context, tableMapping *mapping.Mapping) error {
	scope := f.request.Job.Orphans
	scope.Tables = slices.DeleteFunc(slices.Clone(scope.Tables), func(table change.TableRef) bool { return table.MappingIndex != tableMapping.Index })
	tables := slices.DeleteFunc(slices.Clone(f.tables), func(table *mapping.BoundTable) bool { return table.Mapping != tableMapping })
	if !scope.IsWholeSpace {
		f.resolveOtherTables(tableMapping, scope.Tables)
	}
	if tableMapping.MayHaveKeyConflicts {
		if err := f.resolveByOwner(ctx, tableMapping, tables, scope); err != nil {
			return err
		}
	}
	keys := f.listUnresolvedKeys(tableMapping)
	for _, table := range tables {
		if err := f.lookUpKeys(table, keys); err != nil {
			return err
		}
	}
	return nil
}

// resolveOtherTables resolves the keys that cannot belong to any of scopeTables.
func (f *orphanFinder) resolveOtherTables(tableMapping *mapping.Mapping, scopeTables []change.TableRef) {
	keys := f.listUnresolvedKeys(tableMapping)
	for _, table := range scopeTables {
		keys = slices.DeleteFunc(keys, tableMapping.NewKeyMatcher(table.Name))
	}
	for _, key := range keys {
		f.resolveKey(tableMapping, key)
	}
}

// resolveByOwner looks each key up in the table that wrote it, unless that table is out of scope.
func (f *orphanFinder) resolveByOwner(ctx context.Context, tableMapping *mapping.Mapping, tables []*mapping.BoundTable, scope resync.OrphanScope) error {
	keys := f.listUnresolvedKeys(tableMapping)
	if len(keys) == 0 {
		return nil
	}
	owners, err := f.target.GetKeyOwners(ctx, f.request.SpaceID, tableMapping.Index, keys)
	if err != nil {
		return err
	}
	keysByOwner := map[uint32][][]byte{}
	for i, owner := range owners {
		keysByOwner[owner] = append(keysByOwner[owner], keys[i])
	}
	for _, table := range tables {
		ownedKeys := keysByOwner[table.ID]
		if !scope.IsWholeSpace && !slices.ContainsFunc(scope.Tables, func(ref change.TableRef) bool { return ref.ID == table.ID }) {
			for _, key := range ownedKeys {
				f.resolveKey(tableMapping, key)
			}
		} else if err := f.lookUpKeys(table, ownedKeys); err != nil {
			return err
		}
	}
	return nil
}

// lookUpKeys resolves those of keys that table has.
func (f *orphanFinder) lookUpKeys(table *mapping.BoundTable, keys [][]byte) error {
	chunk := f.request.Chunk
	return chunk.retryWithMasks(func() error {
		builder := rowcodec.NewSelectBuilder(table, true)
		remainingKeys, err := f.resolveKeyRange(builder, keys)
		if err != nil {
			return err
		}
		return chunk.lookUpKeys(f.conn, builder, remainingKeys, func(row *change.Change) { f.resolveKey(table.Mapping, row.Key) })
	})
}

// resolveKeyRange resolves the keys that the source has between the first and the last of keys, and returns the others.
func (f *orphanFinder) resolveKeyRange(builder *rowcodec.SelectBuilder, keys [][]byte) (remainingKeys [][]byte, err error) {
	if builder.BuildKeyRangeQuery(keys) == "" {
		return keys, nil
	}
	chunk := f.request.Chunk
	tableMapping := builder.GetTable().Mapping
	buildStatement := func() (string, error) { return builder.BuildKeyRangeQuery(keys), nil }
	err = chunk.streamRows(f.conn, builder, buildStatement, func(cells [][]byte) {
		chunk.SourceRowCount++
		f.resolveKey(tableMapping, builder.ConvertRow(cells).Key)
	})
	for _, key := range keys {
		if f.stored.Find(f.request.Space, key).Parts[tableMapping.Index].Kind == unresolved {
			remainingKeys = append(remainingKeys, key)
		}
	}
	return remainingKeys, err
}
