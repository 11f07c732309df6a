package sink

import (
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// Kind is the type of a record in ReplicationState. docs/architecture.md describes them.
type Kind string

// The kinds that the daemon reads or writes; the applier has a few private ones.
const (
	KindSpace          Kind = "space"
	KindPlan           Kind = "plan"
	KindResync         Kind = "debt"
	KindTable          Kind = "table"
	KindPrepared       Kind = "prepared"
	KindPendingKey     Kind = "owed"
	KindRejectedRow    Kind = "refused"
	KindRequest        Kind = "request"
	KindApplierRequest Kind = "drift"
	KindPendingPrefix  Kind = "prefix"
	KindCascadePlan    Kind = "cascade_plan"
	// KindUnloggedCascades is stored once a source that logs cascades has replicated one that it did not log.
	KindUnloggedCascades Kind = "unlogged_cascades"
	// KindExpiry is only an ApplierEvent, whose Key is an ExpiryResult.
	KindExpiry        Kind = "expiry"
	KindPendingFanOut Kind = "fan_out"
	// KindViewPage is only an ApplierEvent, whose key is an encoded PageResult.
	KindViewPage Kind = "view_page"
	// KindBuckets is only an ApplierEvent, whose key is an encoded BucketReport.
	KindBuckets Kind = "buckets"
	// KindClusterError says why the buckets of a vshard cluster cannot be served.
	KindClusterError Kind = "cluster_error"
	// KindOutdatedIndex is only an ApplierEvent: the space needs another EnsureSpace.
	KindOutdatedIndex Kind = "outdated_index"
)

// Record is one tuple of ReplicationState.
type Record struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by the encoder
	Slot     uint64
	Kind     Kind
	Space    uint32
	Name     string
	Value    msgpack.RawMessage
}

// Decode reads the record's value.
func (r *Record) Decode(into any) error {
	if err := msgpack.Unmarshal(r.Value, into); err != nil {
		return fmt.Errorf("the %s record of space %d in ReplicationState is corrupt: %w", r.Kind, r.Space, err)
	}
	return nil
}

// Checkpoint is the binlog position that the spaces are consistent with.
type Checkpoint struct {
	File   string `msgpack:"file"`
	Offset uint64 `msgpack:"position"`
	GTIDs  string `msgpack:"gtid"`
	// Server is the identity of the source whose binlog File is.
	Server string `msgpack:"server"`
	// Resume holds the other data that the daemon needs to resume from this position.
	Resume string `msgpack:"resume"`
}

// StoredState is all that Tarantool holds for one daemon.
type StoredState struct {
	// Checkpoint is the one that the last batch stored, and LogPosition the position in ReplicationLog.
	Checkpoint  Checkpoint `msgpack:"checkpoint"`
	LogPosition Checkpoint `msgpack:"log_position"`
	Records     []Record   `msgpack:"records"`
}

// IsExternallyModified reports whether an external writer made the last change to ReplicationLog.
func (s *StoredState) IsExternallyModified() bool {
	return s.Checkpoint.File != s.LogPosition.File || s.Checkpoint.File != "" && s.Checkpoint.Offset != s.LogPosition.Offset
}

// ResyncRequest asks the daemon that holds the lease to resync a space.
type ResyncRequest struct {
	Cause string `msgpack:"cause"`
	// Keys, if not empty, limits the resync to those keys.
	Keys []string `msgpack:"keys,omitempty"`
	// IsLimitedToInputs has a derived space derived again, with no reads of the source but InputRequests, by name.
	IsLimitedToInputs bool                     `msgpack:"limited,omitempty"`
	InputRequests     map[string]ResyncRequest `msgpack:"inputs,omitempty"`
	// IsGuarded enables the deletion guard. IsForced disables it, also for a scan that it has stopped.
	IsGuarded bool `msgpack:"guarded"`
	IsForced  bool `msgpack:"force"`
	// AllowsTruncation has the space truncated if its fields move or change their types.
	AllowsTruncation bool `msgpack:"allows_truncation,omitempty"`
	// ConfigFingerprint, if set, is the one that the daemon must have. Otherwise it discards the request.
	ConfigFingerprint string `msgpack:"config_fingerprint,omitempty"`
	// IsEmptied is set if the space is incomplete, and must not be served until the scan ends.
	IsEmptied bool `msgpack:"emptied"`
}
