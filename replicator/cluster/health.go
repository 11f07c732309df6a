package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// faultTimeout is how long a fault must last. In each move, a bucket is briefly on no storage, and the reports are not simultaneous.
const faultTimeout = 5 * time.Second

// Fault is a reason why a cluster cannot serve a sharded space.
type Fault struct {
	// Bucket is the one concerned, or 0.
	Bucket uint32
	Cause  string
}

// FindBucketFaults returns a fault for each bucket that is not readable on exactly one storage.
// bucketIDs has the readable buckets of each storage, by name.
func FindBucketFaults(bucketIDs map[string][]uint32, bucketCount uint32) []Fault {
	holders := make([][]string, bucketCount+1)
	isBootstrapped := false
	for _, name := range slices.Sorted(maps.Keys(bucketIDs)) {
		for _, id := range bucketIDs[name] {
			if id > bucketCount {
				return []Fault{{Cause: fmt.Sprintf("storage %s has bucket %d; set tarantool.vshard.bucket_count, now %d, to the cluster's", name, id, bucketCount)}}
			}
			holders[id] = append(holders[id], name)
			isBootstrapped = true
		}
	}
	if !isBootstrapped {
		return []Fault{{Cause: "the cluster is not bootstrapped: no storage has a bucket; run vshard.router.bootstrap() on a router"}}
	}
	var faults []Fault
	for id := uint32(1); id <= bucketCount; id++ {
		switch len(holders[id]) {
		case 0:
			faults = append(faults, Fault{Bucket: id, Cause: fmt.Sprintf("bucket %d is on none of the targets; "+
				"list every storage in tarantool.targets, and set tarantool.vshard.bucket_count to the cluster's", id)})
		case 1:
		default:
			faults = append(faults, Fault{Bucket: id, Cause: fmt.Sprintf("bucket %d is active on the storages %s; "+
				"remove it from all but one, with vshard.storage.bucket_force_drop", id, strings.Join(holders[id], " and "))})
		}
	}
	return faults
}

// healthMonitor tracks how long each fault has lasted.
type healthMonitor struct {
	isOutdated bool
	faults     []Fault
	// sinceByBucket has the time at which each of faults was first seen.
	sinceByBucket map[uint32]time.Time
}

// FindError returns the cause of a lasting fault of the cluster, or "". Nothing is known while a storage has no pipeline.
func (s *Storage) FindError() (cause string, isKnown bool) {
	c := s.coordinator
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.hasAllStorages() {
		c.health = healthMonitor{isOutdated: true}
		return "", false
	}
	if c.health.isOutdated {
		c.health.setFaults(s.findFaults())
	}
	for _, fault := range c.health.faults {
		if time.Since(c.health.sinceByBucket[fault.Bucket]) >= faultTimeout || fault.Bucket != 0 && !c.isBucketKnown(fault.Bucket) {
			return fault.Cause, true
		}
	}
	return "", len(c.health.faults) == 0
}

// isBucketKnown reports whether any storage has the bucket or its log. One does throughout a move.
func (c *Coordinator) isBucketKnown(id uint32) bool {
	for _, storage := range c.storages {
		if _, isKnown := storage.buckets[id]; isKnown {
			return true
		}
	}
	return false
}

func (s *Storage) findFaults() []Fault {
	c := s.coordinator
	bucketIDs := map[string][]uint32{}
	for _, name := range c.names {
		storage := c.storages[name]
		if storage.Fingerprint != c.storages[c.names[0]].Fingerprint {
			return []Fault{{Cause: fmt.Sprintf("the sharded spaces have different fields on the storages %s and %s, so their tuples cannot move; "+
				"compare them with `replicatord check`, and give them one format", c.names[0], name)}}
		}
		for id, state := range storage.buckets {
			if state.IsReadable {
				bucketIDs[name] = append(bucketIDs[name], id)
			}
		}
	}
	return FindBucketFaults(bucketIDs, s.BucketCount)
}

func (m *healthMonitor) setFaults(faults []Fault) {
	sinceByBucket := map[uint32]time.Time{}
	for _, fault := range faults {
		since, isKnown := m.sinceByBucket[fault.Bucket]
		if !isKnown {
			since = time.Now()
		}
		sinceByBucket[fault.Bucket] = since
	}
	*m = healthMonitor{faults: faults, sinceByBucket: sinceByBucket}
}
