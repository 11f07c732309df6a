package e2e

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/configs/demo"
	"github.com/replicatord/replicatord/test/testbed"
)

const (
	joinedMappingU = "\n- {database: @db, table: u, space: t, columns: [id, {name: a, as: ua}, {name: b, as: ub}]}"
	selectJoined   = "SELECT id, t.a, t.b, u.a, u.b FROM t LEFT JOIN u USING (id)"
)

func TestFlattenedRowsArriveInAnyOrder(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.createTable("u", 0)
	f.execSQL(buildInsert("u", 3, 5))
	f.startWithConfig(mappingT + joinedMappingU)
	for _, step := range []string{
		"UPDATE t SET a = 1 WHERE id = 3", "UPDATE u SET a = 2 WHERE id = 3",
		buildInsert("t", 4, 4), buildInsert("u", 1, 1),
		"UPDATE u SET b = 'changed while unmatched' WHERE id = 5", buildInsert("t", 5, 5),
		"DELETE FROM t WHERE id = 3", buildInsert("t", 3, 3),
		"DELETE FROM u WHERE id = 4",
		"UPDATE t SET id = 9 WHERE id = 1", "UPDATE u SET id = 9 WHERE id = 5", buildInsert("t", 1, 1),
	} {
		f.requireEqual("t", selectJoined)
		f.execSQL(step)
	}
	f.requireEqual("t", selectJoined)
	f.assertScanCount("t", 1)
}

func TestTruncateOfOneFlattenedTableKeepsTheOthersRows(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 50)
	f.createTable("u", 60)
	f.startAndSync(mappingT + joinedMappingU)
	f.execSQL("TRUNCATE t", buildInsert("t", 45, 55))
	f.requireEqual("t", selectJoined)
	f.execSQL("TRUNCATE u", buildInsert("u", 50, 51), buildInsert("t", 56, 60))
	f.requireEqual("t", selectJoined)
}

func TestJoinedTableCanBeAddedAndMappedToOtherSpaces(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 50)
	f.createTable("u", 60)
	f.startAndSync(mappingT + extraMappingU)
	f.stopDaemon()
	f.startWithConfig(mappingT + joinedMappingU + extraMappingU + "\n- {database: @db, table: u, space: ids, columns: [id]}")
	f.execSQL("DELETE FROM u WHERE id = 1", buildInsert("t", 55, 65))
	f.requireEqual("t", selectJoined)
	f.requireEqualNow("u", selectU)
	f.requireEqualNow("ids", "SELECT id FROM u")
	f.assertScanCount("u", 1)
}

func TestTextKeysAreEqualWhenTheirBytesAre(t *testing.T) {
	f := newFixture(t)
	f.execSQL("CREATE TABLE k (name VARCHAR(9), n INT, v INT, PRIMARY KEY (n, name))", "INSERT INTO k VALUES ('bob', 1, 1), ('eva', 1, 2), ('', 2, 3)")
	f.startAndSync("mappings: [{database: @db, table: k, space: k, columns: [v, name, n]}]")
	f.execSQL("UPDATE k SET name = 'Bob ' WHERE v = 1", "UPDATE k SET n = 5 WHERE v = 3")
	f.requireEqual("k", "SELECT v, name, n FROM k")
	f.execWithoutBinlog("UPDATE k SET name = 'ÉVA' WHERE v = 2")
	f.runSubcommand(0, "resync")
	f.requireEqualNow("k", "SELECT v, name, n FROM k")
}

func TestDemoSpaceSurvivesKillsOfAllThreeProcesses(t *testing.T) {
	forEachSource(t, nil, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{GTID: source.Name == "5.7" || source.Name == "8.4"})
		f.execSQL(testbed.SplitStatements(demo.Schema)...)
		f.execSQL("USE " + f.database)
		random := rand.New(rand.NewPCG(uint64(len(source.Version)), 7))
		writeTransactions := func() {
			f.execSQL("SET foreign_key_checks = 0")
			for range 40 {
				f.execSQL("BEGIN")
				for range 1 + random.IntN(5) {
					f.execSQL(substituteNumber(pickRandom(random,
						"REPLACE INTO dating.users (id, login) VALUES (#, 'user#')",
						"DELETE FROM dating.users WHERE id = #",
						"UPDATE IGNORE dating.users SET id = id + 1, login = UUID_SHORT() WHERE id = #",
						"REPLACE INTO dating.profiles (user_id, headline) VALUES (#, RAND())",
						"UPDATE IGNORE dating.profiles SET user_id = user_id + 1 WHERE user_id = #",
						"REPLACE INTO dating.locations (user_id, city) VALUES (#, 'Orléans')",
						"DELETE FROM dating.locations WHERE user_id = #",
						"REPLACE INTO dating.preferences (user_id, age_from) VALUES (#, #)",
						"REPLACE INTO dating.presence (user_id, online) VALUES (#, 1)",
						"INSERT INTO dating.counters (user_id) VALUES (#) ON DUPLICATE KEY UPDATE likes_received = likes_received + 1",
						"REPLACE INTO dating.subscriptions (user_id) VALUES (#)",
					), 1+random.IntN(25)))
				}
				f.execSQL("COMMIT")
			}
		}
		writeTransactions()
		f.startWithConfig(demo.GetMappings())
		writeTransactions()
		f.daemon.Kill()
		f.startDaemon()
		writeTransactions()
		f.waitForSync()
		writeTransactions()
		f.tarantool.Kill()
		writeTransactions()
		f.requireNoError(f.tarantool.Start())
		f.mysql.Kill()
		f.requireNoError(f.mysql.Start())
		f.useSource(f.mysql)
		writeTransactions()
		f.requireEqual("users", demo.Select)
		assert.NotEmpty(t, f.selectTargetRows("users"))
	})
}
