package tarantool

import (
	"context"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// bucketPollTimeout bounds one AwaitBucketChange.
const bucketPollTimeout = sink.RequestTimeout / 3

// DescribeStorage describes the instance, and spaces, as a part of a vshard cluster.
func (c *Conn) DescribeStorage(ctx context.Context, spaces []string) (sink.StorageInfo, error) {
	return call[sink.StorageInfo](ctx, c, "storage.describe_storage", parseReferences(spaces))
}

// ListOwnedBuckets returns the buckets that are readable on the storage, and at its checkpoint.
func (c *Conn) ListOwnedBuckets(ctx context.Context) ([]sink.BucketVersion, error) {
	return call[[]sink.BucketVersion](ctx, c, "storage.list_owned_buckets", c.config.PositionKey)
}

// AwaitBucketChange implements sink.Writer.
func (l *Lease) AwaitBucketChange(ctx context.Context, knownCount uint64) (uint64, error) {
	return call[uint64](ctx, l.conn, "storage.await_bucket_change", l.slot, l.epoch, knownCount, bucketPollTimeout.Seconds())
}

// ensureBucketSpaces creates the spaces that track the buckets, if any of spaces is sharded.
func (l *Lease) ensureBucketSpaces(ctx context.Context, spaces []*mapping.Space) error {
	if !slices.ContainsFunc(spaces, func(space *mapping.Space) bool { return space.Sharding != nil }) {
		return nil
	}
	if _, err := call[bool](ctx, l.conn, "storage.ensure_spaces", l.slot, l.epoch, l.reservedIDs); err != nil {
		return fmt.Errorf("prepare the spaces that track buckets: %w", err)
	}
	return nil
}

// getBucketField returns the number, from 1, of the field that holds the bucket, or 0.
func getBucketField(space *mapping.Space) int {
	if space.Sharding == nil {
		return 0
	}
	return space.Sharding.Field + 1
}
