package source

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
)

// ReadCatalogEntries returns the entries of the tables in names that exist, without their columns.
// It makes one query for each database.
func (c *Conn) ReadCatalogEntries(names []ddl.Name) (map[ddl.Name]schema.CatalogEntry, error) {
	entries := map[ddl.Name]schema.CatalogEntry{}
	err := c.queryCatalog("ENGINE, UNIX_TIMESTAMP(CREATE_TIME)", "TABLES", "", names, func(name ddl.Name, cells []string) {
		entries[name] = schema.CatalogEntry{Engine: cells[0], CreateTime: parseNumber(cells[1])}
	})
	return entries, err
}

// ReadColumnLists returns the columns of the tables in names that exist.
func (c *Conn) ReadColumnLists(names []ddl.Name) (map[ddl.Name]schema.ColumnList, error) {
	lists := map[ddl.Name]schema.ColumnList{}
	const selectList = "COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IS_NULLABLE, ORDINAL_POSITION"
	err := c.queryCatalog(selectList, "COLUMNS", " ORDER BY ORDINAL_POSITION", names, func(name ddl.Name, cells []string) {
		list := lists[name]
		for int64(len(list.Names)) < parseNumber(cells[4])-1 {
			list.Names = append(list.Names, schema.FormatPlaceholder(len(list.Names)))
		}
		list.Names = append(list.Names, cells[0])
		digest := sha256.Sum256(fmt.Appendf(nil, "%s%q", list.Digest, cells[:4]))
		list.Digest = hex.EncodeToString(digest[:8])
		lists[name] = list
	})
	return lists, err
}

// ReadStatistics returns the statistics of the tables in names that exist.
func (c *Conn) ReadStatistics(names []ddl.Name) (map[ddl.Name]schema.TableStatistics, error) {
	statistics := map[ddl.Name]schema.TableStatistics{}
	err := c.queryCatalog("UNIX_TIMESTAMP(UPDATE_TIME), TABLE_ROWS", "TABLES", "", names, func(name ddl.Name, cells []string) {
		statistics[name] = schema.TableStatistics{UpdateTime: parseNumber(cells[0]), RowCount: parseNumber(cells[1])}
	})
	return statistics, err
}

// ReadClock returns the server's time, with microseconds.
func (c *Conn) ReadClock() (time.Time, error) {
	row, err := c.QueryRow("SELECT ROUND(UNIX_TIMESTAMP(NOW(6)) * 1000000)")
	if err != nil {
		return time.Time{}, err
	}
	microseconds, err := strconv.ParseInt(row[0], 10, 64)
	return time.UnixMicro(microseconds), err
}

// queryCatalog passes the rows of the information_schema table view for the tables in names to handleRow.
func (c *Conn) queryCatalog(selectList, view, suffix string, names []ddl.Name, handleRow func(name ddl.Name, cells []string)) error {
	isRequested := map[ddl.Name]bool{}
	literalsByDatabase := map[string][]string{}
	for _, name := range names {
		if !isRequested[name] {
			isRequested[name] = true
			literalsByDatabase[name.Database] = append(literalsByDatabase[name.Database], quoteNameAsString(name.Table))
		}
	}
	for database, literals := range literalsByDatabase {
		rows, err := c.QueryRows(fmt.Sprintf("SELECT TABLE_SCHEMA, TABLE_NAME, %s FROM information_schema.%s WHERE TABLE_SCHEMA = %s AND TABLE_NAME IN (%s)%s",
			selectList, view, quoteNameAsString(database), strings.Join(literals, ","), suffix))
		if err != nil {
			return err
		}
		for _, row := range rows {
			// Older servers ignore letter case in the condition.
			name := c.Server.NormalizeCase(ddl.Name{Database: row[0], Table: row[1]})
			if isRequested[name] {
				handleRow(name, row[2:])
			}
		}
	}
	return nil
}

// parseNumber returns the integer part of text, or 0 for NULL.
func parseNumber(text string) int64 {
	number, _ := strconv.ParseFloat(text, 64)
	return int64(number)
}
