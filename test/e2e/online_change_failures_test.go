package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFailedSwapLeavesTheDaemonStreaming(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(5)
	f.evalLua(`assert(box.execute([[CREATE VIEW v AS SELECT "id" FROM "t"]]))`)
	f.writeConfig(buildMappingT("[id, b]"))
	assertContainsAll(t, f.runSubcommand(1, "rebuild", "--yes", "t"), "cannot end", "referenced by view")
	getWriteCount := f.countWrites("t")
	f.execSQL("UPDATE t SET a = 0 WHERE id = 1")
	f.requireEqual("t", selectT)

	// The index is newer than the checks of the command, which only resumes the rebuild.
	f.evalLua(`assert(box.execute('DROP VIEW v'))
		box.space.t:create_index('by_a', {unique = false, parts = {{2, 'integer', is_nullable = true}}})`)
	assertContainsAll(t, f.runSubcommand(1, "rebuild", "--yes", "t"), "cannot end", "index by_a reads field 1")
	f.execSQL("UPDATE t SET b = 'new' WHERE id = 2")
	f.requireEqual("t", selectT)
	assert.Contains(t, f.runSubcommand(0, "status"), "index by_a reads field 1")
	assert.EqualValues(t, 2, getWriteCount())

	f.evalLua("box.space.t.index.by_a:drop()")
	f.runSubcommand(0, "rebuild", "--yes", "t")
	f.requireEqual("t", "SELECT id, b FROM t")
	f.assertScanCount("t", 1)
	f.requireNoRebuildRemains()
}

func TestRebuildAfterAnAlterOfATypeOrTheKey(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(5)
	f.execSQL("ALTER TABLE t MODIFY a VARCHAR(20) NOT NULL", "UPDATE t SET a = 'text'")
	f.waitUntilStale("t", "replicatord rebuild")
	assert.Contains(t, f.runSubcommand(0, "rebuild", "--yes", "t"), "the old space stays stale")
	f.requireEqual("t", selectT)

	f.execSQL("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a, id)", "INSERT INTO t (id, a) VALUES (1, 'other')")
	f.waitUntilStale("t", "is not unique")
	f.runSubcommand(0, "rebuild", "--yes", "t")
	f.requireEqual("t", selectT)
}

func TestFixForARenamedColumnSurvivesANewSession(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.createTable("u", 3)
	// The ALTER makes the daemon compile the query again, in a new session.
	f.startAndSync(mappingT + formatQueryConfig("derived", "SELECT t.id, t.b, u.a FROM @db.t LEFT JOIN @db.u ON u.id = t.a"))
	f.execSQL("ALTER TABLE t CHANGE b town VARCHAR(40)")
	f.waitUntilStale("t", "{name: town, as: b}")
	f.waitUntilStale("derived", "town AS b")

	f.execSQL("ALTER TABLE t CHANGE town city VARCHAR(40)")
	f.waitUntilStale("t", "{name: city, as: b}")
	f.restartDaemon()
	f.execSQL("ALTER TABLE t CHANGE city region VARCHAR(40)")
	f.waitUntilStale("t", "{name: region, as: b}")
	f.waitUntilStale("derived", "region AS b")
}

func TestDropRemovesTheStagingSpaces(t *testing.T) {
	const from = " FROM @db.t LEFT JOIN @db.u ON u.id = t.a"
	f := newFixture(t)
	f.createTable("t", 20)
	f.createTable("u", 3)
	f.startAndSync(mappingT + formatQueryConfig("derived", "SELECT t.id, t.b, u.a"+from))
	// The deletion guard prevents the swap.
	f.writeConfig(mappingT + formatQueryConfig("derived", "SELECT t.id, u.a, t.b"+from+" WHERE t.id < 3"))
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes", "derived"), "rebuild --force")
	f.stopDaemon()
	f.writeConfig(mappingT)
	f.runSubcommand(0, "drop", "--yes", "derived")
	assert.Empty(t, f.listHiddenSpaces())
	f.requireNoRebuildRemains()
}

func TestDropKeepsASpaceThatReusesAnID(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.startAndSync(mappingT + "\n- {database: @db, table: t, space: kept, columns: [id]}\n- {database: @db, table: t, space: gone, columns: [id]}")
	f.reloadConfig(mappingT)
	f.waitUntil("the spaces to be unmapped", func() bool { return len(f.getStatus().Spaces) == 1 })
	// An earlier version stored no names in the plans.
	goneID := f.evalLua(`for _, name in ipairs({'kept', 'gone'}) do
			local key = {0, 'plan', box.space[name].id, ''}
			local plan = box.space.ReplicationState:get(key).value
			plan.SpaceName = nil
			box.space.ReplicationState:update(key, {{'=', 'value', plan}})
		end
		local id = box.space.gone.id
		box.space.gone:drop()
		box.schema.space.create('orders', {id = id}):create_index('primary')
		return tostring(id)`).(string)

	assert.NotContains(t, f.runSubcommand(0, "check"), "orders")
	assert.Contains(t, f.runSubcommand(1, "drop", "--yes", "orders"), "has left no space")
	f.runSubcommand(0, "drop", "--yes", goneID)
	f.runSubcommand(0, "drop", "--yes", "kept")
	assert.Equal(t, true, f.evalLua("return box.space.orders ~= nil and box.space.kept == nil"))
}

func TestResyncDuringARebuildCoversTheStagingSpace(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(20)
	// The deletion guard prevents the swap.
	f.writeConfig(buildMappingT(reorderedColumnsOfT + ", where: id < 5"))
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes", "t"), "rebuild --force")
	f.execWithoutBinlog("UPDATE t SET b = 'unlogged' WHERE id = 2")
	f.runSubcommand(0, "resync", "t")
	f.runSubcommand(0, "rebuild", "--yes", "--force", "t")
	f.requireEqual("t", selectReorderedT+" WHERE id < 5")
}
