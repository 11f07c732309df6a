// Package schema describes source tables as they are at a binlog position, and derives the next
// version of a table from an ALTER. It does no networking.
package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// PrimaryKey is the name that the source gives to every primary key.
const PrimaryKey = "PRIMARY"

// GeneratedKey is the primary key that MySQL can add to a table without one.
const GeneratedKey = "my_row_id"

// Table describes a source table at one binlog position.
type Table struct {
	Name    ddl.Name       `msgpack:"Name"`
	Engine  string         `msgpack:"Engine"`
	Columns []value.Column `msgpack:"Columns"`
	// HiddenColumnCount counts columns that end a row image but are not in Columns.
	HiddenColumnCount int `msgpack:"Hidden"`
	// UniqueKeys lists the unique keys without nullable columns, the primary key first.
	UniqueKeys []UniqueKey `msgpack:"Unique"`
	// NullableUniqueKeys lists the other unique keys on columns. They identify only the rows with no NULL in them.
	NullableUniqueKeys []UniqueKey      `msgpack:"NullableUnique,omitempty"`
	ForeignKeys        []ddl.ForeignKey `msgpack:"ForeignKeys"`
	// NoActionForeignKeys are the foreign keys that never change a child row. ForeignKeys has the others.
	NoActionForeignKeys []ddl.ForeignKey `msgpack:"NoActionForeignKeys"`
	// IsComplete is false in a table that format 1 stored, which lacks NoActionForeignKeys and Column.Virtual.
	IsComplete  bool `msgpack:"Complete"`
	IsVersioned bool `msgpack:"Versioned"`
	// RowCount and ByteCount are the source's estimates.
	RowCount  int64 `msgpack:"Rows"`
	ByteCount int64 `msgpack:"Bytes"`

	// The next three fields are as in ddl.Definition. They are empty if they are unknown.
	DefaultCollation      string   `msgpack:"DefaultCollation"`
	AutoIncrementColumn   string   `msgpack:"AutoIncrementColumn"`
	GeneratedColumnInputs []string `msgpack:"GeneratedColumnInputs"`
	// IsFromCatalog is false if the table was derived from DDL, or stored in format 1.
	IsFromCatalog bool `msgpack:"FromCatalog"`
	// IsHiddenColumnCountUnknown is set after an ALTER on MariaDB, which decides by itself which unique
	// keys need a hidden hash column.
	IsHiddenColumnCountUnknown bool `msgpack:"HiddenUnknown"`
	// RestrictedAccount is the account, quoted for a GRANT, if the catalog lists only the columns on which it has a privilege.
	RestrictedAccount string `json:"-" msgpack:"RestrictedAccount,omitempty"`
}

// FormatName returns database.table, for messages.
func FormatName(name ddl.Name) string { return name.Database + "." + name.Table }

// QuoteName returns a table's name as an SQL identifier.
func QuoteName(name ddl.Name) string {
	return value.QuoteName(name.Database) + "." + value.QuoteName(name.Table)
}

// SetDefinition copies the facts of SHOW CREATE TABLE that concern the whole table.
func (t *Table) SetDefinition(definition ddl.Definition) {
	t.IsVersioned = definition.IsVersioned
	t.DefaultCollation = definition.DefaultCollation
	t.AutoIncrementColumn = definition.AutoIncrementColumn
	t.GeneratedColumnInputs = definition.GeneratedColumnInputs
	t.IsFromCatalog = true
}

// MatchesColumnCount reports whether a table map with columns has as many as the table's row images.
func (t *Table) MatchesColumnCount(columns []value.ColumnMetadata) bool {
	if t.HasUnlistedColumns() {
		return len(columns) >= len(t.Columns)
	}
	if !t.IsHiddenColumnCountUnknown {
		return len(columns) == len(t.Columns)+t.HiddenColumnCount
	}
	isNotHash := func(column value.ColumnMetadata) bool { return column.Type != mysql.MYSQL_TYPE_LONGLONG }
	return len(columns) >= len(t.Columns) && !slices.ContainsFunc(columns[len(t.Columns):], isNotHash)
}

