package feed

import (
	"fmt"

	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
)

// StatementCatalog is the schematracker.StatementCatalog of a MySQL server. It connects on first
// use and keeps the connection, because a heartbeat can need an answer every second.
type StatementCatalog struct {
	// Dial opens a connection that closes with the session.
	Dial      func() (*source.Conn, error)
	IsMariaDB bool
	conn      *source.Conn
}

// runQuery repeats query on a new connection if it fails on an old one, which may have timed out.
func (c *StatementCatalog) runQuery(query func(*source.Conn) error) error {
	if c.conn != nil && query(c.conn) == nil {
		return nil
	}
	c.conn.Close()
	var err error
	c.conn, err = c.Dial()
	if err == nil {
		err = query(c.conn)
	}
	if err != nil {
		return fmt.Errorf("analyze a write that was logged as a statement: %w", err)
	}
	return nil
}

// GetTableType implements schematracker.StatementCatalog.
func (c *StatementCatalog) GetTableType(name ddl.Name) (tableType ddl.TableType, highWatermark change.Position, err error) {
	err = c.runQuery(func(conn *source.Conn) (err error) {
		tableType, err = conn.GetTableType(name)
		if err == nil {
			highWatermark, err = conn.GetBinlogEnd()
		}
		return err
	})
	return tableType, highWatermark, err
}

// IsBuiltIn implements schematracker.StatementCatalog.
func (c *StatementCatalog) IsBuiltIn(call ddl.Call) (isBuiltIn bool, err error) {
	err = c.runQuery(func(conn *source.Conn) (err error) {
		isBuiltIn, err = conn.IsBuiltIn(call)
		return err
	})
	return isBuiltIn, err
}

// GetTriggerFreeRange implements schematracker.StatementCatalog. Only MariaDB counts its triggers.
func (c *StatementCatalog) GetTriggerFreeRange() (result *schematracker.TriggerFreeRange, err error) {
	if !c.IsMariaDB {
		return nil, nil
	}
	err = c.runQuery(func(conn *source.Conn) error {
		// The statements before end have been counted when the counter is read.
		end, err := conn.GetBinlogEnd()
		if err != nil {
			return err
		}
		startTime, isKnown, err := conn.GetTriggerFreeStart()
		if isKnown {
			result = &schematracker.TriggerFreeRange{StartTime: startTime, End: end}
		}
		return err
	})
	return result, err
}
