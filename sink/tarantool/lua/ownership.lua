-- Decides which spaces a daemon may map, and whether it may replace the daemon that has the same binlog_pos_key.
local modules = ...
local ddl = modules.ddl
local errors = modules.errors
local list_slots = modules.stored_state.list_slots
local records = modules.records
local shared_spaces = modules.shared_spaces

local DELETE_SLOT = 'local s = box.space.ReplicationState for _, r in ipairs(s:select(%s)) do '
    .. 's:delete({r:unpack(1, 4)}) end'

local ownership = {}

---@param slot integer
---@return string
function ownership.format_slot(slot)
    return (tostring(slot):gsub('ULL$', ''))
end

---@param reference string|integer
---@return string? what the space is, if it holds Tarantool's or the daemon's own data
local function describe_reserved(reference)
    local space = box.space[reference]
    local id = space and space.id or type(reference) == 'number' and reference
    local name = space and space.name or tostring(reference)
    if id and id >= box.schema.SYSTEM_ID_MIN and id <= box.schema.SYSTEM_ID_MAX then
        return 'a system space of Tarantool'
    elseif name == records.SPACE_NAME or ddl.is_auxiliary_name(name) then
        return "replicatord's internal space " .. name
    end
end

---@param log_reference string|integer
---@return string? why the space cannot hold the position
function ownership.find_log_conflict(log_reference)
    local reserved = describe_reserved(log_reference)
    return reserved
        and ('tarantool.binlog_pos_space %s is %s; use another space'):format(log_reference, reserved)
end

---@param space box.space
---@param slots integer[]
---@return boolean whether space holds the position of any of slots
local function is_position_space(space, slots)
    for _, slot in ipairs(slots) do
        local position = records.get_space():get({slot, 'position', 0, ''})
        if position and position[5].log == space.id then
            return true
        end
    end
    return false
end

---@param log_reference string|integer
---@param reference string|integer
---@return string? why no daemon may map the space
function ownership.find_reserved_conflict(log_reference, reference)
    local space = box.space[reference]
    local reserved = describe_reserved(reference)
    local is_log = reference == log_reference or (space and space.name or reference) == 'ReplicationLog'
        or space and (space == box.space[log_reference] or is_position_space(space, list_slots(records.get_space())))
    if is_log and not reserved then
        reserved = "replicatord's internal space for the position (tarantool.binlog_pos_space)"
    end
    return reserved and ('space %s is %s; map the table to another space'):format(reference, reserved)
end

---@param slot integer
---@param kind string
---@param space box.space
---@return boolean whether slot has a record of kind for space, and not for an earlier space with the same id
local function has_record(slot, kind, space)
    local record = records.get_space():get({slot, kind, space.id, ''})
    return record ~= nil and (record[5].name == space.name or tonumber(record[5].name) == space.id)
end

---@param slot integer
---@param space box.space?
---@param may_share boolean whether the key that the daemon writes may start with $source
---@return string? why the daemon of slot may not map space
function ownership.find_owner_conflict(slot, space, may_share)
    for _, other in ipairs(list_slots(space and records.get_space())) do
        -- Format 1 has no identities. If two of its slots have the space, the first to be upgraded keeps it.
        local is_owner = other ~= slot and (has_record(other, records.IDENTITY, space)
            or has_record(other, 'space', space) and not has_record(slot, 'space', space))
        local source = is_owner and shared_spaces.find_source(other, space)
        if source and not may_share then
            return ('space %s is shared with source %q (binlog_pos_key %s); set mysql.name, and start the key with '
                .. '$source, as in columns: [{name: $source, key: true}, id]; or use another space')
                :format(space.name, source.name, ownership.format_slot(other))
        elseif is_owner and not source then
            return ("space %s is replicated under binlog_pos_key %s; remove it from that daemon's configuration first, "
                .. 'or start its key with $source in both. '
                .. "If that daemon is decommissioned, run in Tarantool's console: " .. DELETE_SLOT)
                :format(space.name, ownership.format_slot(other), tostring(other))
        end
    end
end

---Raises PERMANENT if request names a space that its daemon may not write.
---@param request LeaseRequest
function ownership.check_spaces(request)
    local conflict = ownership.find_log_conflict(request.log)
    for _, reference in ipairs(request.references) do
        conflict = conflict or ownership.find_reserved_conflict(request.log, reference)
            or ownership.find_owner_conflict(request.slot, box.space[reference], request.source_name ~= nil)
    end
    if conflict then
        errors.raise(errors.PERMANENT, '%s', conflict)
    end
end

---@param request LeaseRequest
---@return string[] unmapped the spaces that are replicated under the slot and that request lacks
---@return integer stored_count the number of spaces that are replicated under the slot
local function list_unmapped(request)
    local is_mapped = {}
    for _, reference in ipairs(request.references) do
        is_mapped[tostring(reference)] = true
        is_mapped[box.space[reference] and box.space[reference].id or ''] = true
    end
    local state = records.get_space()
    local unmapped = {}
    local stored_count = 0
    for _, record in ipairs(state and state:select({request.slot, 'space'}) or {}) do
        if not record[5].auxiliary then
            stored_count = stored_count + 1
            if not is_mapped[record[3]] and not is_mapped[record[5].name] then
                table.insert(unmapped, record[5].name)
            end
        end
    end
    return unmapped, stored_count
end

---Raises OTHER_SPACES if granting request would stop the replication of another daemon's spaces.
---Only a restart or a reload may remove spaces, and only the same configuration file may replace them all.
---@param request LeaseRequest
---@param is_standby boolean whether the daemon has seen another one hold the lease
function ownership.check_takeover(request, is_standby)
    local unmapped, stored_count = list_unmapped(request)
    if #unmapped == 0 then
        return
    end
    local slot = ownership.format_slot(request.slot)
    local names = table.concat(unmapped, ', ', 1, math.min(#unmapped, 5)) .. (#unmapped > 5 and ', ...' or '')
    local config = records.get_space():get({request.slot, records.CONFIG_PATH, 0, ''})
    if #unmapped == stored_count and config and config[5] ~= request.config_path then
        errors.raise(errors.OTHER_SPACES, 'binlog_pos_key %s is used by %s for other spaces (%s); give this daemon '
            .. "its own tarantool.binlog_pos_key. If that daemon is decommissioned, run in Tarantool's console: "
            .. DELETE_SLOT, slot, config[5], names, tostring(request.slot))
    elseif is_standby then
        errors.raise(errors.OTHER_SPACES, 'the daemon with binlog_pos_key %s replicates spaces that this one does not '
            .. 'map (%s), so this one will not take over; give both the same spaces, or give this one its own '
            .. 'tarantool.binlog_pos_key. If that daemon is decommissioned, restart this one', slot, names)
    end
end

return ownership
