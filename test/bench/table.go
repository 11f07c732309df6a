package main

import (
	"fmt"
	"slices"
	"strings"
)

// table is a source table whose rows are numbered from 1.
type table struct {
	name    string // with its database
	columns []column
	// The first keyWidth columns are the key, and the first mappedCount are mapped to the space.
	keyWidth, mappedCount int
	// setClause is the SET clause of an update. It must alter a mapped column.
	setClause string
}

// column's value is an SQL expression in which # is replaced with the row's number.
type column struct{ name, sqlType, value string }

// accounts is the standard table: 18 columns, 6 of them mapped.
var accounts = table{
	name: "bench.accounts", keyWidth: 1, mappedCount: 6,
	setClause: "score = (score + 37) % 1000, seen_at = seen_at + INTERVAL 1 SECOND",
	columns: []column{
		{"id", "INT UNSIGNED NOT NULL", "#"},
		{"login", "VARCHAR(32) NOT NULL", "CONCAT('user', #)"},
		{"city", "VARCHAR(60) NOT NULL", "ELT(1 + # % 4, 'Lisboa', 'Zürich', 'Buenos Aires', 'Kraków')"},
		{"status", "ENUM('new', 'active', 'paused', 'banned') NOT NULL", "1 + # % 4"},
		{"score", "INT NOT NULL", "# % 1000"},
		{"seen_at", "DATETIME NOT NULL", timestampExpression},
		{"email", "VARCHAR(120) NOT NULL", "CONCAT('user', #, '@example.com')"},
		{"first_name", "VARCHAR(40) NOT NULL", "'Margarida'"},
		{"last_name", "VARCHAR(40) NOT NULL", "'Albuquerque'"},
		{"phone", "VARCHAR(20)", "IF(# % 3, '+351210000000', NULL)"},
		{"country", "CHAR(2) NOT NULL", "'PT'"},
		{"birthday", "DATE NOT NULL", "DATE '1990-01-01'"},
		{"visits", "INT UNSIGNED NOT NULL", "# % 5000"},
		{"referrer", "BIGINT UNSIGNED", "# * 7"},
		{"rating", "DOUBLE NOT NULL", "# / 7e0"},
		{"confirmed", "BOOL NOT NULL", "# % 2"},
		{"note", "VARCHAR(200) NOT NULL", "'came through the spring campaign'"},
		{"created_at", "DATETIME NOT NULL", "TIMESTAMP '2020-01-01 00:00:00'"},
	},
}

const timestampExpression = "TIMESTAMP '2024-01-01 00:00:00' + INTERVAL # SECOND"

func (t table) copyWithName(name string) table {
	t.name = name
	return t
}

// copyWithKey replaces the first columns with key.
func (t table) copyWithKey(key ...column) table {
	t.columns = slices.Concat(key, t.columns[len(key):])
	t.keyWidth = len(key)
	return t
}

// copyWithColumns replaces the columns that follow the key.
func (t table) copyWithColumns(columns ...column) table {
	t.columns = slices.Clone(t.columns)
	copy(t.columns[t.keyWidth:], columns)
	return t
}

// makeCopies returns count tables, with a number appended to the name.
func (t table) makeCopies(count int) []table {
	tables := make([]table, count)
	for i := range tables {
		tables[i] = t.copyWithName(fmt.Sprint(t.name, "_", i))
	}
	return tables
}

// joinFormatted formats each item with text, and joins the results with separator.
func joinFormatted[T any](items []T, separator string, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, separator)
}

func joinNames(columns []column) string {
	return joinFormatted(columns, ", ", func(c column) string { return c.name })
}

func (c column) buildValue(row string) string { return strings.ReplaceAll(c.value, "#", row) }

func (t table) buildCreate() string {
	definitions := joinFormatted(t.columns, ", ", func(c column) string { return c.name + " " + c.sqlType })
	return fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", t.name, definitions, joinNames(t.columns[:t.keyWidth]))
}

// buildInsert returns an INSERT of count rows, at most maxInsertRows, numbered from after + 1.
func (t table) buildInsert(after string, count int) string {
	values := joinFormatted(t.columns, ", ", func(c column) string { return c.buildValue("(n + " + after + ")") })
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM tools.numbers WHERE n <= %d", t.name, joinNames(t.columns), values, count)
}

// buildUpdate returns one UPDATE of the rows with the given numbers.
func (t table) buildUpdate(rows ...string) string {
	conditions := joinFormatted(rows, " OR ", func(row string) string {
		return joinFormatted(t.columns[:t.keyWidth], " AND ", func(c column) string { return c.name + " = " + c.buildValue(row) })
	})
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s", t.name, t.setClause, conditions)
}

// buildScatteredRowNumber returns SQL for a row number, distributed uniformly over the table by
// step and salt.
func buildScatteredRowNumber(salt int) string {
	return fmt.Sprintf("(1 + CRC32(step * 100 + %d) %% size)", salt)
}

// buildScatteredUpdate returns one UPDATE of count scattered rows.
func (t table) buildScatteredUpdate(count int) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = buildScatteredRowNumber(i)
	}
	return t.buildUpdate(rows...)
}

func (t table) joinMappedNames() string { return joinNames(t.columns[:t.mappedCount]) }

// formatMapping returns one item of the configuration's mappings.
func formatMapping(table, space, columns string) string {
	database, name, _ := strings.Cut(table, ".")
	return fmt.Sprintf("- database: %s\n  table: %s\n  space: %s\n  columns: [%s]\n", database, name, space, columns)
}

// newUnmappedDataset returns a dataset that holds the tables, and maps none of them.
func newUnmappedDataset(tables ...table) dataset {
	d := dataset{tables: tables, schema: []string{"CREATE DATABASE bench CHARACTER SET utf8mb4"}, config: "mappings:\n"}
	for _, t := range tables {
		d.schema = append(d.schema, t.buildCreate())
	}
	return d
}

// newMappedDataset returns a dataset that gives each table a space.
func newMappedDataset(tables ...table) dataset {
	d := newUnmappedDataset(tables...)
	for _, t := range tables {
		d = d.copyWithTableMapped(t)
	}
	return d
}

func (d dataset) copyWithTableMapped(t table) dataset {
	_, name, _ := strings.Cut(t.name, ".")
	return d.copyWithMapping(t.name, t.joinMappedNames(), space{name, "SELECT " + t.joinMappedNames() + " FROM " + t.name})
}

func (d dataset) copyWithMapping(table, columns string, to space) dataset {
	d.config += formatMapping(table, to.name, columns)
	d.spaces = append(slices.Clip(d.spaces), to)
	return d
}

// copyWithRawQueries sets the queries of the raw read.
func (d dataset) copyWithRawQueries(queries ...string) dataset {
	d.rawQueries = queries
	return d
}

// copyWithConfig appends lines to the configuration.
func (d dataset) copyWithConfig(lines string) dataset {
	d.config += lines + "\n"
	return d
}
