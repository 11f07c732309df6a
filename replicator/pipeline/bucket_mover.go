package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/replicator/cluster"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/sink"
)

// deferredWriteRetryDelay is the time between the reads of a row whose unique value is in a moving bucket.
const deferredWriteRetryDelay = 50 * time.Millisecond

// bucketFilter says which rows of the sharded spaces a storage takes. Both sets are nil on any other target.
type bucketFilter struct {
	// owned is replaced, never modified, so a read can share it.
	owned mapping.BucketSet
	// written has the owned buckets, and those in transit, whose writes the applier logs.
	written mapping.BucketSet
	// hasWrittenBuckets is set unless written is empty.
	hasWrittenBuckets bool
}

// bucketMover connects a pipeline to the hand-over of buckets. Its storage is nil unless a space is sharded.
type bucketMover struct {
	storage *cluster.Storage
	options *Options
	batch   *batchWriter
	spaces  *spaceList
	sharded []*space
	// changes receives the result of each wait that has seen _bucket change, or has failed.
	changes chan error
	// mayHaveWork is set while the storage must be asked for a plan, and mustSend until a batch has found what has changed in _bucket.
	mayHaveWork, mustSend bool
	// storedError is the last value that was written to the KindClusterError record, or nil.
	storedError *string
}

// start must follow the last AddSpace.
func (m *bucketMover) start() {
	if m.storage == nil {
		return
	}
	m.sharded = slices.DeleteFunc(slices.Clone(m.spaces.all), func(s *space) bool { return s.Sharding == nil })
	m.spaces.buckets.owned = mapping.NewBucketSet(m.storage.BucketCount)
	m.spaces.buckets.written = mapping.NewBucketSet(m.storage.BucketCount)
	m.changes = make(chan error)
	m.mayHaveWork = true
}

// getWakeups returns the channel on which other storages wake this one, or nil.
func (m *bucketMover) getWakeups() <-chan struct{} {
	if m.storage == nil {
		return nil
	}
	return m.storage.GetWakeups()
}

// watchBuckets sends to changes until ctx ends, so that an idle pipeline notices a move at once.
func (m *bucketMover) watchBuckets(ctx context.Context) {
	var knownCount uint64
	for m.storage != nil {
		count, err := m.options.Writer.AwaitBucketChange(ctx, knownCount)
		if count == knownCount && err == nil {
			continue
		}
		knownCount = count
		select {
		case m.changes <- err:
		case <-ctx.Done():
			return
		}
	}
}

// recordReport takes the key of a sink.KindBuckets event.
func (m *bucketMover) recordReport(encoded string) error {
	var report sink.BucketReport
	if err := msgpack.Unmarshal([]byte(encoded), &report); err != nil {
		return err
	}
	for _, export := range report.Exports {
		handover := cluster.Handover{BucketExport: export, PendingKeys: report.PendingKeys, Cutoffs: map[string]timewindow.Cutoffs{}}
		for _, s := range m.sharded {
			if s.TimeWindows != nil {
				handover.Cutoffs[s.Name] = s.expiry.cutoffs
			}
		}
		m.storage.DeliverHandover(handover)
	}
	m.spaces.buckets.update(report.States)
	m.storage.RecordStates(report.States)
	m.mayHaveWork = true
	return nil
}

func (f *bucketFilter) update(states []sink.BucketState) {
	f.owned = slices.Clone(f.owned)
	for _, state := range states {
		f.owned.Set(state.ID, state.IsOwned)
		f.written.Set(state.ID, state.Token != "" || state.IsAdoptable)
	}
	f.hasWrittenBuckets = slices.Contains(f.written, true)
}

// addCommands adds the next steps of the buckets in transit to the batch, and reports whether it must be
// sent before the stream advances. The stream must be between two transactions.
func (m *bucketMover) addCommands() (mustSend bool) {
	if !m.mayHaveWork {
		return m.mustSend
	}
	if m.storedError == nil {
		// A missing storage must show before the first load ends.
		m.storeClusterError()
	}
	checkpoint := m.options.Cursor.GetCheckpoint()
	point := cluster.Point{Server: checkpoint.Server, Position: checkpoint.Position, MaySkipTransactions: !checkpoint.IsAtOrAfter(checkpoint.GTIDDumpUntil)}
	plan := m.storage.PlanBatch(point, m.batch.getNextSequence())
	m.mayHaveWork = plan.HasTransfers
	if !plan.MustSend {
		return m.mustSend
	}
	m.batch.RunBucketCommands(&plan.BucketCommands)
	for _, s := range m.sharded {
		for _, handover := range plan.Handovers {
			s.acceptHandover(handover)
		}
		// The adopted tuples may have expired.
		s.expiry.isDue = s.expiry.isDue || len(plan.Adoptions) > 0
	}
	return true
}

// storeClusterError stores a lasting fault of the cluster, which makes the sharded spaces stale, or its end.
func (m *bucketMover) storeClusterError() {
	if m.storage == nil {
		return
	}
	cause, isKnown := m.storage.FindError()
	if !isKnown || m.storedError != nil && *m.storedError == cause {
		return
	}
	m.storedError = &cause
	if cause == "" {
		m.batch.DeleteRecord(sink.KindClusterError, 0, "")
	} else {
		m.batch.PutRecord(sink.KindClusterError, 0, "", cause)
	}
}

// acceptHandover takes over what the previous owner of a bucket had yet to do for it.
func (s *space) acceptHandover(handover *cluster.Handover) {
	for _, key := range handover.PendingKeys[s.Name] {
		if bucket := s.ComputeBucket([]byte(key)); bucket == handover.ID || bucket == 0 {
			s.invalidateKey([]byte(key))
		}
	}
	if cutoffs := handover.Cutoffs[s.Name]; cutoffs != nil && s.expiry.cutoffs.IsBefore(cutoffs) {
		s.setCutoffs(cutoffs)
	}
}

// delayReads follows a sink.KindDeferredWrite event.
func (s *space) delayReads() {
	if retryAt := time.Now().Add(deferredWriteRetryDelay); retryAt.After(s.scan.retryAt) {
		s.scan.retryAt = retryAt
	}
}

// isWritten reports whether the target takes the rows of bucket.
func (s *space) isWritten(bucket uint32) bool { return s.list.buckets.written.Contains(bucket) }

// skipChange handles a change to a row that the target does not take. Its bucket may arrive before a read in progress is written.
func (s *space) skipChange(rowChange *change.Change) {
	switch {
	case rowChange.Kind.IsWrite():
		s.recordInWindows(rowChange)
	case len(s.windows) > 0:
		s.invalidateKey(rowChange.Key)
	}
}
