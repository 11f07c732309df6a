package torture

import (
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// computeBucket is vshard's strcrc32 of a key of content.
func computeBucket(key string) int {
	checksum := crc32.Checksum([]byte(strings.ReplaceAll(key, "|", "")), crc32.MakeTable(crc32.Castagnoli))
	return int(^checksum%bucketCount) + 1
}

// removeBuckets removes the first field of each row, its bucket. A wrong bucket becomes a last field, which no expected row has.
func (s space) removeBuckets(rows [][]string) {
	for i, fields := range rows {
		rows[i] = fields[1:]
		if fields[0] != strconv.Itoa(computeBucket(strings.Join(rows[i][:s.keyWidth], "|"))) {
			rows[i] = append(rows[i], "in the wrong bucket "+fields[0])
		}
	}
}

// selectReadable returns the rows of source that the sample should have.
func (s spaceSample) selectReadable(source content) content {
	if s.readableBuckets == nil {
		return source
	}
	source.rows = maps.Clone(source.rows)
	maps.DeleteFunc(source.rows, func(key, _ string) bool { return !slices.Contains(s.readableBuckets, computeBucket(key)) })
	return source
}

// spaceBucket identifies the part of a space that is in one bucket.
type spaceBucket struct {
	space    string
	bucketID int
}

// readyPoint says that a bucket's tuples have reached at least the record index at a time.
type readyPoint struct {
	sampledAt time.Time
	index     int
}

// readyBucketLog has the samples in which each bucket was ready, on any storage. They are not in order.
// The zero spaceBucket has the times at which a storage may have lost commits.
type readyBucketLog map[spaceBucket][]readyPoint

func (l readyBucketLog) recordRollback(at time.Time) {
	l[spaceBucket{}] = append(l[spaceBucket{}], readyPoint{sampledAt: at})
}

// findLastIndex returns the last record that bucket is known to have reached before a time.
func (l readyBucketLog) findLastIndex(bucket spaceBucket, before time.Time) int {
	var last readyPoint
	for _, point := range slices.Concat(l[bucket], l[spaceBucket{}]) {
		if point.sampledAt.Before(before) && point.sampledAt.After(last.sampledAt) {
			last = point
		}
	}
	return last.index
}

// bucketHistory tracks the buckets of one storage.
type bucketHistory struct {
	readyBuckets readyBucketLog
	// stationaryBuckets are those that have not changed in _bucket since the space was last ready on the storage.
	stationaryBuckets map[spaceBucket]bool
}

func newBucketHistory(readyBuckets readyBucketLog) *bucketHistory {
	return &bucketHistory{readyBuckets: readyBuckets, stationaryBuckets: map[spaceBucket]bool{}}
}

// recordSample must precede the checks of s.
func (h *bucketHistory) recordSample(s sample) {
	maps.DeleteFunc(h.stationaryBuckets, func(bucket spaceBucket, _ bool) bool { return slices.Contains(s.changedBuckets, bucket.bucketID) })
}

// recordReadySpace records that s has the space name ready at the record index.
func (h *bucketHistory) recordReadySpace(s sample, name string, index int) {
	for _, bucketID := range s.spaces[name].readableBuckets {
		bucket := spaceBucket{name, bucketID}
		points := h.readyBuckets[bucket]
		if len(points) == 0 || points[len(points)-1].index != index {
			h.readyBuckets[bucket] = append(points, readyPoint{s.sampledAt, index})
		}
		h.stationaryBuckets[bucket] = true
	}
}

// isMovedKeyRequired is isKeyRequired for a bucket that has moved. Until its adoption it is at the checkpoint of its
// previous owner, which may precede or follow that of s. So the source must have had k ever since the bucket was last ready.
func (h *history) isMovedKeyRequired(k spaceKey, s sample) bool {
	first := h.buckets.readyBuckets.findLastIndex(spaceBucket{k.space, computeBucket(k.key)}, s.sampledAt)
	return h.records[first].spaces[k.space].hasKey(k.key) &&
		!slices.ContainsFunc(h.records[first+1:], func(later record) bool { return !later.retainsKey(k) })
}
