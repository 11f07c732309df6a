package pipeline

import (
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

const (
	failureRetryDelay = time.Second
	// maxFailures is how many consecutive reads may fail before the space is stale.
	maxFailures = 3

	tableLockedReason = "a table is locked on the source"
)

// writeChunks writes the waiting chunks whose high watermarks the stream has reached, while the batch has capacity.
func (c *scanScheduler) writeChunks() error {
	for len(c.waiting) > 0 && !c.batch.isFull() {
		read := c.waiting[0]
		if !c.options.Cursor.GetPosition().IsAtOrAfter(read.HighWatermark) {
			return nil
		}
		switch {
		case errors.Is(read.err, source.ErrOtherServer):
			return read.err
		case read.isVerification():
			if !c.verifier.handleRead(read) {
				return nil
			}
		case read.isInvalidated():
			dropRead(read)
		case read.err != nil:
			c.handleFailure(read)
		case !c.applyRead(read):
			return nil
		}
		c.releaseRead(read)
	}
	return nil
}

func (r *chunkRead) isVerification() bool { return r.Job != nil && r.Job.IsVerification }

func isLockTimeout(err error) bool { return source.IsServerError(err, mysql.ER_LOCK_WAIT_TIMEOUT) }

// isDefinitionError reports whether err says that a table is not as the daemon knows it. The
// stream has passed any logged DDL that would explain that.
func isDefinitionError(err error) bool {
	return source.IsServerError(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR, mysql.ER_BAD_FIELD_ERROR, mysql.ER_KEY_DOES_NOT_EXITS)
}

func dropRead(read *chunkRead) {
	s := read.space
	if read.generation == s.scan.generation {
		// The window overflowed, and later reads have assumed that this chunk is written.
		s.discardReads()
	}
	if read.err != nil {
		s.scan.retryAt = time.Time{}
	}
}

func (c *scanScheduler) handleFailure(read *chunkRead) {
	s := read.space
	scan := &s.scan
	s.discardReads()
	scan.progress.WaitReason = read.err.Error()
	switch {
	case errors.As(read.err, new(snapshot.BusyError)):
		scan.retryAt = time.Now().Add(snapshot.LoadCheckInterval)
	case errors.As(read.err, new(source.WaitError)):
		scan.retryAt = time.Time{}
	case isLockTimeout(read.err):
		scan.progress.WaitReason = tableLockedReason
	default:
		c.options.Monitor.Counters.Errors.Add(1)
		scan.failureCount++
		scan.retryAt = time.Now().Add(failureRetryDelay)
		scan.progress.WaitReason = "a read failed: " + read.err.Error()
		scan.progress.IsRetryLimitReached = scan.failureCount >= maxFailures
	}
	if isDefinitionError(read.err) {
		requestRecheck(c.options, s, read.err.Error())
	}
	if s.state.Current == nil {
		// The status shows the reason only while there is a job.
		s.enqueueScan(resync.Job{Cause: "pending keys cannot be read yet"})
	}
}

// applyRead writes as much of a chunk as the batch takes, and reports whether that was all.
func (c *scanScheduler) applyRead(read *chunkRead) bool {
	s := read.space
	if s.scan.progress.WaitReason != "" {
		s.scan.progress.WaitReason = ""
		s.scan.progress.IsRetryLimitReached = false
		s.scan.failureCount = 0
		s.markDirty()
	}
	if read.phase == resync.CountOrphans {
		c.applyCount(read)
		return true
	}
	if !writeChunk(c.batch, read) {
		return false
	}
	if read.Job != nil {
		s.state.Current = new(*read.Job)
		s.markDirty()
		if read.Job.IsDone() {
			c.finishJob(s)
		}
	}
	return true
}

// applyCount records a chunk of CountOrphans, which is not written.
func (c *scanScheduler) applyCount(read *chunkRead) {
	s := read.space
	s.state.Current = new(*read.Job)
	s.markDirty()
	for i := range read.Chunk.Entries {
		s.scan.orphanKeys.Add(read.Chunk.Entries[i].Key)
	}
	if read.Job.Phase == resync.CountOrphans {
		return
	}
	forceCommand := c.options.Config.FormatCommand("resync --force", s.GetVisibleName())
	pendingKeys := s.state.ApplyGuardResult(s.scan.orphanKeys, s.tables.listIDs(), forceCommand)
	s.scan.orphanKeys = resync.OrphanKeys{}
	s.discardReads()
	for _, key := range pendingKeys {
		s.invalidateKey([]byte(key))
	}
}

// writesRowsAsRead reports whether AddScannedRow is all that writeChunk does for a row that no change concerns.
func (s *space) writesRowsAsRead() bool {
	return s.TimeWindows == nil && s.Auxiliary == nil && !s.MayHaveKeyConflicts()
}

// writeChunk adds the entries of read to batch, with the concurrent changes merged in. It reports whether they all fit.
func writeChunk(batch *batchWriter, read *chunkRead) bool {
	s, chunk, window := read.space, read.Chunk, &read.buffer.window
	isKeyRead := read.Job == nil
	shouldCompare := !s.state.StartedEmpty || s.info.RequiresOrdering || isKeyRead
	coversAllTables := read.phase != resync.CopyRows
	isVerification := read.isVerification()
	isRepair := isVerification || !isKeyRead && s.isRepairing()
	// A *_call is made once for a row only if the row and the cursor commit together.
	// No change may come between the window of an orphan and its check.
	isAtomic := s.HasCalls() || isVerification && read.phase == resync.DeleteOrphans
	if !s.invalidateResolvedKeys(&chunk.Resolved) {
		return false
	}
	entries := chunk.ListEntries()
	var encoded *sink.EncodedRows
	if !isRepair && s.writesRowsAsRead() {
		encoded = chunk.EncodeSharedRows(batch.GetRowEncoding(s.Space, shouldCompare))
	}
	for ; read.writtenCount < len(entries) && (isAtomic || !batch.isFull()); read.writtenCount++ {
		key := entries[read.writtenCount].Key
		if !s.isWritten(entries[read.writtenCount].GetBucket()) {
			if isKeyRead {
				s.clearPendingKey(read, key)
			}
			continue
		}
		if encoded != nil && !window.MayAffect(s.Space, key) && batch.TryAddEncodedRow(encoded, read.writtenCount) {
			continue
		}
		entry := chunk.GetOwnEntry(read.writtenCount)
		isResolved := window.MergeChanges(chunk, entry, isKeyRead)
		s.applyTimeWindowsToEntry(entry)
		if isVerification {
			read.deferDeletion(entry)
		}
		if s.Auxiliary != nil && shouldCompare {
			batch.CheckAuxiliaryRow(entry)
		}
		if isKeyRead {
			s.requeueKeyIfCascaded(read, entry)
			s.clearPendingKey(read, entry.Key)
		}
		if !isResolved && !isVerification {
			s.invalidateKey(entry.Key)
		}
		for index := range entry.Parts {
			part := &entry.Parts[index]
			switch {
			case part.Kind == change.ConversionError:
				batch.RejectRow(s.Space, entry.Key, part.Values)
				part.Kind = change.NoChange
			case part.Kind != change.NoChange && s.Mappings[index].MayHaveKeyConflicts:
				batch.SetKeyOwner(s.Mappings[index], entry.Key, *part, coversAllTables)
			}
		}
		if isRepair {
			batch.AddRepair(entry)
		} else {
			batch.AddScannedRow(entry, shouldCompare)
		}
		if !isKeyRead {
			s.requeuePrefixes(read, entry)
		}
	}
	if read.writtenCount < len(entries) {
		return false
	}
	if chunk.KeyError != "" {
		batch.RejectRow(s.Space, nil, []byte(chunk.KeyError))
	}
	return true
}
