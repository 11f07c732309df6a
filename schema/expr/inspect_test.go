package expr_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/expr"
)

const itemsTable = `JSON_TABLE(doc, '$.items[*]' COLUMNS (n FOR ORDINALITY, sku VARCHAR(20) PATH '$.sku')) AS j`

var columnsByExpression = map[string][]string{
	"1 + 1":                                    nil,
	"LOWER(email)":                             {"email"},
	"a + `b c` * A -- NOW()":                   {"a", "b c"},
	"CONCAT('RAND()', \"@x\", `now`)":          {"now"},
	"doc->>'$.a'":                              {"doc"},
	"CAST(a AS DECIMAL(10, 2)) IN (1, 2)":      {"a"},
	"d + INTERVAL (n) DAY > DATE '2030-01-01'": {"d", "n"},
	"CASE WHEN a THEN (b) ELSE TRIM(LEADING c FROM d) END":                    {"a", "b", "c", "d"},
	"UNIX_TIMESTAMP(created) DIV 60":                                          {"created"},
	"JSON_VALUE(doc, '$.a' RETURNING CHAR(5))":                                {"doc"},
	"1 MEMBER OF (tags)":                                                      {"tags"},
	"(SELECT JSON_ARRAYAGG(j.sku) FROM " + itemsTable + " WHERE n < maximum)": {"doc", "maximum"},
	"(SELECT COUNT(*) + SUM(n * price) FROM " + itemsTable + ")":              {"doc", "price"},
	"EXISTS (SELECT sku AS s FROM " + itemsTable + " ORDER BY s)":             {"doc"},
}

func TestInspectListsColumns(t *testing.T) {
	for sql, expected := range columnsByExpression {
		analysis, err := expr.Inspect(sql)
		require.NoError(t, err, sql)
		require.Equal(t, expected, analysis.Columns, sql)
	}
}

func TestInspectRemovesComments(t *testing.T) {
	analysis, err := expr.Inspect(" /* a */ TRIM (a)/**/-\n-1 # b")
	require.NoError(t, err)
	require.Equal(t, "TRIM(a) - -1", analysis.SQL)
}

// In each key, ^ precedes the construct that is refused.
var reasonByRefusedExpression = map[string]string{
	"a + ^RAND()":             "RAND() returns a different value",
	"a > ^now ()":             "NOW() reads the clock",
	"a > ^CURRENT_DATE":       "reads the clock",
	"a - ^UNIX_TIMESTAMP( )":  "reads the clock",
	"a = ^@x":                 "variable",
	"a = ^@@sql_mode":         "variable",
	"a ^|| b":                 "sql_mode",
	"a = ^?":                  "parameter",
	"a = ^:name":              "parameter",
	"1 + ^score(a)":           "stored function",
	"app.^lower(a)":           "stored function",
	"^`lower`(a)":             "stored function",
	"1 + ^SUM(a)":             "aggregates",
	"^COUNT(*)":               "aggregates",
	"SUM(a) ^OVER ()":         "window function",
	"^ROW_NUMBER() OVER ()":   "window function",
	"a IN (^SELECT b FROM t)": "subquery",
	"^CONNECTION_ID()":        "session",
	"^SLEEP(1)":               "side effect",
	"^LOAD_FILE(a)":           "side effect",
	"a ^/*!50000 + 1 */":      "executable comment",
	"a ^/*M! + 1 */":          "executable comment",
	"1 + ^t.a":                "qualifier",
	"a^, b":                   "list",
	"a^; SELECT 1":            "one expression",
	"a^) OR (b":               "not balanced",
	"a /* c */ ^b + 1":        "syntax error",
	"a ^FROM t":               "syntax error",
	"a = ^'b":                 "never closed",
	"^":                       "empty",
	"^NEXT VALUE FOR s":       "sequence",
	"(SELECT ^SUM(price) FROM " + itemsTable + ")":        "aggregates",
	"(^SELECT 1 FROM " + itemsTable + " JOIN t ON n = b)": "subquery",
	strings.Repeat("(", 32) + "^(a":                       "nested",
}

func TestInspectRefusesWithOffset(t *testing.T) {
	for marked, expectedReason := range reasonByRefusedExpression {
		_, err := expr.Inspect(strings.Replace(marked, "^", "", 1))
		var refusal *expr.RefusalError
		require.ErrorAs(t, err, &refusal, marked)
		require.ErrorContains(t, err, expectedReason, marked)
		require.Equal(t, strings.Index(marked, "^"), refusal.Offset, marked)
	}
}

func FuzzInspect(f *testing.F) {
	for sql := range columnsByExpression {
		f.Add(sql)
	}
	for marked := range reasonByRefusedExpression {
		f.Add(strings.Replace(marked, "^", "", 1))
	}
	f.Fuzz(func(t *testing.T, sql string) {
		analysis, err := expr.Inspect(sql)
		if err != nil {
			var refusal *expr.RefusalError
			require.ErrorAs(t, err, &refusal)
			require.LessOrEqual(t, refusal.Offset, len(sql))
			return
		}
		again, err := expr.Inspect(analysis.SQL)
		require.NoError(t, err)
		require.Equal(t, analysis.SQL, again.SQL)
		require.Equal(t, analysis.Columns, again.Columns)
	})
}
