-- Creates the staging space of a rebuild, with what the application has defined for the old space.
local modules = ...
local ddl = modules.ddl
local errors = modules.errors
local removal = modules.removal

---@class Rebuild the value of a `rebuild` record; sink.Rebuild describes the fields
---@field name string
---@field staging_name string
---@field is_started boolean
---@field is_forced boolean
---@field swap_error string? why the swap has failed; it is retried once the record is stored without this field
---@field fields {name: string, type: string, old_number: integer, has_configured_type: boolean}[]
---@field key integer[]

local ADMIN_ID = 1
local READ_AND_WRITE = box.priv.R + box.priv.W
local COPIED_PART_OPTIONS = {'type', 'is_nullable', 'collation', 'path', 'exclude_null', 'sort_order'}

local staging = {}

---@param rebuild Rebuild
---@return table<integer, integer> the new number of each field of the old space that stays
local function map_field_numbers(rebuild)
    local numbers = {}
    for number, field in ipairs(rebuild.fields) do
        numbers[field.old_number] = number
    end
    return numbers
end

---A format that the application has defined stays, apart from the order of its fields and their configured types.
---@param old box.space
---@param rebuild Rebuild
---@param is_managed boolean
---@return table[]
local function define_format(old, rebuild, is_managed)
    local old_format = is_managed and {} or old:format()
    local format = {}
    for number, field in ipairs(rebuild.fields) do
        local definition = table.copy(old_format[field.old_number])
        if type(definition) ~= 'table' then
            definition = {name = field.name, type = 'any', is_nullable = true}
        end
        if is_managed or field.has_configured_type then
            definition.type = field.type
        end
        format[number] = definition
    end
    for _, number in ipairs(rebuild.key) do
        format[number].is_nullable = false
    end
    return format
end

---@param field_type string
---@return string
local function get_part_type(field_type)
    return field_type == 'any' and 'scalar' or field_type
end

---@param index box.index of the old space
---@param space box.space the staging space
---@param rebuild Rebuild
---@return table[]? parts the parts of index, on the fields that now have its columns
---@return integer? removed_number the field of the old space that has no counterpart, if parts is nil
local function map_parts(index, space, rebuild)
    local numbers = map_field_numbers(rebuild)
    local old_format = box.space[index.space_id]:format()
    local format = space:format()
    local parts = {}
    for i, old_part in ipairs(index.parts) do
        -- The parts of a functional index refer to the function's result.
        local part = {field = index.func and old_part.fieldno or numbers[old_part.fieldno]}
        if not part.field then
            return nil, old_part.fieldno
        end
        for _, option in ipairs(COPIED_PART_OPTIONS) do
            part[option] = old_part[option]
        end
        local old_type = old_format[old_part.fieldno] and old_format[old_part.fieldno].type or 'any'
        if not index.func and not part.path and format[part.field].type ~= old_type then
            part.type = get_part_type(format[part.field].type)
            part.collation = (part.type == 'string' or part.type == 'scalar') and part.collation or nil
        end
        parts[i] = part
    end
    return parts
end

---@param old box.space
---@param space box.space
---@param rebuild Rebuild
local function create_primary_index(old, space, rebuild)
    local primary = old.index[0]
    local old_part_by_field = {}
    local old_parts = map_parts(primary, space, rebuild) or {}
    for _, part in ipairs(old_parts) do
        old_part_by_field[part.field] = part
    end
    local parts = {}
    local has_same_key = #old_parts == #rebuild.key
    for i, number in ipairs(rebuild.key) do
        local field_type = space:format()[number].type
        if field_type == 'any' then
            field_type = rebuild.fields[number].type
        end
        parts[i] = {field = number, type = get_part_type(field_type)}
        has_same_key = has_same_key and old_part_by_field[number] ~= nil
    end
    space:create_index(primary.name, {type = primary.type, parts = has_same_key and old_parts or parts})
end

---Creates the secondary indexes of old that the daemon does not manage, unless space has them.
---@param old box.space
---@param schema ManagedSchema that of old
---@param space box.space
---@param rebuild Rebuild
---@return string[] their names
function staging.copy_indexes(old, schema, space, rebuild)
    local names = {}
    for _, definition in ipairs(box.space._vindex:select(old.id)) do
        local index = old.index[definition[2]]
        local is_copied = index.id > 0 and index.name ~= ddl.PAGING_INDEX and not schema.indexes[index.name]
        if is_copied and not space.index[index.name] then
            local parts, removed_number = map_parts(index, space, rebuild)
            if not parts then
                errors.raise(errors.PERMANENT, "index %s reads field %d, which the new layout lacks; map that column, "
                    .. "or run in Tarantool's console: box.space[%d].index[%d]:drop()",
                    index.name, removed_number - 1, old.id, index.id)
            end
            space:create_index(index.name, {
                id = not space.index[index.id] and index.id or nil,
                type = index.type,
                unique = index.unique or false,
                parts = parts,
                func = index.func and index.func.name,
                dimension = definition[5].dimension,
                distance = definition[5].distance,
            })
        end
        names[#names + 1] = is_copied and index.name or nil
    end
    return names
end

---@param space box.space
---@return {grantee_id: integer, privileges: integer}[] what other users and roles may do with space
function staging.list_grants(space)
    local privileges_by_grantee = {}
    for _, grant in ipairs(removal.select_grants(space)) do
        privileges_by_grantee[grant[2]] = grant[5]
    end
    -- An owner needs no grant.
    local owner_id = box.space._vspace:get(space.id)[2]
    if owner_id ~= ADMIN_ID then
        privileges_by_grantee[owner_id] = bit.bor(privileges_by_grantee[owner_id] or 0, READ_AND_WRITE)
    end
    privileges_by_grantee[box.session.euid()] = nil
    local grants = {}
    for grantee_id, privileges in pairs(privileges_by_grantee) do
        table.insert(grants, {grantee_id = grantee_id, privileges = privileges})
    end
    return grants
end

---Creates the staging space for old. The caller has started a transaction.
---@param old box.space
---@param schema ManagedSchema that of old
---@param rebuild Rebuild
---@param reserved_ids integer[]
---@return box.space
---@return string[] index_names those of the copied secondary indexes
function staging.create_space(old, schema, rebuild, reserved_ids)
    local options = {
        engine = old.engine,
        format = define_format(old, rebuild, schema.format ~= nil),
        field_count = old.field_count > 0 and #rebuild.fields or 0,
        temporary = old.temporary or nil,
        is_local = old.is_local or nil,
        is_sync = old.is_sync or nil,
    }
    for name, function_id in pairs(old.constraint or {}) do
        options.constraint = options.constraint or {}
        options.constraint[name] = box.func[function_id].name
    end
    local space = ddl.create_space(rebuild.staging_name, rebuild.staging_name, options, reserved_ids)
    create_primary_index(old, space, rebuild)
    return space, staging.copy_indexes(old, schema, space, rebuild)
end

return staging
