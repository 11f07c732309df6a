package source

import (
	"strconv"
	"strings"
	"time"

	"github.com/replicatord/replicatord/schema/ddl"
)

// tableStatus is a row of information_schema.TABLES, or zero for a missing table.
type tableStatus struct {
	engine              string
	rowCount, byteCount int64
	isPartitioned       bool
	// updateTime is, for MyISAM, the modification time of the data file.
	updateTime      string
	timeSinceUpdate time.Duration
}

func (s tableStatus) isSingleMyISAMFile() bool {
	return strings.EqualFold(s.engine, "MyISAM") && !s.isPartitioned
}

var statusQuery = &catalogQuery{
	selectList: "ENGINE, TABLE_ROWS, DATA_LENGTH, CREATE_OPTIONS, UPDATE_TIME, TIMESTAMPDIFF(SECOND, UPDATE_TIME, NOW())",
	view:       "TABLES",
}

func (c *Conn) readTableStatus(name ddl.Name) (tableStatus, error) {
	rows, err := c.queryTable(statusQuery, name)
	if err != nil || len(rows) == 0 {
		return tableStatus{}, err
	}
	row := rows[0]
	status := tableStatus{engine: row[0], isPartitioned: strings.Contains(row[3], "partitioned"), updateTime: row[4]}
	// A value that is NULL remains zero.
	status.rowCount, _ = strconv.ParseInt(row[1], 10, 64)
	status.byteCount, _ = strconv.ParseInt(row[2], 10, 64)
	status.timeSinceUpdate, _ = time.ParseDuration(row[5] + "s")
	return status, nil
}
