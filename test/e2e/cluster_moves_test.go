package e2e

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writeToBucket inserts, updates and deletes rows of t in a bucket. The table must have the ids 1 to 500.
func (f *clusterFixture) writeToBucket(bucketID, round int) {
	f.t.Helper()
	updatedID := f.findIDInBucket(bucketID, 1)
	f.execSQL(
		fmt.Sprintf("INSERT INTO t (id, a, b) VALUES (%d, 0, 'new')", f.findIDInBucket(bucketID, 1000*round)),
		fmt.Sprintf("UPDATE t SET a = a + 1 WHERE id = %d", updatedID),
		fmt.Sprintf("DELETE FROM t WHERE id = %d", f.findIDInBucket(bucketID, 100*round)),
	)
}

func TestBucketMovesUnderWrites(t *testing.T) {
	const rowCount = 2000
	f := newClusterFixture(t)
	f.replicateTableT(rowCount)
	f.requireEqual("t", selectT)
	f.requireNoScans(func() {
		f.runUnderLoad(generateWrites(rowCount), func() { f.moveRandomBuckets(100, func(int) {}) })
	})
	f.requireEqual("t", selectT)
	f.waitForEmptyLogs()
	assert.Equal(t, 1, f.countSessions("a"))
	f.runSubcommand(0, "verify")
}

func TestWritesDuringEachStatusOfAMoveReachTheDestination(t *testing.T) {
	t.Parallel()
	for _, status := range []string{"sending", "sent"} {
		t.Run(status, func(t *testing.T) {
			f := newClusterFixture(t)
			f.replicateTableT(500)
			f.requireNoScans(func() {
				finishMove := f.startHeldMove(1, "a", "b", status)
				f.writeToBucket(1, 1)
				f.writeToBucket(2, 1)
				f.waitForStream()
				f.assertState("a", "t", map[string]string{"sending": "refreshing", "sent": "ready"}[status])
				f.assertState("b", "t", "ready")
				f.daemon.Kill()
				finishMove()
				f.assertState("b", "t", "refreshing")
				f.startDaemon()
			})
			f.requireEqual("t", selectT)
		})
	}
}

func TestWaitCoversAMovingBucket(t *testing.T) {
	f := newClusterFixture(t)
	f.replicateTableT(500)
	finishMove := f.startHeldMove(1, "a", "b", "sending")
	f.writeToBucket(1, 1)
	f.waitForStream()
	end := f.getBinlogPosition()
	const waitForEnd = "local file, position, timeout = ... return replicatord.wait({file = file, position = position}, timeout)"
	assert.Equal(t, false, f.evalLua(waitForEnd, end.File, end.Offset, 0.1))
	assert.Equal(t, true, f.evalLua("return replicatord.is_readable('t')"))
	finishMove()
	assert.Equal(t, true, f.evalLua(waitForEnd, end.File, end.Offset, waitTimeout.Seconds()))
}

func TestBucketsMoveWhileTheDaemonIsDead(t *testing.T) {
	f := newClusterFixture(t)
	f.replicateTableT(500)
	f.requireNoScans(func() {
		f.daemon.Kill()
		f.writeToBucket(1, 1)
		f.writeToBucket(2, 1)
		f.requireNoError(f.targets["a"].Restart())
		f.moveBucket(1, "a", "b")
		f.moveBucket(1, "b", "c")
		f.moveBucket(2, "a", "b")
		f.moveBucket(2, "b", "a")
		f.assertState("a", "t", "ready")
		f.assertState("b", "t", "ready")
		f.assertState("c", "t", "refreshing")
		f.startDaemon()
	})
	f.requireEqual("t", selectT)
	f.waitForEmptyLogs()
}

// stopStorageAt makes the checkpoint of a storage stay where it is, until the returned function is called.
func (f *clusterFixture) stopStorageAt(name string) (resumeStorage func()) {
	f.t.Helper()
	storage := f.selectTarget(name)
	storage.evalLua(`rawset(_G, 'reject_checkpoint', box.space.ReplicationLog:before_replace(function() error('stopped') end))`)
	return func() { storage.evalLua("box.space.ReplicationLog:before_replace(nil, reject_checkpoint)") }
}

