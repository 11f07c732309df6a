package source

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const replicaSettingsQuery = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'gtid_mode', " +
	"'slave_skip_errors', 'replica_skip_errors', 'replicate_events_marked_for_skip', 'slave_run_triggers_for_rbr')"

// requiredReplicaSettings has the only valid value of each variable that a replica has.
var requiredReplicaSettings = []struct{ name, value, reason string }{
	{"gtid_mode", "ON", "its transactions cannot be compared with the source's"},
	{"log_bin", "ON", "its own writes leave no GTID"},
	{"replica_skip_errors", "OFF", "it may have skipped changes"},
	{"slave_skip_errors", "OFF", "it may have skipped changes"},
	{"replicate_events_marked_for_skip", "REPLICATE", "it may have skipped changes"},
	{"slave_run_triggers_for_rbr", "NO", "its triggers may have changed rows"},
}

// systemDatabases are those whose tables a replica may exclude, as managed services do.
var systemDatabases = []string{"mysql", "sys", "performance_schema", "information_schema"}

var legacyTermReplacer = strings.NewReplacer("Master", "Source", "Slave", "Replica")

// channelStatus is a row of SHOW REPLICA STATUS, by the column names of MySQL 8.4.
type channelStatus map[string]string

// checkReplication returns an error unless the replica is applying all of the source's changes, and no others.
func (r Replica) checkReplication() (lag time.Duration, err error) {
	if err := r.Conn.sendBatch(r.Conn.Server.getChannelsQuery(), replicaSettingsQuery); err != nil {
		return 0, err
	}
	channels, err := r.Conn.listChannels()
	if err != nil {
		return 0, err
	}
	settings, err := r.Conn.QueryVariables(replicaSettingsQuery)
	if err != nil {
		return 0, err
	}
	switch {
	case r.Conn.Server.Identity == r.Source.Server.Identity:
		return 0, errors.New("it is the source itself; name a replica, or remove mysql.scan_host")
	case len(channels) == 0:
		return 0, errors.New("it is not a replica; name a replica of the source")
	case len(channels) > 1:
		return 0, fmt.Errorf("it has %d replication channels; name a replica of the source alone", len(channels))
	}
	channel := channels[0]
	err = cmp.Or(channel.checkRunning(), channel.checkSource(r.Source.Server), channel.checkFilters(), r.checkSourceGTIDMode(), checkReplicaSettings(settings))
	return time.Duration(parseNumber(channel["Seconds_Behind_Source"])) * time.Second, err
}

func (s Server) getChannelsQuery() string {
	switch {
	case s.IsMariaDB:
		return "SHOW ALL SLAVES STATUS"
	case s.isMySQLAtLeast("8.0.22"):
		return "SHOW REPLICA STATUS"
	}
	return "SHOW SLAVE STATUS"
}

func (c *Conn) listChannels() ([]channelStatus, error) {
	var names []string
	var channels []channelStatus
	handleColumn := func(packet []byte) { names = append(names, legacyTermReplacer.Replace(parseColumnName(packet))) }
	err := c.streamResult(c.Server.getChannelsQuery(), handleColumn, func(cells [][]byte) {
		channel := channelStatus{}
		for i, name := range names[:min(len(names), len(cells))] {
			channel[name] = string(cells[i])
		}
		channels = append(channels, channel)
	})
	if IsServerError(err, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR) {
		privilege := "REPLICATION CLIENT"
		if c.Server.IsMariaDB {
			privilege = "REPLICA MONITOR"
		}
		return nil, fmt.Errorf("its replication status may not be read; run GRANT %s ON *.* TO %s on the source", privilege, c.GetAccount())
	}
	return channels, err
}

// parseColumnName returns the name in a column definition packet, or "" if the packet is malformed.
func parseColumnName(packet []byte) string {
	field, err := mysql.FieldData(packet).Parse()
	if err != nil {
		return ""
	}
	return string(field.Name)
}

func (s channelStatus) checkRunning() error {
	if s["Replica_IO_Running"] == "Yes" && s["Replica_SQL_Running"] == "Yes" {
		return nil
	}
	// The text of an error can quote rows.
	return fmt.Errorf("its replication is stopped (receiver running: %s, error %s; applier running: %s, error %s); see SHOW REPLICA STATUS, and run START REPLICA",
		s["Replica_IO_Running"], s["Last_IO_Errno"], s["Replica_SQL_Running"], s["Last_SQL_Errno"])
}

// checkSource requires a direct replica, because the filters of an intermediate one cannot be seen.
func (s channelStatus) checkSource(server Server) error {
	identity := s["Source_UUID"]
	if server.IsMariaDB {
		identity = "server_id " + s["Source_Server_Id"]
	}
	if identity == server.Identity {
		return nil
	}
	return fmt.Errorf("it replicates from %s, and the source is %s; name a direct replica of the source", identity, server.Identity)
}

func (s channelStatus) checkFilters() error {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		isTableExclusion := name == "Replicate_Ignore_Table" || name == "Replicate_Wild_Ignore_Table"
		if !strings.HasPrefix(name, "Replicate_") || s[name] == "" || isTableExclusion && hasOnlySystemTables(s[name]) {
			continue
		}
		return fmt.Errorf("it has the replication filter %s = %s, so it may lack changes; name a replica that has never had one", name, s[name])
	}
	return nil
}

func hasOnlySystemTables(list string) bool {
	for table := range strings.SplitSeq(list, ",") {
		database, _, _ := strings.Cut(table, ".")
		if !slices.Contains(systemDatabases, strings.ReplaceAll(database, `\_`, "_")) {
			return false
		}
	}
	return true
}

func (r Replica) checkSourceGTIDMode() error {
	if r.Source.Server.IsMariaDB {
		return nil
	}
	row, err := r.Source.QueryRow("SELECT @@global.gtid_mode")
	if err != nil || row[0] == "ON" {
		return err
	}
	return fmt.Errorf("the source's gtid_mode is %s, so no replica can be compared with it; set it to ON on both, or remove mysql.scan_host", row[0])
}

func checkReplicaSettings(settings Settings) error {
	for _, required := range requiredReplicaSettings {
		if actual, exists := settings[required.name]; exists && actual != required.value {
			return fmt.Errorf("its %s is %s, so %s; set it to %s", required.name, actual, required.reason, required.value)
		}
	}
	return nil
}
