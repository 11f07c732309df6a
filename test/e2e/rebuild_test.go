package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	reorderedColumnsOfT = "[id, b, a]"
	selectReorderedT    = "SELECT id, b, a FROM t"
)

// startReader starts a fiber that reads space as often as it can, by name and through a reference that it keeps. The
// returned function stops it, and requires that it always found minTupleCount tuples and a state that may be served.
func (f *fixture) startReader(space string, minTupleCount int) (requireCompleteReads func()) {
	f.t.Helper()
	f.evalLua(`local name, min_count = ...
		local fiber = require('fiber')
		local held = box.space[name]
		local held_index = held.index[0]
		local reader = {read_count = 0}
		rawset(_G, 'reader', reader)
		local function read_space()
			assert(held:count() >= min_count, 'the held space is incomplete')
			assert(held_index:count() >= min_count, 'the held index is incomplete')
			assert(box.space[name]:count() >= min_count, 'the space is incomplete')
			assert(replicatord.is_readable(name))
			local state = replicatord.status().spaces[name].state
			assert(state == 'ready' or state == 'refreshing', state)
		end
		fiber.create(function()
			while not reader.is_stopped and not reader.failure do
				local ok, cause = pcall(read_space)
				reader.failure = not ok and tostring(cause) or nil
				reader.read_count = reader.read_count + 1
				fiber.sleep(0.001)
			end
		end)`, space, minTupleCount)
	return func() {
		f.t.Helper()
		require.Nil(f.t, f.evalLua("require('fiber').sleep(0.01) reader.is_stopped = true return reader.failure"))
		require.NotZero(f.t, f.evalLua("return reader.read_count"))
	}
}

// startRebuild runs `rebuild` in the background, with the daemon's configuration file.
func (f *fixture) startRebuild(space string) *testbed.Daemon {
	f.t.Helper()
	command := testbed.NewDaemon(f.t, f.mysql, f.tarantool, "")
	f.requireNoError(command.StartSubcommand("rebuild", "-c", f.daemon.GetConfigPath(), "--yes", space))
	return command
}

func (f *fixture) requireExitCode(command *testbed.Daemon, expectedCode int) {
	f.t.Helper()
	code, err := command.WaitForExit(*waitTimeout)
	require.NoError(f.t, err, command.ReadLog())
	require.Equal(f.t, expectedCode, code, command.ReadLog())
}

func (f *fixture) waitForPartialRebuild(space string) {
	f.t.Helper()
	f.waitUntil("the rebuild to load some tuples", func() bool {
		return f.evalLua("local rebuild = (replicatord.status().rebuilds or {})[...] return rebuild and (rebuild.tuples or 0) > 0", space) == true
	})
}

// requireNoRebuildRemains requires that no staging space or retired space exists, and no record for a dropped space.
func (f *fixture) requireNoRebuildRemains() {
	f.t.Helper()
	require.NotContains(f.t, f.daemon.ReadLog(), "ERROR halted")
	// The old space outlives the swap, for the clients that have its id.
	f.waitUntil("the old space to be dropped", func() bool {
		return f.evalLua("return not box.space._space:pairs():any(function(space) return space.name:find('_retired_') end)") == true
	})
	require.Empty(f.t, f.evalLua(`local remains = {}
		for _, space in box.space._space:pairs() do
			local owner_id = tonumber(space.name:match('^Replication[WOS]%a+_(%d+)$'))
			if space.name:find('_rebuild_') or space.name:find('_retired_') or owner_id and not box.space[owner_id] then
				table.insert(remains, space.name)
			end
		end
		for _, record in box.space.ReplicationState:pairs() do
			if record.kind == 'rebuild' or record.space > 0 and not box.space[record.space] then
				table.insert(remains, record.kind .. ' ' .. record.space)
			end
		end
		return remains`))
}

func generateUpdates(rowCount int) func(*rand.Rand) []string {
	return func(random *rand.Rand) []string {
		return []string{substituteNumber("UPDATE t SET a = a + 1 WHERE id = #", 1+random.IntN(rowCount))}
	}
}

