package source

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/replicatord/replicatord/schema/change"
)

// xaCompletionTimeout is how long to wait for prepared XA transactions to end before searching the
// binlog for them. It affects only the cost of a proof.
const xaCompletionTimeout = 50 * time.Millisecond

var errXACommitPending = WaitError{"a logged XA COMMIT has not finished on the source"}

// xidSet is a set of XA transactions, each formatted by formatXID.
type xidSet map[string]bool

func formatXID(formatID, globalLength string, data []byte) string {
	return fmt.Sprintf("%s,%s,%x", formatID, globalLength, data)
}

// waitForXACommits waits until every XA COMMIT before watermark is visible on MariaDB.
//
// An XA COMMIT reaches the engine after its group commit, and XA RECOVER lists the transaction
// until then (sql/xa.cc). So it suffices that each listed transaction either leaves the list, or
// has no XA COMMIT in the binlog after its XA PREPARE.
func (c *Conn) waitForXACommits(ctx context.Context, watermark LowWatermark) error {
	if c.xaVisibleUntil.File != "" && c.xaVisibleUntil.IsAtOrAfter(watermark.LastXA) {
		return nil
	}
	candidates, err := c.listPreparedXIDs()
	if err != nil {
		return err
	}
	err = c.waitUntilUnlisted(ctx, xaCompletionTimeout, candidates)
	if isWaitError(err) {
		candidates, err = c.findCompletedXIDs(candidates)
		if err == nil {
			err = c.waitUntilUnlisted(ctx, waitTimeout, candidates)
		}
	}
	if err == nil {
		c.xaVisibleUntil = watermark.Position
	}
	return err
}

func (c *Conn) listPreparedXIDs() (xidSet, error) {
	rows, err := c.QueryRows("XA RECOVER")
	xids := xidSet{}
	for _, row := range rows {
		xids[formatXID(row[0], row[1], []byte(row[3]))] = true
	}
	return xids, err
}

// waitUntilUnlisted removes from xids those that XA RECOVER does not list, until none is left.
func (c *Conn) waitUntilUnlisted(ctx context.Context, timeout time.Duration, xids xidSet) error {
	if len(xids) == 0 {
		return nil
	}
	return retryWhileWaiting(ctx, timeout, func() error {
		prepared, err := c.listPreparedXIDs()
		if err != nil {
			return err
		}
		maps.DeleteFunc(xids, func(xid string, _ bool) bool { return !prepared[xid] })
		if len(xids) > 0 {
			return errXACommitPending
		}
		return nil
	})
}

// findCompletedXIDs returns those of xids whose last transaction in the binlog after xaVisibleUntil is
// an XA COMMIT or XA ROLLBACK. It reads the newest file first, and stops when it has found all xids.
func (c *Conn) findCompletedXIDs(xids xidSet) (xidSet, error) {
	fileEnds, err := c.ListBinlogs()
	if err != nil {
		return nil, err
	}
	isCompleted := map[string]bool{}
	for _, fileEnd := range slices.Backward(fileEnds) {
		if len(isCompleted) == len(xids) || c.xaVisibleUntil.IsAtOrAfter(fileEnd) {
			break
		}
		isCompletedInFile, err := c.readXAStates(fileEnd, xids)
		if err != nil {
			return nil, err
		}
		maps.Copy(isCompletedInFile, isCompleted)
		isCompleted = isCompletedInFile
	}
	maps.DeleteFunc(isCompleted, func(_ string, value bool) bool { return !value })
	return isCompleted, nil
}

// readXAStates tells, for each of xids that occurs in one file, whether its last occurrence completes it.
func (c *Conn) readXAStates(fileEnd change.Position, xids xidSet) (map[string]bool, error) {
	var startOffset uint64
	if fileEnd.File == c.xaVisibleUntil.File {
		startOffset = c.xaVisibleUntil.Offset
	}
	isCompleted := map[string]bool{}
	err := c.scanBinlog(startOffset, fileEnd, func(event scannedEvent) bool {
		if event.eventType == replication.MARIADB_GTID_EVENT {
			xid, completes := parseGTIDEventXID(event.body)
			if xids[xid] {
				isCompleted[xid] = completes
			}
		}
		return true
	})
	return isCompleted, err
}

// parseGTIDEventXID returns the XA transaction that a GTID event prepares or completes, or "".
func parseGTIDEventXID(body []byte) (xid string, completes bool) {
	const xidHeaderSize = 6 // the format id, and the lengths of the global and the branch part
	event, _ := ParseMariaDBGTIDEvent(body)
	header := event.xid
	if len(header) < xidHeaderSize {
		return "", false
	}
	data := header[xidHeaderSize:]
	data = data[:min(len(data), int(header[4])+int(header[5]))]
	return formatXID(fmt.Sprint(binary.LittleEndian.Uint32(header)), fmt.Sprint(header[4]), data), event.completesXA
}
