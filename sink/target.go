// Package sink is the contract between a pipeline and its target: the Target and Writer interfaces,
// the batch format, the stored records and the typed errors.
package sink

import (
	"context"
	"time"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
)

// RequestTimeout is how long a target may stay unresponsive, even to a ping.
const RequestTimeout = 15 * time.Second

// Target is a connection to the instance that holds the spaces.
type Target interface {
	Reader
	// Describe looks up spaces, by name or id, and the *_call functions.
	Describe(ctx context.Context, spaces, functions []string) (Instance, error)
	// DescribeStorage describes the instance, and spaces, as a part of a vshard cluster.
	DescribeStorage(ctx context.Context, spaces []string) (StorageInfo, error)
	// AcquireLease fences off every earlier writer, and returns the state to resume from.
	AcquireLease(ctx context.Context, request LeaseRequest) (Writer, StoredState, error)
	// LoadState reads the stored state without acquiring the lease.
	LoadState(ctx context.Context) (StoredState, error)
	// GetLogPosition reads ReplicationLog.
	GetLogPosition(ctx context.Context) (Checkpoint, error)
	// GetStatus returns what replicatord.status() returns.
	GetStatus(ctx context.Context) (Status, error)
	// SubmitResyncRequest stores request, unless no daemon has ever run on the target.
	SubmitResyncRequest(ctx context.Context, spaceID uint32, request ResyncRequest) (isStored bool, err error)
	// CountRequests counts the requests that no daemon has accepted.
	CountRequests(ctx context.Context) (int, error)
	// RepairTuples stores each key's tuple, or deletes the key if its tuple is empty. It bypasses
	// the lease, so it is only for spaces that an external writer maintains.
	RepairTuples(ctx context.Context, spaceID uint32, keys, tuples [][]byte) error
	// IsUsable reports whether the connection can still be written through after err.
	IsUsable(err error) bool
	// Close ends the connection. Requests in flight may still commit.
	Close()
}

// Reader reads a target's tuples, for scans.
type Reader interface {
	// ReadPage reads up to limit tuples in key order, after a key or from the start.
	ReadPage(ctx context.Context, spaceID uint32, afterKey string, limit int) (Page, error)
	// IterateTuples reads the next page of a space that may have no ordered index. It sets no LastKey.
	IterateTuples(ctx context.Context, spaceID uint32, restart bool, limit int) (Page, error)
	// GetKeyOwners returns the id of the table that holds each key of a wildcard mapping, or 0.
	GetKeyOwners(ctx context.Context, spaceID uint32, mappingIndex int, keys [][]byte) ([]uint32, error)
	// FetchTuples reads tuples by key.
	FetchTuples(ctx context.Context, spaceID uint32, keys [][]byte) (Fetched, error)
	// FindMismatches returns the indexes of the entries that would change the space if they were written.
	FindMismatches(ctx context.Context, spaceID uint32, entries []change.KeyChange) ([]int, error)
}

// Writer is the right to write to a target, until another AcquireLease revokes it.
type Writer interface {
	// EnsureSpace creates or alters a space to have fields and indexes. With rebuild, it is emptied first.
	// No batch may be in flight.
	EnsureSpace(ctx context.Context, space *mapping.Space, fields []mapping.Field, indexes []mapping.Index, rebuild bool) (SpaceInfo, error)
	// DropAuxiliarySpaces drops the spaces whose names start with namePrefix, except those in keptNames.
	DropAuxiliarySpaces(ctx context.Context, namePrefix string, keptNames []string) error
	// RegisterSpaces tells the applier about the spaces that batches name by index.
	RegisterSpaces(ctx context.Context, spaces []*mapping.Space, infos []SpaceInfo) error
	// RenewLease extends the lease and stores report.
	RenewLease(ctx context.Context, report Report) (HeartbeatReply, error)
	// AwaitBucketChange waits until the storage's buckets have had more than knownCount changes, or for
	// a few seconds, and returns their number. A sharded space must be registered.
	AwaitBucketChange(ctx context.Context, knownCount uint64) (uint64, error)
	// NewBatch returns an empty batch for spaceCount spaces.
	NewBatch(spaceCount int) *Batch
	// Send starts the transaction that writes batch and checkpoint, and empties batch.
	Send(batch *Batch, checkpoint Checkpoint) InFlightBatch
}

