package preflight

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/replicator/cluster"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/sink"
)

// checkStorage compares the configuration with the target as a storage of a vshard cluster.
func (c *checker) checkStorage() {
	vshard := c.Config.Tarantool.VShard
	if vshard == nil {
		return
	}
	storage := c.Target.Storage
	switch {
	case storage == nil:
	case !storage.HasBuckets:
		c.Problems = append(c.Problems, errors.New("the instance is not a vshard storage, as it has no space _bucket; "+
			"list only storages in tarantool.targets, and not routers, or run vshard.storage.cfg on it"))
	case storage.BucketCount != 0 && storage.BucketCount != vshard.BucketCount:
		c.Problems = append(c.Problems, fmt.Errorf("tarantool.vshard.bucket_count is %d, and the cluster's is %d; set it to that", vshard.BucketCount, storage.BucketCount))
	case storage.IndexName != "" && storage.IndexName != mapping.BucketFieldName:
		c.Problems = append(c.Problems, fmt.Errorf("the cluster's shard_index is %q, and the daemon supports only the default, %s", storage.IndexName, mapping.BucketFieldName))
	}
	for _, space := range c.Spaces {
		switch {
		case space.Space == nil:
		case space.Sharding == nil:
			c.checkWholeSpace(space)
		default:
			c.checkShardedSpace(space)
			if storage != nil {
				c.checkClientHash(space, storage, new(storage.Spaces[space.Reference]))
			}
		}
	}
}

// getBucketShare returns the fraction of the rows of space that the target holds.
func (c *checker) getBucketShare(space *planner.Space) float64 {
	if space.Sharding == nil || c.Target.Storage == nil {
		return 1
	}
	return float64(len(c.Target.Storage.BucketIDs)) / float64(space.Sharding.BucketCount)
}

func (c *checker) checkWholeSpace(space *planner.Space) {
	isBucketIndex := func(index sink.IndexInfo) bool { return index.Name == mapping.BucketFieldName }
	isConfigured := slices.ContainsFunc(space.Options.Indexes, func(index mapping.Index) bool { return index.Name == mapping.BucketFieldName })
	if isConfigured || !space.Info.IsManaged && slices.ContainsFunc(space.Info.Indexes, isBucketIndex) {
		c.addProblem(space.Line, fmt.Errorf("space %s has sharded: false, but vshard would move its tuples because of its index %s; remove one of the two",
			space.Reference, mapping.BucketFieldName))
	}
}

// checkShardedSpace finds what keeps the buckets of space, and of its sharded inputs, from being computed or moved.
func (c *checker) checkShardedSpace(space *planner.Space) {
	const alternative = "or set sharded: false"
	for _, number := range space.ListShardingFields() {
		field := &space.Fields[number]
		switch {
		case !mapping.IsHashableType(field.Type):
			c.addProblem(space.Line, fmt.Errorf("the sharding key of space %s has the field %s of type %s, for which clients compute different buckets; "+
				"choose integer, string or uuid fields with sharding_key, give the field such a type, %s", space.Reference, field.Name, field.Type, alternative))
		case space.Sharding.Function == mapping.TextHash && isBigInteger(space, number):
			c.addWarning("the sharding key of space %s has the BIGINT field %s, whose strcrc32 differs between clients from 10^14 on; "+
				"if it can be that large, use mpcrc32 in the routers and in tarantool.vshard.function", space.Reference, field.Name)
		}
	}
	if space.Info.Engine == "vinyl" {
		c.addProblem(space.Line, fmt.Errorf("space %s uses vinyl, whose transactions cannot be ordered with the moves of buckets; use memtx", space.Reference))
	}
	if slices.ContainsFunc(space.Options.Indexes, func(index mapping.Index) bool { return index.Name == mapping.BucketFieldName }) {
		c.addProblem(space.Line, fmt.Errorf("space %s gets the index %s from the daemon; remove it from indexes", space.Reference, mapping.BucketFieldName))
	}
	for _, sharded := range append([]*planner.Space{space}, space.Hidden...) {
		switch {
		case sharded.Sharding == nil:
		case sharded.HasCalls():
			c.addProblem(space.Line, fmt.Errorf("space %s has a *_call, which could write to a bucket that is moving; remove it, %s", space.Reference, alternative))
		case sharded.MayHaveKeyConflicts():
			c.addProblem(space.Line, fmt.Errorf("two tables of a wildcard of space %s could have the same key, which a moving bucket would hide; "+
				"make $table or $database part of the key and choose the hashed fields with sharding_key, %s", space.Reference, alternative))
		case c.Target.Storage != nil && !c.Target.Storage.TransfersBytes && !c.checkTransferredTypes(space, sharded):
			return
		}
	}
}

