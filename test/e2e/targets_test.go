package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// targetsFixture is a fixture whose daemon has several targets. The first, a, is the fixture's own.
type targetsFixture struct {
	*fixture
	targets map[string]*testbed.Tarantool
	http    httpEndpoint
}

func addTargets(f *fixture, otherNames ...string) *targetsFixture {
	targets := map[string]*testbed.Tarantool{"a": f.tarantool}
	for _, name := range otherNames {
		targets[name] = testbed.NewTarantool(f.t, testbed.TarantoolOptions{})
	}
	return &targetsFixture{fixture: f, targets: targets, http: f.reserveHTTPEndpoint()}
}

func (f *targetsFixture) buildConfig(mappings string) string {
	return testbed.FormatTargets(f.targets) + f.http.buildConfig() + mappings
}

// selectTarget returns a fixture whose assertions read the target name.
func (f *targetsFixture) selectTarget(name string) *fixture {
	selected := *f.fixture
	selected.tarantool = f.targets[name]
	return &selected
}

func (f *targetsFixture) waitForTargets(names string) {
	f.t.Helper()
	f.runSubcommand(0, "wait", "--target", names, "--timeout", waitTimeout.String())
}

func (f *targetsFixture) requireAllEqual(space, query string) {
	f.t.Helper()
	f.waitForSync()
	for name := range f.targets {
		f.selectTarget(name).requireEqualNow(space, query)
	}
}

// waitForFeedCount waits until every target is streaming, from expectedCount binlog connections in all.
func (f *targetsFixture) waitForFeedCount(expectedCount int) {
	f.t.Helper()
	f.waitForSync()
	f.waitUntil(fmt.Sprint(expectedCount, " binlog connections"), func() bool {
		return f.http.getMetric("replicatord_binlog_connections") == float64(expectedCount)
	})
}

func (f *targetsFixture) assertScanCounts(space string, expectedCounts map[string]int) {
	f.t.Helper()
	counts := map[string]int{}
	for name := range f.targets {
		counts[name], _ = strconv.Atoi(fmt.Sprint(f.selectTarget(name).evalLua("return replicatord.status().spaces[...].scans", space)))
	}
	assert.Equal(f.t, expectedCounts, counts, "scans of each target")
}

func (f *targetsFixture) countSessions(name string) (count int) {
	for line := range strings.Lines(f.daemon.ReadLog()) {
		if strings.Contains(line, "streaming") && strings.Contains(line, `"target": "`+name+`"`) {
			count++
		}
	}
	return count
}

func (f *fixture) getStatusVariable(name string) int {
	f.t.Helper()
	count, err := strconv.Atoi(f.mysql.MustQuery(f.t, "SHOW GLOBAL STATUS LIKE '"+name+"'")[0].ConvertToStrings()[1])
	f.requireNoError(err)
	return count
}

func TestTargetsShareTheScanAndTheBinlogConnection(t *testing.T) {
	const rowCount = 20_000
	f := addTargets(newFastIsolatedFixture(t), "b", "c")
	f.createTable("t", rowCount)
	f.createTable("u", rowCount)
	f.runUnderLoad(generateWrites(rowCount), func() {
		readCount := f.getStatusVariable("Handler_read_next")
		f.startAndSync(f.buildConfig("mysql: {server_id: 4711}" + mappingT + extraMappingU))
		// Separate scans would read each row three times. A stalled machine may keep one target out of a shared one.
		readCount = f.getStatusVariable("Handler_read_next") - readCount
		t.Log("rows read:", readCount)
		assert.Less(t, readCount, 5*rowCount)
		f.waitForFeedCount(1)
	})
	f.waitUntil("the source to have one binlog reader", func() bool {
		return f.queryValue("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE COMMAND LIKE 'Binlog Dump%'") == "1"
	})
	f.requireAllEqual("t", selectT)
	f.requireAllEqual("u", selectU)

	f.execSQL("ALTER TABLE t ADD COLUMN first INT FIRST", "UPDATE t SET a = 1 WHERE id < 10", "TRUNCATE TABLE u", buildInsert("u", 1, 3))
	f.restartDaemon()
	f.waitForFeedCount(1)
	f.requireAllEqual("t", selectT)
	f.requireAllEqual("u", selectU)
	f.assertScanCounts("t", map[string]int{"a": 1, "b": 1, "c": 1})
}

