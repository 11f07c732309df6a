package e2e

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestEveryFormOfTransactionIsApplied(t *testing.T) {
	runScenarios(t, []scenario{
		{name: "plain savepoints", expectsNoScan: true, action: listStrings("BEGIN", buildInsert("t", 301, 301), "SAVEPOINT s", buildInsert("t", 302, 302),
			"ROLLBACK TO s", "SAVEPOINT `x y`", buildInsert("t", 303, 303), "RELEASE SAVEPOINT `x y`", "COMMIT")},
		{name: "rolled back rows in the binlog", sourceNames: []string{"5.7", "8.4", "mariadb"}, runsOnEverySource: true,
			setup: listStrings("CREATE TABLE m (i INT) ENGINE=MyISAM"), action: listStrings("BEGIN", buildInsert("t", 301, 301), "SAVEPOINT s",
				buildInsert("t", 302, 302), "INSERT INTO m VALUES (1)", "ROLLBACK TO s", "COMMIT",
				"BEGIN", buildInsert("t", 303, 303), "INSERT INTO m VALUES (2)", "ROLLBACK")},
		{name: "compressed transactions", sourceNames: mysql8Sources, expectsNoScan: true,
			action: listStrings("SET binlog_transaction_compression = ON", buildInsert("t", 301, 900), "UPDATE t SET a = a + 1")},
		{name: "rotation", expectsNoScan: true, action: listStrings("FLUSH BINARY LOGS", buildInsert("t", 301, 302), "FLUSH BINARY LOGS")},
		{name: "keys that change", expectsNoScan: true, action: listStrings("UPDATE t SET id = id + 1 WHERE id < 500 ORDER BY id DESC", "UPDATE t SET id = -id WHERE id < 9")},
	})
}

func TestPartialImagesCauseNoScan(t *testing.T) {
	const minimal = "SET binlog_row_image = MINIMAL"
	runScenarios(t, []scenario{
		{name: "minimal", expectsNoScan: true, runsOnEverySource: true, runsWithKill: true, setup: listStrings("ALTER TABLE t ALTER b SET DEFAULT 'implicit'"), action: listStrings(minimal,
			"UPDATE t SET a = 1 WHERE id = 1", "UPDATE t SET id = 302 WHERE id = 2", "INSERT INTO t (id) VALUES (303)", "DELETE FROM t WHERE id = 4")},
		{name: "minimal entering a filter", expectsNoScan: true,
			config: "\nmappings: [{database: @db, table: t, space: t, columns: [id, a, b], where: extra IS NULL}]",
			query:  selectT + " WHERE extra IS NULL", setup: listStrings("UPDATE t SET extra = 1 WHERE id < 9"),
			action: listStrings(minimal, "UPDATE t SET extra = NULL WHERE id = 1", "UPDATE t SET a = 0 WHERE id = 2", "UPDATE t SET extra = 1 WHERE id = 20")},
		{name: "noblob", expectsNoScan: true, setup: listStrings("ALTER TABLE t MODIFY b TEXT"),
			action: listStrings("SET binlog_row_image = NOBLOB", "UPDATE t SET a = 1 WHERE id = 1", "UPDATE t SET id = 302 WHERE id = 2")},
	})
}

func TestPartialJSONUpdateStoresTheFullDocument(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, mysql8Sources...))
	f.execSQL("CREATE TABLE j (id INT PRIMARY KEY, doc JSON)", `INSERT INTO j VALUES (1, '{"keep": "a text long enough to be worth a diff", "x": 1, "y": 2}')`)
	f.startAndSync("mappings: [{database: @db, table: j, space: j, columns: [id, doc]}]")
	f.execSQL("SET binlog_row_value_options = PARTIAL_JSON", "UPDATE j SET doc = JSON_REPLACE(doc, '$.x', 3, '$.y', 4)")
	f.waitForSync()
	f.requireTuples("j", "1|map[keep:a text long enough to be worth a diff x:3 y:4]")
	f.assertScanCount("j", 1)
}

