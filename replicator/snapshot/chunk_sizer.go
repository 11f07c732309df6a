package snapshot

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	initialRowLimit = 256
	// smallTableRows is the initial row limit of a range, if the source estimates that the tables fit in a chunk.
	smallTableRows = 1024
	// localRangeRows bounds the rows of a key range on a fast network. The bound grows by that many rows
	// for each rangeGrowthDelay of a round trip, up to maxRangeRows, so that the target is not idle between chunks.
	localRangeRows   = 8192
	rangeGrowthDelay = 6 * time.Millisecond
	maxRangeRows     = 4 * localRangeRows
	// maxConcurrentRangeRows bounds that growth for all connections together.
	maxConcurrentRangeRows = 2 * maxRangeRows
	// MaxListedKeys bounds the keys in one SELECT.
	MaxListedKeys = 2000
	// maxChunkDuration is the longest that reading one chunk should take, apart from its round trips.
	maxChunkDuration = 200 * time.Millisecond
)

// ChunkSizer adapts the row limit of one kind of chunk, so that each SELECT is short.
type ChunkSizer struct {
	rowLimit atomic.Int64
}

// ChunkSizers holds the sizers of one space.
type ChunkSizers struct {
	keys, orphans, ranges ChunkSizer
}

// SetRowLimit sets the RowLimit and Sizer of request, according to its Job.
func (s *ChunkSizers) SetRowLimit(request *Request, settings config.Scan) {
	initialRows := initialRowLimit
	maxRows := MaxListedKeys
	switch {
	case request.Job == nil:
		request.Sizer = &s.keys
	case request.Job.Phase == resync.CopyRows:
		request.Sizer = &s.ranges
		maxRows = max(localRangeRows, maxConcurrentRangeRows/settings.GetConnectionCount())
		if request.Tables != nil && !slices.ContainsFunc(request.Tables, isLargeTable) {
			initialRows = smallTableRows
		}
	default:
		request.Sizer = &s.orphans
	}
	if settings.RowsPerSecond > 0 {
		maxRows = min(maxRows, settings.RowsPerSecond/chunksPerSecond)
	}
	request.RowLimit = max(1, min(cmp.Or(int(request.Sizer.rowLimit.Load()), initialRows), maxRows))
}

func isLargeTable(table *mapping.BoundTable) bool {
	return table.Version.Table.ByteCount > maxChunkBytes
}

func (s *ChunkSizer) adjustSize(request *Request, duration, roundTripTime time.Duration) {
	next := 2 * request.RowLimit
	if size := request.Chunk.GetByteCount(); size >= maxChunkBytes/4 {
		next = min(next, request.RowCount*maxChunkBytes/size, 2*request.RowCount)
	}
	// Without an index, a smaller chunk is no faster.
	if duration > maxChunkDuration+2*roundTripTime && !slices.ContainsFunc(request.Tables, (*mapping.BoundTable).NeedsTableScans) {
		next = min(next, max(request.RowLimit/2, initialRowLimit))
	}
	maxRows := min(maxRangeRows, localRangeRows*(1+int(roundTripTime/rangeGrowthDelay)))
	s.rowLimit.Store(int64(max(1, min(next, maxRows))))
}