func TestUnavailableTargetDelaysNoOtherAndRejoins(t *testing.T) {
	f := addTargets(newFixture(t), "b", "c")
	f.createTable("t", 100)
	f.targets["c"].Kill()
	f.startWithConfig(f.buildConfig(mappingT))
	f.waitForTargets("a,b")
	assert.Contains(t, f.runSubcommand(1, "status"), "1 of 3 targets not healthy: c")
	code, text := f.http.getPath("/health")
	assert.Equal(t, http.StatusServiceUnavailable, code)
	assert.Contains(t, text, "target c: ")
	f.requireNoError(f.targets["c"].Start())
	f.waitForFeedCount(1)

	// These changes exceed the backlog of a target.
	f.targets["b"].Suspend()
	f.execSQL(buildInsert("t", 101, 20_000))
	for range 14 {
		f.execSQL("UPDATE t SET a = a + 1")
	}
	f.waitForTargets("a,c")
	f.selectTarget("c").requireEqualNow("t", selectT)
	f.targets["b"].Resume()
	f.runUnderLoad(generateWrites(100), func() { f.waitForFeedCount(1) })
	f.requireAllEqual("t", selectT)
	f.assertScanCounts("t", map[string]int{"a": 1, "b": 1, "c": 1})
	assert.Equal(t, 1, f.countSessions("a"))
}

// The targets give different ids to the tables of the wildcard, and store each key's table by its id.
func TestTargetsWithDifferentHistoriesShareAFeed(t *testing.T) {
	const query = "SELECT id, a, b FROM t_1 UNION ALL SELECT id, a, b FROM t_3"
	f := addTargets(newFixture(t), "b", "c")
	f.createTable("t_2", 0)
	f.createTable("t_3", 10)
	f.startAndSync(f.buildConfig("mappings:\n- {database: @db, table: 't_*', space: t, columns: [id, a, b]}"))
	f.requireNoError(f.targets["c"].WriteSnapshot())
	backup := t.TempDir()
	f.targets["c"].Kill()
	f.requireNoError(os.CopyFS(backup, os.DirFS(f.targets["c"].GetDataDirectory())))
	f.requireNoError(f.targets["c"].Start())
	f.execSQL("DROP TABLE t_2", "CREATE TABLE t_1 LIKE t_3", buildInsert("t_1", 11, 20), "ALTER TABLE t_3 ADD INDEX (a)", "CREATE TABLE shadow LIKE t_3")
	f.waitForSync()

	f.selectTarget("b").resetTarget(testbed.TarantoolOptions{})
	f.requireNoError(f.targets["c"].DeleteData())
	f.requireNoError(os.CopyFS(f.targets["c"].GetDataDirectory(), os.DirFS(backup)))
	f.requireNoError(f.targets["c"].Start())
	f.waitForFeedCount(1)
	f.requireAllEqual("t", query)

	f.execSQL("UPDATE t_1 SET a = 0", "DELETE FROM t_3 WHERE id < 3", "RENAME TABLE shadow TO t_4", buildInsert("t_4", 21, 30), "TRUNCATE TABLE t_1", buildInsert("t_1", 11, 12))
	f.requireAllEqual("t", query+" UNION ALL SELECT id, a, b FROM t_4")
	f.restartDaemon()
	f.execSQL("DROP TABLE t_4")
	f.requireAllEqual("t", query)
}

func TestQuerySpacesShareAFeed(t *testing.T) {
	const query = "SELECT t.id, t.a, u.b FROM @db.t JOIN @db.u ON u.id = t.extra"
	f := addTargets(newFixture(t), "b")
	f.createTable("t", 50)
	f.createTable("u", 50)
	f.execSQL("UPDATE t SET extra = id DIV 2")
	f.startAndSync(f.buildConfig("spaces: {joined: {query: '" + query + "'}}"))
	f.selectTarget("b").resetTarget(testbed.TarantoolOptions{})
	f.waitForFeedCount(1)
	f.execSQL("UPDATE u SET b = 'changed' WHERE id < 5", "DELETE FROM u WHERE id = 7", "UPDATE t SET extra = 40 WHERE id = 1")
	f.requireAllEqual("joined", query)
}

