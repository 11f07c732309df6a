package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// addDaemon returns a fixture for another daemon, with its own configuration file, on the same servers.
func (f *fixture) addDaemon(config string) *fixture {
	f.t.Helper()
	other := *f
	other.daemon = testbed.NewDaemon(f.t, f.mysql, f.tarantool, f.expandDatabase(config))
	return &other
}

func TestSecondPositionKeyForASpaceIsRefused(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 5)
	f.startAndSync("tarantool: {binlog_pos_key: 7}" + mappingT)
	second := f.addDaemon(mappingT)
	assert.Contains(t, second.runSubcommand(1, "check"), "space t is replicated under binlog_pos_key 7")
	f.stopDaemon()
	second.startDaemon()
	assert.Equal(t, 1, second.waitForExit())
	assert.Equal(t, "ready", f.getStoredState("t"), "the default status is still that of the first daemon")

	fix := regexp.MustCompile(`console: (.* end)`).FindStringSubmatch(second.daemon.ReadLog())
	require.NotNil(t, fix, second.daemon.ReadLog())
	f.evalLua(fix[1])
	second.startDaemon()
	second.requireEqual("t", selectT)
}

func TestOnlyOneOfTwoSimultaneousDaemonsGetsASpace(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 5)
	daemons := []*fixture{f.addDaemon("tarantool: {binlog_pos_key: 1}" + mappingT), f.addDaemon("tarantool: {binlog_pos_key: 2}" + mappingT)}
	f.tarantool.Suspend()
	daemons[0].startDaemon()
	daemons[1].startDaemon()
	f.tarantool.Resume()
	f.waitUntil("one daemon to exit", func() bool { return !daemons[0].daemon.IsRunning() || !daemons[1].daemon.IsRunning() })
	owner, refused := daemons[0], daemons[1]
	if refused.daemon.IsRunning() {
		owner, refused = refused, owner
	}
	assert.Contains(t, refused.daemon.ReadLog(), "is replicated under binlog_pos_key")
	owner.requireEqual("t", selectT)
}

func TestSpaceCanMoveToAnotherPositionKey(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 5)
	f.createTable("u", 5)
	f.startAndSync(mappingT + extraMappingU)
	f.reloadConfig(mappingT)
	f.waitForSync()
	second := f.addDaemon("tarantool: {binlog_pos_key: 1}\nmappings:" + extraMappingU)
	second.startDaemon()
	f.execSQL("DELETE FROM u WHERE id = 1")
	second.requireEqual("u", selectU)
}

func TestInternalSpacesCannotBeMapped(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 1)
	requireRefused := func(prefix, space, cause string) {
		t.Helper()
		f.writeConfig(prefix + "\nmappings: [{database: @db, table: t, space: " + space + ", columns: [id]}]")
		assert.Contains(t, f.runSubcommand(1, "check"), cause, space)
	}
	for _, space := range []string{"_schema", "272", "_vspace", "500"} {
		requireRefused("", space, "system space")
	}
	for _, space := range []string{"ReplicationLog", "ReplicationState", "ReplicationWaiting_512", "ReplicationOwners_512"} {
		requireRefused("", space, "internal space")
	}
	requireRefused("tarantool: {binlog_pos_space: 600}", "600", "internal space")
	requireRefused("tarantool: {binlog_pos_space: _schema}", "t", "binlog_pos_space _schema is a system space")

	f.startAndSync(mappingT)
	f.stopDaemon()
	for _, name := range []string{"ReplicationLog", "ReplicationState"} {
		requireRefused("", f.evalLua("return tostring(box.space[...].id)", name).(string), "internal space")
	}
	f.startDaemon()
	assert.Equal(t, 1, f.waitForExit())
	assert.Contains(t, f.daemon.ReadLog(), "internal space")
}

func TestUnrelatedInstancesAreRefusedAsAReplicaSet(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 1)
	f.startWithConfig(buildHostsConfig(f.tarantool, testbed.NewTarantool(t, testbed.TarantoolOptions{})) + mappingT)
	assert.Contains(t, f.runSubcommand(1, "check"), "different replica sets")
	assert.Equal(t, 1, f.waitForExit())
}

