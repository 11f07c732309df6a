package schema

import (
	"regexp"
	"slices"
	"strings"
)

// Pattern matches table names: * matches any sequence of characters,
// and nothing else is special.
type Pattern struct {
	Database string `msgpack:"database"`
	Table    string `msgpack:"table"`
}

var systemDatabases = []string{"mysql", "sys", "information_schema", "performance_schema"}

// shadowTablePattern matches the working tables of online schema changes.
var shadowTablePattern = regexp.MustCompile(`(?is)^(?:` + strings.Join([]string{
	`_.+_(?:gho|ghc|ghk|del|new|old|chkpnt)`,              // gh-ost, pt-online-schema-change, Spirit
	`_.+_old_\d{8}_\d{6}|_spirit_(?:sentinel|checkpoint)`, // Spirit
	`lhmn_.+|lhma_\d{4}_.+`,                               // LHM
	`_vt_.+|_.+_\d{14}_vrepl`,                             // Vitess
	`#sql.*`,                                              // the server
}, "|") + `)$`)

// Match reports whether the table belongs to the pattern. A wildcard never
// matches a system database or the shadow table of an online schema change.
func (p Pattern) Match(database, table string, ignoreCase bool) bool {
	if !matchName(p.Database, database, ignoreCase) || !matchName(p.Table, table, ignoreCase) {
		return false
	}
	if hasWildcard(p.Database) && slices.Contains(systemDatabases, strings.ToLower(database)) {
		return false
	}
	return !hasWildcard(p.Table) || !shadowTablePattern.MatchString(table)
}

// HasWildcard reports whether the pattern has a wildcard.
func (p Pattern) HasWildcard() bool { return hasWildcard(p.Database) || hasWildcard(p.Table) }

// String returns database.table.
func (p Pattern) String() string { return p.Database + "." + p.Table }

func hasWildcard(pattern string) bool { return strings.Contains(pattern, "*") }

func matchName(pattern, name string, ignoreCase bool) bool {
	if ignoreCase {
		pattern = strings.ToLower(pattern)
		name = strings.ToLower(name)
	}
	literal, pattern, hasMore := strings.Cut(pattern, "*")
	if !hasMore {
		return literal == name
	}
	name, isFound := strings.CutPrefix(name, literal)
	for isFound {
		literal, pattern, hasMore = strings.Cut(pattern, "*")
		if !hasMore {
			return strings.HasSuffix(name, literal)
		}
		_, name, isFound = strings.Cut(name, literal)
	}
	return false
}
