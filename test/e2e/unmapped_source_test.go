package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	sharedJoinedMappingU = "\n- {database: @db, table: u, space: t, columns: [" + sourceKeyColumn + ", id, extra]}"
	sharedJoinedSelect   = "SELECT $source, id, t.a, t.b, u.extra FROM t LEFT JOIN u USING (id)"
)

func TestSharedSpaceIsStaleUntilAnUnmappedSourceIsDropped(t *testing.T) {
	shards := newShards(t)[:2]
	shards.createTables(1500)
	shards.execSQL("CREATE TABLE u"+columnsOfT, buildInsert("u", 1499, 1502))
	first := shards[0]
	second := shards[1]
	formatOwnMapping := func(s *shard) string {
		return s.formatConfig(strings.Replace(mappingT, "space: t", "space: own_"+s.name, 1))
	}
	formatBothMappings := func(s *shard) string {
		return formatOwnMapping(s) + strings.TrimPrefix(sharedMappingT, "\nmappings:") + sharedJoinedMappingU
	}
	for _, s := range shards {
		s.restrictAccount(formatBothMappings(s))
		s.startDaemon()
	}
	shards.waitForSync()
	conn := first.connectWithoutGrants(first.tarantool)
	unmapSpace := func(s *shard) {
		t.Helper()
		s.reloadConfig(formatOwnMapping(s))
		s.waitForReadability(conn, "[false the space is stale]", "t")
		s.waitForSync()
	}

	unmapSpace(second)
	assert.Contains(t, first.getStatus().Spaces["t"].Reason, "b: its daemon no longer maps the space")
	second.execSQL("DELETE FROM t WHERE id = 1")
	second.reloadConfig(formatBothMappings(second))
	first.waitForReadability(conn, "[true]", "t")
	shards.requireEqual("t", sharedJoinedSelect)

	unmapSpace(second)
	assertContainsAll(t, second.runSubcommand(0, "check"), "this source's part of t (1,499 tuples)", "ReplicationWaiting_")
	second.runSubcommand(0, "drop", "--yes", "t")
	first.waitForReadability(conn, "[true]", "t")
	shards[:1].requireEqual("t", sharedJoinedSelect)
	shards[:1].assertScanCounts("t", 1)
	assert.Regexp(t, `^ReplicationWaiting_\d+_0$`, first.evalLua(listAuxiliaryLua))
	assert.NotContains(t, second.runSubcommand(0, "check"), "no longer mapped")

	unmapSpace(first)
	first.runSubcommand(0, "drop", "--yes", "t")
	assert.Nil(t, first.evalLua("return box.space.t or replicatord.status().spaces.t"))
	assert.Empty(t, first.evalLua(listAuxiliaryLua))
}

// A daemon stores the `space` record only after it has prepared all its spaces.
func TestSharedSpaceIsLoadingWhileASourcePreparesIt(t *testing.T) {
	shards := newShards(t)[:2]
	shards.createTables(3)
	shards.startTogether(sharedMappingT)
	shards[1].stopDaemon()
	shards[0].evalLua("box.space.ReplicationState:delete({1, 'space', box.space.t.id, ''})")
	assert.Equal(t, []any{false, "the space is loading"}, shards[0].tarantool.MustEval(t, "return replicatord.is_readable('t')"))
}

func TestRemovingAShardLeavesNoAuxiliarySpace(t *testing.T) {
	const query = "SELECT $source, t.id, u.b FROM @db.t LEFT JOIN @db.u ON u.id = t.a"
	shards := newShards(t)[:2]
	shards.createTables(5)
	shards.execSQL("CREATE TABLE u"+columnsOfT, buildInsert("u", 1, 30))
	config := sharedMappingT + sharedJoinedMappingU + "\nspaces: {cards: {query: '" + query + "'}}"
	shards[:1].startTogether(config)
	expectedNames := shards[0].evalLua(listAuxiliaryLua)
	shards[1:].startTogether(config)
	require.NotEqual(t, expectedNames, shards[0].evalLua(listAuxiliaryLua))
	shards[1].stopDaemon()

	manual, err := os.ReadFile("../../docs/sharded-sources.md")
	require.NoError(t, err)
	functions := strings.Join(regexp.MustCompile(`(?s)function delete_.*?\nend\n`).FindAllString(string(manual), -1), "")
	shards[0].evalLua(functions + "delete_source(box.space.t, 'b') delete_source(box.space.cards, 'b') delete_daemon(1)")
	assert.Equal(t, expectedNames, shards[0].evalLua(listAuxiliaryLua))
	shards[:1].requireEqual("t", sharedJoinedSelect)
	shards[:1].requireEqual("cards", query)
	shards[0].waitForReadability(shards[0].connectWithoutGrants(shards[0].tarantool), "[true]", "cards")
}
