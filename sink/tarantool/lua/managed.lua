-- The managed schema of a space: the format and the indexes that the daemon created, and may alter.
local modules = ...
local collated = modules.collated
local ddl = modules.ddl
local errors = modules.errors
local records = modules.records
local shared_spaces = modules.shared_spaces

---@class ManagedSchema
---@field format string? the format's signature; nil unless the daemon created the space and nobody has changed it
---@field indexes table<string, boolean> by name
---@field has_paging_index boolean? whether the paging index was built with no concurrent write

local managed = {}

---@param format table[]
---@return string
function managed.compute_signature(format)
    local texts = {}
    for i, field in ipairs(format) do
        texts[i] = field.name .. ' ' .. field.type
    end
    return table.concat(texts, ',')
end

---@param slot integer
---@param space box.space
---@return ManagedSchema
local function load_record(slot, space)
    local state = records.get_space()
    local record = state and state:get({slot, records.MANAGED_SCHEMA, space.id, ''})
    return record and record[5] or {indexes = {}}
end

---The format of a shared space is managed if the daemon of any source has set it.
---@param slot integer
---@param space box.space
---@return ManagedSchema
---@return table<string, boolean> shared_indexes those that the daemons of other sources manage, by name
function managed.load_schema(slot, space)
    local schema = load_record(slot, space)
    local signature = managed.compute_signature(space:format())
    local is_managed = schema.format == signature
    local shared_indexes = {}
    for _, source in ipairs(shared_spaces.list_sources(space, slot)) do
        local other = load_record(source.slot, space)
        is_managed = is_managed or other.format == signature
        for name in pairs(other.indexes) do
            shared_indexes[name] = true
        end
    end
    schema.format = is_managed and signature or nil
    return schema, shared_indexes
end

---Sets the format of space if it is managed, and stores schema.
---@param slot integer
---@param space box.space
---@param schema ManagedSchema
---@param format table[]
local function set_format(slot, space, schema, format)
    local signature = managed.compute_signature(format)
    if schema.format and schema.format ~= signature then
        space:format(format)
        schema.format = signature
    end
    records.get_space():replace({slot, records.MANAGED_SCHEMA, space.id, '', schema})
end

---@param current table[]
---@param desired table[]
---@return table[] desired, with the type `any` for each field whose type changes
local function relax_format(current, desired)
    local relaxed = table.deepcopy(desired)
    for number, field in ipairs(relaxed) do
        if current[number] and current[number].type ~= field.type then
            field.type = 'any'
        end
    end
    return relaxed
end

---@param space box.space
---@param definition IndexDefinition
local function ensure_secondary_index(space, definition)
    local ok, cause = pcall(ddl.ensure_index, space, definition.name, definition)
    if ok then
        return
    end
    local code = errors.get_code(cause)
    if code == box.error.MEMORY_ISSUE or code == box.error.ACCESS_DENIED or code == box.error.READONLY then
        error(cause, 0)
    end
    errors.raise(errors.INDEX_VIOLATED, 'index %s cannot be built: %s', definition.name, tostring(cause))
end

---Drops the paging index if the primary index has made it redundant, or if format 1 built it,
---which may have left it corrupt.
---@param space box.space
---@param schema ManagedSchema
local function drop_obsolete_paging_index(space, schema)
    local index = space.index[ddl.PAGING_INDEX]
    if index and (not schema.has_paging_index or space.index[0].type == 'TREE') then
        index:drop()
    end
end

---Alters the managed format and indexes to match definition. The format is relaxed
---meanwhile, since a field's type must never contradict an index.
---@param slot integer
---@param space box.space
---@param schema ManagedSchema
---@param definition SpaceDefinition
function managed.alter_schema(slot, space, schema, definition)
    local desired_indexes = {}
    for _, index in ipairs(definition.indexes) do
        desired_indexes[index.name] = true
    end
    local _, shared_indexes = managed.load_schema(slot, space)
    local had_functional_index = false
    for name in pairs(schema.indexes) do
        had_functional_index = had_functional_index or space.index[name] and space.index[name].func ~= nil
        if space.index[name] and (definition.rebuild or not desired_indexes[name] and not shared_indexes[name]) then
            space.index[name]:drop()
        end
    end
    schema.indexes = desired_indexes
    set_format(slot, space, schema, definition.rebuild and {} or relax_format(space:format(), definition.format))
    if schema.format or not space.index[0] then
        ddl.ensure_index(space, space.index[0] and space.index[0].name or 'primary', definition.primary)
    end
    drop_obsolete_paging_index(space, schema)
    if space.index[0].type ~= 'TREE' then
        ddl.ensure_index(space, ddl.PAGING_INDEX, ddl.define_ordered_key(space))
        schema.has_paging_index = true
    end
    for _, index in ipairs(definition.indexes) do
        ensure_secondary_index(space, index)
    end
    set_format(slot, space, schema, definition.format)
    if had_functional_index then
        collated.drop_unused_key_functions()
    end
end

return managed
