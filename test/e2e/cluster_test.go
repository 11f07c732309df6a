package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestRowsGoToTheBucketThatTheRouterComputes(t *testing.T) {
	t.Parallel()
	for _, function := range []string{"strcrc32", "mpcrc32"} {
		t.Run(function, func(t *testing.T) {
			f := newClusterFixture(t)
			numbers := []string{"0", "1", "-1", "127", "128", "-33", "65536", "4294967296", "99999999999999", "100000000000000", "-100000000000000", "-9223372036854775808"}
			f.execSQL("CREATE TABLE t (n BIGINT, s VARCHAR(20), u BIGINT UNSIGNED, id CHAR(36), PRIMARY KEY (n, s, u, id))")
			insertRows := func(text, unsigned string) {
				for _, number := range numbers {
					f.execSQL(fmt.Sprintf("INSERT INTO t VALUES (%s, '%s', %s, UUID())", number, text, unsigned))
				}
			}
			insertRows("", "0")
			config := strings.Replace(f.buildConfig(`
mappings:
- {database: @db, table: t, space: whole_key, columns: [n, s, u, {name: id, type: uuid}]}
- {database: @db, table: t, space: part_of_key, columns: [n, s, u, id]}
spaces: {part_of_key: {sharding_key: [S, n]}}`), "bucket_count:", "function: "+function+", bucket_count:", 1)
			f.startAndSync(config)
			assert.Equal(t, function == "strcrc32", strings.Contains(f.runSubcommand(0, "check"), "use mpcrc32"))
			insertRows("привет", "18446744073709551615")
			f.waitForSync()
			var tupleCount int64
			for name := range f.targets {
				tupleCount += f.selectTarget(name).evalLua(`local function_name = ...
					for _, t in box.space.whole_key:pairs() do
						assert(box.space._bucket:get(t.bucket_id) and t[5] == shard.compute_bucket(function_name, t:totable(1, 4)), tostring(t))
					end
					for _, t in box.space.part_of_key:pairs() do
						assert(box.space._bucket:get(t.bucket_id) and t[5] == shard.compute_bucket(function_name, {t.s, t.n}), tostring(t))
					end
					return box.space.whole_key:len() + box.space.part_of_key:len()`, function).(int64)
			}
			assert.EqualValues(t, 4*len(numbers), tupleCount)
		})
	}
}

func TestCheckNamesEachFaultOfACluster(t *testing.T) {
	f := addUnbootstrappedCluster(newFixture(t))
	f.createTable("t", 10)
	f.execSQL("CREATE TABLE prices (price DOUBLE PRIMARY KEY)", "CREATE TABLE t_1 LIKE t")
	requireProblem := func(config string, substrings ...string) {
		t.Helper()
		f.writeConfig(config)
		assertContainsAll(t, f.runSubcommand(1, "check"), substrings...)
	}
	valid := f.buildConfig(mappingT)
	requireProblem(valid, "not bootstrapped", "vshard.router.bootstrap()")
	f.requireNoError(f.cluster.Bootstrap())
	f.writeConfig(valid)
	assert.Contains(t, f.runSubcommand(0, "check"), "bucket: strcrc32(id) of 12 in field 3")
	assert.Contains(t, f.runSubcommand(0, "check", "--target", "a"), "for 3 tuples", "the estimate is for a third of the buckets")

	requireProblem(strings.Replace(valid, "bucket_count: 12", "bucket_count: 6", 1), "bucket_count")
	requireProblem(strings.Replace(valid, "bucket_count: 12", "bucket_count: 24", 1), "bucket_count")
	requireProblem(strings.Replace(valid, fmt.Sprintf("    c: %q\n", f.targets["c"].GetAddress()), "", 1), "tarantool.targets")
	requireProblem(strings.Replace(valid, f.targets["c"].GetAddress(), f.targets["b"].GetAddress(), 1), "b and c are the same instance")
	requireProblem(strings.Replace(valid, f.targets["c"].GetAddress(), testbed.NewTarantool(t, testbed.TarantoolOptions{}).GetAddress(), 1), "not a vshard storage")
	requireProblem(valid+"\nspaces: {t: {sharding_key: [a]}}", `sharding_key of space t has "a"`)
	requireProblem(f.buildConfig("mappings: [{database: @db, table: prices, space: prices, columns: [price]}]"), "field price of type", "sharded: false")
	requireProblem(f.buildConfig("mappings: [{database: @db, table: t, space: t, columns: [id, {name: a, as: bucket_id}]}]"), "is named bucket_id")
	requireProblem(f.buildConfig("mappings: [{database: @db, table: 't*', space: t, columns: [id, a]}]"), "could have the same key")
	requireProblem(f.buildConfig(callMappingT), "has a *_call")

	f.evalLua(`box.schema.space.create('t', {format = {{'id', 'integer'}, {'bucket_id', 'unsigned'}}}):create_index('pk')
		box.space.t:insert({1, shard.compute_bucket('strcrc32', {1}) % 12 + 1})`)
	requireProblem(valid, "space t has a tuple in bucket")
	f.evalLua(`box.space.t:truncate()
		for name, tuple in pairs({_ddl_sharding_func = {'t', 'vshard.router.bucket_id_mpcrc32'}, _ddl_sharding_key = {'t', {'a'}}}) do
			box.schema.space.create(name):create_index('pk', {parts = {1, 'string'}})
			box.space[name]:insert(tuple)
		end`)
	requireProblem(valid, "with vshard.router.bucket_id_mpcrc32", "from [a], and its sharding_key is [id]")
	assert.Equal(t, true, f.selectTarget("b").evalLua("return box.space.t == nil and box.space.ReplicationState == nil"), "nothing is written")
	assert.Contains(t, f.runSubcommand(1, "run", "--target", "a"), "remove --target")
}

