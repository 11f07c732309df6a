package torture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tarantool/go-tarantool/v3"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	ready      = "ready"
	refreshing = "refreshing"
	stale      = "stale"
)

// sampleLua returns the server's version (its PID and LSN) and, if that differs from the argument,
// a sample of each batch since the last call and one of the current state. Readers see a batch before
// its write to the WAL advances the LSN, so an unfetched sample counts as a difference too.
//
// Sampling never yields, so a sample's states, position and tuples are consistent. The position is
// a batch's last write, so a trigger on it sees the same state as readers. A sharded space has
// only the tuples of the readable buckets, each with its bucket as the first field.
const sampleLua = `
local version = box.info.pid .. ':' .. box.info.lsn
local log = box.space.ReplicationLog
local sampler = package.loaded.torture or {samples = {}, changed_buckets = {}}
if version == ... and #sampler.samples == 0 then return end
package.loaded.torture = sampler
local buckets = box.space._bucket
if buckets and not sampler.bucket_trigger then
    sampler.bucket_trigger = buckets:on_replace(function(old, new) table.insert(sampler.changed_buckets, (old or new)[1]) end)
    for _, bucket in buckets:pairs() do table.insert(sampler.changed_buckets, bucket[1]) end
end
local function select_readable(space)
    local field = space.index.bucket_id.parts[1].fieldno
    local bucket_ids = {}
    local tuples = {}
    for _, bucket in box.space._bucket:pairs() do
        if bucket[2] == 'active' or bucket[2] == 'readonly' or bucket[2] == 'sending' then
            table.insert(bucket_ids, bucket[1])
            for _, tuple in space.index.bucket_id:pairs(bucket[1]) do
                table.insert(tuples, tuple:transform(field, 1):transform(1, 0, bucket[1]))
            end
        end
    end
    return tuples, bucket_ids
end
local function take_sample()
    local status = box.func['replicatord.status']
    status = status and status:call() or {state = 'not installed', spaces = {}}
    local position = log and log.index[0] and log:get(0) or {0, '', 0}
    local spaces = {}
    for name, space in pairs(status.spaces) do
        local is_served = space.state == 'ready' or space.state == 'refreshing'
        local tuples = {}
        local bucket_ids = false
        if is_served and box.space[name].index.bucket_id then
            tuples, bucket_ids = select_readable(box.space[name])
        elseif is_served then
            tuples = box.space[name]:select()
        end
        table.insert(spaces, {name, space.state, space.reason or '', require('msgpack').encode(tuples), bucket_ids})
    end
    local daemon = status.state .. ' ' .. tostring(status.error or '')
    table.insert(sampler.samples, {require('clock').realtime64(), daemon, position[2], position[3], spaces, box.info.pid, sampler.changed_buckets})
    sampler.changed_buckets = {}
end
if log and not sampler.trigger then sampler.trigger = log:on_replace(take_sample) end
-- Under MVCC, a default read would not see the batches that the trigger has sampled, until they are in the WAL.
if box.cfg.memtx_use_mvcc_engine then box.atomic({txn_isolation = 'read-committed'}, take_sample) else take_sample() end
local samples = sampler.samples
sampler.samples = {}
return version, samples`

// sample is a consistent view of Tarantool's state.
type sample struct {
	sampledAt   time.Time
	daemonState string
	position    position
	spaces      map[string]spaceSample
	targetPID   int64
	// changedBuckets lists those that may have changed in _bucket since the previous sample.
	changedBuckets []int
}

type spaceSample struct {
	state, reason string
	rows          content // only if ready or refreshing
	// readableBuckets is nil unless rows is from a sharded space.
	readableBuckets []int
}

func (s sample) String() string {
	text := fmt.Sprintf("%s (sampled at %s; daemon: %s", s.position, s.sampledAt.Format(timeFormat), s.daemonState)
	for _, name := range slices.Sorted(maps.Keys(s.spaces)) {
		if state := s.spaces[name]; state.state != ready {
			text += fmt.Sprintf("; %s: %s %s", name, state.state, state.reason)
		}
	}
	return text + ")"
}

// isReadyAt reports whether the position has been reached with all of spaces ready.
func (s sample) isReadyAt(p position, spaces []space) bool {
	return s.position.compareTo(p) >= 0 && !slices.ContainsFunc(spaces, func(sp space) bool { return s.spaces[sp.name].state != ready })
}

