package query

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	positionMarker = "▸"
	fromUsers      = "SELECT u.id FROM app.users u "
)

func formatFieldQuery(item string) string { return fieldPrefix + item + fieldSuffix }

// refusalCases maps a query, with positionMarker at the error, to a pattern of the message.
var refusalCases = map[string]string{
	"▸":                            "does not start with SELECT",
	"▸DELETE FROM app.users":       "does not start with SELECT",
	"▸WITH x AS (SELECT 1) SELECT": "WITH is not supported; join",
	"SELECT ▸DISTINCT id":          "DISTINCT is not supported; remove",
	"SELECT id, ▸FROM app.users":   `expected an expression, found "FROM"`,
	"SELECT id▸":                   "expected a comma or FROM, found the end",
	"SELECT id AS ▸order FROM a.b": "backticks",
	"SELECT ▸'id FROM app.users":   "quote is never closed",
	"SELECT 'é', ▸\xff":            "not UTF-8",
	"SELECT ▸“id”":                 "typographic quote",
	"SELECT id /*!50700 ▸, a */":   "executable comment",
	"SELECT id ▸INTO @a FROM a.b":  "INTO",
	"SELECT id\r\n  FROM ▸users":   "no database.*write DATABASE.users",
	"SELECT id FROM ▸app.user":     "no table app.user",
	"SELECT 1 FROM ▸app.logs":      "ADD PRIMARY KEY",
	"SELECT id FROM ▸(SELECT 1) x": "derived table",
	"SELECT ▸* FROM app.emails":    "list the columns: emails.user_id, emails.email$",
	"SELECT ▸e.* FROM app.emails e JOIN app.users ON id = user_id": "list the columns: e.user_id, e.email$",
	"▸SELECT login, id + 0 id FROM app.users u":                    "add u.id to the select list, or list the fields of another",
	"SELECT id, ▸id + 1 FROM app.users":                            `write id \+ 1 AS NAME`,
	"SELECT id, ▸login ID FROM app.users":                          `two fields have the name "ID"`,

	fromUsers + "; ▸SELECT 1":                                                         "second statement",
	fromUsers + "▸GROUP BY id":                                                        `GROUP BY.*\(SELECT COUNT`,
	fromUsers + "WHERE id ▸HAVING id":                                                 "HAVING",
	fromUsers + "▸UNION SELECT 1":                                                     "UNION",
	fromUsers + "▸ORDER BY id":                                                        "ORDER BY.*index",
	fromUsers + "▸LIMIT 1":                                                            "LIMIT",
	fromUsers + "▸FOR UPDATE":                                                         "locking clause",
	fromUsers + "▸RIGHT JOIN app.emails e ON 1":                                       "RIGHT JOIN.*use LEFT JOIN",
	fromUsers + "▸NATURAL JOIN app.emails":                                            "NATURAL JOIN.*USING",
	fromUsers + "▸CROSS JOIN app.emails":                                              "CROSS JOIN",
	fromUsers + ", ▸app.emails":                                                       "no equality of columns joins emails",
	fromUsers + "JOIN ▸app.emails u":                                                  "two tables have the name",
	fromUsers + "JOIN app.emails USING (▸id)":                                         `no column "id" in app.emails`,
	fromUsers + "JOIN app.cities c ON ▸id = city_id":                                  "ambiguous; write u.id or c.id",
	fromUsers + "JOIN app.cities c ON c.id = ▸e.user_id JOIN app.emails e":            "names no table.*a later table",
	fromUsers + "JOIN ▸app.photos p ON p.user_id = u.id":                              `multiplies rows.*JSON_ARRAYAGG\(…\) FROM app.photos p WHERE p.user_id = u.id.*ADD UNIQUE`,
	fromUsers + "JOIN ▸app.city_names n ON n.city_id = u.city_id AND lang = 0":        "multiplies rows",
	fromUsers + "JOIN ▸app.city_names USING (city_id) WHERE lang = DATE '2030-01-01'": "multiplies rows",
	fromUsers + "JOIN ▸app.countries k ON legacy_code = login":                        "multiplies rows.*collation",
	fromUsers + "JOIN app.countries k ON ▸code = id":                                  "converts values",
	fromUsers + "JOIN app.cities c ON c.id = ▸city_id + 1":                            "only one table",
	fromUsers + "JOIN app.cities c ON c.id = ▸city_id OR c.id = 1":                    "only one table",
	fromUsers + "JOIN app.cities c ON c.id = city_id JOIN app.plans n ON n.id = u.id AND ▸n.tenant = c.tenant": "one earlier table",
	// The first join is case-sensitive and the second is not, so token cannot replace slug.
	fromUsers + "JOIN app.cities c ON c.slug = u.token JOIN app.city_names n ON n.city_id = u.id AND ▸n.lang = c.slug": "one earlier table",
	fromUsers + "JOIN app.emails e ON user_id = id LEFT JOIN app.cities c ON c.id = city_id AND ▸e.email = u.login":    "does not read the joined table",
	fromUsers + "LEFT JOIN app.cities c ON c.id = city_id AND ▸EXISTS (SELECT 1" + ownPhotos + ")":                     "EXISTS is not supported in the ON",
	fromUsers + "LEFT JOIN app.cities c ON c.id = city_id AND ▸day > NOW()":                                            "must be on the joined table",
	fromUsers + "LEFT JOIN app.photos p USING (id) WHERE ▸created_at IS NULL OR created_at > NOW()":                    "accepts NULL",
	fromUsers + ", ▸JSON_TABLE(doc, '$' COLUMNS (a INT PATH '$')) j":                                                   "JSON_TABLE multiplies rows",
	fromUsers + "WHERE u.day ▸< NOW()":                             "rows would appear",
	fromUsers + "WHERE id = ▸?":                                    "parameters",
	fromUsers + "WHERE id IN ▸(SELECT user_id FROM app.photos)":    `write \[NOT\] EXISTS`,
	fromUsers + "WHERE id OR ▸EXISTS (SELECT 1" + ownPhotos + ")":  "EXISTS must be a whole field",
	fromUsers + "WHERE ▸(SELECT COUNT(*)" + ownPhotos + ") > 0":    "whole field.*EXISTS",
	fromUsers + "WHERE EXISTS (SELECT ▸COUNT(*)" + ownPhotos + ")": "always true",

	formatFieldQuery("▸u.logn"):                                                                     `no column "logn" in app.users; did you mean "login"`,
	formatFieldQuery("▸users.id"):                                                                   "one of u, e, c",
	formatFieldQuery("▸@a"):                                                                         "variable",
	formatFieldQuery("u.id\n  + ▸RAND()"):                                                           "RAND.*different value",
	formatFieldQuery("DATEDIFF(▸NOW(), day)"):                                                       "reads the clock",
	formatFieldQuery("▸score(u.id)"):                                                                "stored function",
	formatFieldQuery("▸app.score(u.id)"):                                                            "stored function",
	formatFieldQuery("▸ROW_NUMBER() OVER ()"):                                                       "window functions",
	formatFieldQuery("▸COUNT(*)"):                                                                   "only in a subquery",
	formatFieldQuery("CONCAT(login, ▸email)"):                                                       "reads both u.login and e.email",
	formatFieldQuery("JSON_OBJECT(▸login, email)"):                                                  "constant keys",
	formatFieldQuery("1 + ▸(SELECT MAX(id)" + ownPhotos + ")"):                                      "whole field",
	formatFieldQuery("(SELECT ▸MAX(id) + 1" + ownPhotos + ")"):                                      "whole result",
	formatFieldQuery("(SELECT COUNT(▸DISTINCT url)" + ownPhotos + ")"):                              `COUNT\(DISTINCT`,
	formatFieldQuery("(SELECT ▸GROUP_CONCAT(url ORDER BY id DESC SEPARATOR ',')" + ownPhotos + ")"): "GROUP_CONCAT is not supported.*JSON_ARRAYAGG",
	formatFieldQuery("(SELECT JSON_ARRAYAGG(url ▸ORDER BY id)" + ownPhotos + ")"):                   "does not accept ORDER BY",
	formatFieldQuery("(SELECT JSON_ARRAYAGG(url)" + ownPhotos + " ▸ORDER BY id)"):                   "no effect",
	formatFieldQuery("(SELECT id, ▸url" + ownPhotos + ")"):                                          "one value",
	formatFieldQuery("▸(SELECT url" + ownPhotos + " LIMIT 1)"):                                      "ORDER BY p.id DESC LIMIT 1",
	formatFieldQuery("(SELECT url" + ownPhotos + " ORDER BY id ▸LIMIT 2)"):                          "only LIMIT 1",
	formatFieldQuery("(SELECT url" + ownPhotos + " ORDER BY id ▸LIMIT 1, 1)"):                       "only LIMIT 1",
	formatFieldQuery("(SELECT url" + ownPhotos + " ORDER BY ▸2 LIMIT 1)"):                           "names no item",
	formatFieldQuery("(SELECT SUM(size * ▸u.id)" + ownPhotos + ")"):                                 "outer column u.id",
	formatFieldQuery("(SELECT COUNT(*)" + ownPhotos + " AND ▸u.end)"):                               "outer column u.end",
	formatFieldQuery("(SELECT COUNT(*)" + ownPhotos + " AND ▸EXISTS (SELECT 1 FROM app.plans))"):    "inside a subquery",
	formatFieldQuery("(SELECT COUNT(*) FROM ▸app.photos)"):                                          "not correlated.*u.id",
	formatFieldQuery("(SELECT COUNT(*) FROM app.users v WHERE ▸v.city_id = u.city_id)"):             "root table u, on a unique key",
	formatFieldQuery("(SELECT COUNT(*) FROM app.photos p WHERE ▸p.user_id = c.id)"):                 "correlated on c.id",
	formatFieldQuery("IFNULL((SELECT SUM(size)" + ownPhotos + "), ▸'none')"):                        "must be a number",
	formatFieldQuery("IFNULL((SELECT JSON_ARRAYAGG(size)" + ownPhotos + "), ▸0)"):                   "empty array",
}

