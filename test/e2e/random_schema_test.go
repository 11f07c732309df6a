package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// randomColumnType is a column's definition, with the few literals that it takes, so that joins and conflicts are frequent.
type randomColumnType struct {
	definition string
	literals   []string
}

var (
	integerKeyType = &randomColumnType{"INT", strings.Fields("1 2 -1 0 3 4 5 6 7 8 9 10 11 12 300 70000")}
	bigintKeyType  = &randomColumnType{"BIGINT UNSIGNED", strings.Fields("1 18446744073709551615 0 2 3 4 5 6 7 8 9 10 11 12")}
	smallKeyType   = &randomColumnType{"TINYINT", strings.Fields("2 1 3 -4")}
	// The collation considers several of these spellings equal.
	textKeyType = &randomColumnType{"VARCHAR(8)", strings.Split("'ann','Ann','Éva','eva','ANN ','bo','BO','cy','',' ','zed','Zed','Di','e','F','g','ß','s'", ",")}

	randomKeyTypes = [][]*randomColumnType{{integerKeyType}, {bigintKeyType}, {textKeyType}, {smallKeyType, smallKeyType}, {smallKeyType, textKeyType}}

	// valueColumns are in every table. No two labels are equal in the collation, since MIN could return either.
	valueColumns = []randomColumn{
		{"amount", &randomColumnType{"INT", strings.Fields("-7 0 1 2 3 4 5 2000000000")}},
		{"price", &randomColumnType{"DECIMAL(6,2)", strings.Fields("-0.01 0 1.5 2.25 9999.99")}},
		{"label", &randomColumnType{"VARCHAR(8)", []string{"''", "'a'", "'B'", "'c'", "'Émile'", "'it''s'"}}},
		{"ends_on", &randomColumnType{"DATE", strings.Fields("'2001-02-03' '2015-12-31' '2090-01-01' '2099-06-30'")}},
		{"code", integerKeyType},
	}
)

type randomColumn struct {
	name string
	*randomColumnType
}

// randomTable has a primary key, valueColumns with a nullable unique key on code, and a nullable reference to each table.
type randomTable struct {
	name     string
	keyTypes []*randomColumnType
}

// listKeyColumns returns columns with the types of the table's key, whose names are prefix and a number.
func (t *randomTable) listKeyColumns(prefix string) []randomColumn {
	columns := make([]randomColumn, len(t.keyTypes))
	for i, keyType := range t.keyTypes {
		columns[i] = randomColumn{fmt.Sprintf("%s%d", prefix, i+1), keyType}
	}
	return columns
}

func (t *randomTable) getPrimaryKey() []randomColumn { return t.listKeyColumns("id") }

// getReference returns the columns by which any table refers to t.
func (t *randomTable) getReference() []randomColumn { return t.listKeyColumns(t.name + "_id") }

// randomSchema generates tables and the statements that change their rows.
type randomSchema struct {
	random *rand.Rand
	tables []*randomTable
}

func pickElement[Element any](random *rand.Rand, elements []Element) Element {
	return elements[random.IntN(len(elements))]
}

// formatColumns joins format for each of columns with separator. In format, # stands for the column's name.
func formatColumns(columns []randomColumn, format, separator string) string {
	texts := make([]string, len(columns))
	for i, column := range columns {
		texts[i] = strings.ReplaceAll(format, "#", column.name)
	}
	return strings.Join(texts, separator)
}

func newRandomSchema(random *rand.Rand) *randomSchema {
	s := &randomSchema{random: random}
	for i := range 3 + random.IntN(2) {
		s.tables = append(s.tables, &randomTable{name: fmt.Sprintf("t%d", i), keyTypes: pickElement(random, randomKeyTypes)})
	}
	return s
}

func (s *randomSchema) listNullableColumns() []randomColumn {
	columns := slices.Clone(valueColumns)
	for _, table := range s.tables {
		columns = append(columns, table.getReference()...)
	}
	return columns
}