// isBigInteger reports whether a BIGINT column fills the key field of space with the given number.
func isBigInteger(space *planner.Space, number int) bool {
	part := slices.Index(space.Key, number)
	tables := space.Tables
	if space.View != nil {
		tables = space.Hidden[0].Tables
	}
	if len(tables) == 0 || tables[0].KeyEncoders[part].Codec == nil {
		return false
	}
	return strings.HasPrefix(tables[0].GetSourceColumn(&tables[0].KeyEncoders[part]).Definition, "bigint")
}

// checkTransferredTypes reports whether every field of sharded, which is space or one of its inputs, survives being decoded in Lua.
func (c *checker) checkTransferredTypes(space, sharded *planner.Space) (isValid bool) {
	isValid = true
	for _, field := range sharded.Fields {
		if field.SourceColumn != "" && !mapping.IsHashableType(field.Type) && field.Type != "boolean" && field.Type != "decimal" {
			isValid = false
			c.addProblem(space.Line, fmt.Errorf("%s has the type %s in space %s, and vshard alters or rejects such values when it moves them on Tarantool %s; "+
				"use Tarantool 2.10 or later, give the field the type string or decimal, or set sharded: false", field.SourceColumn, field.Type, space.Reference, c.Target.Version))
		}
	}
	return isValid
}

// checkClientHash compares the bucket that the daemon computes for space with the one that the cluster's other clients do.
func (c *checker) checkClientHash(space *planner.Space, storage *sink.StorageInfo, declared *sink.SpaceSharding) {
	function := declared.Function
	if function == "" && storage.HasCRUD {
		function = "bucket_id_" + mapping.TextHash
	}
	if function != "" && !strings.HasSuffix(function, "bucket_id_"+space.Sharding.Function) {
		c.addProblem(space.Line, fmt.Errorf("crud computes the buckets of space %s with %s, and tarantool.vshard.function is %s; "+
			"change that, or the space's entry in _ddl_sharding_func", space.Reference, function, space.Sharding.Function))
	}
	key := declared.Key
	if key == nil && storage.HasCRUD {
		key = listFieldNames(space, space.Key)
	}
	if hashed := listFieldNames(space, space.ListShardingFields()); key != nil && !slices.Equal(key, hashed) {
		c.addProblem(space.Line, fmt.Errorf("crud computes the buckets of space %s from [%s], and its sharding_key is [%s]; change that, or the space's entry in _ddl_sharding_key",
			space.Reference, strings.Join(key, ", "), strings.Join(hashed, ", ")))
	}
	// The tuples of a space that the daemon has written are compared through its stored plan.
	if space.Stored.Plan != nil || space.Info.BucketField == nil {
		return
	}
	for _, sample := range declared.Samples {
		tuple, _ := mapping.SplitTuple(nil, []byte(sample))
		stored, _, err := msgp.ReadUint32Bytes(tuple.GetField(space.Sharding.Field))
		if computed := space.ComputeBucket(space.AppendKey(nil, tuple)); err != nil || stored != computed {
			c.addProblem(space.Line, fmt.Errorf("space %s has a tuple in bucket %s, and %s gives it bucket %d; "+
				"set tarantool.vshard.function and sharding_key as the cluster's clients do, or empty the space",
				space.Reference, value.FormatValue(tuple.GetField(space.Sharding.Field)), space.FormatSharding(), computed))
			return
		}
	}
}

func listFieldNames(space *planner.Space, numbers []int) []string {
	var names []string
	for _, number := range numbers {
		names = append(names, space.Fields[number].Name)
	}
	return names
}

// CheckCluster returns the problems that show only across the storages. inspections has one for each target of the configuration file.
func CheckCluster(inspections []*Inspection) []error {
	vshard := inspections[0].Config.Tarantool.VShard
	bucketIDs := map[string][]uint32{}
	storageCount := 0
	isMoving := false
	for _, inspection := range inspections {
		storage := inspection.Target.Storage
		if storage == nil || !storage.HasBuckets || storage.BucketCount != 0 && storage.BucketCount != vshard.BucketCount {
			return nil
		}
		bucketIDs[inspection.Config.Tarantool.TargetName] = storage.BucketIDs
		isMoving = isMoving || storage.IsMoving
		storageCount = max(storageCount, storage.StorageCount)
	}
	if storageCount > len(inspections) {
		return []error{fmt.Errorf("the cluster has %d storages, and tarantool.targets lists %d; add the missing ones", storageCount, len(inspections))}
	}
	faults := cluster.FindBucketFaults(bucketIDs, vshard.BucketCount)
	// The storages were not read at one time, so a moving bucket may be on two of them, or on none.
	if len(faults) == 0 || isMoving && faults[0].Bucket != 0 {
		return nil
	}
	return []error{errors.New(faults[0].Cause)}
}
