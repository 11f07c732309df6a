package e2e

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	createHashSpace = "box.schema.space.create('t'):create_index('pk', {type = 'hash', parts = {1, 'integer'}})"
	// defineStoreFunction defines an insert_call that writes a row of t to the space that it is given.
	defineStoreFunction = `box.schema.func.create('store', {body = 'function(row) box.space.' .. ... .. ':replace{row[0], row[1], row[2]} end'})`
	callMappingT        = "\nmappings:\n- {database: @db, table: t, space: t, columns: [id, a, b], insert_call: store}"
)

// createSpaceT creates the space t with options, which is a Lua table.
func (f *fixture) createSpaceT(options string) {
	f.t.Helper()
	f.evalLua("box.schema.space.create('t', " + options + "):create_index('pk', {parts = {1, 'integer'}})")
}

// getStoredState returns the state of a space from the stored function, which needs no daemon.
func (f *fixture) getStoredState(space string) any {
	f.t.Helper()
	return f.evalLua("return box.func['replicatord.status']:call().spaces[...].state", space)
}

// evalAndGetState runs code, and returns the state of t before the daemon can react.
func (f *fixture) evalAndGetState(code string) any {
	f.t.Helper()
	if f.daemon.IsRunning() {
		f.daemon.Suspend()
		defer f.daemon.Resume()
	}
	f.evalLua(code)
	return f.getStoredState("t")
}

// forRunningAndStopped runs test with a daemon that is running during a change, and with one that is stopped.
func forRunningAndStopped(t *testing.T, test func(f *fixture, makeChange func(code string) (state any))) {
	t.Helper()
	t.Run("running", func(t *testing.T) {
		f := newFixture(t)
		test(f, f.evalAndGetState)
	})
	t.Run("stopped", func(t *testing.T) {
		f := newFixture(t)
		test(f, func(code string) any {
			f.stopDaemon()
			defer f.startDaemon()
			return f.evalAndGetState(code)
		})
	})
}

func TestResyncOfALargeHashSpaceUnderLoadRunsNoDDL(t *testing.T) {
	const rowCount = 300_000
	f := newFixture(t)
	f.createTable("t", 1000)
	for count := 1000; count < rowCount; count *= 2 {
		f.execSQL(substituteNumber("INSERT INTO t (id, a, b) SELECT id + #, a, b FROM t WHERE id + # <= 300000", count))
	}
	f.evalLua(createHashSpace)
	f.startAndSync(mappingT)
	f.evalLua("rawset(_G, 'ddl_count', 0) box.space._index:on_replace(function() ddl_count = ddl_count + 1 end)")
	f.execWithoutBinlog("DELETE FROM t WHERE id % 1000 = 0")
	f.runUnderLoad(func(random *rand.Rand) []string {
		return []string{substituteNumber("UPDATE t SET a = a + 1 WHERE id BETWEEN # AND # + 20", random.IntN(rowCount))}
	}, func() { f.runSubcommand(0, "resync", "t") })
	f.requireEqual("t", selectT)
	assert.EqualValues(t, 0, f.evalLua("return ddl_count"))
}

func TestPagingIndexIsRebuiltUnlessItIsKnownToBeComplete(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 100)
	f.evalLua(createHashSpace + `
		box.space.t:create_index('replicatord_paging', {parts = {1, 'integer'}})
		rawset(_G, 'build_count', 0)
		box.space._index:on_replace(function(_, new)
			if new and new[3] == 'replicatord_paging' then build_count = build_count + 1 end
		end)`)
	f.startAndSync(mappingT)
	assert.EqualValues(t, 1, f.evalLua("return build_count"), "the index that format 1 left is rebuilt")
	f.restartDaemon()
	f.waitForSync()
	assert.EqualValues(t, 1, f.evalLua("return build_count"), "a restart keeps it")

	f.evalLua("box.space.t.index.replicatord_paging:drop()")
	f.execWithoutBinlog("DELETE FROM t WHERE id = 7")
	f.runSubcommand(0, "resync", "t")
	f.requireEqual("t", selectT)
	assert.EqualValues(t, 2, f.evalLua("return build_count"), "a dropped one is rebuilt")

	f.evalLua("box.space.t.index.pk:alter{type = 'tree'}")
	f.restartDaemon()
	f.waitForSync()
	assert.Equal(t, true, f.evalLua("return box.space.t.index.replicatord_paging == nil"))
}

func TestSpaceThatTakesAMappedNameIsLoaded(t *testing.T) {
	t.Parallel()
	forRunningAndStopped(t, func(f *fixture, makeChange func(string) any) {
		f.replicateTableT(50)
		assert.Equal(f.t, "loading", makeChange(`box.space.t:rename('old')
			box.schema.space.create('t'):create_index('pk', {parts = {1, 'integer'}})`))
		f.execSQL(buildInsert("t", 51, 51))
		f.requireEqual("t", selectT)
		f.requireEqualNow("old", selectT+" WHERE id <= 50")
	})
}

func TestLossOfUnmatchedRowsIsRepaired(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"memtx", "vinyl"} {
		for _, method := range []string{"truncate", "drop"} {
			t.Run(engine+" "+method, func(t *testing.T) {
				t.Parallel()
				forRunningAndStopped(t, func(f *fixture, makeChange func(string) any) {
					f.createSpaceT("{engine = '" + engine + "'}")
					f.createTable("t", 3)
					f.createTable("u", 9)
					f.startAndSync(mappingT + joinedMappingU)
					assert.Equal(f.t, "refreshing", makeChange("box.space['ReplicationWaiting_' .. box.space.t.id]:"+method+"()"))
					f.execSQL(buildInsert("t", 4, 5))
					f.requireEqual("t", selectJoined)
					f.execSQL(buildInsert("t", 6, 9))
					f.requireEqual("t", selectJoined)
					f.assertScanCount("t", 2)
				})
			})
		}
	}
}