func TestRebuildKeepsWhatTheApplicationDefined(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(500)
	f.evalLua(`box.schema.user.create('app')
		box.schema.user.grant('app', 'read', 'space', 't')
		box.space.t:create_index('by_b', {id = 5, unique = false, parts = {{3, 'string', is_nullable = true, collation = 'unicode_ci'}}})
		rawset(_G, 'calls', {})
		box.space.t:on_replace(function() table.insert(calls, 'first') end)
		box.space.t:on_replace(function() table.insert(calls, 'second') end)`)
	recordTriggerCalls := func() any {
		f.waitForSync()
		f.evalLua("calls = {}")
		f.execSQL("UPDATE t SET a = a + 1 WHERE id = 1")
		f.waitForSync()
		return f.evalLua("return table.concat(calls, ' ')")
	}
	expectedCalls := recordTriggerCalls()
	requireCompleteReads := f.startReader("t", 500)

	f.runUnderLoad(generateUpdates(500), func() {
		f.writeConfig(buildMappingT(reorderedColumnsOfT))
		assertContainsAll(t, f.runSubcommand(0, "rebuild", "--yes", "t"), "keeps being updated", "1 grant", "2 triggers", "index by_b", "rebuilt: t")
	})
	f.requireEqual("t", selectReorderedT)
	f.writeConfig(buildMappingT("[id, {name: a, type: string}, b]"))
	f.runSubcommand(0, "rebuild", "--yes", "t")
	f.requireEqual("t", selectT)
	requireCompleteReads()

	assert.Equal(t, "string", f.evalLua("return type(box.session.su('app', function() return box.space.t:get(1)[2] end))"))
	assert.EqualValues(t, 7, f.evalLua("return box.space.t.index[5]:select('ROW 7')[1][1]"))
	assert.Equal(t, expectedCalls, recordTriggerCalls())
	f.assertScanCount("t", 1)
	f.requireNoRebuildRemains()
}

func TestRebuildOfASpaceThatTheApplicationCreated(t *testing.T) {
	t.Parallel()
	for engine, indexType := range map[string]string{"memtx": "hash", "vinyl": "tree"} {
		t.Run(engine, func(t *testing.T) {
			f := newFixture(t)
			f.evalLua(`local engine, index_type = ...
				local format = {{'key', 'unsigned'}, {'amount', 'number'}, {'label', 'string'}}
				box.schema.space.create('t', {engine = engine, format = format}):create_index('by_key', {type = index_type})
				box.space.t:create_index('by_amount', {parts = {'amount'}})
				box.schema.user.grant('guest', 'read', 'space', 't')`, engine, indexType)
			f.replicateTableT(50)
			f.writeConfig(buildMappingT("[b, a, id, extra]"))
			f.runSubcommand(0, "rebuild", "--yes", "t")
			f.execSQL("UPDATE t SET extra = 1")
			f.requireEqual("t", "SELECT b, a, id, extra FROM t")
			assert.Equal(t, fmt.Sprint(engine, " ", strings.ToUpper(indexType), " 3 row 3"), f.evalLua(`local tuple = box.space.t.index.by_amount:get(30)
				return table.concat({box.space.t.engine, box.space.t.index.by_key.type, tuple.key, tuple.label}, ' ')`))
			assert.EqualValues(t, 50, f.evalLua("return box.session.su('guest', function() return #box.space.t:select() end)"))
			f.requireNoRebuildRemains()
		})
	}
}

func TestRebuildOfSpacesWithAuxiliarySpaces(t *testing.T) {
	f := newFixture(t)
	for _, table := range []string{"t", "u", "part_1", "part_2"} {
		f.createTable(table, 0)
	}
	f.execSQL(buildInsert("t", 1, 40), buildInsert("u", 21, 60), buildInsert("part_1", 1, 20), buildInsert("part_2", 21, 40),
		"CREATE TABLE child (id INT PRIMARY KEY, a INT, b INT, t_id INT, FOREIGN KEY (t_id) REFERENCES t (id) ON DELETE CASCADE)",
		"INSERT INTO child VALUES "+joinRange("(#, #, -#, # % 10 + 1)", 1, 30))
	buildConfig := func(columns string) string {
		return strings.ReplaceAll(`
mappings:
- {database: @db, table: t, space: flat, columns: [id, COLUMNS]}
- {database: @db, table: u, space: flat, columns: [id, {name: a, as: u_a}]}
- {database: @db, table: "part_*", space: parts, columns: [id, COLUMNS]}
- {database: @db, table: child, space: children, columns: [id, COLUMNS]}`, "COLUMNS", columns)
	}
	f.startAndSync(buildConfig("a, b"))
	f.writeConfig(buildConfig("b, a"))
	assertContainsAll(t, f.runSubcommand(1, "rebuild", "--yes", "flat"), "space parts", "space children")
	f.runSubcommand(0, "rebuild", "--yes", "flat", "parts", "children")

	f.execSQL(buildInsert("t", 41, 50), "DELETE FROM t WHERE id = 3", "TRUNCATE part_1")
	f.requireEqual("flat", "SELECT id, t.b, t.a, u.a FROM t LEFT JOIN u USING (id)")
	f.requireEqual("parts", "SELECT id, b, a FROM part_2")
	f.requireEqual("children", "SELECT id, b, a FROM child")
	f.assertScanCount("flat", 1)
	f.assertScanCount("children", 1)
	f.requireNoRebuildRemains()
}

