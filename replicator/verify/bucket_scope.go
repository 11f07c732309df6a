package verify

import (
	"context"
	"slices"

	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// bucketScope limits the comparison of a sharded space to the buckets that the storage has owned since it began.
type bucketScope struct {
	inspection *preflight.Inspection
	space      *mapping.Space
	// initial has the versions of the buckets at the start. A bucket that leaves and returns has another.
	initial map[sink.BucketVersion]bool
	// buckets is nil for a space that is not sharded.
	buckets mapping.BucketSet
}

func newBucketScope(ctx context.Context, inspection *preflight.Inspection, space *mapping.Space) (*bucketScope, error) {
	scope := &bucketScope{inspection: inspection, space: space}
	return scope, scope.removeMovedBuckets(ctx)
}

// removeMovedBuckets must come between a read of tuples and the report of their differences.
func (s *bucketScope) removeMovedBuckets(ctx context.Context) error {
	if s.space.Sharding == nil {
		return nil
	}
	owned, err := s.inspection.Sink.ListOwnedBuckets(ctx)
	if err != nil {
		return err
	}
	if s.initial == nil {
		s.initial = map[sink.BucketVersion]bool{}
		for _, version := range owned {
			s.initial[version] = true
		}
	}
	s.buckets = mapping.NewBucketSet(s.space.Sharding.BucketCount)
	for _, version := range owned {
		s.buckets.Set(version.ID, s.initial[version])
	}
	return nil
}

func (s *bucketScope) containsKey(key []byte) bool { return s.buckets.ContainsKey(s.space, key) }

// selectEntries returns those of entries that are in the scope.
func (s *bucketScope) selectEntries(entries []change.KeyChange) []change.KeyChange {
	if s.buckets == nil {
		return entries
	}
	return slices.DeleteFunc(slices.Clone(entries), func(entry change.KeyChange) bool { return !s.containsKey(entry.Key) })
}
