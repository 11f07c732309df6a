package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestMissingSpaceIsCreatedWithNamedTypedFields(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, a INT NOT NULL, b TEXT, c BLOB)")
	f.startAndSync("mappings: [{database: @db, table: t, space: My.Space, columns: [id, {name: a, as: Age}, b, c]}]")
	assert.Equal(t, "id unsigned, Age integer, b string, c varbinary", f.evalLua(`
		local fields = {}
		for i, field in ipairs(box.space['My.Space']:format()) do fields[i] = field.name .. ' ' .. field.type end
		return table.concat(fields, ', ')`))
}

func TestExistingSpaceIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ engine, index, extraLua string }{
		"tree":    {"memtx", "tree", ""},
		"hash":    {"memtx", "hash", ""},
		"vinyl":   {"vinyl", "tree", ""},
		"trigger": {"memtx", "tree", "s:before_replace(function(_, new) return new end) s:on_replace(function() end)"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.evalLua(`local engine, index = ...
				local s = box.schema.space.create('t', {engine = engine})
				s:create_index('pk', {type = index, parts = {1, 'unsigned'}})
				s:insert{1, 0, 'outdated'} s:insert{9999, 0, 'orphan'} `+testCase.extraLua, testCase.engine, testCase.index)
			f.createTable("t", 1500)
			// Writes to u make LuaJIT compile the applier's loop before it processes the other
			// kind of space.
			f.createTable("u", 1500)
			config := mappingT + extraMappingU
			if testCase.engine == "vinyl" {
				config = mappingT
			}
			f.startWithConfig(config)
			f.requireEqual("t", selectT)
			f.execSQL("UPDATE u SET a = 1", "UPDATE t SET a = 2", "DELETE FROM t WHERE id > 1400")
			f.requireEqual("t", selectT)
			f.assertScanCount("t", 1)

			f.execWithoutBinlog("DELETE FROM t WHERE id % 100 = 0")
			f.runSubcommand(0, "resync", "t")
			f.requireEqualNow("t", selectT)
			assert.Equal(t, testCase.index, f.evalLua("return box.space.t.index[0].type:lower()"))
			assert.Equal(t, testCase.index == "hash", f.evalLua("return box.space.t.index[1] ~= nil"), "only a HASH space gets another index")
		})
	}
}

func TestRejectedRowMakesTheSpaceStaleWhileOtherRowsReplicate(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ setupLua, write, cause, fixLua, fixSQL string }{
		"size": {write: "UPDATE t SET b = REPEAT('x', 1500000) WHERE id = 17", cause: "memtx_max_tuple_size",
			fixLua: "box.cfg{memtx_max_tuple_size = 4 * 1024 * 1024}"},
		"format": {setupLua: "box.space.t:create_index('a', {unique = false, parts = {{2, 'unsigned', is_nullable = true}}})",
			write: "UPDATE t SET a = -1 WHERE id = 17", cause: "unsigned", fixSQL: "UPDATE t SET a = 1 WHERE id = 17"},
		"unique index": {setupLua: "box.space.t:create_index('a', {parts = {{2, 'integer', is_nullable = true}}})",
			write: "UPDATE t SET a = 10 WHERE id = 17", cause: "unique", fixSQL: "UPDATE t SET a = 11 WHERE id = 1"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTable("t", 30)
			f.execSQL("ALTER TABLE t MODIFY b MEDIUMTEXT")
			f.evalLua("box.schema.space.create('t'):create_index('pk', {parts = {1, 'integer'}}) " + testCase.setupLua)
			f.startAndSync(mappingT)
			f.execSQL("BEGIN", testCase.write, "UPDATE t SET b = 'replicated' WHERE id = 30", "COMMIT")
			f.waitUntilStale("t", "@db.t", "17", testCase.cause)
			assert.Contains(t, f.selectTargetRows("t"), "30|300|replicated")
			assertContainsAll(t, f.runSubcommand(1, "status"), testCase.cause)

			f.daemon.Kill()
			f.startDaemon()
			f.evalLua(testCase.fixLua)
			if testCase.fixSQL != "" {
				f.execSQL(testCase.fixSQL)
			}
			f.requireEqual("t", selectT)
			f.assertScanCount("t", 1)
		})
	}
}

func TestScanEvictsTupleWithConflictingUniqueValue(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3000)
	f.startAndSync(mappingT + "\nspaces: {t: {indexes: {a: {parts: [a], unique: true}}}}")
	f.execWithoutBinlog("UPDATE t SET a = 30010 - a WHERE id IN (1, 3000)")
	f.runSubcommand(0, "resync")
	f.requireEqual("t", selectT)
}

