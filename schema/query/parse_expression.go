package query

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

var (
	binaryOperators = strings.Fields(`= <=> <> != < <= > >= + - * / % & | ^ << >> && || -> ->>
		AND OR XOR DIV MOD LIKE ESCAPE REGEXP RLIKE BETWEEN IN`)
	intervalUnits = strings.Fields(`MICROSECOND SECOND MINUTE HOUR DAY WEEK MONTH QUARTER YEAR SECOND_MICROSECOND MINUTE_MICROSECOND
		MINUTE_SECOND HOUR_MICROSECOND HOUR_SECOND HOUR_MINUTE DAY_MICROSECOND DAY_SECOND DAY_MINUTE DAY_HOUR YEAR_MONTH`)
	functionsWithoutParentheses = strings.Fields(`CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER CURRENT_ROLE
		LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP`)
	// argumentKeywords separate or precede the expressions between a function's parentheses.
	argumentKeywords     = strings.Fields(`FROM FOR LEADING TRAILING BOTH DISTINCT ALL ORDER BY LIMIT`)
	binaryLiteralPattern = regexp.MustCompile(`^0(x[0-9a-fA-F]+|b[01]+)$`)
)

// parseExpression finds the extent of an expression, and its columns and subqueries. Package expr checks the rest of its syntax.
func (p *parser) parseExpression() expression {
	var terms expression
	openIntervalCount := 0
	for {
		for p.isAt("NOT", "!", "-", "+", "~", "BINARY", "INTERVAL") {
			if p.isAt("INTERVAL") {
				openIntervalCount++
			}
			p.tokens[p.index].isPrefix = p.isAt("-", "+") && p.peekToken(1).Kind == sqltoken.Number
			terms = append(terms, p.parseKeyword())
		}
		terms = append(terms, p.parseOperand())
		terms = append(terms, p.parseSuffixes()...)
		for ; openIntervalCount > 0 && p.isAt(intervalUnits...); openIntervalCount-- {
			terms = append(terms, p.parseKeyword())
			terms = append(terms, p.parseSuffixes()...)
		}
		operator := p.parseBinaryOperator()
		if operator == nil {
			return terms
		}
		terms = append(terms, operator...)
	}
}

func (p *parser) parseKeyword() term {
	keyword := term{span: span{p.index, p.index + 1}, name: strings.ToUpper(p.getToken().Text)}
	p.skipToken()
	return keyword
}

// parseSuffixes reads any number of COLLATE name and IS [NOT] value.
func (p *parser) parseSuffixes() expression {
	var suffixes expression
	for p.isAt("COLLATE", "IS") {
		suffix := p.parseKeyword()
		p.acceptToken("NOT")
		if suffix.name == "IS" && !p.isAt("NULL", "TRUE", "FALSE", "UNKNOWN") || p.isAtEnd() {
			p.failSyntax("NULL, TRUE or FALSE after IS, or a name after COLLATE")
		}
		p.skipToken()
		suffix.end = p.index
		suffixes = append(suffixes, suffix)
	}
	return suffixes
}

// parseBinaryOperator returns nil at the end of an expression.
func (p *parser) parseBinaryOperator() expression {
	next := p.peekToken(1)
	switch {
	case p.isAt("NOT") && next.Is("LIKE", "REGEXP", "RLIKE", "BETWEEN", "IN"), p.isAt("SOUNDS") && next.Is("LIKE"), p.isAt("MEMBER") && next.Is("OF"):
		first := p.parseKeyword()
		return expression{first, p.parseKeyword()}
	case p.isAt(binaryOperators...), p.isAt("MEMBER") && next.Is("("):
		return expression{p.parseKeyword()}
	default:
		return nil
	}
}

func (p *parser) parseOperand() term {
	operand := term{span: span{start: p.index}}
	switch {
	case p.acceptLiteral():
		operand.kind = literalTerm
	case p.isAt("@"):
		p.failAt(p.index, "a variable can change with no event in the binlog", "write its value")
	case p.isAt("?", ":"):
		p.failAt(p.index, "a space cannot have parameters", "remove the condition, and list an index on its column in indexes")
	case p.isAt("("):
		p.parseGroup(&operand)
	case !p.isAtIdentifier():
		p.failSyntax("an expression")
	case p.isAt("CASE"):
		p.parseCase(&operand)
	case p.getToken().Kind == sqltoken.Word && p.peekToken(1).Is("("):
		operand.name = p.parseKeyword().name
		p.parseGroup(&operand)
		p.rejectCallSuffix(operand)
	case p.isAt(functionsWithoutParentheses...):
		operand.kind = groupTerm
		operand.name = p.parseKeyword().name
	default:
		operand.kind = columnTerm
		operand.column = p.parseColumnName()
	}
	operand.end = p.index
	return operand
}

