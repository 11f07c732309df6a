package ddl

import (
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// Parse returns, in order, the effects of a statement that the server executed. There are none if it
// changes no base table's rows or definition, and drops no view.
func Parse(query, defaultDatabase string, mode Mode) []SchemaChange {
	changes, isValid := parseQuery(query, defaultDatabase, mode)
	if mode.Charset != nil && !sqltoken.IsASCII(query) && utf8.ValidString(query) {
		// The server writes some statements itself, in UTF-8, and logs them under the client's character set.
		utf8Mode := mode
		utf8Mode.Charset = nil
		utf8Changes, isUTF8Valid := parseQuery(query, defaultDatabase, utf8Mode)
		if isUTF8Valid && slices.ContainsFunc(utf8Changes, mayBeServerGenerated) && !reflect.DeepEqual(changes, utf8Changes) {
			if !isValid {
				return utf8Changes
			}
			return mergeAlternatives(append(changes, utf8Changes...))
		}
	}
	if !isValid {
		return []SchemaChange{{Kind: Unknown, Identifiers: listIdentifiers(query, mode)}}
	}
	return changes
}

func mayBeServerGenerated(change SchemaChange) bool {
	return slices.Contains([]Kind{Create, Drop, Truncate, Write}, change.Kind)
}

// mergeAlternatives returns changes that cover every one of alternatives, whichever took place.
func mergeAlternatives(alternatives []SchemaChange) []SchemaChange {
	var merged []SchemaChange
	isListed := map[Name]bool{}
	for _, change := range alternatives {
		switch {
		case change.Kind == Write:
			merged = append(merged, change)
		case !isListed[change.Table]:
			isListed[change.Table] = true
			merged = append(merged, SchemaChange{Kind: UnsupportedAlter, Table: change.Table})
		}
	}
	return merged
}

func parseQuery(query, defaultDatabase string, mode Mode) (changes []SchemaChange, isValid bool) {
	p := newParser(query, defaultDatabase, mode)
	setsSQLMode := false
	for p.Accept("SET", "STATEMENT") {
		p.SkipTo("FOR", "SQL_MODE")
		setsSQLMode = setsSQLMode || p.Is("SQL_MODE")
		p.skipPast("FOR")
	}
	if setsSQLMode {
		// The event has the sql_mode that was set, not the one in which the text was parsed.
		if strings.ContainsAny(query, `"\`) {
			return nil, false
		}
		p.mode.HasNonstandardTypes = true
	}
	changes = p.parseStatement()
	return changes, p.isValid()
}

// nonTableObjects follow CREATE, ALTER or DROP in statements that change no base table. ALGORITHM,
// DEFINER and SQL start only views and stored programs.
var nonTableObjects = []string{
	"VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "AGGREGATE", "PACKAGE", "LIBRARY", "EVENT", "ALGORITHM",
	"DEFINER", "SQL", "JSON", "USER", "ROLE", "SERVER", "TABLESPACE", "UNDO", "LOGFILE", "RESOURCE",
	"INSTANCE", "SEQUENCE", "TEMPORARY", "PREPARE", "DATABASE", "SCHEMA",
}

func (p *parser) isAtNonTableObject() bool {
	return p.Is(nonTableObjects...) || p.IsAt("SPATIAL", "REFERENCE")
}

func (p *parser) parseStatement() []SchemaChange {
	switch {
	case p.Kind == sqltoken.End, p.isAtNonTableStatement():
		return nil
	case p.Is("INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "WITH", "SELECT", "DO", "CALL", "SET", "ANALYZE", "BEGIN", "("):
		return []SchemaChange{{Kind: Write, Write: parseWrite(*p)}}
	case p.Accept("CREATE"):
		return p.parseCreate()
	case p.Accept("ALTER"):
		return p.parseAlter()
	case p.Accept("DROP"):
		return p.parseDrop()
	case p.Accept("RENAME"):
		return p.parseRename()
	case p.Accept("TRUNCATE"):
		return p.parseTruncate()
	case p.Accept("REPAIR"):
		return p.parseRepair()
	}
	p.hasFailed = true
	return nil
}

func (p *parser) isAtNonTableStatement() bool {
	switch {
	case p.Is("BEGIN"):
		return !p.IsAt("BEGIN", "NOT")
	case p.Is("ANALYZE"): // MariaDB's ANALYZE UPDATE … executes the update
		return p.IsAt("ANALYZE", "TABLE") || p.IsAt("ANALYZE", "TABLES")
	case p.Is("SET"):
		return p.IsAt("SET", "PASSWORD") || p.IsAt("SET", "DEFAULT", "ROLE")
	}
	return p.Is("COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "XA", "GRANT", "REVOKE", "FLUSH", "OPTIMIZE", "INSTALL", "UNINSTALL") ||
		p.IsAt("START", "TRANSACTION") || p.IsAt("RENAME", "USER") || p.IsAt("REPAIR", "VIEW")
}

func (p *parser) parseCreate() []SchemaChange {
	isReplace := p.Accept("OR", "REPLACE")
	switch {
	case isReplace && p.AcceptAny("DATABASE", "SCHEMA"):
		return []SchemaChange{{Kind: DropDatabase, Table: Name{Database: p.parseIdentifier()}}}
	case isReplace && p.Accept("SEQUENCE"): // it replaces a table of that name
		return []SchemaChange{{Kind: Drop, Table: p.parseTableName()}}
	case p.Accept("TEMPORARY", "TABLE"):
		return parseCreateTableQuery(*p)
	case p.isAtNonTableObject():
		return nil
	case p.Accept("TABLE"):
		return p.parseCreateTable(isReplace)
	}
	p.AcceptAny("ONLINE", "OFFLINE")
	p.AcceptAny("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
	p.expect("INDEX")
	p.acceptIfNotExists()
	name := p.parseIdentifier()
	if isReplace {
		return p.parseIndexTable(Clause{Kind: DropIndex, Name: name, IsConditional: true})
	}
	return p.parseIndexTable()
}

func (p *parser) parseCreateTable(isReplace bool) []SchemaChange {
	isConditional := p.acceptIfNotExists()
	created := SchemaChange{Kind: Create, Table: p.parseTableName()}
	changes := parseCreateTableQuery(*p)
	isParenthesized := p.Accept("(", "LIKE")
	if isParenthesized || p.Accept("LIKE") {
		template := p.parseTableName()
		if !isConditional && !isReplace {
			created.Kind = CreateLike
			created.Other = template
		}
		if isParenthesized {
			p.expect(")")
		}
	} else {
		p.skipToEnd()
	}
	p.expectEnd()
	if isReplace {
		changes = append(changes, SchemaChange{Kind: Drop, Table: created.Table})
	}
	return append(changes, created)
}

// parseIndexTable reads the rest of CREATE INDEX or DROP INDEX, which is an ALTER with clauses.
func (p *parser) parseIndexTable(clauses ...Clause) []SchemaChange {
	p.skipPast("ON")
	table := p.parseTableName()
	p.skipToEnd()
	p.expectEnd()
	return []SchemaChange{{Kind: Alter, Table: table, Clauses: clauses, Mode: p.mode}}
}

func (p *parser) parseDrop() []SchemaChange {
	switch {
	case p.AcceptAny("DATABASE", "SCHEMA"):
		p.acceptIfExists()
		change := SchemaChange{Kind: DropDatabase, Table: Name{Database: p.parseIdentifier()}}
		p.expectEnd()
		return []SchemaChange{change}
	case p.Accept("VIEW"):
		p.acceptIfExists()
		return p.parseTableList(DropView)
	case p.isAtNonTableObject():
		return nil
	case p.AcceptAny("TABLE", "TABLES"):
		p.acceptIfExists()
		changes := p.parseTableList(Drop)
		p.skipLockTimeout()
		p.AcceptAny("RESTRICT", "CASCADE")
		p.expectEnd()
		return changes
	}
	p.AcceptAny("ONLINE", "OFFLINE")
	p.expect("INDEX")
	return p.parseIndexTable(p.parseDropClause(DropIndex))
}

// parseTableList returns one change of the given kind for each table in a list.
func (p *parser) parseTableList(kind Kind) []SchemaChange {
	return parseList(p, func() SchemaChange { return SchemaChange{Kind: kind, Table: p.parseTableName()} })
}

func (p *parser) parseRename() []SchemaChange {
	p.expectAny("TABLE", "TABLES")
	isConditional := p.acceptIfExists()
	renames := parseList(p, func() []SchemaChange {
		oldName := p.parseTableName()
		p.skipLockTimeout()
		p.expect("TO")
		return buildRename(oldName, p.parseTableName(), isConditional)
	})
	p.expectEnd()
	return slices.Concat(renames...)
}

// buildRename returns a Rename only if it certainly took place: under IF EXISTS the server logs the
// statement either way.
func buildRename(oldName, newName Name, isConditional bool) []SchemaChange {
	switch {
	case oldName == newName:
		return nil
	case isConditional:
		return []SchemaChange{{Kind: UnsupportedAlter, Table: oldName}, {Kind: Create, Table: newName}}
	}
	return []SchemaChange{{Kind: Rename, Table: oldName, Other: newName}}
}

func (p *parser) parseTruncate() []SchemaChange {
	p.Accept("TABLE")
	change := SchemaChange{Kind: Truncate, Table: p.parseTableName()}
	p.skipLockTimeout()
	p.AcceptAny("DROP", "REUSE")
	p.Accept("STORAGE")
	p.expectEnd()
	return []SchemaChange{change}
}

func (p *parser) parseRepair() []SchemaChange {
	p.expectAny("TABLE", "TABLES")
	changes := p.parseTableList(UnsupportedAlter)
	p.skipToEnd()
	p.expectEnd()
	return changes
}

// listIdentifiers returns the distinct tokens of query that could name a table.
func listIdentifiers(query string, mode Mode) []string {
	var identifiers []string
	isListed := map[string]bool{}
	addIdentifier := func(identifier string) {
		if !isListed[identifier] {
			isListed[identifier] = true
			identifiers = append(identifiers, strings.Clone(identifier))
		}
	}
	s := sqltoken.NewScanner(query, mode.getScannerOptions())
	for ; s.Kind != sqltoken.End; s.ReadToken() {
		if s.IsName() || query[s.Offset] == '"' {
			addIdentifier(s.Text)
		}
	}
	// The text after an unclosed quote or comment has no tokens, but may contain names.
	isSeparator := func(c rune) bool {
		return c < utf8.RuneSelf && c != '_' && c != '$' && !unicode.In(c, unicode.L, unicode.N)
	}
	for identifier := range strings.FieldsFuncSeq(mode.Charset.ConvertToUTF8(query[s.Offset:]), isSeparator) {
		addIdentifier(identifier)
	}
	return identifiers
}
