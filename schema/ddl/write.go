package ddl

import (
	"slices"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// maxReferenceCount bounds the distinct tables, and the distinct calls, that are listed for a statement.
const maxReferenceCount = 256

// StatementWrite lists everything through which a statement can change rows.
type StatementWrite struct {
	// Targets are the tables that it may write directly. Their triggers can write other tables.
	Targets []Name
	// Sources are the tables that it reads. One that is a view can call stored functions.
	Sources []Name
	// Calls are the unqualified, unquoted words before a parenthesis, each of which is either built
	// in or a stored function.
	Calls []Call
	// MayWriteAnyTable is set if it calls a stored function, or if the lists may be incomplete.
	MayWriteAnyTable bool
}

// Call is a word that is followed by an opening parenthesis.
type Call struct {
	// Name is ASCII.
	Name string
	// HasSpace is set if the parenthesis is not adjacent, which makes NOW () a stored function.
	HasSpace bool
}

// TableType is the class of the object that a table name in a statement refers to.
type TableType int

const (
	// InvisibleTable does not exist, is temporary, or may not be read by the daemon's account.
	InvisibleTable TableType = iota
	// BaseTable stores its own rows.
	BaseTable
	// IndirectTable is a view or a MERGE table, through which a statement reaches other objects.
	IndirectTable
)

// parseWrite reads a statement that changes rows. It takes a copy of the parser, because a syntax
// that it does not know makes the result less precise but not invalid.
func parseWrite(p parser) StatementWrite {
	var write StatementWrite
	switch {
	case p.AcceptAny("INSERT", "REPLACE"):
		p.AcceptAny("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY")
		p.Accept("IGNORE")
		p.Accept("INTO")
		write.Targets = []Name{p.parseTableName()}
		p.Accept("VALUE")
	case p.Accept("LOAD"):
		p.skipPast("INTO")
		p.expect("TABLE")
		write.Targets = []Name{p.parseTableName()}
	case p.Is("UPDATE", "DELETE"):
		// The join conditions among the targets can call functions, so p stays before them.
		lookahead := p
		write.Targets = lookahead.parseJoinedTargets()
		p.hasFailed = lookahead.hasFailed
	default:
		p.hasFailed = true
	}
	if !p.isValid() {
		return StatementWrite{MayWriteAnyTable: true}
	}
	p.collectReferences(&write)
	return write
}

// parseCreateTableQuery returns the Write for the query of CREATE TABLE … SELECT, which can call
// stored functions. The server omits the query if it logs the rows.
func parseCreateTableQuery(p parser) []SchemaChange {
	// The VALUES of a partition is followed by IN or LESS.
	for p.Kind != sqltoken.End && !p.Is("SELECT", "TABLE") && !p.IsAt("VALUES", "ROW") && !p.IsAt("VALUES", "(") {
		p.ReadToken()
	}
	if p.Kind == sqltoken.End {
		return nil
	}
	change := SchemaChange{Kind: Write}
	p.collectReferences(&change.Write)
	return []SchemaChange{change}
}

// parseJoinedTargets returns every table that an UPDATE or a DELETE joins. A derived table or a
// join in parentheses makes it fail.
func (p *parser) parseJoinedTargets() []Name {
	if p.Accept("UPDATE") {
		p.Accept("LOW_PRIORITY")
		p.Accept("IGNORE")
	} else {
		p.skipPast("FROM")
		// In DELETE FROM a, b USING …, a and b may be aliases.
		lookahead := *p
		lookahead.SkipTo("USING", "JOIN", "STRAIGHT_JOIN", "WHERE")
		if lookahead.Accept("USING") {
			*p = lookahead
		}
	}
	tables := []Name{p.parseTableName()}
	for !p.isAtEnd() && !p.Is("SET", "WHERE", "ORDER", "LIMIT") {
		if p.AcceptAny(",", "JOIN", "STRAIGHT_JOIN") {
			tables = append(tables, p.parseTableName())
			continue
		}
		p.AcceptAny("FOR", ".") // in USE INDEX FOR ORDER BY and in t.order, the keyword ends nothing
		p.Skip()
	}
	return tables
}

// queryLevel is the state of collectReferences inside one pair of parentheses.
type queryLevel struct {
	hasSelect      bool // FROM starts a list of tables, unlike in TRIM(a FROM b)
	isInFromClause bool
	isAtTable      bool
}

// collectReferences adds the tables and the calls in the rest of the statement to write.
func (p *parser) collectReferences(write *StatementWrite) {
	levels := []queryLevel{{}}
	var previous sqltoken.Token
	for p.Kind != sqltoken.End && !write.MayWriteAnyTable {
		level := &levels[len(levels)-1]
		token := p.Token
		isAtTable := level.isAtTable && !p.Is("SELECT", "WITH", "TABLE", "VALUES", "DUAL")
		level.isAtTable = false
		switch {
		case p.Accept("("):
			levels = append(levels, queryLevel{isInFromClause: isAtTable, isAtTable: isAtTable})
		case p.Accept(")"):
			levels = levels[:max(1, len(levels)-1)]
		case isAtTable:
			write.Sources = appendDistinct(write.Sources, p.parseTableName())
		default:
			p.ReadToken()
			if !previous.Is(".") && (!previous.Is("FOR") || !token.Is("JOIN", "ORDER", "GROUP")) {
				level.applyToken(token)
			}
			if token.IsName() && p.Is("(") {
				hasSpace := token.Offset+len(token.Text) != p.Offset && !p.mode.IgnoreSpace
				write.addCall(previous, token, hasSpace)
			}
		}
		previous = token
		if !p.isValid() || max(len(write.Sources), len(write.Calls)) > maxReferenceCount {
			write.MayWriteAnyTable = true
		}
	}
}

func (l *queryLevel) applyToken(token sqltoken.Token) {
	switch {
	case token.Is("SELECT"):
		*l = queryLevel{hasSelect: true}
	case token.Is("FROM") && l.hasSelect:
		l.isInFromClause = true
		l.isAtTable = true
	case token.Is("TABLE"), token.Is(",", "JOIN", "STRAIGHT_JOIN") && l.isInFromClause:
		l.isAtTable = true
	case token.Is("WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UPDATE"):
		l.isInFromClause = false
	}
}

// addCall records name, which follows the token previous and precedes a parenthesis.
func (w *StatementWrite) addCall(previous, name sqltoken.Token, hasSpace bool) {
	switch {
	case previous.Is(")", "AS"):
		// No expression starts here: this is VALUE (…), OVER (…), AS DATETIME(6) or similar.
	case previous.Is("."), name.Kind == sqltoken.Name, !sqltoken.IsASCII(name.Text):
		w.MayWriteAnyTable = true
	default:
		w.Calls = appendDistinct(w.Calls, Call{Name: name.Text, HasSpace: hasSpace})
	}
}

func appendDistinct[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
