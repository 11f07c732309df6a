package source

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/change"
)

// ErrNoBinlog reports a server that has no binlog.
var ErrNoBinlog = errors.New("the source has no binlog; set log_bin and server_id in its my.cnf, and restart it")

// GetBinlogEnd returns the end of the binlog. Every transaction that an earlier SELECT saw precedes
// it, but not every transaction that precedes it is visible yet.
func (c *Conn) GetBinlogEnd() (change.Position, error) {
	rows, err := c.QueryRows(c.Server.getBinlogEndQuery())
	if IsServerError(err, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR) {
		return change.Position{}, NewPreconditionError(fmt.Errorf("the binlog's position may not be read; run GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO %s", c.GetAccount()))
	}
	if err != nil {
		return change.Position{}, err
	}
	if len(rows) == 0 {
		return change.Position{}, NewPreconditionError(ErrNoBinlog)
	}
	c.binlogDoDB = rows[0][2]
	c.binlogIgnoreDB = rows[0][3]
	return parsePosition(rows[0][0], rows[0][1])
}

func (s Server) getBinlogEndQuery() string {
	if s.isMySQLAtLeast("8.2.0") {
		return "SHOW BINARY LOG STATUS"
	}
	return "SHOW MASTER STATUS"
}

func (s Server) isMySQLAtLeast(version string) bool {
	order, _ := mysql.CompareServerVersions(s.Version, version+"-0")
	return order >= 0 && !s.IsMariaDB
}

// HasBinlogFilters reports whether the binlog excluded any database at the last GetBinlogEnd.
func (c *Conn) HasBinlogFilters() bool { return c.binlogDoDB != "" || c.binlogIgnoreDB != "" }

// IsDatabaseLogged reports whether the binlog included database at the last GetBinlogEnd.
func (c *Conn) IsDatabaseLogged(database string) bool {
	isListed := func(list string) bool { return strings.Contains(","+list+",", ","+database+",") }
	if c.binlogDoDB != "" {
		return isListed(c.binlogDoDB)
	}
	return !isListed(c.binlogIgnoreDB)
}

func parsePosition(file, offset string) (change.Position, error) {
	number, err := strconv.ParseUint(offset, 10, 64)
	return change.Position{File: file, Offset: number}, err
}

// ListBinlogs returns the end position of each binlog file, the oldest first.
func (c *Conn) ListBinlogs() ([]change.Position, error) {
	rows, err := c.QueryRows("SHOW BINARY LOGS")
	if err != nil {
		return nil, err
	}
	fileEnds := make([]change.Position, len(rows))
	for i, row := range rows {
		fileEnds[i], err = parsePosition(row[0], row[1])
		if err != nil {
			return nil, err
		}
	}
	return fileEnds, nil
}

// CountBytesAfter returns the size of the binlog between from and end.
func (c *Conn) CountBytesAfter(from, end change.Position) (uint64, error) {
	if from.IsAtOrAfter(end) {
		return 0, nil
	}
	total := end.Offset
	if from.File != end.File {
		fileEnds, err := c.ListBinlogs()
		if err != nil {
			return 0, err
		}
		for _, fileEnd := range fileEnds {
			if fileEnd.IsAtOrAfter(from) && !fileEnd.IsAtOrAfter(change.Position{File: end.File}) {
				total += fileEnd.Offset
			}
		}
	}
	return total - min(total, from.Offset), nil
}

// GetLoggedGTIDs returns a set that contains every transaction logged so far. On
// MySQL that is more than gtid_executed, which lacks those still committing.
func (c *Conn) GetLoggedGTIDs() (string, error) {
	if c.Server.IsMariaDB {
		row, err := c.QueryRow("SELECT @@global.gtid_binlog_pos")
		if err != nil {
			return "", err
		}
		return row[0], nil
	}
	// In this order, a transaction that commits in between is listed twice instead of being missed.
	statements := []string{"SELECT @@global.gtid_owned", "SELECT @@global.gtid_executed"}
	if err := c.sendBatch(statements...); err != nil {
		return "", err
	}
	var sets []string
	for _, statement := range statements {
		row, err := c.QueryRow(statement)
		if err != nil {
			return "", err
		}
		if row[0] != "" {
			sets = append(sets, ownerSuffixPattern.ReplaceAllString(row[0], ""))
		}
	}
	return strings.Join(sets, ","), nil
}

// HasGTIDs reports whether the server can continue from set: it has GTIDs enabled
// and has every transaction in set.
func (c *Conn) HasGTIDs(set string) (bool, error) {
	if !c.Server.IsMariaDB {
		row, err := c.QueryRow("SELECT @@global.gtid_mode = 'ON' AND GTID_SUBSET(" + QuoteString(set) + ", @@global.gtid_executed)")
		return err == nil && row[0] == "1", err
	}
	row, err := c.QueryRow("SELECT @@global.gtid_binlog_state")
	if err != nil {
		return false, err
	}
	return subtractMariaDBGTIDs(set, row[0]) == "", nil
}

// subtractMariaDBGTIDs returns the GTIDs of set for which removed has no equal or later one from the same domain and server.
func subtractMariaDBGTIDs(set, removed string) string {
	lastSequenceNumbers := map[[2]uint32]uint64{}
	for text := range strings.SplitSeq(removed, ",") {
		if gtid, err := mysql.ParseMariadbGTID(strings.TrimSpace(text)); err == nil {
			lastSequenceNumbers[[2]uint32{gtid.DomainID, gtid.ServerID}] = gtid.SequenceNumber
		}
	}
	var remaining []string
	for text := range strings.SplitSeq(set, ",") {
		gtid, err := mysql.ParseMariadbGTID(strings.TrimSpace(text))
		if err != nil || lastSequenceNumbers[[2]uint32{gtid.DomainID, gtid.ServerID}] < gtid.SequenceNumber {
			remaining = append(remaining, text)
		}
	}
	return strings.Join(remaining, ",")
}
