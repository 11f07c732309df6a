package e2e

import (
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestRowsEnterAndLeaveAFilterWithTheirJoinedFields(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 200)
	f.createTable("u", 200)
	f.startAndSync(buildMappingT("[id, a, b], where: 'extra IS NULL AND NOT (a BETWEEN 50 AND 90 OR a IN (1, 2))'") +
		"\n- {database: @db, table: u, space: t, columns: [id, {name: a, as: ua}], where: a > 30}")
	const query = `SELECT t.id, t.a, t.b, u.a FROM t LEFT JOIN u ON u.id = t.id AND u.a > 30
		WHERE t.extra IS NULL AND NOT (t.a BETWEEN 50 AND 90 OR t.a IN (1, 2))`
	f.requireEqualNow("t", query)
	f.execSQL("UPDATE t SET extra = 1 WHERE id > 100", "UPDATE t SET a = NULL WHERE id = 20", "UPDATE u SET a = 100 - a")
	f.requireEqual("t", query)
	f.runUnderLoad(generateWrites(200), func() {
		f.execSQL("UPDATE t SET extra = NULL WHERE id > 150", "UPDATE t SET a = 0 WHERE id = 6")
		f.waitForSync()
	})
	f.requireEqual("t", query)
	f.assertScanCount("t", 1)
}

func TestFilterComparesTextAsTheColumnDoes(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		const filter = "b = 'eva' OR b > 'y'"
		f.createTable("t", 0)
		f.startAndSync(buildMappingT(`[id, a, b], where: "` + filter + `"`))
		f.execSQL("INSERT INTO t (id, b) VALUES (1, 'eva'), (2, 'ÉVA'), (3, 'eva  '), (4, 'evan'), (5, 'Zoe'), (6, 'Ängel'), (7, NULL), (8, 'Яна')",
			"UPDATE t SET b = 'Ève' WHERE id = 1")
		f.requireEqual("t", selectT+" WHERE "+filter)
		f.assertScanCount("t", 1)
	})
}

func TestPathExtractsOneValueFromADocument(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		const rows = `INSERT INTO d (id, doc) VALUES (#1, '{"a": {"b": [0, "x"]}, "n": 5}'), (#2, '{"a": 1}'), (#3, NULL)`
		f.execSQL("CREATE TABLE d (id INT PRIMARY KEY, doc JSON, text TEXT AS (doc) STORED)", substituteNumber(rows, 1))
		f.startAndSync(`
mappings:
- database: @db
  table: d
  space: d
  columns:
  - id
  - {name: doc, path: "$.a.b[1]", as: x, on_null: none}
  - {name: text, path: $.n, as: n}`)
		f.execSQL(substituteNumber(rows, 2))
		f.waitForSync()
		f.requireTuples("d", "11|x|5", "12|none|<nil>", "13|none|<nil>", "21|x|5", "22|none|<nil>", "23|none|<nil>")
	})
}