func TestHandoverWaitsForALaggingOwner(t *testing.T) {
	f := newClusterFixture(t)
	f.replicateTableT(500)
	f.requireNoScans(func() {
		resumeStorage := f.stopStorageAt("a")
		f.writeToBucket(1, 1)
		f.waitForTargets("b")
		f.moveBucket(1, "a", "b")
		f.writeToBucket(1, 2)
		f.selectTarget("b").waitForStream()
		f.assertState("b", "t", "refreshing")
		resumeStorage()
	})
	f.requireEqual("t", selectT)
}

func TestHandoverWaitsForALaggingDestination(t *testing.T) {
	f := newClusterFixture(t)
	f.replicateTableT(500)
	f.requireNoScans(func() {
		resumeStorage := f.stopStorageAt("b")
		f.writeToBucket(1, 1)
		f.waitForTargets("a")
		f.moveBucket(1, "a", "b")
		f.writeToBucket(1, 2)
		f.assertState("b", "t", "refreshing")
		resumeStorage()
	})
	f.requireEqual("t", selectT)
}

func TestFailedMoveReturnsTheBucketWithItsWrites(t *testing.T) {
	f := newClusterFixture(t)
	f.replicateTableT(500)
	f.requireNoScans(func() {
		f.selectTarget("b").evalLua(`box.space.ReplicationBucketMarkers:before_replace(function(_, new)
			if new and new[2] == 1 then error('rejected') end
		end)`)
		f.runUnderLoad(generateWrites(500), func() { require.Error(t, f.cluster.MoveBucket(1, "a", "b")) })
		f.waitUntil("the bucket to return", func() bool { return f.evalLua("return box.space._bucket:get(1)[2]") == "active" })
	})
	f.requireEqual("t", selectT)
}

func TestBucketWithNoLogIsScanned(t *testing.T) {
	t.Parallel()
	for name, lua := range map[string]string{
		"no marker":  "box.space.ReplicationBucketMarkers:delete({0, 1})",
		"no release": "box.space.ReplicationBucketMarkers:update({0, 1}, {{'=', 3, 'another token'}})",
	} {
		t.Run(name, func(t *testing.T) {
			f := newClusterFixture(t)
			f.replicateTableT(500)
			f.stopDaemon()
			f.evalLua(lua)
			f.moveBucket(1, "a", "b")
			f.assertState("b", "t", map[string]string{"no marker": "loading", "no release": "refreshing"}[name])
			f.execWithoutBinlog(fmt.Sprint("DELETE FROM t WHERE id = ", f.findIDInBucket(1, 1)))
			f.startDaemon()
			f.requireEqual("t", selectT)
			f.assertScanCounts("t", map[string]int{"a": 1, "b": 2, "c": 1})
		})
	}
}

func TestBucketThatMovesDuringALoadIsLoaded(t *testing.T) {
	const rowCount = 3000
	f := newClusterFixture(t)
	f.createTable("t", rowCount)
	f.startWithConfig(f.buildConfig(buildThrottleConfig(1000) + mappingT))
	f.waitForPartialLoad("t")
	f.runUnderLoad(generateWrites(rowCount), func() { f.moveRandomBuckets(10, func(int) {}) })
	f.requireEqual("t", selectT)
}

func TestChangesWithoutRowsReachAMovingBucket(t *testing.T) {
	t.Parallel()
	for name, statements := range map[string][]string{
		"truncate":      {"TRUNCATE t", buildInsert("t", 1, 50)},
		"statement":     {"SET binlog_format = STATEMENT", "UPDATE t SET a = a + 1", "SET binlog_format = ROW"},
		"cascade":       {"DELETE FROM parent WHERE id % 50 = 0"},
		"minimal image": {"SET binlog_row_image = MINIMAL", "UPDATE t SET id = id + 1000 WHERE id < 100", "UPDATE t SET b = NULL WHERE id < 200"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newClusterFixture(t)
			f.createTable("t", 500)
			f.execSQL("CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent SELECT a FROM t")
			if name == "cascade" {
				f.execSQL("ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES parent (id) ON DELETE CASCADE")
			}
			for storage := range f.targets {
				f.selectTarget(storage).evalLua(`box.schema.space.create('t', {format = {{'id', 'integer'}, {'bucket_id', 'unsigned'}, {'a', 'integer'}, {'b', 'string'}}})
					:create_index('pk')`)
			}
			f.execSQL("ALTER TABLE t MODIFY a INT NOT NULL")
			f.startAndSync(f.buildConfig("mappings: [{database: @db, table: t, space: t, columns: [id, a, {name: b, on_null: none}]}]"))
			finishMove := f.startHeldMove(1, "a", "b", "sent")
			f.execSQL(statements...)
			f.waitForSync()
			finishMove()
			f.requireEqual("t", "SELECT id, a, COALESCE(b, 'none') FROM t")
		})
	}
}

