package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWriterRoleRebuildsAndDropsSpaces(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 20)
	f.createTable("u", 30)
	buildConfig := func(columns string) string {
		return buildMappingT("[id, "+columns+"]") + "\n- {database: @db, table: u, space: t, columns: [id, extra]}" +
			"\n- {database: @db, table: u, space: existing, columns: [id, " + columns + "]}" +
			formatQueryConfig("derived", "SELECT id, "+columns+", (SELECT COUNT(*) FROM @db.u WHERE u.a = t.id) AS n FROM @db.t")
	}
	f.evalLua("box.schema.space.create('existing'):create_index('primary') box.schema.user.create('app')")
	f.restrictAccount(buildConfig("a, b"))
	f.evalLua("for _, name in ipairs({'t', 'existing'}) do box.schema.user.grant('app', 'read', 'space', name) end")
	f.startDaemon()
	f.waitForSync()

	f.writeConfig(buildConfig("b, a"))
	f.evalLua("box.schema.user.revoke('replicatord_owner', 'drop', 'space', 'existing')")
	statement := grantPattern.FindString(f.runSubcommand(1, "rebuild", "--yes", "t", "existing", "derived"))
	require.Contains(t, statement, "'drop', 'space', 'existing'")
	f.evalLua(statement)
	f.runSubcommand(0, "rebuild", "--yes", "t", "existing", "derived")
	f.execSQL("UPDATE u SET a = 3")
	f.requireEqual("t", "SELECT id, t.b, t.a, u.extra FROM t LEFT JOIN u USING (id)")
	f.requireEqual("existing", "SELECT id, b, a FROM u")
	f.requireEqual("derived", "SELECT id, b, a, (SELECT COUNT(*) FROM u WHERE u.a = t.id) FROM t")
	assert.EqualValues(t, 50, f.evalLua("return box.session.su('app', function() return #box.space.t:select() + #box.space.existing:select() end)"))

	f.reloadConfig(formatQueryConfig("derived", "SELECT id, b, a, (SELECT COUNT(*) FROM @db.u WHERE u.a = t.id) AS n FROM @db.t"))
	f.waitForSync()
	f.runSubcommand(0, "drop", "--yes", "t")
	f.runSubcommand(0, "drop", "--yes", "existing")
	assert.Nil(t, f.evalLua("return box.space.t or box.space.existing"))
	f.requireNoRebuildRemains()
}
