package snapshot

import (
	"context"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/sink"
)

// Request asks for one chunk of a space: the rows of Keys, or else the next chunk of Job.
type Request struct {
	Space   *mapping.Space
	SpaceID uint32
	// Tables are all of the space's tables, in the order of their mappings.
	Tables []*mapping.BoundTable
	Keys   [][]byte
	// Buckets are those in which tuples can be orphans.
	Buckets mapping.BucketSet
	// Cutoffs are those of the space's time windows. SkipsExpiredTuples keeps the tuples that precede them from being orphans.
	Cutoffs            timewindow.Cutoffs
	SkipsExpiredTuples bool
	// Job must have started. The read advances it past the chunk.
	Job *resync.Job
	// RowLimit bounds the rows of the chunk, and Sizer adapts to its outcome.
	RowLimit int
	Sizer    *ChunkSizer
	// LowWatermark, if set, must be visible to the SELECTs.
	LowWatermark *source.LowWatermark
	// AllowsReplica lets mysql.scan_host serve a range. It requires a LowWatermark.
	AllowsReplica bool
	// IsStarved reports whether the requester has no other chunk to write. Only a Member calls it.
	IsStarved func() bool
	// OnPrediction, if set, may be called once during a read of CopyRows, with the job as the read is expected to leave it.
	// The next range can then be read concurrently. If rows exceed a limit, the read ends before that cursor.
	OnPrediction func(predicted *resync.Job)

	Chunk *Chunk
	// RowCount is the number of keys, tuples or rows that the chunk covers.
	// RootRowCount is the same for a key range of a root table, and else 0.
	RowCount, RootRowCount int
	// HighWatermark is after everything that the SELECTs saw. It is also set if the source refused one.
	HighWatermark change.Position
	// WaitReason says why a successful read was slow, if the status should show that.
	WaitReason string
}

// ChunkReader reads chunks on up to scan.connections connections, within the limits that protect the source.
type ChunkReader struct {
	target      sink.Reader
	throttle    *throttle
	connections *connectionPool
	// replica is nil without mysql.scan_host.
	replica *replicaReader
}

// NewChunkReader returns a reader that connects to server when a read needs it.
// The connection closes with the context of that read, or by Close.
func NewChunkReader(cfg *config.Config, server source.Server, target sink.Reader) *ChunkReader {
	dial := func(ctx context.Context) (*source.Conn, error) { return server.Redial(ctx, cfg.MySQL) }
	connections := newConnectionPool(cfg.Scan.GetConnectionCount(), dial)
	return &ChunkReader{target: target, throttle: newThrottle(cfg.Scan), connections: connections, replica: newReplicaReader(cfg)}
}

// Close ends the connections. No read may be in progress.
func (r *ChunkReader) Close() {
	r.connections.closeIdleConnections()
	if r.replica != nil {
		r.replica.connections.closeIdleConnections()
	}
}

// ReadChunk fills in the results of request. Calls may overlap.
func (r *ChunkReader) ReadChunk(ctx context.Context, request *Request) error {
	request.Chunk.Reset()
	if err := r.throttle.waitForRate(ctx); err != nil {
		return err
	}
	conn, err := r.connections.acquireConnection(ctx)
	if err != nil {
		return err
	}
	defer r.connections.releaseConnection(conn)
	readRows := r.readFromSource
	if r.replica != nil && canUseReplica(request) {
		readRows = r.readFromReplica
	}
	readErr := readRows(ctx, conn, request)
	if errors.As(readErr, new(source.WaitError)) {
		// No DDL explains this error, and a stalled commit can block GetBinlogEnd.
		return readErr
	}
	request.HighWatermark, err = conn.GetBinlogEnd()
	if err != nil {
		conn.Close()
		return err
	}
	return readErr
}

func (r *ChunkReader) readFromSource(ctx context.Context, conn *source.Conn, request *Request) error {
	return r.readVisibleRows(ctx, conn, request, func() error {
		if request.LowWatermark == nil {
			return nil
		}
		return conn.WaitUntilVisible(ctx, *request.LowWatermark)
	})
}

