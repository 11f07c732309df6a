package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	frequentVerification = "verify: {interval: 100ms, rows_per_second: 0}\n"
	repairMessage        = "verification repaired a tuple"
)

type verificationStatus struct {
	State      string
	Repairs    int
	VerifiedAt int64  `json:"verified_at"`
	DueAt      int64  `json:"verify_due_at"`
	Scanned    int    `json:"verify_scanned"`
	WaitReason string `json:"verify_wait_reason"`
}

func (f *fixture) getVerification(space string) (status verificationStatus) {
	f.t.Helper()
	text := f.evalLua("return require('json').encode(replicatord.status().spaces[...])", space)
	f.requireNoError(json.Unmarshal([]byte(text.(string)), &status))
	return status
}

// waitForVerification waits until a whole verification of space has started and ended.
func (f *fixture) waitForVerification(space string) {
	f.t.Helper()
	for range 2 {
		previous := f.getVerification(space).VerifiedAt
		f.waitUntil("a verification of "+space, func() bool { return f.getVerification(space).VerifiedAt > previous })
	}
}

// requireRepairs waits for a verification, and requires that the daemon has logged exactly expected, each as "key: difference".
func (f *fixture) requireRepairs(space string, expected ...string) {
	f.t.Helper()
	f.waitForVerification(space)
	var logged []string
	for line := range strings.Lines(f.daemon.ReadLog()) {
		if _, fields, isRepair := strings.Cut(line, repairMessage); isRepair {
			var repair struct{ Key, Difference string }
			f.requireNoError(json.Unmarshal([]byte(fields), &repair))
			logged = append(logged, repair.Key+": "+repair.Difference)
		}
	}
	require.ElementsMatch(f.t, expected, logged)
	require.Equal(f.t, len(expected), f.getVerification(space).Repairs)
}

// These tests keep the first and the last row of a table, which the poll for unlogged changes reads.

func TestVerificationRepairsEachKindOfDifference(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3000)
	endpoint := f.reserveHTTPEndpoint()
	f.startAndSync(frequentVerification + endpoint.buildConfig() + mappingT + "\nspaces: {t: {indexes: {a: {parts: [a], unique: true}}}}")
	getWriteCount := f.countWrites("t")
	f.requireRepairs("t")
	require.Zero(t, getWriteCount())

	f.execWithoutBinlog(
		"UPDATE t SET b = 'private value' WHERE id = 2",
		"DELETE FROM t WHERE id = 2000",
		"INSERT INTO t VALUES (3001, -1, 'private value', 0)",
		"UPDATE t SET a = 50 + 29990 - a WHERE id IN (5, 2999)",
	)
	f.evalLua("box.space.t:update(7, {{'=', 'b', 'private value'}})")
	f.waitUntilEqual("t", selectT)
	f.requireRepairs("t", "id=2: other values", "id=7: other values", "id=5: other values", "id=2999: other values",
		"id=2000: not in the source", "id=3001: missing from the space")
	f.assertScanCount("t", 1)
	assert.NotContains(t, f.daemon.ReadLog(), "private value")
	assert.Regexp(t, `repairs\n.* 6\n`, f.runSubcommand(0, "status"))
	assert.Contains(t, f.runSubcommand(0, "status", "--json"), `"repairs":6`)
	f.waitUntil("the metric of the repairs", func() bool { return endpoint.getMetric(`replicatord_repairs_total{space="t"}`) == 6 })
	assert.Positive(t, endpoint.getMetric(`replicatord_verified_timestamp_seconds{space="t"}`))

	f.restartDaemon()
	f.waitForSync()
	assert.Equal(t, 6, f.getVerification("t").Repairs)
}

func TestVerificationAppliesTheDeletionGuard(t *testing.T) {
	const query = "SELECT t.id, t.a, u.b FROM t LEFT JOIN u USING (id)"
	f := newFixture(t)
	f.createTable("t", 1000)
	f.createTable("u", 1000)
	f.startAndSync(frequentVerification + `mappings:
- {database: @db, table: t, space: t, columns: [id, a]}
- {database: @db, table: u, space: t, columns: [id, b]}`)

	f.execWithoutBinlog("DELETE FROM t WHERE id BETWEEN 2 AND 31")
	f.waitUntilEqual("t", query)
	var expected []string
	for id := 2; id <= 31; id++ {
		expected = append(expected, fmt.Sprintf("id=%d: not in the source", id))
	}
	f.requireRepairs("t", expected...)

	f.execWithoutBinlog("DELETE FROM t WHERE id BETWEEN 500 AND 999")
	f.waitUntilStale("t", "verification found tuples that the source lacks", "would delete 500 of its 970 tuples", "resync --force")
	assert.Equal(t, 970, f.getStatus().Spaces["t"].Tuples)
	f.runSubcommand(0, "resync", "--force", "t")
	f.requireEqual("t", query)
}

