package source

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/replicatord/replicatord/schema/change"
)

// nextGroupTimeout is how long to wait for another group commit before inspecting the binlog. It
// affects only the cost of a proof.
const nextGroupTimeout = 20 * time.Millisecond

// groupCommitProof is what a connection has established about the commits of MariaDB.
//
// MariaDB (sql/log.cc) commits transactions in groups. A group passes through three mutexes, and
// acquires each before it releases the previous one: LOCK_log, under which it is logged,
// LOCK_after_binlog_sync, and LOCK_commit_ordered. Under the last one it sets
// Binlog_snapshot_position to its end, increments Binlog_group_commits and becomes visible. SHOW
// MASTER STATUS acquires the first mutex, and SHOW STATUS the last. So after these two statements
// only the last logged group can be pending, and each of these facts proves that it is visible:
//
//  1. Binlog_group_commits has increased since.
//  2. Binlog_snapshot_position is the end of that group. A larger value proves nothing, because a
//     rotation or a checkpoint event sets it without LOCK_after_binlog_sync.
//  3. The group is in an earlier file, and a checkpoint event names the current file.
//
// If a checkpoint event follows the last group and the server is idle, none may ever apply.
// StreamTable then proves for each SELECT that no uncommitted transaction affects its result.
type groupCommitProof struct {
	// visibleUntil is a position before which all groups are visible.
	visibleUntil change.Position
	// isUnproven is set when a group before the last watermark may be pending.
	isUnproven bool
	// head is the result of the last readBinlogHead.
	head binlogHead
}

// commitStatus holds the status variables that a group sets under LOCK_commit_ordered.
type commitStatus struct {
	snapshotPosition change.Position
	groupCount       uint64
}

func (c *Conn) waitForGroupCommits(ctx context.Context, watermark LowWatermark) error {
	proof := &c.groupCommits
	proof.isUnproven = false
	if proof.visibleUntil.IsAtOrAfter(watermark.Position) {
		return nil
	}
	if !c.hasLeaderCommits {
		return c.waitForUnscheduledGroups(ctx, watermark)
	}
	return retryWhileWaiting(ctx, waitTimeout, func() error {
		status, err := c.readCommitStatus()
		if err != nil {
			return err
		}
		if watermark.AtCommit && status.snapshotPosition == watermark.Position {
			proof.visibleUntil = watermark.Position
			return nil
		}
		if err := c.waitForSemiSyncProgress(ctx, status); err != nil {
			return err
		}
		return c.checkLastGroup(ctx)
	})
}

// waitForUnscheduledGroups handles binlog_optimize_thread_scheduling = OFF, with which a group sets the
// status variables before it is visible. It is visible once the second group after it has been counted.
func (c *Conn) waitForUnscheduledGroups(ctx context.Context, watermark LowWatermark) error {
	// Two logged groups can be uncounted: one under LOCK_log, and one under LOCK_after_binlog_sync.
	const requiredGroupCount = 4
	status, err := c.readCommitStatus()
	if err == nil {
		err = c.waitForGroups(ctx, status, requiredGroupCount)
	}
	if isWaitError(err) {
		c.groupCommits.isUnproven = true
		return nil
	}
	if err == nil {
		c.groupCommits.visibleUntil = watermark.Position
	}
	return err
}

// waitForSemiSyncProgress returns a WaitError while semi-synchronous replication blocks group commits.
// The next group would then hold LOCK_log, and block GetBinlogEnd.
func (c *Conn) waitForSemiSyncProgress(ctx context.Context, initial commitStatus) error {
	hasWaiters, err := c.hasSemiSyncWaiters()
	if err != nil || !hasWaiters {
		return err
	}
	waitPoint, err := c.QueryRow("SELECT @@global.rpl_semi_sync_master_wait_point")
	if err != nil || waitPoint[0] != "AFTER_SYNC" {
		return err
	}
	err = c.waitForGroups(ctx, initial, 1)
	if isWaitError(err) {
		return errSemiSyncWait
	}
	return err
}

// waitForGroups waits until groupCount more groups than in initial have been counted.
func (c *Conn) waitForGroups(ctx context.Context, initial commitStatus, groupCount uint64) error {
	return retryWhileWaiting(ctx, nextGroupTimeout, func() error {
		status, err := c.readCommitStatus()
		if err == nil && status.groupCount < initial.groupCount+groupCount {
			return errCommitPending
		}
		return err
	})
}

// checkLastGroup returns a WaitError if the last logged group is known to be pending. Otherwise it
// advances visibleUntil or sets isUnproven.
func (c *Conn) checkLastGroup(ctx context.Context) error {
	proof := &c.groupCommits
	end, err := c.GetBinlogEnd()
	if err != nil {
		return err
	}
	status, err := c.readCommitStatus()
	if err != nil {
		return err
	}
	if proof.head.end != end {
		err := c.waitForGroups(ctx, status, 1)
		if err == nil {
			proof.visibleUntil = end
		}
		if !isWaitError(err) {
			return err
		}
		if err := c.readBinlogHead(&proof.head, end); err != nil {
			return err
		}
	}
	head := &proof.head
	isInEarlierFile := head.lastGroupEnd == 0
	switch {
	case status.snapshotPosition == change.Position{File: end.File, Offset: head.lastGroupEnd}, isInEarlierFile && head.finalCheckpointEnd != 0:
		proof.visibleUntil = end
	case head.lastGroupEnd == end.Offset:
		return errCommitPending
	default:
		proof.isUnproven = true
	}
	return nil
}

func (c *Conn) readCommitStatus() (commitStatus, error) {
	variables, err := c.QueryVariables(`SHOW STATUS LIKE 'Binlog\_%'`)
	if err != nil {
		return commitStatus{}, err
	}
	position, positionErr := parsePosition(variables["Binlog_snapshot_file"], variables["Binlog_snapshot_position"])
	groupCount, err := strconv.ParseUint(variables["Binlog_group_commits"], 10, 64)
	return commitStatus{snapshotPosition: position, groupCount: groupCount}, errors.Join(positionErr, err)
}

// binlogHead describes a binlog file up to end.
type binlogHead struct {
	end change.Position
	// finalCheckpointEnd is the end of the checkpoint event that names its own file, or 0. It is the
	// last checkpoint event of the file, and normally follows the rotation within a second.
	finalCheckpointEnd uint64
	// lastGroupEnd is the end of the last transaction, or 0.
	lastGroupEnd uint64
}

// readBinlogHead updates head for end. It reads the file only up to its final checkpoint event.
func (c *Conn) readBinlogHead(head *binlogHead, end change.Position) error {
	const nameLengthSize = 4
	updated := *head
	if head.end.File != end.File || head.finalCheckpointEnd == 0 {
		updated = binlogHead{}
		err := c.scanBinlog(0, end, func(event scannedEvent) bool {
			switch event.eventType {
			case replication.MARIADB_BINLOG_CHECKPOINT_EVENT:
				name := event.body[min(nameLengthSize, len(event.body)):]
				if len(name) >= len(end.File) && string(name[:len(end.File)]) == end.File {
					updated.finalCheckpointEnd = event.endOffset
				}
			case replication.FORMAT_DESCRIPTION_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT, replication.MARIADB_GTID_LIST_EVENT:
			default:
				updated.lastGroupEnd = event.endOffset
			}
			return updated.finalCheckpointEnd == 0
		})
		if err != nil {
			return err
		}
	}
	if updated.finalCheckpointEnd != 0 && end.Offset > updated.finalCheckpointEnd {
		updated.lastGroupEnd = end.Offset
	}
	updated.end = end
	*head = updated
	return nil
}
