package snapshot

import (
	"sync"
	"sync/atomic"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

var sharedRowsPool = sync.Pool{New: func() any { return new(sharedRows) }}

// sharedRows holds the result of a shared read, for the chunks of all its participants. No one modifies its entries.
type sharedRows struct {
	rows change.Coalescer
	// referenceCount never reaches zero if a chunk is dropped, which leaves the rows to the garbage collector.
	referenceCount atomic.Int32

	// mutex guards encoding and isEncoded. encoded has the encoding of the first chunk that was written.
	mutex     sync.Mutex
	isEncoded bool
	encoding  sink.RowEncoding
	encoded   sink.EncodedRows
}

// rowsReference is a chunk's view of shared rows: they are those of its own space and tables.
type rowsReference struct {
	*sharedRows
	space *mapping.Space
	// tableIDs has the table of each mapping.
	tableIDs []uint32
}

// takeRows moves the entries of c to rows that referenceCount chunks will refer to.
func (c *Chunk) takeRows(referenceCount int) *sharedRows {
	shared, _ := sharedRowsPool.Get().(*sharedRows)
	shared.referenceCount.Store(int32(referenceCount))
	shared.isEncoded = false
	shared.rows.Reset()
	shared.rows, c.Coalescer = c.Coalescer, shared.rows
	return shared
}

func (c *Chunk) releaseRows() {
	if c.shared.sharedRows != nil && c.shared.referenceCount.Add(-1) == 0 {
		sharedRowsPool.Put(c.shared.sharedRows)
	}
	c.shared = rowsReference{}
}

// ListEntries returns the chunk's entries, which the caller must not modify.
func (c *Chunk) ListEntries() []change.KeyChange {
	if c.shared.sharedRows != nil {
		return c.shared.rows.Entries
	}
	return c.Entries
}

// GetOwnEntry returns the entry with index in ListEntries, or a copy if it is shared. The caller may modify it.
func (c *Chunk) GetOwnEntry(index int) *change.KeyChange {
	if c.shared.sharedRows != nil {
		return c.CopyEntry(&c.shared.rows.Entries[index], c.shared.space, c.shared.tableIDs)
	}
	return &c.Entries[index]
}

func (c *Chunk) hasKey(space *mapping.Space, key []byte) bool {
	if c.shared.sharedRows == nil {
		return c.Find(space, key) != nil
	}
	entries := c.ListEntries()
	return len(entries) > 0 && c.shared.rows.Find(entries[0].Space, key) != nil
}

// EncodeSharedRows returns the operations for ListEntries. It returns nil unless the entries are shared, and no
// other chunk has needed another encoding.
func (c *Chunk) EncodeSharedRows(encoding sink.RowEncoding) *sink.EncodedRows {
	shared := c.shared.sharedRows
	if shared == nil {
		return nil
	}
	shared.mutex.Lock()
	defer shared.mutex.Unlock()
	if !shared.isEncoded {
		shared.encoded.EncodeEntries(shared.rows.Entries, encoding)
		shared.encoding = encoding
		shared.isEncoded = true
	}
	if shared.encoding != encoding {
		return nil
	}
	return &shared.encoded
}
