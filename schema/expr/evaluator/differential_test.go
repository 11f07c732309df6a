package evaluator_test

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

var (
	roundCount = flag.Int("rounds", 3, "the number of random expressions of each form, for each source")
	seed       = flag.Uint64("seed", 1, "the seed of the rows and the expressions")
)

const rowCount = 60

// fixture is a table of sampleColumns on a real server, with the binlog events of its rows.
type fixture struct {
	conn     *source.Conn
	metadata *value.ServerMetadata
	version  schema.TableVersion
	columns  []value.ColumnMetadata
	events   []rowcodec.Rows
}

func newFixture(tb testing.TB, flavor testbed.Source, insertStatement string) *fixture {
	server := testbed.NewMySQL(tb, flavor, testbed.MySQLOptions{Env: []string{"TZ=CET-1CEST,M3.5.0,M10.5.0/3"}})
	definitions := []string{"id INT PRIMARY KEY"}
	for _, column := range sampleColumns {
		definitions = append(definitions, column.name+" "+column.definition+" NULL")
	}
	server.MustExec(tb, "SET NAMES utf8mb4", "SET sql_mode = 'ALLOW_INVALID_DATES'", "CREATE DATABASE d CHARSET utf8mb4", "CREATE TABLE d.t ("+strings.Join(definitions, ", ")+")")
	if _, err := server.Query("SELECT MD5('')"); err != nil {
		server.MustExec(tb, "INSTALL COMPONENT 'file://component_classic_hashing'")
	}
	settings := config.MySQL{Host: testbed.Host, Port: server.Port, User: testbed.User, Password: testbed.Password}
	conn, err := source.Dial(tb.Context(), settings)
	require.NoError(tb, err)
	stream, err := binlog.OpenAtEnd(tb.Context(), settings, conn)
	require.NoError(tb, err)
	defer stream.Close()
	server.MustExec(tb, insertStatement)

	f := &fixture{conn: conn, metadata: conn.Server.NewMetadata()}
	f.version, err = conn.ReadTableVersion(ddl.Name{Database: "d", Table: "t"})
	require.NoError(tb, err)
	require.ErrorIs(tb, stream.Run(f.collectEvents), io.EOF)
	return f
}

func generateRows(random *rand.Rand) string {
	rows := make([]string, rowCount)
	for id := range rows {
		values := []string{fmt.Sprint(id)}
		for _, column := range sampleColumns {
			// The first rows have each value once.
			choices := append([]string{"NULL"}, column.values...)
			if id < len(choices) {
				choices = choices[id : id+1]
			}
			values = append(values, pickRandom(random, choices))
		}
		rows[id] = "(" + strings.Join(values, ", ") + ")"
	}
	return strings.Join(rows, ", ")
}

func (f *fixture) collectEvents(events []binlog.Event) error {
	for _, event := range events {
		if rows := event.Rows; len(rows.Images) > 0 {
			f.columns = event.Table.Columns
			f.events = append(f.events, rowcodec.Rows{Action: rows.Action, After: slices.Clone(rows.After), Images: slices.Clone(rows.Images)})
		}
		if event.Kind == binlog.Commit && f.events != nil {
			return io.EOF
		}
	}
	return nil
}

// bindColumns maps id and columns. The error is that of the source.
func (f *fixture) bindColumns(tb testing.TB, columns ...mapping.Column) (*mapping.BoundTable, error) {
	specs := []mapping.Spec{{Pattern: schema.Pattern{Database: "d", Table: "t"}, Columns: append([]mapping.Column{{Name: "id"}}, columns...)}}
	layout, err := mapping.NewTupleLayout(specs, []*schema.Table{&f.version.Table}, mapping.SpaceOptions{}, mapping.ExistingFormat{IsManaged: true})
	require.NoError(tb, err)
	space, err := mapping.NewSpace("s", layout, specs)
	require.NoError(tb, err, "%v", columns)
	return f.conn.BindTable(space.Mappings[0], 1, space.Mappings[0].ProjectColumns(f.version), f.metadata)
}

func formatChange(row change.Change) string {
	if row.Kind == change.Insert {
		return fmt.Sprintf("%.60s %+q", value.FormatValue(row.Values), row.Values)
	}
	return string(row.Values)
}

