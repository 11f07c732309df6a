package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	sourceKeyColumn = "{name: $source, key: true}"
	sharedMappingT  = "\nmappings:\n- {database: @db, table: t, space: t, columns: [" + sourceKeyColumn + ", id, a, b]}"
	sharedSelectT   = "SELECT $source, id, a, b FROM t"
)

// shard is one source of a shared space, with its own database and daemon.
type shard struct {
	*fixture
	name string
	slot int
}

// shardList holds shards that have one target.
type shardList []*shard

// newShards returns the shards a, b and c, so that one has neighbours on both sides in the order of keys.
func newShards(t *testing.T, sourceNames ...string) shardList {
	first := newSharedFixture(t, pickSource(t, sourceNames...))
	return shardList{{fixture: first, name: "a"}, first.addShard(first.mysql, "b", 1), first.addShard(first.mysql, "c", 2)}
}

// addShard returns a shard with a new database on server, and the target of f.
func (f *fixture) addShard(server *testbed.MySQL, name string, slot int) *shard {
	other := &fixture{t: f.t, mysql: server, tarantool: f.tarantool, database: fmt.Sprintf("db%04d", databaseCounter.Add(1))}
	other.daemon = testbed.NewDaemon(f.t, server, f.tarantool, "")
	server.MustExec(f.t, "CREATE DATABASE "+other.database+" CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
	other.conn = other.openConnection()
	return &shard{fixture: other, name: name, slot: slot}
}

func (s *shard) formatConfig(config string) string {
	return fmt.Sprintf("mysql: {name: %q}\ntarantool: {binlog_pos_key: %d}%s", s.name, s.slot, config)
}

// getSpaceStatus returns the status of the shard's part of space.
func (s *shard) getSpaceStatus(space string) (status spaceStatus) {
	s.t.Helper()
	text := s.evalLua("local slot, space = ... return require('json').encode(replicatord.status(slot).spaces[space])", s.slot, space)
	s.requireNoError(json.Unmarshal([]byte(text.(string)), &status))
	return status
}

// requireCheckError checks that `check` refuses config, with a message that has all substrings.
func (s *shard) requireCheckError(config string, substrings ...string) {
	s.t.Helper()
	s.writeConfig(config)
	assertContainsAll(s.t, s.runSubcommand(1, "check"), substrings...)
}

// requireRefusal is requireCheckError, and checks that the daemon exits with the same message.
func (s *shard) requireRefusal(config string, substrings ...string) {
	s.t.Helper()
	s.requireCheckError(config, substrings...)
	s.startDaemon()
	require.Equal(s.t, 1, s.waitForExit())
	assertContainsAll(s.t, strings.ReplaceAll(s.daemon.ReadLogTail(), `\"`, `"`), substrings...)
}

func (shards shardList) execSQL(statements ...string) {
	for _, s := range shards {
		s.execSQL(statements...)
	}
}

// createTables creates t with the same ids in each shard, and other values.
func (shards shardList) createTables(rowCount int) {
	for _, s := range shards {
		s.createTable("t", rowCount)
		s.execSQL("UPDATE t SET b = CONCAT(b, ' of " + s.name + "')")
	}
}

// startTogether starts the daemons such that their first requests reach the target at once.
func (shards shardList) startTogether(config string) {
	shards[0].tarantool.Suspend()
	for _, s := range shards {
		s.startWithConfig(s.formatConfig(config))
	}
	shards[0].tarantool.Resume()
	shards.waitForSync()
}

func (shards shardList) waitForSync() {
	for _, s := range shards {
		s.waitForSync()
	}
}

// runUnderLoad runs action while every shard executes statements.
func (shards shardList) runUnderLoad(generateStatements func(*rand.Rand) []string, action func()) {
	if len(shards) == 0 {
		action()
		return
	}
	shards[0].runUnderLoad(generateStatements, func() { shards[1:].runUnderLoad(generateStatements, action) })
}

// requireEqualNow checks that space is the union of the results of query, and that each shard counts its own.
func (shards shardList) requireEqualNow(space, query string) {
	t := shards[0].t
	t.Helper()
	var expected []string
	var counts []int
	for _, s := range shards {
		rows := s.selectQueryRows(strings.ReplaceAll(query, "$source", "'"+s.name+"'"))
		expected = append(expected, rows...)
		counts = append(counts, len(rows))
	}
	actual := shards[0].selectDocumentRows(space)
	require.Empty(t, subtractRows(expected, actual), "rows that %s lacks", space)
	require.Empty(t, subtractRows(actual, expected), "tuples of %s that no source has", space)
	if shards[0].evalLua("return box.space[...].engine", space) == "memtx" {
		for i, s := range shards {
			assert.Equal(t, counts[i], s.getSpaceStatus(space).Tuples, "tuples of source %s", s.name)
		}
	}
}

func (shards shardList) requireEqual(space, query string) {
	shards[0].t.Helper()
	shards.waitForSync()
	shards.requireEqualNow(space, query)
}

func (shards shardList) assertScanCounts(space string, expected ...int) {
	shards[0].t.Helper()
	var actual []int
	for _, s := range shards {
		actual = append(actual, s.getSpaceStatus(space).Scans)
	}
	assert.Equal(shards[0].t, expected, actual, "scans of %s", space)
}

func (shards shardList) verifyAll() {
	for _, s := range shards {
		s.runSubcommand(0, "verify")
	}
}

func TestShardedSourcesShareASpace(t *testing.T) {
	for name, init := range map[string]string{
		"memtx": "",
		"vinyl": "box.schema.space.create('t', {engine = 'vinyl'}):create_index('primary', {parts = {{1, 'string'}, {2, 'integer'}}})",
	} {
		t.Run(name, func(t *testing.T) {
			shards := newShards(t)
			shards[0].evalLua(init)
			shards.createTables(300)
			shards.runUnderLoad(generateWrites(400), func() {
				shards.startTogether(sharedMappingT)
				shards[1].daemon.Kill()
				shards[0].waitForSync()
				shards[1].startDaemon()
				shards.waitForSync()
				shards[0].requireNoError(shards[0].tarantool.Restart())
				shards.waitForSync()
			})
			shards.requireEqual("t", sharedSelectT)
			shards.assertScanCounts("t", 1, 1, 1)
			shards.verifyAll()

			shards[1].execSQL("TRUNCATE t", "INSERT INTO t (id) VALUES (7)")
			shards.requireEqual("t", sharedSelectT)

			shards[2].execWithoutBinlog("DELETE FROM t WHERE id % 10 = 0", "UPDATE t SET a = -1")
			shards[2].runSubcommand(1, "verify")
			shards[:2].verifyAll()
			shards[2].runSubcommand(0, "resync", "t")
			shards.requireEqual("t", sharedSelectT)
			assert.Equal(t, 1, shards[0].getSpaceStatus("t").Scans)
		})
	}
}

func TestShardedSourcesOnSeparateServersWithSeveralTargets(t *testing.T) {
	first := newFixture(t)
	server := testbed.NewMySQL(t, pickSource(t, fastStartingSources...), testbed.MySQLOptions{})
	shards := shardList{{fixture: first, name: "1", slot: 1}, first.addShard(server, "2", 2)}
	targets := map[string]*testbed.Tarantool{"x": first.tarantool, "y": testbed.NewTarantool(t, testbed.TarantoolOptions{})}
	shards.createTables(50)
	for _, s := range shards {
		s.startWithConfig(fmt.Sprintf("mysql: {name: %s}%s  binlog_pos_key: %d", s.name, testbed.FormatTargets(targets), s.slot) +
			strings.Replace(sharedMappingT, "key: true", "key: true, type: unsigned", 1))
	}
	shards.waitForSync()
	shards[0].execSQL("DROP TABLE t")
	shards[0].createTable("t", 3)
	shards[1].execSQL("DELETE FROM t WHERE id < 5")
	for _, target := range targets {
		shards[0].tarantool = target
		shards[1].tarantool = target
		shards.requireEqual("t", sharedSelectT)
		assert.Equal(t, "unsigned", shards[0].evalLua("return box.space.t:format()[1].type"))
	}
}

func TestShardedSourcesDetectAnExternalWriter(t *testing.T) {
	shards := newShards(t)
	shards.createTables(100)
	shards.startTogether(sharedMappingT)
	first := shards[0]

	first.evalLua("box.space.t:delete({'b', 5})")
	first.waitUntil("the tuple to be restored", func() bool { return first.evalLua("return box.space.t:get({'b', 5}) ~= nil") == true })
	shards.requireEqual("t", sharedSelectT)
	shards.assertScanCounts("t", 1, 2, 1)

	for _, s := range shards {
		s.stopDaemon()
	}
	first.evalLua("box.space.t:insert({'c', 1000}) box.space.t:insert({'unknown', 1})")
	assert.Contains(t, first.getStatus().Spaces["t"].Reason, "an external writer changed the length of t from 300 to 302")
	first.startDaemon()
	first.waitForSync()
	assert.Equal(t, "ready", shards[1].getSpaceStatus("t").State)
	assert.Contains(t, shards[2].getSpaceStatus("t").Reason, "t for source c from 100 to 101")
	shards[1].startDaemon()
	shards[2].startDaemon()
	shards.waitForSync()
	require.NotNil(t, first.evalLua("return box.space.t:delete({'unknown', 1})"), "no daemon deletes a tuple of another source")
	shards.requireEqual("t", sharedSelectT)
	shards.assertScanCounts("t", 1, 2, 2)

	for _, statement := range []string{"box.space.t:truncate()", "box.space.t:drop()"} {
		first.evalLua(statement)
		first.waitUntil("the space to be loaded", func() bool {
			return first.evalLua("return box.space.t and box.space.t.index[0] and box.space.t:len() == 300") == true
		})
		shards.requireEqual("t", sharedSelectT)
	}
}

func TestShardedSourcesHaveSeparateDeletionGuards(t *testing.T) {
	shards := newShards(t)
	shards.createTables(2000)
	shards.startTogether(sharedMappingT)
	middle := shards[1]
	middle.stopDaemon()
	middle.execWithoutBinlog("UPDATE t SET extra = 1 WHERE id > 100")
	middle.startWithConfig(middle.formatConfig(strings.Replace(sharedMappingT, "space: t,", "space: t, where: extra IS NULL,", 1)))
	middle.waitUntilStale("t", "b: ", "1900 of", "2000")
	assert.Equal(t, "ready", shards[0].getSpaceStatus("t").State)
	middle.runSubcommand(0, "resync", "--force", "t")
	shards.requireEqual("t", sharedSelectT+" WHERE extra IS NULL")
}

func TestShardedSourcesStatusAndWait(t *testing.T) {
	shards := newShards(t)
	shards.createTables(100)
	first := shards[0]
	const waitForAll = "return replicatord.wait({sources = {'a', 'b', 'c'}, spaces = {'t'}}, ...)"
	shards[:2].startTogether(sharedMappingT)
	assert.Equal(t, "ready", first.getStatus().Spaces["t"].State)
	assert.Equal(t, false, first.evalLua(waitForAll, 0.1), "source c has not started")

	shards[2].startWithConfig(shards[2].formatConfig("\n" + buildThrottleConfig(1) + sharedMappingT))
	first.waitUntil("source c to be loading", func() bool { return strings.HasPrefix(first.getStatus().Spaces["t"].Reason, "c: ") })
	assert.Equal(t, "loading", first.getStatus().Spaces["t"].State)
	assert.Equal(t, "ready", first.evalLua("return replicatord.status('b').spaces.t.state"))
	assert.Equal(t, false, first.evalLua(waitForAll, 0))
	assert.Equal(t, false, first.evalLua("return replicatord.is_readable('t')"))

	shards[2].reloadConfig(shards[2].formatConfig(sharedMappingT))
	require.Equal(t, true, first.evalLua(waitForAll, waitTimeout.Seconds()))
	shards.requireEqualNow("t", sharedSelectT)
	assert.Equal(t, 300, first.getStatus().Spaces["t"].Tuples)

	shards[1].stopDaemon()
	assert.Equal(t, false, first.evalLua("return replicatord.status().spaces.t.sources.b.live"))
	shards[1].execSQL("DELETE FROM t WHERE id = 1")
	end := first.getBinlogPosition()
	const waitForPosition = "local file, position, seconds, source = ... return replicatord.wait({file = file, position = position}, seconds, source)"
	assert.Equal(t, true, first.evalLua(waitForPosition, end.File, end.Offset, waitTimeout.Seconds(), "c"))
	assert.Equal(t, false, first.evalLua(waitForPosition, end.File, end.Offset, 0, "b"))
	_, err := first.tarantool.Eval(waitForPosition, end.File, end.Offset, 0, nil)
	require.ErrorContains(t, err, "several sources write to this instance; pass the mysql.name")
	_, err = first.tarantool.Eval("return replicatord.status('d')")
	require.ErrorContains(t, err, `0 daemons write a shared space as the source "d"`)
}

func TestShardedSourcesRefuseOtherSharing(t *testing.T) {
	shards := newShards(t)
	shards.createTables(10)
	shards[:1].startTogether(sharedMappingT)
	second := shards[1]
	replaceInMapping := func(old, replacement string) string {
		return second.formatConfig(strings.Replace(sharedMappingT, old, replacement, 1))
	}
	const notShared = `space t is shared with source "a" (binlog_pos_key 0); set mysql.name, and start the key with $source`
	second.requireRefusal("mysql: {name: a}\ntarantool: {binlog_pos_key: 1}"+sharedMappingT, "has the same $source; give each daemon its own mysql.name")
	second.requireRefusal("mysql: {name: b}"+sharedMappingT, `with mysql.name "a", and this daemon has "b"; give each source its own tarantool.binlog_pos_key`)
	second.requireRefusal("tarantool: {binlog_pos_key: 1}"+mappingT, notShared)
	second.requireCheckError(second.formatConfig(mappingT), notShared)
	second.requireRefusal(replaceInMapping("columns: [", "columns: [{name: $table, key: true}, "), notShared)
	second.requireRefusal(replaceInMapping("a, b]", "b, a]"), `has field 2 (a integer) for source "a"`, "field 2 (b string) for this one; give all sources the same columns")
	second.requireCheckError(replaceInMapping("a, b]", "a]"), `has 4 fields for source "a" (binlog_pos_key 0), and would have 3`)
	second.requireCheckError(replaceInMapping("a, b]", "a, b, extra]"), "would have 5")
	shards[:1].requireEqual("t", sharedSelectT)
	shards[:1].assertScanCounts("t", 1)

	second.evalLua("box.schema.space.create('hashed'):create_index('primary', {type = 'hash', parts = {{1, 'string'}, {2, 'integer'}}})")
	second.requireCheckError(replaceInMapping("space: t", "space: hashed"), "is a HASH, which cannot list the keys of one $source; make it a TREE")
	second.startAndSync(second.formatConfig(strings.Replace(mappingT, "space: t", "space: own", 1)))
	shards[2].requireCheckError(shards[2].formatConfig(strings.Replace(sharedMappingT, "space: t", "space: own", 1)), "or start its key with $source in both")
}

func TestSourceColumnErrors(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 1)
	const named = "mysql: {name: a}"
	for config, expected := range map[string]string{
		sharedMappingT: "$source is the value of mysql.name, which is not set; set it",
		formatQueryConfig("t", "SELECT $source, id FROM @db.t"):                          "$source is the value of mysql.name, which is not set; set it",
		named + formatQueryConfig("t", "SELECT id FROM @db.t WHERE b = $source"):         "$source must be a whole item of the outer select list",
		named + formatQueryConfig("t", "SELECT $source, $source AS s, id FROM @db.t"):    "$source must be a whole item of the outer select list",
		named + formatQueryConfig("t", "SELECT $source, id FROM @db.t", "key: [source]"): "is not a unique key",
		named + sharedMappingT + "\n- {database: @db, table: t, columns: [id, extra]}":   "add {name: $source, key: true} to its columns",
		named + strings.Replace(sharedMappingT, "true", "true, type: unsigned", 1):       `"a" does not fit a field of type unsigned`,
	} {
		f.writeConfig(config)
		assert.Contains(t, f.daemon.MustRunSubcommand(t, "check").String(), expected)
	}
}