// generateDefinitions makes some of the references to earlier tables foreign keys with actions.
func (s *randomSchema) generateDefinitions() []string {
	var statements []string
	for i, table := range s.tables {
		var items []string
		for _, column := range slices.Concat(table.getPrimaryKey(), s.listNullableColumns()) {
			items = append(items, column.name+" "+column.definition)
		}
		items = append(items, "PRIMARY KEY ("+formatColumns(table.getPrimaryKey(), "#", ", ")+")", "UNIQUE (code)")
		for _, parent := range s.tables[:i] {
			if s.random.IntN(5) == 0 {
				items = append(items, fmt.Sprintf("FOREIGN KEY (%s) REFERENCES %s (%s) ON DELETE %s ON UPDATE %s",
					formatColumns(parent.getReference(), "#", ", "), parent.name, formatColumns(parent.getPrimaryKey(), "#", ", "),
					pickRandom(s.random, "CASCADE", "SET NULL"), pickRandom(s.random, "CASCADE", "SET NULL")))
			}
		}
		statements = append(statements, "CREATE TABLE "+table.name+" ("+strings.Join(items, ", ")+")")
	}
	return statements
}

// generateAssignments returns "column = literal" for each of columns, with NULL in one of nullInterval, or never if that is 0.
func (s *randomSchema) generateAssignments(columns []randomColumn, nullInterval int) []string {
	assignments := make([]string, len(columns))
	for i, column := range columns {
		literals := column.literals
		if strings.Contains(column.name, "_id") && s.random.IntN(2) == 0 {
			// This gives a few parents many children.
			literals = literals[:len(literals)/4]
		}
		literal := pickElement(s.random, literals)
		if nullInterval > 0 && s.random.IntN(nullInterval) == 0 || column.name == "code" && s.random.IntN(2) == 0 {
			literal = "NULL"
		}
		assignments[i] = column.name + " = " + literal
	}
	return assignments
}

func (s *randomSchema) generateInsert(verb string, table *randomTable) string {
	assignments := slices.Concat(s.generateAssignments(table.getPrimaryKey(), 0), s.generateAssignments(s.listNullableColumns(), 7))
	return verb + " INTO " + table.name + " SET " + strings.Join(assignments, ", ")
}

// generateWrite returns a statement that may violate a unique key or a foreign key.
func (s *randomSchema) generateWrite() string {
	table := pickElement(s.random, s.tables)
	where := " WHERE " + strings.Join(s.generateAssignments(table.getPrimaryKey(), 0), " AND ")
	formatUpdate := func(assignments []string) string {
		return "UPDATE " + table.name + " SET " + strings.Join(assignments, ", ")
	}
	referenceUpdate := formatUpdate(s.generateAssignments(pickElement(s.random, s.tables).getReference(), 5))
	valueUpdate := formatUpdate(s.generateAssignments([]randomColumn{pickElement(s.random, valueColumns)}, 5))
	insert := s.generateInsert("INSERT", table)
	return pickRandom(s.random,
		insert, insert, insert, insert, s.generateInsert("REPLACE", table),
		referenceUpdate+where, referenceUpdate+where, referenceUpdate+" WHERE amount < 2",
		valueUpdate+where, valueUpdate+where, valueUpdate+" WHERE price > 2",
		formatUpdate(s.generateAssignments(table.getPrimaryKey(), 0))+where,
		formatUpdate(s.generateAssignments(table.getPrimaryKey(), 0))+where,
		"DELETE FROM "+table.name+where, "DELETE FROM "+table.name+" WHERE amount = 3")
}

// generateTransaction returns one statement, or several on any tables, with a full or a minimal row image.
func (s *randomSchema) generateTransaction() []string {
	statements := []string{"SET binlog_row_image = " + pickRandom(s.random, "FULL", "FULL", "MINIMAL")}
	if s.random.IntN(2) == 0 {
		return append(statements, s.generateWrite())
	}
	statements = append(statements, "BEGIN")
	for range 2 + s.random.IntN(6) {
		statements = append(statements, s.generateWrite())
	}
	return append(statements, pickRandom(s.random, "COMMIT", "COMMIT", "COMMIT", "COMMIT", "ROLLBACK"))
}
