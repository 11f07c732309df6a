package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/sink"
)

const (
	// resyncTimeout is how long a daemon may keep a space, or a key, under repair.
	resyncTimeout = time.Minute
	// externalStallTimeout is how long an external writer's position may not advance before it counts as stopped.
	externalStallTimeout = 3 * time.Second
	inconclusiveDelay    = 100 * time.Millisecond
	positionPollInterval = 5 * time.Millisecond
)

// confirmer decides which candidate keys really differ.
type confirmer struct {
	inspection    *preflight.Inspection
	space         *planner.Space
	scope         *bucketScope
	candidateKeys map[string]bool
	result        *Result
	// cutoffs are the latest that were read for the space's time windows.
	cutoffs timewindow.Cutoffs
	// stalledPosition is a position that is known not to be advancing.
	stalledPosition *change.Position
}

func newConfirmer(scope *bucketScope, space *planner.Space, cutoffs timewindow.Cutoffs) *confirmer {
	return &confirmer{inspection: scope.inspection, scope: scope, space: space, cutoffs: cutoffs, candidateKeys: map[string]bool{}, result: newResult(space)}
}

// confirmMismatches resolves all candidates. A difference counts if two consecutive comparisons
// find it, since a change that logs no rows could come and go within one.
func (c *confirmer) confirmMismatches(ctx context.Context) error {
	hasDiffered := map[string]bool{}
	deadline := time.Now().Add(resyncTimeout)
	for keys := c.takeCandidateKeys(); keys != nil; keys = c.takeCandidateKeys() {
		differences, inconclusiveKeys, err := c.compareKeys(ctx, keys)
		if errors.As(err, new(source.WaitError)) && time.Now().Before(deadline) {
			inconclusiveKeys = keys
		} else if err != nil {
			return err
		}
		for _, difference := range differences {
			if hasDiffered[difference.Key] {
				c.result.add(difference)
			} else {
				hasDiffered[difference.Key] = true
				c.candidateKeys[difference.Key] = true
			}
		}
		for _, key := range inconclusiveKeys {
			c.candidateKeys[string(key)] = true
		}
		if len(inconclusiveKeys) < len(keys) {
			deadline = time.Now().Add(resyncTimeout)
			continue
		}
		if time.Now().After(deadline) {
			return newResyncTimeoutError(c.space)
		}
		if err := clock.Sleep(ctx, inconclusiveDelay); err != nil {
			return err
		}
	}
	return nil
}

func newResyncTimeoutError(space *planner.Space) error {
	return fmt.Errorf("space %s is still being resynced; verify it once `replicatord wait` returns", space.GetVisibleName())
}

func (c *confirmer) takeCandidateKeys() [][]byte {
	var keys [][]byte
	for key := range c.candidateKeys {
		if !c.result.listedKeys[key] {
			keys = append(keys, []byte(key))
		}
	}
	clear(c.candidateKeys)
	slices.SortFunc(keys, bytes.Compare)
	return keys
}

// compareKeys compares keys exactly. The source's rows are read before and after the tuples, which
// are read once the space has caught up with the first reading. Fields that the binlog shows being
// written in between are left out.
func (c *confirmer) compareKeys(ctx context.Context, keys [][]byte) (differences []Difference, inconclusiveKeys [][]byte, err error) {
	conn, space := c.inspection.Source, c.space
	stream, err := binlog.OpenAtEnd(ctx, c.inspection.Config.MySQL, conn)
	if err != nil {
		return nil, nil, err
	}
	defer stream.Close()
	lowWatermark := stream.Cursor.GetLowWatermark()
	tracker := startChangeTracker(stream, conn.Server, space, keys)
	if err := conn.WaitUntilVisible(ctx, lowWatermark); err != nil {
		return nil, nil, err
	}
	var before, after snapshot.Chunk
	tables := mapping.ApplyCutoffs(space.Tables, c.cutoffs)
	keyCount, err := before.ReadKeys(conn, space.Space, tables, keys)
	if err != nil {
		return nil, nil, err
	}
	isDaemonActive, err := c.waitUntilApplied(ctx)
	if err != nil {
		return nil, nil, err
	}
	fetched, err := c.inspection.Sink.FetchTuples(ctx, space.Info.ID, keys[:keyCount])
	if err != nil {
		return nil, nil, err
	}
	keyCount, err = after.ReadKeys(conn, space.Space, tables, keys[:len(fetched.Tuples)])
	if err != nil {
		return nil, nil, err
	}
	highWatermark, err := conn.GetBinlogEnd()
	if err != nil {
		return nil, nil, err
	}
	changes, err := tracker.waitForPosition(highWatermark)
	if err != nil {
		return nil, nil, err
	}
	if err := c.scope.removeMovedBuckets(ctx); err != nil {
		return nil, nil, err
	}
	if !c.discardExpired(&fetched, &before, &after) {
		return nil, keys, nil
	}
	inconclusiveKeys = slices.Clone(keys[keyCount:])
	for i, key := range keys[:keyCount] {
		row, concurrent := &before.Entries[i], changes.Find(space.Space, key)
		difference := compareTuple(row, fetched.Tuples[i], concurrent)
		if difference.Cause == "" || !c.scope.containsKey(key) {
			continue
		}
		repeated := compareTuple(&after.Entries[i], fetched.Tuples[i], concurrent)
		isUnderRepair := isDaemonActive && (fetched.IsBusy || slices.Contains(fetched.PendingKeys, string(key)))
		if isUnderRepair || repeated.Cause != difference.Cause || repeated.Detail != difference.Detail {
			inconclusiveKeys = append(inconclusiveKeys, key)
			continue
		}
		difference.Key = string(key)
		if row.Parts[0].Kind == change.Insert {
			difference.expectedTuple = row.AppendTuple(nil)
		}
		differences = append(differences, difference)
	}
	return differences, inconclusiveKeys, nil
}

// waitUntilApplied waits until the space has all that the source has now, unless nothing is
// applying it. It reports whether a daemon is performing the space's pending reads.
func (c *confirmer) waitUntilApplied(ctx context.Context) (isDaemonActive bool, err error) {
	conn, target := c.inspection.Source, c.inspection.Sink
	binlogEnd, err := conn.GetBinlogEnd()
	if err != nil {
		return false, err
	}
	var lastPosition change.Position
	advancedAt := time.Now()
	for {
		logged, err := target.GetLogPosition(ctx)
		if err != nil {
			return false, err
		}
		status, err := target.GetStatus(ctx)
		if err != nil {
			return false, err
		}
		position := change.Position{File: logged.File, Offset: logged.Offset}
		if position != lastPosition {
			lastPosition = position
			advancedAt = time.Now()
		}
		isDaemonActive = status.Live && status.Error == ""
		if position.IsAtOrAfter(binlogEnd) && (!isDaemonActive || status.Server == conn.Server.Identity) {
			return isDaemonActive && status.Spaces[c.space.GetVisibleName()].State != sink.Stale, nil
		}
		// A replicatord that is not live has stopped. An external writer shows that only by its position.
		hasDaemonStopped := !status.Live && status.File == position.File && status.Offset == position.Offset
		isStalled := c.stalledPosition != nil && *c.stalledPosition == position || time.Since(advancedAt) > externalStallTimeout
		if hasDaemonStopped || !isDaemonActive && isStalled {
			c.stalledPosition = &position
			c.result.IsBehind = true
			return false, nil
		}
		if err := clock.Sleep(ctx, positionPollInterval); err != nil {
			return false, err
		}
	}
}