func TestShardedSourceIsRenamedAndRemoved(t *testing.T) {
	shards := newShards(t)
	shards.createTables(10)
	shards.startTogether(sharedMappingT)
	manual, err := os.ReadFile("../../docs/sharded-sources.md")
	require.NoError(t, err)
	deleteTuples := string(regexp.MustCompile(`(?s)function delete_source.*?\nend\n`).Find(manual)) + "delete_source(box.space.t, ...)"

	renamed := shards[1]
	renamed.stopDaemon()
	renamed.name = "z"
	renamed.requireRefusal(renamed.formatConfig(sharedMappingT), `with mysql.name "b", and this daemon has "z"`, "To rename a source, first delete its tuples")
	renamed.evalLua(deleteTuples, "b")
	renamed.startDaemon()
	shards.requireEqual("t", sharedSelectT)

	shards[2].stopDaemon()
	renamed.evalLua("local s = box.space.ReplicationState for _, r in ipairs(s:select(2)) do s:delete({r:unpack(1, 4)}) end")
	renamed.evalLua(deleteTuples, "c")
	shards[:2].requireEqual("t", sharedSelectT)
	shards[:1].assertScanCounts("t", 1)
}

func TestShardedSourcesAppendAFieldOneAtATime(t *testing.T) {
	shards := newShards(t)[:2]
	shards.createTables(10)
	shards.execSQL("UPDATE t SET extra = id")
	const index = "\nspaces: {t: {indexes: {a: {parts: [a]}}}}"
	shards.startTogether(sharedMappingT + index)
	extended := strings.Replace(sharedMappingT, "a, b]", "a, b, extra]", 1)
	shards[0].stopDaemon()
	shards[0].startAndSync(shards[0].formatConfig(extended))
	assert.Equal(t, true, shards[0].evalLua("return box.space.t.index.a ~= nil"), "source b still has the index")
	shards[1].restartDaemon()
	shards[1].waitForSync()
	assert.Equal(t, "extra", shards[0].evalLua("return box.space.t:format()[5].name"))
	shards.assertScanCounts("t", 2, 1)

	shards[1].stopDaemon()
	shards[1].startWithConfig(shards[1].formatConfig(extended))
	shards.requireEqual("t", "SELECT $source, id, a, b, extra FROM t")
	assert.Equal(t, false, shards[0].evalLua("return box.space.t.index.a ~= nil"))
}