func TestRefusals(t *testing.T) {
	for markedText, expectedPattern := range refusalCases {
		before, after, _ := strings.Cut(markedText, positionMarker)
		_, err := resolveText(before+after, Options{})
		refusal, isRefusal := errors.AsType[*Error](err)
		if !assert.True(t, isRefusal, markedText) {
			continue
		}
		lines := strings.Split(before, "\n")
		position := fmt.Sprintf("^line %d, column %d: ", len(lines), utf8.RuneCountInString(lines[len(lines)-1])+1)
		assert.Regexp(t, position+".*"+expectedPattern, refusal.Error(), markedText)
	}
}

func TestErrorsOfAllFieldsAreReported(t *testing.T) {
	_, err := resolveText("SELECT id,\nRAND() a,\nlogn FROM app.users", Options{})
	require.Error(t, err)
	assert.Regexp(t, "^line 2, column 1: .*\nline 3, column 1: .*$", err.Error())
}

func TestLimits(t *testing.T) {
	for text, expected := range map[string]string{
		strings.Repeat(" ", maxTextLength+1):                         "limit is 262144",
		"SELECT " + strings.Repeat("(", 200_000):                     "nested over 32",
		"SELECT " + strings.Repeat("CASE ", 50_000):                  "nested over 32",
		"SELECT " + strings.Repeat("(SELECT ", 30_000):               "nested over 32",
		"SELECT CAST(a AS " + strings.Repeat("(", 200_000):           "nested over 32",
		"SELECT " + strings.Repeat("a, ", 5000):                      "over 4000 fields",
		"SELECT " + strings.Repeat("(SELECT 1 FROM a.b), ", 65):      "over 64 subqueries",
		fromUsers + strings.Repeat(", a.b", 128):                     "over 128 tables",
		fromUsers + "WHERE id" + strings.Repeat(" AND id", 512):      "limit is 512",
		fromUsers + "WHERE " + strings.Repeat("NOT ", 60_000) + "id": "limit is 65536",
	} {
		_, err := resolveText(text, Options{})
		assert.ErrorContains(t, err, expected)
	}
}

// FuzzResolve checks that a query is either refused with a position, or resolved with each table after its parent.
func FuzzResolve(f *testing.F) {
	f.Add(profileCard, false)
	f.Add(formatFieldQuery("(select sum(n)"+jsonItems+")"), false)
	for clauses := range joinCases {
		f.Add(fromUsers+clauses, false)
	}
	for item := range fieldCases {
		f.Add(formatFieldQuery(item), false)
	}
	for markedText := range refusalCases {
		f.Add(strings.Replace(markedText, positionMarker, "", 1), true)
	}
	f.Fuzz(func(t *testing.T, text string, isMariaDB bool) {
		query, err := resolveText(text, Options{IsMariaDB: isMariaDB})
		if err != nil {
			var refusal *Error
			require.ErrorAs(t, err, &refusal)
			require.Positive(t, refusal.Line*refusal.Column)
			return
		}
		require.NotEmpty(t, query.Key)
		for i, table := range query.Tables[1:] {
			require.Contains(t, query.Tables[:i+1], table.Parent)
			require.NotEmpty(t, table.Equalities)
			require.NotEmpty(t, table.UniqueColumns)
		}
		require.Len(t, formatFields(query), len(query.Fields))
	})
}
