package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

// windowQueries has the queries of derived spaces, by name. In each table, at is a DATETIME and seconds is a DECIMAL.
var windowQueries = map[string]string{
	"unselected":         "SELECT id, a FROM @db.parents WHERE " + lastHour,
	"decimal_selected":   "SELECT id, seconds FROM @db.parents WHERE seconds > UNIX_TIMESTAMP() - 3600",
	"decimal_unselected": "SELECT id FROM @db.parents WHERE seconds > UNIX_TIMESTAMP() - 3600",
	"decimal_key":        "SELECT seconds FROM @db.ticks WHERE seconds > UNIX_TIMESTAMP() - 3600",
	"child": `SELECT p.id, (SELECT COUNT(*) FROM @db.children c WHERE c.a = p.id AND c.` + lastHour + `) AS child_count,
  (SELECT JSON_ARRAYAGG(c.id) FROM @db.children c WHERE c.a = p.id AND c.` + lastHour + `) AS child_ids,
  (SELECT COUNT(*) FROM @db.children c WHERE c.a = p.id) AS total_count FROM @db.parents p`,
	"optional_lookup": "SELECT c.id, p.a FROM @db.children c LEFT JOIN @db.parents p ON p.id = c.a AND p." + lastHour,
	"required_lookup": "SELECT c.id, p.a FROM @db.children c LEFT JOIN @db.parents p ON p.id = c.a WHERE p." + lastHour,
}

func TestTimeWindowsInDerivedSpaces(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, sourcesWithArrays...))
	const columns = " (id INT PRIMARY KEY, a INT, at DATETIME, seconds DECIMAL(16,3))"
	const row = "(#, 1 + # % 5, NOW() - INTERVAL (# % 3 = 0) DAY, UNIX_TIMESTAMP() - (# % 3 = 0) * 86400)"
	f.execSQL("CREATE TABLE parents"+columns, "INSERT INTO parents VALUES "+joinRange(row, 1, 6),
		"CREATE TABLE children"+columns, "INSERT INTO children VALUES "+joinRange(row, 1, 20),
		"CREATE TABLE ticks (seconds DECIMAL(16,3) PRIMARY KEY)", "INSERT INTO ticks VALUES (9.5), (UNIX_TIMESTAMP())")
	config := `
mappings:
- {database: @db, table: parents, space: joined, columns: [id, a]}
- {database: @db, table: children, space: joined, columns: [id, a], where: ` + lastHour + `}
- {database: @db, table: parents, space: decimal_mapped, columns: [id, seconds], where: seconds > UNIX_TIMESTAMP() - 3600}
spaces:`
	oracles := map[string]string{
		"joined":         "SELECT p.id, p.a, c.a FROM parents p LEFT JOIN children c ON c.id = p.id AND c." + lastHour,
		"decimal_mapped": windowQueries["decimal_selected"],
	}
	for space, query := range windowQueries {
		config += strings.TrimPrefix(formatQueryConfig(space, query), "\nspaces:")
		oracles[space] = query
	}
	requireSpacesEqual := func() {
		for space, query := range oracles {
			f.waitUntil(space+" to equal its query", func() bool {
				return slices.Equal(f.selectQueryRows(query), f.selectDocumentRows(space))
			})
		}
	}
	expireRows := func(condition string, action func()) {
		const update = "UPDATE %s SET at = NOW() - INTERVAL 3598 SECOND, seconds = UNIX_TIMESTAMP() - 3598.5 WHERE %s"
		f.execSQL("INSERT INTO ticks VALUES (UNIX_TIMESTAMP() - 3598.5)",
			fmt.Sprintf(update, "parents", condition), fmt.Sprintf(update, "children", condition))
		f.waitForSync()
		action()
		f.waitUntil("the rows to expire on the source", func() bool {
			return f.queryValue("SELECT COUNT(*) FROM children WHERE "+condition+" AND "+lastHour) == "0"
		})
	}
	f.startAndSync(config)
	requireSpacesEqual()

	expireRows("id % 5 = 1", func() {})
	requireSpacesEqual()
	f.runSubcommand(0, "verify")

	expireRows("id % 5 = 2", f.stopDaemon)
	f.execSQL("UPDATE parents SET at = NOW(), seconds = UNIX_TIMESTAMP() WHERE id = 1", "UPDATE children SET at = NOW() WHERE id IN (1, 3)")
	f.startDaemon()
	for space, query := range oracles {
		f.requireQueryEqual(space, query)
		f.assertScanCount(space, 1)
	}
	f.runSubcommand(0, "verify")
}

func TestOrderByComputedColumn(t *testing.T) {
	forEachSource(t, fastStartingSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		const row = "(#, # % 4, NULLIF(# * 37 % 23, 5), CONCAT(ELT(1 + # % 3, 'a', 'B', 'é'), #), '2020-01-01' + INTERVAL # * 37 % 23 HOUR)"
		f.createTable("parents", 5)
		f.execSQL("CREATE TABLE children (id INT PRIMARY KEY, parent_id INT, a INT, name VARCHAR(20) CHARSET utf8mb4, at TIMESTAMP NULL)",
			"INSERT INTO children VALUES "+joinRange(row, 1, 30))
		query := "SELECT p.id"
		// Only the source evaluates REVERSE.
		for i, expression := range []string{"10 - a", "a / -7", "0.25e0 - a", "CONCAT(name, ' ')", "REVERSE(name)", "at - INTERVAL a DAY", "COALESCE(at, at)"} {
			query += fmt.Sprintf(", (SELECT MAX(%s) FROM @db.children c WHERE parent_id = p.id) AS max_%d", expression, i)
			query += fmt.Sprintf(", (SELECT c.id FROM @db.children c WHERE parent_id = p.id ORDER BY %s, c.id DESC LIMIT 1) AS first_%d", expression, i)
		}
		query += " FROM @db.parents p"
		f.startAndSync(formatQueryConfig("extrema", query))
		f.requireEqualNow("extrema", query)
		f.execSQL("INSERT INTO children VALUES "+joinRange(row, 31, 60), "DELETE FROM children WHERE id % 7 = 0",
			"UPDATE children SET a = 20 - a, name = CONCAT(id % 7, name) WHERE id % 3 = 0", "UPDATE children SET parent_id = 4 WHERE a IS NULL")
		f.requireEqual("extrema", query)
		f.runSubcommand(0, "verify")
	})
}

func TestCheckRefusesWindowsWithNoExactBound(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{Env: []string{"TZ=CET-1CEST,M3.5.0,M10.5.0/3"}})
	f.execSQL("CREATE TABLE clicks_1 (at DATETIME PRIMARY KEY, seconds INT)",
		"CREATE TABLE clicks_2 (at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP PRIMARY KEY, seconds DOUBLE)")
	for condition, expectedMessage := range map[string]string{
		lastHour:                     "is a local time in @db.clicks_1 but a TIMESTAMP in UTC in @db.clicks_2",
		"seconds > UNIX_TIMESTAMP()": "but a floating-point number in @db.clicks_2",
		"at IS NULL OR at > NOW()":   "interprets IS NULL as the zero date",
	} {
		f.writeConfig("mappings: [{database: @db, table: 'clicks_*', space: clicks, columns: [at, seconds], where: " + condition + "}]")
		assertContainsAll(t, f.runSubcommand(1, "check"), f.expandDatabase(expectedMessage))
	}
}