func TestShardedSourcesChangeTheirLayout(t *testing.T) {
	shards := newShards(t)[:2]
	shards.createTables(10)
	first := shards[0]
	shards[:1].startTogether(sharedMappingT)
	swapped := strings.Replace(sharedMappingT, "a, b]", "b, a]", 1)
	first.writeConfig(first.formatConfig(swapped))
	first.runSubcommand(0, "rebuild", "--yes", "t")
	shards[1:].startTogether(swapped)
	shards.requireEqual("t", "SELECT $source, id, b, a FROM t")

	first.stopDaemon()
	first.writeConfig(first.formatConfig(sharedMappingT))
	assert.Contains(t, first.runSubcommand(1, "rebuild", "--yes", "t"), "binlog_pos_key 1 writes to it too")
	assert.Contains(t, first.runSubcommand(1, "resync", "--allow-truncate", "t"), "give all sources the same columns")
	shards.requireEqualNow("t", "SELECT $source, id, b, a FROM t")
	shards[1].stopDaemon()
	first.evalLua("box.space.t:drop()")
	shards[:1].startTogether(sharedMappingT)
	assert.Equal(t, false, first.evalLua("return replicatord.wait({sources = {'a', 'b'}}, 0)"))
	shards[1:].startTogether(sharedMappingT)
	shards.requireEqual("t", sharedSelectT)
}

