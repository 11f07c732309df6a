package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// sourcesWithoutCascadeEvents do not log the rows that a foreign key's action changes.
var sourcesWithoutCascadeEvents = []string{"5.7", "8.0", "8.4", "mariadb"}

const (
	createParent = "CREATE TABLE p (id INT PRIMARY KEY)"
	createChild  = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(40), FOREIGN KEY (a) REFERENCES p (id) ON DELETE CASCADE)"
	// mappingWithoutA leaves out the foreign key's column.
	mappingWithoutA = "\nmappings:\n- {database: @db, table: t, space: t, columns: [id, b]}"
	selectWithoutA  = "SELECT id, b FROM t"
)

func newCascadeFixture(t *testing.T) *fixture {
	return newSharedFixture(t, pickSource(t, sourcesWithoutCascadeEvents...))
}

// createParentsAndChildren creates the parents 1 to parentCount in p, and childCount children of each in t.
func (f *fixture) createParentsAndChildren(parentCount, childCount int) {
	f.t.Helper()
	f.execSQL(createParent, createChild, "CREATE TABLE numbers (n INT PRIMARY KEY)",
		"INSERT INTO p VALUES "+joinRange("(#)", 1, parentCount),
		"INSERT INTO numbers VALUES "+joinRange("(#)", 1, childCount),
		substituteNumber("INSERT INTO t SELECT id * # + n, id, 'child' FROM p, numbers ORDER BY 1", childCount))
}

func (f *fixture) countAuxiliarySpaces() int {
	f.t.Helper()
	return int(f.evalLua(`return box.space._space:pairs():filter(function(s) return s.name:startswith('ReplicationAuxiliary_') end):length()`).(int64))
}

// cascadeSchema has a mapped table for each way in which a cascade can reach one.
var cascadeSchema = []string{
	"CREATE TABLE g (id INT PRIMARY KEY)",
	"CREATE TABLE p (id INT PRIMARY KEY, g_id INT, code VARCHAR(20) NOT NULL UNIQUE, FOREIGN KEY (g_id) REFERENCES g (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE plain (id INT PRIMARY KEY, p_id INT, v INT, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE unmapped (id INT PRIMARY KEY, p_id INT, v INT, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE nulled (id INT PRIMARY KEY, p_id INT, v INT, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE SET NULL ON UPDATE CASCADE)",
	"CREATE TABLE filtered (id INT PRIMARY KEY, p_id INT, v INT, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE SET NULL ON UPDATE CASCADE)",
	"CREATE TABLE joined (id INT PRIMARY KEY, p_id INT, v INT, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE single (p_id INT PRIMARY KEY, v INT, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE texts (id INT PRIMARY KEY, code VARCHAR(30), v INT, FOREIGN KEY (code) REFERENCES p (code) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE tree (id INT PRIMARY KEY, up INT, v INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)",
	"CREATE TABLE pairs (p_id INT, id INT, v INT, PRIMARY KEY (p_id, id), FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE tags (id INT, code VARCHAR(30), PRIMARY KEY (id, code), FOREIGN KEY (code) REFERENCES p (code) ON DELETE CASCADE ON UPDATE CASCADE)",
}

const cascadeMappings = `
mappings:
- {database: @db, table: plain, space: plain, columns: [id, p_id, v]}
- {database: @db, table: unmapped, space: unmapped, columns: [id, v]}
- {database: @db, table: nulled, space: nulled, columns: [id, p_id, v]}
- {database: @db, table: filtered, space: filtered, columns: [id, v], where: p_id IS NULL}
- {database: @db, table: plain, space: flat, columns: [id, v]}
- {database: @db, table: joined, space: flat, columns: [id, v]}
- {database: @db, table: single, space: single, columns: [p_id, v]}
- {database: @db, table: p, space: profile, columns: [id, g_id]}
- {database: @db, table: single, space: profile, columns: [p_id, v]}
- {database: @db, table: texts, space: texts, columns: [id, code, v]}
- {database: @db, table: tree, space: tree, columns: [id, up, v]}
- {database: @db, table: pairs, space: pairs, columns: [p_id, id, v]}
- {database: @db, table: tags, space: tags, columns: [id, code]}`