func (p *parser) acceptLiteral() bool {
	first := p.getToken()
	next := p.peekToken(1)
	isWord := first.Kind == sqltoken.Word
	isBeforeString := next.Kind == sqltoken.String
	switch {
	case first.Kind == sqltoken.Number, first.Is("NULL", "TRUE", "FALSE"), isWord && binaryLiteralPattern.MatchString(first.Text):
		p.skipToken()
		return true
	case first.Is("X", "B", "N") && isBeforeString && first.endOffset == next.Offset:
		p.tokens[p.index].isPrefix = true
		p.skipToken()
	case first.Is("DATE", "TIME", "TIMESTAMP") && isBeforeString:
		p.skipToken()
	case isWord && first.Text[0] == '_' && (isBeforeString || next.Is("X", "B") || binaryLiteralPattern.MatchString(next.Text)):
		// An introducer, such as _utf8mb4.
		p.skipToken()
		if !p.acceptLiteral() {
			p.failSyntax("a string")
		}
		return true
	case first.Kind != sqltoken.String:
		return false
	}
	for p.getToken().Kind == sqltoken.String {
		p.skipToken()
	}
	return true
}

func (p *parser) parseColumnName() columnName {
	start := p.index
	column := columnName{name: p.parseIdentifier("a column")}
	for column.database == "" && p.acceptToken(".") {
		column = columnName{database: column.table, table: column.name, name: p.parseIdentifier("a column")}
	}
	if p.isAt("(") {
		p.failAt(start, "the stored function "+p.formatExcerpt(span{start, p.index})+" can change its result with no event in the binlog",
			"write its body as an expression, or store its result in a column")
	}
	return column
}

func (p *parser) rejectCallSuffix(call term) {
	switch {
	case p.isAt("OVER") && (p.peekToken(1).Is("(") || p.peekToken(1).IsName() && !p.peekToken(1).Is("FROM")):
		p.failAt(call.start, "window functions are not supported", "use a correlated subquery, as in "+countSubqueryExample)
	case call.name == "MATCH":
		p.failAt(call.start, "MATCH depends on all rows of the table", "use LIKE or REGEXP")
	}
}

func (p *parser) parseCase(group *term) {
	p.increaseDepth()
	group.kind = groupTerm
	group.name = p.parseKeyword().name
	if !p.isAt("WHEN") {
		group.children = p.parseExpression()
	}
	for p.isAt("WHEN", "THEN", "ELSE") {
		group.children = append(group.children, p.parseKeyword())
		group.children = append(group.children, p.parseExpression()...)
	}
	p.expectToken("END")
	p.depth--
}

// parseGroup reads a pair of parentheses into group, which has the name that precedes them.
func (p *parser) parseGroup(group *term) {
	p.increaseDepth()
	p.expectToken("(")
	if p.isAt("SELECT", "WITH") {
		p.parseSubquery(group)
	} else {
		group.kind = groupTerm
		group.children = p.parseArguments(group.name)
	}
	p.expectToken(")")
	p.depth--
}

func (p *parser) parseSubquery(subquery *term) {
	start := p.index
	block := p.parseSelect()
	if p.convertJSONTableSubquery(subquery, block) {
		return
	}
	subquery.kind = subqueryTerm
	subquery.block = block
	p.subqueryCount++
	if p.subqueryCount > maxSubqueryCount {
		p.failAt(start, fmt.Sprintf("the query has over %d subqueries", maxSubqueryCount), "split it between several spaces")
	}
}

// parseArguments reads up to the closing parenthesis of a call of function. No argument is empty.
func (p *parser) parseArguments(function string) expression {
	if p.isAt(")") && function != "" {
		return nil
	}
	var terms expression
	for hasArgument := true; hasArgument; {
		isFirst := len(terms) == 0
		switch {
		case isFirst && function == "COUNT" && p.isAt("*"):
			terms = append(terms, p.parseKeyword())
		case isFirst && (function == "TIMESTAMPADD" || function == "TIMESTAMPDIFF" || function == "GET_FORMAT"):
			terms = append(terms, p.parseKeyword())
		case isFirst && function == "EXTRACT":
			terms = append(terms, p.parseKeyword())
			terms = append(terms, p.parseArgument(function)...)
		case !isFirst && function == "CONVERT":
			terms = append(terms, p.parseTypeSyntax())
		default:
			terms = append(terms, p.parseArgument(function)...)
		}
		hasArgument = p.isAt(",")
		if hasArgument {
			terms = append(terms, p.parseKeyword())
		}
	}
	return terms
}

func (p *parser) parseArgument(function string) expression {
	if function == "" {
		return p.parseExpression()
	}
	var terms expression
	for len(terms) == 0 || p.isAt(argumentKeywords...) {
		for p.isAt(argumentKeywords...) {
			terms = append(terms, p.parseKeyword())
		}
		terms = append(terms, p.parseExpression()...)
		if p.isAt("ASC", "DESC") {
			terms = append(terms, p.parseKeyword())
		}
	}
	if p.isAt("AS", "AT", "USING", "RETURNING", "SEPARATOR", "NULL", "ERROR", "DEFAULT") {
		terms = append(terms, p.parseTypeSyntax())
	}
	return terms
}

// parseTypeSyntax reads the rest of a call that has no further column, such as AS DECIMAL(10, 2).
func (p *parser) parseTypeSyntax() term {
	start := p.index
	p.skipToClosingParenthesis()
	return term{span: span{start, p.index}}
}
