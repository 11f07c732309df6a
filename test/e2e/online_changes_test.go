package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestRemovedColumnLeavesNil(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(200)
	requireCompleteReads := f.startReader("t", 200)
	f.reloadConfig(buildThrottleConfig(20) + buildMappingT("[id, {name: b, field: 2}]"))
	f.waitUntil("the resync to begin", func() bool { return f.getStatus().Spaces["t"].State == "refreshing" })
	f.writeConfig(buildMappingT("[id, extra, b]"))
	assert.Contains(t, f.runSubcommand(1, "check"), "may still hold the values of a removed column")

	f.reloadConfig(buildMappingT("[id, {name: b, field: 2}]"))
	f.requireEqual("t", "SELECT id, NULL, b FROM t")
	f.execSQL("ALTER TABLE t DROP a", "UPDATE t SET extra = id")
	f.reloadConfig(buildMappingT("[id, extra]"))
	f.requireEqual("t", "SELECT id, extra, NULL FROM t")
	f.runSubcommand(0, "verify")
	requireCompleteReads()
}

func TestRemovedColumnOfAJoinedTableLeavesNil(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 10)
	f.createTable("u", 20)
	f.startAndSync(mappingT + "\n- {database: @db, table: u, space: t, columns: [id, a, b]}")
	f.reloadConfig(mappingT + "\n- {database: @db, table: u, space: t, columns: [id, {name: b, field: 4}]}")
	f.waitForSync()
	assert.Equal(t, false, f.evalLua("return box.space['ReplicationWaiting_' .. box.space.t.id]:pairs():any(function(row) return row[4] ~= nil end)"))
	f.execSQL(buildInsert("t", 11, 15))
	f.requireEqual("t", "SELECT id, t.a, t.b, NULL, u.b FROM t LEFT JOIN u USING (id)")
	f.reloadConfig(mappingT)
	f.requireEqual("t", "SELECT id, a, b, NULL, NULL FROM t")
}

func TestRemovedColumnOfAQueryLeavesNil(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 10)
	f.createTable("u", 10)
	const derived = " FROM @db.t LEFT JOIN @db.u ON u.id = t.a"
	buildConfig := func(columns string) string {
		return formatQueryConfig("t", "SELECT "+columns+" FROM @db.t") + "  derived: {query: 'SELECT " + columns + ", u.b AS u_b" + derived + "'}"
	}
	f.startAndSync(buildConfig("t.id, t.a, t.b"))
	f.reloadConfig(buildConfig("t.id, NULL AS a, t.b"))
	f.requireEqual("t", "SELECT id, NULL, b FROM t")
	f.requireEqual("derived", "SELECT t.id, NULL, t.b, u.b"+derived)
}

func TestRenamedColumnGetsAOneLineFix(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(10)
	f.execSQL("ALTER TABLE t CHANGE b town VARCHAR(40)", "UPDATE t SET town = 'Riga'")
	const fix = "{name: town, as: b}"
	f.waitUntilStale("t", fix)
	assert.Contains(t, f.runSubcommand(1, "check"), fix)
	f.writeConfig(buildMappingT("[id, a, town]"))
	assert.Contains(t, f.runSubcommand(1, "check"), fix)

	f.reloadConfig(buildMappingT("[id, a, " + fix + "]"))
	f.requireEqual("t", "SELECT id, a, town FROM t")
	assert.Equal(t, "Riga", f.evalLua("return box.space.t:get(1).b"))
}

func TestTruncationAndTheDeletionGuardAreSeparateDecisions(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(300)
	f.writeConfig(buildMappingT(reorderedColumnsOfT))
	assertContainsAll(t, f.runSubcommand(1, "resync", "--force"), "mappings differ", "replicatord rebuild")
	f.requireEqualNow("t", selectT)

	f.writeConfig(mappingT)
	f.execWithoutBinlog("DELETE FROM t WHERE id > 10")
	assert.Contains(t, f.runSubcommand(1, "resync", "--allow-truncate"), "would delete 290")
	f.runSubcommand(0, "resync", "--force")
	f.requireEqualNow("t", selectT)
}

