package testbed

import (
	_ "embed" // for the storages' modules
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

//go:embed storage_double.lua
var storageDouble []byte

//go:embed storage_vshard.lua
var storageAdapter []byte

// storageInit loads the module in the directory %q as the global shard, and configures it if the topology is known.
const storageInit = `
	local directory = %q
	if not box.cfg.read_only and not box.schema.user.exists('vshard') then
		box.schema.user.create('vshard', {password = %q})
		box.schema.user.grant('vshard', 'super')
	end
	rawset(_G, 'shard', dofile(directory .. '/storage.lua'))
	function shard.reload_topology()
		local file = io.open(directory .. '/topology.json')
		if file then
			shard.configure(require('json').decode(file:read('*a')))
			file:close()
		end
	end
	shard.reload_topology()
`

// UsesVShard reports whether clusters run the real vshard, from the directories that VSHARD lists, and not a test double.
func UsesVShard() bool { return os.Getenv("VSHARD") != "" }

// Cluster is a vshard cluster. Its storages have the global shard, with the functions of storage_double.lua.
type Cluster struct {
	BucketCount int
	// Storages has the leader of each replica set, by name. Call Configure after a change.
	Storages map[string]*Tarantool
	// Weights, if not nil, starts the real rebalancer. A storage that it lacks has the weight 1.
	Weights map[string]int

	options   TarantoolOptions
	directory string
	servers   []*Tarantool
}

// StartCluster starts a storage for each of names. It has no buckets until Bootstrap.
func StartCluster(bucketCount int, options TarantoolOptions, names ...string) (*Cluster, error) {
	directory, err := os.MkdirTemp("", "replicatord-cluster-")
	if err != nil {
		return nil, err
	}
	options.Init = fmt.Sprintf(storageInit, directory, Password) + options.Init
	c := &Cluster{BucketCount: bucketCount, Storages: map[string]*Tarantool{}, options: options, directory: directory}
	module := storageDouble
	if UsesVShard() {
		module = storageAdapter
	}
	err = os.WriteFile(filepath.Join(directory, "storage.lua"), module, 0o600)
	if err == nil {
		err = c.AddStorages(names...)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// NewCluster starts a cluster that is closed at the end of the test.
func NewCluster(tb testing.TB, bucketCount int, options TarantoolOptions, names ...string) *Cluster {
	tb.Helper()
	SkipIfShort(tb)
	c, err := StartCluster(bucketCount, options, names...)
	return registerCleanup(tb, c, err)
}

// AddStorages starts empty storages, and makes them known to the others.
func (c *Cluster) AddStorages(names ...string) (err error) {
	for _, name := range names {
		c.Storages[name], err = c.StartMember(nil)
		if err != nil {
			return err
		}
	}
	return c.Configure()
}

// StartMember starts a replica of leader, or with nil a new replica set. Close closes it.
func (c *Cluster) StartMember(leader *Tarantool) (*Tarantool, error) {
	options := c.options
	options.Leader = leader
	server, err := StartTarantool(options)
	if err == nil {
		c.servers = append(c.servers, server)
	}
	return server, err
}

// Configure tells every storage the topology. They must all be running.
func (c *Cluster) Configure() error {
	storages := map[string]map[string]any{}
	for name, storage := range c.Storages {
		ids, err := storage.Eval("return (box.info.replicaset or box.info.cluster).uuid, box.info.uuid")
		if err != nil {
			return err
		}
		weight, hasWeight := c.Weights[name]
		if !hasWeight {
			weight = 1
		}
		storages[name] = map[string]any{"uri": "vshard:" + Password + "@" + storage.GetAddress(), "replica_set": ids[0], "instance": ids[1], "weight": weight}
	}
	topology, err := json.Marshal(map[string]any{"bucket_count": c.BucketCount, "storages": storages, "is_rebalancing": c.Weights != nil})
	if err != nil {
		return err
	}
	errs := []error{os.WriteFile(filepath.Join(c.directory, "topology.json"), topology, 0o600)}
	for _, storage := range c.Storages {
		_, err := storage.Eval("shard.reload_topology()")
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// ListNames returns the names of the storages in order.
func (c *Cluster) ListNames() []string { return slices.Sorted(maps.Keys(c.Storages)) }

// Bootstrap gives the storages equal ranges of buckets, in the order of their names.
func (c *Cluster) Bootstrap() error {
	names := c.ListNames()
	for i, name := range names {
		first := i * c.BucketCount / len(names)
		end := (i + 1) * c.BucketCount / len(names)
		if _, err := c.Storages[name].Eval("shard.create_buckets(...)", first+1, end-first); err != nil {
			return err
		}
	}
	return nil
}

// MoveBucket sends a bucket from one storage to another, once that has collected any earlier copy.
func (c *Cluster) MoveBucket(bucketID int, from, to string) error {
	const awaitCollection = `local bucket_id, timeout = ...
		local deadline = require('clock').monotonic() + timeout
		while box.space._bucket:get(bucket_id) do
			assert(require('clock').monotonic() < deadline, 'the destination still has the bucket')
			require('fiber').sleep(0.005)
		end`
	if _, err := c.Storages[to].Eval(awaitCollection, bucketID, (defaultTimeout - time.Second).Seconds()); err != nil {
		return err
	}
	_, err := c.Storages[from].Eval("shard.send_bucket(...)", bucketID, to)
	return err
}

// MustMoveBucket is MoveBucket for a test.
func (c *Cluster) MustMoveBucket(tb testing.TB, bucketID int, from, to string) {
	tb.Helper()
	require.NoError(tb, c.MoveBucket(bucketID, from, to))
}

// FormatTargets returns the lines of a partial configuration that make the storages the targets.
func (c *Cluster) FormatTargets() string {
	return FormatTargets(c.Storages) + fmt.Sprintf("  vshard: {bucket_count: %d}\n", c.BucketCount)
}

// Close kills the servers.
func (c *Cluster) Close() error {
	errs := []error{os.RemoveAll(c.directory)}
	for _, server := range c.servers {
		errs = append(errs, server.Close())
	}
	return errors.Join(errs...)
}
