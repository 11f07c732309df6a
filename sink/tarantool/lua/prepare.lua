-- Prepares the mapped spaces under a lease, before the batches that write them.
local modules = ...
local audit = modules.audit
local ddl = modules.ddl
local errors = modules.errors
local external_changes = modules.external_changes
local identity = modules.identity
local leases = modules.leases
local ownership = modules.ownership
local records = modules.records
local shared_audit = modules.shared_audit
local shared_spaces = modules.shared_spaces
local sharing = modules.sharing
local source_latches = modules.source_latches
local spaces = modules.spaces
local storage = modules.storage
local views = modules.views

local prepare = {}

---@param lease Lease
---@param space box.space?
---@param definition SpaceDefinition
local function check_owner(lease, space, definition)
    local conflict = ownership.find_owner_conflict(lease.slot, space, definition.source ~= nil)
    if conflict then
        errors.raise(errors.PERMANENT, '%s', conflict)
    end
end

---@param lease Lease
---@param space box.space
local function clear_audit(lease, space)
    for _, object in pairs({space, ddl.get_auxiliary_spaces(space.id, lease.slot)}) do
        lease.lengths[object.id] = nil
        lease.write_counts[object.id] = nil
    end
end

---Reserves space for the slot, and requests a resync if it has lost tuples.
---@param lease Lease
---@param space box.space
---@param definition SpaceDefinition
local function reserve_space(lease, space, definition)
    local cause, is_incomplete = identity.find_change(lease, space)
    leases.run_fenced(lease, nil, function()
        check_owner(lease, space, definition)
        if not lease.state:get({lease.slot, records.IDENTITY, space.id, ''}) then
            identity.store_identity(lease, space, {name = tostring(definition.reference), source = definition.source})
        end
        if cause and not definition.rebuild then
            local _, is_emptied = external_changes.find_length_change(space, lease.lengths)
            records.request_resync(lease, space.id, cause, is_incomplete or is_emptied)
            clear_audit(lease, space)
        end
    end)
end

---@param slot integer
---@param epoch string
---@param definition SpaceDefinition
---@return table sink.SpaceInfo
local function ensure_space(slot, epoch, definition)
    local lease = leases.get_lease(slot, epoch)
    local existing = box.space[definition.reference]
    if existing then
        sharing.check_definition(slot, definition)
        sharing.adapt_definition(slot, existing, definition)
        reserve_space(lease, existing, definition)
    else
        leases.run_fenced(lease, nil, function() end)
    end
    -- DDL yields, so it cannot be part of a transaction.
    local info = spaces.ensure_mapped_space(lease, definition)
    local space = box.space[info.id]
    local value = identity.compute_identity(slot, space, definition)
    leases.run_fenced(lease, nil, function()
        if not existing then
            sharing.reset_other_sources(lease, space)
        end
        check_owner(lease, space, definition)
        identity.store_identity(lease, space, value)
        if info.is_new then
            clear_audit(lease, space)
            lease.state:delete({slot, shared_spaces.TUPLE_COUNT, space.id, ''})
        end
        if definition.source then
            shared_audit.start_counting(slot, space, definition.source)
        end
    end)
    return info
end

---Creates or alters a space. No batch may be in flight: Tarantool 2.6 builds
---an index over a HASH key without the concurrent writes, and later crashes.
---@param slot integer
---@param epoch string
---@param definition SpaceDefinition
---@return table sink.SpaceInfo
function prepare.ensure_space(slot, epoch, definition)
    local may_share = leases.get_lease(slot, epoch).may_share
    return source_latches.run_exclusively(may_share, ensure_space, slot, epoch, definition)
end

---@param lease Lease
---@param list Space[]
local function store_spaces(lease, list)
    local lengths = setmetatable({}, {__serialize = 'map'})
    for i, space in ipairs(list) do
        audit.bind_objects(space)
        lease.spaces[i - 1] = space
        for _, object in ipairs(space.audited_objects) do
            lengths[object.id] = lease.lengths[object.id]
        end
    end
    lease.lengths = lengths
    views.register_views(lease, list)
    storage.register_spaces(lease, list)
    for _, space in ipairs(list) do
        audit.check_space(lease, space)
        audit.record_space(lease, space)
    end
    identity.delete_unmapped(lease)
    lease.state:replace({lease.slot, records.CONFIG_PATH, 0, '', lease.config_path})
end

---@param slot integer
---@param epoch string
---@param list Space[] in the order of the indexes that batches use
function prepare.register_spaces(slot, epoch, list)
    leases.run_fenced(leases.get_lease(slot, epoch), nil, store_spaces, list)
end

---@param slot integer
---@param epoch string
---@param name_prefix string
---@param kept_names string[]
function prepare.drop_auxiliary_spaces(slot, epoch, name_prefix, kept_names)
    leases.run_fenced(leases.get_lease(slot, epoch), nil, function() end)
    spaces.drop_auxiliary_spaces(slot, name_prefix, kept_names)
end

return prepare
