-- The `rebuild` record of a space, from the operator's request to the creation of the staging space.
local modules = ...
local describe = modules.describe
local errors = modules.errors
local leases = modules.leases
local managed = modules.managed
local ordering = modules.ordering
local ownership = modules.ownership
local records = modules.records
local removal = modules.removal
local staging = modules.staging

local REBUILD = modules.stored_state.REBUILD

local rebuilds = {}

---Raises an error if no other space can take the role of space.
---@param slot integer
---@param space box.space
function rebuilds.check_replaceable(slot, space)
    removal.check_drop_privilege(space)
    local other_slot = removal.find_other_slot(slot, space.id)
    if other_slot then
        errors.raise(errors.PERMANENT, 'the daemon with binlog_pos_key %s writes to it too, and the new space would '
            .. 'lack those rows; map the tables to a space with another name', ownership.format_slot(other_slot))
    end
    local holder_name = removal.find_referencing_space(space) or ordering.has_foreign_key(space) and space.name
    if holder_name then
        errors.raise(errors.PERMANENT, 'a foreign key of space %s depends on it; remove that foreign key, and add it '
            .. 'again after the rebuild', holder_name)
    end
end

---@param old box.space
---@param schema ManagedSchema
---@param rebuild Rebuild
---@return table sink.StagingPreview
local function describe_staging_space(old, schema, rebuild)
    local space, index_names = staging.create_space(old, schema, rebuild, {})
    return {
        info = describe.describe_schema(space, {format = schema.format, indexes = {}}, {}),
        index_names = index_names,
        grant_count = #staging.list_grants(old),
        trigger_count = #old:on_replace() + #old:before_replace(),
    }
end

---Creates the staging space in a transaction that is rolled back.
---@param slot integer
---@param space_id integer
---@param rebuild Rebuild
---@return table sink.StagingPreview
function rebuilds.preview_rebuild(slot, space_id, rebuild)
    local old = box.space[space_id]
    rebuilds.check_replaceable(slot, old)
    local schema = managed.load_schema(slot, old)
    box.begin()
    local ok, result = pcall(describe_staging_space, old, schema, rebuild)
    box.rollback()
    if not ok then
        error(result, 0)
    end
    return result
end

---@param slot integer
---@param rebuild_by_id table<integer, Rebuild> by the id of the old space
function rebuilds.store_rebuilds(slot, rebuild_by_id)
    box.atomic(function()
        for space_id, rebuild in pairs(rebuild_by_id) do
            -- The daemon may have swapped the space since the caller read its id.
            if box.space[space_id] and box.space[space_id].name == rebuild.name then
                records.get_space():replace({slot, REBUILD, space_id, '', rebuild})
            end
        end
    end)
end

---@param slot integer
---@param epoch string
---@param space_id integer
---@param reserved_ids integer[]
function rebuilds.ensure_staging_space(slot, epoch, space_id, reserved_ids)
    local lease = leases.get_lease(slot, epoch)
    local record = leases.run_fenced(lease, nil, function() return lease.state:get({slot, REBUILD, space_id, ''}) end)
    local rebuild = record[5]
    local old = box.space[space_id]
    local schema = managed.load_schema(slot, old)
    local space = box.space[rebuild.staging_name]
        or box.atomic(staging.create_space, old, schema, rebuild, reserved_ids)
    leases.run_fenced(lease, nil, function()
        local space_record = lease.state:get({slot, 'space', space.id, ''})
        if space_record and space_record[5].name == space.name then
            return
        end
        -- Tarantool reuses the id of a dropped space.
        removal.delete_records(slot, space.id)
        local signature = schema.format and managed.compute_signature(space:format())
        lease.state:replace({slot, records.MANAGED_SCHEMA, space.id, '', {format = signature, indexes = {}}})
    end)
end

---@param slot integer
---@param epoch string
---@param space_id integer
---@param staging_name string
function rebuilds.abandon_rebuild(slot, epoch, space_id, staging_name)
    leases.run_fenced(leases.get_lease(slot, epoch), nil, function(lease)
        local record = lease.state:get({slot, REBUILD, space_id, ''})
        if record and record[5].staging_name == staging_name then
            lease.state:delete({slot, REBUILD, space_id, ''})
        end
    end)
end

---@param slot integer
---@param name string
---@param staging_name string
---@param message string why the swap has failed
function rebuilds.store_swap_error(slot, name, staging_name, message)
    local state = records.get_space()
    box.atomic(function()
        local record = box.space[name] and state:get({slot, REBUILD, box.space[name].id, ''})
        local rebuild = record and record[5]
        if rebuild and rebuild.staging_name == staging_name then
            rebuild.swap_error = message
            state:replace({slot, REBUILD, record[3], '', rebuild})
        end
    end)
end

return rebuilds
