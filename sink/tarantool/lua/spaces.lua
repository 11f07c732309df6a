-- Prepares the daemon's own spaces, the mapped spaces and their auxiliary spaces. An existing
-- space is used as it is; only a managed one has its format altered to match the source.
local modules = ...
local bucket_tracker = modules.bucket_tracker
local collated = modules.collated
local ddl = modules.ddl
local describe = modules.describe
local expiry = modules.expiry
local managed = modules.managed
local records = modules.records
local removal = modules.removal
local synchro = modules.synchro

local LOG_FORMAT = {{'key', 'unsigned'}, {'file', 'string'}, {'position', 'unsigned'}}
local STATE_FORMAT = {
    {'slot', 'unsigned'}, {'kind', 'string'}, {'space', 'unsigned'}, {'name', 'string'}, {'value', 'any'},
}
local OWNERS_FORMAT = {{'source', 'unsigned'}, {'key', 'string'}, {'table', 'unsigned'}}

local SUMMARIES_FORMAT = {{'input', 'unsigned'}, {'key', 'string'}}
local spaces = {}

---@param reference string|integer
---@param name string
---@param options {engine: string, format: table[]}
---@param key_size integer how many leading fields form the primary key
---@param reserved_ids integer[]
---@return box.space
function spaces.ensure_internal_space(reference, name, options, key_size, reserved_ids)
    local space = box.space[reference] or ddl.create_space(reference, name, options, reserved_ids)
    if not space.index[0] then
        local parts = {}
        for i = 1, key_size do
            parts[i] = {field = i, type = options.format[i][2]}
        end
        space:create_index('primary', {parts = parts})
    end
    return space
end

---@param request LeaseRequest
---@return box.space log
---@return box.space state
function spaces.ensure_state_spaces(request)
    local log_options = {engine = request.engine, format = LOG_FORMAT}
    local state_options = {engine = request.engine, format = STATE_FORMAT}
    return spaces.ensure_internal_space(request.log, 'ReplicationLog', log_options, 1, request.reserved),
        spaces.ensure_internal_space(records.SPACE_NAME, records.SPACE_NAME, state_options, 4, request.reserved)
end

---@class SpaceDefinition
---@field reference string|integer
---@field name string the name, if reference is an id
---@field reserved integer[] ids that a new space must not get
---@field format table[]
---@field primary IndexDefinition
---@field indexes IndexDefinition[]
---@field window_indexes IndexDefinition[] one for each time window
---@field has_calls boolean
---@field has_joins boolean
---@field has_key_conflicts boolean whether two source tables can have the same key
---@field has_summaries boolean
---@field bucket_field integer? from 1, for a sharded space
---@field rebuild boolean whether the space is emptied first
---@field source Source? for a shared space
---@field is_reset boolean? whether the daemon's state for the space is discarded, as for a rebuild

---@param slot integer
---@param space box.space
---@param definition SpaceDefinition
---@return box.space? unmatched
---@return box.space? owners
---@return box.space? summaries
local function ensure_auxiliary_spaces(slot, space, definition)
    local source_slot = definition.source and slot
    local unmatched = nil
    local owners = nil
    local summaries = nil
    if definition.has_joins then
        local name = definition.bucket_field and ddl.format_sharded_name(space, slot)
            or ddl.format_auxiliary_name(ddl.UNMATCHED_PREFIX, space.id, source_slot)
        local options = {engine = space.engine, temporary = space.temporary}
        unmatched = box.space[name] or ddl.create_space(name, name, options, definition.reserved)
        ddl.ensure_index(unmatched, 'primary', ddl.define_ordered_key(space))
        if definition.bucket_field then
            ddl.ensure_index(unmatched, ddl.BUCKET_INDEX, ddl.define_bucket_index(definition.bucket_field))
        end
    end
    if definition.has_key_conflicts then
        local name = ddl.format_auxiliary_name(ddl.OWNERS_PREFIX, space.id, source_slot)
        local options = {engine = space.engine, format = OWNERS_FORMAT}
        owners = spaces.ensure_internal_space(name, name, options, 2, definition.reserved)
    end
    if definition.has_summaries then
        local name = ddl.format_auxiliary_name(ddl.SUMMARIES_PREFIX, space.id, source_slot)
        local options = {engine = space.engine, format = SUMMARIES_FORMAT}
        summaries = spaces.ensure_internal_space(name, name, options, 2, definition.reserved)
    end
    return unmatched, owners, summaries
end

---Creates or alters a space, its indexes and its auxiliary spaces to match definition.
---@param lease Lease
---@param definition SpaceDefinition
---@return table sink.SpaceInfo
function spaces.ensure_mapped_space(lease, definition)
    local slot = lease.slot
    local state = lease.state
    local space = box.space[definition.reference]
    local schema = space and managed.load_schema(slot, space)
    local is_emptied = not space or definition.rebuild
    local is_new = is_emptied or definition.is_reset
    if not space then
        local options = {engine = state.engine, format = definition.format}
        space = ddl.create_space(definition.reference, definition.name, options, definition.reserved)
        schema = {format = managed.compute_signature(definition.format), indexes = {}}
    end
    if is_new then
        -- The records are deleted first, so that the emptied space is never reported as ready.
        state:delete({slot, 'space', space.id, ''})
        state:delete({slot, 'plan', space.id, ''})
        if is_emptied and not ddl.is_empty(space) then
            bucket_tracker.delete_foreign_markers(slot, space)
            space:truncate()
        end
    end
    local unmatched, owners, summaries = ddl.get_auxiliary_spaces(space.id, slot)
    if summaries and (is_new or not definition.has_summaries) then
        box.atomic(removal.drop_with_grants, summaries)
    end
    if unmatched and (is_new or not definition.has_joins) then
        box.atomic(removal.drop_with_grants, unmatched)
    end
    if owners and (is_new or not definition.has_key_conflicts) then
        box.atomic(removal.drop_with_grants, owners)
    end
    definition.indexes = collated.resolve_definitions(slot, space, definition.indexes, is_emptied)
    expiry.add_index_definitions(space, schema, definition)
    if definition.bucket_field and (schema.indexes[ddl.BUCKET_INDEX] or not space.index[ddl.BUCKET_INDEX]) then
        table.insert(definition.indexes, 1, ddl.define_bucket_index(definition.bucket_field))
    end
    managed.alter_schema(slot, space, schema, definition)
    unmatched, owners, summaries = ensure_auxiliary_spaces(slot, space, definition)
    if lease.is_sync then
        -- A write to any other space waits for the quorum because the checkpoint is in its transaction.
        for _, object in pairs({schema.format and space, unmatched, owners, summaries}) do
            synchro.enable_sync(object)
        end
    end
    local info = describe.describe_space(slot, space)
    info.is_new = is_new
    info.unmatched_id = unmatched and unmatched.id
    info.owners_id = owners and owners.id
    info.summaries_id = summaries and summaries.id
    return info
end

---Drops the spaces whose names start with name_prefix, except those in kept_names.
---@param slot integer
---@param name_prefix string
---@param kept_names string[]
function spaces.drop_auxiliary_spaces(slot, name_prefix, kept_names)
    local is_kept = {}
    for _, name in ipairs(kept_names) do
        is_kept[name] = true
    end
    for _, definition in ipairs(box.space._vspace:select()) do
        local id = definition[1]
        local name = definition[3]
        if name:startswith(name_prefix) and not is_kept[name] then
            box.atomic(removal.delete_records, slot, id)
            box.atomic(removal.drop_spaces, slot, id, box.space[id])
        end
    end
end

return spaces