func TestCascadesAreReplicated(t *testing.T) {
	parent := listStrings("CREATE TABLE p (id INT PRIMARY KEY, up INT)", "INSERT INTO p VALUES "+joinRange("(#, #)", 1, 200), "UPDATE t SET extra = id")
	appendToParentSetup := func(statements ...string) []string { return append(parent[:len(parent):len(parent)], statements...) }
	runScenarios(t, []scenario{
		{name: "delete", runsOnEverySource: true, runsWithKill: true, setup: appendToParentSetup("ALTER TABLE t ADD FOREIGN KEY (extra) REFERENCES p (id) ON DELETE CASCADE"),
			action: listStrings("DELETE FROM p WHERE id <= 50")},
		{name: "through the key", expectsNoScan: true, setup: appendToParentSetup("INSERT INTO p (id) VALUES (1001), (1002)",
			"ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE"),
			action: listStrings("DELETE FROM p WHERE id = 1", "UPDATE p SET id = 302 WHERE id = 2")},
		{name: "set null through an index", expectsNoScan: true, config: mappingT + "\nspaces: {t: {indexes: {a: {parts: [a]}}}}",
			setup:  appendToParentSetup("UPDATE t SET a = id", "ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES p (id) ON DELETE SET NULL ON UPDATE CASCADE"),
			action: listStrings("DELETE FROM p WHERE id = 1", "UPDATE p SET id = 302 WHERE id = 2")},
		{name: "from a grandparent", setup: appendToParentSetup("CREATE TABLE g (id INT PRIMARY KEY)", "INSERT INTO g SELECT id FROM p",
			"ALTER TABLE p ADD FOREIGN KEY (up) REFERENCES g (id) ON DELETE CASCADE", "ALTER TABLE t ADD FOREIGN KEY (extra) REFERENCES p (id) ON DELETE CASCADE"),
			action: listStrings("DELETE FROM g WHERE id = 1")},
		{name: "within the table", setup: listStrings("UPDATE t SET extra = id - 1 WHERE id BETWEEN 2 AND 6",
			"ALTER TABLE t ADD FOREIGN KEY (extra) REFERENCES t (id) ON DELETE CASCADE"), action: listStrings("DELETE FROM t WHERE id = 1")},
		{name: "by a foreign key added later", setup: parent,
			action: listStrings("ALTER TABLE t ADD FOREIGN KEY (extra) REFERENCES p (id) ON DELETE CASCADE", "DELETE FROM p WHERE id = 1")},
	})
}

func TestSingleMyISAMWriteIsAppliedAndItsPositionSaved(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.execSQL("CREATE TABLE t" + columnsOfT + " ENGINE=MyISAM")
	f.startAndSync(mappingT)
	f.execSQL(buildInsert("t", 1, 1))
	f.waitForStream()
	f.requireEqualNow("t", selectT)
	end := f.getBinlogPosition()
	assert.Equal(t, [][]any{{int64(0), end.File, int64(end.Offset)}}, f.tarantool.MustSelectTuples(t, "ReplicationLog"))
}

func TestMariaDBCompressedEventsAreApplied(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, mariaDBSources...), testbed.MySQLOptions{Flags: []string{"--log-bin-compress", "--log-bin-compress-min-len=10"}})
	f.replicateTableT(5)
	f.execSQL(buildInsert("t", 6, 900), "ALTER TABLE t ADD front INT FIRST", "UPDATE t SET a = 1", "DELETE FROM t WHERE id > 800")
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}

func TestStatementWriteResyncsEverySpaceUnlessIgnored(t *testing.T) {
	forEachSource(t, fastStartingSources, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{})
		f.createTable("t", 100)
		f.createTable("u", 100)
		f.execSQL("CREATE TABLE heartbeat (i INT)", "CREATE TABLE other (i INT)",
			"CREATE TRIGGER unseen AFTER INSERT ON other FOR EACH ROW DELETE FROM u WHERE id < NEW.i")
		const config = "mysql: {ignore_statements: [@db.heart*]}" + mappingT + extraMappingU
		f.startAndSync(config)

		f.execSQL("SET binlog_format = STATEMENT", "INSERT INTO heartbeat VALUES (1)")
		f.waitForSync()
		f.assertScanCount("t", 1)
		f.execSQL("UPDATE t SET a = a + 1")
		f.requireEqual("t", selectT)

		f.stopDaemon()
		f.execSQL("INSERT INTO other VALUES (50)")
		f.startWithConfig(buildThrottleConfig(10) + "\n" + config)
		f.waitForStream()
		f.daemon.Kill()
		f.startWithConfig(config)
		f.requireEqual("u", selectU)
	})
}

