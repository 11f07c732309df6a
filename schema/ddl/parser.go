package ddl

import "github.com/replicatord/replicatord/schema/sqltoken"

// parser reads one statement. After a failure it continues, and its result is discarded.
type parser struct {
	sqltoken.Scanner
	defaultDatabase string
	mode            Mode
	hasFailed       bool
}

func newParser(text, defaultDatabase string, mode Mode) *parser {
	return &parser{Scanner: sqltoken.NewScanner(text, mode.getScannerOptions()), defaultDatabase: defaultDatabase, mode: mode}
}

func (p *parser) isValid() bool { return !p.hasFailed && p.Err == nil }

func (p *parser) expect(sequence ...string) {
	if !p.Accept(sequence...) {
		p.hasFailed = true
	}
}

func (p *parser) expectAny(choices ...string) {
	if !p.AcceptAny(choices...) {
		p.hasFailed = true
	}
}

// skipPast consumes tokens through the next occurrence of keyword outside parentheses.
func (p *parser) skipPast(keyword string) {
	p.SkipTo(keyword)
	p.expect(keyword)
}

func (p *parser) isAtEnd() bool { return p.Kind == sqltoken.End || p.Is(";") }

func (p *parser) skipToEnd() { p.SkipTo(";") }

// expectEnd fails if any token is left, those of a second statement included.
func (p *parser) expectEnd() {
	for p.Is(";") {
		p.ReadToken()
	}
	if p.Kind != sqltoken.End {
		p.hasFailed = true
	}
}

func (p *parser) parseIdentifier() string {
	if !p.IsName() {
		p.hasFailed = true
		return ""
	}
	name := p.Text
	p.ReadToken()
	return name
}

func (p *parser) parseTableName() Name {
	p.Accept(".") // .t is the default database's t
	name := Name{Database: p.defaultDatabase, Table: p.parseIdentifier()}
	if p.Accept(".") {
		name = Name{Database: name.Table, Table: p.parseIdentifier()}
	}
	if name.Database == "" {
		p.hasFailed = true
	}
	return name
}

// parseCharsetName reads the name of a character set or a collation, which may be a string.
func (p *parser) parseCharsetName() string {
	if p.Kind != sqltoken.String {
		return NormalizeCharset(p.parseIdentifier())
	}
	name := NormalizeCharset(p.Text)
	p.ReadToken()
	return name
}

func (p *parser) acceptCharsetKeyword() bool {
	return p.Accept("CHARACTER", "SET") || p.Accept("CHAR", "SET") || p.Accept("CHARSET")
}

func (p *parser) acceptIfExists() bool { return p.Accept("IF", "EXISTS") }

func (p *parser) acceptIfNotExists() bool { return p.Accept("IF", "NOT", "EXISTS") }

// skipLockTimeout consumes MariaDB's WAIT n or NOWAIT.
func (p *parser) skipLockTimeout() {
	if p.Accept("WAIT") {
		p.Accept("+")
		p.ReadToken()
	} else {
		p.Accept("NOWAIT")
	}
}

// parseList reads one or more items that are separated by commas.
func parseList[T any](p *parser, parseItem func() T) []T {
	items := []T{parseItem()}
	for p.Accept(",") {
		items = append(items, parseItem())
	}
	return items
}
