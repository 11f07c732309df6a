-- Confines the DDL of the stored applier's user to the spaces that it owns or may alter.
-- Tarantool's own checks do not: it authorizes a write to _space by the owner in the new tuple, so
-- a user who may write there could take over any space, and through _func run any code.
local modules = ...
local errors = modules.errors

local DENIAL = "%s access to %s '%s' is denied for user '%s'"
local SYSTEM_SPACES = {'_space', '_index', '_func_index', '_space_sequence', '_truncate', '_priv'}

local schema_guard = {}

---@param system_name string
---@param tuple box.tuple of that system space
---@return box.tuple? the tuple of _space for the space that tuple describes
local function find_definition(system_name, tuple)
    if system_name == '_space' then
        return tuple
    elseif system_name == '_priv' then
        return tuple[3] == 'space' and box.space._space:get(tuple[4]) or nil
    end
    return box.space._space:get(tuple[1])
end

---@param user_id integer
---@param definition box.tuple of _space
---@return boolean
local function may_alter(user_id, definition)
    local grant = box.space._priv:get({user_id, 'space', definition[1]})
    return definition[2] == user_id or grant ~= nil and grant[1] ~= user_id and bit.band(grant[5], box.priv.A) ~= 0
end

---Sets the triggers. They last as long as the process, in which only the applier acts as user.
---@param user string
function schema_guard.confine_user(user)
    for _, system_name in ipairs(SYSTEM_SPACES) do
        box.space[system_name]:on_replace(function(old, new)
            if box.session.effective_user() ~= user then
                return
            end
            local definition = find_definition(system_name, old or new)
            if not definition then
                errors.raise(box.error.ACCESS_DENIED, DENIAL, 'Write', 'system space', system_name, user)
            elseif not may_alter(box.session.euid(), definition) then
                errors.raise(box.error.ACCESS_DENIED, DENIAL, 'Alter', 'space', definition[3], user)
            end
        end)
    end
end

return schema_guard
