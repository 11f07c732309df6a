package source

import (
	"fmt"
	"strconv"
	"time"
)

// Settings are the global variables that replication depends on. One that the server lacks is "".
type Settings map[string]string

// ReadSettings reads the current Settings.
func (c *Conn) ReadSettings() (Settings, error) {
	return c.QueryVariables("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image', " +
		"'log_slave_updates', 'log_replica_updates', 'read_only', 'sync_binlog', 'innodb_flush_log_at_trx_commit', " +
		"'innodb_native_foreign_keys', 'binlog_expire_logs_seconds', 'expire_logs_days', 'server_id', 'sql_mode')")
}

// IsCrashSafe reports whether the tables and the binlog are consistent after a crash.
func (s Settings) IsCrashSafe() bool {
	return s["sync_binlog"] == "1" && s["innodb_flush_log_at_trx_commit"] == "1"
}

// LogsCascades reports whether the rows that a foreign key's action changes are logged.
func (s Settings) LogsCascades() bool { return s["innodb_native_foreign_keys"] == "OFF" }

// FormatEffect returns equal strings for settings under which the same session is right.
func (s Settings) FormatEffect() string {
	return fmt.Sprintf("%t %t %q %q", s.IsCrashSafe(), s.LogsCascades(), s["server_id"], s["sql_mode"])
}

// GetServerTime returns the server's time. It fails if the default time zone, which
// determines the text of a TIMESTAMP, has changed since the connection was made.
func (c *Conn) GetServerTime() (time.Time, error) {
	row, err := c.QueryRow("SELECT UNIX_TIMESTAMP(), @@global.time_zone")
	if err != nil {
		return time.Time{}, err
	}
	if row[1] != c.globalTimeZone {
		return time.Time{}, fmt.Errorf("the source's time_zone changed from %s to %s", c.globalTimeZone, row[1])
	}
	seconds, err := strconv.ParseInt(row[0], 10, 64)
	return time.Unix(seconds, 0), err
}