var cascadeQueries = map[string]string{
	"plain":    "SELECT * FROM plain",
	"unmapped": "SELECT id, v FROM unmapped",
	"nulled":   "SELECT * FROM nulled",
	"filtered": "SELECT id, v FROM filtered WHERE p_id IS NULL",
	"flat":     "SELECT id, plain.v, joined.v FROM plain LEFT JOIN joined USING (id)",
	"single":   "SELECT * FROM single",
	"profile":  "SELECT id, g_id, v FROM p LEFT JOIN single ON p_id = id",
	"texts":    "SELECT * FROM texts",
	"tree":     "SELECT * FROM tree",
	"pairs":    "SELECT * FROM pairs",
	"tags":     "SELECT * FROM tags",
}

// createCascadeSchema creates 10 rows in g, 40 in p, and children of each.
func (f *fixture) createCascadeSchema() {
	f.t.Helper()
	f.execSQL(cascadeSchema...)
	f.execSQL("INSERT INTO g VALUES "+joinRange("(#)", 1, 10),
		"INSERT INTO p VALUES "+joinRange("(#, 1 + # % 10, 'straße #')", 1, 40),
		"INSERT INTO single VALUES "+joinRange("(#, #)", 1, 40),
		"INSERT INTO texts VALUES "+joinRange("(#, CONCAT('STRÁSE ', 1 + # % 40, '  '), #)", 1, 200),
		"INSERT INTO tags SELECT id, code FROM texts",
		"INSERT INTO tree VALUES "+joinRange("(#, NULLIF(# DIV 2, 0), #)", 1, 200),
		"INSERT INTO pairs VALUES "+joinRange("(1 + # % 40, #, #)", 1, 200),
		"INSERT INTO joined VALUES "+joinRange("(#, 1 + # % 37, #)", 1, 200))
	for _, table := range []string{"plain", "unmapped", "nulled", "filtered"} {
		f.execSQL("INSERT INTO " + table + " VALUES " + joinRange("(#, 1 + # % 40, #)", 1, 200))
	}
}

func (f *fixture) requireCascadeSpacesEqual() {
	f.t.Helper()
	f.waitForSync()
	for space, query := range cascadeQueries {
		f.requireEqualNow(space, query)
	}
}

func TestCascadesReadOnlyTheirChildren(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.createCascadeSchema()
		f.startAndSync(cascadeMappings)
		for _, statements := range [][]string{
			{"DELETE FROM p WHERE id = 1"},
			{"DELETE FROM g WHERE id = 3"},
			{"UPDATE p SET id = 103, code = 'other' WHERE id = 3", "UPDATE p SET id = 203, code = 'OTHER' WHERE id = 103"},
			{"UPDATE g SET id = 105 WHERE id = 5", "DELETE FROM g WHERE id = 105"},
			{"DELETE FROM tree WHERE id = 2"},
			// The parents are back before they are re-read.
			{"BEGIN", "DELETE FROM g WHERE id = 6", "INSERT INTO g VALUES (6)", "INSERT INTO p VALUES (5, 6, 'straße 5'), (15, 7, 'new')", "COMMIT"},
			{"BEGIN", "DELETE FROM p WHERE id = 7", "UPDATE filtered SET p_id = 8 WHERE id = 6", "DELETE FROM filtered WHERE id = 46", "COMMIT"},
		} {
			f.execSQL(statements...)
			f.requireCascadeSpacesEqual()
		}
		assert.ElementsMatch(t, slices.Collect(maps.Keys(cascadeQueries)), slices.Collect(maps.Keys(f.getStatus().Spaces)))
		for space := range cascadeQueries {
			f.assertScanCount(space, 1)
		}
		if source.Name == "9.6" {
			assert.Zero(t, f.countAuxiliarySpaces())
			assert.EqualValues(t, 0, f.evalLua("return #box.space.plain.index"))
		}
		f.runSubcommand(0, "verify")
		assert.NotContains(t, f.runSubcommand(0, "check"), "foreign key")
	})
}

