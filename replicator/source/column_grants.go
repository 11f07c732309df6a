package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

var actionByRule = map[string]ddl.Action{"CASCADE": ddl.Cascade, "SET NULL": ddl.SetNull, "SET DEFAULT": ddl.SetNull}

// readRestrictedDefinition replaces SHOW CREATE TABLE, which denial has refused, for an account that
// has privileges on single columns. It returns a TableError unless information_schema proves the same facts.
func (c *Conn) readRestrictedDefinition(name ddl.Name, denial error) (ddl.Definition, error) {
	// Like SHOW CREATE TABLE, this waits for DDL that is logged but not yet committed.
	_, err := c.Query("SELECT 1 FROM " + schema.QuoteName(name) + " LIMIT 0")
	if isAccessDenied(err) {
		return ddl.Definition{}, c.wrapTableError(name, denial)
	} else if err != nil {
		return ddl.Definition{}, c.wrapTableError(name, err)
	}
	tables, err := c.QueryRows("SELECT TABLE_TYPE, TABLE_COLLATION FROM information_schema.TABLES" + buildTableCondition(name))
	switch {
	case err != nil:
		return ddl.Definition{}, err
	case len(tables) == 0:
		return ddl.Definition{}, c.wrapTableError(name, denial)
	case tables[0][0] == "VIEW":
		return ddl.Definition{}, newViewError(name)
	case c.Server.IsMariaDB:
		return ddl.Definition{}, c.newReferencesError(name, "MariaDB hides its foreign keys, whose actions are not in the binlog")
	}
	definition := ddl.Definition{DefaultCollation: tables[0][1]}
	columns, err := c.QueryRows("SELECT COLUMN_NAME, EXTRA FROM information_schema.COLUMNS" + buildTableCondition(name))
	if err != nil {
		return ddl.Definition{}, err
	}
	var listedNames []string
	for _, column := range columns {
		listedNames = append(listedNames, column[0])
		if strings.Contains(column[1], "VIRTUAL GENERATED") {
			return ddl.Definition{}, c.newReferencesError(name, "the server hides the inputs of its virtual column "+column[0])
		}
		if strings.Contains(column[1], "auto_increment") {
			definition.AutoIncrementColumn = column[0]
		}
	}
	definition.ForeignKeys, err = c.readForeignKeys(name, listedNames)
	return definition, err
}

// readForeignKeys returns the foreign keys of the table name that lie within listedNames. Any other that has an action is a TableError.
func (c *Conn) readForeignKeys(name ddl.Name, listedNames []string) ([]ddl.ForeignKey, error) {
	constraints, err := c.QueryRows("SELECT CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE, UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME, UNIQUE_CONSTRAINT_NAME " +
		"FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = " + quoteNameAsString(name.Database) +
		" AND TABLE_NAME = " + quoteNameAsString(name.Table) + " ORDER BY CONSTRAINT_NAME")
	if err != nil {
		return nil, err
	}
	var keys []ddl.ForeignKey
	for _, row := range constraints {
		key := ddl.ForeignKey{Name: row[0], OnDelete: actionByRule[row[1]], OnUpdate: actionByRule[row[2]], Parent: ddl.Name{Database: row[3], Table: row[4]}}
		parts, err := c.QueryRows("SELECT COLUMN_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE" + buildTableCondition(name) +
			" AND REFERENCED_COLUMN_NAME IS NOT NULL AND CONSTRAINT_NAME = " + quoteNameAsString(key.Name) + " ORDER BY ORDINAL_POSITION")
		if err != nil {
			return nil, err
		}
		for _, part := range parts {
			if schema.ContainsName(listedNames, part[0]) {
				key.Columns = append(key.Columns, part[0])
				key.ParentColumns = append(key.ParentColumns, part[1])
			}
		}
		// The server omits the parts on unlisted columns, so only the parent's index proves that none is missing.
		parentParts, err := c.QueryRows("SELECT 1 FROM information_schema.STATISTICS" + buildTableCondition(key.Parent) + " AND INDEX_NAME = " + quoteNameAsString(row[5]))
		switch {
		case err != nil:
			return nil, err
		case len(parentParts) > 0 && len(parentParts) == len(key.Columns):
			keys = append(keys, key)
		case key.HasAction():
			return nil, c.newReferencesError(name, "the server hides the columns of its foreign key "+key.Name+", whose actions are not in the binlog")
		}
	}
	return keys, nil
}

// newReferencesError names the privilege that shows a table's definition and none of its rows.
func (c *Conn) newReferencesError(name ddl.Name, cause string) error {
	return TableError{fmt.Errorf("the account has privileges only on columns of %s, and %s; run GRANT REFERENCES ON %s TO %s",
		schema.FormatName(name), cause, schema.QuoteName(name), c.GetAccount())}
}

// omitUnlistedKeys removes the unique keys that have an unlisted column. It returns a TableError if that leaves table with no key.
func omitUnlistedKeys(table *schema.Table) error {
	listedNames := table.ListColumnNames()
	isUnlisted := func(key schema.UniqueKey) bool { return !key.IsWithin(listedNames) }
	keys := table.UniqueKeys
	table.UniqueKeys = slices.DeleteFunc(slices.Clone(keys), isUnlisted)
	table.NullableUniqueKeys = slices.DeleteFunc(table.NullableUniqueKeys, isUnlisted)
	if len(keys) > 0 && len(table.UniqueKeys) == 0 {
		return TableError{fmt.Errorf("the account may not read the key of %s; run %s",
			schema.FormatName(table.Name), schema.FormatColumnGrant(table.Name, keys[0].Columns, table.RestrictedAccount))}
	}
	return nil
}

// confirmUnreadableColumns clears IsUnreadable in table if the account may read it whole after all,
// since information_schema omits some privileges that come from roles.
func (c *Conn) confirmUnreadableColumns(table *schema.Table) error {
	if !slices.ContainsFunc(table.Columns, func(column value.Column) bool { return column.IsUnreadable }) {
		return nil
	}
	_, err := c.Query("SELECT * FROM " + schema.QuoteName(table.Name) + " LIMIT 0")
	if isAccessDenied(err) || IsServerError(err, mysql.ER_COLUMNACCESS_DENIED_ERROR) {
		return nil
	}
	for i := range table.Columns {
		table.Columns[i].IsUnreadable = false
	}
	return err
}

// checkColumnGrants returns a TableError if the account may not read a column that the projected table needs.
func (c *Conn) checkColumnGrants(table *schema.Table) error {
	var names []string
	for _, column := range table.Columns {
		if column.IsUnreadable {
			names = append(names, column.Name)
		}
	}
	if names == nil {
		return nil
	}
	return TableError{fmt.Errorf("the account may not read the columns %s of %s; run %s",
		strings.Join(names, ", "), schema.FormatName(table.Name), schema.FormatColumnGrant(table.Name, names, c.GetAccount()))}
}
