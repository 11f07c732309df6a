package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// An unlisted column is one that the catalog omits, because the account has privileges only on other
// columns of its table. Table.Columns has a placeholder for each one that precedes a listed column.
// The number of those that follow is unknown, and the table map gives the sizes of all.

// FormatPlaceholder returns the name of the unlisted column at index. No real name ends with a space.
func FormatPlaceholder(index int) string { return fmt.Sprintf("column %d ", index+1) }

func isPlaceholder(column value.Column) bool { return strings.HasSuffix(column.Name, " ") }

// HasUnlistedColumns reports whether the catalog may have omitted columns of the table.
func (t Table) HasUnlistedColumns() bool { return t.RestrictedAccount != "" }

// CountListedColumns counts the columns that are not placeholders.
func (t Table) CountListedColumns() int {
	return len(slices.DeleteFunc(slices.Clone(t.Columns), isPlaceholder))
}

// ListReadableColumns lists the columns on which the account has SELECT.
func (t Table) ListReadableColumns() []value.Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c value.Column) bool { return isPlaceholder(c) || c.IsUnreadable })
}

// FormatColumnGrant returns the statement that lets account read columns of the table name.
func FormatColumnGrant(name ddl.Name, columns []string, account string) string {
	return fmt.Sprintf("GRANT SELECT (%s) ON %s TO %s", value.QuoteNames(columns), QuoteName(name), account)
}

// FormatUnlistedHint returns the end of a message about a missing column that may only be unlisted, or "".
func (t *Table) FormatUnlistedHint(column string) string {
	if !t.HasUnlistedColumns() {
		return ""
	}
	return "; if it exists, run " + FormatColumnGrant(t.Name, []string{column}, t.RestrictedAccount)
}

// omitUnlistedClauses returns clauses without those that provably neither change nor move a listed column.
func (t *Table) omitUnlistedClauses(clauses []ddl.Clause) []ddl.Clause {
	if !t.HasUnlistedColumns() {
		return clauses
	}
	hasPlaceholder := slices.ContainsFunc(t.Columns, isPlaceholder)
	return slices.DeleteFunc(slices.Clone(clauses), func(clause ddl.Clause) bool {
		switch {
		case !clause.IsColumnClause() || t.FindColumn(clause.Name) >= 0 || clause.IsFirst || clause.After != "":
			return false
		case clause.Kind == ddl.DropColumn:
			return !hasPlaceholder
		}
		return true
	})
}

// renumberPlaceholders makes the columns after an ALTER what the catalog lists. listedNames are the names before it.
func (t *Table) renumberPlaceholders(listedNames []string) {
	if !t.HasUnlistedColumns() {
		return
	}
	listedCount := 0
	for i, column := range t.Columns {
		if isPlaceholder(column) || !ContainsName(listedNames, column.Name) {
			t.Columns[i].Name = FormatPlaceholder(i)
		} else {
			listedCount = i + 1
		}
	}
	t.Columns = t.Columns[:listedCount]
}