// generateCascades returns statements on the tables of cascadeSchema. IGNORE skips those that violate a constraint.
func generateCascades(random *rand.Rand) []string {
	child := pickRandom(random, "plain", "unmapped", "nulled", "filtered", "joined")
	var statements []string
	for range 1 + random.IntN(6) {
		statement := pickRandom(random,
			"DELETE FROM g WHERE id = {g}",
			"UPDATE IGNORE g SET id = {g} WHERE id = 1 + {p} % 10",
			"INSERT IGNORE INTO g VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9), (10)",
			"DELETE FROM p WHERE id = {p}",
			"UPDATE IGNORE p SET id = {p} WHERE id = 1 + {row} % 40",
			"UPDATE IGNORE p SET g_id = {g}, code = 'Strase {row}' WHERE id = {p}",
			"INSERT IGNORE INTO p VALUES ({p}, {g}, 'straße {p}'), ({p} + 1, {g}, 'straße {row}'), ({p} + 2, {g}, 'x{row}')",
			"INSERT IGNORE INTO p SELECT 1 + (id * 4 + {p}) % 40, id, CONCAT('y', id, '-{row}') FROM g",
			"INSERT IGNORE INTO "+child+" SELECT (id * 5 + {row}) % 200, id, {p} FROM p",
			"UPDATE IGNORE "+child+" SET p_id = {p} WHERE id = {row}",
			"UPDATE "+child+" SET v = v + 1 WHERE id BETWEEN {row} AND {row} + 9",
			"DELETE FROM "+child+" WHERE id = {row}",
			"INSERT IGNORE INTO single SELECT id, {row} FROM p",
			"INSERT IGNORE INTO pairs SELECT id, {g}, {row} FROM p",
			"INSERT IGNORE INTO texts SELECT (id * 5 + {row}) % 200, CONCAT(UPPER(code), ' '), {p} FROM p",
			"INSERT IGNORE INTO tags SELECT {g}, UPPER(code) FROM p",
			"DELETE FROM tree WHERE id = 4 + {p}",
			"INSERT IGNORE INTO tree VALUES "+joinRange("(#, # DIV 2, {row})", 2, 100),
		)
		statements = append(statements, strings.NewReplacer(
			"{g}", fmt.Sprint(1+random.IntN(10)), "{p}", fmt.Sprint(1+random.IntN(40)), "{row}", fmt.Sprint(1+random.IntN(200)),
		).Replace(statement))
	}
	return slices.Concat([]string{"BEGIN"}, statements, []string{"COMMIT"})
}

func TestRandomCascadesWithRestarts(t *testing.T) {
	for name, setUp := range map[string]func(*fixture){
		"full images":    func(*fixture) {},
		"minimal images": func(f *fixture) { f.execSQL("SET binlog_row_image = MINIMAL") },
		// All of the daemon's spaces take the engine of an existing one.
		"vinyl": func(f *fixture) {
			f.evalLua("box.schema.space.create('plain', {engine = 'vinyl'}):create_index('primary', {parts = {1, 'integer'}})")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCascadeFixture(t)
			f.createCascadeSchema()
			setUp(f)
			f.startWithConfig(cascadeMappings)
			random := rand.New(rand.NewPCG(3, uint64(len(name))))
			for round := range 10 {
				f.runRandomCascades(random, 25)
				if round%4 == 2 {
					f.daemon.Kill()
					f.startDaemon()
				}
				f.requireCascadeSpacesEqual()
			}
		})
	}
}

func (f *fixture) runRandomCascades(random *rand.Rand, transactionCount int) {
	f.t.Helper()
	for range transactionCount {
		for _, statement := range generateCascades(random) {
			if err := f.conn.Exec(statement); err != nil {
				// IGNORE does not cover a conflict in a child table.
				require.ErrorContains(f.t, err, "would lead to a duplicate entry")
			}
		}
	}
}

func TestCascadesReachWildcardMappings(t *testing.T) {
	f := newCascadeFixture(t)
	f.execSQL(createParent, "INSERT INTO p VALUES (10), (20), (30), (40)")
	for n := 1; n <= 2; n++ {
		f.execSQL(strings.Replace(createChild, " t ", substituteNumber(" t_# ", n), 1), buildInsert(substituteNumber("t_#", n), 2*n-1, 2*n))
	}
	f.startAndSync(`
mappings:
- {database: @db, table: 't_*', space: merged, columns: [id, b]}
- {database: @db, table: 't_*', space: named, columns: [{name: $table, key: true}, id, b]}`)
	f.execSQL("DELETE FROM p WHERE id IN (10, 40)")
	f.requireEqual("merged", buildUnion("SELECT id, b FROM #", "t_1", "t_2"))
	f.requireEqualNow("named", buildUnion("SELECT '#', id, b FROM #", "t_1", "t_2"))
	f.assertScanCount("merged", 1)
	f.assertScanCount("named", 1)
}