func TestVerificationReportsNothingUnderWrites(t *testing.T) {
	const rowCount = 600
	// This source logs no cascades.
	f := newSharedFixture(t, pickSource(t, fastStartingSources...))
	f.createTable("t", rowCount)
	f.createTable("u", rowCount)
	f.execSQL(
		"CREATE TABLE parents (id INT PRIMARY KEY)",
		"CREATE TABLE children (id INT PRIMARY KEY, parent_id INT, FOREIGN KEY (parent_id) REFERENCES parents (id) ON DELETE CASCADE)",
		"INSERT INTO parents VALUES "+joinRange("(#)", 0, 9),
		"INSERT INTO children VALUES "+joinRange("(#, # DIV 30)", 0, 299),
	)
	f.startAndSync(frequentVerification + `mappings:
- {database: @db, table: t, space: t, columns: [id, a, b]}
- {database: @db, table: u, space: t, columns: [id, {name: a, as: joined}]}
- {database: @db, table: children, space: children, columns: [id]}`)
	f.evalLua(`rawset(_G, 'states', {})
		box.space.ReplicationState:on_replace(function()
			require('fiber').new(function() states[replicatord.status().spaces.t.state] = true end)
		end)`)
	f.runUnderLoad(func(random *rand.Rand) []string {
		parentID := random.IntN(10)
		id := 1 + random.IntN(rowCount)
		return slices.Concat(generateWrites(rowCount)(random), [][]string{
			{"SET binlog_row_image = MINIMAL", substituteNumber("UPDATE u SET a = a + 1 WHERE id = #", id), "SET binlog_row_image = FULL"},
			{substituteNumber("DELETE FROM u WHERE id = #", id)},
			{substituteNumber("DELETE FROM t WHERE id BETWEEN # AND # + 20", id), "INSERT IGNORE" + buildInsert("t", id, id+20)[len("INSERT"):]},
			{substituteNumber("DELETE FROM parents WHERE id = #", parentID)},
			{substituteNumber("INSERT IGNORE INTO parents VALUES (#)", parentID),
				"INSERT IGNORE INTO children VALUES " + joinRange("(#, # DIV 30)", 30*parentID, 30*parentID+29)},
		}[random.IntN(5)])
	}, func() {
		f.waitForVerification("t")
		f.waitForVerification("children")
	})
	f.requireRepairs("children")
	f.requireEqual("t", "SELECT t.id, t.a, t.b, u.a FROM t LEFT JOIN u USING (id)")
	f.requireEqual("children", "SELECT id FROM children")
	f.assertScanCount("t", 1)
	f.assertScanCount("children", 1)
	assert.Equal(t, `{"ready":true}`, f.evalLua("return require('json').encode(states)"))

	// The space lacks parent_id, so an auxiliary space has it.
	f.execSQL("INSERT INTO parents VALUES (100), (101)", "INSERT INTO children VALUES (1000, 100)")
	f.execWithoutBinlog("UPDATE children SET parent_id = 101 WHERE id = 1000")
	f.requireRepairs("children", "id_0=1000: other values")
	f.execSQL("DELETE FROM parents WHERE id = 101")
	f.requireEqual("children", "SELECT id FROM children")
}

func TestVerificationOfAQuerySpace(t *testing.T) {
	const userCount = 100
	f := newCardFixture(t, userCount)
	f.startAndSync(frequentVerification + formatQueryConfig("cards", cardQuery))
	f.runUnderLoad(generateCardWrites(userCount), func() { f.waitForVerification("cards") })
	f.execSQL("REPLACE INTO users VALUES (501, 'a', 1, NULL), (502, 'b', 1, NULL), (503, 'c', 1, NULL)",
		"REPLACE INTO emails VALUES (501, 'a'), (502, 'b'), (503, 'c')")
	f.requireRepairs("cards")

	// The length of the space stays the same.
	f.evalLua(`box.atomic(function()
		box.space.cards:update(501, {{'=', 'login', 'changed'}})
		local moved = box.space.cards:delete(502):totable()
		moved[1] = 999
		box.space.cards:insert(moved)
	end)`)
	expected := []string{"id=501: other values", "id=502: missing from the space", "id=999: not in the source"}
	f.waitForVerification("cards")
	f.requireRepairs("cards", expected...)
	f.requireQueryEqual("cards", cardQuery)

	f.execWithoutBinlog("INSERT INTO photos VALUES (9000, 503, TRUE, 'unlogged', '2021-01-01')")
	f.requireRepairs("cards", append(expected, "id=9000: missing from the space")...)
	f.requireQueryEqual("cards", cardQuery)
}

