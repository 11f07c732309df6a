package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

const listAuxiliaryLua = `local names = {}
	for _, space in box.space._space:pairs() do table.insert(names, space.name:match('^Replication%a+_.*')) end
	return table.concat(names, ' ')`

// The objects that the script creates belong to other users, who are also the grantors of their privileges.
func TestAccountWithGrantsOnUniverseWorksAfterTheSetupScript(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.createTable("u", 5)
	f.writeConfig(mappingT + "\n- {database: @db, table: u, space: t, columns: [id, extra]}")
	f.evalLua(f.generateSetupScript())
	f.tarantool.MustEval(t, `box.session.su('admin', function()
		for name, body in pairs({['replicatord.is_readable'] = 'function() return "outdated" end', ['replicatord.key.unused'] = 'function() end'}) do
			box.schema.func.drop(name, {if_exists = true})
			box.schema.func.create(name, {body = body})
			box.schema.role.grant('public', 'execute', 'function', name)
		end
	end)`)
	f.startAndSync("mappings: [{database: @db, table: t, space: t, columns: [id, a, b, extra]}]")
	f.requireEqual("t", "SELECT id, a, b, extra FROM t")
	assert.Empty(t, f.evalLua(listAuxiliaryLua))
	f.waitForReadability(f.connectWithoutGrants(f.tarantool), "[true]", "t")
}

func TestSetupScriptReturnsItsWarnings(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.writeConfig(callMappingT)
	script := f.generateSetupScript()
	f.evalLua(`box.schema.user.drop(...)
		box.schema.role.grant('public', 'execute', 'function', 'LUA', {if_not_exists = true})
		box.schema.user.create('app')
		box.schema.user.grant('app', 'execute', 'function', 'LUA')
		box.schema.space.create('ReplicationStateBackup')`, testbed.User)
	assertContainsAll(t, fmt.Sprint(f.tarantool.MustEval(t, script)),
		"function store is not defined", "user "+testbed.User+" does not exist", "revoked execute on the function LUA")
	assert.NotContains(t, fmt.Sprint(f.tarantool.MustEval(t, script)), "LUA")
	assert.EqualValues(t, 1, f.evalLua("return box.session.su('app', box.func.LUA.call, box.func.LUA, {'return 1'})"))
	assert.Equal(t, "admin", f.evalLua("return box.space._user:get(box.space._space.index.name:get('ReplicationStateBackup').owner).name"))
}
