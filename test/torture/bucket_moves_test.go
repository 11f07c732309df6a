package torture

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	maxMovesPerSeries = 5
	maxHoldDuration   = 400 * time.Millisecond
	// recoveryDelay exceeds the time after which the test double collects a bucket that it has sent.
	recoveryDelay = 300 * time.Millisecond
)

// holdLua holds the transfers in a status for some seconds.
const holdLua = `local status, seconds = ...
	shard.hold_transfers(status)
	require('fiber').create(function()
		require('fiber').sleep(seconds)
		shard.hold_transfers()
	end)`

// setBucketLua gives a bucket a status, or deletes it with its tuples, as an operator does.
const setBucketLua = `local bucket_id, status = ...
	local internal = rawget(_G, 'vshard') and vshard.storage.internal or {}
	internal.is_bucket_protected = false
	box.space._bucket:replace({bucket_id, status or 'garbage'})
	box.atomic(function()
		for id, space in pairs(status and {} or box.space) do
			for _, tuple in ipairs(type(id) == 'number' and space.index.bucket_id and space.index.bucket_id:select(bucket_id) or {}) do
				space:delete(require('key_def').new(space.index[0].parts):extract_key(tuple))
			end
		end
	end)
	if not status then box.space._bucket:delete(bucket_id) end
	internal.is_bucket_protected = true`

// startMoves starts a series of moves beside the next steps, unless one is in progress or there is no cluster.
// The faults may fail any of them, and leave its bucket for finishMoves.
func (r *runner) startMoves() {
	c := r.cluster
	if c == nil || !r.receiveMoveResults(false) {
		return
	}
	results := make(chan string, maxMovesPerSeries)
	c.moveResults = results
	go func() {
		defer close(results)
		bucketID := 1 + c.random.IntN(bucketCount)
		for range 1 + c.random.IntN(maxMovesPerSeries) {
			// A bucket that moves again at once may pass through a storage that has not adopted it.
			if c.random.IntN(2) == 0 {
				bucketID = 1 + c.random.IntN(bucketCount)
				time.Sleep(time.Duration(c.random.IntN(50)) * time.Millisecond)
			}
			results <- c.moveToRandomStorage(bucketID)
		}
	}()
}

// receiveMoveResults logs the moves that have ended, and reports whether their series has.
func (r *runner) receiveMoveResults(shouldWait bool) (hasEnded bool) {
	c := r.cluster
	for c.moveResults != nil {
		var result string
		var isOpen bool
		select {
		case result, isOpen = <-c.moveResults:
		case <-time.After(time.Millisecond):
			if shouldWait {
				continue
			}
			return false
		}
		if !isOpen {
			c.moveResults = nil
			break
		}
		r.stepLog.addDetail("%s", result)
	}
	return true
}

// moveToRandomStorage returns a description of the move and its result.
func (c *storageCluster) moveToRandomStorage(bucketID int) string {
	from := c.findHolder(bucketID)
	if from == "" {
		return fmt.Sprintf("bucket %d is active on no running storage", bucketID)
	}
	others := slices.DeleteFunc(c.ListNames(), func(name string) bool { return name == from })
	to := others[c.random.IntN(len(others))]
	description := fmt.Sprintf("move bucket %d from %s to %s at %s", bucketID, from, to, time.Now().Format(timeFormat))
	for deadline := time.Now().Add(recoveryDelay); c.getStatus(to, bucketID) != ""; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return description + ": the destination still has the bucket"
		}
	}
	if c.random.IntN(3) == 0 {
		status := []string{"sending", "sent"}[c.random.IntN(2)]
		holder := map[string]string{"sending": from, "sent": to}[status]
		_, _ = c.Storages[holder].Eval(holdLua, status, c.random.Float64()*maxHoldDuration.Seconds()) // If it is down, the move fails too.
		description += ", held in " + status
	}
	if _, err := c.Storages[from].Eval("shard.send_bucket(...)", bucketID, to); err != nil {
		return fmt.Sprintf("%s: %.300s", description, err)
	}
	c.moveCount++
	return description + ", until " + time.Now().Format(timeFormat)
}

// getStatus returns the status of a bucket on a storage, or "" if that lacks the bucket or is down.
func (c *storageCluster) getStatus(name string, bucketID int) string {
	results, err := c.Storages[name].Eval("return (box.space._bucket:get(...) or {})[2] or ''", bucketID)
	if err != nil {
		return ""
	}
	return results[0].(string)
}

// findHolder returns the storage on which a bucket is active, or "".
func (c *storageCluster) findHolder(bucketID int) string {
	for _, name := range c.ListNames() {
		if c.getStatus(name, bucketID) == "active" {
			return name
		}
	}
	return ""
}

// finishMoves waits for the moves in progress, and recovers the buckets of those that have failed. Every storage must be running.
func (r *runner) finishMoves() {
	if r.cluster == nil {
		return
	}
	r.receiveMoveResults(true)
	// The test double has no recovery of its own.
	timeout := recoveryDelay
	if testbed.UsesVShard() {
		timeout = waitTimeout
	}
	const isInTransfer = `if rawget(_G, 'vshard') then
			vshard.storage.recovery_wakeup()
			vshard.storage.garbage_collector_wakeup()
		end
		return box.space._bucket:pairs():any(function(bucket) return bucket[2] ~= 'active' end)`
	hasTransfer := func(storage *testbed.Tarantool) bool { return storage.MustEval(r.t, isInTransfer)[0] == true }
	for deadline := time.Now().Add(timeout); slices.ContainsFunc(r.listStorages(), hasTransfer); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.repairBuckets("first")
			return
		}
	}
}

// repairBuckets makes each bucket active on exactly one storage. replacedName is the storage that
// gives up a bucket which another has too, and that gets an empty one in place of a lost one.
func (r *runner) repairBuckets(replacedName string) {
	c := r.cluster
	// The sender has the whole bucket until it is sent, and the destination from then on.
	preferredStatuses := []string{"active", "readonly", "sending", "receiving"}
	for bucketID := 1; bucketID <= bucketCount; bucketID++ {
		statuses := map[string]string{}
		for _, name := range c.ListNames() {
			statuses[name] = c.getStatus(name, bucketID)
		}
		holder := replacedName
		for _, status := range slices.Backward(preferredStatuses) {
			for _, name := range append([]string{replacedName}, c.ListNames()...) {
				if statuses[name] == status && (name != replacedName || statuses[holder] != status) {
					holder = name
				}
			}
		}
		if strings.Join(slices.Collect(maps.Values(statuses)), "") == "active" {
			continue
		}
		r.stepLog.addDetail("keep bucket %d on %s; its statuses are %v", bucketID, holder, statuses)
		for name, status := range statuses {
			if status != "" && (name != holder || !slices.Contains(preferredStatuses, status)) {
				c.Storages[name].MustEval(r.t, setBucketLua, bucketID)
			}
		}
		c.Storages[holder].MustEval(r.t, setBucketLua, bucketID, "active")
	}
}
