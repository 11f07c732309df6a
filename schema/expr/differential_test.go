package expr_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

const (
	rowCount    = 120
	filterCount = 2000
)

var seed = flag.Uint64("seed", 1, "the seed of the random rows and filters")

// table is a table of random rows on a real server.
type table struct {
	// user has the source's zone and is the oracle; daemon has the daemon's session.
	user, daemon *testbed.Conn
	env          *value.ServerMetadata
	columns      map[string]value.Column
	cells        map[string][][]byte // by select expression, then row
}

func newTable(t *testing.T, server *testbed.MySQL, mariaDB bool, g *generator) *table {
	tbl := &table{
		user: server.MustConnect(t), daemon: server.MustConnect(t), env: value.NewServerMetadata(mariaDB, "SYSTEM"),
		columns: map[string]value.Column{}, cells: map[string][][]byte{},
	}
	require.NoError(t, tbl.user.Exec("CREATE DATABASE d CHARACTER SET utf8mb4", "USE d", "SET sql_mode = 'ALLOW_INVALID_DATES'"))
	require.NoError(t, tbl.user.Exec(g.buildCreateTable(), g.buildInsert(rowCount)))
	require.NoError(t, tbl.daemon.Exec("USE d", "SET character_set_results = NULL, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'"))
	described, err := tbl.daemon.QueryCells("SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME " +
		"FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = 'd'")
	require.NoError(t, err)
	for _, row := range described {
		column := value.Column{
			Name: string(row[0]), Type: string(row[1]), Definition: string(row[2]),
			Charset: string(row[3]), Collation: string(row[4]), IsNullable: true,
		}
		require.NoError(t, tbl.env.LoadMetadata(tbl.daemon.QueryCells, "`d`.`t`", &column))
		tbl.columns[column.Name] = column
	}
	return tbl
}

func (tbl *table) bindFilter(t *testing.T, where string) (*expr.Filter, error) {
	parsed, err := expr.Parse(where)
	require.NoError(t, err, where)
	var columns []value.Column
	for _, name := range parsed.ListColumns() {
		columns = append(columns, tbl.columns[name])
	}
	return parsed.Bind(columns, tbl.env)
}

// encodeRow returns a row as Match takes it.
func (tbl *table) encodeRow(t *testing.T, f *expr.Filter, row int) (values [][]byte) {
	for _, codec := range f.GetCodecs() {
		expression := codec.GetSelectExpression()
		if tbl.cells[expression] == nil {
			rows, err := tbl.daemon.QueryCells("SELECT " + expression + " FROM t ORDER BY id")
			require.NoError(t, err)
			tbl.cells[expression] = slices.Concat(rows...)
		}
		packed := codec.GetNull()
		if cell := tbl.cells[expression][row]; cell != nil {
			packed, _ = codec.GetTextEncoder()(nil, cell)
		}
		values = append(values, packed)
	}
	return values
}

func queryMatchingIDs(conn *testbed.Conn, sql string) (ids []string, err error) {
	rows, err := conn.Query(sql + " ORDER BY id")
	for _, row := range rows {
		if len(row) == 1 || row[1].String == "1" {
			ids = append(ids, row[0].String)
		}
	}
	return ids, err
}

// checkFilter compares one filter with the server's WHERE, and returns how many rows Match decided.
func (tbl *table) checkFilter(t *testing.T, where string, f *expr.Filter, expected []string, random *rand.Rand) (decidedCount int) {
	actual, err := queryMatchingIDs(tbl.daemon, "SELECT id, "+f.GetSQL()+" IS TRUE FROM t")
	if !assert.NoError(t, err, f.GetSQL()) || !slices.Equal(expected, actual) {
		t.Errorf("%s matches %d rows, but %s matches %d", where, len(expected), f.GetSQL(), len(actual))
		return 0
	}
	for row := range rowCount {
		values := tbl.encodeRow(t, f, row)
		wrong := expr.Accept
		if slices.Contains(expected, fmt.Sprint(row)) {
			wrong = expr.Reject
		}
		result := f.Match(values)
		partial := slices.Clone(values)
		partial[random.IntN(len(partial))] = nil
		if result == wrong || f.Match(partial) == wrong {
			t.Errorf("%s is wrongly %d for %q, or for %q", where, wrong, values, partial)
			break
		}
		if result != expr.Indeterminate {
			decidedCount++
		}
	}
	return decidedCount
}