func TestDaemonDoesNotFailOverToAnUnrelatedInstance(t *testing.T) {
	f := newFixture(t)
	unrelated := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	f.requireNoError(unrelated.Stop())
	f.createTable("t", 5)
	f.startAndSync(buildHostsConfig(unrelated, f.tarantool) + mappingT)
	f.requireNoError(unrelated.Start())
	f.requireNoError(f.tarantool.Stop())
	require.Eventually(t, func() bool { return strings.Contains(f.daemon.ReadLog(), "not a member of replica set") }, *waitTimeout, 50*time.Millisecond)

	f.requireNoError(f.tarantool.Start())
	f.execSQL(buildInsert("t", 6, 6))
	f.waitUntilEqual("t", selectT)
	assert.Equal(t, []any{true}, unrelated.MustEval(t, "return box.space.ReplicationState == nil"))
}

func TestDaemonWithOtherSpacesDoesNotTakeOver(t *testing.T) {
	t.Parallel()
	for name, mappings := range map[string]string{
		"no common space":  "mappings:" + extraMappingU,
		"one common space": mappingT + extraMappingU,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTable("t", 5)
			f.createTable("u", 5)
			f.startAndSync(mappingT + "\n- {database: @db, table: t, space: ids, columns: [id]}")
			endpoint := f.reserveHTTPEndpoint()
			second := f.addDaemon(endpoint.buildConfig() + mappings)
			second.startDaemon()
			second.waitForLog("its own tarantool.binlog_pos_key")
			code, body := endpoint.getPath("/health")
			assert.Equal(t, http.StatusServiceUnavailable, code)
			assert.Contains(t, body, "ids")

			// Neither a restart of Tarantool nor the absence of the first daemon lets the second one in.
			f.stopDaemon()
			f.requireNoError(f.tarantool.Restart())
			f.waitUntil("the second daemon to reconnect", func() bool { return f.getStatus().State != "unknown" })
			time.Sleep(1500 * time.Millisecond)
			f.startDaemon()
			f.execSQL(buildInsert("t", 6, 6))
			f.requireEqual("ids", "SELECT id FROM t")
			f.assertScanCount("ids", 1)
			assert.Equal(t, true, f.evalLua("return box.space.u == nil"))
		})
	}
}

func TestOnlyTheSameConfigurationFileMayReplaceAllSpaces(t *testing.T) {
	f := newFixture(t)
	f.createTable("u", 5)
	f.replicateTableT(5)
	f.stopDaemon()
	second := f.addDaemon("mappings:" + extraMappingU)
	assertContainsAll(t, second.runSubcommand(1, "check"), "binlog_pos_key 0 is used by "+f.daemon.GetConfigPath())
	assertContainsAll(t, second.runSubcommand(1, "resync"), "binlog_pos_key 0 is used by")
	second.startDaemon()
	second.waitForLog("its own tarantool.binlog_pos_key")
	second.stopDaemon()

	f.writeConfig("mappings:" + extraMappingU)
	assert.NotContains(t, f.runSubcommand(0, "check"), "binlog_pos_key")
	f.startDaemon()
	f.requireEqual("u", selectU)
}

func TestRollingChangeOfSpaces(t *testing.T) {
	const mappingIDs = "\n- {database: @db, table: t, space: ids, columns: [id]}"
	t.Parallel()
	for name, applyConfig := range map[string]func(f *fixture, config string){
		"reload": (*fixture).reloadConfig,
		"restart": func(f *fixture, config string) {
			f.stopDaemon()
			f.startWithConfig(config)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTable("t", 5)
			f.createTable("u", 5)
			f.startAndSync(mappingT + extraMappingU)
			standby := f.addDaemon(mappingT + extraMappingU)
			standby.startDaemon()
			standby.waitForLog("standby")

			applyConfig(standby, mappingT+mappingIDs)
			standby.waitForLog("does not map (u)")
			applyConfig(f, mappingT+mappingIDs)
			f.requireEqual("ids", "SELECT id FROM t")

			f.daemon.Kill()
			f.execSQL(buildInsert("t", 6, 6))
			standby.requireEqual("ids", "SELECT id FROM t")
			f.assertScanCount("t", 1)
		})
	}
}
