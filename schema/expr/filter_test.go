package expr_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/value"
)

var columns = map[string]value.Column{
	"n":     {Type: "bigint", Definition: "bigint unsigned"},
	"price": {Type: "decimal", Definition: "decimal(10,2)"},
	"ratio": {Type: "double", Definition: "double"},
	"day":   {Type: "date", Definition: "date"},
	"ts":    {Type: "timestamp", Definition: "timestamp", IsNullable: true},
	"ci":    {Type: "varchar", Definition: "varchar(9)", Charset: "utf8mb4", Collation: "utf8mb4_general_ci"},
	"nopad": {Type: "varchar", Definition: "varchar(9)", Charset: "utf8mb4", Collation: "utf8mb4_0900_ai_ci"},
	"bin":   {Type: "varchar", Definition: "varchar(9)", Charset: "utf8mb4", Collation: "utf8mb4_bin"},
	"tr":    {Type: "varchar", Definition: "varchar(9)", Charset: "utf8mb4", Collation: "utf8mb4_turkish_ci"},
	"state": {Type: "enum", Definition: "enum('new','paid')", Charset: "utf8mb4", Collation: "utf8mb4_general_ci", Labels: []string{"new", "paid"}},
}

// bindFilter binds a condition to columns, in a zone two hours ahead of UTC. Any other name is an INT.
func bindFilter(where string) (*expr.Filter, error) {
	parsed, err := expr.Parse(where)
	if err != nil {
		return nil, err
	}
	env := value.NewServerMetadata(false, "+02:00")
	if err := env.LoadMetadata(nil, "", new(columns["ts"])); err != nil {
		return nil, err
	}
	var bound []value.Column
	for _, name := range parsed.ListColumns() {
		column, ok := columns[strings.ToLower(name)]
		if !ok {
			column = value.Column{Type: "int", Definition: "int"}
		}
		column.Name = name
		bound = append(bound, column)
	}
	return parsed.Bind(bound, env)
}

const null, unavailable = "<null>", "<unavailable>"

// encodeCells encodes a row's cells.
func encodeCells(tb testing.TB, f *expr.Filter, cells ...string) [][]byte {
	values := make([][]byte, len(cells))
	for i, cell := range cells {
		var err error
		switch codec := f.GetCodecs()[i]; cell {
		case null:
			values[i] = codec.GetNull()
		case unavailable:
		default:
			values[i], err = codec.GetTextEncoder()(nil, []byte(cell))
			if err != nil {
				tb.Fatal(err)
			}
		}
	}
	return values
}

func TestMatchDecidesCommonCasesWithoutAllocating(t *testing.T) {
	const accept, reject, indeterminate = expr.Accept, expr.Reject, expr.Indeterminate
	for _, c := range []struct {
		where, row string
		expected   expr.MatchResult
	}{
		{"n = 18446744073709551615", "18446744073709551614", reject},
		{"n > -1 AND n < 0.5", "0", accept},
		{"n = '7'", "7", accept},
		{"n", "0", reject},
		{"n NOT IN (1, 3)", "2", accept},
		{"n NOT IN (1, 3)", null, reject},
		{"NOT n = 1", null, reject},
		{"NOT n <=> 1", null, accept},
		{"n = 1 OR a = 1", "1|" + unavailable, accept},
		{"n = 1 AND a = 1", null + "|" + unavailable, reject},
		{"n = 1 AND a IS NULL", "1|" + unavailable, indeterminate},
		{"a = 1 OR b = 1 AND c = 1", "1|0|0", accept},
		{"price BETWEEN 9.5 AND 10", "10.00", accept},
		{"price <= n", "10.00|10", accept},
		{"ratio < 1e-3", "0.0001", accept},
		{"day >= '2024-02-29 00:00:01'", "2024-02-29", reject},
		{"ts = '2024-03-01'", "2024-02-29 22:00:00", accept},
		{"ts > 0", "0000-00-00 00:00:00", reject},
		{"state IN ('PAID', 'sent')", "2", accept},
		{"state = 2", "2", indeterminate},
		{"ci = 'eva'", "EVA  ", accept},
		{"nopad = 'eva'", "EVA  ", reject},
		{"bin = 'eva'", "EVA", reject},
		{"bin > 'z'", "é", accept},
		{"ci = 'eva'", "Éva", indeterminate},
		{"ci = 'Éva'", "Éva", accept},
		{"ci = 'Paris'", "München", reject},
		{"ci < 'b'", "a", indeterminate},
		{"tr = 'i'", "I", indeterminate},
	} {
		f, err := bindFilter(c.where)
		require.NoError(t, err, c.where)
		values := encodeCells(t, f, strings.Split(c.row, "|")...)
		assert.Equal(t, c.expected, f.Match(values), "%s for %s", c.where, c.row)
		assert.Zero(t, testing.AllocsPerRun(5, func() { f.Match(values) }), c.where)
	}
}

