package expr_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// typeGroup is a set of column types with the literals that fill them and that they are compared with.
type typeGroup struct {
	definitions []string
	literals    string // separated by |
}

// No literal lies between -0.01 and 0: MySQL 8's WHERE rounds it to 0 for an unsigned
// DECIMAL(6,2), and so disagrees with its own select list.
var typeGroups = []typeGroup{
	{
		[]string{"TINYINT", "INT(5) UNSIGNED ZEROFILL", "BIGINT", "BIGINT UNSIGNED", "DECIMAL(30,10)", "DECIMAL(6,2) ZEROFILL", "BIT(1)", "BIT(64)"},
		"0|-0|1|-1|TRUE|FALSE|+2|007|10|127|128|-128|1.0|1.5|-1.5|.5|-0.01|2.|1e1|'1'|'-1'|'10'|'1.5'|'1x'|9007199254740992|9007199254740993|" +
			"'9007199254740993'|9223372036854775807|-9223372036854775808|18446744073709551615|18446744073709551616|1.00000000000000000001",
	},
	{[]string{"FLOAT", "DOUBLE", "DOUBLE(8,2)"}, "0|-0.0|1|0.1|0.5|-1.5|0.1e0|1e30|16777217|9007199254740993|0.100000001490116119384765625|0.101|'0.1'"},
	{[]string{"YEAR"}, "0|1|69|70|99|1901|1999|2000|2024|2155|3000|'0'|'24'|'2024'|2024.5"},
	{
		[]string{"DATE", "DATETIME", "DATETIME(3)", "TIMESTAMP", "TIMESTAMP(6)"},
		"0|'0000-00-00'|'0000-00-00 00:00:00'|'1000-01-01'|'1970-01-01 00:00:00'|'1970-01-02'|'2024-02-29'|'2024-02-29 00:00:00.001'|" +
			"'2024-02-29 00:00:00.0004'|'2024-02-29 12:30'|'2024-02-29T12:30:00'|'2024-07-01 00:00:00'|'2024-06-30 23:59:59.5'|" +
			"'2024-10-27 01:59:59'|'2024-10-27 03:00:00'|'2038-01-01'|'2050-01-01'|'9999-12-31 23:59:59'|'2024-02-30'",
	},
	{
		[]string{"TIME", "TIME(2)"},
		"'00:00:00'|'-00:00:00.5'|'-00:00:01'|'00:00:59'|'00:01:00'|'09:00:00'|'09:00:00.004'|'10:00:00.25'|'100:00:00'|'-100:00:00'|'-20:00:00'|'838:59:59'|'9:00'|90000",
	},
	{
		[]string{
			"CHAR(9)", "TEXT", "ENUM('b','a','é','ab','1')", "ENUM('a','A','') COLLATE utf8mb4_bin", "SET('a','b')", "VARBINARY(9)", "BINARY(2)",
			"CHAR(9) COLLATE utf8mb4_0900_ai_ci", "CHAR(9) COLLATE utf8mb4_nopad_bin",
		},
		`''|' '|'a'|'A'|'a '|'a\t'|'a\0'|'b'|'ab'|'aB '|'a,b'|'a_'|'a-'|'ae'|'ä'|'e'|'é'|'É'|'é '|'bé'|'ss'|'ß'|'i'|'I'|'😀'|'😁'|"it's"|'a\\'|'\%'|'1'|1|0`,
	},
	{[]string{"JSON"}, `'null'|'1'|'"a"'|1`},
}

const textGroup = 5

var collations = strings.Fields(`utf8mb4_general_ci utf8mb4_unicode_ci utf8mb4_unicode_520_ci utf8mb4_bin utf8mb4_turkish_ci utf8mb4_czech_ci
	utf8mb4_0900_ai_ci utf8mb4_0900_as_ci utf8mb4_0900_as_cs utf8mb4_0900_bin utf8mb4_general_nopad_ci utf8mb4_unicode_nopad_ci utf8mb4_nopad_bin
	utf8_general_ci utf8mb3_general_ci utf8mb3_bin latin1_swedish_ci latin1_swedish_nopad_ci latin1_general_ci latin1_general_cs latin1_bin
	latin1_german2_ci ascii_general_ci ascii_bin cp1251_general_ci cp1251_general_cs cp1251_bin`)

