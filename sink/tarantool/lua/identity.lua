-- The `identity` record of a mapped space. It reserves the space for one binlog_pos_key, and
-- describes the objects that hold the tuples, so that their loss is noticed after any downtime.
local uuid = require('uuid')
local modules = ...
local ddl = modules.ddl
local external_changes = modules.external_changes
local records = modules.records
local shared_spaces = modules.shared_spaces
local stored_state = modules.stored_state

---@class Identity
---@field name string the space as the configuration file names it
---@field source Source? for a shared space
---@field copy_id string? for a local or temporary space, the instance or process whose copy is current
---@field auxiliary_ids table<string, integer>? by name
---@field truncation_counts table<integer, integer>? by id, for vinyl spaces

-- Identifies this run of the Tarantool process.
package.loaded['replicatord.run_id'] = package.loaded['replicatord.run_id'] or uuid.str()

-- The Lua object that each space id had when it was last prepared. It changes only if the space is dropped.
local object_by_id = {}

local identity = {}

---@param lease Lease
---@param space box.space
---@return string? cause why the tuples may differ from those that the last batch left
---@return boolean? is_incomplete
function identity.find_change(lease, space)
    local record = lease.state:get({lease.slot, records.IDENTITY, space.id, ''})
    if not record then
        return nil
    end
    if object_by_id[space.id] and object_by_id[space.id] ~= space then
        return 'the space was dropped and created again', true
    end
    return external_changes.find_identity_change(space, record[5])
end

---@param slot integer
---@param space box.space
---@param definition SpaceDefinition
---@return Identity
function identity.compute_identity(slot, space, definition)
    local value = {name = tostring(definition.reference), copy_id = external_changes.get_copy_id(space)}
    value.source = definition.source
    local objects = definition.has_calls and {} or {space}
    for _, auxiliary in pairs({ddl.get_auxiliary_spaces(space.id, slot)}) do
        value.auxiliary_ids = value.auxiliary_ids or {}
        value.auxiliary_ids[auxiliary.name] = auxiliary.id
        table.insert(objects, auxiliary)
    end
    if space.engine == 'vinyl' then
        value.truncation_counts = setmetatable({}, {__serialize = 'map'})
        for _, object in ipairs(objects) do
            value.truncation_counts[object.id] = external_changes.get_truncation_count(object.id)
        end
    end
    return value
end

---@param lease Lease
---@param space box.space
---@param value Identity
function identity.store_identity(lease, space, value)
    lease.state:replace({lease.slot, records.IDENTITY, space.id, '', value})
    lease.identities[space.id] = value
    object_by_id[space.id] = space
end

---@param slot integer
---@param space box.space a shared one
function identity.mark_unmapped(slot, space)
    local value = shared_spaces.find_identity(slot, space)
    value.source.is_unmapped = true
    records.get_space():replace({slot, records.IDENTITY, space.id, '', value})
end

---@param record box.tuple an IDENTITY record
---@return boolean whether readers can see tuples of its source in a shared space
local function has_shared_tuples(record)
    local space = stored_state.find_space(record)
    local source = record[5].source
    return space and source and not ddl.is_auxiliary_name(space.name) and shared_spaces.has_tuples(space, source)
end

---Releases the spaces that were not prepared under lease. A source stays known while it has
---tuples in a shared space, or the other sources would report those outdated tuples as ready.
---@param lease Lease
function identity.delete_unmapped(lease)
    for _, record in ipairs(lease.state:select({lease.slot, records.IDENTITY})) do
        local is_mapped = lease.identities[record[3]] ~= nil
        if not is_mapped and has_shared_tuples(record) then
            identity.mark_unmapped(lease.slot, box.space[record[3]])
        elseif not is_mapped then
            lease.state:delete({lease.slot, records.IDENTITY, record[3], ''})
            lease.state:delete({lease.slot, shared_spaces.TUPLE_COUNT, record[3], ''})
        end
    end
end

return identity