func TestShardedSourcesVerifyOnlyTheirOwnTuples(t *testing.T) {
	shards := newShards(t)
	shards.createTables(50)
	shards.startTogether("\n" + frequentVerification + sharedMappingT)
	middle := shards[1]
	middle.execWithoutBinlog("DELETE FROM t WHERE id = 7", "UPDATE t SET a = -1 WHERE id = 8")
	middle.waitUntil("verification to repair both rows", func() bool {
		return middle.evalLua("return box.space.t:get({'b', 7}) == nil and box.space.t:get({'b', 8}).a == -1") == true
	})
	shards.requireEqual("t", sharedSelectT)
	assert.NotContains(t, shards[0].daemon.ReadLog()+shards[2].daemon.ReadLog(), repairMessage)
}

func TestShardedSourcesWithAUniqueIndex(t *testing.T) {
	shards := newShards(t)[:2]
	shards.execSQL("CREATE TABLE t" + columnsOfT)
	shards[0].execSQL("INSERT INTO t (id, b) VALUES (1, 'ann'), (2, 'Strauss')")
	const config = sharedMappingT + "\nspaces: {t: {indexes: {b: {parts: [b], unique: true}}}}"
	shards.startTogether(config)
	shards[1].execSQL("INSERT INTO t (id, b) VALUES (2, 'Strauß')")
	shards.requireEqual("t", sharedSelectT)
	shards[0].restartDaemon()
	shards.requireEqual("t", sharedSelectT)

	shards[1].stopDaemon()
	shards[1].execSQL("INSERT INTO t (id, b) VALUES (1, 'ann')")
	// During a scan, a conflict evicts the stored tuple if the same source has it.
	shards[1].startWithConfig(shards[1].formatConfig(strings.Replace(config, "space: t,", "space: t, where: id > 0,", 1)))
	shards[1].waitUntilStale("t", "b: ", "source=b id=1", "Duplicate key")
	assert.Equal(t, "ann", shards[0].evalLua("return box.space.t:get({'a', 1}).b"))
	shards[0].execSQL("DELETE FROM t WHERE id = 1")
	shards[0].waitForSync()
	shards[1].waitUntil("the rejected row to be stored", func() bool { return shards[1].getSpaceStatus("t").State == "ready" })
	shards.requireEqual("t", sharedSelectT)
}