type column struct {
	name, definition string
	group            int
}

// generator makes a table and conditions on it.
type generator struct {
	*rand.Rand
	columns        []column
	columnsByGroup [][]column
}

func newGenerator(seed uint64, installedCollations map[string]bool) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), columnsByGroup: make([][]column, len(typeGroups))}
	add := func(group int, definition string) {
		if _, collation, named := strings.Cut(definition, " COLLATE "); !named || installedCollations[collation] {
			name := strings.Join(strings.FieldsFunc(strings.ToLower(definition), func(c rune) bool { return strings.ContainsRune(" (),'", c) }), "_")
			c := column{"c_" + name, definition, group}
			g.columns = append(g.columns, c)
			g.columnsByGroup[group] = append(g.columnsByGroup[group], c)
		}
	}
	for i, f := range typeGroups {
		for _, definition := range f.definitions {
			add(i, definition)
		}
	}
	for _, collation := range collations {
		add(textGroup, "VARCHAR(9) COLLATE "+collation)
	}
	return g
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) joinItems(count int, separator string, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, separator)
}

func (g *generator) buildCreateTable() string {
	return "CREATE TABLE t (id INT PRIMARY KEY, " +
		g.joinItems(len(g.columns), ", ", func(i int) string { return g.columns[i].name + " " + g.columns[i].definition + " NULL" }) + ")"
}

func (g *generator) buildInsert(rows int) string {
	return "INSERT IGNORE INTO t VALUES " + g.joinItems(rows, ", ", func(id int) string {
		return fmt.Sprintf("(%d, %s)", id, g.joinItems(len(g.columns), ", ", func(i int) string {
			literal := g.generateLiteral(g.columns[i].group)
			if g.columns[i].definition == "JSON" && literal == "1" {
				return "'[]'"
			}
			return literal
		}))
	})
}

func (g *generator) generateLiteral(group int) string {
	if g.IntN(15) == 0 {
		return "NULL"
	}
	return pick(g, strings.Split(typeGroups[group].literals, "|")...)
}

func (g *generator) generateOperand(group int) string {
	switch n := g.IntN(40); {
	case n == 0:
		return pick(g, g.columns...).name
	case n < 6:
		return pick(g, g.columnsByGroup[group]...).name
	}
	return g.generateLiteral(group)
}

func (g *generator) generateCondition(depth int) string {
	if depth == 0 {
		return g.generatePredicate()
	}
	format := pick(g, "%s AND %s", "%s or %s", "(%s OR %s)", "NOT (%s AND %s)", "not (%s OR %s)", "NOT %s AND %s")
	return fmt.Sprintf(format, g.generateCondition(g.IntN(depth)), g.generateCondition(depth-1))
}

func (g *generator) generatePredicate() string {
	group := pick(g, 0, 0, 0, 1, 2, 3, 3, 3, 4, textGroup, textGroup, textGroup, textGroup, 6)
	name := pick(g, g.columnsByGroup[group]...).name
	not := pick(g, " ", " NOT ")
	operand := func(int) string { return g.generateOperand(group) }
	operator := pick(g, " = ", " = ", " <> ", " != ", " < ", " <= ", " > ", " >= ", " <=> ")
	switch g.IntN(12) {
	case 0:
		return name + " IS" + not + "NULL"
	case 1, 2:
		return name + not + "IN (" + g.joinItems(1+g.IntN(3), ", ", operand) + ")"
	case 3, 4:
		return name + not + "BETWEEN " + g.joinItems(2, " AND ", operand)
	case 5:
		return operand(0) + operator + name
	case 6:
		if group < 2 {
			return name
		}
	}
	return name + operator + operand(0)
}
