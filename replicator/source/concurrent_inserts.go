package source

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

const (
	// readLockDelay is how long waitForUnlock tries the proofs that take no lock.
	readLockDelay = 10 * time.Millisecond
	// maxUnlockDelay applies to MySQL 8 and later, where nothing distinguishes a table's readers from a writer.
	// That server has no WRITE CONCURRENT, so a writer unlocks at the end of its commit. If a table has not
	// been written for this long and no commit waits for a replica, the sessions that use it count as readers.
	maxUnlockDelay = time.Minute
)

// hasConcurrentInserts reports whether a SELECT can run while a writer has locked a table of engine.
func hasConcurrentInserts(engine string) bool {
	return strings.EqualFold(engine, "MyISAM") || strings.EqualFold(engine, "Aria")
}

// waitForConcurrentInserts waits until every writer that has locked the table name now has unlocked it.
//
// Invariant: a SELECT sees every row that was logged before the watermark.
// Counter-example: MyISAM logs a concurrent INSERT, but hides its row until the writer unlocks the
// table, which LOCK TABLES … WRITE CONCURRENT or a semi-synchronous AFTER_COMMIT wait delays.
// Test: TestConcurrentInsertDuringScanArrives.
func (c *Conn) waitForConcurrentInserts(name ddl.Name) error {
	isInUse, err := c.isTableInUse(name)
	if err != nil || !isInUse {
		return err
	}
	initial, err := c.readTableStatus(name)
	if err != nil || !hasConcurrentInserts(initial.engine) {
		return err
	}
	if !initial.isSingleMyISAMFile() {
		return c.waitForUnlock(name, initial)
	}
	if c.unlockedUpdateTimes[name] == initial.updateTime && initial.updateTime != "" {
		return nil
	}
	err = c.waitForUnlock(name, initial)
	if isWaitError(err) && !c.canAcquireReadLock() && initial.timeSinceUpdate > maxUnlockDelay {
		isStalled, statusErr := c.hasSemiSyncWaiters()
		if !isStalled {
			err = statusErr
		}
	}
	// A write within the same second would not change the update time.
	if err == nil && initial.timeSinceUpdate > time.Second {
		c.unlockedUpdateTimes[name] = initial.updateTime
	}
	return err
}

// waitForUnlock waits until the table name is unused, or a read lock is granted, or a later writer has finished.
func (c *Conn) waitForUnlock(name ddl.Name, initial tableStatus) error {
	startedAt := time.Now()
	return retryWhileWaiting(c.ctx, waitTimeout, func() error {
		isInUse, err := c.isTableInUse(name)
		if err != nil || !isInUse {
			return err
		}
		if c.canAcquireReadLock() && time.Since(startedAt) > readLockDelay {
			isLocked, err := c.acquireAndReleaseReadLock(name)
			if err != nil || isLocked {
				return err
			}
		}
		// MyISAM admits one writer at a time to a file, and updates the row count when that writer unlocks.
		current, err := c.readTableStatus(name)
		if err != nil || initial.isSingleMyISAMFile() && current.rowCount != initial.rowCount {
			return err
		}
		return WaitError{fmt.Sprintf("other sessions have locked %s, and %s hides concurrently inserted rows until they unlock it",
			schema.FormatName(name), initial.engine)}
	})
}

// isTableInUse reports whether a running statement or LOCK TABLES has the table name open.
func (c *Conn) isTableInUse(name ddl.Name) (bool, error) {
	// LIKE takes only a quoted literal here. The connection's sql_mode allows backslash escapes.
	pattern := strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(escapeLikePattern(name.Table))
	rows, err := c.QueryRows("SHOW OPEN TABLES FROM " + value.QuoteName(name.Database) + " LIKE '" + pattern + "'")
	return slices.ContainsFunc(rows, func(row []string) bool { return row[2] != "0" }), err
}

// canAcquireReadLock is false for MySQL 8 and later, where acquireAndReleaseReadLock writes to the data dictionary.
func (c *Conn) canAcquireReadLock() bool {
	return c.Server.IsMariaDB || strings.HasPrefix(c.Server.Version, "5.")
}

// acquireAndReleaseReadLock reports whether it acquired, within lock_wait_timeout, the table lock that
// excludes inserts and admits readers. With only SELECT, no statement but CHECK TABLE takes that lock.
// FOR UPGRADE skips the check itself.
func (c *Conn) acquireAndReleaseReadLock(name ddl.Name) (bool, error) {
	rows, err := c.QueryRows("CHECK TABLE " + schema.QuoteName(name) + " FAST FOR UPGRADE")
	return len(rows) > 0 && rows[len(rows)-1][3] == "OK", err
}
