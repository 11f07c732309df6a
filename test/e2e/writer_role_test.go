package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tarantool/go-tarantool/v3"

	"github.com/replicatord/replicatord/test/testbed"
)

const revokeUniverseLua = "box.schema.user.revoke(..., 'read,write,execute,create,alter,drop', 'universe', nil, {if_exists = true})"

var (
	applierNamePattern = regexp.MustCompile(`replicatord\.applier\.\w+`)
	grantPattern       = regexp.MustCompile(`box\.schema\.user\.grant\('replicatord_owner'[^)]*\)`)
)

func (f *fixture) generateSetupScript() string {
	f.t.Helper()
	result := f.daemon.MustRunSubcommand(f.t, "ddl")
	require.Zero(f.t, result.ExitCode, result.Stderr)
	return result.Stdout
}

// restrictAccount writes config, and leaves the daemon's account only the role from `ddl`. It returns the script.
func (f *fixture) restrictAccount(config string) string {
	f.t.Helper()
	f.writeConfig(config)
	script := f.generateSetupScript()
	f.evalLua(script)
	f.evalLua(revokeUniverseLua, testbed.User)
	return script
}

func TestWriterRoleRunsTheDaemonAndItsCommands(t *testing.T) {
	const query = "SELECT t.id, t.b, u.a AS other, (SELECT COUNT(*) FROM @db.u c WHERE c.a = t.id) AS n FROM @db.t LEFT JOIN @db.u ON u.id = t.a"
	const spaces = "\nspaces:\n  t: {indexes: {b: {parts: [b], unique: true}}}\n  cards: {query: '" + query + "'}"
	const mappings = mappingT + "\n- {database: @db, table: t, space: 700, columns: [id, a]}\n- {database: @db, table: u, space: 700, columns: [id, b]}"
	f := addTargets(newFixture(t), "b")
	f.createTable("t", 20)
	f.createTable("u", 30)
	f.writeConfig(f.buildConfig(mappings + spaces))
	script := f.generateSetupScript()
	assert.NotContains(t, script, "'"+testbed.Password+"'")
	for _, target := range f.targets {
		target.MustEval(t, revokeUniverseLua, testbed.User)
		target.MustEval(t, script)
		assert.Equal(t, []any{"b"}, target.MustEval(t, "return box.space.t.index.b.name"))
	}
	requireAllEqual := func() {
		t.Helper()
		f.requireAllEqual("t", selectT)
		f.requireAllEqual("700", "SELECT t.id, t.a, u.b FROM t LEFT JOIN u USING (id)")
		f.requireAllEqual("cards", f.expandDatabase(query))
	}
	f.runSubcommand(0, "check")
	f.startDaemon()
	requireAllEqual()

	// The two spellings collide in Tarantool's collation, so the daemon rebuilds the index.
	f.execSQL("UPDATE t SET b = 'Strauß' WHERE id = 1", "UPDATE t SET b = 'Strauss' WHERE id = 2", "UPDATE u SET a = 3", "DELETE FROM t WHERE id = 5")
	requireAllEqual()
	f.execSQL("ALTER TABLE t MODIFY a BIGINT UNSIGNED", "TRUNCATE u")
	requireAllEqual()
	f.requireNoError(f.tarantool.Restart())
	f.execSQL(buildInsert("u", 1, 5))
	requireAllEqual()
	for _, subcommand := range []string{"verify", "resync", "status"} {
		f.runSubcommand(0, subcommand)
	}

	// A rebuild moves the grants of readers, and a drop revokes them.
	f.stopDaemon()
	f.evalLua("box.schema.user.create('web') for _, name in ipairs({'t', 'cards'}) do box.schema.user.grant('web', 'read', 'space', name) end")
	f.writeConfig(f.buildConfig(strings.Replace(mappings, "[id, a, b]", "[id, b, a]", 1) + extraMappingU))
	f.runSubcommand(0, "rebuild", "--yes", "t")
	f.runSubcommand(0, "drop", "--yes", "cards")
	assert.Equal(t, []any{int64(19), nil}, f.tarantool.MustEval(t, "return box.session.su('web', box.space.t.count, box.space.t), box.space.cards"))
	f.startDaemon()
	f.requireAllEqual("t", "SELECT id, b, a FROM t")
	f.requireAllEqual("u", selectU)
}

