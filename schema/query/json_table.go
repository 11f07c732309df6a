package query

import (
	"slices"
	"strings"
)

// jsonTable is a call of JSON_TABLE in a FROM clause.
type jsonTable struct {
	document expression
	// columns has the indexes of the tokens that name the columns in their definitions.
	columns []int
}

func (p *parser) parseJSONTable() *jsonTable {
	p.increaseDepth()
	p.skipToken()
	p.expectToken("(")
	table := &jsonTable{document: p.parseExpression()}
	p.expectToken(",")
	p.parseJSONColumns(table)
	p.expectToken(")")
	p.depth--
	return table
}

// parseJSONColumns reads 'path' COLUMNS (…).
func (p *parser) parseJSONColumns(table *jsonTable) {
	p.increaseDepth()
	if !p.acceptLiteral() {
		p.failSyntax("a path")
	}
	p.expectToken("COLUMNS")
	p.expectToken("(")
	for hasColumn := true; hasColumn; hasColumn = p.acceptToken(",") {
		if p.isAt("NESTED") && (p.peekToken(1).Is("PATH") || !p.peekToken(1).IsName()) {
			p.skipToken()
			p.acceptToken("PATH")
			p.parseJSONColumns(table)
			continue
		}
		table.columns = append(table.columns, p.index)
		p.parseIdentifier("a column")
		for !p.isAtEnd() && !p.isAt(",", ")") {
			if p.acceptToken("(") {
				p.skipToClosingParenthesis()
			}
			p.skipToken()
		}
	}
	p.expectToken(")")
	p.depth--
}

func (p *parser) failJSONTableJoin(table *tableReference) {
	p.failAt(table.start, "a join with JSON_TABLE multiplies rows",
		"give it a subquery of its own, as in (SELECT JSON_ARRAYAGG(j.sku) FROM JSON_TABLE(o.items, '$[*]' COLUMNS (sku TEXT PATH '$.sku')) j) AS skus")
}

// convertJSONTableSubquery makes subquery a jsonTableTerm, and reports true, if block reads JSON_TABLE.
func (p *parser) convertJSONTableSubquery(subquery *term, block *selectBlock) bool {
	index := slices.IndexFunc(block.tables, func(table *tableReference) bool { return table.jsonTable != nil })
	if index < 0 {
		return false
	}
	if slices.ContainsFunc(block.tables, func(table *tableReference) bool { return table.jsonTable == nil }) {
		p.failJSONTableJoin(block.tables[index])
	}
	if p.err != nil {
		return true
	}
	names := jsonTableNames{tokens: p.tokens, tokensByColumn: map[string][]int{}}
	for _, table := range block.tables {
		names.addReferences(table.jsonTable.document)
		names.aliases = append(names.aliases, table.alias)
		for _, tokenIndex := range slices.Concat(table.jsonTable.columns, table.using) {
			names.addColumnToken(tokenIndex)
		}
		names.addReferences(table.on)
	}
	names.addReferences(block.where)
	for _, item := range block.items {
		names.addReferences(item.expression)
	}
	for _, item := range block.order {
		column := item.getOnlyTerm().column
		isAlias := slices.ContainsFunc(block.items, func(selected selectItem) bool { return strings.EqualFold(selected.alias, column.name) })
		if column.name == "" || column.table != "" || !isAlias {
			names.addReferences(item.expression)
		}
	}
	names.renameShadowingColumns()
	subquery.kind = jsonTableTerm
	subquery.children = names.outerTerms
	return true
}

// jsonTableNames separates the columns that a subquery's JSON_TABLE defines from those of the enclosing query.
type jsonTableNames struct {
	tokens  []token
	aliases []string
	// tokensByColumn has the indexes of the tokens that name each defined column, by its name in lower case.
	tokensByColumn map[string][]int
	// outerTerms are the other columns, and the subqueries over tables.
	outerTerms expression
}

func (n *jsonTableNames) addColumnToken(tokenIndex int) {
	name := strings.ToLower(n.tokens[tokenIndex].Text)
	n.tokensByColumn[name] = append(n.tokensByColumn[name], tokenIndex)
}

func (n *jsonTableNames) addReferences(e expression) {
	for t := range e.walkTerms() {
		column := t.column
		isDefined := column.table == "" && n.tokensByColumn[strings.ToLower(column.name)] != nil
		switch {
		case t.kind != columnTerm && t.kind != subqueryTerm:
		case isDefined, column.table != "" && column.database == "" && slices.Contains(n.aliases, column.table):
			n.addColumnToken(t.end - 1)
		default:
			n.outerTerms = append(n.outerTerms, *t)
		}
	}
}

// renameShadowingColumns renames each defined column that would hide an outer column once that loses its qualifier.
func (n *jsonTableNames) renameShadowingColumns() {
	isOuterName := map[string]bool{}
	for _, t := range n.outerTerms {
		isOuterName[strings.ToLower(t.column.name)] = true
	}
	for _, t := range n.outerTerms {
		name := strings.ToLower(t.column.name)
		tokenIndexes := n.tokensByColumn[name]
		if tokenIndexes == nil {
			continue
		}
		delete(n.tokensByColumn, name)
		for isOuterName[name] || n.tokensByColumn[name] != nil {
			name += "_"
		}
		n.tokensByColumn[name] = tokenIndexes
		for _, tokenIndex := range tokenIndexes {
			n.tokens[tokenIndex].Text = name
		}
	}
}
