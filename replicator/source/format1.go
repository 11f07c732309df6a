package source

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// ErrIncompleteScan is wrapped by the TableError for a table version of stored format 1 whose scans may
// have skipped rows.
var ErrIncompleteScan = errors.New("may have been scanned incompletely by an earlier release, which sorted it by a truncated key")

// completeUniqueKeys adds to the unique keys of table what stored format 1 lacks. A key that the source
// no longer has keeps its UnknownIndexOrder.
func (c *Conn) completeUniqueKeys(table *schema.Table) error {
	indexes, err := c.readUniqueIndexes(table.Name)
	if err != nil {
		return err
	}
	table.UniqueKeys = slices.Clone(table.UniqueKeys)
	for i, key := range table.UniqueKeys {
		for _, index := range indexes {
			if index.Name == key.Name && slices.Equal(index.Columns, key.Columns) {
				table.UniqueKeys[i] = index.UniqueKey
			}
		}
	}
	return nil
}

// checkFormat1Scan returns ErrIncompleteScan if the source may have sorted or searched table by a
// truncated key. Format 1 sorted by the scan key in ascending order, and forced only a primary key.
func (c *Conn) checkFormat1Scan(table *mapping.BoundTable) error {
	key := table.ScanKey
	isPlainPrimaryKey := key.Name == schema.PrimaryKey && key.Order == schema.SortedIndex &&
		!slices.ContainsFunc(key.Parts, func(part schema.IndexPart) bool { return part != schema.IndexPart{} })
	if isPlainPrimaryKey {
		return nil
	}
	row, err := c.QueryRow("SELECT @@global.max_sort_length")
	if err != nil {
		return err
	}
	maxSortLength, err := strconv.Atoi(row[0])
	if err != nil {
		return err
	}
	hasLongColumn := slices.ContainsFunc(table.ScanKeyParts, func(keyPart int) bool {
		return getSortKeySize(table.Version.Table.Columns[table.KeyEncoders[keyPart].Column]) > maxSortLength
	})
	if hasLongColumn || table.Version.Table.HasReorderingPrefix(key) {
		return TableError{fmt.Errorf("%s %w", table.FormatName(), ErrIncompleteScan)}
	}
	return nil
}

// getSortKeySize returns the bytes of max_sort_length that a string column can need, or 0 for another type.
func getSortKeySize(column value.Column) int {
	const bytesPerCharacter = 4
	var length int
	switch {
	case column.Type == "tinytext" || column.Type == "tinyblob":
		length = math.MaxUint8
	case strings.HasSuffix(column.Type, "text") || strings.HasSuffix(column.Type, "blob"):
		return math.MaxInt
	case strings.HasSuffix(column.Type, "char") || strings.HasSuffix(column.Type, "binary"):
		_, _ = fmt.Sscanf(column.Definition, column.Type+"(%d)", &length)
	}
	if column.Charset == "" {
		return length
	}
	return bytesPerCharacter * length
}
