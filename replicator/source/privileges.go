package source

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

// probeName is the name of a table, or a part of the name of a database, that is expected not to exist.
const probeName = "replicatord_probe"

// partialRevokePattern matches a line of SHOW GRANTS that excludes a database from a global privilege.
var partialRevokePattern = regexp.MustCompile("(?s)^REVOKE [^`]* ON `((?:[^`]|``)+)`\\.\\* FROM ")

// GetAccount returns the connection's account, quoted for a GRANT.
func (c *Conn) GetAccount() string {
	row, err := c.QueryRow("SELECT CURRENT_USER()")
	if err != nil {
		return "the daemon's account"
	}
	separator := max(0, strings.LastIndex(row[0], "@"))
	return value.QuoteName(row[0][:separator]) + "@" + value.QuoteName(strings.TrimPrefix(row[0][separator:], "@"))
}

// CheckWildcardPrivileges returns a TableError unless the account may read every table that pattern
// can match. The server omits other tables from its lists, so only a grant on whole databases
// proves that a list is complete.
func (c *Conn) CheckWildcardPrivileges(pattern schema.Pattern) error {
	if !pattern.HasWildcard() {
		return nil
	}
	databases := []string{pattern.Database}
	if strings.Contains(pattern.Database, "*") {
		if err := c.checkDatabasePatternPrivilege(pattern); err != nil {
			return err
		}
		var err error
		databases, err = c.listMatchingDatabases(pattern)
		if err != nil {
			return err
		}
	}
	for _, database := range databases {
		isReadable, err := c.isDatabaseReadable(database)
		if err != nil {
			return err
		}
		if !isReadable {
			return c.newWildcardPrivilegeError(pattern, value.QuoteName(database))
		}
	}
	return nil
}

// checkDatabasePatternPrivilege checks the databases that the account cannot list, with the shortest
// name that pattern matches and with an arbitrary one.
func (c *Conn) checkDatabasePatternPrivilege(pattern schema.Pattern) error {
	for _, substitute := range []string{"", probeName} {
		isReadable, err := c.isDatabaseReadable(strings.ReplaceAll(pattern.Database, "*", substitute))
		if err != nil {
			return err
		}
		if isReadable {
			continue
		}
		variables, err := c.QueryVariables("SHOW GLOBAL VARIABLES LIKE 'partial_revokes'")
		if err != nil {
			return err
		}
		// With partial_revokes, a GRANT has no wildcards in database names.
		if pattern.Database == "*" || variables["partial_revokes"] == "ON" {
			return c.newWildcardPrivilegeError(pattern, "*")
		}
		return c.newWildcardPrivilegeError(pattern, value.QuoteName(strings.ReplaceAll(escapeLikePattern(pattern.Database), "*", "%")))
	}
	return nil
}

// listMatchingDatabases returns the databases for which a grant or a partial revoke may override the
// account's privilege on pattern.
func (c *Conn) listMatchingDatabases(pattern schema.Pattern) ([]string, error) {
	rows, err := c.QueryRows("SHOW DATABASES")
	if err != nil && !IsServerError(err, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR) { // skip_show_database
		return nil, err
	}
	if !c.Server.IsMariaDB {
		grants, err := c.QueryRows("SHOW GRANTS")
		if err != nil {
			return nil, err
		}
		for _, grant := range grants {
			if match := partialRevokePattern.FindStringSubmatch(grant[0]); match != nil {
				rows = append(rows, []string{strings.ReplaceAll(match[1], "``", "`")})
			}
		}
	}
	var databases []string
	for _, row := range rows {
		if (schema.Pattern{Database: pattern.Database}).Match(row[0], "", c.Server.IsCaseInsensitive) {
			databases = append(databases, row[0])
		}
	}
	return databases, nil
}

// isDatabaseReadable reports whether the account has SELECT on all tables of database. The server
// checks privileges before existence, and so applies roles and wildcard grants itself.
func (c *Conn) isDatabaseReadable(database string) (bool, error) {
	_, err := c.Query("SELECT 1 FROM " + value.QuoteName(database) + "." + probeName + " LIMIT 0")
	if err != nil && !IsServerError(err) {
		return false, err
	}
	return !isAccessDenied(err), nil
}

func (c *Conn) newWildcardPrivilegeError(pattern schema.Pattern, quotedDatabase string) error {
	return TableError{fmt.Errorf("%s may match tables that the account can neither list nor read; run GRANT SELECT ON %s.* TO %s",
		pattern, quotedDatabase, c.GetAccount())}
}

func isAccessDenied(err error) bool {
	return IsServerError(err, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR)
}

func escapeLikePattern(text string) string {
	return strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`).Replace(text)
}
