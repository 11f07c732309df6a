package query

import (
	"fmt"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

const (
	countSubqueryExample = "(SELECT COUNT(*) FROM app.photos p WHERE p.user_id = u.id) AS photo_count"
	groupingRewrite      = "select from the table that has one row for each group, and compute each aggregate in a correlated subquery, as in " + countSubqueryExample
	joinRewrite          = "write JOIN or LEFT JOIN, with an ON that equates a unique key of the joined table to columns of an earlier table"
)

// unsupportedClauses are refused by their first keyword, wherever a SELECT could end.
var unsupportedClauses = []struct {
	keywords        []string
	reason, rewrite string
}{
	{[]string{"GROUP"}, "GROUP BY is not supported, since each tuple must come from one row of the root table", groupingRewrite},
	{[]string{"HAVING"}, "HAVING is not supported", "move the condition to WHERE; to require child rows, use EXISTS (SELECT …)"},
	{[]string{"UNION", "INTERSECT", "EXCEPT"}, "UNION, INTERSECT and EXCEPT are not supported",
		"define a space for each SELECT, or merge tables of one structure with a wildcard in mappings"},
	{[]string{"WINDOW"}, "window functions are not supported", "use a correlated subquery, as in " + countSubqueryExample},
	{[]string{"FOR", "LOCK"}, "a locking clause or FOR SYSTEM_TIME has no meaning for a space", "remove it"},
	{[]string{"INTO"}, "INTO has no meaning for a space", "remove it"},
	{[]string{"PROCEDURE"}, "PROCEDURE has no meaning for a space", "remove it"},
	{[]string{"FETCH"}, "FETCH is not supported", "remove it; in a subquery, write LIMIT 1"},
}

// ignoredSelectOptions do not change the result.
var ignoredSelectOptions = strings.Fields(`ALL HIGH_PRIORITY STRAIGHT_JOIN SQL_SMALL_RESULT SQL_BIG_RESULT SQL_BUFFER_RESULT
	SQL_CACHE SQL_NO_CACHE SQL_CALC_FOUND_ROWS`)

func (p *parser) parseStatement() *selectBlock {
	if !p.isAt("SELECT", "WITH") {
		p.failAt(p.index, "the query does not start with SELECT", "write it as in SELECT id, login FROM app.users")
	}
	block := p.parseSelect()
	for _, table := range block.tables {
		if table.jsonTable != nil {
			p.failJSONTableJoin(table)
		}
	}
	if block.orderClause != (span{}) {
		p.failAt(block.orderClause.start, "ORDER BY has no meaning for a space, whose indexes order its tuples", "remove it, and list an index on those fields in indexes")
	}
	if block.limitClause != (span{}) {
		p.failAt(block.limitClause.start, "LIMIT is not supported, since a row's tuple would depend on all other rows",
			"remove it, and select rows with WHERE, as in created_at > NOW() - INTERVAL 1 DAY")
	}
	hasSemicolon := false
	for p.acceptToken(";") {
		hasSemicolon = true
	}
	switch {
	case p.isAtEnd():
	case hasSemicolon:
		p.failAt(p.index, "a second statement starts here", "define each space by one SELECT")
	default:
		p.failSyntax("the end of the query")
	}
	return block
}

func (p *parser) parseSelect() *selectBlock {
	block := &selectBlock{span: span{start: p.index}}
	if p.isAt("WITH") {
		p.failAt(p.index, "WITH is not supported", "join the tables directly, and compute aggregates in correlated subqueries, as in "+countSubqueryExample)
	}
	p.expectToken("SELECT")
	for p.isAt(ignoredSelectOptions...) {
		p.skipToken()
	}
	if p.isAt("DISTINCT", "DISTINCTROW") {
		p.failAt(p.index, "DISTINCT is not supported", "remove it, since the key makes the tuples distinct; replace a join that repeats rows with EXISTS (SELECT …)")
	}
	for hasItem := true; hasItem; hasItem = p.acceptToken(",") {
		if len(block.items) == maxFieldCount {
			p.failAt(p.index, fmt.Sprintf("the select list has over %d fields", maxFieldCount), "split it between several spaces")
		}
		block.items = append(block.items, p.parseSelectItem())
	}
	p.rejectUnsupportedClause()
	if !p.acceptToken("FROM") {
		p.failSyntax("a comma or FROM")
	}
	block.tables = p.parseTables()
	if p.acceptToken("WHERE") {
		block.where = p.parseExpression()
	}
	p.rejectUnsupportedClause()
	p.parseOrderClause(block)
	p.parseLimitClause(block)
	p.rejectUnsupportedClause()
	block.end = p.index
	p.checkConditionCount(block)
	return block
}

func (p *parser) rejectUnsupportedClause() {
	for _, clause := range unsupportedClauses {
		if p.isAt(clause.keywords...) {
			p.failAt(p.index, clause.reason, clause.rewrite)
		}
	}
}

func (p *parser) checkConditionCount(block *selectBlock) {
	conditionCount := len(block.where.listConjuncts())
	for _, table := range block.tables {
		conditionCount += len(table.on.listConjuncts()) + len(table.using)
	}
	if conditionCount > maxConditionCount {
		p.failAt(block.start, fmt.Sprintf("WHERE and ON have %d conditions, and the limit is %d", conditionCount, maxConditionCount),
			"merge the comparisons of one column with NOT IN")
	}
}

// parseSelectItem returns * and table.* as a keywordTerm with the name *.
func (p *parser) parseSelectItem() selectItem {
	qualifierLength := 0
	for qualifierLength < 4 && p.peekToken(qualifierLength).IsName() && p.peekToken(qualifierLength+1).Is(".") {
		qualifierLength += 2
	}
	if p.peekToken(qualifierLength).Is("*") {
		star := term{span: span{p.index, p.index + qualifierLength + 1}, name: "*"}
		p.index = star.end
		return selectItem{expression: expression{star}}
	}
	item := selectItem{expression: p.parseExpression()}
	item.alias = p.parseAlias()
	return item
}

func (p *parser) parseOrderClause(block *selectBlock) {
	start := p.index
	if !p.acceptToken("ORDER") {
		return
	}
	p.expectToken("BY")
	for hasItem := true; hasItem; hasItem = p.acceptToken(",") {
		item := orderItem{expression: p.parseExpression()}
		item.isDescending = p.isAt("DESC")
		p.acceptToken("ASC", "DESC")
		block.order = append(block.order, item)
	}
	block.orderClause = span{start, p.index}
}

func (p *parser) parseLimitClause(block *selectBlock) {
	start := p.index
	if !p.acceptToken("LIMIT") {
		return
	}
	rowCount := p.parseRowCount()
	offset := ""
	if p.acceptToken(",") {
		offset = rowCount
		rowCount = p.parseRowCount()
	} else if p.acceptToken("OFFSET") {
		offset = p.parseRowCount()
	}
	block.limitClause = span{start, p.index}
	block.hasLimitOfOneRow = rowCount == "1" && offset == ""
}

// parseRowCount returns a number without its leading zeros, so "" for 0.
func (p *parser) parseRowCount() string {
	number := p.getToken()
	if number.Kind != sqltoken.Number {
		p.failSyntax("a number")
	}
	p.skipToken()
	return strings.TrimLeft(number.Text, "0")
}

func (p *parser) parseTables() []*tableReference {
	tables := []*tableReference{p.parseTable()}
	for {
		switch {
		case p.acceptToken(","):
			table := p.parseTable()
			table.followsComma = true
			tables = append(tables, table)
		case p.isAt("RIGHT", "FULL"):
			p.failAt(p.index, strings.ToUpper(p.getToken().Text)+" JOIN returns rows that the root table does not have",
				"start FROM with the table whose rows are all kept, and use LEFT JOIN")
		case p.isAt("NATURAL"):
			p.failAt(p.index, "NATURAL JOIN changes its condition when a column is added", "name the columns with JOIN … USING (…) or ON")
		case p.isAt("CROSS"):
			p.failAt(p.index, "CROSS JOIN multiplies rows", joinRewrite)
		case p.isAt("JOIN", "INNER", "LEFT", "STRAIGHT_JOIN"):
			tables = append(tables, p.parseJoin())
		default:
			return tables
		}
	}
}

func (p *parser) parseJoin() *tableReference {
	isLeftJoin := p.acceptToken("LEFT")
	if isLeftJoin {
		p.acceptToken("OUTER")
	}
	if isLeftJoin || !p.acceptToken("STRAIGHT_JOIN") {
		p.acceptToken("INNER")
		p.expectToken("JOIN")
	}
	table := p.parseTable()
	table.isLeftJoin = isLeftJoin
	switch {
	case p.acceptToken("ON"):
		table.on = p.parseExpression()
	case p.acceptToken("USING"):
		p.expectToken("(")
		for hasColumn := true; hasColumn; hasColumn = p.acceptToken(",") {
			table.using = append(table.using, p.index)
			p.parseIdentifier("a column")
		}
		p.expectToken(")")
	case isLeftJoin:
		p.failSyntax("ON or USING")
	}
	return table
}

func (p *parser) parseTable() *tableReference {
	table := &tableReference{span: span{start: p.index}}
	p.tableCount++
	switch {
	case p.tableCount > maxTableCount:
		p.failAt(p.index, fmt.Sprintf("the query and its subqueries have over %d tables", maxTableCount), "split it between several spaces")
	case p.isAt("LATERAL") && p.peekToken(1).Is("("), p.isAt("(") && p.peekToken(1).Is("SELECT", "WITH"):
		p.failAt(p.index, "a derived table is not supported",
			"join its table directly, with its conditions in ON; compute aggregates in correlated subqueries, as in "+countSubqueryExample)
	case p.isAt("("):
		p.failAt(p.index, "parentheses around tables are not supported", "remove them, and join one table at a time")
	case p.isAt("JSON_TABLE") && p.peekToken(1).Is("("):
		table.jsonTable = p.parseJSONTable()
	default:
		p.parseTableName(table)
	}
	table.end = p.index
	if p.isAt("PARTITION") {
		p.failAt(p.index, "PARTITION is not supported", "remove it, and select the partition's rows with WHERE")
	}
	table.alias = p.parseAlias()
	p.skipIndexHints()
	return table
}

func (p *parser) parseTableName(table *tableReference) {
	if !p.isAtIdentifier() {
		p.failSyntax("a table")
	}
	table.name.Database = p.parseIdentifier("a table")
	if !p.acceptToken(".") {
		name := p.formatExcerpt(span{table.start, table.start + 1})
		p.failAt(table.start, "the table "+name+" has no database, and a query has no default one", "write DATABASE."+name)
	}
	table.name.Table = p.parseIdentifier("a table")
	p.tableNames = append(p.tableNames, table.name)
}

func (p *parser) skipIndexHints() {
	for p.acceptToken("USE", "FORCE", "IGNORE") {
		for p.isAt("INDEX", "KEY", "FOR", "JOIN", "ORDER", "GROUP", "BY") {
			p.skipToken()
		}
		p.expectToken("(")
		p.skipToClosingParenthesis()
		p.expectToken(")")
	}
}
