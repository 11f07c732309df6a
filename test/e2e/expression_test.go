package e2e

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestGeneralFiltersFollowTheSource(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		const evaluated = "a % 3 = 1 OR UPPER(b) LIKE '%2'"
		const reread = "SOUNDEX(CONCAT('x', a)) <> '' AND BIT_COUNT(a) > 1"
		f := newSharedFixture(t, source)
		f.createTable("t", 50)
		f.startAndSync(`
mappings:
- {database: @db, table: t, space: evaluated, columns: [id, b], where: "` + evaluated + `"}
- {database: @db, table: t, space: reread, columns: [id, b], where: "` + reread + `"}`)
		requireSpacesEqual := func() {
			f.requireEqual("evaluated", "SELECT id, b FROM t WHERE "+evaluated)
			f.requireEqual("reread", "SELECT id, b FROM t WHERE "+reread)
		}
		requireSpacesEqual()

		random := rand.New(rand.NewPCG(1, 2))
		for _, image := range []string{"MINIMAL", "FULL"} {
			f.execSQL("SET binlog_row_image = " + image)
			for range 40 {
				f.execSQL(generateWrites(50)(random)...)
			}
			f.execSQL("UPDATE t SET a = a + 1 WHERE id % 2", "UPDATE t SET b = CONCAT(id) WHERE id % 3")
			requireSpacesEqual()
			f.restartDaemon()
		}
		f.runSubcommand(0, "verify")
		f.assertScanCount("evaluated", 1)
		f.assertScanCount("reread", 1)
		assert.Contains(t, f.runSubcommand(0, "check"), "only the source can evaluate ("+reread)
	})
}

func TestAlterOfOperandResyncsExpression(t *testing.T) {
	const condition = "~a > 100 AND a / 3 = ROUND(a / 3)"
	f := newFixture(t)
	f.createTable("t", 20)
	f.startAndSync(buildMappingT(`[id], where: "` + condition + `"`))
	f.execSQL("ALTER TABLE t ADD c INT", "UPDATE t SET a = a + 1")
	f.requireEqual("t", "SELECT id FROM t WHERE "+condition)
	f.assertScanCount("t", 1)

	f.execSQL("ALTER TABLE t MODIFY a BIGINT", "UPDATE t SET a = a + 1")
	f.requireEqual("t", "SELECT id FROM t WHERE "+condition)
	f.assertScanCount("t", 2)

	f.execSQL("ALTER TABLE t DROP a")
	f.waitUntil("t to be stale", func() bool { return f.getStatus().Spaces["t"].State == "stale" })
	assert.Regexp(t, `column .?a\b`, f.getStatus().Spaces["t"].Reason)
}

func TestExpressionErrorRejectsOnlyItsRow(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		const query = "SELECT id, a FROM t WHERE a * a > 4"
		f := newSharedFixture(t, source)
		f.execSQL("CREATE TABLE t (id INT PRIMARY KEY, a BIGINT)", "INSERT INTO t VALUES "+joinRange("(#, #)", 1, 50), "UPDATE t SET a = 1e10 WHERE id IN (7, 8, 40)")
		f.startWithConfig(buildMappingT(`[id, a], where: "a * a > 4"`))
		waitForRejection := func(key, rejectedIDs string) {
			f.waitUntil("the rows "+rejectedIDs+" to be rejected", func() bool {
				status := f.getStatus().Spaces["t"]
				return status.State == "stale" && strings.Contains(status.Reason, key) && strings.Contains(status.Reason, "out of range") &&
					slices.Equal(f.selectSourceRows("SELECT id, a FROM t WHERE a > 2 AND id NOT IN ("+rejectedIDs+")"), f.selectTargetRows("t"))
			})
		}
		waitForRejection("id=", "7, 8, 40")

		f.execSQL("UPDATE t SET a = 3 WHERE id IN (7, 8)", "DELETE FROM t WHERE id = 40", "INSERT INTO t VALUES (60, 1e10), (61, 5)")
		waitForRejection("id=60", "60")
		f.execSQL("UPDATE t SET a = 6 WHERE id = 60")
		f.waitUntilEqual("t", query)
	})
}

func TestComputedColumnsFollowCascadesAndMinimalImages(t *testing.T) {
	forEachSource(t, []string{"5.7", "mariadb"}, func(t *testing.T, source testbed.Source) {
		const query = `SELECT id, parent_id * 2 + a AS total, UPPER(b) AS name, REVERSE(b) AS reversed, a / 3 AS third, DATE(created) AS day
			FROM @db.t WHERE a <> 5 OR b LIKE 'x%'`
		f := newIsolatedFixture(t, source, fixedZoneOptions)
		f.execSQL("CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent VALUES (1), (2), (3)",
			`CREATE TABLE t (id INT PRIMARY KEY, parent_id INT, a INT, b VARCHAR(20), created TIMESTAMP NULL,
				FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE SET NULL ON UPDATE CASCADE)`,
			"INSERT INTO t VALUES "+joinRange("(#, 1 + # % 3, #, 'name #', '2030-01-01 01:00:00')", 1, 20))
		f.startAndSync(formatQueryConfig("t", query))
		f.requireQueryEqual("t", query)
		f.execSQL("UPDATE parent SET id = 10 WHERE id = 1", "DELETE FROM parent WHERE id = 2", "UPDATE t SET a = a + 1", "INSERT INTO t VALUES (30, 3, 5, 'xé', NOW())")
		f.requireQueryEqual("t", query)
		f.restartDaemon()
		f.execSQL("SET binlog_row_image = MINIMAL, time_zone = '+00:00'", "UPDATE t SET a = a + 1 WHERE id % 2", "UPDATE t SET b = 'x' WHERE id < 9",
			"UPDATE t SET created = '2030-01-05 22:00:00' WHERE id > 15", "SET time_zone = DEFAULT")
		f.requireQueryEqual("t", query)
		f.assertScanCount("t", 1)
		f.runSubcommand(0, "verify")
	})
}
