package tarantool

import (
	"context"
	"slices"

	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

// ReadPage reads up to limit tuples in key order, after a key or from the start.
// If the primary index is not a TREE, it uses the one that EnsureSpace adds.
func (c *Conn) ReadPage(ctx context.Context, spaceID uint32, afterKey string, limit int) (sink.Page, error) {
	return call[sink.Page](ctx, c, "read.read_page", c.config.PositionKey, spaceID, afterKey, limit)
}

// IterateTuples reads the next page of a space that may have no ordered index. It sets no LastKey.
func (c *Conn) IterateTuples(ctx context.Context, spaceID uint32, restart bool, limit int) (sink.Page, error) {
	return call[sink.Page](ctx, c, "read.iterate_tuples", c.config.PositionKey, spaceID, restart, limit)
}

// GetKeyOwners returns the id of the table that has each key of a wildcard mapping, or 0.
func (c *Conn) GetKeyOwners(ctx context.Context, spaceID uint32, mappingIndex int, keys [][]byte) ([]uint32, error) {
	return call[[]uint32](ctx, c, "read.get_key_owners", c.config.PositionKey, spaceID, mappingIndex, convertToStrings(keys))
}

// FetchTuples reads tuples by key.
func (c *Conn) FetchTuples(ctx context.Context, spaceID uint32, keys [][]byte) (sink.Fetched, error) {
	return call[sink.Fetched](ctx, c, "read.fetch_tuples", c.config.PositionKey, spaceID, convertToStrings(keys))
}

// FindMismatches returns the indexes of the entries that would change the space if they were written.
func (c *Conn) FindMismatches(ctx context.Context, spaceID uint32, entries []change.KeyChange) ([]int, error) {
	sizes := msgp.AppendArrayHeader(nil, uint32(3*len(entries)))
	data := make([]byte, 0, 64*len(entries))
	for i := range entries {
		entry := &entries[i]
		rootKind := entry.Parts[0].Kind
		isPartial := slices.ContainsFunc(entry.Parts, func(part change.MappingChange) bool { return part.Kind == change.NoChange })
		data = append(data, entry.Key...)
		operationsOffset := len(data)
		if rootKind != change.Delete && isPartial {
			data, _ = entry.AppendAssignments(data, 0)
		}
		tupleOffset := len(data)
		if rootKind.IsFullRow() {
			data = entry.AppendTuple(data)
		}
		sizes = msgp.AppendInt(sizes, len(entry.Key))
		sizes = msgp.AppendInt(sizes, tupleOffset-operationsOffset)
		sizes = msgp.AppendInt(sizes, len(data)-tupleOffset)
	}
	return call[[]int](ctx, c, "read.find_mismatches", spaceID, msgpack.RawMessage(sizes), msgpack.RawMessage(msgp.AppendStringFromBytes(nil, data)))
}

// CompareView compares one page of a derived space with its inputs.
func (c *Conn) CompareView(ctx context.Context, comparison sink.ViewComparison) (sink.ViewDifferences, error) {
	return call[sink.ViewDifferences](ctx, c, "view_pages.compare_page", c.config.PositionKey, comparison)
}

// RepairTuples stores each key's tuple, or deletes the key if its tuple is empty. It bypasses
// the lease, so it is only for spaces that an external writer maintains.
func (c *Conn) RepairTuples(ctx context.Context, spaceID uint32, keys, tuples [][]byte) error {
	_, err := call[bool](ctx, c, "read.repair_tuples", spaceID, convertToStrings(keys), convertToStrings(tuples))
	return err
}

// convertToStrings makes values arrive in Lua as strings on every version.
func convertToStrings(values [][]byte) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return texts
}