func TestCascadesDuringInitialLoad(t *testing.T) {
	for name, test := range map[string][2]string{"index": {mappingT, selectT}, "auxiliary space": {mappingWithoutA, selectWithoutA}} {
		t.Run(name, func(t *testing.T) {
			f := newCascadeFixture(t)
			f.createParentsAndChildren(400, 50)
			deleteChildless := func(*rand.Rand) []string {
				return []string{"INSERT INTO p VALUES " + joinRange("(#)", 1001, 1300), "DELETE FROM p WHERE id > 1000"}
			}
			f.runUnderLoad(deleteChildless, func() {
				f.startWithConfig(buildThrottleConfig(8000) + test[0])
				f.waitUntil("the space to be loaded", func() bool {
					status := f.getStatus().Spaces["t"]
					// The next chunk has this parent's children.
					f.execSQL(substituteNumber("DELETE FROM p WHERE id = #", status.Scanned/50+20))
					return status.State == "ready"
				})
				f.requireEqual("t", test[1])
				for range 20 {
					require.Equal(t, "ready", f.getStatus().Spaces["t"].State)
					time.Sleep(10 * time.Millisecond)
				}
			})
			f.assertScanCount("t", 1)
		})
	}
}

func TestSelfReferencingTableLoadsUnderDeletions(t *testing.T) {
	f := newCascadeFixture(t)
	f.execSQL("CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(40), FOREIGN KEY (a) REFERENCES t (id) ON DELETE CASCADE)",
		"INSERT INTO t VALUES "+joinRange("(#, NULLIF(# DIV 2, 0), 'node')", 1, 4000))
	deleteSubtree := func(random *rand.Rand) []string {
		time.Sleep(30 * time.Millisecond)
		return []string{substituteNumber("DELETE FROM t WHERE id = #", 500+random.IntN(3500))}
	}
	f.runUnderLoad(deleteSubtree, func() {
		f.startWithConfig(buildThrottleConfig(8000) + mappingT)
		f.waitUntil("the space to be ready", func() bool { return f.getStatus().Spaces["t"].State == "ready" })
	})
	f.requireEqual("t", selectT)
}

func TestLargeCascadeIsBounded(t *testing.T) { testLargeCascade(t, 80) }

// testLargeCascade deletes 1,000 parents that have childCount children each.
func testLargeCascade(t *testing.T, childCount int) {
	f := newSharedFixture(t, pickSource(t, fastStartingSources...))
	f.resetTarget(testbed.TarantoolOptions{Memory: 96 << 20})
	f.createParentsAndChildren(1000, childCount)
	f.startAndSync(mappingT)
	f.evalLua(`
		local filler = box.schema.space.create('filler')
		filler:create_index('primary')
		while box.slab.info().arena_used < 0.7 * box.cfg.memtx_memory do
			filler:insert({filler:len(), ('x'):rep(2000)})
		end`)
	// The fiber runs between any two batches. The CPU time is only logged.
	f.evalLua(`
		local clock, fiber = require('clock'), require('fiber')
		rawset(_G, 'peak', {record_count = 0, deleted_count = 0, cpu_seconds = 0})
		fiber.create(function()
			while true do
				local started_at, length = clock.thread(), box.space.t:len()
				fiber.sleep(0.001)
				peak.deleted_count = math.max(peak.deleted_count, length - box.space.t:len())
				peak.cpu_seconds = math.max(peak.cpu_seconds, clock.thread() - started_at)
				peak.record_count = math.max(peak.record_count, box.space.ReplicationState:len())
			end
		end)`)
	f.execSQL("DELETE FROM p")
	end := f.getBinlogPosition()
	f.waitForStream()
	assert.Equal(t, "refreshing", f.getStatus().Spaces["t"].State)
	f.waitUntil("replicatord.wait to return true", func() bool {
		return f.evalLua("local file, position = ... return replicatord.wait({file = file, position = position}, 1)", end.File, end.Offset) == true
	})
	assert.EqualValues(t, 0, f.evalLua("return box.space.t:len()"))
	t.Log("peak:", f.evalLua("return peak"))
	assert.Equal(t, true, f.evalLua("return peak.record_count < 5000 and peak.deleted_count < 5000"))
	f.assertScanCount("t", 1)
}