func TestShardedSourcesWithJoinsWildcardsAndCascades(t *testing.T) {
	shards := newShards(t)
	shards.execSQL(
		"CREATE TABLE parents (id INT PRIMARY KEY)",
		"CREATE TABLE t (id INT PRIMARY KEY, parent_id INT, FOREIGN KEY (parent_id) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"CREATE TABLE notes (id INT PRIMARY KEY, note VARCHAR(20))",
		"CREATE TABLE log_1 (id INT PRIMARY KEY)", "CREATE TABLE log_2 LIKE log_1",
		"CREATE TABLE logins (login VARCHAR(9) PRIMARY KEY, a INT)", "CREATE TABLE scores (login VARCHAR(9) PRIMARY KEY, score INT)",
		"INSERT INTO parents VALUES (1), (2), (3)",
		"INSERT INTO t VALUES "+joinRange("(#, 1 + # % 3)", 1, 30),
		"INSERT INTO notes VALUES "+joinRange("(#, CONCAT(DATABASE(), ' #'))", 20, 40),
		"INSERT INTO log_1 VALUES (1), (2)", "INSERT INTO log_2 VALUES (3), (4)",
		"INSERT INTO logins VALUES ('ann', 1), ('bob', 2)", "INSERT INTO scores VALUES ('ANN', 5)",
	)
	shards.startTogether(strings.ReplaceAll(`
mappings:
- {database: @db, table: t, space: t, columns: [KEY, id, parent_id]}
- {database: @db, table: notes, space: t, columns: [KEY, id, note]}
- {database: @db, table: t, space: ids, columns: [KEY, id]}
- {database: @db, table: log_*, space: log, columns: [KEY, id]}
- {database: @db, table: logins, space: logins, columns: [KEY, login, a]}
- {database: @db, table: scores, space: logins, columns: [KEY, login, score]}`, "KEY", sourceKeyColumn))
	requireEqual := func() {
		t.Helper()
		shards.requireEqual("t", "SELECT $source, id, parent_id, note FROM t LEFT JOIN notes USING (id)")
		shards.requireEqualNow("ids", "SELECT $source, id FROM t")
		shards.requireEqualNow("log", "SELECT $source, id FROM log_1 UNION SELECT $source, id FROM log_2")
		shards.requireEqualNow("logins", "SELECT $source, l.login, a, score FROM logins l LEFT JOIN scores s ON s.login = l.login")
	}
	requireEqual()
	shards[1].execSQL("DELETE FROM parents WHERE id = 1", "UPDATE parents SET id = 9 WHERE id = 2", "TRUNCATE log_1", "TRUNCATE logins", "TRUNCATE notes")
	requireEqual()
	shards[0].runSubcommand(0, "resync", "t", "log", "logins")
	shards.execSQL("INSERT INTO t VALUES (35, 3)")
	requireEqual()
	shards.verifyAll()
	shards.assertScanCounts("ids", 1, 1, 1)
}

