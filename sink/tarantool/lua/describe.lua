-- Describes the instance and its spaces, for the preflight checks. It changes nothing.
local modules = ...
local ddl = modules.ddl
local errors = modules.errors
local managed = modules.managed
local ordering = modules.ordering
local ownership = modules.ownership
local records = modules.records
local shared_spaces = modules.shared_spaces
local source_latches = modules.source_latches
local source_range = modules.source_range
local stored_applier = modules.stored_applier

local TYPE_ALIASES = {num = 'unsigned', uint = 'unsigned', int = 'integer', str = 'string', ['*'] = 'any'}

local describe = {}

---Runs fn in a transaction that is rolled back.
---@param fn function
---@return string? the error, if the user lacks a privilege
local function check_access(fn)
    box.begin()
    local _, cause = pcall(fn)
    box.rollback()
    return errors.get_code(cause) == box.error.ACCESS_DENIED and tostring(cause) or nil
end

---@param space box.space
---@return box.index[] in order of id, without the paging index
local function list_indexes(space)
    local indexes = {}
    for id, index in pairs(space.index) do
        if type(id) == 'number' and index.name ~= ddl.PAGING_INDEX then
            table.insert(indexes, index)
        end
    end
    table.sort(indexes, function(a, b) return a.id < b.id end)
    return indexes
end

---@param index box.index
---@return table sink.IndexInfo
local function describe_index(index)
    local info = {id = index.id, name = index.name, type = index.type, fields = {}, is_derived_key = index.func ~= nil}
    for _, part in ipairs(index.parts) do
        table.insert(info.fields, part.fieldno - 1)
        if (part.collation or 'binary') ~= 'binary' or part.path then
            info.is_derived_key = true
        end
    end
    return info
end

---@param space box.space
---@param schema ManagedSchema
---@param shared_indexes table<string, boolean>
---@return table[] the types that the format, and then the unmanaged indexes, require
local function list_field_constraints(space, schema, shared_indexes)
    local fields = {}
    for number, field in ipairs(space:format()) do
        local name = field.type:lower()
        table.insert(fields, {number = number - 1, type = TYPE_ALIASES[name] or name, required = not field.is_nullable})
    end
    for _, index in ipairs(list_indexes(space)) do
        local is_managed = schema.indexes[index.name] or shared_indexes[index.name]
        for _, part in ipairs(index.parts) do
            if not is_managed and not index.func and not part.path then
                table.insert(fields, {number = part.fieldno - 1, type = part.type, required = not part.is_nullable})
            end
        end
    end
    return fields
end

---@param space box.space
---@param schema ManagedSchema
---@param shared_indexes table<string, boolean>
---@return table sink.SpaceInfo without what depends on the tuples and on privileges
function describe.describe_schema(space, schema, shared_indexes)
    local info = {
        id = space.id,
        name = space.name,
        engine = space.engine,
        fields = list_field_constraints(space, schema, shared_indexes),
        field_count = space.field_count,
        indexes = {},
        is_managed = schema.format ~= nil,
        requires_ordering = ordering.is_required(space),
    }
    for i, index in ipairs(list_indexes(space)) do
        info.indexes[i] = describe_index(index)
    end
    for number, field in ipairs(space:format()) do
        info.bucket_field = field.name == ddl.BUCKET_INDEX and number - 1 or info.bucket_field
    end
    local bucket_index = space.index[ddl.BUCKET_INDEX]
    info.bucket_field = bucket_index and bucket_index.parts[1].fieldno - 1 or info.bucket_field
    return info
end

---@param slot integer
---@param space box.space
---@return table sink.SpaceInfo
function describe.describe_space(slot, space)
    local info = describe.describe_schema(space, managed.load_schema(slot, space))
    info.denied = check_access(function()
        space:select({}, {limit = 1})
        space:update({}, {})
    end)
    if not info.denied then
        local unmatched, owners = ddl.get_auxiliary_spaces(space.id, slot)
        local source = shared_spaces.find_source(slot, space)
        info.is_empty = source_range.is_empty(space, source and source.value)
            and ddl.is_empty(unmatched) and ddl.is_empty(owners)
        info.tuple_count = space.index[0] and space:len()
        info.byte_count = space:bsize()
        if source and (info.tuple_count or 0) > 0 then
            local own_count = shared_spaces.get_tuple_count(slot, space)
            info.byte_count = math.floor(tonumber(info.byte_count) * own_count / info.tuple_count)
            info.tuple_count = own_count
        end
    end
    return info
end

---@param slot integer
---@param log_reference string|integer
---@param references (string|integer)[] the names or ids of spaces
---@param function_names string[]
---@param may_share boolean
---@return table sink.Instance
local function describe_instance(slot, log_reference, references, function_names, may_share)
    local instance = {
        version = box.info.version,
        user = box.session.user(),
        -- Some versions load the module only on demand.
        datetime = (pcall(require, 'datetime')),
        memory = box.cfg.memtx_memory,
        used = box.slab.info().arena_used,
        conflict = ownership.find_log_conflict(log_reference),
        spaces = {},
        hidden_spaces = {},
        undefined = {},
        collations = {},
    }
    for _, collation in box.space._vcollation:pairs() do
        table.insert(instance.collations, collation[2])
    end
    for i, reference in ipairs(references) do
        local space = box.space[reference]
        local conflict = ownership.find_reserved_conflict(log_reference, reference)
        instance.spaces[i] = space and not conflict and describe.describe_space(slot, space) or {id = 0}
        instance.spaces[i].conflict = conflict or ownership.find_owner_conflict(slot, space, may_share)
    end
    local hidden_prefix = ddl.HIDDEN_PREFIX .. ownership.format_slot(slot) .. '_'
    for _, definition in ipairs(box.space._vspace:select()) do
        if definition[3]:startswith(hidden_prefix) then
            table.insert(instance.hidden_spaces, describe.describe_space(slot, box.space[definition[1]]))
        end
    end
    for _, name in ipairs(function_names) do
        if not box.func[name] and not rawget(_G, name:match('[^.:]+')) then
            table.insert(instance.undefined, name)
        end
    end
    if not box.info.ro and not box.space[records.SPACE_NAME] then
        instance.denied = check_access(function() stored_applier.create_space(records.SPACE_NAME, {}) end)
    end
    return instance
end

---@param slot integer
---@param log_reference string|integer
---@param references (string|integer)[]
---@param function_names string[]
---@param source_name string mysql.name, or ''
---@return table sink.Instance
function describe.describe_instance(slot, log_reference, references, function_names, source_name)
    local may_share = source_name ~= ''
    return source_latches.run_exclusively(may_share, describe_instance,
        slot, log_reference, references, function_names, may_share)
end

return describe