func TestSetupScriptIsIdempotentAndKeepsNamesAsText(t *testing.T) {
	const name = `a'b"]]]=]\ --é`
	f := newFixture(t)
	f.createTable("t", 3)
	f.execSQL("ALTER TABLE t CHANGE b `" + name + "` TEXT")
	quoted := "'" + strings.ReplaceAll(name, "'", "''") + "'"
	script := f.restrictAccount("mappings:\n- {database: @db, table: t, space: " + quoted + ", columns: [id, " + quoted + "]}")
	assert.Equal(t, name, f.evalLua("return box.space[...]:format()[2].name", name))
	signature := f.evalLua("return box.info.signature")
	f.evalLua(script)
	assert.Equal(t, signature, f.evalLua("return box.info.signature"))
	f.startDaemon()
	f.requireEqual(name, "SELECT id, `"+name+"` FROM t")

	f.writeConfig(strings.Replace(mappingT, "a, b", "missing", 1))
	result := f.daemon.MustRunSubcommand(t, "ddl")
	assert.Equal(t, 1, result.ExitCode)
	assert.Empty(t, result.Stdout)
	assert.Contains(t, result.Stderr, `no column "missing"`)
}

func TestWriterRoleIsConfinedToItsSpaces(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	secretID := f.evalLua("local s = box.schema.space.create('secrets') s:create_index('pk') s:insert({1}) return s.id")
	applier := applierNamePattern.FindString(f.restrictAccount(mappingT))
	assert.Equal(t, []any{"execute function " + applier}, f.tarantool.MustEval(t, `local texts = {}
		for i, privilege in ipairs(box.schema.role.info('replicatord_writer')) do texts[i] = table.concat(privilege, ' ') end
		return unpack(texts)`))
	_, err := f.tarantool.Connect("replicatord_owner", "")
	require.Error(t, err)

	conn, err := f.tarantool.Connect(testbed.User, testbed.Password)
	f.requireNoError(err)
	defer conn.Close()
	callApplier := func(args ...any) tarantool.Request { return tarantool.NewCallRequest(applier).Args(args) }
	writeTuple := func(space, tupleLua string) tarantool.Request {
		results := f.tarantool.MustEval(t, "local owner = box.space._user.index.name:get('replicatord_owner')[1] "+
			"return box.space[...].id, require('msgpack').encode("+tupleLua+")", space)
		return callApplier("read.repair_tuples", results[0], []string{""}, results[1:])
	}
	for description, testCase := range map[string]struct {
		request  tarantool.Request
		expected string
	}{
		"eval":                {tarantool.NewEvalRequest("return 1"), "denied"},
		"LUA":                 {tarantool.NewCallRequest("LUA").Args([]any{"return 1"}), "denied"},
		"internal function":   {callApplier("collated.ensure_key_function", "function() end"), "no such entry point"},
		"read of a space":     {callApplier("read.read_page", 0, secretID, "", 1), "denied"},
		"write to a space":    {writeTuple("secrets", "{2}"), "denied"},
		"write to _user":      {writeTuple("_user", "box.space._user:get(1)"), "denied"},
		"write to _func":      {writeTuple("_func", "box.space._func:get(1)"), "denied"},
		"grant as admin":      {writeTuple("_priv", "{1, owner, 'universe', 0, 7}"), "denied"},
		"grant as the owner":  {writeTuple("_priv", "{owner, owner, 'space', box.space.secrets.id, 1}"), "denied"},
		"index on a space":    {writeTuple("_index", "box.space._index:get({box.space.secrets.id, 0})"), "denied"},
		"change of ownership": {writeTuple("_space", "box.space._space:get(box.space.secrets.id):update({{'=', 2, owner}})"), "denied"},
	} {
		_, err := conn.Do(testCase.request).Get()
		assert.ErrorContains(t, err, testCase.expected, description)
	}
}

func TestWriterRolePrintsTheStatementThatItLacks(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.createTable("u", 3)
	f.evalLua(`box.schema.space.create('copies'):create_index('pk')
		function store(row) box.space.copies:replace({row[0]}) end`)
	f.restrictAccount(callMappingT)
	f.startDaemon()
	f.waitUntilHalted("Write access to space 'copies'")
	f.evalLua(grantPattern.FindString(f.runSubcommand(1, "status")))
	f.waitForSync()
	assert.EqualValues(t, 3, f.evalLua("return box.space.copies:len()"))
	f.stopDaemon()

	f.evalLua("box.schema.space.create('u'):create_index('pk', {parts = {1, 'integer'}})")
	f.writeConfig(callMappingT + extraMappingU)
	assertContainsAll(t, f.runSubcommand(1, "check"), "replicatord ddl", "box.schema.user.grant('replicatord_owner', 'read', 'space', 'u')")
	f.evalLua(f.generateSetupScript())
	f.startDaemon()
	f.requireEqual("u", selectU)
}