// IsTransactional reports whether a rollback undoes writes to the table.
func (t *Table) IsTransactional() bool { return strings.EqualFold(t.Engine, "InnoDB") }

// IsVolatile reports whether a restart of the source empties the table.
func (t *Table) IsVolatile() bool { return strings.EqualFold(t.Engine, "MEMORY") }

// ListColumnNames lists the columns in the order of a row image.
func (t *Table) ListColumnNames() []string {
	names := make([]string, len(t.Columns))
	for i := range t.Columns {
		names[i] = t.Columns[i].Name
	}
	return names
}

// IsInKey reports whether a column is part of the table's first unique key.
func (t Table) IsInKey(column string) bool {
	return len(t.UniqueKeys) > 0 && ContainsName(t.UniqueKeys[0].Columns, column)
}

// ListAllForeignKeys lists the foreign keys with and without actions.
func (t *Table) ListAllForeignKeys() []ddl.ForeignKey {
	return slices.Concat(t.ForeignKeys, t.NoActionForeignKeys)
}

// CompleteFrom returns t with what format 1 did not store copied from current, the table's definition on the source.
func (t Table) CompleteFrom(current *Table) Table {
	t.IsComplete = true
	t.NoActionForeignKeys = current.NoActionForeignKeys
	t.Columns = slices.Clone(t.Columns)
	for i := range t.Columns {
		index := current.FindColumn(t.Columns[i].Name)
		if t.Columns[i].IsGenerated && index >= 0 {
			t.Columns[i].Virtual = current.Columns[index].Virtual
		}
	}
	return t
}

// FindColumn returns the index of the column name, or -1.
func (t *Table) FindColumn(name string) int {
	return slices.IndexFunc(t.Columns, func(c value.Column) bool { return strings.EqualFold(c.Name, name) })
}

// hasColumnType reports whether the table has the type of the column name.
func (t *Table) hasColumnType(name string) bool {
	i := t.FindColumn(name)
	return i >= 0 && t.Columns[i].Type != ""
}

// HasGeneratedColumn reports whether a column whose type is kept is computed from others.
func (t *Table) HasGeneratedColumn() bool {
	return slices.ContainsFunc(t.Columns, func(c value.Column) bool { return c.IsGenerated })
}

// projectColumns keeps the types of the needed columns, and only the names of the others.
func (t Table) projectColumns(needed []string) Table {
	t.Columns = slices.Clone(t.Columns)
	for i := range t.Columns {
		if name := t.Columns[i].Name; !ContainsName(needed, name) {
			t.Columns[i] = stripColumnType(t.Columns[i])
		}
	}
	return t
}

// stripColumnType keeps only what is needed to skip the column in a row image. A table map does not
// give the size of a temporal type in MariaDB's old format.
func stripColumnType(column value.Column) value.Column {
	kept := value.Column{Name: column.Name}
	if strings.HasPrefix(column.Definition, "time") || strings.HasPrefix(column.Definition, "datetime") {
		kept.Definition = column.Definition
	}
	return kept
}

// ContainsName reports whether FindName finds name in names.
func ContainsName(names []string, name string) bool {
	return FindName(names, name) >= 0
}

// FindName returns the index of name in names, or -1. Like the source, it ignores the case of column names.
func FindName(names []string, name string) int {
	return slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// NewNoKeyError is the error for a table that has no key to identify its rows.
func NewNoKeyError(table *Table) error {
	return fmt.Errorf("%s has no primary key and no unique key on NOT NULL columns; run ALTER TABLE %s ADD PRIMARY KEY (…)",
		FormatName(table.Name), QuoteName(table.Name))
}

// NewMissingColumnError is the error for a column name that table does not have.
func NewMissingColumnError(table *Table, name string) error {
	message := fmt.Sprintf("table %s has no column %q%s", FormatName(table.Name), name, suggest.FormatHint(name, table.ListColumnNames()))
	return &MissingColumnError{Column: name, message: message + table.FormatUnlistedHint(name)}
}

// MissingColumnError reports a column that its table does not have.
type MissingColumnError struct {
	Column  string
	message string
}

func (e *MissingColumnError) Error() string { return e.message }