func TestFiltersAgreeWithTheServer(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, source testbed.Source) {
		server := testbed.NewMySQL(t, source, testbed.MySQLOptions{Env: []string{"TZ=CET-1CEST,M3.5.0,M10.5.0/3"}})
		installed := map[string]bool{}
		for _, row := range server.MustQuery(t, "SELECT COLLATION_NAME FROM information_schema.COLLATIONS") {
			installed[row[0].String] = true
		}
		g := newGenerator(*seed, installed)
		tbl := newTable(t, server, source.MariaDB, g)
		checked := 0
		decidedCount := 0
		for range filterCount {
			where := g.generateCondition(g.IntN(3))
			f, err := tbl.bindFilter(t, where)
			if err != nil {
				assert.Regexp(t, "is not a date|is a date|TIMESTAMP|only an integer", err.Error())
				continue
			}
			// The server rejects some mixtures of collations and types, and then there is no result to compare with.
			if expected, err := queryMatchingIDs(tbl.user, "SELECT id FROM t WHERE "+where); err == nil {
				checked++
				decidedCount += tbl.checkFilter(t, where, f, expected, g.Rand)
			}
		}
		t.Logf("%d filters, decided %d%% of the rows", checked, 100*decidedCount/(checked*rowCount))
		assert.Greater(t, checked, filterCount*3/4)
		assert.Greater(t, decidedCount, checked*rowCount/2)

		for _, skippedOrRepeated := range []string{"2024-03-31 02:30:00", "2024-10-27 02:30:00"} {
			_, err := tbl.bindFilter(t, "c_timestamp < '"+skippedOrRepeated+"'")
			assert.ErrorContains(t, err, "skip or repeat")
		}
		t.Run("every pair of ASCII characters", func(t *testing.T) { checkASCII(t, tbl, g) })
	})
}

// checkASCII compares Match with each collation's equality of two strings.
func checkASCII(t *testing.T, tbl *table, g *generator) {
	var texts []string
	for c := range 128 {
		texts = append(texts, fmt.Sprintf("a%c", c))
	}
	texts = append(texts, "", "a", "ch", "cH", "aA", "ll", "Ll", "ss")
	var rows []string
	for i, text := range texts {
		rows = append(rows, fmt.Sprintf("(%d, x'%x')", i, text))
	}
	parsed, err := expr.Parse("a = b")
	require.NoError(t, err)
	for _, c := range g.columns {
		if !strings.HasPrefix(c.definition, "VARCHAR") {
			continue
		}
		require.NoError(t, tbl.user.Exec("DROP TABLE IF EXISTS pairs", "CREATE TABLE pairs (id INT, v "+c.definition+")",
			"INSERT INTO pairs VALUES "+strings.Join(rows, ",")))
		same, err := queryMatchingIDs(tbl.user, "SELECT a.id * 1000 + b.id AS id FROM pairs a, pairs b WHERE a.v = b.v")
		require.NoError(t, err)
		f, err := parsed.Bind([]value.Column{tbl.columns[c.name], tbl.columns[c.name]}, tbl.env)
		require.NoError(t, err)
		for i, a := range texts {
			for j, b := range texts {
				result := f.Match(encodeCells(t, f, a, b))
				if result != expr.Indeterminate && (result == expr.Accept) != slices.Contains(same, fmt.Sprint(i*1000+j)) {
					t.Fatalf("%s: %q = %q is wrongly %d", c.definition, a, b, result)
				}
			}
		}
	}
}
