// Package cluster hands buckets over between the pipelines of a vshard cluster's storages. It does no I/O.
// docs/architecture.md has the protocol and its argument.
package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/replicatord/replicatord/schema/mapping"
)

// layoutTimeout is how long a storage that lacks a space waits for the layouts of the others.
const layoutTimeout = 5 * time.Second

// Coordinator is what the sessions of a cluster's storages share. Its zero value has no storages.
type Coordinator struct {
	// mutex also guards each Storage.
	mutex sync.Mutex
	names []string
	// storages has those whose pipelines are running, by name.
	storages map[string]*Storage
	// layouts has, by storage and then by space, those that each storage was last seen to have.
	layouts map[string]map[string]mapping.TupleLayout
	// layoutChange, if not nil, closes at the next change of layouts.
	layoutChange chan struct{}
	health       healthMonitor
}

// SetStorageNames lists the storages of the cluster.
func (c *Coordinator) SetStorageNames(names []string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.names = names
	maps.DeleteFunc(c.layouts, func(name string, _ map[string]mapping.TupleLayout) bool { return !slices.Contains(names, name) })
	c.announceChange()
}

// PublishLayouts records the layouts of the sharded spaces that the storage name has, by space.
func (c *Coordinator) PublishLayouts(name string, layouts map[string]mapping.TupleLayout) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.layouts == nil {
		c.layouts = map[string]map[string]mapping.TupleLayout{}
	}
	c.layouts[name] = layouts
	if c.layoutChange != nil {
		close(c.layoutChange)
		c.layoutChange = nil
	}
}

// AwaitLayouts returns, by space, the layout that some storage has. It waits a while for those that have not published theirs.
func (c *Coordinator) AwaitLayouts(ctx context.Context) map[string]mapping.TupleLayout {
	ctx, cancel := context.WithTimeout(ctx, layoutTimeout)
	defer cancel()
	for {
		layouts, change := c.mergeLayouts()
		if change == nil {
			return layouts
		}
		select {
		case <-change:
		case <-ctx.Done():
			return layouts
		}
	}
}

// mergeLayouts returns the known layouts, and if a storage has yet to publish its own, a channel for the next change.
func (c *Coordinator) mergeLayouts() (map[string]mapping.TupleLayout, <-chan struct{}) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	merged := map[string]mapping.TupleLayout{}
	for _, name := range slices.Backward(c.names) {
		maps.Copy(merged, c.layouts[name])
	}
	if len(c.layouts) >= len(c.names) {
		return merged, nil
	}
	if c.layoutChange == nil {
		c.layoutChange = make(chan struct{})
	}
	return merged, c.layoutChange
}

// hasAllStorages reports whether every storage has a pipeline that has reported its buckets.
func (c *Coordinator) hasAllStorages() bool {
	return !slices.ContainsFunc(c.names, func(name string) bool { return c.storages[name] == nil })
}

// announceChange wakes each pipeline that has a bucket in transit.
func (c *Coordinator) announceChange() {
	c.health.isOutdated = true
	for _, storage := range c.storages {
		if len(storage.arrivals)+len(storage.releases) > 0 {
			storage.Wake()
		}
	}
}