// DirectWriter is implemented by a Writer that can send a small batch with a lower latency.
type DirectWriter interface {
	// SendDirect is Send on the caller's goroutine alone. No batch may be in flight. It calls onDone,
	// which must not block, after the batch's Done channel has closed.
	SendDirect(batch *Batch, checkpoint Checkpoint, onDone func()) InFlightBatch
}

// InFlightBatch is a batch that was sent and is not yet acknowledged.
type InFlightBatch interface {
	// Done closes when AwaitResult no longer blocks.
	Done() <-chan struct{}
	// AwaitResult waits for the batch. After an error it may or may not have been committed.
	AwaitResult() (BatchResult, error)
}

// LeaseRequest holds the parameters of AcquireLease.
type LeaseRequest struct {
	// Holder identifies the process, which may always acquire its own lease again.
	Holder string `msgpack:"holder"`
	// Force acquires the lease even if a live daemon holds it.
	Force bool `msgpack:"force"`
	// Engine is that of the data's spaces: one transaction cannot span two.
	Engine string `msgpack:"engine"`
	// Reserved lists space ids that the configuration file names, which no other space may get.
	Reserved []uint32 `msgpack:"reserved"`
	// Spaces lists the mapped spaces, by name or id.
	Spaces []string `msgpack:"-"`
	// ConfigPath is the absolute path of the configuration file. Only the same file may replace all the spaces.
	ConfigPath string `msgpack:"config_path"`
	// IsStandby is set if the daemon has seen another one hold the lease since it last held it.
	// It then gets the lease only if Spaces has every space that is replicated under it.
	IsStandby bool `msgpack:"is_standby"`
}

// HeartbeatReply is the reply to a heartbeat.
type HeartbeatReply struct {
	Status Status `msgpack:"status"`
	// OrderedSpaces lists the spaces whose changes must not be coalesced.
	OrderedSpaces []uint32 `msgpack:"ordered_spaces"`
	Requests      []Record `msgpack:"requests"`
}

// BatchResult is the result of a committed batch.
type BatchResult struct {
	// ApplyDuration is how long the batch occupied Tarantool's thread.
	ApplyDuration time.Duration
	// Events lists the records that the applier inserted by itself.
	Events []ApplierEvent
}

// ApplierEvent reports a new KindPendingKey, KindRejectedRow or KindApplierRequest record.
type ApplierEvent struct {
	Kind  Kind   `msgpack:"kind"`
	Space uint32 `msgpack:"space"`
	Key   string `msgpack:"name"`
}

// Page holds consecutive tuples of a space, concatenated as they are stored. An empty page is the end.
type Page struct {
	Tuples []byte `msgpack:"tuples"`
	// UnmatchedRows holds the joined rows with no root row in the same range of keys.
	UnmatchedRows []byte `msgpack:"unmatched_rows"`
	// LastKey is the afterKey for the next page.
	LastKey string `msgpack:"last_key"`
}

// Fetched holds the tuples of some keys, read at one point in time.
type Fetched struct {
	// Tuples has an element for each of the first keys, as many as fit a reply. It is empty if there is no tuple.
	Tuples [][]byte `msgpack:"tuples"`
	// PendingKeys lists the keys that the daemon must read from the source. IsBusy is set if a scan is scheduled.
	PendingKeys []string `msgpack:"pending_keys"`
	IsBusy      bool     `msgpack:"is_busy"`
	// Cutoffs are those of the space's time windows.
	Cutoffs timewindow.Cutoffs `msgpack:"cutoffs"`
}
