package source

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// TimeIndex is an index of the source that starts with the column of a time window.
type TimeIndex struct {
	// WindowIndex is the index of the window in BoundTable.Bounds.
	WindowIndex int
	Name        string
	// Columns has "" for a part that is descending, a prefix or an expression.
	Columns []string
	// RowCount is the source's estimate of the rows inside the window.
	RowCount int64
}

// FindTimeIndex returns the index that finds the rows inside a window of table.Bounds with the fewest reads. It
// returns nil if there is none, or if the window holds most rows, so that reading the table is faster.
func (c *Conn) FindTimeIndex(table *mapping.BoundTable) (*TimeIndex, error) {
	var best *TimeIndex
	for windowIndex, bound := range table.Bounds {
		index, err := c.FindIndexOn(table, bound.Column)
		if err != nil {
			return nil, err
		}
		if index == nil {
			continue
		}
		index.WindowIndex = windowIndex
		index.RowCount, err = c.estimateRangeRows(table, index.Name, bound.FormatCondition())
		if err != nil {
			return nil, err
		}
		// InnoDB estimates a range at no more than half of the table, so two ranges are compared.
		expiredCount, err := c.estimateRangeRows(table, index.Name, "NOT ("+bound.Condition+")")
		if err != nil {
			return nil, err
		}
		if index.RowCount < expiredCount && (best == nil || index.RowCount < best.RowCount) {
			best = index
		}
	}
	return best, nil
}

// FindIndexOn returns the B-tree index with the fewest parts that starts with column, or nil.
func (c *Conn) FindIndexOn(table *mapping.BoundTable, column string) (*TimeIndex, error) {
	rows, err := c.QueryRows("SELECT INDEX_NAME, COLUMN_NAME, `COLLATION` = 'A' AND SUB_PART IS NULL FROM information_schema.STATISTICS" +
		buildTableCondition(table.Version.Table.Name) + " AND INDEX_TYPE = 'BTREE' /*M!100600 AND IGNORED = 'NO' */ ORDER BY INDEX_NAME, SEQ_IN_INDEX")
	if err != nil {
		return nil, err
	}
	var candidates []*TimeIndex
	var current *TimeIndex
	for _, row := range rows {
		if current == nil || current.Name != row[0] {
			current = &TimeIndex{Name: row[0]}
			if strings.EqualFold(row[1], column) {
				candidates = append(candidates, current)
			}
		}
		if row[2] != "1" {
			row[1] = ""
		}
		current.Columns = append(current.Columns, row[1])
	}
	if candidates == nil {
		return nil, nil
	}
	return slices.MinFunc(candidates, func(a, b *TimeIndex) int { return len(a.Columns) - len(b.Columns) }), nil
}

func (c *Conn) estimateRangeRows(table *mapping.BoundTable, indexName, condition string) (rowCount int64, err error) {
	// MySQL's EXPLAIN has the column "partitions" before "rows", and MariaDB's does not.
	rowsCell := 9
	if c.Server.IsMariaDB {
		rowsCell = 8
	}
	// With FORCE INDEX, MySQL 9 estimates every range at one row.
	statement := fmt.Sprintf("EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM %s USE INDEX (%s) WHERE %s",
		schema.QuoteName(table.Version.Table.Name), value.QuoteName(indexName), condition)
	err = c.streamInSession(table.Session, statement, func(cells [][]byte) {
		// The cell is NULL for a range that is known to be empty.
		rowCount, _ = strconv.ParseInt(string(cells[rowsCell]), 10, 64)
	})
	return rowCount, err
}