// compareWithScan checks each value that the decoder computes against a scan, and returns their number.
func (f *fixture) compareWithScan(t *testing.T, table *mapping.BoundTable) int {
	decoder, err := rowcodec.NewDecoder(table, f.columns)
	require.NoError(t, err)
	var changes change.Buffer
	for i := range f.events {
		require.NoError(t, decoder.Decode(&f.events[i], &changes))
	}
	require.Len(t, changes.Changes, rowCount)
	var ids []string
	for id, row := range changes.Changes {
		if row.Kind != change.InvalidateKey {
			ids = append(ids, fmt.Sprint(id))
		}
	}
	if ids == nil {
		return 0
	}
	expression := table.ValueEncoders[0].Expression
	builder := rowcodec.NewSelectBuilder(table, false)
	statement := "SELECT id, " + table.ValueEncoders[0].Codec.GetSelectExpression() + " FROM d.t WHERE id IN (" + strings.Join(ids, ",") + ")"
	var mismatches []string
	err = f.conn.StreamTable(table, statement, func(cells [][]byte) {
		scanned := builder.ConvertRow(cells)
		id := int(scanned.Key[1])
		if expected, actual := formatChange(scanned), formatChange(changes.Changes[id]); expected != actual {
			mismatches = append(mismatches, fmt.Sprintf("row %d: expected %.150s, actual %.150s", id, expected, actual))
		}
	})
	if err != nil || mismatches != nil {
		t.Errorf("%s [%s]: error %v, %d mismatches %s", expression.Result.Name, expression.Result.Definition, err, len(mismatches), mismatches[:min(len(mismatches), 1)])
	}
	return len(ids)
}

// commonExpressions must be evaluated for at least a third of the rows, many of which have extreme values.
var commonExpressions = splitForms(`small * 2 + 1; price * small; price / 3; natural_number / 1; ROUND(price * 1.2, 2); FLOOR(price); ABS(small); ratio * 2; COALESCE(price, 0);
	(small > 0 AND status = 'a') IS TRUE; (flags = 1) IS TRUE; name IN ('a', 'b'); name LIKE 'a%'; NULLIF(name, ''); IF(small, name, 'x'); LOWER(name); UPPER(latin_name);
	CONCAT(name, '-', id); CONCAT_WS(' ', name, status); SUBSTRING(name, 2, 3); TRIM(name); LENGTH(name); REPLACE(name, 'a', 'b'); SUBSTRING_INDEX(name, '@', -1);
	MD5(name); SHA1(name); SHA2(name, 256); CRC32(name); HEX(bytes); UNHEX(MD5(CONCAT(id, ':', name))); CAST(price AS SIGNED); CAST(small AS CHAR);
	DATE(moment); YEAR(created); DATE_FORMAT(moment, '%Y-%m'); UNIX_TIMESTAMP(created); day + INTERVAL 1 MONTH; DATEDIFF(moment, '2030-01-01'); created > '2030-01-01';
	JSON_EXTRACT(doc, '$.items[*].sku'); JSON_UNQUOTE(JSON_EXTRACT(doc, '$.a')); JSON_LENGTH(doc, '$.items'); JSON_OBJECT('name', name, 'id', id); doc IS NULL; 1; 'a'`)

// unsupportedElements are the columns whose JSON value MariaDB formats by rules of its own.
var unsupportedElements = []string{"padded", "flags", "single", "fixed_double"}

func TestEvaluatorMatchesTheSource(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, flavor testbed.Source) {
		random := rand.New(rand.NewPCG(*seed, 2))
		f := newFixture(t, flavor, "INSERT INTO d.t VALUES "+generateRows(random))
		requireEvaluated := func(column mapping.Column) {
			table, err := f.bindColumns(t, column)
			require.NoError(t, err)
			assert.Empty(t, table.ListRereadWarnings())
			assert.GreaterOrEqual(t, f.compareWithScan(t, table), rowCount/3, column.Expression)
		}
		for _, sql := range commonExpressions {
			requireEvaluated(mapping.Column{Expression: sql, As: "result"})
		}
		for _, column := range sampleColumns {
			if !flavor.MariaDB || !slices.Contains(unsupportedElements, column.name) {
				requireEvaluated(mapping.Column{Expression: "JSON_ARRAY(" + column.name + ")", As: "result", Path: "$[0]"})
			}
		}

		expressionCount := 0
		evaluatedCount := 0
		for round := range *roundCount {
			for _, class := range slices.Sorted(maps.Keys(productions)) {
				for _, form := range splitForms(productions[class][1]) {
					expressionCount++
					if f.checkRandomExpression(t, expandForm(random, form, round%3), class == "json") {
						evaluatedCount++
					}
				}
			}
		}
		t.Logf("%d of %d random expressions were evaluated", evaluatedCount, expressionCount)
		assert.Greater(t, evaluatedCount, expressionCount/2)
	})
}

// checkRandomExpression reports whether the daemon evaluates sql.
func (f *fixture) checkRandomExpression(t *testing.T, sql string, comparesText bool) bool {
	if f.conn.Server.IsMariaDB {
		sql = strings.ReplaceAll(sql, "doc->>'$.a'", "JSON_UNQUOTE(JSON_EXTRACT(doc, '$.a'))")
	}
	column := mapping.Column{Expression: sql, As: "result"}
	if comparesText {
		column.Type = "string"
	}
	table, err := f.bindColumns(t, column)
	if err != nil {
		// The server lacks a function, or cannot combine the collations.
		require.True(t, source.IsTableError(err), err)
		return false
	}
	return f.compareWithScan(t, table) > 0
}
