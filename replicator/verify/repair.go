package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/sink"
)

const (
	// maxRequestBytes keeps a request's keys well inside a tuple.
	maxRequestBytes = 512 << 10
	repairBatchSize = 100
)

func (r *Result) exceedsDeletionLimit() bool {
	return resync.ExceedsDeletionLimit(uint64(r.CountByCause[Extra]), r.Space.Info.TupleCount)
}

const repairCause = "verify found differences"

// BuildRequest returns the request with which a daemon repairs the differences in results, which are those
// of one configured space and its hidden spaces.
func BuildRequest(results []*Result) sink.ResyncRequest {
	if len(results) == 1 {
		return results[0].buildRequest(maxRequestBytes)
	}
	request := sink.ResyncRequest{Cause: repairCause, IsLimitedToInputs: true, InputRequests: map[string]sink.ResyncRequest{}}
	for _, result := range results {
		if result.Count > 0 && result.Space.View == nil {
			request.InputRequests[result.Space.Name] = result.buildRequest(maxRequestBytes / len(results))
		}
	}
	return request
}

func (r *Result) buildRequest(maxKeyBytes int) sink.ResyncRequest {
	request := sink.ResyncRequest{Cause: repairCause}
	byteCount := 0
	for _, difference := range r.Differences {
		byteCount += len(difference.Key)
		request.Keys = append(request.Keys, difference.Key)
	}
	hasAllKeys := r.Count == len(r.Differences) && !slices.Contains(request.Keys, "")
	if !hasAllKeys || byteCount >= maxKeyBytes || r.exceedsDeletionLimit() {
		request.Keys = nil
		request.IsGuarded = true
	}
	return request
}

// Repair writes the listed keys directly to a space that an external writer maintains, and leaves
// its position unchanged. That can race with the writer, so the space must be verified again.
func (r *Result) Repair(ctx context.Context, cfg *config.Config, target sink.Target) error {
	space := r.Space
	if r.exceedsDeletionLimit() {
		return fmt.Errorf("repairing space %s would delete %d of its %d tuples; if the source is right, stop the external writer, and run %s",
			space.Name, r.CountByCause[Extra], space.Info.TupleCount, cfg.FormatCommand("resync --force", space.Name))
	}
	for differences := range slices.Chunk(r.Differences, repairBatchSize) {
		var keys, tuples [][]byte
		for _, difference := range differences {
			if difference.Cause != Unconvertible {
				keys = append(keys, []byte(difference.Key))
				tuples = append(tuples, difference.expectedTuple)
			}
		}
		if err := target.RepairTuples(ctx, space.Info.ID, keys, tuples); err != nil {
			return err
		}
	}
	return nil
}