func TestTargetThatMissedAnUnloggedChangeIsResynced(t *testing.T) {
	f := addTargets(newFixture(t), "b")
	f.createTable("t", 5)
	f.startAndSync(f.buildConfig(mappingT))
	f.requireNoError(f.targets["b"].Stop())
	f.execWithoutBinlog("TRUNCATE TABLE t", buildInsert("t", 11, 15))
	f.waitUntilEqual("t", selectT)
	f.requireNoError(f.targets["b"].Start())
	f.selectTarget("b").waitUntilEqual("t", selectT)
}

func TestTargetWithAnotherFormatKeepsItsOwnFeed(t *testing.T) {
	f := addTargets(newFixture(t), "b", "c")
	f.createTable("t", 2)
	f.selectTarget("b").evalLua("box.schema.space.create('t', {format = {{'id', 'unsigned'}, {'a', 'string'}, {'b', 'string'}}}):create_index('primary')")
	f.startAndSync(f.buildConfig(mappingT))
	f.waitForFeedCount(2)
	f.execSQL("UPDATE t SET a = 7")
	f.waitForSync()
	assert.Equal(t, "string", f.selectTarget("b").evalLua("return type(box.space.t:get(1)[2])"))
	assert.Equal(t, "number", f.selectTarget("c").evalLua("return type(box.space.t:get(1)[2])"))
	f.runSubcommand(0, "verify")
}

func TestCommandsCoverEveryTarget(t *testing.T) {
	f := addTargets(newFixture(t), "b")
	f.createTable("t", 20)
	f.writeConfig(f.buildConfig(mappingT))
	assert.Contains(t, f.runSubcommand(0, "check"), "== target b\nthe spaces are as on target a\n")
	assert.Contains(t, f.runSubcommand(1, "status", "--target", "bb"), `has no target "bb"`)
	// With no daemon, the command runs one.
	f.runSubcommand(0, "resync")
	f.startDaemon()
	f.waitForFeedCount(1)

	var status struct {
		Healthy bool
		Targets map[string]daemonStatus
	}
	f.waitUntil("a healthy status", func() bool {
		f.requireNoError(json.Unmarshal([]byte(f.daemon.MustRunSubcommand(t, "status", "--json").Stdout), &status))
		return status.Healthy
	})
	assert.Len(t, status.Targets, 2)
	assert.InDelta(t, 1, f.http.getMetric(`replicatord_state{state="streaming",target="b"}`), 0)
	assert.Positive(t, f.http.getMetric(`replicatord_batch_seconds_count{target="b"}`))

	f.selectTarget("b").evalLua("box.space.t:update(3, {{'=', 2, 0}})")
	f.runSubcommand(0, "verify", "--target", "a")
	output := f.runSubcommand(1, "verify")
	assert.Contains(t, output, "== target a\nspace t: equal")
	assert.Contains(t, output, "== target b\nspace t: keys that differ: 1")
	assert.Contains(t, output, "--target b t`")
	f.runSubcommand(0, "verify", "--repair")
	f.requireAllEqual("t", selectT)

	f.runSubcommand(0, "resync", "--target", "b", "t")
	f.assertScanCounts("t", map[string]int{"a": 1, "b": 2})
	f.runSubcommand(0, "resync", "--force")
	f.assertScanCounts("t", map[string]int{"a": 2, "b": 3})

	position := f.getBinlogPosition()
	output = f.runSubcommand(0, "repoint", "--file", position.File, "--position", fmt.Sprint(position.Offset))
	assert.Equal(t, 2, strings.Count(output, "the position is now"))
	f.execSQL("DELETE FROM t WHERE id = 1")
	f.requireAllEqual("t", selectT)
}

