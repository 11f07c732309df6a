package source

import (
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
)

// Between minPrefetchTables and maxPrefetchTables expected tables share each query of information_schema.
const (
	minPrefetchTables = 10
	maxPrefetchTables = 200
)

// catalogQuery is a SELECT from the information_schema table view. suffix follows the condition on the table's name.
type catalogQuery struct{ selectList, view, suffix string }

// createTableQuery stands for SHOW CREATE TABLE.
var createTableQuery = new(catalogQuery)

// descriptionCache holds the results of the statements that describe tables.
type descriptionCache struct {
	rows map[ddl.Name]map[*catalogQuery][][]string
	// expected lists the tables that will be described and are not yet read, in that order.
	expected []ddl.Name
	// isAncestor marks the tables whose rows are kept after their own ReadTableVersion.
	isAncestor map[ddl.Name]bool
}

// ShareDescriptions has the connection read each ancestor once, and the tables of ExpectTables
// in batches, until stop is called. The caller must discard a description that DDL may have changed
// at any time since ShareDescriptions.
func (c *Conn) ShareDescriptions() (stop func()) {
	c.descriptions = descriptionCache{rows: map[ddl.Name]map[*catalogQuery][][]string{}, isAncestor: map[ddl.Name]bool{}}
	return func() { c.descriptions = descriptionCache{} }
}

// ExpectTables announces, after ShareDescriptions, calls of ReadTableVersion for names.
func (c *Conn) ExpectTables(names []ddl.Name) {
	if c.descriptions.isEnabled() {
		c.descriptions.expected = append(c.descriptions.expected, names...)
	}
}

// ExpectNamedTable is ExpectTables for the table of a pattern without a wildcard. It ignores any other pattern.
func (c *Conn) ExpectNamedTable(pattern schema.Pattern) {
	if !pattern.HasWildcard() {
		c.ExpectTables([]ddl.Name{c.Server.getTableName(pattern)})
	}
}

func (d *descriptionCache) isEnabled() bool { return d.rows != nil }

func (d *descriptionCache) addRows(name ddl.Name, query *catalogQuery, rows [][]string) {
	if !d.isEnabled() {
		return
	}
	if d.rows[name] == nil {
		d.rows[name] = map[*catalogQuery][][]string{}
	}
	d.rows[name][query] = rows
}

// releaseTable drops the rows of version's table, unless another table may need them.
func (d *descriptionCache) releaseTable(version *schema.TableVersion) {
	if !d.isEnabled() {
		return
	}
	for _, ancestor := range version.Ancestors {
		d.isAncestor[ancestor.Name] = true
	}
	if !d.isAncestor[version.Table.Name] {
		delete(d.rows, version.Table.Name)
	}
}

func buildCreateTableQuery(name ddl.Name) string {
	return "SHOW CREATE TABLE " + schema.QuoteName(name)
}

// queryTable returns the rows of query for the table name.
func (c *Conn) queryTable(query *catalogQuery, name ddl.Name) ([][]string, error) {
	if rows, isCached := c.descriptions.rows[name][query]; isCached {
		return rows, nil
	}
	statement := buildCreateTableQuery(name)
	if query != createTableQuery {
		statement = "SELECT " + query.selectList + " FROM information_schema." + query.view + buildTableCondition(name) + query.suffix
	}
	rows, err := c.QueryRows(statement)
	if err == nil {
		c.descriptions.addRows(name, query, rows)
	}
	return rows, err
}

// prefetchTables reads name and the expected tables that follow it. It omits whatever the server
// refuses, so that DescribeTable reports the error for the right table.
//
// SHOW CREATE TABLE comes first, as for a single table: only it waits for DDL that is logged but not yet committed.
func (c *Conn) prefetchTables(name ddl.Name) error {
	names := c.descriptions.takeExpected(name)
	if len(names) == 0 {
		return nil
	}
	var statements []string
	for _, expected := range names {
		statements = append(statements, buildCreateTableQuery(expected))
	}
	if err := c.sendBatch(statements...); err != nil {
		return err
	}
	var readable []ddl.Name
	for _, expected := range names {
		_, err := c.queryTable(createTableQuery, expected)
		if IsServerError(err, mysql.ER_LOCK_WAIT_TIMEOUT) {
			// Each further table may take as long.
			break
		}
		if err == nil {
			readable = append(readable, expected)
		} else if !IsServerError(err) {
			return err
		}
	}
	for _, query := range []*catalogQuery{statusQuery, columnsQuery, uniqueIndexesQuery} {
		rowsByTable := map[ddl.Name][][]string{}
		err := c.queryCatalog(query.selectList, query.view, query.suffix, readable, func(table ddl.Name, cells []string) {
			rowsByTable[table] = append(rowsByTable[table], cells)
		})
		if IsServerError(err) {
			return nil
		} else if err != nil {
			return err
		}
		for table, rows := range rowsByTable {
			c.descriptions.addRows(table, query, rows)
		}
	}
	return nil
}

// takeExpected returns the batch of uncached tables that starts with name, or nil.
func (d *descriptionCache) takeExpected(name ddl.Name) []ddl.Name {
	start := slices.Index(d.expected, name)
	if d.rows[name] != nil || start < 0 || len(d.expected)-start < minPrefetchTables {
		return nil
	}
	end := min(start+maxPrefetchTables, len(d.expected))
	batch := slices.Clone(d.expected[start:end])
	d.expected = slices.Delete(d.expected, start, end)
	return slices.DeleteFunc(batch, func(table ddl.Name) bool { return d.rows[table] != nil })
}
