package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	documentTable   = "CREATE TABLE t (id INT PRIMARY KEY, tags JSON, items JSON, doc JSON, a INT)"
	documentMapping = `
mappings:
- {database: @db, table: t, space: t, columns: [id, tags, items, doc, a, {name: a, as: "tags[1]"}]}
spaces:
  t:
    indexes:
`
	documentIndexes = documentMapping + `
      tag: {parts: ["tags[*]"]}
      item: {parts: ["items[*].plan", a, "items[*].level"]}
      name: {parts: [doc.user.name], collation: unicode_ci}
      quoted: {parts: ['doc[''"]] [*]''][*]']}
      exact: {parts: ["tags[1]"]}`
)

// assertIndexLookup checks the ids of the tuples of t that index returns for key, which is Lua source.
func (f *fixture) assertIndexLookup(index, key, expectedIDs string) {
	f.t.Helper()
	ids := f.evalLua(fmt.Sprintf(`
		local ids = box.space.t.index[...]:pairs({%s}):map(function(tuple) return tuple[1] end):totable()
		table.sort(ids)
		return table.concat(ids, ' ')`, key), index)
	assert.Equal(f.t, expectedIDs, ids, "index %s, key %s", index, key)
}

func TestIndexesOnPaths(t *testing.T) {
	f := newFixture(t)
	f.execSQL(documentTable, `INSERT INTO t VALUES
		(1, '["a", "b", "a", 7, true, null]', '[{"plan": "x", "level": 2}, {"level": 3}, null]', '{"user": {"name": "Ann"}, "\\"]] [*]": [5]}', 1),
		(2, '[]', '[{"plan": "x"}, {"plan": null}]', '{"user": null}', 2),
		(3, NULL, NULL, NULL, NULL)`)
	f.startAndSync(documentIndexes)
	f.assertIndexLookup("tag", "'a'", "1")
	f.assertIndexLookup("tag", "7", "1")
	f.assertIndexLookup("item", "'x'", "1 2")
	f.assertIndexLookup("item", "'x', 1, 2", "1")
	f.assertIndexLookup("item", "box.NULL, 1, 3", "1")
	f.assertIndexLookup("name", "'ANN'", "1")
	f.assertIndexLookup("name", "box.NULL", "2 3")
	f.assertIndexLookup("quoted", "5", "1")
	f.assertIndexLookup("exact", "2", "2")

	f.execSQL("SET binlog_row_image = MINIMAL", `UPDATE t SET tags = '["b", 1.5]' WHERE id > 1`, "UPDATE t SET tags = NULL, a = 9 WHERE id = 1",
		`INSERT INTO t (id, tags) VALUES (4, '["b"]')`, "DELETE FROM t WHERE id = 2")
	f.waitForSync()
	f.assertIndexLookup("tag", "'a'", "")
	f.assertIndexLookup("tag", "'b'", "3 4")
	f.assertIndexLookup("item", "'x', 9", "1")

	f.evalLua("rawset(_G, 'index_changes', 0) box.space._index:on_replace(function() index_changes = index_changes + 1 end)")
	f.restartDaemon()
	f.execSQL("UPDATE t SET a = 10")
	f.waitForSync()
	assert.Zero(t, f.evalLua("return index_changes"))

	f.requireNoError(f.tarantool.Restart())
	f.execSQL(`UPDATE t SET tags = '["c"]' WHERE id = 3`)
	f.waitForSync()
	f.assertIndexLookup("tag", "", "3 4")

	f.reloadConfig(documentMapping + `      tag: {parts: ["items[*].level"]}`)
	f.waitForSync()
	f.assertIndexLookup("tag", "3", "1")
	f.assertScanCount("t", 1)
	f.runSubcommand(0, "verify")
}

func TestValueThatAPathCannotHoldRejectsItsRow(t *testing.T) {
	f := newFixture(t)
	f.execSQL(documentTable, `INSERT INTO t (id, tags) VALUES (1, '["a"]'), (2, '"text"')`)
	f.startWithConfig(documentIndexes)
	f.waitUntilStale("t", "id=2")
	f.execSQL("DELETE FROM t WHERE id = 2")
	f.waitForSync()
	for i, assignment := range []string{`tags = '{"a": 1}'`, `tags = '["z", [1]]'`, `tags = '["z"]', items = '[1]'`, `tags = '["z"]', doc = '{"user": {"name": {}}}'`} {
		f.execSQL("UPDATE t SET "+assignment+" WHERE id = 1", fmt.Sprintf(`REPLACE INTO t (id, tags) VALUES (3, '[%d]')`, i))
		f.waitUntilStale("t", "id=1")
		f.waitForStream()
		f.assertIndexLookup("tag", fmt.Sprint(i), "3")
		f.assertIndexLookup("tag", "'z'", "")
		f.execSQL(`UPDATE t SET tags = '["a"]', items = NULL, doc = NULL WHERE id = 1`)
		f.waitForSync()
		f.assertIndexLookup("tag", "", "1 3")
	}
}

func TestUniqueMultikeyIndexSurvivesSwappedValues(t *testing.T) {
	f := newFixture(t)
	f.execSQL(documentTable, `INSERT INTO t (id, tags) VALUES (1, '["a", "b", null]'), (2, '["c", null]'), (3, '["d"]')`)
	f.startAndSync(documentMapping + `      tag: {parts: ["tags[*]"], unique: true}`)
	f.execWithoutBinlog(`UPDATE t SET tags = ELT(id, '[null, "c", "d"]', '["a"]', '["b"]')`)
	f.runSubcommand(0, "resync", "t")
	f.waitForSync()
	f.assertIndexLookup("tag", "'d'", "1")
	f.assertIndexLookup("tag", "'a'", "2")

	f.execSQL(`INSERT INTO t (id, tags) VALUES (4, '["e", "a"]')`)
	f.waitUntilStale("t", "id=4")
	f.assertIndexLookup("tag", "'e'", "")
}

func TestCheckRefusesInvalidPaths(t *testing.T) {
	f := newFixture(t)
	f.execSQL(documentTable)
	f.writeConfig(documentMapping + `
      misspelled: {parts: ["itmes[*]"]}
      zero: {parts: ["items[0]"]}
      nested: {parts: ["items[*].a[*]"]}
      scalar: {parts: [a.b]}
      hash: {parts: [doc.h], type: hash, unique: true}
      arrays: {parts: ["tags[*]", "doc.list[*]"]}
      repeated: {parts: [doc.a, 'doc["a"]']}
      structure: {parts: [tags.a]}`)
	assertContainsAll(t, f.runSubcommand(1, "check"), `no field "itmes"; did you mean "items"`, `invalid at "[0]"`, "only one [*]", "a.b needs a field of type map",
		"doc.h can be missing", "read different arrays", "are the same value", "tags[*] and tags.a need different structures")
}
