package snapshot

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/test/schematest"
)

const readDuration = 10 * time.Millisecond

// scanMember is a Member that copies an endless table, with one row in each chunk.
type scanMember struct {
	*Member
	ctx        context.Context
	endSession context.CancelFunc
	table      *mapping.BoundTable
	job        resync.Job
	// readCount counts the reads on the member's own connection, and visibleOffset is the last one's low watermark.
	readCount, visibleOffset atomic.Uint64
	readError                error
}

// rowReader is the RangeReader of a scanMember.
type rowReader struct{ *scanMember }

func (r rowReader) ReadChunk(ctx context.Context, request *Request) error {
	r.readCount.Add(1)
	r.visibleOffset.Store(request.LowWatermark.Offset)
	select {
	case <-time.After(readDuration):
	case <-ctx.Done():
		return ctx.Err()
	}
	id := byte(1)
	if request.Job.Cursor != nil {
		id += request.Job.Cursor[0][0]
	}
	request.Chunk.Add(&change.Change{Table: request.Tables[0], Kind: change.Insert, Key: []byte{0x91, id}, Values: []byte{id}})
	request.Job.AdvanceCursor(rowcodec.Cursor{{id}})
	request.HighWatermark.Offset = 100
	return r.readError
}

func joinGroup(t *testing.T, group *ScanGroup, tableID uint32, fingerprint string) *scanMember {
	space := schematest.NewSpace(t, schematest.NewSpec("t", "id", "a"))
	m := &scanMember{Member: group.Join(), job: resync.Job{Phase: resync.CopyRows, TableIDs: []uint32{tableID}}}
	m.ctx, m.endSession = context.WithCancel(t.Context())
	m.table = schematest.BindTable(t, space.Mappings[0], tableID, schematest.NewVersion("t", "id", "a"))
	m.SetReader(rowReader{m}, fingerprint)
	m.SetScheduled(space, true)
	m.FinishStart()
	return m
}

func joinPair(t *testing.T) (first, second *scanMember) {
	group := new(ScanGroup)
	return joinGroup(t, group, 1, ""), joinGroup(t, group, 7, "")
}

func (m *scanMember) newRequest(lowWatermark uint64) *Request {
	return &Request{
		Space: m.table.Mapping.Space, Tables: []*mapping.BoundTable{m.table}, Job: &m.job, Sizer: new(ChunkSizer), Chunk: new(Chunk),
		LowWatermark: &source.LowWatermark{Position: change.Position{Offset: lowWatermark}}, IsStarved: func() bool { return true },
	}
}

// startRead returns the channel of the read's error, once the read is waiting.
func (m *scanMember) startRead(request *Request) <-chan error {
	result := make(chan error, 1)
	go func() { result <- m.ReadChunk(m.ctx, request) }()
	synctest.Wait()
	return result
}

// scanChunks reads chunkCount chunks with a pause after each, and returns the channel of the total duration.
func (m *scanMember) scanChunks(t *testing.T, chunkCount int, pause time.Duration) <-chan time.Duration {
	duration := make(chan time.Duration, 1)
	go func() {
		startedAt := time.Now()
		for range chunkCount {
			assert.NoError(t, m.ReadChunk(m.ctx, m.newRequest(0)))
			time.Sleep(pause)
		}
		duration <- time.Since(startedAt)
	}()
	return duration
}