func TestValuesSurviveAMoveOrAreRefused(t *testing.T) {
	f := newClusterFixture(t)
	f.execSQL("CREATE TABLE t (id INT PRIMARY KEY, x DOUBLE, bytes VARBINARY(10))", "INSERT INTO t VALUES "+joinRange("(#, 1.0, 0xFF00)", 1, 100))
	f.writeConfig(f.buildConfig("mappings: [{database: @db, table: t, space: t, columns: [id, x, {name: bytes, type: varbinary}]}]"))
	if f.evalLua("return require('msgpack').object == nil") == true {
		assertContainsAll(t, f.runSubcommand(1, "check"), "t.x has the type", "t.bytes has the type varbinary", "2.10")
		return
	}
	f.startDaemon()
	f.waitForSync()
	f.moveBucket(1, "a", "b")
	f.waitForSync()
	f.runSubcommand(0, "verify")
}

func TestClusterIsLoadedOnceItIsBootstrapped(t *testing.T) {
	f := addUnbootstrappedCluster(newFixture(t))
	f.createTable("t", 100)
	f.startWithConfig(f.buildConfig(mappingT))
	f.waitForState("a", "t", "stale", "not bootstrapped")
	f.requireNoError(f.cluster.Bootstrap())
	f.requireEqual("t", selectT)
}

func TestExternalWriteToAStorageIsDetectedAfterMoves(t *testing.T) {
	f := newClusterFixture(t)
	f.replicateTableT(500)
	f.moveBucket(5, "b", "a")
	f.waitForEmptyLogs()
	f.waitUntil("the length to be recorded again", func() bool {
		f.execSQL("UPDATE t SET a = a + 1")
		return f.evalLua("return box.space.ReplicationState:get({0, 'position', 0, ''})[8][box.space.t.id] ~= nil") == true
	})
	f.evalLua("box.space.t:delete(...)", f.findIDInBucket(5, 1))
	f.requireEqual("t", selectT)
	f.assertScanCounts("t", map[string]int{"a": 2, "b": 1, "c": 1})
}

func TestVerifyFindsADifferenceOnItsStorage(t *testing.T) {
	f := newClusterFixture(t)
	f.replicateTableT(500)
	id := f.findIDInBucket(5, 1)
	f.execWithoutBinlog(fmt.Sprint("UPDATE t SET a = -1 WHERE id = ", id))
	f.runSubcommand(0, "verify", "--target", "a,c")
	assert.Contains(t, f.runSubcommand(1, "verify", "--target", "b"), fmt.Sprint("id=", id))
	f.runSubcommand(0, "verify", "--repair")
	f.requireEqual("t", selectT)
}