func TestSQLIsGeneratedFromSyntaxTree(t *testing.T) {
	for where, expected := range map[string]string{
		"TRUE":                                         "(1 <> 0)",
		"not a and b is not null -- why":               "((NOT (`a` <> 0)) AND (NOT (`b` IS NULL)))",
		"`a``b` in (-1, + 2.5, null)":                  "(`a``b` IN (-1, 2.5, NULL))",
		`ci = "it's \\ \n" /* ; */`:                    "(`ci` = 'it''s \\\\ \\n')",
		"ts not between '0000-00-00' and '2024-01-01'": "(NOT (`ts` BETWEEN '0000-00-00 00:00:00' AND '2023-12-31 22:00:00'))",
		"'2024-01-01 10:00:00.5' < ts":                 "('2024-01-01 08:00:00.5' < `ts`)",
		"day is not null or day = '2024-01-01'":        "((NOT (`day` IS NULL)) OR (`day` = '2024-01-01 00:00:00'))",
	} {
		f, err := bindFilter(where)
		require.NoError(t, err, where)
		assert.Equal(t, expected, f.GetSQL())
	}
}

func TestColumnsAreDistinctInAnyCase(t *testing.T) {
	parsed, err := expr.Parse("b = A OR `a` = 1 OR B IN (c, 'd')")
	require.NoError(t, err)
	assert.Equal(t, []string{"b", "A", "c"}, parsed.ListColumns())
}

func buildColumnDisjunction(count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("c", i)
	}
	return strings.Join(names, " OR ")
}

var errorCases = []struct{ where, message string }{
	{"ts > NOW()", "function NOW()"},
	{"day < current_date", "function current_date()"},
	{"lower (ci) = 'a'", "function lower()"},
	{"a IN (SELECT 1)", "subquery"},
	{"a = (select 1)", "subquery"},
	{"a = ANY (SELECT 1)", "subquery"},
	{"NOT EXISTS (SELECT 1)", "subquery"},
	{"ci LIKE 'a%'", `"LIKE"`},
	{"ci NOT REGEXP 'a'", `"REGEXP"`},
	{"a = @limit", "variable"},
	{"a = 1; SELECT 1", `";"`},
	{"a + 1 = 2", `"+"`},
	{"a = 1 || b = 1", `"||"`},
	{"a IS TRUE", `"TRUE"`},
	{"a = 1 = 1", `"="`},
	{"WHERE a = 1", `"WHERE"`},
	{"t.a = 1", `"t."`},
	{"a = 0x1F", "0x1F"},
	{"day = DATE '2024-01-01'", `"DATE" before a string`},
	{"a = 1e999", "1e999"},
	{"a IN ()", `")"`},
	{"(a = 1", "ends where it needs )"},
	{"", "ends where"},
	{"ci = 'a", "quote is never closed"},
	{"a = 1 /* b", "comment is never closed"},
	{"ci = '\xff'", "UTF-8"},
	{`"ci" = 'a'`, "backticks"},
	{"ci", "only an integer"},
	{"day = '2024-02-30'", "is not a date"},
	{"ts > 1700000000", "is not a date"},
	{"ts > '1970-01-01 02:00:00'", "before the first TIMESTAMP"},
	{"day IN (n, '2024-01-01')", "only one is a date"},
	{"ts > day", "time zone"},
	{"day IS NULL", "zero date"},
	{"NOT day IS NOT NULL", "zero date"},
	{strings.Repeat("(", 33) + "a" + strings.Repeat(")", 33), "more than 32 deep"},
	{strings.Repeat("NOT ", 33) + "a", "more than 32 deep"},
	{strings.Repeat(" ", 64<<10) + "a", "limit is 65536"},
	{buildColumnDisjunction(257), "more than 256 columns"},
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, c := range errorCases {
		_, err := bindFilter(c.where)
		assert.ErrorContains(t, err, c.message, "%.80s", c.where)
	}
}

// FuzzParse checks that the SQL of whatever is accepted reads back as the same filter.
func FuzzParse(f *testing.F) {
	for _, c := range errorCases {
		f.Add(c.where[:min(len(c.where), 200)])
	}
	f.Add("NOT (a <=> -1.5e3 OR `b``` IN (1, NULL)) AND bin NOT BETWEEN 'a\\\\''' AND \"\\%\\0\" AND day > '2024-01-01'")
	f.Fuzz(func(t *testing.T, where string) {
		first, err := bindFilter(where)
		if err != nil {
			return
		}
		second, err := bindFilter(first.GetSQL())
		if err != nil {
			require.Regexp(t, "deep|the limit is", err.Error())
			return
		}
		// A TIMESTAMP's literals move by the zone each time.
		if !strings.Contains(strings.ToLower(first.GetSQL()), "`ts`") {
			require.Equal(t, first.GetSQL(), second.GetSQL())
		}
		unknown := make([][]byte, len(first.GetCodecs()))
		require.Equal(t, first.Match(unknown), second.Match(unknown))
	})
}

func BenchmarkMatch(b *testing.B) {
	f, err := bindFilter("ts IS NULL AND n > 100 AND state IN ('new', 'paid')")
	require.NoError(b, err)
	values := encodeCells(b, f, null, "4711", "2")
	for b.Loop() {
		f.Match(values)
	}
}
