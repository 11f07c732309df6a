-- The privileges of the applier that `replicatord ddl` stores as a function, for accounts that may not evaluate Lua.
--
-- Invariant: such an account chooses only data, and never code. Any Lua code can become admin.
-- So it calls only the entry points, and they run as a user who may write neither _func nor _user, and who is
-- confined to the daemon's spaces. Only creating a space or a function from a template runs as admin.
-- Test: TestWriterRoleIsConfinedToItsSpaces.
local modules = ...
local elevation = modules.elevation
local schema_guard = modules.schema_guard

local OWNER = 'replicatord_owner'

local stored_applier = {IS_ACTIVE = modules.entry_points ~= nil}

if stored_applier.IS_ACTIVE then
    schema_guard.confine_user(OWNER)
end

local function_by_entry_point = nil

---@return table<string, function> by MODULE.FUNCTION
local function resolve_entry_points()
    local resolved = {}
    for _, entry_point in ipairs(modules.entry_points) do
        local module_name, function_name = entry_point:match('^(.+)%.(.+)$')
        resolved[entry_point] = modules[module_name][function_name]
    end
    return resolved
end

---@param entry_point string
---@return any ...
function stored_applier.call_entry_point(entry_point, ...)
    function_by_entry_point = function_by_entry_point or resolve_entry_points()
    local fn = function_by_entry_point[entry_point] or error('the applier has no such entry point', 0)
    return box.session.su(OWNER, fn, ...)
end

---Runs fn, which creates or drops functions whose bodies contain no text from the client.
---@param fn function
---@return any ...
function stored_applier.alter_functions(fn, ...)
    if stored_applier.IS_ACTIVE then
        return elevation.run_as_admin(fn, ...)
    end
    return fn(...)
end

---@param name string
local function revoke_function_grants(name)
    for _, grant in ipairs(box.space._priv.index.object:select({'function', box.func[name].id})) do
        box.space._priv:delete({grant:unpack(2, 4)})
    end
end

---Drops one of the daemon's functions, whoever created it. Tarantool lets only the grantor or admin revoke
---its grants. If the current user may not drop the function, the rollback restores them.
---@param name string
function stored_applier.drop_function(name)
    box.atomic(function()
        elevation.run_as_admin(revoke_function_grants, name)
        stored_applier.alter_functions(box.schema.func.drop, name)
    end)
end

---Is box.schema.space.create. The privilege to create spaces would also permit indexes on every other space.
---@param name string
---@param options table
---@return box.space
function stored_applier.create_space(name, options)
    if not stored_applier.IS_ACTIVE then
        return box.schema.space.create(name, options)
    end
    -- A format can name functions, so it is set with the owner's privileges.
    local admin_options = table.copy(options)
    admin_options.format = nil
    admin_options.user = OWNER
    local space = elevation.run_as_admin(box.schema.space.create, name, admin_options)
    -- Even an owner needs this to create an index. As its grantor, the owner can drop the space.
    box.space._priv:replace({box.session.euid(), box.session.euid(), 'space', space.id, box.priv.C})
    if options.format then
        space:format(options.format)
    end
    return space
end

return stored_applier
