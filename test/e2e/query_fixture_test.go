package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

// sourcesWithArrays have JSON_ARRAYAGG, which the oracle needs.
var sourcesWithArrays = []string{"8.0", "8.4", "9.6", "mariadb"}

const cardQuery = `SELECT u.id, u.login, LOWER(e.email) AS email, c.name AS city, COALESCE(k.name, '?') AS country,
  (SELECT COUNT(*) FROM @db.photos p WHERE p.user_id = u.id AND p.approved) AS photo_count,
  (SELECT p.url FROM @db.photos p WHERE p.user_id = u.id ORDER BY p.created_at DESC, p.id DESC LIMIT 1) AS photo,
  (SELECT JSON_ARRAYAGG(JSON_OBJECT('plan', n.name, 'ends_on', s.ends_on))
     FROM @db.subscriptions s LEFT JOIN @db.plans n ON n.id = s.plan_id
    WHERE s.user_id = u.id AND s.ends_on > NOW()) AS subscriptions
FROM @db.users u
JOIN @db.emails e ON e.user_id = u.id
LEFT JOIN @db.cities c ON c.id = u.city_id
LEFT JOIN @db.countries k ON k.code = c.country_code
WHERE u.deleted_at IS NULL`

func newCardFixture(t *testing.T, userCount int) *fixture {
	f := newSharedFixture(t, pickSource(t, sourcesWithArrays...))
	f.createCardTables(userCount)
	return f
}

func (f *fixture) createCardTables(userCount int) {
	f.t.Helper()
	f.execSQL(
		"CREATE TABLE countries (code VARCHAR(3) PRIMARY KEY, name VARCHAR(20))",
		"CREATE TABLE cities (id INT PRIMARY KEY, name VARCHAR(20), country_code VARCHAR(3))",
		"CREATE TABLE users (id INT PRIMARY KEY, login VARCHAR(20), city_id INT, deleted_at DATETIME)",
		"CREATE TABLE emails (user_id INT PRIMARY KEY, email VARCHAR(40))",
		"CREATE TABLE photos (id INT PRIMARY KEY, user_id INT, approved BOOL, url VARCHAR(40), created_at DATETIME, KEY (user_id))",
		"CREATE TABLE plans (id INT PRIMARY KEY, name VARCHAR(20))",
		"CREATE TABLE subscriptions (id INT PRIMARY KEY, user_id INT, plan_id INT, ends_on DATE, KEY (user_id))",
		"INSERT INTO countries VALUES ('de', 'Germany'), ('FR', 'France')",
		"INSERT INTO cities VALUES (1, 'Berlin', 'DE'), (2, 'Paris', 'fr '), (3, 'Atlantis', NULL)",
		"INSERT INTO plans VALUES (1, 'gold'), (2, 'silver')",
		"INSERT INTO users VALUES "+joinRange("(#, 'user#', # % 5, NULL)", 1, userCount),
		"INSERT INTO emails VALUES "+joinRange("(#, 'User#@Example.com')", 2, userCount),
		"INSERT INTO photos VALUES "+joinRange(fmt.Sprintf("(#, # * # %% %d, # %% 3 > 0, 'p#', '2020-01-01' + INTERVAL # %% 7 DAY)", userCount), 1, 3*userCount),
		"INSERT INTO subscriptions VALUES "+joinRange("(#, # DIV 3, # % 4, CURDATE() + INTERVAL # % 9 * 10 - 25 DAY)", 1, userCount),
	)
}

