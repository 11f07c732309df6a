package e2e

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/test/testbed"
)

// fieldKind says how a field is compared with the source's value.
type fieldKind int

const (
	scalarField fieldKind = iota
	documentField
	// unorderedArrayField is an array whose order the source does not define.
	unorderedArrayField
)

// randomSelect is a generated query.
type randomSelect struct {
	text       string
	fieldKinds []fieldKind
}

// selectGenerator generates one query, whose result on the source is deterministic apart from unorderedArrayField.
type selectGenerator struct {
	*randomSchema
	source     testbed.Source
	aliasCount int
}

type aliasedTable struct {
	*randomTable
	alias string
}

// randomFrom holds the tables and the conditions of a query or a subquery.
type randomFrom struct {
	tables     []aliasedTable
	joins      string
	conditions []string
}

func (f randomFrom) formatSQL() string {
	text := " FROM " + f.tables[0].formatReference() + f.joins
	if len(f.conditions) > 0 {
		text += " WHERE " + strings.Join(f.conditions, " AND ")
	}
	return text
}

func (t aliasedTable) formatReference() string { return "@db." + t.name + " " + t.alias }

// qualifyColumns replaces each # in text with the table's alias and a dot.
func (t aliasedTable) qualifyColumns(text string) string {
	return strings.ReplaceAll(text, "#", t.alias+".")
}

func formatEqualities(left aliasedTable, leftColumns []randomColumn, right aliasedTable, rightColumns []randomColumn) []string {
	equalities := make([]string, len(leftColumns))
	for i := range leftColumns {
		equalities[i] = fmt.Sprintf("%s.%s = %s.%s", left.alias, leftColumns[i].name, right.alias, rightColumns[i].name)
	}
	return equalities
}

func (g *selectGenerator) isChosen(interval int) bool { return g.random.IntN(interval) == 0 }

func (g *selectGenerator) pickTable() aliasedTable {
	g.aliasCount++
	return aliasedTable{pickElement(g.random, g.tables), fmt.Sprintf("a%d", g.aliasCount)}
}

// generateExpression picks one of templates, for one of the tables of from.
func (g *selectGenerator) generateExpression(from randomFrom, templates ...string) string {
	return pickElement(g.random, from.tables).qualifyColumns(pickElement(g.random, templates))
}

var (
	conditionTemplates = []string{
		"#amount > 0", "#amount <> 2", "#label <> 'b'", "#price IS NOT NULL", "(#amount IS NULL OR #price < 100)", "COALESCE(#amount, 0) % 2 = 0",
		"#label LIKE '%_'", "NOT (#code <=> 1)", "#ends_on > '2010-01-01'",
	}
	windowTemplates = []string{"#ends_on > NOW()", "#ends_on >= CURDATE() - INTERVAL 1 DAY"}
	numberTemplates = []string{"#amount", "#amount", "#price", "#price * 3", "COALESCE(#amount, 1)", "#amount DIV 2"}
	scalarTemplates = slices.Concat(numberTemplates,
		[]string{"#label", "#label", "#ends_on", "UPPER(#label)", "COALESCE(#label, '?')", "#amount IS NULL", "YEAR(#ends_on)", "CONCAT(#label, '-', #code)"})
)

// generateLookup returns equalities that cover a unique key of joined.
func (g *selectGenerator) generateLookup(joined, parent aliasedTable) []string {
	key := joined.getPrimaryKey()
	equalities := formatEqualities(joined, key, parent, joined.getReference())
	switch {
	case slices.Equal(joined.keyTypes, parent.keyTypes) && g.isChosen(3):
		return formatEqualities(joined, key, parent, key)
	case g.isChosen(8):
		return []string{joined.alias + ".code = " + parent.alias + ".amount"}
	case len(key) > 1 && g.isChosen(4):
		equalities[0] = joined.alias + ".id1 = 2"
	case g.isChosen(12):
		equalities = append(equalities, joined.alias+".label = "+parent.alias+".label")
	}
	return equalities
}

// generateFrom returns root with up to maxJoinCount joins, and conditions on them.
func (g *selectGenerator) generateFrom(root aliasedTable, maxJoinCount int) randomFrom {
	from := randomFrom{tables: []aliasedTable{root}}
	for range g.random.IntN(maxJoinCount + 1) {
		joined := g.pickTable()
		on := g.generateLookup(joined, pickElement(g.random, from.tables))
		from.tables = append(from.tables, joined)
		if g.isChosen(4) {
			on = append(on, g.generateExpression(from, conditionTemplates...))
		}
		if g.isChosen(10) {
			on = append(on, joined.qualifyColumns("(#ends_on IS NULL OR #ends_on > NOW())"))
		}
		from.joins += pickRandom(g.random, " JOIN ", " LEFT JOIN ", " LEFT JOIN ") + joined.formatReference() + " ON " + strings.Join(on, " AND ")
	}
	if g.isChosen(2) {
		from.conditions = append(from.conditions, g.generateExpression(from, conditionTemplates...))
	}
	if g.isChosen(10) {
		from.conditions = append(from.conditions, g.generateExpression(from, windowTemplates...))
	}
	return from
}

