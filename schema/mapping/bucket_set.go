package mapping

// BucketSet is a set of the buckets of a vshard cluster, indexed by bucket. A nil set has them all.
type BucketSet []bool

// NewBucketSet returns an empty set.
func NewBucketSet(bucketCount uint32) BucketSet { return make(BucketSet, bucketCount+1) }

// Set adds or removes bucket. It ignores one past the bucket count, which no key has.
func (b BucketSet) Set(bucket uint32, isMember bool) {
	if int(bucket) < len(b) {
		b[bucket] = isMember
	}
}

// Contains reports whether the set has bucket. 0, which stands for an unknown bucket or for none, is in every set.
func (b BucketSet) Contains(bucket uint32) bool { return bucket == 0 || b == nil || b[bucket] }

// ContainsKey reports whether the row of space with key may be in one of the buckets.
func (b BucketSet) ContainsKey(space *Space, key []byte) bool {
	return space.Sharding == nil || b.Contains(space.ComputeBucket(key))
}