func TestRejectedBatchHaltsUntilTheCauseIsFixed(t *testing.T) {
	t.Parallel()
	const privileges = "('" + testbed.User + "', 'write', 'universe')"
	for name, testCase := range map[string]struct{ faultLua, cause, fixLua string }{
		"read-only":  {"box.cfg{read_only = true}", "read-only", "box.cfg{read_only = false}"},
		"privileges": {"box.schema.user.revoke" + privileges, "denied", "box.schema.user.grant" + privileges},
		"memory":     {fillMemtxLua, "memtx", "box.cfg{memtx_memory = 256 * 1024 * 1024}"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.resetTarget(testbed.TarantoolOptions{NoWAL: true, Memory: 64 << 20})
			f.evalLua("box.schema.space.create('t'):create_index('pk', {parts = {1, 'integer'}})")
			f.createTable("t", 3)
			f.execSQL("ALTER TABLE t MODIFY b MEDIUMTEXT")
			f.startAndSync(mappingT)
			tuplesBefore := f.selectTargetRows("t")
			f.evalLua(testCase.faultLua)
			f.execSQL("UPDATE t SET b = REPEAT('y', 500000)")
			f.waitUntil("status to name the cause", func() bool {
				result := f.daemon.MustRunSubcommand(t, "status")
				return result.ExitCode != 0 && strings.Contains(result.String(), testCase.cause)
			})
			f.requireTuples("t", tuplesBefore...)
			f.evalLua(testCase.fixLua)
			f.requireEqual("t", selectT)
		})
	}
}

func TestExternallyModifiedSpaceIsResynced(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 50)
	f.createTable("u", 50)
	f.startAndSync(mappingT + extraMappingU)
	f.evalLua("box.space.t:delete(7)")
	f.execSQL(buildInsert("t", 51, 51))
	f.requireEqual("t", selectT)

	f.stopDaemon()
	f.evalLua("box.space.t:truncate()")
	f.startDaemon()
	f.requireEqual("t", selectT)
	f.assertScanCount("u", 1)
}

func TestExternallyModifiedPositionHaltsTheDaemon(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	f.evalLua("box.space.ReplicationLog:update(0, {{'=', 3, 4}})")
	f.execSQL(buildInsert("t", 4, 4))
	f.waitUntilHalted("ReplicationLog")
	f.requireEqualNow("t", selectT+" WHERE id < 4")
	assert.True(t, f.daemon.IsRunning())
}

func TestIndexesMatchTheConfigAndTheColumnCollation(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 0)
	f.execSQL("ALTER TABLE t ADD code VARCHAR(9) COLLATE utf8mb4_bin",
		"INSERT INTO t (id, a, b, code) VALUES (1, 5, 'Éva', 'x'), (2, 5, 'eva', 'X'), (3, NULL, NULL, NULL)")
	const config = "mappings: [{database: @db, table: t, space: t, columns: [id, a, b, code]}]\nspaces: {t: {indexes: "
	countByKey := func(index string, key ...any) any {
		return f.evalLua("local index, key = ... return box.space.t.index[index]:count(key)", index, key)
	}
	f.startAndSync(config + "{By.Name: {parts: [b]}, code: {parts: [code]}}}}")
	assert.EqualValues(t, 2, countByKey("By.Name", "éVA"))
	assert.EqualValues(t, 1, countByKey("By.Name", nil))
	assert.EqualValues(t, 1, countByKey("code", "x"))

	f.stopDaemon()
	f.startWithConfig(config + "{By.Name: {parts: [a, b]}, code: {parts: [code], collation: unicode_ci}}}}")
	f.execSQL("UPDATE t SET a = 6 WHERE id = 2")
	f.waitForSync()
	assert.EqualValues(t, 1, countByKey("By.Name", 5, "EVA"))
	assert.EqualValues(t, 2, countByKey("code", "x"))
	f.assertScanCount("t", 1)
}

func TestRejectedDeleteMakesTheSpaceStale(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	f.evalLua(`local archive = box.schema.space.create('archive') archive:create_index('pk') archive:insert{2}
		box.space.t:on_replace(function(old, new) if not new then archive:insert(old) end end)`)
	f.execSQL("DELETE FROM t WHERE id = 2")
	f.waitUntilStale("t", "id=2", "archive")
	f.evalLua("box.space.archive:truncate()")
	f.requireEqual("t", selectT)
}

// fillMemtxLua leaves no room in memtx for a tuple of 60 KB.
const fillMemtxLua = `local s = box.schema.space.create('filler') s:create_index('pk')
	for _, size in ipairs{500000, 60000} do
		while pcall(s.auto_increment, s, {string.rep('x', size)}) do end
	end`