func TestRestartsKeepTheVerificationScheduleAndCursor(t *testing.T) {
	const rowCount = 4000
	f := newFixture(t)
	f.replicateTableT(rowCount)
	f.waitUntil("the default interval after the snapshot", func() bool {
		status := f.getVerification("t")
		return status.DueAt == status.VerifiedAt+24*60*60
	})
	loaded := f.getVerification("t")
	assert.Zero(t, loaded.Scanned)

	f.stopDaemon()
	f.startAndSync("verify: {interval: off}" + mappingT)
	assert.Equal(t, verificationStatus{State: "ready", VerifiedAt: loaded.VerifiedAt}, f.getVerification("t"))
	f.stopDaemon()
	f.startAndSync("verify: {interval: 1h}" + mappingT)
	assert.Equal(t, verificationStatus{State: "ready", VerifiedAt: loaded.VerifiedAt, DueAt: loaded.VerifiedAt + 60*60}, f.getVerification("t"))

	f.reloadConfig("verify: {interval: 100ms, rows_per_second: 100}" + mappingT)
	f.waitUntil("the first rows to be compared", func() bool { return f.getVerification("t").Scanned >= 20 })
	f.daemon.Kill()
	// The pass has left the second row behind, and the next one is an hour away.
	f.execWithoutBinlog(fmt.Sprintf("UPDATE t SET a = 0 WHERE id IN (2, %d)", rowCount-1))
	f.startAndSync("verify: {interval: 1h}" + mappingT)
	f.waitUntil("the pass to end", func() bool { return f.getVerification("t").Scanned == 0 })
	assert.Equal(t, 1, f.getVerification("t").Repairs)
	assert.Contains(t, f.daemon.ReadLog(), fmt.Sprintf(`"id=%d"`, rowCount-1))
	f.assertScanCount("t", 1)
}

func TestVerificationPausesWhileTheSourceIsBusy(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.createTable("t", 100)
	f.startAndSync(frequentVerification + "scan: {max_threads_running: 8}" + mappingT)
	f.execSQL("DO GET_LOCK('busy', 0)")
	results := make(chan error)
	const waiterCount = 10
	for range waiterCount {
		conn := f.openConnection()
		go func() { results <- conn.Exec("DO GET_LOCK('busy', 600)", "DO RELEASE_LOCK('busy')") }()
	}
	f.waitUntil("verification to pause", func() bool { return strings.Contains(f.getVerification("t").WaitReason, "the source is busy") })
	assert.Contains(t, f.runSubcommand(0, "status"), "the source is busy")
	f.execWithoutBinlog("UPDATE t SET a = 0 WHERE id = 3")
	f.execSQL("DO RELEASE_LOCK('busy')")
	for range waiterCount {
		f.requireNoError(<-results)
	}
	f.requireRepairs("t", "id=3: other values")
}

func TestTargetsShareTheReadsOfAVerification(t *testing.T) {
	f := addTargets(newFastIsolatedFixture(t), "b", "c")
	f.createTable("t", 200)
	f.startAndSync(f.buildConfig(mappingT))
	f.execWithoutBinlog("UPDATE t SET a = 0 WHERE id = 3")
	f.selectTarget("b").evalLua("box.space.t:update(2, {{'=', 'a', 0}})")
	f.execSQL("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON")
	f.reloadConfig("verify: {interval: 1s}\n" + f.buildConfig(mappingT))
	// A stalled machine may keep one target out of a shared read.
	f.waitUntil("a pass that reads the rows once for all targets", func() bool {
		f.execWithoutBinlog("TRUNCATE mysql.general_log")
		verifiedAt := map[string]int64{}
		for name := range f.targets {
			verifiedAt[name] = f.selectTarget(name).getVerification("t").VerifiedAt
		}
		for name, previous := range verifiedAt {
			f.waitUntil("a pass on "+name, func() bool { return f.selectTarget(name).getVerification("t").VerifiedAt > previous })
		}
		return f.queryValue("SELECT COUNT(*) FROM mysql.general_log WHERE argument LIKE 'SELECT `id`%ORDER BY%'") == "1"
	})
	for name, expectedCount := range map[string]int{"a": 1, "b": 2, "c": 1} {
		f.waitUntil("the repairs on "+name, func() bool { return f.selectTarget(name).getVerification("t").Repairs == expectedCount })
	}
	f.requireAllEqual("t", selectT)
}

func TestSpaceWithACallIsNotVerified(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 10)
	f.createTable("u", 10)
	f.evalLua("rawset(_G, 'call_count', 0) rawset(_G, 'count_call', function() call_count = call_count + 1 end)")
	f.startAndSync(frequentVerification + mappingT + "\n- {database: @db, table: u, space: u, columns: [id, a, b], insert_call: count_call}")
	f.waitForVerification("t")
	assert.EqualValues(t, 10, f.evalLua("return call_count"))
	assert.Zero(t, f.getVerification("u").DueAt)
}