func TestWaitCoversCascadeThroughAncestors(t *testing.T) {
	f := newCascadeFixture(t)
	f.createCascadeSchema()
	f.startAndSync(cascadeMappings)
	for id := 1; id <= 10; id++ {
		f.execSQL(substituteNumber("DELETE FROM g WHERE id = #", id))
		end := f.getBinlogPosition()
		length := f.evalLua(`local file, position = ...
			assert(replicatord.wait({file = file, position = position, spaces = {'unmapped'}}, 10))
			return box.space.unmapped:len()`, end.File, end.Offset)
		assert.EqualValues(t, 200-20*id, length)
	}
}

func TestCascadeRepairsItsIndexAndAuxiliarySpace(t *testing.T) {
	f := newCascadeFixture(t)
	f.createParentsAndChildren(10, 5)
	f.startAndSync(mappingT + "\n- {database: @db, table: t, space: u, columns: [id, b]}")
	f.evalLua(`local id = box.space.t.index[1].id
		box.space.t.index[1]:drop()
		box.space.t:create_index('other', {id = id, parts = {1, 'integer'}})`)
	f.execSQL("DELETE FROM p WHERE id = 7")
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)

	for i, method := range []string{"truncate", "drop"} {
		f.evalLua(`local method = ...
			local space = box.space[box.space._space.index.name:select('ReplicationAuxiliary_', {iterator = 'GE', limit = 1})[1].id]
			space[method](space)`, method)
		f.execSQL(substituteNumber("DELETE FROM p WHERE id = #", i+1))
		f.waitUntilEqual("u", selectWithoutA)
	}
}

func TestCascadeIndexAcceptsForeignTuples(t *testing.T) {
	f := newCascadeFixture(t)
	f.createParentsAndChildren(10, 5)
	f.evalLua("box.schema.space.create('t'):create_index('primary', {type = 'hash', parts = {1, 'integer'}}) box.space.t:insert({6, 'text'})")
	f.startAndSync(mappingT)
	f.execSQL("DELETE FROM p WHERE id = 7")
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}

func TestForeignKeyAddedAndDropped(t *testing.T) {
	f := newCascadeFixture(t)
	f.execSQL(createParent, "INSERT INTO p VALUES (10), (20), (30)")
	f.createTable("t", 3)
	f.startAndSync(mappingWithoutA)
	f.execSQL("ALTER TABLE t ADD CONSTRAINT parent FOREIGN KEY (a) REFERENCES p (id) ON DELETE CASCADE", "DELETE FROM p WHERE id = 10")
	f.requireEqual("t", selectWithoutA)
	f.waitUntil("the auxiliary space to be loaded", func() bool {
		return f.evalLua(`local spaces = box.space.ReplicationState:select({0, 'space'}) return #spaces == 2 and not spaces[2][5].outdated`) == true
	})
	f.waitForSync()

	scanCount := f.getStatus().Spaces["t"].Scans
	f.execSQL("DELETE FROM p WHERE id = 20")
	f.requireEqual("t", selectWithoutA)
	f.assertScanCount("t", scanCount)

	f.execSQL("ALTER TABLE t DROP FOREIGN KEY parent")
	f.waitUntil("the auxiliary space to be dropped", func() bool { return f.countAuxiliarySpaces() == 0 })
	f.requireEqual("t", selectWithoutA)
}

func TestCascadeReplicatedFromOlderSource(t *testing.T) {
	primary := newIsolatedFixture(t, pickSource(t, "8.4"), testbed.MySQLOptions{GTID: true})
	replica := testbed.NewMySQL(t, pickSource(t, "9.6"), testbed.MySQLOptions{GTID: true})
	primary.requireNoError(replica.StartReplicationFrom(primary.mysql))
	primary.daemon = testbed.NewDaemon(t, replica, primary.tarantool, "")
	primary.createParentsAndChildren(10, 5)
	primary.requireNoError(replica.WaitForCatchUp(primary.mysql))
	primary.startAndSync(mappingT)
	for id := 1; id <= 3; id++ {
		primary.execSQL(substituteNumber("DELETE FROM p WHERE id = #", id))
		primary.requireNoError(replica.WaitForCatchUp(primary.mysql))
		primary.requireEqual("t", selectT)
	}
	// Only the first cascade came before the index.
	primary.assertScanCount("t", 2)
}
