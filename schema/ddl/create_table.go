package ddl

import (
	"fmt"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// Definition has the facts about a table that are read from SHOW CREATE TABLE. information_schema
// hides some of them from an account that has only SELECT.
type Definition struct {
	ForeignKeys []ForeignKey
	JSONColumns []string // MariaDB's: text with CHECK (json_valid(`c`)) in its own definition
	IsVersioned bool     // WITH SYSTEM VERSIONING
	// DefaultCollation applies to a column that is defined with no character set.
	DefaultCollation    string
	AutoIncrementColumn string
	// GeneratedColumnInputs are the columns that the expressions of generated columns refer to.
	GeneratedColumnInputs []string
}

// ForeignKey is a reference from the table's Columns to a parent's.
type ForeignKey struct {
	Columns       []string `msgpack:"Columns"`
	Parent        Name     `msgpack:"Parent"`
	ParentColumns []string `msgpack:"ParentColumns"`
	OnDelete      Action   `msgpack:"OnDelete"`
	OnUpdate      Action   `msgpack:"OnUpdate"`
	// Name is the name of the constraint, or "" if it is unknown.
	Name string `msgpack:"Name"`
}

// HasAction reports whether a change of a parent row can change its children.
func (k ForeignKey) HasAction() bool { return k.OnDelete != NoAction || k.OnUpdate != NoAction }

// Action is what a change of a parent row does to its children.
type Action int

const (
	// NoAction leaves the children unchanged, as does RESTRICT.
	NoAction Action = iota
	// Cascade deletes the children, or gives them the new key.
	Cascade
	// SetNull overwrites the children's reference, as does SET DEFAULT.
	SetNull
)

// ReadCreateTable parses the output of SHOW CREATE TABLE, under an empty sql_mode, for a table of
// database.
func ReadCreateTable(showCreateTable, database string) (Definition, error) {
	p := newParser(showCreateTable, database, Mode{})
	var definition Definition
	p.expect("CREATE", "TABLE")
	p.parseIdentifier()
	p.expect("(")
	p.parseTableElement(&definition)
	for p.isValid() && p.Accept(",") {
		p.parseTableElement(&definition)
	}
	p.expect(")")
	var defaults charsetOptions
	for p.isValid() && p.Kind != sqltoken.End {
		switch {
		case p.Accept("WITH", "SYSTEM", "VERSIONING"):
			definition.IsVersioned = true
		case !p.acceptCharsetOption(&defaults):
			p.Skip()
		}
	}
	if !p.isValid() {
		return Definition{}, fmt.Errorf(
			"the output of SHOW CREATE TABLE is not a base table's definition, near %.40q; map a base table, not a view",
			showCreateTable[p.Offset:])
	}
	definition.DefaultCollation = defaults.resolveCollation(Mode{})
	return definition, nil
}

func (p *parser) parseTableElement(definition *Definition) {
	var constraintName string
	if p.Accept("CONSTRAINT") {
		constraintName = p.parseIdentifier()
	}
	switch {
	case p.Accept("FOREIGN", "KEY"):
		columns := p.parseColumnList()
		key := p.parseReference()
		key.Columns = columns
		key.Name = constraintName
		definition.ForeignKeys = append(definition.ForeignKeys, key)
	case !p.Is("CHECK"):
		p.parseColumnElement(definition)
	}
	p.SkipTo(",", ")")
}

// parseColumnElement also accepts an index, which has none of the attributes that it looks for.
func (p *parser) parseColumnElement(definition *Definition) {
	name := p.parseIdentifier()
	for p.SkipTo("CHECK", "AUTO_INCREMENT", "AS", ",", ")") && !p.Is(",", ")") {
		switch {
		case p.Is("AUTO_INCREMENT"):
			definition.AutoIncrementColumn = name
		case p.IsAt("AS", "("):
			definition.GeneratedColumnInputs = append(definition.GeneratedColumnInputs, listExpressionColumns(*p)...)
		case p.isAtJSONCheck(name):
			definition.JSONColumns = append(definition.JSONColumns, name)
		}
		p.ReadToken()
	}
}

// listExpressionColumns returns the quoted names in the AS (…) at p. The server quotes every column.
func listExpressionColumns(p parser) []string {
	p.ReadToken()
	end := p
	end.Skip()
	var columns []string
	for ; p.Kind != sqltoken.End && p.Offset < end.Offset; p.ReadToken() {
		if p.Kind == sqltoken.Name {
			columns = append(columns, p.Text)
		}
	}
	return columns
}

func (p *parser) isAtJSONCheck(column string) bool {
	lookahead := *p
	return lookahead.Accept("CHECK", "(", "JSON_VALID", "(") &&
		strings.EqualFold(lookahead.parseIdentifier(), column) && lookahead.Accept(")", ")")
}

// parseReference reads a foreign key from REFERENCES on.
func (p *parser) parseReference() ForeignKey {
	p.expect("REFERENCES")
	key := ForeignKey{Parent: p.parseTableName()}
	if p.Is("(") {
		key.ParentColumns = p.parseColumnList()
	}
	if p.Accept("MATCH") {
		p.ReadToken()
	}
	for p.isValid() && p.Accept("ON") {
		if p.Accept("DELETE") {
			key.OnDelete = p.parseAction()
		} else {
			p.expect("UPDATE")
			key.OnUpdate = p.parseAction()
		}
	}
	return key
}

func (p *parser) parseColumnList() []string {
	p.expect("(")
	columns := parseList(p, p.parseIdentifier)
	p.expect(")")
	return columns
}

func (p *parser) parseAction() Action {
	switch {
	case p.Accept("CASCADE"):
		return Cascade
	case p.Accept("SET", "NULL"), p.Accept("SET", "DEFAULT"):
		return SetNull
	case !p.Accept("RESTRICT"):
		p.expect("NO", "ACTION")
	}
	return NoAction
}