func TestUpgradeNeedsANewApplier(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.writeConfig(mappingT)
	script := f.generateSetupScript()
	f.evalLua(revokeUniverseLua, testbed.User)
	for _, version := range []string{"first", "second"} {
		f.evalLua(applierNamePattern.ReplaceAllString(script, "replicatord.applier."+version))
	}
	for _, subcommand := range []string{"check", "status"} {
		assert.Contains(t, f.runSubcommand(1, subcommand), "replicatord ddl")
	}
	f.evalLua(script)
	f.startDaemon()
	f.requireEqual("t", selectT)
	assert.Equal(t, []any{false, true}, f.tarantool.MustEval(t,
		"return box.func['replicatord.applier.first'] ~= nil, box.func['replicatord.applier.second'] ~= nil"))
}

func TestRunningDaemonMovesFromUniverseToTheRole(t *testing.T) {
	const config = mappingT + "\n- {database: @db, table: u, space: t, columns: [id, extra]}"
	const query = "SELECT t.id, t.a, t.b, u.extra FROM t LEFT JOIN u USING (id)"
	f := newFixture(t)
	f.createTable("t", 3)
	f.createTable("u", 5)
	f.startAndSync(config)
	f.restrictAccount(config)
	f.execSQL(buildInsert("t", 4, 6))
	f.requireEqual("t", query)
	f.assertScanCount("t", 1)

	// A rebuild drops the spaces that the daemon created with the grants on universe.
	f.stopDaemon()
	f.writeConfig(mappingT)
	f.runSubcommand(0, "rebuild", "--yes", "t")
	f.requireEqualNow("t", selectT)
}

func TestPasswordsRotateWithNoRestart(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.createRestrictedAccount()
	f.execSQL("GRANT SELECT ON @db.t TO @db")
	path := filepath.Join(t.TempDir(), "password")
	setPasswords := func(password string) {
		f.execSQL("ALTER USER @db IDENTIFIED BY '" + password + "'")
		f.evalLua("box.schema.user.passwd(...)", testbed.User, password)
		f.requireNoError(os.WriteFile(path, []byte(password), 0o600))
	}
	setPasswords("first")
	f.restrictAccount(mappingT)
	f.requireNoError(f.daemon.WriteConfig(f.expandDatabase(fmt.Sprintf(
		"mysql: {host: %s, port: %d, user: @db, password_file: %s}\ntarantool: {host: %q, user: %s, password_file: %[3]s}%[6]s",
		testbed.Host, f.mysql.Port, path, f.tarantool.GetAddress(), testbed.User, mappingT))))
	f.startDaemon()
	f.waitForSync()
	setPasswords("second")
	// After this, the daemon logs in to both servers again.
	f.requireNoError(f.tarantool.Restart())
	f.execSQL(buildInsert("t", 4, 4))
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}

func TestWriterRoleFeedsACluster(t *testing.T) {
	f := newClusterFixture(t)
	f.createTable("t", 40)
	f.writeConfig(f.buildConfig(mappingT))
	script := f.generateSetupScript()
	for _, storage := range f.targets {
		storage.MustEval(t, script)
		storage.MustEval(t, revokeUniverseLua, testbed.User)
	}
	f.startDaemon()
	f.requireEqual("t", selectT)
	f.moveBucket(1, "a", "b")
	f.execSQL("UPDATE t SET a = a + 1")
	f.requireEqual("t", selectT)
	for _, storage := range f.targets {
		assert.Equal(t, []any{true}, storage.MustEval(t, "return replicatord.is_readable('t')"))
	}
}

func TestWriterRoleServesSeveralSources(t *testing.T) {
	shards := newShards(t)[:2]
	shards.createTables(5)
	for _, s := range shards {
		s.restrictAccount(s.formatConfig(sharedMappingT))
	}
	// The script of the other source has created the space.
	for _, s := range slices.Backward(shards) {
		s.startDaemon()
		s.waitForSync()
	}
	shards.requireEqualNow("t", sharedSelectT)
	conn := shards[0].connectWithoutGrants(shards[0].tarantool)
	shards[0].waitForReadability(conn, "[true]", "t")
	shards[1].daemon.Kill()
	shards[0].waitForReadability(conn, "[false no daemon is running]", "t")
}
