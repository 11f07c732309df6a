package sink

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/mapping"
)

// KindDeferredWrite is an event: a key has become pending, because a tuple of a moving bucket has its row's unique value.
const KindDeferredWrite Kind = "deferred_write"

// BucketState is what one storage of a vshard cluster holds for a bucket.
type BucketState struct {
	ID uint32 `msgpack:"id"`
	// Token is set from the storage's adoption of the bucket until it learns of another's. Unless
	// IsOwned is set, the storage has released the bucket, and logs the writes to it.
	Token   string `msgpack:"token"`
	IsOwned bool   `msgpack:"is_owned"`
	// IsReadable is set if vshard serves the bucket from this storage.
	IsReadable bool `msgpack:"is_readable"`
	// IsAdoptable is set if the bucket has arrived, and is not owned yet. MarkerToken is then the token
	// under which its tuples were last written, or empty if they have no marker.
	IsAdoptable bool   `msgpack:"is_adoptable"`
	MarkerToken string `msgpack:"marker_token"`
	// ChangeSequence is the last batch of the lease that has found the bucket changed.
	ChangeSequence uint64 `msgpack:"change_sequence"`
}

// IsReleased reports whether the storage has the log of the bucket since it stopped writing it.
func (s *BucketState) IsReleased() bool { return s.Token != "" && !s.IsOwned }

// BucketVersion names a bucket's tuples as one storage has written them.
type BucketVersion struct {
	ID    uint32 `msgpack:"id"`
	Token string `msgpack:"token"`
}

// BucketExport holds what a released bucket lacks at the checkpoint of a batch.
type BucketExport struct {
	BucketVersion `msgpack:",inline"`
	// Data is for Adoption.Export. It is empty if the storage no longer has the log.
	Data string `msgpack:"data"`
}

// BucketReport is the Key of a KindBuckets event.
type BucketReport struct {
	// States has the buckets that may have changed; in a lease's first batch, all of them.
	States  []BucketState  `msgpack:"states"`
	Exports []BucketExport `msgpack:"exports"`
	// PendingKeys accompanies Exports. It has, by space name, the keys of any bucket that must be read from the source.
	PendingKeys map[string][]string `msgpack:"pending_keys"`
}

// Adoption makes a storage the owner of a bucket, unless that has changed since the state from which it was planned.
// By default it replays the storage's own log since the release.
type Adoption struct {
	BucketVersion `msgpack:",inline"`
	// ChangeSequence is that of the state.
	ChangeSequence uint64 `msgpack:"change_sequence"`
	// Export, if set, is replayed instead, followed by the storage's log from the batch FirstSequence on.
	Export        string `msgpack:"export"`
	FirstSequence uint64 `msgpack:"first_sequence"`
	// IsScanned replays nothing. The applier then requests a scan of each sharded space.
	IsScanned bool `msgpack:"is_scanned"`
}

// BucketCommands run at the end of a batch. The batch's BucketReport has the state of each bucket that they change.
type BucketCommands struct {
	Exports   []BucketVersion `msgpack:"exports"`
	Adoptions []Adoption      `msgpack:"adoptions"`
	// Completions end the releases of buckets that other storages own.
	Completions []BucketVersion `msgpack:"completions"`
}

// RunBucketCommands adds commands to the batch, which may have only one such operation.
func (b *Batch) RunBucketCommands(commands *BucketCommands) {
	b.addOperation(opRunBucketCommands, noSpace, nil, Encode(commands), nil)
}

// ReviewBuckets has the buckets in transit scanned after their adoption, if the records of space call for a scan or isForced is set.
func (b *Batch) ReviewBuckets(space *mapping.Space, isForced bool) {
	b.addOperation(opReviewBuckets, space.Index, nil, msgp.AppendBool(nil, isForced), nil)
}

// StorageInfo describes an instance as a part of a vshard cluster.
type StorageInfo struct {
	// HasBuckets is set if the space _bucket exists, and BucketIDs lists those that are readable.
	HasBuckets bool     `msgpack:"has_buckets"`
	BucketIDs  []uint32 `msgpack:"bucket_ids"`
	// IsMoving is set if any bucket is being sent, received or collected.
	IsMoving bool `msgpack:"is_moving"`
	// BucketCount, StorageCount and IndexName are from vshard's configuration, and zero if that is not loaded.
	BucketCount  uint32 `msgpack:"bucket_count"`
	StorageCount int    `msgpack:"storage_count"`
	IndexName    string `msgpack:"index_name"`
	HasCRUD      bool   `msgpack:"has_crud"`
	// TransfersBytes is set if vshard moves tuples without decoding them.
	TransfersBytes bool `msgpack:"transfers_bytes"`
	// Spaces has those that exist, by reference.
	Spaces map[string]SpaceSharding `msgpack:"spaces"`
}

// SpaceSharding is what a storage shows of how clients compute the buckets of one space.
type SpaceSharding struct {
	// Key and Function are from _ddl_sharding_key and _ddl_sharding_func, if those have the space.
	Key      []string `msgpack:"key"`
	Function string   `msgpack:"func"`
	// Samples holds some of the space's tuples.
	Samples []string `msgpack:"samples"`
}
