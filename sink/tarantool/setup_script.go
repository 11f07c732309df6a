package tarantool

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// setupScriptTemplate takes the code of lua/setup.lua, and its three arguments. It is one block, so that a console keeps its locals.
const setupScriptTemplate = `-- Prepares Tarantool for a replicatord whose account has only the role replicatord_writer.
-- Run it as admin on the leader, with dofile, and again after each upgrade of replicatord.
-- It holds no password, and a second run changes nothing.
-- It revokes execute on the function LUA from the role public, which affects other users; see docs/privileges.md.
do
local settings = %[2]s

local function set_up(...)
%[1]s
end

-- The rest is the applier, which depends only on the version of replicatord.
return set_up(settings, %[3]s, %[4]s)
end
`

// applierTemplate takes the code of lua/install.lua, and its four arguments. Only the inner function has globals.
const applierTemplate = `(function()
local modules = nil
return function(...)
modules = modules or (function(...)
%s
end)(%s, %s, {
%s}, %s)
return modules.stored_applier.call_entry_point(...)
end
end)()
`

// Setup is what the script of `replicatord ddl` prepares.
type Setup struct {
	Config  Config
	Request sink.LeaseRequest
	Spaces  []SetupSpace
	// Calls are the *_call functions.
	Calls []string
}

// SetupSpace has the arguments of EnsureSpace.
type SetupSpace struct {
	Space   *mapping.Space
	Fields  []mapping.Field
	Indexes []mapping.Index
}

// setupSettings is `settings` in lua/setup.lua.
type setupSettings struct {
	Users   []string          `msgpack:"users"`
	Calls   []string          `msgpack:"calls"`
	Request setupRequest      `msgpack:"request"`
	Spaces  []spaceDefinition `msgpack:"spaces"`
}

// setupRequest has the fields of leaseRequest that name and create spaces.
type setupRequest struct {
	Slot       uint64   `msgpack:"slot"`
	Log        any      `msgpack:"log"`
	Engine     string   `msgpack:"engine"`
	References []any    `msgpack:"references"`
	Reserved   []uint32 `msgpack:"reserved"`
	SourceName string   `msgpack:"source_name,omitempty"`
}

// FormatScript returns the Lua with which an administrator creates the spaces, the functions and the role.
func (s *Setup) FormatScript() (string, error) {
	settings := setupSettings{
		Users: s.listUsers(),
		Calls: copyAsArray(s.Calls),
		Request: setupRequest{
			Slot:       s.Config.PositionKey,
			Log:        parseReference(s.Config.PositionSpace),
			Engine:     s.Request.Engine,
			References: parseReferences(s.Request.Spaces),
			Reserved:   copyAsArray(s.Request.Reserved),
			SourceName: s.Config.SourceName,
		},
		Spaces: []spaceDefinition{},
	}
	for _, space := range s.Spaces {
		definition, err := defineSpace(space.Space, space.Fields, space.Indexes, settings.Request.Reserved)
		if err != nil {
			return "", err
		}
		settings.Spaces = append(settings.Spaces, definition)
	}
	literal, err := formatLuaLiteral(settings)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(setupScriptTemplate, readLuaFile("setup"), literal, sink.QuoteLua(storedApplier), quoteLongString(formatApplier())), nil
}

// listUsers returns the accounts that get the role. Anyone can connect as guest.
func (s *Setup) listUsers() []string {
	users := []string{}
	for _, endpoint := range s.Config.Endpoints {
		if !slices.Contains([]string{"", "guest", "admin"}, endpoint.User) && !slices.Contains(users, endpoint.User) {
			users = append(users, endpoint.User)
		}
	}
	return users
}

// formatApplier returns the body of the stored applier.
func formatApplier() string {
	var sources strings.Builder
	for _, name := range luaModules {
		fmt.Fprintf(&sources, "%s = %s,\n", name, quoteLongString(luaSources[name]))
	}
	// A list of strings is always encodable.
	moduleNames, _ := formatLuaLiteral(luaModules)
	entryPoints, _ := formatLuaLiteral(listEntryPoints())
	return fmt.Sprintf(applierTemplate, readLuaFile("install"), sink.QuoteLua(luaGlobal), moduleNames, sources.String(), entryPoints)
}