func TestShardedSourcesWithQueries(t *testing.T) {
	shards := newShards(t, sourcesWithArrays...)
	for i, s := range shards {
		s.createCardTables(20 + 10*i)
		// The totals of a parent with many children are stored.
		s.execSQL("INSERT INTO photos VALUES " + joinRange("(#, 2, TRUE, 'p#', '2019-01-01')", 1000, 1100+i))
	}
	derived := strings.Replace(cardQuery, "SELECT u.id", "SELECT $source, u.id", 1)
	const direct = "SELECT u.id, $source AS shard, LOWER(e.email) AS email FROM @db.users u LEFT JOIN @db.emails e ON e.user_id = u.id"
	shards.runUnderLoad(generateCardWrites(30), func() {
		shards.startTogether(formatQueryConfig("cards", derived) + "  emails: {query: '" + direct + "', key: [shard, id]}")
		shards[1].daemon.Kill()
		shards[1].startDaemon()
		shards[1].waitForSync()
		shards[1].runSubcommand(0, "resync", "cards")
	})
	shards.requireEqual("cards", derived)
	shards.requireEqualNow("emails", direct)
	shards.verifyAll()
	assert.Equal(t, true, shards[0].evalLua("return box.space.emails.index[0].parts[1].fieldno == 2"))

	shards[1].execSQL("TRUNCATE users")
	shards.execSQL("DELETE FROM photos WHERE id = 1000")
	shards.requireEqual("cards", derived)
	shards.requireEqualNow("emails", direct)
	assert.Equal(t, 1, shards[2].getSpaceStatus("cards").Scans)
}