func TestRejectedReloadIsReported(t *testing.T) {
	f := newFixture(t)
	http := f.reserveHTTPEndpoint()
	f.createTable("t", 3)
	f.startAndSync(http.buildConfig() + mappingT)
	assert.Zero(t, http.getMetric("replicatord_reload_rejected"))

	f.reloadConfig(http.buildConfig() + buildMappingT("[id, a, b, absent]"))
	f.waitUntil("the metric to be set", func() bool { return http.getMetric("replicatord_reload_rejected") == 1 })
	f.waitUntil("the status to have the cause", func() bool { return strings.Contains(f.runSubcommand(0, "status"), `no column "absent"`) })
	assert.Contains(t, f.runSubcommand(0, "status", "--json"), `"reload_error":`)

	f.reloadConfig(http.buildConfig() + mappingT)
	f.waitUntil("the metric to be cleared", func() bool { return http.getMetric("replicatord_reload_rejected") == 0 })
	f.waitUntil("the status to be cleared", func() bool { return !strings.Contains(f.runSubcommand(0, "status"), "reload") })
}

func TestCommandsReportAnotherConfigurationFile(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	other := *f
	other.daemon = testbed.NewDaemon(t, f.mysql, f.tarantool, f.expandDatabase(buildMappingT("[id, a, b, extra]")))
	const difference = "the daemon's mappings differ"
	for _, subcommand := range []string{"status", "check", "resync"} {
		assert.Contains(t, other.runSubcommand(0, subcommand), difference, subcommand)
	}
	assert.Contains(t, other.runSubcommand(1, "resync", "--force"), difference)
	assert.Contains(t, other.runSubcommand(1, "rebuild", "--yes", "t"), difference)
	assert.Contains(t, other.runSubcommand(1, "wait", "--timeout", "1s"), difference)
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 2)
	f.requireNoRebuildRemains()
}

func TestDropRemovesWhatAnUnmappedSpaceLeaves(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 10)
	f.createTable("u", 20)
	const flattened = "\n- {database: @db, table: t, space: #, columns: [id, a]}\n- {database: @db, table: u, space: #, columns: [id, b]}"
	derived := formatQueryConfig("derived", "SELECT t.id, u.b FROM @db.t JOIN @db.u ON u.id = t.a")
	f.startAndSync(mappingT + strings.ReplaceAll(flattened, "#", "flat") + strings.ReplaceAll(flattened, "#", "gone") + derived)
	f.evalLua(`box.schema.space.create('unrelated') box.schema.user.grant('guest', 'read', 'space', 'flat')`)
	goneID := f.evalLua("return tostring(box.space.gone.id)").(string)

	assert.Contains(t, f.runSubcommand(1, "drop", "--yes", "flat"), "maps space flat")
	f.writeConfig(mappingT + derived)
	assert.Contains(t, f.runSubcommand(1, "drop", "--yes", "flat"), "still replicates")
	f.reloadConfig(mappingT + derived)
	f.waitForSync()
	f.evalLua("box.space.gone:drop()")
	assertContainsAll(t, f.runSubcommand(0, "check"), "space flat is no longer mapped", "ReplicationWaiting_"+goneID+" (10 tuples)", "replicatord drop")
	for _, name := range []string{"unrelated", "ReplicationState", "_space", "0", ""} {
		assert.Contains(t, f.runSubcommand(1, "drop", "--yes", name), "has left no space")
	}
	assertContainsAll(t, f.runSubcommand(1, "drop", "flat"), "flat (10 tuples)", "ReplicationWaiting_", "add --yes")
	f.runSubcommand(0, "drop", "--yes", "flat")
	f.runSubcommand(0, "drop", "--yes", goneID)

	f.stopDaemon()
	f.writeConfig(mappingT)
	assert.Contains(t, f.runSubcommand(0, "drop", "--yes", "derived"), "ReplicationAuxiliary_")
	assert.NotContains(t, f.runSubcommand(0, "check"), "no longer mapped")
	assert.Equal(t, "ReplicationLog ReplicationState t unrelated", f.evalLua(`local names = {}
		for _, space in box.space._space:pairs(512, {iterator = 'GE'}) do table.insert(names, space.name) end
		table.sort(names)
		return table.concat(names, ' ')`))
	f.requireNoRebuildRemains()
	f.startDaemon()
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}
