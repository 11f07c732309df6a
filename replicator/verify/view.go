package verify

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/sink"
)

// compareView compares a derived space with what its inputs define. Both change in the same
// transactions, so this needs no confirmation by the binlog.
func compareView(ctx context.Context, scope *bucketScope, space *planner.Space, reportProgress func(done, total uint64)) (*Result, error) {
	inspection := scope.inspection
	result := newResult(space)
	comparison := sink.ViewComparison{SpaceID: space.Info.ID, View: space.View}
	for _, input := range space.Inputs {
		comparison.InputIDs = append(comparison.InputIDs, inspection.Target.FindHiddenSpace(input.Name).ID)
	}
	var keyCount uint64
	for _, comparison.FindsExtra = range []bool{true, false} {
		for {
			page, err := compareIdlePage(ctx, inspection, space, comparison)
			if err == nil && len(page.Differences) > 0 {
				err = scope.removeMovedBuckets(ctx)
			}
			if err != nil {
				return nil, err
			}
			for _, difference := range page.Differences {
				if scope.containsKey([]byte(difference.Key)) {
					result.add(describeViewDifference(space.Space, difference))
				}
			}
			keyCount += page.KeyCount
			reportProgress(keyCount, max(keyCount+1, 2*space.Info.TupleCount))
			comparison.Cursor = page.Cursor
			if page.Cursor == "" {
				break
			}
		}
	}
	return result, nil
}

// compareIdlePage repeats comparison while it finds differences that the daemon may be about to remove.
func compareIdlePage(ctx context.Context, inspection *preflight.Inspection, space *planner.Space, comparison sink.ViewComparison) (sink.ViewDifferences, error) {
	deadline := time.Now().Add(resyncTimeout)
	for {
		page, err := inspection.Sink.CompareView(ctx, comparison)
		if err != nil || !page.IsBusy || len(page.Differences) == 0 {
			return page, err
		}
		status, err := inspection.Sink.GetStatus(ctx)
		if err != nil || !status.Live || status.Spaces[space.GetVisibleName()].State == sink.Stale {
			return page, err
		}
		if time.Now().After(deadline) {
			return page, newResyncTimeoutError(space)
		}
		if err := clock.Sleep(ctx, inconclusiveDelay); err != nil {
			return page, err
		}
	}
}

func describeViewDifference(space *mapping.Space, found sink.ViewDifference) Difference {
	switch {
	case found.Cause != "":
		return Difference{Key: found.Key, Cause: Unconvertible, Detail: found.Cause}
	case found.Stored == "":
		return Difference{Key: found.Key, Cause: Missing}
	case found.Expected == "":
		return Difference{Key: found.Key, Cause: Extra}
	}
	difference := Difference{Key: found.Key, Cause: Differs}
	stored, _ := mapping.SplitTuple(nil, []byte(found.Stored))
	expected, _ := mapping.SplitTuple(nil, []byte(found.Expected))
	for number := range expected {
		difference.compareField(space.Fields[number].Name, stored.GetField(number), expected[number])
	}
	if difference.Detail == "" {
		difference.Detail = fmt.Sprintf("the tuple has %d fields, and the query %d", len(stored), len(expected))
	}
	return difference
}

// compareField adds the field name to d, unless its values are equal.
func (d *Difference) compareField(name string, actual, expected []byte) {
	if bytes.Equal(actual, expected) {
		return
	}
	d.Cause = Differs
	d.Fields = append(d.Fields, name)
	if d.Detail == "" {
		d.Detail = fmt.Sprintf("%s is %s, and %s in the source", name, value.FormatValue(actual), value.FormatValue(expected))
	}
}
