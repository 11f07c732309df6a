package source

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// maxDescribeAttempts limits the retries of a description during which DDL changed the table.
const maxDescribeAttempts = 10

// enginesWithoutOwnRows are the engines whose rows can change with no binlog event for the table.
var enginesWithoutOwnRows = []string{"MRG_MYISAM", "FEDERATED", "BLACKHOLE", "CONNECT", "SPIDER"}

// ReadTableVersion describes a table, and every table whose foreign key actions can reach it.
func (c *Conn) ReadTableVersion(name ddl.Name) (schema.TableVersion, error) {
	if err := c.prefetchTables(name); err != nil {
		return schema.TableVersion{}, err
	}
	table, err := c.DescribeTable(name)
	if err != nil {
		return schema.TableVersion{}, err
	}
	version := schema.TableVersion{Table: table}
	for pending := slices.Clone(table.ForeignKeys); len(pending) > 0; pending = pending[1:] {
		parent := pending[0].Parent
		if slices.ContainsFunc(version.Ancestors, func(t schema.Table) bool { return t.Name == parent }) {
			continue
		}
		ancestor, err := c.DescribeTable(parent)
		if isTableMissing(err) {
			// With foreign_key_checks off a parent can be missing. Its CREATE is detected by name.
			ancestor = schema.Table{Name: parent}
		} else if err != nil {
			return schema.TableVersion{}, fmt.Errorf("a foreign key cascades from %s to %s: %w", schema.FormatName(parent), schema.FormatName(name), err)
		}
		version.Ancestors = append(version.Ancestors, ancestor)
		pending = append(pending, ancestor.ForeignKeys...)
	}
	c.descriptions.releaseTable(&version)
	return version, nil
}

// DescribeTable reads a table's columns, unique keys, and foreign keys.
//
// A description takes several statements, and DDL can run between them. A metadata lock would
// prevent that, but a suspended daemon would then block the DDL and every query behind it. So the
// results are compared, and the description is retried if they differ.
func (c *Conn) DescribeTable(name ddl.Name) (schema.Table, error) {
	var previous tableDescription
	for range maxDescribeAttempts {
		description, err := c.readDescription(name)
		if err != nil {
			return schema.Table{}, err
		}
		if description.isConsistent() || description.isRepetitionOf(&previous) {
			return description.table, nil
		}
		previous = description
		delete(c.descriptions.rows, name)
	}
	return schema.Table{}, TableError{fmt.Errorf("DDL changed %s during each of %d attempts to read its definition", schema.FormatName(name), maxDescribeAttempts)}
}

// tableDescription is the result of one attempt to describe a table.
type tableDescription struct {
	table           schema.Table
	createStatement string
	// uniqueKeyCount includes the keys on expressions, which table omits.
	uniqueKeyCount int
}

// isConsistent reports whether information_schema had the columns and unique keys of createStatement.
func (d *tableDescription) isConsistent() bool {
	const indent = "\n  "
	rest := d.createStatement
	for _, column := range d.table.Columns {
		columnType := column.Definition
		if column.Type == "enum" || column.Type == "set" {
			// The two statements can print labels differently.
			columnType = column.Type
		}
		var isFound bool
		_, rest, isFound = strings.Cut(rest, indent+value.QuoteName(column.Name)+" "+columnType)
		if !isFound {
			return false
		}
	}
	countLines := func(prefix string) int { return strings.Count(d.createStatement, indent+prefix) }
	return d.table.Engine != "" && len(d.table.Columns) == countLines("`") && d.uniqueKeyCount == countLines("PRIMARY KEY ")+countLines("UNIQUE KEY ")
}

// isRepetitionOf reports whether two attempts read the same existing table. An inconsistency is then
// caused by the server's formatting or by column privileges, and not by DDL.
func (d *tableDescription) isRepetitionOf(previous *tableDescription) bool {
	return d.table.Engine != "" && len(d.table.Columns) > 0 && (d.uniqueKeyCount > 0 || d.table.HasUnlistedColumns()) &&
		reflect.DeepEqual(d.table.Columns, previous.table.Columns) && reflect.DeepEqual(d.table.UniqueKeys, previous.table.UniqueKeys)
}

