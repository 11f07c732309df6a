package e2e

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The tables have the same key, so one input has the rows of both.
const innerJoinQuery = "SELECT t.id, t.a, u.b FROM @db.t JOIN @db.u ON u.id = t.id"

func TestDeletionGuardCountsTheRowsOfAnInnerJoin(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 1000)
	f.createTable("u", 50)
	f.startAndSync(formatQueryConfig("joined", innerJoinQuery))
	f.execWithoutBinlog("DELETE FROM u WHERE id BETWEEN 2 AND 21")
	assert.Contains(t, f.runSubcommand(1, "resync"), "would delete 20 of its 50 tuples")
	f.runSubcommand(0, "resync", "--force")

	f.reloadConfig(frequentVerification + formatQueryConfig("joined", innerJoinQuery))
	f.execWithoutBinlog("DELETE FROM u WHERE id BETWEEN 22 AND 41")
	f.waitUntilStale("joined", "would delete 20 of its 30 tuples", "resync --force")
	assert.Equal(t, 30, f.getStatus().Spaces["joined"].Tuples)
	f.runSubcommand(0, "resync", "--force")
	f.requireQueryEqual("joined", innerJoinQuery)
}

func TestVerificationOfAnInnerJoinReportsOnlyUnloggedDeletions(t *testing.T) {
	const rowCount = 100
	f := newFixture(t)
	f.createTable("t", rowCount)
	f.createTable("u", rowCount)
	f.execSQL(buildInsert("t", 201, 201), buildInsert("t", 300, 300), buildInsert("u", 201, 202), buildInsert("u", 300, 300))
	f.startAndSync(frequentVerification + formatQueryConfig("joined", innerJoinQuery))
	f.runUnderLoad(func(random *rand.Rand) []string {
		statement := pickRandom(random, "DELETE FROM t WHERE id = #", "DELETE FROM u WHERE id = #",
			"REPLACE INTO t (id) VALUES (#)", "REPLACE INTO u (id) VALUES (#)")
		return []string{substituteNumber(statement, 2+random.IntN(rowCount))}
	}, func() { f.waitForVerification("joined") })

	// The table t has no row 202.
	f.execWithoutBinlog("DELETE FROM u WHERE id IN (201, 202)")
	f.requireRepairs("joined", "id=201: not in the source", "id=202: not in the source")
	f.execSQL(buildInsert("t", 202, 202))
	f.requireQueryEqual("joined", innerJoinQuery)
}