func TestSharedReadWaitsForTheLatestWatermark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := joinPair(t)
		firstRequest, secondRequest := first.newRequest(5), second.newRequest(9)
		firstResult := first.startRead(firstRequest)
		assert.Zero(t, first.readCount.Load())
		require.NoError(t, <-second.startRead(secondRequest))
		require.NoError(t, <-firstResult)
		assert.EqualValues(t, 9, first.visibleOffset.Load())
		assert.Zero(t, second.readCount.Load())

		// Each pipeline merges its own window into its chunk.
		firstRequest.Chunk.GetOwnEntry(0).Parts[0].Values[0] = 99
		require.True(t, secondRequest.Chunk.hasKey(secondRequest.Space, []byte{0x91, 1}))
		entry := secondRequest.Chunk.GetOwnEntry(0)
		require.NotNil(t, entry)
		assert.Equal(t, change.MappingChange{Kind: change.Insert, TableID: 7, Values: []byte{1}}, entry.Parts[0])
		assert.EqualValues(t, 100, secondRequest.HighWatermark.Offset)
		assert.Equal(t, first.job.Cursor, second.job.Cursor)
	})
}

func TestRequestAfterTheStartOfAReadGetsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := joinPair(t)
		second.SetScheduled(second.table.Mapping.Space, false)
		firstResult := first.startRead(first.newRequest(5))
		require.NoError(t, <-second.startRead(second.newRequest(9)))
		require.NoError(t, <-firstResult)
		assert.EqualValues(t, 9, second.visibleOffset.Load())
	})
}

func TestOnlyEqualRangesAreShared(t *testing.T) {
	for name, edit := range map[string]func(*scanMember){
		"cursor":        func(m *scanMember) { m.job.Cursor = rowcodec.Cursor{{5}} },
		"mappings":      func(m *scanMember) { m.SetReader(rowReader{m}, "other") },
		"field type":    func(m *scanMember) { m.table.Mapping.Space.Fields[1].DeclaredType = "string" },
		"table version": func(m *scanMember) { m.table.Version.Table.Engine = "MyISAM" },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				first, second := joinPair(t)
				edit(second)
				firstResult := first.startRead(first.newRequest(0))
				require.NoError(t, <-second.startRead(second.newRequest(0)))
				require.NoError(t, <-firstResult)
				assert.EqualValues(t, 1, second.readCount.Load())
			})
		})
	}
}

func TestSlowMemberIsLeftToReadByItself(t *testing.T) {
	const chunkCount = 100
	for pause, isShared := range map[time.Duration]bool{readDuration / 2: true, 10 * readDuration: false, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			fast, slow := joinPair(t)
			fastDuration, slowDuration := fast.scanChunks(t, chunkCount, 0), slow.scanChunks(t, chunkCount, pause)
			assert.Less(t, <-fastDuration, 2*chunkCount*readDuration+3*chunkDelayBurst)
			<-slowDuration
			assert.Equal(t, isShared, slow.readCount.Load() == 0, "with a pause of %s", pause)
		})
	}
}

func TestFirstChunkWaitsForAStartingMemberWithinItsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := new(ScanGroup)
		group.Join()
		assert.InDelta(t, startDelayBurst, <-joinGroup(t, group, 1, "").scanChunks(t, 5, 0), float64(startDelayBurst/5))
	})
}

func TestMemberIsDeferredToTheSpaceThatAnotherAwaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := joinPair(t)
		firstResult := first.startRead(first.newRequest(0))
		otherSpace := second.newRequest(0)
		otherSpace.Space = &mapping.Space{Index: 1}
		require.ErrorIs(t, <-second.startRead(otherSpace), ErrDeferred)
		require.NoError(t, <-second.startRead(second.newRequest(0)))
		require.NoError(t, <-firstResult)
		assert.Zero(t, second.readCount.Load())
	})
}

func TestFailureOfASharedRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, other := joinPair(t)
		reader.startRead(reader.newRequest(0))
		result := other.startRead(other.newRequest(0))
		reader.endSession()
		require.ErrorIs(t, <-result, ErrDeferred, "the end of one session is no failure of another")
		assert.Nil(t, other.job.Cursor)

		reader, other = joinPair(t)
		reader.readError = errors.New("table locked")
		reader.startRead(reader.newRequest(0))
		require.ErrorIs(t, <-other.startRead(other.newRequest(0)), reader.readError)
		assert.Nil(t, other.job.Cursor)
	})
}
