package source

import (
	"context"
	"fmt"
	"regexp"

	"github.com/replicatord/replicatord/schema/change"
)

// ownerSuffixPattern matches the thread ids in gtid_owned.
var ownerSuffixPattern = regexp.MustCompile(`#\d+`)

// The reasons for which a logged transaction is not visible.
var (
	errCommitPending = WaitError{"a logged transaction has not finished its commit on the source"}
	errSemiSyncWait  = WaitError{"a commit on the source has not been acknowledged by a semi-synchronous replica"}
)

// LowWatermark is a position that a stream has reached.
type LowWatermark struct {
	change.Position
	GTIDs string
	// AtCommit is set when the position is known to be the end of a transaction.
	AtCommit bool
	// LastXA is at or past the last XA COMMIT before the position.
	LastXA change.Position
	// LoggedSince returns the number of transactions that the stream has read after the position.
	LoggedSince func() uint64
}

// WaitUntilVisible waits until StreamTable returns the effects of every transaction before watermark.
// After about a second it returns a WaitError instead.
//
// Invariant: a row that is read from the source is at least as new as watermark.
// Counter-example: an INSERT is logged and streamed, then waits for a
// semi-synchronous replica. A SELECT misses the row, and no later event contains it.
// Test: TestRowLoggedButNotYetVisibleArrives.
func (c *Conn) WaitUntilVisible(ctx context.Context, watermark LowWatermark) error {
	c.hasWatermark = true
	// A result that an earlier read has left unread precedes watermark.
	if err := c.discardBatch(); err != nil {
		return err
	}
	if c.Server.IsMariaDB {
		if err := c.waitForGroupCommits(ctx, watermark); err != nil {
			return err
		}
		return c.waitForXACommits(ctx, watermark)
	}
	if watermark.File != "" && watermark.Position == c.visibleUntil {
		return nil
	}
	err := retryWhileWaiting(ctx, waitTimeout, func() error { return c.checkMySQLCommits(watermark) })
	if err == nil {
		c.visibleUntil = watermark.Position
	}
	if !isWaitError(err) {
		return err
	}
	isStalled, statusErr := c.hasSemiSyncWaiters()
	if statusErr != nil {
		return statusErr
	}
	if isStalled {
		return errSemiSyncWait
	}
	return err
}

// checkMySQLCommits returns a WaitError if a transaction before watermark may not be visible.
func (c *Conn) checkMySQLCommits(watermark LowWatermark) error {
	const (
		gtidQuery         = "SELECT @@global.gtid_mode, @@global.binlog_order_commits, @@global.gtid_owned"
		anonymousVariable = "Ongoing_anonymous_transaction_count"
	)
	// This count must be read before the server's count.
	laterCount := watermark.LoggedSince()
	statements := []string{gtidQuery}
	if c.hasAnonymousTransactions {
		statements = append(statements, buildStatusQuery(anonymousVariable))
	}
	if err := c.sendBatch(statements...); err != nil {
		return err
	}
	row, err := c.QueryRow(gtidQuery)
	if err != nil {
		return err
	}
	c.hasAnonymousTransactions = row[0] != "ON"
	// A transaction owns its GTID from before it is logged until it is visible.
	ownedGTIDs := ownerSuffixPattern.ReplaceAllString(row[2], "")
	if ownedGTIDs != "" && watermark.GTIDs != "" {
		isDisjoint, err := c.QueryRow(fmt.Sprintf("SELECT GTID_SUBSET(%[1]s, GTID_SUBTRACT(%[1]s, %[2]s))", QuoteString(ownedGTIDs), QuoteString(watermark.GTIDs)))
		if err != nil {
			return err
		}
		if isDisjoint[0] != "1" {
			return errCommitPending
		}
	}
	if !c.hasAnonymousTransactions {
		return nil
	}
	unfinishedCount, err := c.GetStatusVariable(anonymousVariable)
	if err != nil {
		return err
	}
	// With binlog_order_commits, only the last unfinishedCount logged transactions can be unfinished.
	if unfinishedCount == 0 || row[1] == "1" && laterCount >= unfinishedCount {
		return nil
	}
	return WaitError{fmt.Sprintf("Ongoing_anonymous_transaction_count on the source remains %d: "+
		"a commit is in progress, or a session has set gtid_next = 'ANONYMOUS' and must end its transaction", unfinishedCount)}
}

// hasSemiSyncWaiters reports whether a commit is waiting for a semi-synchronous replica.
func (c *Conn) hasSemiSyncWaiters() (bool, error) {
	rows, err := c.QueryRows("SHOW GLOBAL STATUS WHERE Variable_name IN ('Rpl_semi_sync_master_wait_sessions', 'Rpl_semi_sync_source_wait_sessions')")
	return len(rows) > 0 && rows[0][1] != "0", err
}
