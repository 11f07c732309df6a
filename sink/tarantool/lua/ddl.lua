-- Creates spaces and indexes, and looks up the auxiliary ones.
local fun = require('fun')
local modules = ...
local collated = modules.collated
local errors = modules.errors
local path_index = modules.path_index
local stored_applier = modules.stored_applier

local MAX_CREATE_ATTEMPTS = 100000

local ddl = {
    PAGING_INDEX = 'replicatord_paging',
    -- vshard moves the tuples of each space that has an index of this name.
    BUCKET_INDEX = 'bucket_id',
    SHARDED_UNMATCHED_PREFIX = 'ReplicationShardedWaiting_',
    -- The names of a mapped space's auxiliary spaces are these, followed by its id. Each source of a shared
    -- space has its own, with its slot after that.
    UNMATCHED_PREFIX = 'ReplicationWaiting_',
    OWNERS_PREFIX = 'ReplicationOwners_',
    SUMMARIES_PREFIX = 'ReplicationSummaries_',
    -- The names of the spaces that are replicated or derived for the daemon's own use start with this.
    HIDDEN_PREFIX = 'ReplicationAuxiliary_',
}

---@param prefix string
---@param space_id integer
---@param source_slot integer? only for a shared space
---@return string
function ddl.format_auxiliary_name(prefix, space_id, source_slot)
    return prefix .. space_id .. (source_slot and '_' .. tostring(source_slot):gsub('ULL$', '') or '')
end

---vshard finds a space by its name, which must not depend on an id, since those differ between storages.
---@param space box.space a sharded one
---@param slot integer
---@return string the name of the space for its joined rows that have no root row
function ddl.format_sharded_name(space, slot)
    return ddl.format_auxiliary_name(ddl.SHARDED_UNMATCHED_PREFIX, 'slot', slot) .. '_' .. space.name
end

---@param space_id integer
---@param slot integer? needed for a shared or sharded space
---@return box.space? unmatched the joined rows that have no root row
---@return box.space? owners the source table of each key
---@return box.space? summaries the totals of the parents that have many children
function ddl.get_auxiliary_spaces(space_id, slot)
    local function find_space(prefix)
        return box.space[prefix .. space_id] or box.space[ddl.format_auxiliary_name(prefix, space_id, slot)]
    end
    local space = box.space[space_id]
    local unmatched = find_space(ddl.UNMATCHED_PREFIX) or space and box.space[ddl.format_sharded_name(space, slot)]
    return unmatched, find_space(ddl.OWNERS_PREFIX), find_space(ddl.SUMMARIES_PREFIX)
end

---@param name string
---@return boolean
function ddl.is_auxiliary_name(name)
    local prefix = name:match('^(%a+_)%d+_?%d*$')
    return prefix == ddl.UNMATCHED_PREFIX or prefix == ddl.OWNERS_PREFIX or prefix == ddl.SUMMARIES_PREFIX
        or name:startswith(ddl.HIDDEN_PREFIX) or name:startswith(ddl.SHARDED_UNMATCHED_PREFIX)
        or name:startswith('ReplicationBucket')
end

---Paging over a HASH index misses keys, so a space with such a primary index also has a TREE one.
---@param space box.space
---@return box.index? the TREE index on the primary key; nil if it was dropped
function ddl.get_ordered_index(space)
    local primary = space.index[0]
    return primary and (primary.type == 'TREE' and primary or space.index[ddl.PAGING_INDEX])
end

---@param space box.space?
---@return boolean
function ddl.is_empty(space)
    return not space or not space.index[0] or #space:select({}, {limit = 1}) == 0
end

---@param reference string|integer a name or an id
---@param name string the name, if reference is an id
---@param options table
---@param reserved_ids integer[] ids that the space must not get
---@return box.space
function ddl.create_space(reference, name, options, reserved_ids)
    if type(reference) == 'number' then
        options.id = reference
        return stored_applier.create_space(box.space[name] and name .. '_' .. reference or name, options)
    end
    -- Old versions ignore explicit ids when they pick the next one, and advance by one at each attempt.
    for _ = 1, MAX_CREATE_ATTEMPTS do
        local ok, result = pcall(stored_applier.create_space, reference, options)
        if not ok and errors.get_code(result) ~= box.error.TUPLE_FOUND then
            error(result, 0)
        elseif ok and not fun.index(result.id, reserved_ids) then
            return result
        elseif ok then
            result:drop()
        end
    end
    error('found no free id for space ' .. reference, 0)
end

---@param parts table[]
---@return string
local function format_parts(parts)
    local texts = {}
    for i, part in ipairs(parts) do
        local nullable = part.is_nullable and 'null' or ''
        local field = (part.fieldno or part.field) .. (part.path or '')
        texts[i] = table.concat({field, part.type, part.collation or '', nullable}, ' ')
    end
    return table.concat(texts, ',')
end

---@class IndexDefinition
---@field name string?
---@field type string
---@field unique boolean
---@field parts table[]
---@field func string?

---Creates an index, or alters it if it differs from definition.
---@param space box.space
---@param name string
---@param definition IndexDefinition
function ddl.ensure_index(space, name, definition)
    path_index.adapt_definition(space, definition, collated.ensure_key_function)
    local index = space.index[name]
    local options = {type = definition.type, unique = definition.unique, parts = definition.parts}
    options.func = definition.func
    local current_func = index and index.func and index.func.name
    if index and index.type == definition.type:upper() and index.unique == definition.unique
        and format_parts(index.parts) == format_parts(definition.parts) and current_func == definition.func then
        return
    end
    if current_func or definition.func then
        collated.replace_index(space, name, options)
    elseif index then
        index:alter(options)
    else
        space:create_index(name, options)
    end
end

---@param space box.space
---@return IndexDefinition a TREE index on the primary key of space
function ddl.define_ordered_key(space)
    local parts = {}
    for i, part in ipairs(space.index[0].parts) do
        parts[i] = {field = part.fieldno, type = part.type}
    end
    return {type = 'tree', unique = true, parts = parts}
end

---@param field integer from 1
---@return IndexDefinition
function ddl.define_bucket_index(field)
    local parts = {{field = field, type = 'unsigned'}}
    return {name = ddl.BUCKET_INDEX, type = 'tree', unique = false, parts = parts}
end

return ddl
