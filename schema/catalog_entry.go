package schema

import (
	"slices"
	"strings"
)

// CatalogEntry is what a poll reads about a table from information_schema.
type CatalogEntry struct {
	// Engine is "" if the server could not open the table, as during DDL.
	Engine string
	// CreateTime is in Unix seconds.
	CreateTime int64
	Columns    ColumnList
}

// ColumnList has the names of a table's columns, in order, and a digest of their definitions.
type ColumnList struct {
	Names  []string
	Digest string
}

// IsComplete reports whether the server returned both the status and the columns of the table.
func (e *CatalogEntry) IsComplete() bool { return e.Engine != "" && e.Columns.Digest != "" }

// GetStableCreateTime returns CreateTime, or 0 for an engine that may change it without DDL.
func (e *CatalogEntry) GetStableCreateTime() int64 {
	if slices.Contains([]string{"innodb", "myisam", "aria"}, strings.ToLower(e.Engine)) {
		return e.CreateTime
	}
	return 0
}

// TableStatistics are the columns of information_schema.TABLES that writes change.
type TableStatistics struct {
	// UpdateTime is in Unix seconds, or 0 for NULL.
	UpdateTime int64 `msgpack:"UpdateTime"`
	RowCount   int64 `msgpack:"RowCount"`
}

// HasGrownSince reports whether rows were inserted after previous was read. Neither field shows that
// alone: a write that changes nothing advances UpdateTime, and RowCount is an estimate.
func (s TableStatistics) HasGrownSince(previous TableStatistics) bool {
	return s.UpdateTime > previous.UpdateTime && s.RowCount > previous.RowCount
}
