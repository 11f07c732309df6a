package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/mapping"
)

// A read waits for the replica for reportedLag, and then fails, so that the status shows the lag. The
// next ones wait for maxLag, because a retry has a later watermark, which a steady lag would never reach.
const (
	reportedLag = time.Second
	maxLag      = 30 * time.Second
)

// replicaReader holds the connections to mysql.scan_host.
type replicaReader struct {
	address     string
	connections *connectionPool
	// isLagging is set if the last wait took longer than reportedLag.
	isLagging atomic.Bool
}

// newReplicaReader returns nil without mysql.scan_host.
func newReplicaReader(cfg *config.Config) *replicaReader {
	settings, hasScanHost := cfg.MySQL.GetScanHostSettings()
	if !hasScanHost {
		return nil
	}
	dial := func(ctx context.Context) (*source.Conn, error) { return source.Dial(ctx, settings) }
	return &replicaReader{address: settings.GetAddress(), connections: newConnectionPool(cfg.Scan.GetConnectionCount(), dial)}
}

// canUseReplica reports whether a replica's rows are valid for request.
func canUseReplica(request *Request) bool {
	return request.AllowsReplica && request.Job != nil && request.Job.Phase == resync.CopyRows &&
		!slices.ContainsFunc(selectRangeTables(request), func(table *mapping.BoundTable) bool { return !source.CanReplicaServe(table) })
}

// readFromReplica reads the chunk of request from mysql.scan_host. The high watermark must then be read from sourceConn.
func (r *ChunkReader) readFromReplica(ctx context.Context, sourceConn *source.Conn, request *Request) error {
	conn, err := r.replica.connections.acquireConnection(ctx)
	if err != nil {
		return source.WrapReplicaError(r.replica.address, err)
	}
	defer r.replica.connections.releaseConnection(conn)
	replica := source.Replica{Conn: conn, Source: sourceConn}
	err = r.readVisibleRows(ctx, conn, request, func() error { return r.replica.waitUntilVisible(ctx, replica, request) })
	if busy, isBusy := errors.AsType[BusyError](err); isBusy {
		busy.ReplicaAddress = r.replica.address
		return busy
	}
	// An errant transaction also explains a table that differs.
	err = source.WrapReplicaError(r.replica.address, cmp.Or(replica.CheckErrantTransactions(), err))
	if err != nil && !errors.As(err, new(source.WaitError)) {
		// Only a new connection gets a new privilege, or another server at the same address.
		conn.Close()
	}
	return err
}

func (r *replicaReader) waitUntilVisible(ctx context.Context, replica source.Replica, request *Request) error {
	timeout := reportedLag
	if r.isLagging.Load() {
		timeout = maxLag
	}
	startedAt := time.Now()
	err := replica.WaitForSource(ctx, timeout)
	duration := time.Since(startedAt)
	isLagging := duration > reportedLag || errors.As(err, new(source.WaitError))
	r.isLagging.Store(isLagging)
	if err != nil {
		return err
	}
	if isLagging {
		request.WaitReason = fmt.Sprintf("mysql.scan_host %s: it lags behind the source by %s", r.address, duration.Round(time.Second))
	}
	for _, table := range selectRangeTables(request) {
		if err := replica.CheckTable(table); err != nil {
			return err
		}
	}
	return replica.WaitForXACommits(ctx, *request.LowWatermark)
}