func TestChangedShardingKeyNeedsAnEmptySpace(t *testing.T) {
	f := newClusterFixture(t)
	f.execSQL("CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b))", "INSERT INTO t VALUES "+joinRange("(#, #)", 1, 50))
	const mapping = "mappings: [{database: @db, table: t, space: t, columns: [a, b]}]"
	f.startAndSync(f.buildConfig(mapping))
	f.writeConfig(f.buildConfig(mapping + "\nspaces: {t: {sharding_key: [a]}}"))
	assert.Contains(t, f.runSubcommand(1, "check"), "the bucket would change from strcrc32(a, b) of 12 in field 2 to strcrc32(a) of 12")
	assert.Contains(t, f.runSubcommand(1, "rebuild", "--yes", "t"), "--allow-truncate")
	f.runSubcommand(0, "resync", "--allow-truncate", "t")
	f.moveBucket(1, "a", "b")
	f.requireEqual("t", "SELECT a, b FROM t")
}

func TestShardedSourcesFeedOneCluster(t *testing.T) {
	const query = "SELECT $source, t.id, u.a, (SELECT COUNT(*) FROM @db.u c WHERE c.a = t.id) AS n FROM @db.t LEFT JOIN @db.u ON u.id = t.id"
	first := newClusterFixture(t)
	second := &clusterFixture{targetsFixture: &targetsFixture{fixture: newFixtureOnServer(t, first.mysql), targets: first.targets}, cluster: first.cluster}
	second.tarantool = first.tarantool
	for slot, f := range []*clusterFixture{first, second} {
		f.createTable("t", 100)
		f.createTable("u", 200)
		f.startAndSync(f.cluster.FormatTargets() + fmt.Sprintf("  binlog_pos_key: %d\nmysql: {name: s%[1]d}\nspaces: {t: {query: %q}}", slot, query))
	}
	first.runUnderLoad(generateWrites(200), func() {
		second.runUnderLoad(generateWrites(150), func() { first.moveRandomBuckets(30, func(int) {}) })
	})
	var expected []string
	for slot, f := range []*clusterFixture{first, second} {
		f.waitForSync()
		f.runSubcommand(0, "verify")
		expected = append(expected, f.selectSourceRows(strings.Replace(query, "$source", fmt.Sprintf("'s%d'", slot), 1))...)
	}
	assert.ElementsMatch(t, expected, first.selectClusterRows("t", 2))
	// Each source has loaded its rows once.
	first.assertScanCounts("t", map[string]int{"a": 2, "b": 2, "c": 2})
}

// The test double has no router, so there the storage of each bucket is found in _bucket.
func TestRouterReadsEveryRowDuringMoves(t *testing.T) {
	const rowCount = 200
	f := newClusterFixture(t)
	f.replicateTableT(rowCount)
	for name := range f.targets {
		f.selectTarget(name).evalLua(`rawset(_G, 'get_row', function(id)
			assert(replicatord.is_readable('t'))
			return box.space.t:get(id)
		end)`)
	}
	f.runUnderLoad(func(random *rand.Rand) []string {
		return []string{substituteNumber("UPDATE t SET a = a + 1 WHERE id = #", random.IntN(rowCount))}
	}, func() {
		f.moveRandomBuckets(20, func(int) {
			assert.EqualValues(t, rowCount, f.evalLua(`local count = 0
				for id = 1, ... do
					count = count + (shard.call_bucket(shard.compute_bucket('strcrc32', {id}), 'get_row', {id})[1] == id and 1 or 0)
				end
				return count`, rowCount))
		})
	})
	f.requireEqual("t", selectT)
}

func TestMissingStorageMakesTheSpaceStaleUntilItIsListed(t *testing.T) {
	f := newClusterFixture(t)
	f.createTable("t", 100)
	f.startWithConfig(strings.Replace(f.buildConfig(mappingT), fmt.Sprintf("    c: %q\n", f.targets["c"].GetAddress()), "", 1))
	f.waitForState("a", "t", "stale", "bucket 9 is on none of the targets")
	f.reloadConfig(f.buildConfig(mappingT))
	f.requireEqual("t", selectT)
}
