package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/sqltoken"
)

// Statement is a parsed query that is not yet resolved against the source's tables. It is immutable.
type Statement struct {
	text       string
	tokens     []token
	block      *selectBlock
	tableNames []ddl.Name
}

// Parse reads the SELECT that defines a space. Its error is an *Error.
func Parse(text string) (*Statement, error) {
	statement := &Statement{text: strings.TrimPrefix(text, "\ufeff")}
	if err := statement.readTokens(); err != nil {
		return nil, err
	}
	p := parser{Statement: statement}
	statement.block = p.parseStatement()
	if p.err != nil {
		return nil, p.err
	}
	return statement, nil
}

// ListTables lists the tables that the query reads, once each. The root table is the first.
func (s *Statement) ListTables() []ddl.Name {
	names := []ddl.Name{s.block.tables[0].name}
	for _, name := range s.tableNames {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// reservedWords are the keywords that end an expression or a table's name, and so are never a column or an alias without quotes.
var reservedWords = strings.Fields(`AND AS ASC BETWEEN BY COLLATE CROSS DESC DISTINCT DIV ELSE EXCEPT FETCH FOR FORCE FROM GROUP HAVING
	IGNORE IN INNER INTERSECT INTO IS JOIN LIKE LIMIT LOCK NATURAL NOT ON OR ORDER OUTER PARTITION PROCEDURE REGEXP RLIKE SELECT
	STRAIGHT_JOIN THEN UNION USE USING WHEN WHERE WITH XOR`)

// parser is positioned at one token. After its first error it stays at the end of the text, so that every loop ends.
type parser struct {
	*Statement
	index         int
	depth         int
	tableCount    int
	subqueryCount int
	err           *Error
}

func (p *parser) peekToken(distance int) token {
	return p.tokens[min(p.index+distance, len(p.tokens)-1)]
}

func (p *parser) getToken() token { return p.peekToken(0) }

func (p *parser) isAt(choices ...string) bool { return p.getToken().Is(choices...) }

func (p *parser) isAtEnd() bool { return p.getToken().Kind == sqltoken.End }

func (p *parser) skipToken() { p.index = min(p.index+1, len(p.tokens)-1) }

// acceptToken consumes the token if it is one of choices.
func (p *parser) acceptToken(choices ...string) bool {
	isMatch := p.isAt(choices...)
	if isMatch {
		p.skipToken()
	}
	return isMatch
}

func (p *parser) expectToken(expected string) {
	if !p.acceptToken(expected) {
		p.failSyntax(expected)
	}
}

// skipToClosingParenthesis advances to the parenthesis that closes the current group.
func (p *parser) skipToClosingParenthesis() {
	outerDepth := p.depth
	for !p.isAtEnd() && (p.depth > outerDepth || !p.isAt(")")) {
		if p.isAt("(") {
			p.increaseDepth()
		} else if p.isAt(")") {
			p.depth--
		}
		p.skipToken()
	}
}

// increaseDepth enters a level of nesting. The caller decrements p.depth when it leaves it.
func (p *parser) increaseDepth() {
	p.depth++
	if p.depth > maxNestingDepth {
		p.failAt(p.index, fmt.Sprintf("parentheses, calls and CASE are nested over %d deep", maxNestingDepth), "simplify the expression")
	}
}

func (p *parser) failAt(tokenIndex int, reason, rewrite string) {
	if p.err == nil {
		p.err = p.newErrorAt(tokenIndex, reason, rewrite)
	}
	p.index = len(p.tokens) - 1
}

func (p *parser) failSyntax(expected string) {
	found := "the end of the query"
	if !p.isAtEnd() {
		found = fmt.Sprintf("%q", p.formatExcerpt(span{p.index, p.index + 1}))
	}
	p.failAt(p.index, fmt.Sprintf("syntax error: expected %s, found %s", expected, found), "")
}

// isAtIdentifier reports whether the token can be an identifier with no qualifier before it.
func (p *parser) isAtIdentifier() bool { return p.getToken().IsName() && !p.isAt(reservedWords...) }

// parseIdentifier accepts a reserved word too, as the server does after a dot.
func (p *parser) parseIdentifier(expected string) string {
	name := p.getToken()
	if !name.IsName() || name.Text == "" {
		p.failSyntax(expected)
		return ""
	}
	p.tokens[p.index].Kind = sqltoken.Name
	p.skipToken()
	return name.Text
}

// parseAlias returns "" if no alias follows.
func (p *parser) parseAlias() string {
	hasKeyword := p.acceptToken("AS")
	if p.getToken().Kind == sqltoken.String {
		p.tokens[p.index].Kind = sqltoken.Name
	}
	startsClause := p.isAt("LEFT", "RIGHT") ||
		p.isAt("FULL") && p.peekToken(1).Is("JOIN", "OUTER") ||
		p.isAt("WINDOW") && p.peekToken(2).Is("AS")
	if !hasKeyword && (!p.isAtIdentifier() || startsClause) {
		return ""
	}
	if !p.isAtIdentifier() {
		p.failSyntax("an alias (put a reserved word in backticks)")
	}
	return p.parseIdentifier("an alias")
}