func TestQuerySpacesMoveWithTheirBuckets(t *testing.T) {
	const rowCount = 300
	queries := map[string]string{
		"flattened": "SELECT t.id, t.b, u.a FROM @db.t LEFT JOIN @db.u ON u.id = t.id WHERE t.a % 7 <> 0",
		"derived": "SELECT t.id, c.b AS city, (SELECT COUNT(*) FROM @db.u WHERE u.a = t.id) AS children, " +
			"(SELECT MAX(l.n) FROM @db.line l WHERE l.t_id = t.id) AS last_line FROM @db.t JOIN @db.city c ON c.id = t.extra",
	}
	f := newClusterFixture(t)
	f.createTable("t", rowCount)
	f.createTable("u", rowCount)
	f.createTable("city", 5)
	f.execSQL("CREATE TABLE line (t_id INT, n INT, PRIMARY KEY (t_id, n))", "UPDATE t SET extra = id % 7")
	config := "spaces:\n  cities: {sharded: false, query: 'SELECT id, b FROM @db.city'}"
	for name, query := range queries {
		config += fmt.Sprintf("\n  %s: {query: %q}", name, query)
	}
	f.startAndSync(f.buildConfig(config))
	generateStatements := func(random *rand.Rand) []string {
		return []string{substituteNumber(pickRandom(random,
			"REPLACE INTO t VALUES (#, #, 'new', # % 7)", "UPDATE t SET a = a + 1, extra = (extra + 1) % 7 WHERE id = #", "DELETE FROM t WHERE id = #",
			"REPLACE INTO u (id, a) VALUES (#, # DIV 3)", "DELETE FROM u WHERE id = #",
			"REPLACE INTO city (id, b) VALUES (# % 7, 'city #')", "DELETE FROM city WHERE id = # % 21",
			"REPLACE INTO line VALUES (# DIV 4, #)", "DELETE FROM line WHERE n = #",
		), 1+random.IntN(rowCount))}
	}
	f.requireNoScans(func() {
		f.runUnderLoad(generateStatements, func() {
			f.moveRandomBuckets(100, func(moveIndex int) {
				if moveIndex%40 == 20 {
					f.daemon.Kill()
					f.startDaemon()
				}
			})
		})
	})
	for name, query := range queries {
		f.requireEqual(name, query)
	}
	f.requireAllEqual("cities", "SELECT id, b FROM city")
	f.runSubcommand(0, "verify")
}

func TestUniqueValueMovesOutOfAMovingBucket(t *testing.T) {
	f := newClusterFixture(t)
	f.createTable("t", 500)
	f.startAndSync(f.buildConfig(mappingT + "\nspaces: {t: {indexes: {a: {parts: [a], unique: true}}}}"))
	finishMove := f.startHeldMove(1, "a", "b", "sending")
	movingID := f.findIDInBucket(1, 1)
	f.execSQL(fmt.Sprint("UPDATE t SET a = -1 WHERE id = ", movingID), fmt.Sprintf("UPDATE t SET a = %d WHERE id = %d", 10*movingID, f.findIDInBucket(5, 1)))
	f.selectTarget("b").waitForStream()
	f.requireNoScans(finishMove)
	f.requireEqual("t", selectT)
}