// readDefinition returns the output of SHOW CREATE TABLE and its facts. createStatement is "" if the
// account has privileges only on columns of the table name.
func (c *Conn) readDefinition(name ddl.Name) (definition ddl.Definition, createStatement string, err error) {
	rows, err := c.queryTable(createTableQuery, name)
	switch {
	case isAccessDenied(err):
		definition, err = c.readRestrictedDefinition(name, err)
		return definition, "", err
	case err != nil:
		return definition, "", c.wrapTableError(name, err)
	case len(rows) == 0:
		return definition, "", fmt.Errorf("SHOW CREATE TABLE returned no row for %s", schema.FormatName(name))
	case len(rows[0]) > 2:
		return definition, "", newViewError(name)
	}
	createStatement = rows[0][1]
	definition, err = ddl.ReadCreateTable(createStatement, name.Database)
	if err != nil {
		return definition, "", TableError{fmt.Errorf("read the definition of %s: %w", schema.FormatName(name), err)}
	}
	return definition, createStatement, nil
}

func newViewError(name ddl.Name) error {
	return TableError{fmt.Errorf("%s is a view, and the binlog has no rows for views; map its tables instead", schema.FormatName(name))}
}

func (c *Conn) readDescription(name ddl.Name) (tableDescription, error) {
	definition, createStatement, err := c.readDefinition(name)
	if err != nil {
		return tableDescription{}, err
	}
	status, err := c.readTableStatus(name)
	if err != nil {
		return tableDescription{}, err
	}
	if slices.Contains(enginesWithoutOwnRows, strings.ToUpper(status.engine)) {
		return tableDescription{}, TableError{fmt.Errorf("%s uses the %s engine, whose rows can change with no binlog event; map the tables that store them",
			schema.FormatName(name), status.engine)}
	}
	table := schema.Table{Name: name, Engine: status.engine, RowCount: status.rowCount, ByteCount: status.byteCount, IsComplete: true}
	table.SetDefinition(definition)
	for _, key := range definition.ForeignKeys {
		key.Parent = c.Server.NormalizeCase(key.Parent)
		if key.HasAction() {
			table.ForeignKeys = append(table.ForeignKeys, key)
		} else {
			table.NoActionForeignKeys = append(table.NoActionForeignKeys, key)
		}
	}
	table.Columns, err = c.readColumns(name, definition.JSONColumns)
	if err != nil {
		return tableDescription{}, err
	}
	if err := c.confirmUnreadableColumns(&table); err != nil {
		return tableDescription{}, c.wrapTableError(name, err)
	}
	table.AnalyzeVirtualColumns(createStatement)
	indexes, err := c.readUniqueIndexes(name)
	if err != nil {
		return tableDescription{}, err
	}
	for _, index := range indexes {
		// MariaDB implements a unique key on long text with a hidden hash column.
		if c.Server.IsMariaDB && index.isHash && !table.IsVolatile() {
			table.HiddenColumnCount++
		}
		switch {
		case slices.Contains(index.Columns, ""):
			// A part is an expression.
		case index.isNullable:
			table.NullableUniqueKeys = append(table.NullableUniqueKeys, index.UniqueKey)
		default:
			table.UniqueKeys = append(table.UniqueKeys, index.UniqueKey)
		}
	}
	// A privilege such as DELETE permits SHOW CREATE TABLE, and lists no column.
	if createStatement == "" || table.CountListedColumns() < strings.Count(createStatement, "\n  `") {
		table.RestrictedAccount = c.GetAccount()
		if err := omitUnlistedKeys(&table); err != nil {
			return tableDescription{}, err
		}
	}
	return tableDescription{table: table, createStatement: createStatement, uniqueKeyCount: len(indexes)}, nil
}

var columnsQuery = &catalogQuery{
	selectList: "COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, IS_NULLABLE, GENERATION_EXPRESSION, ORDINAL_POSITION, PRIVILEGES",
	view:       "COLUMNS",
	suffix:     " ORDER BY ORDINAL_POSITION",
}

// readColumns reads the columns of the table name. jsonColumns are those that MariaDB reports as text.
func (c *Conn) readColumns(name ddl.Name, jsonColumns []string) ([]value.Column, error) {
	rows, err := c.queryTable(columnsQuery, name)
	if err != nil {
		return nil, err
	}
	var columns []value.Column
	for _, row := range rows {
		for int64(len(columns)) < parseNumber(row[7])-1 {
			columns = append(columns, value.Column{Name: schema.FormatPlaceholder(len(columns))})
		}
		column := value.Column{Name: row[0], Type: strings.ToLower(row[1]), Definition: row[2], IsNullable: row[5] == "YES", IsGenerated: row[6] != ""}
		column.IsUnreadable = !strings.Contains(row[8], "select")
		if row[3] != "binary" {
			column.Charset = row[3]
			column.Collation = row[4]
		}
		if slices.Contains(jsonColumns, column.Name) {
			column.Type = "json"
		}
		columns = append(columns, column)
	}
	return columns, nil
}
