// Package snapshot is the scan engine. It reads the source in chunks, beside the stream: a key
// range, a list of keys, or the keys of a page of tuples that the source lacks. A Window merges
// concurrent changes into a chunk. A pipeline writes the chunks, and verify compares them.
package snapshot

import (
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

// maxChunkBytes bounds what a chunk keeps of one SELECT. It always keeps one row.
const maxChunkBytes = 2 << 20

// Chunk is what the source had for some keys. Each part is an Insert, a Delete for an absent
// row, a ConversionError, or NoChange if its table was not read.
type Chunk struct {
	change.Coalescer
	// KeyError says why the key of some row cannot be converted.
	KeyError string
	Resolved ResolvedKeys
	// SourceRowCount counts the rows that the source sent.
	SourceRowCount int

	// shared has the entries after a read for several targets. Coalescer then has only those of GetOwnEntry.
	shared rowsReference
	// evaluationErrors has, by table id and key, the error that an expression raises for a row.
	evaluationErrors map[uint32]map[string]string
}

// Reset empties the chunk and keeps its memory.
func (c *Chunk) Reset() {
	c.Coalescer.Reset()
	c.releaseRows()
	c.KeyError = ""
	c.Resolved = ResolvedKeys{}
	c.SourceRowCount = 0
}

// keyRange is the rows after one cursor, up to and including another. A nil cursor leaves its end open.
type keyRange struct {
	after, last rowcodec.Cursor
}

// readRange reads up to rowLimit rows within bounds. Given all the tables of a flattened space,
// in the same order, it reads the same range of each, and so makes whole tuples. It returns the
// next cursor, or nil at the end, and the number of rows of the root table.
func (c *Chunk) readRange(conn *source.Conn, tables []*mapping.BoundTable, bounds keyRange, rowLimit int) (rowcodec.Cursor, int, error) {
	if bounds.last == nil {
		bounds.last = rowcodec.EstimateRangeEnd(tables[0], bounds.after, rowLimit)
	}
	for {
		var rowCount int
		var isComplete bool
		err := c.retryWithMasks(func() (err error) {
			rowCount, isComplete, err = c.tryReadRange(conn, tables, &bounds, rowLimit)
			return err
		})
		if err != nil || isComplete {
			return bounds.last, rowCount, err
		}
	}
}

// tryReadRange narrows bounds to the rows that fit, and reports whether the chunk has exactly the rows within
// them. If not, they must be read again, because only the source can compare keys.
func (c *Chunk) tryReadRange(conn *source.Conn, tables []*mapping.BoundTable, bounds *keyRange, rowLimit int) (rootRowCount int, isComplete bool, err error) {
	c.Reset()
	byteLimit := maxChunkBytes / min(len(tables), 4)
	rootBuilder := rowcodec.NewRangeBuilder(tables[0], bounds.after)
	if len(tables) == 1 {
		conn.ExpectReads()
	}
	rootRowCount, isTruncated, err := c.readTableRange(conn, rootBuilder, bounds, rowLimit, byteLimit)
	if err != nil || isTruncated && !rootBuilder.IsSorted() {
		return 0, false, err
	}
	if len(tables) == 1 {
		return rootRowCount, true, nil
	}
	joinedRowLimit := 2 * rowLimit
	var builders []*rowcodec.RangeBuilder
	var reads []source.TableRead
	for _, table := range tables[1:] {
		builder := rowcodec.NewRangeBuilder(table, bounds.after)
		statement, err := buildRangeQuery(builder, bounds, joinedRowLimit)
		if err != nil {
			return 0, false, err
		}
		builders = append(builders, builder)
		reads = append(reads, source.TableRead{Table: table, Statement: statement})
	}
	conn.ExpectReads(reads[1:]...)
	for _, builder := range builders {
		_, isTruncated, err = c.readTableRange(conn, builder, bounds, joinedRowLimit, byteLimit)
		if err != nil || isTruncated {
			return 0, false, err
		}
	}
	c.markAbsentRows()
	return rootRowCount, true, nil
}

// buildRangeQuery selects one row more than rowLimit, which shows whether the range is truncated.
func buildRangeQuery(builder *rowcodec.RangeBuilder, bounds *keyRange, rowLimit int) (string, error) {
	return builder.BuildRangeQuery(bounds.last, rowLimit+1)
}

// readTableRange reads the rows of one table within bounds. If they exceed a limit, it lowers bounds.last
// to one of them: to the last one kept, if they are sorted.
func (c *Chunk) readTableRange(conn *source.Conn, builder *rowcodec.RangeBuilder, bounds *keyRange, rowLimit, byteLimit int) (rowCount int, isTruncated bool, err error) {
	table := builder.GetTable()
	buildStatement := func() (string, error) { return buildRangeQuery(builder, bounds, rowLimit) }
	maxSize := c.GetByteCount() + byteLimit
	var lastKept rowcodec.Cursor
	err = c.streamRows(conn, builder.SelectBuilder, buildStatement, func(cells [][]byte) {
		c.SourceRowCount++
		if lastKept != nil {
			isTruncated = true
			if lastKept.IsEqual(bounds.last) {
				// The rows are unsorted, and that bound would repeat this read.
				lastKept = builder.ExtractCursor(cells)
			}
			return
		}
		row := builder.ConvertRow(cells)
		switch {
		case len(row.Key) > 0:
			c.setPart(c.GetOrInsert(table.Mapping.Space, row.Key), &row)
		case row.Kind == change.ConversionError:
			c.KeyError = string(row.Values)
		}
		rowCount++
		if rowCount == rowLimit || c.GetByteCount() >= maxSize {
			lastKept = builder.ExtractCursor(cells)
		}
	})
	if isTruncated {
		bounds.last = lastKept
	}
	return rowCount, isTruncated, err
}

// ReadKeys reads from tables, which are all of a space's, the rows for as many of the first keys
// as fit in a chunk. It returns their number; the chunk's entries are in the same order.
func (c *Chunk) ReadKeys(conn *source.Conn, space *mapping.Space, tables []*mapping.BoundTable, keys [][]byte) (keyCount int, err error) {
	for keyCount = len(keys); ; keyCount = (keyCount + 3) / 4 {
		var isComplete bool
		err := c.retryWithMasks(func() (err error) {
			isComplete, err = c.tryReadKeys(conn, space, tables, keys[:keyCount])
			return err
		})
		if isComplete || err != nil {
			return keyCount, err
		}
	}
}

func (c *Chunk) tryReadKeys(conn *source.Conn, space *mapping.Space, tables []*mapping.BoundTable, keys [][]byte) (isComplete bool, err error) {
	c.Reset()
	for _, key := range keys {
		c.GetOrInsert(space, key)
	}
	isFull := func() bool { return len(keys) > 1 && c.GetByteCount() >= 2*maxChunkBytes }
	for index, table := range tables {
		if index == len(tables)-1 {
			conn.ExpectReads()
		}
		err := c.lookUpKeys(conn, rowcodec.NewSelectBuilder(table, false), keys, func(row *change.Change) {
			// The source also returns rows whose keys are equal only under its collation.
			entry := c.Find(space, row.Key)
			if entry == nil || isFull() {
				return
			}
			if part := entry.Parts[table.Mapping.Index]; part.Kind != change.NoChange {
				row.Kind = change.ConversionError
				row.Values = formatKeyConflict(tables, part.TableID, table)
			}
			c.setPart(entry, row)
		})
		if err != nil || isFull() {
			return false, err
		}
	}
	c.markAbsentRows()
	return true, nil
}

func formatKeyConflict(tables []*mapping.BoundTable, firstID uint32, second *mapping.BoundTable) []byte {
	firstName := "other tables"
	if first := FindTable(tables, firstID); first != nil {
		firstName = first.FormatName()
	}
	return fmt.Appendf(nil, "both %s and %s have this key; delete one row, or make $table or $database part of the key", firstName, second.FormatName())
}

// FindTable returns the element of tables with the given id, or nil.
func FindTable(tables []*mapping.BoundTable, id uint32) *mapping.BoundTable {
	if index := slices.IndexFunc(tables, func(table *mapping.BoundTable) bool { return table.ID == id }); index >= 0 {
		return tables[index]
	}
	return nil
}

// lookUpKeys passes the rows that have keys, and perhaps others, to handleRow.
func (c *Chunk) lookUpKeys(conn *source.Conn, builder *rowcodec.SelectBuilder, keys [][]byte, handleRow func(*change.Change)) error {
	buildStatement := func() (string, error) { return builder.BuildKeyQuery(keys), nil }
	var row change.Change
	return c.streamRows(conn, builder, buildStatement, func(cells [][]byte) {
		c.SourceRowCount++
		row = builder.ConvertRow(cells)
		if row.Kind != change.NoChange && len(row.Key) > 0 {
			handleRow(&row)
		}
	})
}

func (c *Chunk) setPart(entry *change.KeyChange, row *change.Change) {
	c.Merge(&entry.Parts[row.Table.Mapping.Index], change.MappingChange{Kind: row.Kind, TableID: row.Table.ID, Values: row.Values})
}

func (c *Chunk) markAbsentRows() {
	for i := range c.Entries {
		parts := c.Entries[i].Parts
		for j := range parts {
			if parts[j].Kind == change.NoChange {
				parts[j].Kind = change.Delete
			}
		}
	}
}

// IsJoinable reports whether tables, which are all of a space's in the order of their mappings, can be read in the same
// ranges after cursor.
func IsJoinable(space *mapping.Space, tables []*mapping.BoundTable, cursor rowcodec.Cursor) bool {
	// A *_call would be called for each absent row, and a time window can narrow the root table's scan.
	if !space.IsFlattened() || space.HasCalls() || space.TimeWindows != nil || len(tables) != len(space.Mappings) {
		return false
	}
	for i, table := range tables {
		if table.Mapping.Index != i || table.Mapping.HasWildcard() || table.Mapping.UsesTableName() || !rowcodec.CanShareRanges(table, tables[0], cursor) {
			return false
		}
	}
	return true
}