// generateCardWrites returns a generator of transactions on all the tables of the card.
func generateCardWrites(userCount int) func(*rand.Rand) []string {
	return func(random *rand.Rand) []string {
		statements := []string{"BEGIN"}
		for range 1 + random.IntN(3) {
			statement := pickRandom(random,
				"REPLACE INTO users VALUES (#, 'new#', ? % 5, NULL)",
				"UPDATE users SET login = 'login?' WHERE id = #",
				"UPDATE users SET city_id = ? % 5 WHERE id = #",
				"UPDATE users SET deleted_at = IF(deleted_at IS NULL, '2020-01-01', NULL) WHERE id = #",
				"DELETE FROM users WHERE id = #",
				"REPLACE INTO emails VALUES (#, 'Mail?@example.com')",
				"DELETE FROM emails WHERE user_id = #",
				"REPLACE INTO photos VALUES (#, ? % 4, ? % 2, 'new?', '2020-01-01' + INTERVAL ? HOUR)",
				"UPDATE photos SET user_id = ? WHERE id = #",
				"UPDATE photos SET approved = NOT approved WHERE id = #",
				"DELETE FROM photos WHERE id = #",
				"REPLACE INTO subscriptions VALUES (#, ?, ? % 4, '2999-01-01')",
				"DELETE FROM subscriptions WHERE id = #",
				"REPLACE INTO plans VALUES (# % 4, 'plan?')",
				"REPLACE INTO cities VALUES (# % 5, 'city?', ELT(1 + ? % 3, 'DE', 'Fr', 'it'))",
				"DELETE FROM cities WHERE id = # % 50",
				"REPLACE INTO countries VALUES (ELT(1 + # % 3, 'de', 'FR', 'It'), 'country?')",
			)
			statements = append(statements, strings.ReplaceAll(substituteNumber(statement, 1+random.IntN(userCount)), "?", fmt.Sprint(1+random.IntN(userCount))))
		}
		return append(statements, "COMMIT")
	}
}

// formatQueryConfig returns the configuration of one space. Each of settings is a line of YAML.
func formatQueryConfig(space, query string, settings ...string) string {
	lines := append([]string{"query: |", "  " + strings.ReplaceAll(query, "\n", "\n      ")}, settings...)
	return "\nspaces:\n  " + space + ":\n    " + strings.Join(lines, "\n    ") + "\n"
}

// requireQueryEqual is requireEqual for a query that may return JSON documents.
func (f *fixture) requireQueryEqual(space, query string) {
	f.t.Helper()
	f.waitForSync()
	expected := f.selectQueryRows(query)
	actual := f.selectDocumentRows(space)
	if !slices.Equal(expected, actual) {
		f.t.Fatalf("space %s lacks %.2000q\nand has %.2000q\n%+v", space, strings.Join(subtractRows(expected, actual), "\n"), strings.Join(subtractRows(actual, expected), "\n"), f.getStatus())
	}
}

// selectQueryRows is selectSourceRows with JSON documents in a canonical form.
func (f *fixture) selectQueryRows(query string) []string {
	f.t.Helper()
	rows, err := f.conn.Query(f.expandDatabase(query))
	f.requireNoError(err)
	return formatRows(rows, func(row testbed.Row, i int) any {
		var document any
		switch text := row[i].String; {
		case !row[i].Valid:
			return nil
		case !strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "{") || json.Unmarshal([]byte(text), &document) != nil:
			return text
		}
		return f.formatDocument(document)
	})
}

// selectDocumentRows is selectTargetRows with maps and arrays in the form of selectQueryRows.
func (f *fixture) selectDocumentRows(space string) []string {
	f.t.Helper()
	return formatRows(f.tarantool.MustSelectTuples(f.t, space), func(tuple []any, i int) any {
		switch field := tuple[i].(type) {
		case []any, map[string]any:
			return f.formatDocument(field)
		case []byte:
			return string(field)
		}
		return tuple[i]
	})
}

func (f *fixture) formatDocument(document any) string {
	text, err := json.Marshal(document)
	f.requireNoError(err)
	return string(text)
}

// listHiddenSpaces returns the names of the spaces that the daemon replicates or derives for its own use.
func (f *fixture) listHiddenSpaces() []any {
	f.t.Helper()
	return f.evalLua(`
		local names = {}
		for _, space in box.space._space:pairs() do
			if space.name:match('^ReplicationAuxiliary_') or space.name:match('^ReplicationSummaries_') then table.insert(names, space.name) end
		end
		return names`).([]any)
}
