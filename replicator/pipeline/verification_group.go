package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/snapshot"
)

const (
	// A read that takes longer than slowReadDuration, as one without an index does, is followed
	// by a pause of slowReadPauseFactor times its duration.
	slowReadDuration    = 200 * time.Millisecond
	slowReadPauseFactor = 9
)

// VerificationGroup coordinates the verifications of all targets. It gives them one rate
// limit, and the same start times, so that snapshot.ScanGroup can merge their reads.
type VerificationGroup struct {
	mutex sync.Mutex
	// nextReadAt is when the rows read so far are within the rate limit.
	nextReadAt time.Time
	// plannedPasses has the earliest pass that a target has planned, by the name of the space.
	plannedPasses map[string]plannedPass
}

type plannedPass struct {
	targetName string
	dueAt      time.Time
}

// alignDueTime returns dueAt, when the target targetName would verify spaceName, or the earlier time at which another will.
func (g *VerificationGroup) alignDueTime(targetName, spaceName string, dueAt, now time.Time) time.Time {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	planned := g.plannedPasses[spaceName]
	if planned.targetName != targetName && planned.dueAt.After(now) && !planned.dueAt.After(dueAt) {
		return planned.dueAt
	}
	if g.plannedPasses == nil {
		g.plannedPasses = map[string]plannedPass{}
	}
	g.plannedPasses[spaceName] = plannedPass{targetName: targetName, dueAt: dueAt}
	return dueAt
}

func (g *VerificationGroup) getNextReadTime() time.Time {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.nextReadAt
}

// chargeRead delays the next read by duration, from startedAt or from the end of the earlier delays.
func (g *VerificationGroup) chargeRead(startedAt time.Time, duration time.Duration) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if startedAt.After(g.nextReadAt) {
		g.nextReadAt = startedAt
	}
	g.nextReadAt = g.nextReadAt.Add(duration)
}

// MeterReads returns reader, with its verification reads charged to the rate limit of settings. A read that
// several targets share is charged once. The pipelines wait for the limit, so that it delays no other read.
func (g *VerificationGroup) MeterReads(reader snapshot.RangeReader, settings config.Verify) snapshot.RangeReader {
	return meteredReader{reader: reader, group: g, settings: settings}
}

type meteredReader struct {
	reader   snapshot.RangeReader
	group    *VerificationGroup
	settings config.Verify
}

func (r meteredReader) ReadChunk(ctx context.Context, request *snapshot.Request) error {
	startedAt := time.Now()
	err := r.reader.ReadChunk(ctx, request)
	if err != nil || request.Job == nil || !request.Job.IsVerification {
		return err
	}
	cost := r.settings.GetDuration(max(request.Chunk.SourceRowCount, request.RowCount))
	if duration := time.Since(startedAt); duration > slowReadDuration && r.settings.RowsPerSecond > 0 {
		cost = max(cost, (1+slowReadPauseFactor)*duration)
	}
	r.group.chargeRead(startedAt, cost)
	return nil
}
