package source

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/sqltoken"
	"github.com/replicatord/replicatord/schema/value"
)

// ListCollations returns the names of the server's collations by id.
func (c *Conn) ListCollations() (map[uint16]string, error) {
	// From MariaDB 10.10 on, only this table has the ids of the collations that serve several character sets.
	rows, err := c.QueryRows("SELECT ID, FULL_COLLATION_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY")
	if IsServerError(err, mysql.ER_BAD_FIELD_ERROR) {
		rows, err = c.QueryRows("SELECT ID, COLLATION_NAME FROM information_schema.COLLATIONS")
	}
	names := map[uint16]string{}
	for _, row := range rows {
		if id, err := strconv.ParseUint(row[0], 10, 16); err == nil {
			names[uint16(id)] = ddl.NormalizeCharset(row[1])
		}
	}
	return names, err
}

// LoadCharset returns the client character set name, with the server's own conversion table.
func (c *Conn) LoadCharset(name string) (*sqltoken.Charset, error) {
	decode, err := value.LoadCharacterDecoder(c.Query, name)
	return sqltoken.NewCharset(name, decode), err
}

// GetTableType returns what the name refers to now.
func (c *Conn) GetTableType(name ddl.Name) (ddl.TableType, error) {
	rows, err := c.QueryRows("SELECT TABLE_TYPE, ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = " +
		quoteNameAsString(name.Database) + " AND TABLE_NAME = " + quoteNameAsString(name.Table))
	switch {
	case len(rows) != 1:
		return ddl.InvisibleTable, err
	case rows[0][0] == "VIEW", strings.EqualFold(rows[0][1], "MRG_MyISAM"):
		return ddl.IndirectTable, err
	}
	return ddl.BaseTable, err
}

// IsBuiltIn reports whether call is a keyword or a built-in function, and so not a stored function.
// The connection has no default database, so a call of a stored function fails with another error.
func (c *Conn) IsBuiltIn(call ddl.Call) (bool, error) {
	separator := ""
	if call.HasSpace {
		separator = " "
	}
	_, err := c.Query("SELECT " + call.Name + separator + "() FROM DUAL WHERE FALSE")
	switch {
	case err == nil, IsServerError(err, mysql.ER_PARSE_ERROR, mysql.ER_WRONG_PARAMCOUNT_TO_NATIVE_FCT):
		return true, nil
	case IsServerError(err):
		return false, nil
	}
	return false, err
}

// GetTriggerFreeStart returns the Unix time since which the server has executed no trigger.
// isKnown is false if it has executed one, or if it does not count them: only MariaDB does.
func (c *Conn) GetTriggerFreeStart() (unixTime int64, isKnown bool, err error) {
	status, err := c.QueryVariables("SHOW GLOBAL STATUS WHERE Variable_name IN ('Executed_triggers', 'Uptime_since_flush_status')")
	if err != nil || status["Executed_triggers"] != "0" {
		return 0, false, err
	}
	uptime, err := strconv.ParseInt(status["Uptime_since_flush_status"], 10, 64)
	if err != nil {
		return 0, false, fmt.Errorf("read Uptime_since_flush_status: %w", err)
	}
	row, err := c.QueryRow("SELECT UNIX_TIMESTAMP()")
	if err != nil {
		return 0, false, err
	}
	now, err := strconv.ParseInt(row[0], 10, 64)
	return now - uptime, err == nil, err
}
