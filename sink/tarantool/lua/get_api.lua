-- replicatord.get().
local modules = ...
local elevation = modules.elevation
local stored_state = modules.stored_state

local get_api = {FOLD_FUNCTION_PREFIX = 'replicatord.fold.'}

---@param name string from a record, so the daemon's account has chosen it
---@param text string
---@return string
local function fold_text(name, text)
    assert(name:startswith(get_api.FOLD_FUNCTION_PREFIX), 'ReplicationState names an invalid fold function')
    return box.func[name]:call({text})
end

---@param space_id integer
---@param index_name string
---@return {fold: string?}[] the parts of the index, as collated.lua describes them; empty if it has no record
local function find_collated_parts(space_id, index_name)
    local state = box.space.ReplicationState
    local first = state and stored_state.find_first(state, {})
    while first do
        local record = state:get({first[1], 'collated_index', space_id, index_name})
        if record then
            return record['value.parts']
        end
        first = state:select({first[1]}, {iterator = 'GT', limit = 1})[1]
    end
    return {}
end

---@param parts {fold: string?}[]
---@param key any[]
---@return any[] key, with one spelling for all texts that the source considers equal
local function fold_key(parts, key)
    local folded = table.copy(key)
    for i, part in ipairs(parts) do
        if part.fold and type(key[i]) == 'string' then
            folded[i] = fold_text(part.fold, key[i])
        end
    end
    return folded
end

---@param parts {field: integer, fold: string?}[]
---@param tuple box.tuple
---@param folded_key any[]
---@return boolean
local function has_folded_key(parts, tuple, folded_key)
    for i, part in ipairs(parts) do
        local text = part.fold and tuple[part.field]
        if type(text) == 'string' and fold_text(part.fold, text) ~= folded_key[i] then
            return false
        end
    end
    return true
end

---Is like index:get, but returns only a tuple whose text the source's collation considers equal to key.
---@param space_name string|integer
---@param index_name string a unique index
---@param key any a value, or a table of them
---@return box.tuple?
function get_api.get_tuple(space_name, index_name, key)
    local space = box.space[space_name]
    local index = space and space.index[index_name]
    local values = type(key) == 'table' and key or {key}
    if not index or not index.unique or #values ~= #index.parts then
        error('usage: replicatord.get(SPACE, UNIQUE_INDEX, KEY), with a value for each part of the index', 0)
    end
    local parts = elevation.run_as_admin(find_collated_parts, space.id, index.name)
    local folded_key = fold_key(parts, values)
    index = space.index['replicatord_lookup_' .. index.name] or index
    for _, spelling in ipairs({values, folded_key}) do
        for _, tuple in index:pairs(spelling, {iterator = 'EQ'}) do
            if has_folded_key(parts, tuple, folded_key) then
                return tuple
            end
        end
    end
end

return get_api
