// Package ddl parses logged statements into their effects on tables. It reports whatever it cannot
// parse as a change that may affect any row.
package ddl

// Name is a table's name, in the statement's own letter case.
type Name struct {
	Database string `msgpack:"Database"`
	Table    string `msgpack:"Table"`
}

// SchemaChange is one effect of a statement.
type SchemaChange struct {
	Kind        Kind
	Table       Name
	Other       Name           // of CreateLike and Rename
	Clauses     []Clause       // of Alter
	Mode        Mode           // of Alter
	Write       StatementWrite // of Write
	Identifiers []string       // of Unknown
}

// MapNames replaces every table name in the change with the result of convert.
func (c *SchemaChange) MapNames(convert func(Name) Name) {
	c.Table = convert(c.Table)
	c.Other = convert(c.Other)
	for i := range c.Clauses {
		c.Clauses[i].Parent = convert(c.Clauses[i].Parent)
	}
	for _, names := range [][]Name{c.Write.Targets, c.Write.Sources} {
		for i := range names {
			names[i] = convert(names[i])
		}
	}
}

// Kind is the class of a SchemaChange.
type Kind int

const (
	// Create means that Table is created, possibly with rows, unless it existed.
	Create Kind = iota
	// CreateLike means that Table is certainly new and empty, with the columns and keys of Other.
	CreateLike
	// Drop means that Table is dropped, if it existed.
	Drop
	// DropDatabase means that every table of Table.Database is dropped.
	DropDatabase
	// DropView means that the view Table is dropped, if it existed.
	DropView
	// Rename means that Table is renamed to Other.
	Rename
	// Truncate means that Table is empty.
	Truncate
	// Alter means that no value of Table changed, except in the columns that Clauses name and in
	// columns generated from those.
	Alter
	// UnsupportedAlter means that the rows or the definition of Table may have changed in any way.
	UnsupportedAlter
	// Write is a change of rows that was logged as a statement.
	Write
	// Unknown is a statement that could not be parsed. Identifiers has every distinct token of it
	// that could be a name, unquoted.
	Unknown
)

// Clause is a part of an ALTER TABLE that a stored table version depends on.
type Clause struct {
	Kind          ClauseKind
	Name, NewName string
	IsFirst       bool
	After         string
	IsConditional bool // IF [NOT] EXISTS
	// Definition belongs to ChangeColumn. It is nil for RENAME COLUMN, for a generated column, and
	// for syntax that the parser does not know.
	Definition *ColumnDefinition
	Columns    []string // of AddPrimaryKey
	Parent     Name     // of AddForeignKey
}

// ClauseKind is the class of a Clause.
type ClauseKind int

const (
	// AddColumn adds the column Name.
	AddColumn ClauseKind = iota
	// DropColumn removes the column Name.
	DropColumn
	// ChangeColumn is MODIFY, CHANGE or RENAME COLUMN. NewName is always set.
	ChangeColumn
	// DropIndex removes the index Name.
	DropIndex
	// RenameIndex renames the index Name to NewName.
	RenameIndex
	// AddPrimaryKey adds a primary key on Columns, which makes them NOT NULL.
	AddPrimaryKey
	// AddForeignKey adds a foreign key to Parent that has a cascading action.
	AddForeignKey
	// DropForeignKey removes the foreign key Name.
	DropForeignKey
	// DropConstraint removes the foreign key, the unique key or the check Name.
	DropConstraint
	// SetDefaultCollation sets the table's default collation to Name, which is empty if the
	// statement does not determine it.
	SetDefaultCollation
)

// IsColumnClause reports whether the clause adds, drops or changes a column.
func (c Clause) IsColumnClause() bool {
	return c.Kind == AddColumn || c.Kind == DropColumn || c.Kind == ChangeColumn
}