func TestRebuildOfADerivedSpace(t *testing.T) {
	f := newCardFixture(t, 100)
	f.startAndSync(formatQueryConfig("cards", cardQuery))
	hiddenSpaceCount := len(f.listHiddenSpaces())
	requireCompleteReads := f.startReader("cards", 1)
	query := strings.Replace(cardQuery, "u.login, LOWER(e.email) AS email", "UPPER(e.email) AS email, u.login", 1)
	f.runUnderLoad(generateCardWrites(30), func() {
		f.writeConfig(formatQueryConfig("cards", query))
		f.runSubcommand(0, "rebuild", "--yes", "cards")
	})
	f.requireQueryEqual("cards", query)
	requireCompleteReads()
	f.assertScanCount("cards", 1)
	assert.Len(t, f.listHiddenSpaces(), hiddenSpaceCount)
	f.requireNoRebuildRemains()
}

func TestRebuildOnEveryTarget(t *testing.T) {
	f := addTargets(newFixture(t), "b")
	f.createTable("t", 50)
	f.startAndSync(f.buildConfig(mappingT))
	f.writeConfig(f.buildConfig(buildMappingT(reorderedColumnsOfT)))
	assertContainsAll(t, f.runSubcommand(1, "rebuild", "--yes", "--target", "a", "t"), "is not rebuilt", "target b")
	assertContainsAll(t, f.runSubcommand(0, "rebuild", "--yes", "t"), "== target a", "== target b")
	f.execSQL("UPDATE t SET a = 0")
	f.requireAllEqual("t", selectReorderedT)
	f.waitForFeedCount(1)
}

func TestRebuildSurvivesKills(t *testing.T) {
	const rowCount = 300
	restartAll := func(f *fixture) {
		f.daemon.Kill()
		f.tarantool.Kill()
		f.requireNoError(f.tarantool.Start())
		f.startDaemon()
	}
	// Each function interrupts a rebuild whose command has been killed during the load.
	t.Parallel()
	for name, interrupt := range map[string]func(*fixture){
		"of the command": func(*fixture) {},
		"of the daemon during the load": func(f *fixture) {
			f.daemon.Kill()
			f.startDaemon()
		},
		"of Tarantool during the load": func(f *fixture) { f.requireNoError(f.tarantool.Restart()) },
		"before the swap commits": func(f *fixture) {
			f.interruptDDL("new and new.name == 't'", restartAll)
		},
		"before the old space is dropped": func(f *fixture) {
			f.interruptDDL("not new and old.name:find('_retired_')", restartAll)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.replicateTableT(rowCount)
			f.writeConfig(buildThrottleConfig(20) + buildMappingT(reorderedColumnsOfT))
			command := f.startRebuild("t")
			f.waitForPartialRebuild("t")
			command.Kill()
			f.execSQL("UPDATE t SET a = a + 1")
			f.waitUntilEqual("t", selectT)
			assert.Contains(t, f.runSubcommand(0, "status"), "t (rebuild)")

			interrupt(f)
			require.EqualValues(t, rowCount, f.evalLua("return box.space.t:len()"))
			f.execSQL("UPDATE t SET a = a + 1")
			if strings.HasPrefix(name, "of") {
				f.waitUntilEqual("t", selectT)
				f.reloadConfig(buildMappingT(reorderedColumnsOfT))
			}
			f.waitUntilEqual("t", selectReorderedT)
			f.waitForSync()
			f.assertScanCount("t", 1)
			f.requireNoRebuildRemains()
		})
	}
}

// interruptDDL lets the rebuild of t load at full speed, and stops Tarantool inside the first transaction
// whose change to _space meets condition. It then calls restart.
func (f *fixture) interruptDDL(condition string, restart func(*fixture)) {
	f.t.Helper()
	f.evalLua(`local ffi = require('ffi')
		ffi.cdef('int raise(int);')
		box.space._space:on_replace(function(old, new)
			if ` + condition + ` then
				local SIGKILL = 9
				ffi.C.raise(SIGKILL)
			end
		end)`)
	f.reloadConfig(buildMappingT(reorderedColumnsOfT))
	f.waitUntil("Tarantool to stop", func() bool { return !f.tarantool.IsRunning() })
	restart(f)
}

func TestRebuildWithNoDaemon(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(50)
	f.stopDaemon()
	f.writeConfig(buildMappingT(reorderedColumnsOfT))
	assert.Contains(t, f.runSubcommand(0, "rebuild", "--yes", "t"), "keeps being updated")
	f.requireEqualNow("t", selectReorderedT)

	// An earlier version stored no settings.
	f.evalLua("box.space.ReplicationState:delete({0, 'definition', box.space.t.id, ''})")
	f.writeConfig(mappingT)
	assert.Contains(t, f.runSubcommand(0, "rebuild", "--yes", "t"), "the old space is stale")
	f.requireEqualNow("t", selectT)
	f.requireNoRebuildRemains()
}

