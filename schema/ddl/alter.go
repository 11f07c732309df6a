package ddl

import (
	"cmp"
	"slices"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// alterParser reads the clauses of one ALTER TABLE. Its methods that return a bool report whether
// the clause is supported: whether it changes no value outside the columns that it names.
type alterParser struct {
	*parser
	clauses           []Clause
	otherTableChanges []SchemaChange // of an EXCHANGE or CONVERT
	newName           *Name
	defaults          charsetOptions
}

func (p *parser) parseAlter() []SchemaChange {
	if p.isAtNonTableObject() {
		return nil
	}
	isSupported := true
	for p.Is("ONLINE", "OFFLINE", "IGNORE") {
		// IGNORE deletes the rows that violate a new constraint.
		isSupported = isSupported && !p.Is("IGNORE")
		p.ReadToken()
	}
	p.expect("TABLE")
	isConditional := p.acceptIfExists()
	table := p.parseTableName()
	p.skipLockTimeout()

	a := alterParser{parser: p}
	for !p.isAtEnd() {
		if !a.parseClause() {
			isSupported = false
			p.SkipTo(",", ";")
		}
		p.Accept(",")
	}
	p.expectEnd()
	if a.defaults != (charsetOptions{}) {
		a.clauses = append(a.clauses, Clause{Kind: SetDefaultCollation, Name: a.defaults.resolveCollation(p.mode)})
	}

	change := SchemaChange{Kind: UnsupportedAlter, Table: table}
	if isSupported {
		change = SchemaChange{Kind: Alter, Table: table, Clauses: a.clauses, Mode: p.mode}
	}
	changes := append([]SchemaChange{change}, a.otherTableChanges...)
	if a.newName != nil {
		changes = append(changes, buildRename(table, *a.newName, isConditional)...)
	}
	return changes
}

func (a *alterParser) parseClause() bool {
	isPartitionClause, isSupported := a.parsePartitionClause()
	switch {
	case isPartitionClause:
		return isSupported
	case a.Accept("ADD"):
		return a.parseAddClause() && a.isAtClauseEnd()
	case a.Accept("DROP"):
		a.parseDropTarget()
		return a.isAtClauseEnd()
	case a.Is("MODIFY", "CHANGE"):
		return a.parseChangeClause() && a.isAtClauseEnd()
	case a.Accept("RENAME"):
		a.parseRenameClause()
		return a.isAtClauseEnd()
	case a.Accept("ALTER"):
		return a.parseAttributeChange()
	case a.Accept("ORDER", "BY"):
		parseList(a.parser, func() bool {
			a.ReadToken()
			return a.AcceptAny("ASC", "DESC")
		})
		return a.isAtClauseEnd()
	case a.Accept("FORCE"), a.Accept("DISABLE", "KEYS"), a.Accept("ENABLE", "KEYS"),
		a.Accept("WITH", "VALIDATION"), a.Accept("WITHOUT", "VALIDATION"):
		return true
	}
	return a.parseTableOption()
}

// isAtClauseEnd allows for partitioning, which follows the last clause with no comma.
func (p *parser) isAtClauseEnd() bool {
	return p.isAtEnd() || p.Is(",", ")", "PARTITION") || p.IsAt("REMOVE", "PARTITIONING")
}

func (p *parser) skipClause() {
	for !p.isAtClauseEnd() {
		p.Skip()
	}
}

func (a *alterParser) parseAddClause() bool {
	hasColumnKeyword := a.Accept("COLUMN")
	isConditional := a.acceptIfNotExists()
	if !a.Accept("(") {
		if hasColumnKeyword {
			return a.parseAddedColumn(isConditional)
		}
		return a.parseAddedElement(isConditional)
	}
	areSupported := parseList(a.parser, func() bool {
		isSupported := a.parseAddedElement(isConditional)
		a.SkipTo(",", ")")
		return isSupported
	})
	return a.Accept(")") && !slices.Contains(areSupported, false)
}

// parseAddedElement reads a column, an index or a constraint.
func (a *alterParser) parseAddedElement(isConditional bool) bool {
	isConstraint := a.Accept("CONSTRAINT")
	if isConstraint {
		a.acceptIfNotExists()
		if !a.Is("PRIMARY", "FOREIGN", "UNIQUE", "CHECK") {
			a.ReadToken()
		}
	}
	switch {
	case a.Accept("PRIMARY", "KEY"):
		a.parsePrimaryKey()
	case a.Accept("FOREIGN", "KEY"):
		a.SkipTo("REFERENCES")
		a.parseAddedReference()
	case a.Is("INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "CHECK"), a.IsAt("VECTOR", "INDEX"), a.IsAt("VECTOR", "KEY"):
	case isConstraint, a.IsAt("SYSTEM", "VERSIONING"), a.IsAt("PERIOD", "FOR"), a.IsAt("PERIOD", "IF"):
		return false
	default:
		return a.parseAddedColumn(isConditional)
	}
	a.skipClause()
	return true
}

func (a *alterParser) parsePrimaryKey() {
	a.SkipTo("(")
	a.expect("(")
	columns := parseList(a.parser, func() string {
		column := a.parseIdentifier()
		a.SkipTo(",", ")")
		return column
	})
	a.expect(")")
	a.clauses = append(a.clauses, Clause{Kind: AddPrimaryKey, Columns: columns})
}

func (a *alterParser) parseAddedReference() {
	key := a.parseReference()
	if key.HasAction() {
		a.clauses = append(a.clauses, Clause{Kind: AddForeignKey, Parent: key.Parent})
	}
}

func (a *alterParser) parseAddedColumn(isConditional bool) bool {
	if !a.IsName() {
		return false
	}
	return a.parseColumn(Clause{Kind: AddColumn, Name: a.parseIdentifier(), IsConditional: isConditional})
}

func (a *alterParser) parseChangeClause() bool {
	hasNewName := a.Is("CHANGE")
	a.ReadToken()
	a.Accept("COLUMN")
	clause := Clause{Kind: ChangeColumn, IsConditional: a.acceptIfExists()}
	if !a.IsName() {
		return false
	}
	clause.Name = a.parseIdentifier()
	clause.NewName = clause.Name
	if hasNewName {
		if !a.IsName() {
			return false
		}
		clause.NewName = a.parseIdentifier()
	}
	clause.Definition = parseColumnDefinition(*a.parser, clause.NewName)
	return a.parseColumn(clause)
}

// parseColumn skips a column's definition, reads its position, and appends clause.
func (a *alterParser) parseColumn(clause Clause) bool {
	if a.Kind != sqltoken.Word { // not a type
		return false
	}
	for !a.isAtColumnEnd() {
		switch {
		case a.Is("VERSIONING", "ROW"):
			return false
		case a.Accept("UNIQUE"):
			a.Accept("KEY")
		case a.Accept("KEY"):
			a.clauses = append(a.clauses, Clause{Kind: AddPrimaryKey, Columns: []string{cmp.Or(clause.NewName, clause.Name)}})
		case a.Is("REFERENCES"): // MySQL ignores it before 9.0
			a.parseAddedReference()
		case a.AcceptAny("DEFAULT", "FOR", "."): // what follows may be a column or a sequence named first
			for a.Is("-", "+") {
				a.ReadToken()
			}
			a.Skip()
		default:
			a.Skip()
		}
	}
	clause.IsFirst = a.Accept("FIRST")
	if !clause.IsFirst && a.Accept("AFTER") {
		clause.After = a.parseIdentifier()
	}
	a.clauses = append(a.clauses, clause)
	return true
}

func (p *parser) isAtColumnEnd() bool { return p.isAtClauseEnd() || p.Is("FIRST", "AFTER") }

func (a *alterParser) parseDropTarget() {
	switch {
	case a.Accept("CHECK"):
		a.parseIdentifier()
	case a.Accept("PRIMARY", "KEY"):
		a.clauses = append(a.clauses, Clause{Kind: DropIndex, Name: "PRIMARY"})
	case a.Accept("FOREIGN", "KEY"):
		a.clauses = append(a.clauses, a.parseDropClause(DropForeignKey))
	case a.Accept("CONSTRAINT"):
		a.clauses = append(a.clauses, a.parseDropClause(DropConstraint))
	case a.AcceptAny("INDEX", "KEY"):
		a.clauses = append(a.clauses, a.parseDropClause(DropIndex))
	default:
		a.Accept("COLUMN")
		a.clauses = append(a.clauses, a.parseDropClause(DropColumn))
		a.AcceptAny("RESTRICT", "CASCADE")
	}
}

func (p *parser) parseDropClause(kind ClauseKind) Clause {
	isConditional := p.acceptIfExists()
	return Clause{Kind: kind, Name: p.parseIdentifier(), IsConditional: isConditional}
}

func (a *alterParser) parseRenameClause() {
	var clause Clause
	switch {
	case a.Accept("COLUMN"):
		clause.Kind = ChangeColumn
	case a.AcceptAny("INDEX", "KEY"):
		clause.Kind = RenameIndex
	default:
		a.AcceptAny("TO", "AS", "=")
		a.newName = new(a.parseTableName())
		return
	}
	clause.IsConditional = a.acceptIfExists()
	clause.Name = a.parseIdentifier()
	a.expect("TO")
	clause.NewName = a.parseIdentifier()
	a.clauses = append(a.clauses, clause)
}

// parseAttributeChange reads a change of a default, of visibility or of a check's enforcement.
func (a *alterParser) parseAttributeChange() bool {
	a.AcceptAny("COLUMN", "INDEX", "KEY", "CHECK", "CONSTRAINT")
	a.acceptIfExists()
	a.parseIdentifier()
	a.AcceptAny("SET", "DROP", "NOT")
	isSupported := a.Is("DEFAULT", "VISIBLE", "INVISIBLE", "IGNORED", "ENFORCED")
	a.skipClause()
	return isSupported
}