func TestShardedSourcesExpireOnlyTheirOwnTuples(t *testing.T) {
	shards := newShards(t)
	const query = "SELECT $source, id, at FROM @db.clicks WHERE at > NOW() - INTERVAL 1 HOUR"
	shards.execSQL("CREATE TABLE clicks (id INT PRIMARY KEY, at DATETIME)", "INSERT INTO clicks VALUES (1, NOW()), (2, NOW() - INTERVAL 30 MINUTE)")
	shards.startTogether(formatQueryConfig("clicks", query))
	shorter := strings.Replace(query, "1 HOUR", "10 MINUTE", 1)
	middle := shards[1]
	middle.stopDaemon()
	middle.execSQL("INSERT INTO clicks VALUES (3, NOW() - INTERVAL 10 MINUTE + INTERVAL 3 SECOND)")
	middle.startAndSync(middle.formatConfig(formatQueryConfig("clicks", shorter)))
	middle.waitUntil("the tuples of source b to expire", func() bool { return middle.getSpaceStatus("clicks").Tuples == 1 })
	var keys []string
	for _, row := range middle.selectTargetRows("clicks") {
		keys = append(keys, row[:len("a|1")])
	}
	assert.Equal(t, []string{"a|1", "a|2", "b|1", "c|1", "c|2"}, keys)
	shards.verifyAll()
}
