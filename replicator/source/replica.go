package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Replica is a connection to mysql.scan_host, together with one to its source.
//
// Invariant: a SELECT between WaitForSource and CheckErrantTransactions sees every transaction that the
// source had logged before the first, and none that it has not logged by the end of the second.
// Counter-example: the stream updates a row, and a chunk from a lagging replica then restores the old value.
// Test: TestScanHostThatLags.
type Replica struct {
	Conn, Source *Conn
}

// WaitForSource waits until the replica has applied every transaction that the source has logged. It returns a WaitError
// after timeout, or after a second if the lag exceeds timeout. Any other error is a fault of the replica.
func (r Replica) WaitForSource(ctx context.Context, timeout time.Duration) error {
	if r.Conn.Server.IsMariaDB != r.Source.Server.IsMariaDB {
		return fmt.Errorf("it runs %s, and the source %s, so their GTIDs cannot be compared", r.Conn.Server.FormatVersion(), r.Source.Server.FormatVersion())
	}
	required, err := r.Source.GetLoggedGTIDs()
	if err != nil {
		return err
	}
	deadline := time.Now().Add(timeout)
	for {
		waitErr := retryWhileWaiting(ctx, waitTimeout, func() error { return r.checkApplied(required) })
		if waitErr != nil && !isWaitError(waitErr) {
			return waitErr
		}
		// A filter that has skipped a required transaction is found only by a later check.
		lag, err := r.checkReplication()
		if err != nil || waitErr == nil {
			return err
		}
		if lag > timeout || time.Until(deadline) < waitTimeout {
			return WaitError{fmt.Sprintf("it lags behind the source by %s", max(lag, waitTimeout))}
		}
	}
}

// checkApplied returns a WaitError unless the transactions of required are visible on the replica.
func (r Replica) checkApplied(required string) error {
	// Each server adds a transaction to its variable after the commit.
	if !r.Conn.Server.IsMariaDB {
		row, err := r.Conn.QueryRow("SELECT GTID_SUBSET(" + QuoteString(required) + ", @@global.gtid_executed)")
		if err == nil && row[0] != "1" {
			return errCommitPending
		}
		return err
	}
	row, err := r.Conn.QueryRow("SELECT @@global.gtid_slave_pos")
	if err == nil && subtractMariaDBGTIDs(required, row[0]) != "" {
		return errCommitPending
	}
	return err
}

// WaitForXACommits must follow WaitForSource. With parallel replication, MariaDB can add a transaction to gtid_slave_pos
// while an earlier XA COMMIT has not reached the engine. This waits for those before watermark.
func (r Replica) WaitForXACommits(ctx context.Context, watermark LowWatermark) error {
	if !r.Conn.Server.IsMariaDB {
		return nil
	}
	candidates, err := r.Conn.listPreparedXIDs()
	if err != nil || len(candidates) == 0 {
		return err
	}
	if err := r.Source.WaitUntilVisible(ctx, watermark); err != nil {
		return err
	}
	uncommitted, err := r.Source.listPreparedXIDs()
	if err != nil {
		return err
	}
	maps.DeleteFunc(candidates, func(xid string, _ bool) bool { return uncommitted[xid] })
	err = r.Conn.waitUntilUnlisted(ctx, waitTimeout, candidates)
	if isWaitError(err) {
		return WaitError{"it has a prepared XA transaction that the source has completed"}
	}
	return err
}

// CheckErrantTransactions returns an error if an earlier SELECT on the replica may have seen a transaction that the source has not logged.
func (r Replica) CheckErrantTransactions() error {
	// The source's set is read last, so that it has whatever the replica has received.
	var sets [2]string
	for i, conn := range []*Conn{r.Conn, r.Source} {
		var err error
		sets[i], err = conn.readGTIDHistory(conn == r.Conn)
		if err != nil {
			return err
		}
	}
	errant, err := r.Conn.subtractGTIDs(sets[0], sets[1])
	if err != nil || errant == "" {
		return err
	}
	return fmt.Errorf("it has errant transactions, which the source lacks: %s; rebuild it from the source, and keep it read-only", errant)
}

// readGTIDHistory returns a set with every transaction that the server has logged, and with includesApplied those that it has replicated too.
func (c *Conn) readGTIDHistory(includesApplied bool) (string, error) {
	if !c.Server.IsMariaDB {
		return c.GetLoggedGTIDs()
	}
	row, err := c.QueryRow("SELECT @@global.gtid_binlog_state, @@global.gtid_slave_pos")
	if err != nil {
		return "", err
	}
	if includesApplied {
		return strings.Join(row, ","), nil
	}
	return row[0], nil
}

func (c *Conn) subtractGTIDs(set, removed string) (string, error) {
	if c.Server.IsMariaDB {
		return subtractMariaDBGTIDs(set, removed), nil
	}
	row, err := c.QueryRow("SELECT GTID_SUBTRACT(" + QuoteString(set) + ", " + QuoteString(removed) + ")")
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(row[0], "\n", ""), nil
}

// CanReplicaServe reports whether the transactions that a replica has applied determine its rows of table.
func CanReplicaServe(table *mapping.BoundTable) bool {
	return table.Version.Table.IsTransactional() && !slices.Contains(systemDatabases, table.Version.Table.Name.Database)
}

// CheckTable returns an error if the replica defines table differently. It must follow WaitForSource.
func (r Replica) CheckTable(table *mapping.BoundTable) error {
	if r.Conn.confirmedTables[table] {
		return nil
	}
	version := &table.Version
	current, err := r.Conn.ReadTableVersion(version.Table.Name)
	if err != nil {
		return err
	}
	// A foreign key that the replica lacks would leave out the rows of its cascades.
	if !current.Table.IsTransactional() || !version.IsConfirmedBy(&current) || !current.IsConfirmedBy(version) {
		return fmt.Errorf("its %s has other columns, foreign keys or another engine than the source's; give both the same definition", schema.FormatName(version.Table.Name))
	}
	if table.Session != nil && r.Source.Server.TimeZone == "SYSTEM" {
		if err := r.checkSystemTimeZone(); err != nil {
			return err
		}
	}
	if r.Conn.confirmedTables == nil {
		r.Conn.confirmedTables = map[*mapping.BoundTable]bool{}
	}
	r.Conn.confirmedTables[table] = true
	return nil
}

func (r Replica) checkSystemTimeZone() error {
	const statement = "SELECT @@system_time_zone"
	replicaRow, replicaErr := r.Conn.QueryRow(statement)
	sourceRow, sourceErr := r.Source.QueryRow(statement)
	if err := errors.Join(replicaErr, sourceErr); err != nil || replicaRow[0] == sourceRow[0] {
		return err
	}
	return fmt.Errorf("its system_time_zone is %s and the source's %s, so expressions may have other values; set mysql.time_zone", replicaRow[0], sourceRow[0])
}

// WrapReplicaError names the replica at address in err, which may be nil. The result is no server
// error, because it says nothing about the source's tables.
func WrapReplicaError(address string, err error) error {
	if err == nil {
		return nil
	}
	text := fmt.Sprintf("mysql.scan_host %s: %s", address, err.Error())
	if isWaitError(err) || IsServerError(err, mysql.ER_LOCK_WAIT_TIMEOUT) {
		return WaitError{text}
	}
	return errors.New(text)
}