func TestXARowsApplyAtCommit(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{})
		prepareXA := func(xid string, id int) *testbed.Conn {
			conn := f.openConnection()
			f.requireNoError(conn.Exec("XA START "+xid, buildInsert("t", id, id), "XA END "+xid, "XA PREPARE "+xid))
			return conn
		}
		f.createTable("t", 3)
		early := prepareXA("'early'", 10)
		f.startAndSync(mappingT)

		live := prepareXA("'live'", 11)
		committed := prepareXA("'committed', 'branch', 7", 12)
		rolledBack := prepareXA("x'00ff'", 13)
		f.requireEqual("t", selectT)
		f.requireNoError(live.Exec("XA COMMIT 'live'"))
		f.execSQL("XA START 'one'", buildInsert("t", 14, 14), "XA END 'one'", "XA COMMIT 'one' ONE PHASE")
		f.requireEqual("t", selectT)

		f.daemon.Kill()
		f.startDaemon()
		f.requireNoError(rolledBack.Exec("XA ROLLBACK x'00ff'"))
		f.requireNoError(committed.Exec("XA COMMIT 'committed', 'branch', 7"))
		f.requireEqual("t", selectT)
		f.assertScanCount("t", 1)

		f.requireNoError(early.Exec("XA COMMIT 'early'"))
		f.requireEqual("t", selectT)
	})
}

func TestUniqueValuesSwapThroughATemporaryValue(t *testing.T) {
	f := newFixture(t)
	f.resetTarget(testbed.TarantoolOptions{NoWAL: true})
	f.createTable("t", 2)
	f.execSQL("ALTER TABLE t ADD UNIQUE (a)")
	f.startAndSync(mappingT + "\nspaces: {t: {indexes: {a: {parts: [a], unique: true}}}}")
	f.requireNoError(f.tarantool.WriteSnapshot())
	f.execSQL("BEGIN", "UPDATE t SET a = 0 WHERE id = 1", "UPDATE t SET a = 10 WHERE id = 2", "UPDATE t SET a = 20 WHERE id = 1", "COMMIT")
	f.requireEqual("t", selectT)

	f.tarantool.Kill()
	f.requireNoError(f.tarantool.Start())
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}

func TestReadersNeverSeeAPartialTransaction(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3000)
	f.createTable("u", 1)
	f.startAndSync(mappingT + extraMappingU)
	// The reader runs in every iteration of the event loop in which something has changed.
	f.evalLua(`
		local fiber = require('fiber')
		local function compute_sum()
			local total = box.space.u:get(1).a
			for _, tuple in box.space.t:pairs() do total = total + tuple.a end
			return total
		end
		local initial_sum = compute_sum()
		local changed = fiber.cond()
		rawset(_G, 'samples', {sample_count = 0, partial_count = 0})
		box.space.t:on_replace(function() changed:signal() end)
		fiber.create(function()
			while changed:wait() do
				samples.sample_count = samples.sample_count + 1
				if compute_sum() ~= initial_sum then samples.partial_count = samples.partial_count + 1 end
			end
		end)`)
	f.runUnderLoad(func(random *rand.Rand) []string {
		rows := []int{1, 1, 20, 3000}[random.IntN(4)]
		return listStrings("BEGIN", substituteNumber("UPDATE t SET a = a + 1 WHERE id <= #", rows), substituteNumber("UPDATE u SET a = a - #", rows), "COMMIT")
	}, func() {
		f.waitUntil("20 samples", func() bool { return f.evalLua("return samples.sample_count >= 20") == true })
	})
	f.requireEqual("t", selectT)
	assert.EqualValues(t, 0, f.evalLua("return samples.partial_count"))
}

func TestOversizedTransactionIsAppliedInFragmentsWhileRefreshing(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.createTable("t", 200)
	f.execSQL("ALTER TABLE t MODIFY b MEDIUMTEXT")
	f.startAndSync(mappingT)
	f.evalLua(`
		rawset(_G, 'states', {})
		local fiber = require('fiber')
		local t = box.space.t
		local changed = fiber.cond()
		t:on_replace(function() changed:signal() end)
		fiber.create(function()
			while changed:wait() do
				if t:get(1).a ~= t:get(200).a then states[replicatord.status().spaces.t.state] = true end
			end
		end)`)
	f.execSQL("UPDATE t SET a = 0, b = REPEAT('x', 100000)")
	f.requireEqual("t", selectT)
	assert.Equal(t, map[string]any{"refreshing": true}, f.evalLua("return states"), "the states in which a part of it was seen")
}
