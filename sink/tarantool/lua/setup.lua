-- Creates the role, the user as whom the applier runs, and their grants. Then the applier creates the missing spaces.
local settings, applier_name, applier_body = ...

local ROLE = 'replicatord_writer'
-- This user has no password, so nobody can log in as it.
local OWNER = 'replicatord_owner'
local APPLIER_PREFIX = 'replicatord.applier.'

-- DDL writes to these. The applier's module schema_guard confines it to the rows of the daemon's spaces.
local WRITTEN_SYSTEM_SPACES = {'_space', '_index', '_func_index', '_space_sequence', '_truncate', '_priv'}
-- DDL reads the first five, where they exist. The others belong to vshard and to its ddl module.
local READ_SPACES = {
    '_collation', '_func', '_trigger', '_fk_constraint', '_ck_constraint',
    '_bucket', '_ddl_sharding_key', '_ddl_sharding_func',
}
-- The names of the daemon's internal spaces match one of these.
local INTERNAL_PATTERNS = {
    '^ReplicationState$', '^ReplicationWaiting_[%d_]+$', '^ReplicationOwners_[%d_]+$', '^ReplicationSummaries_[%d_]+$',
    '^ReplicationAuxiliary_', '^ReplicationShardedWaiting_', '^ReplicationBucket',
}

-- The script returns these, so that a console prints them.
local warnings = {}

---@param warning string
local function add_warning(warning)
    require('log').warn('replicatord: %s', warning)
    table.insert(warnings, warning)
end

---@return integer
local function get_owner_id()
    return box.space._user.index.name:get(OWNER)[1]
end

---@param privileges string
---@param references (string|integer)[] spaces that need not exist
local function grant_on_spaces(privileges, references)
    for _, reference in ipairs(references) do
        local space = box.space[reference]
        if space and box.space._space:get(space.id)[2] ~= get_owner_id() then
            box.schema.user.grant(OWNER, privileges, 'space', space.name, {if_not_exists = true})
        end
    end
end

---Takes over the internal spaces that a daemon with grants on universe has created.
local function transfer_internal_spaces()
    local owner_id = get_owner_id()
    for _, definition in ipairs(box.space._space:select()) do
        for _, pattern in ipairs(INTERNAL_PATTERNS) do
            if definition[3]:match(pattern) and definition[2] ~= owner_id then
                box.space._space:update(definition[1], {{'=', 2, owner_id}})
                box.space._priv:replace({owner_id, owner_id, 'space', definition[1], box.priv.C})
            end
        end
    end
end

---Lets the applier call the *_call functions that are defined.
local function grant_on_calls()
    for _, name in ipairs(settings.calls) do
        if rawget(_G, name:match('[^.:]*')) then
            box.schema.func.create(name, {if_not_exists = true})
        end
        if box.func[name] then
            box.schema.user.grant(OWNER, 'execute', 'function', name, {if_not_exists = true})
        else
            add_warning(('function %s is not defined; define it, and run this script again'):format(name))
        end
    end
end

---Stores the applier. The one before it stays, since a daemon of that version may be running.
local function store_applier()
    if not box.func[applier_name] then
        local older_names = {}
        for _, definition in box.space._func:pairs() do
            if definition[3]:startswith(APPLIER_PREFIX) then
                table.insert(older_names, definition[3])
            end
        end
        box.schema.func.create(applier_name, {body = applier_body})
        for i = 1, #older_names - 1 do
            box.schema.func.drop(older_names[i])
        end
    end
    box.schema.role.grant(ROLE, 'execute', 'function', applier_name, {if_not_exists = true})
end

local function grant_role()
    for _, user in ipairs(settings.users) do
        if box.schema.user.exists(user) then
            box.schema.user.grant(user, 'execute', 'role', ROLE, {if_not_exists = true})
        else
            add_warning(('user %s does not exist; create it, and run this script again'):format(user))
        end
    end
end

---Older versions let every user run any Lua code through the function LUA, and so become admin.
local function revoke_public_lua()
    local public_id = box.space._user.index.name:get('public')[1]
    local grant = box.func.LUA and box.space._priv:get({public_id, 'function', box.func.LUA.id})
    if grant and bit.band(grant[5], box.priv.X) ~= 0 then
        box.schema.role.revoke('public', 'execute', 'function', 'LUA')
        add_warning('revoked execute on the function LUA from the role public; for each user who calls LUA() in SQL, '
            .. 'run box.schema.user.grant(USER, "execute", "function", "LUA")')
    end
end

if box.session.effective_user() ~= 'admin' then
    error('replicatord: only admin can run this script', 0)
elseif box.info.ro then
    error('replicatord: this instance is read-only; run the script on the leader', 0)
end

box.schema.role.create(ROLE, {if_not_exists = true})
box.schema.user.create(OWNER, {if_not_exists = true})
grant_on_spaces('read,write', WRITTEN_SYSTEM_SPACES)
grant_on_spaces('read', READ_SPACES)
store_applier()
transfer_internal_spaces()
box.func[applier_name]:call({'provision.check_spaces', settings.request})
grant_on_spaces('read,write,alter', {settings.request.log})
-- On a space, create and drop are also the privileges for its indexes.
grant_on_spaces('read,write,create,alter,drop', settings.request.references)
grant_on_calls()
box.func[applier_name]:call({'provision.create_spaces', settings.request, settings.spaces})
revoke_public_lua()
grant_role()
return unpack(warnings)
