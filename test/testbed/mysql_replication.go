package testbed

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Position is a binlog file and offset, with the GTID set at that offset.
type Position struct {
	File   string
	Offset uint64
	GTIDs  string // empty on MySQL without GTIDs
}

// GetPosition returns the end of the binlog.
func (m *MySQL) GetPosition() (Position, error) {
	query := "SHOW BINARY LOG STATUS"
	if m.Source.usesLegacyTerms() || m.Source.Name == "8.0" {
		query = "SHOW MASTER STATUS"
	}
	rows, err := m.Query(query)
	if err != nil {
		return Position{}, err
	}
	if len(rows) == 0 {
		return Position{}, fmt.Errorf("%s has no binlog enabled", m.Source)
	}
	position := Position{File: rows[0][0].String}
	position.Offset, err = strconv.ParseUint(rows[0][1].String, 10, 64)
	if err != nil {
		return Position{}, err
	}
	if m.Source.MariaDB {
		position.GTIDs, err = m.QueryValue("SELECT @@gtid_binlog_pos")
	} else {
		position.GTIDs = strings.ReplaceAll(rows[0][4].String, "\n", "")
	}
	return position, err
}

// usesLegacyTerms reports whether the source's statements use "master" and "slave".
func (s Source) usesLegacyTerms() bool { return s.MariaDB || s.Name == "5.7" }

var legacyTermReplacer = strings.NewReplacer(
	"REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER", "_source", "_master", "REPLICA", "SLAVE")

// TranslateStatement rewrites a replication statement, such as START REPLICA, in the terms
// that this source supports.
func (s Source) TranslateStatement(statement string) string {
	if s.usesLegacyTerms() {
		return legacyTermReplacer.Replace(statement)
	}
	return statement
}

// StartReplicationFrom makes m a replica of primary: by GTID with Options.GTID, otherwise from the
// start of the oldest binlog of primary.
func (m *MySQL) StartReplicationFrom(primary *MySQL) error {
	change := fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST='%s', SOURCE_PORT=%d, "+
		"SOURCE_USER='%s', SOURCE_PASSWORD='%s', SOURCE_CONNECT_RETRY=1", Host, primary.Port, User, Password)
	switch {
	case m.Source.MariaDB && m.Options.GTID:
		change += ", MASTER_USE_GTID=current_pos"
	case m.Source.MariaDB:
		change += ", MASTER_USE_GTID=no"
	case m.Options.GTID:
		change += ", SOURCE_AUTO_POSITION=1"
	}
	if !m.Source.usesLegacyTerms() {
		change += ", GET_SOURCE_PUBLIC_KEY=1"
	}
	return m.execTranslated("STOP REPLICA", change, "START REPLICA")
}

// WaitForCatchUp waits until the replica m has applied the entire binlog of primary.
func (m *MySQL) WaitForCatchUp(primary *MySQL) error {
	end, err := primary.GetPosition()
	if err != nil {
		return err
	}
	return m.WaitForPosition(end)
}

// WaitForPosition waits until m has applied its primary's binlog up to end.
func (m *MySQL) WaitForPosition(end Position) error {
	events, err := m.QueryValue(m.Source.TranslateStatement(
		fmt.Sprintf("SELECT IFNULL(SOURCE_POS_WAIT('%s', %d, %.0f), -1)", end.File, end.Offset, defaultTimeout.Seconds())))
	if err == nil && events == "-1" {
		return fmt.Errorf("the replica did not reach %s:%d\n%s", end.File, end.Offset, m.ReadLogTail())
	}
	return err
}

// PromoteToPrimary stops m's replication at its current position.
func (m *MySQL) PromoteToPrimary() error {
	return m.execTranslated("STOP REPLICA", "RESET REPLICA ALL")
}

// StallCommits turns on semi-synchronous replication with no replica to
// acknowledge. The next commit is logged, and then stays invisible and blocks its
// connection until the timeout or ReleaseCommits; so write through Connect.
func (m *MySQL) StallCommits(timeout time.Duration) error {
	plugins, err := m.Query("SELECT 1 FROM information_schema.PLUGINS WHERE PLUGIN_NAME LIKE 'rpl_semi_sync%'")
	if err != nil {
		return err
	}
	if len(plugins) == 0 && !m.Source.MariaDB {
		if err := m.execTranslated("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'"); err != nil {
			return err
		}
	}
	// After a timeout the server stays asynchronous until the plugin is disabled and enabled again.
	if err := m.ReleaseCommits(); err != nil {
		return err
	}
	return m.execTranslated(
		"SET GLOBAL rpl_semi_sync_source_wait_point = AFTER_SYNC",
		fmt.Sprintf("SET GLOBAL rpl_semi_sync_source_timeout = %d", timeout.Milliseconds()),
		"SET GLOBAL rpl_semi_sync_source_enabled = ON",
	)
}

// ReleaseCommits undoes StallCommits.
func (m *MySQL) ReleaseCommits() error {
	return m.execTranslated("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
}

func (m *MySQL) execTranslated(statements ...string) error {
	for _, statement := range statements {
		if err := m.Exec(m.Source.TranslateStatement(statement)); err != nil {
			return err
		}
	}
	return nil
}