// sampler polls Tarantool for the duration of a seed, whether or not a daemon is running.
type sampler struct {
	target *testbed.Tarantool
	spaces []space

	// requestMutex is held during a request, which blocks while Tarantool is suspended.
	requestMutex  sync.Mutex
	serverVersion string
	// contentCache is keyed by space name and encoded tuples, since most samples repeat most spaces.
	contentCache map[[2]string]content

	mu        sync.Mutex
	latest    sample
	unchecked []sample
	luaError  error
}

func startSampler(t *testing.T, target *testbed.Tarantool, spaces []space) *sampler {
	s := &sampler{target: target, spaces: spaces, contentCache: map[[2]string]content{}}
	var poller sync.WaitGroup
	poller.Go(func() { s.pollSamples(t.Context()) })
	t.Cleanup(func() {
		target.Resume()
		poller.Wait()
	})
	return s
}

func (s *sampler) pollSamples(ctx context.Context) {
	const interval = 50 * time.Millisecond
	for ; ctx.Err() == nil; time.Sleep(interval) {
		// Connection errors result from the injected faults. A Lua error is a failure.
		if err := s.fetchSamples(); errors.As(err, new(tarantool.ServerError)) {
			s.mu.Lock()
			s.luaError = err
			s.mu.Unlock()
		}
	}
}

// setTarget makes the sampler poll another member of the replica set.
func (s *sampler) setTarget(target *testbed.Tarantool) {
	s.requestMutex.Lock()
	defer s.requestMutex.Unlock()
	s.target = target
}

func (s *sampler) fetchSamples() error {
	s.requestMutex.Lock()
	defer s.requestMutex.Unlock()
	results, err := s.target.Eval(sampleLua, s.serverVersion)
	if err != nil || len(results) == 0 {
		return err
	}
	s.serverVersion = results[0].(string)
	for _, values := range results[1].([]any) {
		current, err := s.decodeSample(values.([]any))
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.latest = current
		s.unchecked = append(s.unchecked, current)
		s.mu.Unlock()
	}
	return nil
}

func (s *sampler) decodeSample(values []any) (sample, error) {
	current := sample{
		sampledAt: time.Unix(0, values[0].(int64)), daemonState: values[1].(string), spaces: map[string]spaceSample{},
		position: position{values[2].(string), uint64(values[3].(int64))}, targetPID: values[5].(int64),
		changedBuckets: decodeBuckets(values[6]),
	}
	for _, entry := range values[4].([]any) {
		fields := entry.([]any)
		name := fields[0].(string)
		if name == corruptedSpace {
			continue
		}
		encoded := fields[3].(string)
		readableBuckets := decodeBuckets(fields[4])
		rows, isCached := s.contentCache[[2]string{name, encoded}]
		if !isCached {
			tuples, err := testbed.DecodeMsgpack([]byte(encoded))
			if err != nil {
				return current, err
			}
			index := slices.IndexFunc(s.spaces, func(sp space) bool { return sp.name == name })
			texts := formatTuples(tuples.([]any))
			if readableBuckets != nil {
				s.spaces[index].removeBuckets(texts)
			}
			rows = s.spaces[index].buildContent(texts)
			s.contentCache[[2]string{name, encoded}] = rows
		}
		current.spaces[name] = spaceSample{fields[1].(string), fmt.Sprint(fields[2]), rows, readableBuckets}
	}
	return current, nil
}

// decodeBuckets returns nil unless value is an array.
func decodeBuckets(value any) []int {
	elements, isArray := value.([]any)
	if !isArray {
		return nil
	}
	bucketIDs := make([]int, len(elements))
	for i, element := range elements {
		bucketIDs[i] = int(element.(int64))
	}
	return bucketIDs
}

// formatTuples formats fields as the source's text protocol formats columns.
func formatTuples(tuples []any) [][]string {
	texts := make([][]string, len(tuples))
	for i, tuple := range tuples {
		for _, field := range tuple.([]any) {
			if field == nil {
				field = "NULL"
			}
			texts[i] = append(texts[i], fmt.Sprint(field))
		}
	}
	return texts
}

func (s *sampler) getLatestSample() sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// drainSamples removes and returns the samples up to maxPosition. Later ones remain until their
// record exists.
func (s *sampler) drainSamples(maxPosition position) (drained []sample, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var remaining []sample
	for _, current := range s.unchecked {
		if current.position.compareTo(maxPosition) <= 0 {
			drained = append(drained, current)
		} else {
			remaining = append(remaining, current)
		}
	}
	s.unchecked = remaining
	return drained, s.luaError
}
