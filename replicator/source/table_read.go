package source

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"slices"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// TableRead holds the arguments of one StreamTable.
type TableRead struct {
	Table     *mapping.BoundTable
	Statement string
}

// ExpectReads announces that the next StreamTable is followed by reads, and then by GetBinlogEnd. They share its
// round trip, unless one needs a check of its own.
func (c *Conn) ExpectReads(reads ...TableRead) {
	c.expectedStatements = nil
	for _, read := range reads {
		if hasConcurrentInserts(read.Table.Version.Table.Engine) {
			return
		}
		c.expectedStatements = append(c.expectedStatements, listSessionStatements(read.Table.Session, read.Statement)...)
	}
	c.expectedStatements = append(c.expectedStatements, c.Server.getBinlogEndQuery())
}

// StreamTable is Stream for a SELECT from table that must see every transaction before the watermark of
// the last WaitUntilVisible, if any. After a WaitError, the rows passed to handleRow must be discarded.
func (c *Conn) StreamTable(table *mapping.BoundTable, statement string, handleRow func(cells [][]byte)) error {
	expectedStatements := c.expectedStatements
	c.expectedStatements = nil
	if c.hasWatermark && hasConcurrentInserts(table.Version.Table.Engine) {
		if err := c.waitForConcurrentInserts(table.Version.Table.Name); err != nil {
			return err
		}
	}
	if c.groupCommits.isUnproven {
		return c.streamUnaffectedRows(table, statement, handleRow)
	}
	statements := listSessionStatements(table.Session, statement)
	if len(c.unreadStatements) < len(statements) || !slices.Equal(c.unreadStatements[:len(statements)], statements) {
		if err := c.sendBatch(slices.Concat(statements, expectedStatements)...); err != nil {
			return err
		}
	}
	return c.streamInSession(table.Session, statement, handleRow)
}

// StreamWithoutWatermark is StreamTable for a result that may lack any transaction.
func (c *Conn) StreamWithoutWatermark(table *mapping.BoundTable, statement string, handleRow func(cells [][]byte)) error {
	return c.streamInSession(table.Session, statement, handleRow)
}

// listSessionStatements returns the statements that streamInSession runs.
func listSessionStatements(session *value.Session, statement string) []string {
	if session == nil {
		return []string{statement}
	}
	return []string{"SET SESSION " + session.Settings, statement, restoreValueSettings}
}

// streamUnaffectedRows runs statement under READ UNCOMMITTED and then under READ COMMITTED. A
// transaction that is pending during the second read is part of the first result, so equal results
// prove that no such transaction affects them.
func (c *Conn) streamUnaffectedRows(table *mapping.BoundTable, statement string, handleRow func(cells [][]byte)) error {
	uncommittedDigest := sha256.New()
	readErr := c.ReadUncommitted(func() error {
		return c.streamInSession(table.Session, statement, func(cells [][]byte) { hashRow(uncommittedDigest, cells) })
	})
	if readErr != nil {
		return readErr
	}
	committedDigest := sha256.New()
	err := c.streamInSession(table.Session, statement, func(cells [][]byte) {
		hashRow(committedDigest, cells)
		handleRow(cells)
	})
	if err == nil && !bytes.Equal(uncommittedDigest.Sum(nil), committedDigest.Sum(nil)) {
		return WaitError{fmt.Sprintf("an uncommitted transaction has changed %s, and MariaDB does not show whether it is "+
			"the last one in the binlog; any commit on the source ends this wait", table.FormatName())}
	}
	return err
}

// ReadUncommitted runs read with the isolation level READ UNCOMMITTED.
func (c *Conn) ReadUncommitted(read func() error) error {
	if _, err := c.Query("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"); err != nil {
		return err
	}
	readErr := read()
	if _, err := c.Query(setReadCommitted); err != nil {
		// Later statements would return uncommitted rows.
		c.Close()
		return fmt.Errorf("restore the isolation level: %s", err.Error())
	}
	return readErr
}

func hashRow(digest hash.Hash, cells [][]byte) {
	for _, cell := range cells {
		size := int64(len(cell))
		if cell == nil {
			size = -1
		}
		digest.Write(binary.AppendVarint(nil, size))
		digest.Write(cell)
	}
}

// streamInSession is Stream with the settings of session, which may be nil, for this statement only.
func (c *Conn) streamInSession(session *value.Session, statement string, handleRow func(cells [][]byte)) error {
	return c.runInSession(session, func() error { return c.Stream(statement, handleRow) })
}

// runInSession calls stream with the settings of session, which may be nil.
func (c *Conn) runInSession(session *value.Session, stream func() error) error {
	if session == nil {
		return stream()
	}
	if _, err := c.Query("SET SESSION " + session.Settings); err != nil {
		return err
	}
	streamErr := stream()
	if streamErr != nil && !IsServerError(streamErr) {
		return streamErr
	}
	if _, err := c.Query(restoreValueSettings); err != nil {
		// Later statements would return wrong values.
		c.Close()
		return fmt.Errorf("restore the session settings: %s", err.Error())
	}
	return streamErr
}
