package config

import (
	"cmp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	vshardPath = "tarantool.vshard"
	// maxBucketCount bounds the transaction in which a storage first adopts its buckets.
	maxBucketCount = 1_000_000
)

type (
	bucketCount  uint32
	hashFunction string
)

// VShard describes the cluster whose storages are the targets.
type VShard struct {
	BucketCount uint32
	// Function is mapping.TextHash or mapping.MsgpackHash.
	Function string
}

type vshardSettings struct {
	BucketCount bucketCount  `key:"bucket_count"`
	Function    hashFunction `key:"function"`
}

func (s vshardSettings) buildVShard(r *report) *VShard {
	if r.locations[vshardPath].line == 0 && s == (vshardSettings{}) {
		return nil
	}
	r.requireValue(vshardPath+".bucket_count", "bucket_count: 3000")
	if !r.isSet(targetsPath) {
		r.addError(vshardPath, `needs tarantool.targets in place of tarantool.host, with an entry for each storage, as in targets: {storage1: "10.0.0.1:3301"}`)
	}
	return &VShard{BucketCount: uint32(s.BucketCount), Function: cmp.Or(string(s.Function), mapping.TextHash)}
}

// addSharding shards each space of a cluster, unless its entry in spaces says otherwise.
func addSharding(r *report, cfg *Config, spaces []spaceSettings) {
	vshard := cfg.Tarantool.VShard
	if vshard == nil {
		rejectShardingKeys(r, spaces)
		return
	}
	for _, spec := range cfg.Mappings {
		if _, exists := cfg.Spaces[spec.Space]; !exists {
			cfg.Spaces[spec.Space] = mapping.SpaceOptions{}
		}
	}
	for name, options := range cfg.Spaces {
		options.Sharding = &mapping.ShardingOptions{BucketCount: vshard.BucketCount, Function: vshard.Function}
		cfg.Spaces[name] = options
	}
	for i, space := range spaces {
		if options, exists := cfg.Spaces[string(space.Name)]; exists {
			space.applySharding(r, appendPathIndex("spaces", i), &options)
			cfg.Spaces[string(space.Name)] = options
		}
	}
}

func rejectShardingKeys(r *report, spaces []spaceSettings) {
	for i, space := range spaces {
		path := appendPathIndex("spaces", i)
		if space.ShardingKey != nil {
			r.addError(path+".sharding_key", "needs tarantool.vshard; add that, or remove this key")
		}
		if space.Sharded {
			r.addError(path+".sharded", "needs tarantool.vshard; add that, or remove this key")
		}
	}
}

func (s spaceSettings) applySharding(r *report, path string, options *mapping.SpaceOptions) {
	keyPath := path + ".sharding_key"
	if r.isSet(path+".sharded") && !s.Sharded {
		options.Sharding = nil
		if s.ShardingKey != nil {
			r.addError(keyPath, "contradicts sharded: false; keep only one of them")
		}
		return
	}
	if r.locations[keyPath].line != 0 && len(s.ShardingKey) == 0 {
		r.rejectValue(keyPath, "is empty; name a part of the space's key, as in sharding_key: [user_id]")
	}
	options.Sharding.KeyLine = r.getLine(keyPath)
	for i, name := range s.ShardingKey {
		if schema.ContainsName(options.Sharding.Key, string(name)) || i == maxKeyFieldCount {
			r.addError(appendPathIndex(keyPath, i), "is repeated, or past the %d fields that a key can have; name each field once", maxKeyFieldCount)
			return
		}
		options.Sharding.Key = append(options.Sharding.Key, string(name))
	}
}