func TestTimeWindowExpiresAMovedBucket(t *testing.T) {
	const query = "SELECT id, CAST(seen AS CHAR) AS text, seen FROM @db.t WHERE seen > NOW() - INTERVAL 1 HOUR"
	f := newClusterFixture(t)
	f.execSQL("CREATE TABLE t (id INT PRIMARY KEY, seen DATETIME NOT NULL)", "INSERT INTO t VALUES "+joinRange("(#, NOW())", 1, 200))
	f.startAndSync(f.buildConfig(fmt.Sprintf("spaces: {t: {query: %q}}", query)))
	f.execSQL("UPDATE t SET seen = NOW() - INTERVAL 3598 SECOND WHERE id % 2 = 0")
	f.waitForSync()
	finishMove := f.startHeldMove(1, "a", "b", "sending")
	f.waitUntil("the other buckets' rows to expire", func() bool {
		return f.evalLua("return box.space.t:get(...) == nil", f.findEvenID(2)) == true
	})
	finishMove()
	f.waitUntil("the moved bucket's rows to expire", func() bool { return len(f.selectClusterRows("t", 1)) == 100 })
	f.requireEqual("t", query)
}

// findEvenID returns the first even id in a bucket.
func (f *clusterFixture) findEvenID(bucketID int) int {
	id := f.findIDInBucket(bucketID, 1)
	for id%2 != 0 {
		id = f.findIDInBucket(bucketID, id+1)
	}
	return id
}

func TestStorageIsAddedAndRemovedWithNoScan(t *testing.T) {
	f := addCluster(newFastIsolatedFixture(t))
	f.replicateTableT(500)
	// The bucket's field is then no longer the last.
	const mapping = "mappings: [{database: @db, table: t, space: t, columns: [id, a, b, extra]}]"
	const query = "SELECT id, a, b, extra FROM t"
	f.reloadConfig(f.buildConfig(mapping))
	f.requireEqual("t", query)

	readCount := f.getStatusVariable("Handler_read_next")
	f.requireNoError(f.cluster.AddStorages("d"))
	f.reloadConfig(f.buildConfig(mapping))
	f.waitForSync()
	for bucketID := 1; bucketID <= 4; bucketID++ {
		f.writeToBucket(bucketID, 1)
		f.moveBucket(bucketID, "a", "d")
	}
	f.waitForSync()
	assert.Less(t, f.getStatusVariable("Handler_read_next")-readCount, 500)

	delete(f.cluster.Storages, "a")
	f.requireNoError(f.cluster.Configure())
	f.writeConfig(f.buildConfig(mapping))
	f.daemon.SendSignal(syscall.SIGHUP)
	f.writeToBucket(1, 2)
	f.requireEqual("t", query)
	f.runSubcommand(0, "check")
}

func TestStorageFailoverToALaggingReplica(t *testing.T) {
	f := newClusterFixture(t)
	leader := f.targets["a"]
	replica, err := f.cluster.StartMember(leader)
	f.requireNoError(err)
	f.createTable("t", 500)
	f.startAndSync(fmt.Sprintf("tarantool: {host: '', vshard: {bucket_count: %d}, targets: {a: [%q, %q], b: %q, c: %q}}", testBucketCount,
		leader.GetAddress(), replica.GetAddress(), f.targets["b"].GetAddress(), f.targets["c"].GetAddress()) + mappingT)
	f.tarantool = replica
	f.waitUntil("the replica to be ready", func() bool {
		return f.evalLua("local status = box.func['replicatord.status'] return status and (status:call().spaces.t or {}).state") == "ready"
	})
	replica.MustEval(t, "box.cfg{replication = {}}")
	f.writeToBucket(1, 1)
	f.writeToBucket(2, 1)
	f.waitForSync()
	f.moveBucket(1, "a", "b")
	f.waitForSync()

	leader.Kill()
	f.requireNoError(replica.PromoteToLeader())
	f.cluster.Storages["a"] = replica
	f.requireNoError(f.cluster.Configure())
	f.waitForState("c", "t", "stale", "bucket 1 is active on the storages a and b")
	assert.Contains(t, f.runSubcommand(1, "check"), "bucket 1 is active on the storages a and b")

	f.evalLua(`if rawget(_G, 'vshard') then vshard.storage.internal.is_bucket_protected = false end
		for _, space in ipairs({box.space.t, box.space.ReplicationBucketMarkers}) do
			for _, tuple in ipairs(space.index.bucket_id:select(1)) do space:delete(require('key_def').new(space.index[0].parts):extract_key(tuple)) end
		end
		if rawget(_G, 'vshard') then vshard.storage.bucket_force_drop(1) else box.space._bucket:delete(1) end`)
	f.writeToBucket(1, 2)
	f.moveBucket(2, "a", "c")
	f.requireEqual("t", selectT)
}
