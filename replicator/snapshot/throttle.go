package snapshot

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/source"
)

// LoadCheckInterval is the time between checks of the source's load.
const LoadCheckInterval = 250 * time.Millisecond

// chunksPerSecond is the least number of chunks into which scan.rows_per_second is divided.
const chunksPerSecond = 10

// BusyError says that the source runs more threads than scan.max_threads_running allows.
type BusyError struct {
	ThreadCount uint64
	// ReplicaAddress is set if the server is mysql.scan_host.
	ReplicaAddress string
}

func (e BusyError) Error() string {
	server := "the source"
	if e.ReplicaAddress != "" {
		server = "mysql.scan_host " + e.ReplicaAddress
	}
	return fmt.Sprintf("%s is busy: Threads_running is %d, over scan.max_threads_running", server, e.ThreadCount)
}

// throttle enforces the scan settings, for concurrent reads.
type throttle struct {
	maxThreadCount uint64
	// nextLoadCheckAt is nil before the first check.
	nextLoadCheckAt atomic.Pointer[time.Time]
	// limiter is nil without a rate limit. Rows are charged after they are read, when their number is known.
	limiter           *rate.Limiter
	unchargedRowCount atomic.Int64
}

func newThrottle(settings config.Scan) *throttle {
	t := &throttle{maxThreadCount: uint64(settings.MaxThreadsRunning)}
	if settings.RowsPerSecond > 0 {
		t.limiter = rate.NewLimiter(rate.Limit(settings.RowsPerSecond), max(settings.RowsPerSecond/chunksPerSecond, 1))
	}
	return t
}

func (t *throttle) addRows(rowCount int) { t.unchargedRowCount.Add(int64(rowCount)) }

// waitForRate waits until the rows read so far are within the rate limit.
func (t *throttle) waitForRate(ctx context.Context) error {
	remainingCount := int(t.unchargedRowCount.Swap(0))
	for t.limiter != nil && remainingCount > 0 {
		rowCount := min(remainingCount, t.limiter.Burst())
		if err := t.limiter.WaitN(ctx, rowCount); err != nil {
			return err
		}
		remainingCount -= rowCount
	}
	return nil
}

// checkSourceLoad returns a BusyError if the source's Threads_running exceeds the limit.
func (t *throttle) checkSourceLoad(conn *source.Conn) error {
	nextCheckAt := t.nextLoadCheckAt.Load()
	if t.maxThreadCount == 0 || nextCheckAt != nil && time.Now().Before(*nextCheckAt) {
		return nil
	}
	threadCount, err := conn.GetStatusVariable("Threads_running")
	if err != nil {
		return err
	}
	if threadCount > t.maxThreadCount {
		return BusyError{ThreadCount: threadCount}
	}
	t.nextLoadCheckAt.Store(new(time.Now().Add(LoadCheckInterval)))
	return nil
}
