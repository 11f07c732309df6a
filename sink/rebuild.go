package sink

import "context"

// The kinds of record that a rebuild depends on.
const (
	// KindRebuild holds the Rebuild that replaces a space.
	KindRebuild Kind = "rebuild"
	// KindDefinition holds a space's settings, under which it is replicated while it is rebuilt.
	KindDefinition Kind = "definition"
)

// Rebuild asks the daemon to load a staging space, and then to swap it for the space Name.
type Rebuild struct {
	Name string `msgpack:"name"`
	// StagingName depends on the new settings of the space and on Attempt. It is empty once the rebuild is canceled.
	StagingName string `msgpack:"staging_name"`
	Attempt     int    `msgpack:"attempt"`
	// IsStarted is set once every target has the record, so that the daemon can reload its configuration file.
	IsStarted bool `msgpack:"is_started"`
	// IsForced disables the deletion guard.
	IsForced bool           `msgpack:"is_forced"`
	Fields   []RebuildField `msgpack:"fields"`
	// Key lists the key's field numbers, from 1.
	Key []int `msgpack:"key"`
}

// RebuildField is a field of the staging space.
type RebuildField struct {
	Name string `msgpack:"name"`
	Type string `msgpack:"type"`
	// OldNumber is the field of the old space that has the same column, from 1, or 0.
	OldNumber int `msgpack:"old_number"`
	// HasConfiguredType is set if Type overrides a format that the daemon does not manage.
	HasConfiguredType bool `msgpack:"has_configured_type"`
}

// StagingPreview describes the staging space that a Rebuild would create, and what it takes over from the old space.
type StagingPreview struct {
	Info SpaceInfo `msgpack:"info"`
	// IndexNames lists the secondary indexes that the daemon does not manage.
	IndexNames   []string `msgpack:"index_names"`
	GrantCount   int      `msgpack:"grant_count"`
	TriggerCount int      `msgpack:"trigger_count"`
}

// RebuildStatus is the status of a staging space.
type RebuildStatus struct {
	SpaceStatus `msgpack:",inline"`
	StagingName string `msgpack:"staging_name" json:"-"`
	IsStarted   bool   `msgpack:"is_started"   json:"-"`
	// SwapError says why the swap has failed. Storing the Rebuild again clears it.
	SwapError string `msgpack:"swap_error" json:"swap_error,omitempty"`
	// GuardedTuples is the length of the old space, if the deletion guard applies to the swap.
	GuardedTuples uint64 `msgpack:"guarded_tuples" json:"-"`
}

// IsLoaded reports whether the staging space has every row.
func (s *RebuildStatus) IsLoaded() bool { return s.State == Ready || s.State == Refreshing }

// Rebuilder is implemented by a Writer that can rebuild spaces. spaceID is that of the old space. No batch may be in flight.
type Rebuilder interface {
	// EnsureStagingSpace creates the staging space, unless it exists.
	EnsureStagingSpace(ctx context.Context, spaceID uint32) error
	// AbandonRebuild deletes the record of the rebuild, if it still has stagingName.
	AbandonRebuild(ctx context.Context, spaceID uint32, stagingName string) error
	// SwapSpace replaces the space name by stagingName, if that is complete. The lease then accepts no more batches.
	SwapSpace(ctx context.Context, name, stagingName string) (isSwapped bool, err error)
	// StoreSwapError sets the SwapError of the rebuild of the space name, if it still has stagingName.
	StoreSwapError(ctx context.Context, name, stagingName, message string) error
}
