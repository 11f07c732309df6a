package pipeline

import (
	"time"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/sink"
)

// rejectedRetryInterval is the time between attempts to write the rows that were rejected.
const rejectedRetryInterval = time.Second

// unlistedKey stands for the rejected rows that are too many to list, or that have no key.
const unlistedKey = ""

// invalidateKey stores that the row with key must be read from the source.
func (s *space) invalidateKey(key []byte) {
	s.batch.AddPendingKey(s.Space, key)
	s.cascades.hasUnreadRows = true
	s.trackPendingKey(string(key))
}

// trackPendingKey schedules the read of a key that is stored as pending or rejected.
func (s *space) trackPendingKey(key string) {
	s.pendingKeys.Add(key)
	s.list.mayNeedRead = true
	s.list.mayHaveViewWork = s.list.mayHaveViewWork || s.View != nil
	if s.pendingKeys.GetKeyCount() > resync.MaxPendingKeys {
		s.pendingKeys = resync.PendingKeys{}
		s.batch.DeleteRecords(sink.KindPendingKey, s.info.ID)
		s.enqueueFullScan("the binlog lacks the values of many rows")
		s.resyncDependents("a foreign key cascades to many rows")
	}
}

// rejectRow stores that the row with key cannot be converted.
func (s *space) rejectRow(key, cause []byte) {
	if s.pendingKeys.Contains(string(key)) {
		// A read in progress has an older value.
		s.pendingKeys.Add(string(key))
	}
	s.batch.RejectRow(s.Space, key, cause)
}

// clearPendingKey removes key from the pending set, unless it was invalidated again after read
// started. It then stores the first batch that read may have missed, for replicatord.wait.
func (s *space) clearPendingKey(read *chunkRead, key []byte) {
	switch {
	case s.pendingKeys.Clear(read.id, key):
		delete(s.rejectedKeys, string(key))
		s.batch.ClearPendingKey(s.Space, key)
	case s.pendingKeys.Contains(string(key)):
		s.batch.PutRecord(sink.KindPendingKey, s.info.ID, string(key), read.firstMissedSequence)
	}
}

// retryRejectedRows schedules another read of the rejected rows. staleReason is the space's current one.
func (s *space) retryRejectedRows(staleReason string) {
	if len(s.rejectedKeys) == 0 || time.Now().Before(s.scan.rejectedRetryAt) {
		return
	}
	s.scan.rejectedRetryAt = time.Now().Add(rejectedRetryInterval)
	if s.rejectedKeys[unlistedKey] {
		if s.state.Current != nil {
			return
		}
		s.scan.rejectedRetryAt = s.scan.rejectedRetryAt.Add(max(3*rejectedRetryInterval, 5*s.scan.lastDuration))
		job := s.newFullScan("some rows were rejected")
		job.StaleReason = staleReason
		job.IsRateLimited = true
		s.enqueueScan(job)
		s.batch.ClearPendingKey(s.Space, nil)
		delete(s.rejectedKeys, unlistedKey)
	}
	for key := range s.rejectedKeys {
		if !s.pendingKeys.Contains(key) {
			s.trackPendingKey(key)
		}
	}
}
