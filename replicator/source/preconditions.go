package source

import (
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/schema"
)

// preconditionError is a setting or a privilege of the source with which no binlog can be read.
type preconditionError struct{ error }

func (e preconditionError) Unwrap() error { return e.error }

// NewPreconditionError marks err as permanent, until an administrator changes the source.
func NewPreconditionError(err error) error { return errorclass.MarkPermanent(preconditionError{err}) }

// IsPreconditionError reports whether err comes from NewPreconditionError.
func IsPreconditionError(err error) bool { return errors.As(err, new(preconditionError)) }

// CheckChangesAreLogged returns a TableError if the binlog may lack changes to any table. settings
// are the current ones, and GetBinlogEnd must have been called.
func (c *Conn) CheckChangesAreLogged(settings Settings) error {
	if format := settings["binlog_format"]; format != "ROW" && c.HasBinlogFilters() {
		return TableError{fmt.Errorf("binlog_format is %s and binlog-do-db or binlog-ignore-db is set, so writes from a session with another default database "+
			"are missing from the binlog; run SET GLOBAL binlog_format = 'ROW', and put it in my.cnf", format)}
	}
	if settings["log_slave_updates"] != "OFF" && settings["log_replica_updates"] != "OFF" {
		return nil
	}
	isReplica, err := c.isReplica()
	if err != nil || !isReplica {
		return err
	}
	return TableError{errors.New("the source is a replica and log_slave_updates is OFF, so the changes that it replicates " +
		"are missing from its binlog; set log_slave_updates in my.cnf, or read from the primary")}
}

// CheckDatabasesAreLogged returns a TableError if a binlog filter excludes the table of version, or
// an ancestor. GetBinlogEnd must have been called.
func (c *Conn) CheckDatabasesAreLogged(version *schema.TableVersion) error {
	for _, table := range version.ListTables() {
		if database := table.Name.Database; !c.IsDatabaseLogged(database) {
			return TableError{fmt.Errorf("the source does not log database %s; remove it from binlog-ignore-db, or add it to binlog-do-db, and restart the source", database)}
		}
	}
	return nil
}

// isReplica needs no privilege, unlike SHOW REPLICA STATUS on MariaDB.
func (c *Conn) isReplica() (bool, error) {
	if c.Server.IsMariaDB {
		runningCount, err := c.GetStatusVariable("Slaves_running")
		return runningCount > 0, err
	}
	rows, err := c.QueryRows("SHOW REPLICA STATUS")
	if IsServerError(err) {
		rows, err = c.QueryRows("SHOW SLAVE STATUS")
	}
	if IsServerError(err) {
		return false, nil
	}
	return len(rows) > 0, err
}