func TestReloadAddsAndRemovesTargets(t *testing.T) {
	f := addTargets(newFixture(t), "b")
	f.createTable("t", 100)
	f.startAndSync(f.buildConfig("mysql: {server_id: 4712}" + mappingT))
	removed := f.selectTarget("a")
	f.runUnderLoad(generateWrites(100), func() {
		f.targets["c"] = testbed.NewTarantool(t, testbed.TarantoolOptions{})
		f.targets["d"] = testbed.NewTarantool(t, testbed.TarantoolOptions{})
		f.targets["d"].Kill()
		f.waitForLog("sharing the binlog connection")
		delete(f.targets, "a")
		f.reloadConfig(f.buildConfig("mysql: {server_id: 4712}" + mappingT))
		f.waitForTargets("b,c")
		f.requireNoError(f.targets["d"].Start())
		f.waitForFeedCount(1)
	})
	f.requireAllEqual("t", selectT)
	assert.Equal(t, "stopped", removed.evalLua("return replicatord.status().state"))
	assert.Equal(t, 1, f.countSessions("b"))

	f.targets["e"] = f.targets["b"]
	f.reloadConfig(f.buildConfig(mappingT))
	f.waitForLog("the targets b and e are the same instance")
	assert.Contains(t, f.daemon.ReadLog(), "is not reloaded")
}

func TestDuplicateTargetsAreRefused(t *testing.T) {
	f := addTargets(newFixture(t))
	f.createTable("t", 1)
	f.targets["b"] = f.tarantool
	f.writeConfig(f.buildConfig(mappingT))
	assert.Contains(t, f.runSubcommand(1, "check"), "error: the targets a and b are the same instance")
	f.startDaemon()
	assert.Equal(t, 1, f.waitForExit())
	assert.Contains(t, f.daemon.ReadLog(), "the targets a and b are the same instance")

	f.targets["b"] = testbed.NewTarantool(t, testbed.TarantoolOptions{Leader: f.tarantool})
	f.writeConfig(f.buildConfig(mappingT))
	assert.Contains(t, f.runSubcommand(1, "check"), "error: the targets a and b are members of the same replica set")
}

func TestPermanentErrorOfOneTargetStopsOnlyThat(t *testing.T) {
	f := addTargets(newFixture(t), "b")
	f.createTable("t", 1)
	f.selectTarget("b").evalLua("box.schema.space.create('t', {format = {{'id', 'uuid'}}}):create_index('primary', {parts = {'id'}})")
	f.startWithConfig(f.buildConfig(mappingT))
	f.waitForLog("halted")
	f.waitForTargets("a")
	f.selectTarget("b").evalLua("box.space.t:drop()")
	f.requireAllEqual("t", selectT)

	f.stopDaemon()
	f.startWithConfig(f.buildConfig("mappings:\n- {database: @db, table: t, space: t, columns: [id, missing]}"))
	require.Equal(t, 1, f.waitForExit(), "an error of every target ends the daemon")
}

// The target b is behind at the failover, so its stream must not skip the transactions that a has.
func TestTargetsAtDifferentPositionsSurviveAFailover(t *testing.T) {
	f := addTargets(newIsolatedFixture(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{GTID: true}), "b")
	previous := f.mysql
	newPrimary := testbed.NewMySQL(t, previous.Source, previous.Options)
	f.requireNoError(newPrimary.StartReplicationFrom(previous))
	proxy, proxyConfig := f.startSourceProxy()
	f.createTable("t", 100)
	f.startAndSync(f.buildConfig(proxyConfig + mappingT))
	f.requireNoError(f.targets["b"].Stop())
	f.execSQL("UPDATE t SET a = 1 WHERE id = 1", "DELETE FROM t WHERE id = 2")
	f.requireNoError(newPrimary.WaitForCatchUp(previous))
	f.requireNoError(newPrimary.PromoteToPrimary())
	f.waitForTargets("a")

	previous.Kill()
	f.useSource(newPrimary)
	f.requireNoError(f.targets["b"].Start())
	f.execSQL("DELETE FROM t WHERE id = 3")
	proxy.SetTarget(newPrimary.GetAddress())
	f.waitForFeedCount(1)
	f.execSQL(buildInsert("t", 101, 102))
	f.requireAllEqual("t", selectT)
	f.assertScanCounts("t", map[string]int{"a": 1, "b": 1})
}
