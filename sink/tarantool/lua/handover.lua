-- Moves what applications have attached to a space to the one that replaces it: grants, triggers and Lua references.
local modules = ...
local removal = modules.removal
local staging = modules.staging

-- The name of the space, for each Lua object of a replaced space that is still referenced.
local name_by_object = package.loaded['replicatord.replaced_spaces'] or setmetatable({}, {__mode = 'k'})
package.loaded['replicatord.replaced_spaces'] = name_by_object

local handover = {}

---@param old box.space
---@param new box.space which the current user owns
function handover.copy_grants(old, new)
    for _, grant in ipairs(staging.list_grants(old)) do
        box.space._priv:replace({box.session.euid(), grant.grantee_id, 'space', new.id, grant.privileges})
    end
end

---@param space box.space
---@param method string on_replace or before_replace
---@param triggers function[] as that method lists them
local function add_triggers(space, method, triggers)
    for _, trigger in ipairs(triggers) do
        space[method](space, trigger)
    end
    -- Some versions list the last one that was added first.
    if space[method](space)[1] ~= triggers[1] then
        for i = #triggers, 1, -1 do
            space[method](space, nil, triggers[i])
            space[method](space, triggers[i])
        end
    end
end

---@param old box.space
---@param new box.space
function handover.copy_triggers(old, new)
    for _, method in ipairs({'on_replace', 'before_replace'}) do
        if #new[method](new) == 0 then
            add_triggers(new, method, old[method](old))
        end
    end
end

---@param destination table
---@param source table
local function overwrite_table(destination, source)
    for key in pairs(destination) do
        destination[key] = nil
    end
    for key, value in pairs(source) do
        destination[key] = value
    end
    setmetatable(destination, getmetatable(source))
end

---@param object table the Lua object of a dropped space
---@param index_by_name table<string, box.index> its index objects
---@param space box.space
local function redirect_object(object, index_by_name, space)
    overwrite_table(object, space)
    object.index = setmetatable({}, {__index = space.index})
    for name, index in pairs(index_by_name) do
        if space.index[name] then
            overwrite_table(index, space.index[name])
            object.index[name] = index
        end
    end
end

---@param object table
---@return table<string, box.index> by name
local function copy_index_objects(object)
    local index_by_name = {}
    for name, index in pairs(object.index) do
        index_by_name[name] = type(name) == 'string' and index or nil
    end
    return index_by_name
end

---Drops old, and makes the Lua objects of it and of its indexes refer to new. The caller has started a transaction.
---@param slot integer
---@param old box.space
---@param new box.space
function handover.drop_and_redirect(slot, old, new)
    local index_by_name = copy_index_objects(old)
    removal.drop_spaces(slot, old.id, old)
    for object, name in pairs(name_by_object) do
        if name == new.name then
            redirect_object(object, copy_index_objects(object), new)
        end
    end
    redirect_object(old, index_by_name, new)
    name_by_object[old] = new.name
end

return handover
