package source

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
)

// TableError is a problem with one table, which leaves the connection usable.
type TableError struct{ error }

func (e TableError) Unwrap() error { return e.error }

// NewTableError marks err as a TableError.
func NewTableError(err error) error { return TableError{err} }

// IsTableError reports whether err is a TableError.
func IsTableError(err error) bool { return errors.As(err, new(TableError)) }

type missingTableError struct {
	name  ddl.Name
	hint  string
	cause error
}

func (e missingTableError) Error() string {
	return "table " + schema.FormatName(e.name) + " does not exist" + e.hint
}

func (e missingTableError) Unwrap() error { return e.cause }

func isTableMissing(err error) bool {
	return IsServerError(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR)
}

// wrapTableError converts err to a TableError if it means that the table name is missing or unreadable.
func (c *Conn) wrapTableError(name ddl.Name, err error) error {
	switch {
	case isTableMissing(err):
		return TableError{missingTableError{name: name, hint: c.suggestTable(name), cause: err}}
	case isAccessDenied(err):
		return TableError{fmt.Errorf("%s does not exist or may not be read%s; if it exists, run GRANT SELECT ON %s TO %s",
			schema.FormatName(name), c.suggestTable(name), schema.QuoteName(name), c.GetAccount())}
	}
	return err
}

// suggestTable returns a hint with the existing table that is most similar to name, or "".
func (c *Conn) suggestTable(name ddl.Name) string {
	tables, _ := c.listBaseTables(name.Database)
	if len(tables) == 0 {
		tables, _ = c.listBaseTables("*")
	}
	if slices.Contains(tables, name) {
		return ""
	}
	candidates := make([]string, len(tables))
	for i, table := range tables {
		candidates[i] = schema.FormatName(table)
	}
	return suggest.FormatHint(schema.FormatName(name), candidates)
}