// generateChildren returns the FROM and WHERE of a subquery that has several rows for a row of root.
func (g *selectGenerator) generateChildren(root aliasedTable) randomFrom {
	child := g.pickTable()
	from := g.generateFrom(child, pickElement(g.random, []int{0, 0, 2}))
	correlation := formatEqualities(child, root.getReference(), root, root.getPrimaryKey())
	if g.isChosen(8) {
		correlation = []string{child.alias + ".amount = " + root.alias + ".code"}
	}
	from.conditions = append(correlation, from.conditions...)
	return from
}

func (g *selectGenerator) generateExists(root aliasedTable) string {
	return pickRandom(g.random, "", "NOT ") + "EXISTS (SELECT 1" + g.generateChildren(root).formatSQL() + ")"
}

func (g *selectGenerator) generateDocument(from randomFrom) string {
	format := pickRandom(g.random, "JSON_OBJECT('long', %s, 'k', %s)", "JSON_ARRAY(%s, %s)", "JSON_OBJECT('b', JSON_ARRAY(%s), 'a', %s)")
	return fmt.Sprintf(format, g.generateExpression(from, "#label", "#id1"), g.generateExpression(from, "#amount", "#ends_on", "#price", "IFNULL(#code, 0)"))
}

// generateTotalOrder returns an ORDER BY that ends with the key of the child table.
func (g *selectGenerator) generateTotalOrder(from randomFrom) string {
	var terms []string
	for range g.random.IntN(3) {
		terms = append(terms, g.generateExpression(from, scalarTemplates...)+pickRandom(g.random, "", " DESC"))
	}
	child := from.tables[0]
	terms = append(terms, formatColumns(child.getPrimaryKey(), child.alias+".#"+pickRandom(g.random, "", " DESC"), ", "))
	return " ORDER BY " + strings.Join(terms, ", ")
}

func (g *selectGenerator) addDefault(subquery, constant string) string {
	if g.isChosen(3) {
		return "COALESCE(" + subquery + ", " + constant + ")"
	}
	return subquery
}

func (g *selectGenerator) generateSubquery(root aliasedTable) (string, fieldKind) {
	from := g.generateChildren(root)
	formatSubquery := func(selected, suffix string) string { return "(SELECT " + selected + from.formatSQL() + suffix + ")" }
	scalar := g.generateExpression(from, scalarTemplates...)
	switch g.random.IntN(9) {
	case 0:
		return formatSubquery("COUNT("+pickRandom(g.random, "*", scalar)+")", ""), scalarField
	case 1, 2:
		aggregate := pickRandom(g.random, "SUM(", "AVG(") + g.generateExpression(from, numberTemplates...) + ")"
		return g.addDefault(formatSubquery(aggregate, ""), "0"), scalarField
	case 3:
		return g.addDefault(formatSubquery(pickRandom(g.random, "MIN(", "MAX(")+scalar+")", ""), "7"), scalarField
	case 4:
		return g.addDefault(formatSubquery(scalar, g.generateTotalOrder(from)+" LIMIT 1"), "'none'"), scalarField
	case 5:
		return formatSubquery(g.generateDocument(from), g.generateTotalOrder(from)+" LIMIT 1"), documentField
	case 6:
		from = randomFrom{tables: []aliasedTable{g.pickTable()}}
		from.conditions = g.generateLookup(from.tables[0], root)
		return formatSubquery(g.generateExpression(from, scalarTemplates...), ""), scalarField
	}
	element := pickRandom(g.random, g.generateExpression(from, "#label", "#amount", "#id1"), g.generateDocument(from))
	switch {
	case g.source.Name == "5.7":
		// JSON_ARRAYAGG appears in 5.7.22.
		return formatSubquery("COUNT(*)", ""), scalarField
	case g.source.MariaDB && g.isChosen(2):
		return formatSubquery("JSON_ARRAYAGG("+element+g.generateTotalOrder(from)+")", ""), documentField
	default:
		return g.addDefault(formatSubquery("JSON_ARRAYAGG("+element+")", ""), "JSON_ARRAY()"), unorderedArrayField
	}
}

func (g *selectGenerator) generateField(from randomFrom) (string, fieldKind) {
	switch g.random.IntN(10) {
	case 0:
		return g.generateDocument(from), documentField
	case 1:
		return g.generateExists(from.tables[0]), scalarField
	case 2, 3, 4, 5:
		return g.generateSubquery(from.tables[0])
	case 6:
		return g.generateExpression(from, "#id1", "#t0_id1"), scalarField
	default:
		return g.generateExpression(from, scalarTemplates...), scalarField
	}
}

func (g *selectGenerator) generateSelect() randomSelect {
	root := g.pickTable()
	from := g.generateFrom(root, 3)
	if g.isChosen(5) {
		from.conditions = append(from.conditions, g.generateExists(root))
	}
	items := []string{formatColumns(root.getPrimaryKey(), root.alias+".#", ", ")}
	query := randomSelect{fieldKinds: make([]fieldKind, len(root.keyTypes))}
	for i := range 1 + g.random.IntN(5) {
		text, kind := g.generateField(from)
		items = append(items, fmt.Sprintf("%s AS f%d", text, i))
		query.fieldKinds = append(query.fieldKinds, kind)
	}
	query.text = "SELECT " + strings.Join(items, ",\n") + "\n" + from.formatSQL()
	return query
}