func TestLossOfKeyOwnersIsRepaired(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"truncate", "drop"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			forRunningAndStopped(t, func(f *fixture, makeChange func(string) any) {
				f.createTable("t_1", 20)
				f.createTable("t_2", 0)
				f.startAndSync("mappings: [{database: @db, table: 't_*', space: t, columns: [id, a, b]}]")
				assert.Equal(f.t, "refreshing", makeChange("box.space['ReplicationOwners_' .. box.space.t.id]:"+method+"()"))
				f.waitForSync()
				f.execSQL(buildInsert("t_2", 17, 17))
				f.waitUntilStale("t", "17", "t_1", "t_2")
			})
		})
	}
}

func TestTruncatedVinylSpaceIsLoaded(t *testing.T) {
	t.Parallel()
	forRunningAndStopped(t, func(f *fixture, makeChange func(string) any) {
		f.createSpaceT("{engine = 'vinyl'}")
		f.replicateTableT(50)
		assert.Equal(f.t, "loading", makeChange("box.space.t:truncate()"))
		f.requireEqual("t", selectT)
	})
}

func TestExternalWriteToAVinylSpaceIsRepaired(t *testing.T) {
	f := newFixture(t)
	f.createSpaceT("{engine = 'vinyl'}")
	f.replicateTableT(50)
	f.evalLua("box.space.t:delete(7)")
	f.execSQL(buildInsert("t", 51, 51))
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 2)
}

func TestOnlyTheSpacesWithACallAreExemptFromTheLengthCheck(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 5)
	f.createTable("u", 50)
	f.evalLua(`box.schema.func.create('store', {body = [[function(row)
		box.space.t:replace{row[0], row[1], row[2]}
		if row[0] == 6 then box.space.u:delete(50) end
	end]]})`)
	f.startAndSync(callMappingT + extraMappingU)
	f.execWithoutBinlog("DELETE FROM u WHERE id = 50")
	f.execSQL(buildInsert("t", 6, 6), buildInsert("u", 51, 51))
	f.requireEqual("u", selectU)
	f.assertScanCount("u", 1)

	f.evalLua("box.space.t:truncate() box.space.u:delete(7)")
	f.execSQL(buildInsert("t", 7, 7))
	f.requireEqual("u", selectU)
	f.assertScanCount("u", 2)
	f.requireEqualNow("t", selectT+" WHERE id = 7")
}

func TestTemporarySpaceIsLoadedAfterARestart(t *testing.T) {
	f := newFixture(t)
	f.createSpaceT("{temporary = true}")
	f.evalLua(defineStoreFunction, "t")
	f.createTable("t", 50)
	f.startAndSync(callMappingT)
	f.restartDaemon()
	f.waitForSync()
	f.assertScanCount("t", 1)

	f.stopDaemon()
	f.requireNoError(f.tarantool.Restart())
	assert.Equal(t, "loading", f.getStoredState("t"))
	f.startDaemon()
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 2)
}

func TestLocalSpaceIsResyncedAfterAFailoverAndBack(t *testing.T) {
	f := newFixture(t)
	first := f.tarantool
	second := testbed.NewTarantool(t, testbed.TarantoolOptions{Leader: first})
	f.createSpaceT("{is_local = true}")
	f.createTable("t", 50)
	f.startAndSync(buildHostsConfig(first, second) + mappingT)

	failOver := func(from, to *testbed.Tarantool) {
		f.stopDaemon()
		f.waitForReplica(from, to)
		f.tarantool = to
		assert.Equal(t, "loading", f.getStoredState("t"))
		f.requireNoError(to.PromoteToLeader())
		f.requireNoError(from.StartReplicationFrom(to))
		f.startDaemon()
	}
	failOver(first, second)
	f.execSQL("UPDATE t SET a = 1")
	f.requireEqual("t", selectT)
	failOver(second, first)
	f.requireEqual("t", selectT)
}

func TestKeyExtractionLeavesNothingOnTheRegion(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3000)
	f.execWithoutBinlog("DELETE FROM t WHERE id = 7")
	f.runSubcommand(0, "resync", "t")
	f.runSubcommand(0, "verify")
	f.requireEqual("t", selectT)
	// Tarantool logs this from 2.11 on, when it stopped freeing the region after each request.
	assert.NotContains(t, f.tarantool.ReadLog(), "gc leak")
}

func TestDatetimeDoesNotDependOnTheApplicationLoadingItsModule(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE v (id INT PRIMARY KEY, at DATETIME)", "INSERT INTO v VALUES (1, '2031-04-05 06:07:08')")
	f.writeConfig("mappings: [{database: @db, table: v, space: v, columns: [id, {name: at, type: datetime}]}]")
	// Whether Tarantool loads the module at startup depends on its release.
	f.evalLua("package.loaded.datetime = nil")
	version, isString := f.evalLua("return _TARANTOOL:match('^%d+%.%d+')").(string)
	require.True(t, isString)
	if slices.Contains([]string{"2.6", "2.7", "2.8"}, version) {
		assert.Contains(t, f.runSubcommand(1, "check"), "from 2.10 on")
		return
	}
	f.startDaemon()
	f.waitForSync()
	assert.Equal(t, "2031-04-05T06:07:08Z", f.evalLua("return tostring(box.space.v:get(1)[2])"))
}
