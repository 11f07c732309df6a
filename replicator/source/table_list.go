package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
)

// MaxMatchedTables is the maximum number of tables that one pattern may match.
const MaxMatchedTables = 5000

// NormalizeCase returns name in the letter case in which the server compares it.
func (s Server) NormalizeCase(name ddl.Name) ddl.Name {
	if s.IsCaseInsensitive {
		return ddl.Name{Database: strings.ToLower(name.Database), Table: strings.ToLower(name.Table)}
	}
	return name
}

// Matches reports whether pattern matches the table name on this server.
func (s Server) Matches(pattern schema.Pattern, name ddl.Name) bool {
	return pattern.Match(name.Database, name.Table, s.IsCaseInsensitive)
}

// getTableName returns the table that a pattern without a wildcard names.
func (s Server) getTableName(pattern schema.Pattern) ddl.Name {
	return s.NormalizeCase(ddl.Name{Database: pattern.Database, Table: pattern.Table})
}

// ListTables returns the tables that a wildcard pattern matches, or a TableError if the account's
// privileges may hide one. For a pattern without a wildcard it returns that name.
func (c *Conn) ListTables(pattern schema.Pattern) ([]ddl.Name, error) {
	if !pattern.HasWildcard() {
		return []ddl.Name{c.Server.getTableName(pattern)}, nil
	}
	if err := c.CheckWildcardPrivileges(pattern); err != nil {
		return nil, err
	}
	names, err := c.listBaseTables(pattern.Database)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name ddl.Name) bool { return !c.Server.Matches(pattern, name) })
	if len(names) > MaxMatchedTables {
		return nil, TableError{fmt.Errorf("%s matches %d tables, and the limit is %d; narrow the pattern", pattern, len(names), MaxMatchedTables)}
	}
	return names, nil
}

// listBaseTables returns the visible tables of database, or of all databases if it has a wildcard.
func (c *Conn) listBaseTables(database string) ([]ddl.Name, error) {
	statement := "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')"
	if !strings.Contains(database, "*") {
		statement += " AND TABLE_SCHEMA = " + quoteNameAsString(c.Server.NormalizeCase(ddl.Name{Database: database}).Database)
	}
	rows, err := c.QueryRows(statement)
	if err != nil {
		return nil, err
	}
	names := make([]ddl.Name, len(rows))
	for i, row := range rows {
		names[i] = c.Server.NormalizeCase(ddl.Name{Database: row[0], Table: row[1]})
	}
	slices.SortFunc(names, func(a, b ddl.Name) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Table, b.Table))
	})
	return names, nil
}

// quoteNameAsString is QuoteString in the character set of identifiers, with which older servers
// look up one table in information_schema instead of opening all of them.
func quoteNameAsString(name string) string {
	return strings.Replace(QuoteString(name), "_utf8mb4", "_utf8", 1)
}

// buildTableCondition returns the WHERE clause that selects one table in information_schema.
func buildTableCondition(name ddl.Name) string {
	return " WHERE TABLE_SCHEMA = " + quoteNameAsString(name.Database) + " AND TABLE_NAME = " + quoteNameAsString(name.Table)
}
