package snapshot

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// timeOrderSeparator joins the parts of the ID of a scan in time order: the ID of one of
// BoundTable.TimeOrders, the name of the index, and the last time to read. No name contains it.
const timeOrderSeparator = "\x00"

// narrowScan returns a copy of table whose scan skips the expired rows, or table if no index finds the
// others. It must follow the wait for the low watermark.
//
// Invariant: a row that a narrowed scan skips has expired, or its window's column has changed since the scan
// began, so that the stream writes all of it.
// Test: TestTimeWindowScanUnderLoad.
func narrowScan(conn *source.Conn, table *mapping.BoundTable, job *resync.Job) (narrowed *mapping.BoundTable, err error) {
	if job.Cursor != nil {
		return resumeTimeOrder(table, job.Cursor.GetOrderID(table)), nil
	}
	index, err := conn.FindTimeIndex(table)
	if err != nil || index == nil {
		return table, err
	}
	if order := table.TimeOrders[index.WindowIndex]; order != nil && hasOrder(table, index, order) {
		narrowed, err = startTimeOrder(conn, table, index)
	} else {
		narrowed, err = startAtFirstKey(conn, table, index)
	}
	if narrowed != table {
		skippedRowCount := uint64(max(0, table.Version.Table.RowCount-index.RowCount))
		job.RowsTotal -= min(job.RowsTotal, skippedRowCount)
	}
	return narrowed, err
}

// hasOrder reports whether the entries of index, which end with the primary key, are in order.
func hasOrder(table *mapping.BoundTable, index *source.TimeIndex, order *mapping.ScanOrder) bool {
	return len(index.Columns) <= len(order.Parts) &&
		slices.EqualFunc(index.Columns, order.Parts[:len(index.Columns)], func(name string, part mapping.ScanOrderPart) bool {
			return table.Version.Table.FindColumn(name) == part.Column
		})
}

// startTimeOrder ends the scan at the latest time that the table has now. Otherwise updates that move rows
// ahead of the cursor could prolong it without limit.
func startTimeOrder(conn *source.Conn, table *mapping.BoundTable, index *source.TimeIndex) (*mapping.BoundTable, error) {
	order := table.TimeOrders[index.WindowIndex]
	bound := table.Bounds[index.WindowIndex]
	lastTime, err := readCell(conn, table, index, order.Parts[0].Codec.GetSelectExpression(), " ORDER BY "+value.QuoteName(bound.Column)+" DESC LIMIT 1")
	if err != nil || lastTime == "" {
		return addCondition(table, table.ScanOrder, "FALSE"), err
	}
	return resumeTimeOrder(table, strings.Join([]string{order.ID, index.Name, lastTime}, timeOrderSeparator)), nil
}

// resumeTimeOrder returns table if it has no time order with orderID.
func resumeTimeOrder(table *mapping.BoundTable, orderID string) *mapping.BoundTable {
	idParts := strings.Split(orderID, timeOrderSeparator)
	for i, bound := range table.Bounds {
		if table.TimeOrders[i] == nil || len(idParts) != 3 || idParts[0] != table.TimeOrders[i].ID {
			continue
		}
		order := *table.TimeOrders[i]
		order.ID = orderID
		order.IndexName = idParts[1]
		codec := order.Parts[0].Codec
		lastTime, err := codec.FormatCellLiteral([]byte(idParts[2]))
		if err == nil {
			return addCondition(table, order, bound.Condition+" AND "+codec.BuildComparison("<=", lastTime))
		}
	}
	return table
}

// startAtFirstKey starts the table's own scan order at the lowest key inside the window, if its first part is an integer.
func startAtFirstKey(conn *source.Conn, table *mapping.BoundTable, index *source.TimeIndex) (*mapping.BoundTable, error) {
	part := table.ScanOrder.Parts[0]
	column := table.Version.Table.Columns[part.Column]
	if table.ScanOrder.Method != mapping.ScanByIndex || part.IsDescending || !column.IsInteger() {
		return table, nil
	}
	firstKey, err := readCell(conn, table, index, "MIN("+value.QuoteName(column.Name)+")", "")
	if err != nil || firstKey == "" {
		return addCondition(table, table.ScanOrder, "FALSE"), err
	}
	literal, err := part.Codec.FormatCellLiteral([]byte(firstKey))
	return addCondition(table, table.ScanOrder, part.Codec.BuildComparison(">=", literal)), err
}

// readCell selects expression from the rows inside the window of index. It returns "" if there are none.
func readCell(conn *source.Conn, table *mapping.BoundTable, index *source.TimeIndex, expression, suffix string) (cell string, err error) {
	statement := fmt.Sprintf("SELECT %s FROM %s FORCE INDEX (%s) WHERE %s%s", expression, schema.QuoteName(table.Version.Table.Name),
		value.QuoteName(index.Name), table.Bounds[index.WindowIndex].FormatCondition(), suffix)
	err = conn.StreamTable(table, statement, func(cells [][]byte) { cell = string(cells[0]) })
	return cell, err
}

func addCondition(table *mapping.BoundTable, order mapping.ScanOrder, condition string) *mapping.BoundTable {
	narrowed := *table
	narrowed.ScanOrder = order
	narrowed.ScanOrder.Condition = condition
	return &narrowed
}
