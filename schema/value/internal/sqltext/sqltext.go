// Package sqltext builds the SQL fragments that the value packages send to the source.
package sqltext

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Querier runs SQL on the source and returns rows of raw cells, nil for NULL.
type Querier func(sql string) ([][][]byte, error)

// QueryRows runs sql and checks that every row has cellCount cells.
func (q Querier) QueryRows(sql string, cellCount int) ([][][]byte, error) {
	rows, err := q(sql)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if len(row) != cellCount {
			return nil, fmt.Errorf("the source returned %d columns instead of %d", len(row), cellCount)
		}
	}
	return rows, nil
}

// QueryRow is QueryRows for a query that has exactly one row.
func (q Querier) QueryRow(sql string, cellCount int) ([][]byte, error) {
	rows, err := q.QueryRows(sql, cellCount)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 {
		return nil, fmt.Errorf("the source returned %d rows instead of one", len(rows))
	}
	return rows[0], nil
}

// QuoteBinary returns the literal of a binary string.
func QuoteBinary(b []byte) string {
	return "x'" + hex.EncodeToString(b) + "'"
}

// QuoteText returns the literal of text that is already in charset. It takes the
// collation of whichever column it is compared with.
func QuoteText(charset string, b []byte) string {
	return "_" + charset + " " + QuoteBinary(b)
}

// NewSeries lists count numbers, step apart.
func NewSeries(first, step int64, count int) []int64 {
	series := make([]int64, count)
	for i := range series {
		series[i] = first + int64(i)*step
	}
	return series
}

// BuildSumTable returns a derived table whose column n holds every sum of one number from
// each list. It makes many rows from a short query, on servers with no CTEs too.
func BuildSumTable(lists ...[]int64) string {
	terms := make([]string, len(lists))
	tables := make([]string, len(lists))
	for i, list := range lists {
		selects := make([]string, len(list))
		for j, n := range list {
			selects[j] = "SELECT " + strconv.FormatInt(n, 10) + " v"
		}
		terms[i] = fmt.Sprintf("t%d.v", i)
		tables[i] = fmt.Sprintf("(%s) t%d", strings.Join(selects, " UNION ALL "), i)
	}
	return fmt.Sprintf("(SELECT %s n FROM %s) sums", strings.Join(terms, "+"), strings.Join(tables, ","))
}