// readVisibleRows reads the chunk of request from conn, after waitUntilVisible.
func (r *ChunkReader) readVisibleRows(ctx context.Context, conn *source.Conn, request *Request, waitUntilVisible func() error) error {
	// Pending keys are read even from a busy source, because the stream depends on them.
	if request.Job != nil {
		if err := r.throttle.checkSourceLoad(conn); err != nil {
			return err
		}
	}
	rangeEnd, err := predictRangeEnd(conn, request)
	if err != nil {
		return err
	}
	if err := waitUntilVisible(); err != nil {
		return err
	}
	startedAt := time.Now()
	tables := mapping.ApplyCutoffs(request.Tables, request.Cutoffs)
	switch {
	case request.Job == nil:
		request.RowCount, err = request.Chunk.ReadKeys(conn, request.Space, tables, request.Keys)
		if err == nil {
			err = request.Chunk.resolvePartialKeys(conn, tables)
		}
	case request.Job.Phase == resync.CopyRows:
		err = readRange(conn, request, rangeEnd)
	default:
		err = r.readOrphans(ctx, conn, request, tables)
	}
	r.throttle.addRows(request.Chunk.SourceRowCount)
	if err != nil {
		return err
	}
	request.Sizer.adjustSize(request, time.Since(startedAt), conn.RoundTripTime)
	if request.Job != nil {
		request.Job.RowsDone += uint64(request.RowCount)
	}
	return nil
}

// ShouldJoin reports whether job copies tables, which are all of a space's, in the same ranges.
func ShouldJoin(job *resync.Job, space *mapping.Space, tables []*mapping.BoundTable) bool {
	startsAllTables := job.Cursor == nil && len(job.TableIDs) == len(tables)
	return (job.IsJoined || startsAllTables) && IsJoinable(space, tables, job.Cursor)
}

// selectRangeTables returns the tables of the next range of request.Job, and records in the job whether they are joined.
func selectRangeTables(request *Request) []*mapping.BoundTable {
	job := request.Job
	isJoined := ShouldJoin(job, request.Space, request.Tables)
	if job.IsJoined && !isJoined {
		// The tables no longer have the same order.
		job.Cursor = nil
	}
	job.IsJoined = isJoined
	if isJoined {
		return request.Tables
	}
	return []*mapping.BoundTable{FindTable(request.Tables, job.TableIDs[0])}
}

// readRange reads the next range of request.Job, up to end unless that is nil.
func readRange(conn *source.Conn, request *Request, end rowcodec.Cursor) error {
	job := request.Job
	tables := mapping.ApplyCutoffs(selectRangeTables(request), request.Cutoffs)
	narrowed, err := narrowScan(conn, tables[0], job)
	if err != nil {
		return err
	}
	tables[0] = narrowed
	cursor, rowCount, err := request.Chunk.readRange(conn, tables, keyRange{after: job.Cursor, last: end}, request.RowLimit)
	if narrowed.ScanOrder.Condition != "" && job.Cursor != nil && source.IsServerError(err, mysql.ER_KEY_DOES_NOT_EXITS) {
		// No table version has the time index, so its removal has not reset the cursor.
		job.Cursor = nil
		return readRange(conn, request, nil)
	}
	job.AdvanceCursor(cursor)
	request.RowCount = rowCount
	if tables[0].Mapping.Index == 0 {
		request.RootRowCount = rowCount
	}
	return err
}

func (r *ChunkReader) readOrphans(ctx context.Context, conn *source.Conn, request *Request, tables []*mapping.BoundTable) error {
	job := request.Job
	page, err := r.target.ReadPage(ctx, request.SpaceID, job.LastTargetKey, request.RowLimit)
	if err != nil {
		return err
	}
	job.LastTargetKey = page.LastKey
	if page.LastKey == "" {
		job.AdvancePhase()
		return nil
	}
	finder := orphanFinder{conn: conn, target: r.target, request: request, tables: tables}
	return finder.findOrphans(ctx, &page)
}