func TestCanceledRebuildKeepsTheOldSpace(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(300)
	f.writeConfig(buildThrottleConfig(20) + buildMappingT(reorderedColumnsOfT))
	command := f.startRebuild("t")
	f.waitForPartialRebuild("t")
	assert.Contains(t, f.runSubcommand(0, "check"), "space t (after its rebuild)")
	f.writeConfig(buildMappingT(reorderedColumnsOfT))
	f.runSubcommand(0, "verify")
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--cancel", "t"), "first restore the old settings")
	f.writeConfig(mappingT)
	f.runSubcommand(0, "rebuild", "--cancel", "t")
	f.requireExitCode(command, 1)
	f.execSQL("UPDATE t SET a = 0")
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
	f.requireNoRebuildRemains()
}

func TestRebuildThatCannotEndKeepsTheOldSpace(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(20)
	f.execSQL("UPDATE t SET a = -1 WHERE id = 7")
	f.writeConfig(buildMappingT("[id, {name: a, type: unsigned}, b]"))
	assertContainsAll(t, f.runSubcommand(1, "rebuild", "--yes", "t"), "cannot end", "id=7")
	f.requireEqual("t", selectT)
	f.execSQL("UPDATE t SET a = 1 WHERE id = 7")
	f.runSubcommand(0, "rebuild", "--yes", "t")
	f.requireEqual("t", selectT)
	assert.Equal(t, "unsigned", f.evalLua("return box.space.t:format()[2].type"))
	f.requireNoRebuildRemains()
}

func TestDeletionGuardAppliesToTheSwap(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(100)
	f.writeConfig(buildMappingT(reorderedColumnsOfT + ", where: id < 0"))
	assertContainsAll(t, f.runSubcommand(1, "rebuild", "--yes", "t"), "its 100 tuples by 0", "rebuild --force")
	f.execSQL("UPDATE t SET a = 0")
	f.requireEqual("t", selectT)
	assert.Contains(t, f.runSubcommand(0, "status"), "rebuild --force")
	f.runSubcommand(0, "rebuild", "--yes", "--force", "t")
	f.requireTuples("t")
}

func TestRefusedRebuildChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.resetTarget(testbed.TarantoolOptions{Memory: 64 << 20})
	f.execSQL("CREATE TABLE large (id INT PRIMARY KEY, a INT)", "INSERT INTO large VALUES "+joinRange("(#, #)", 1, 2000), "ANALYZE TABLE large")
	f.createTable("t", 3)
	const otherMappings = "\n- {database: @db, table: t, space: 700, columns: [id]}"
	f.startAndSync(mappingT + otherMappings + formatQueryConfig("large", "SELECT id, a FROM @db.large"))
	f.evalLua("box.space.t:create_index('by_a', {unique = false, parts = {{2, 'integer', is_nullable = true}}})")
	spaceCount := f.evalLua("return box.space._space:len()")

	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes"), "name the space")
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes", "larg"), `did you mean "large"`)
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes", "700"), "mapped by id")
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--cancel", "t"), "nothing to cancel")
	assertContainsAll(t, f.runSubcommand(1, "rebuild", "t"), "will be loaded again", "add --yes")
	f.writeConfig(buildMappingT("[id, b]") + otherMappings)
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes", "t"), "index by_a reads field 1")
	f.writeConfig(buildMappingT("[id, absent]") + otherMappings)
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes", "t"), `no column "absent"`)
	f.writeConfig(mappingT + otherMappings + formatQueryConfig("large", "SELECT id, REPEAT('x', 50000 + a) AS a FROM @db.large"))
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes", "large"), "box.cfg{memtx_memory")

	assert.Equal(t, spaceCount, f.evalLua("return box.space._space:len()"))
	f.requireNoRebuildRemains()
	f.assertScanCount("t", 1)
}

func TestRebuildInASynchronousReplicaSet(t *testing.T) {
	f := newFixture(t)
	replica := *f
	replica.tarantool = testbed.NewTarantool(t, testbed.TarantoolOptions{Leader: f.tarantool})
	f.evalLua(`box.cfg{replication_synchro_quorum = 2, replication_synchro_timeout = 60}
		if box.info.synchro then box.ctl.promote() end
		box.schema.space.create('t', {is_sync = true}):create_index('primary')`)
	f.replicateTableT(100)
	f.writeConfig(buildMappingT(reorderedColumnsOfT))
	f.runSubcommand(0, "rebuild", "--yes", "t")
	f.execSQL("UPDATE t SET a = 0")
	replica.waitUntil("the replica to have the new space", func() bool {
		return slices.Equal(f.selectSourceRows(selectReorderedT), replica.selectTargetRows("t"))
	})
	assert.Equal(t, true, replica.evalLua("return box.space.t.is_sync and box.func['replicatord.is_readable']:call({'t'})"))
	f.requireNoRebuildRemains()
}
