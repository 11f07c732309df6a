-- Detects changes that another writer, or a restart, has made to the replicated spaces.
local ffi = require('ffi')

local modules = ...
local shared_spaces = modules.shared_spaces
local tuple_reader = modules.tuple_reader

-- It is several times as fast as space:len, and returns -1 for an error.
ffi.cdef('intptr_t replicatord_get_length(uint32_t, uint32_t) asm("box_index_len");')

local EMPTY = {}

-- The TupleReader of each slot's position in ReplicationLog.
local log_reader_by_slot = {}

local external_changes = {}

---@param subject string
---@param expected integer
---@param length integer
---@return string cause
---@return boolean is_incomplete
function external_changes.describe_length_change(subject, expected, length)
    local cause = ('an external writer changed the length of %s from %d to %d'):format(subject, expected, length)
    return cause, 2 * length < expected
end

---@param tuple box.tuple of ReplicationLog
---@return any[]
local function decode_log_tuple(tuple)
    return {tuple[1], tuple[2], tuple[3]}
end

---@param space box.space
---@param lengths table<integer, integer> the recorded lengths, by id
---@return string? cause
---@return boolean? is_incomplete
function external_changes.find_length_change(space, lengths)
    local expected = lengths[space.id]
    local length = expected and tonumber(ffi.C.replicatord_get_length(space.id, 0))
    if expected and length >= 0 and length ~= expected then
        return external_changes.describe_length_change(space.name, expected, length)
    end
end

---@param space box.space
---@return string? what identifies this instance's tuples, if replication does not keep them equal to the others'
function external_changes.get_copy_id(space)
    if space.temporary then
        return package.loaded['replicatord.run_id']
    end
    return space.is_local and box.info.uuid or nil
end

---@param space_id integer
---@return integer? nil if the caller may not read it
function external_changes.get_truncation_count(space_id)
    local ok, tuple = pcall(box.space._truncate.get, box.space._truncate, space_id)
    return ok and (tuple and tuple[2] or 0) or nil
end

---@param space box.space
---@param identity Identity
---@return string? cause why the tuples may differ from those that the last batch left
---@return boolean? is_incomplete
function external_changes.find_identity_change(space, identity)
    if identity.copy_id and identity.copy_id ~= external_changes.get_copy_id(space) then
        local cause = space.temporary and 'the space is temporary, and was last written by another Tarantool process'
        return cause or 'the space is local, and was last written on another instance', true
    end
    -- The JIT cannot compile a loop with pairs, even an empty one.
    if not identity.truncation_counts and not identity.auxiliary_ids then
        return nil
    end
    for id, expected in pairs(identity.truncation_counts or EMPTY) do
        if box.space[id] and (external_changes.get_truncation_count(id) or expected) ~= expected then
            return box.space[id].name .. ' was truncated', id == space.id
        end
    end
    for name, id in pairs(identity.auxiliary_ids or EMPTY) do
        if not box.space[name] or box.space[name].id ~= id or not box.space[name].index[0] then
            return name .. ' was dropped', false
        end
    end
end

---@param position box.tuple the `position` record
---@return boolean
function external_changes.is_position_modified(position)
    local slot = position[1]
    local checkpoint = position[5]
    -- A large slot is cdata, which cannot be a key.
    local slot_key = type(slot) == 'number' and slot or tostring(slot)
    local reader = log_reader_by_slot[slot_key] or tuple_reader.new_reader({slot}, decode_log_tuple)
    log_reader_by_slot[slot_key] = reader
    -- A caller who may not read ReplicationLog sees this in the daemon's error instead.
    local ok, logged = pcall(tuple_reader.read_fields, reader, box.space[checkpoint.log])
    return ok and (not logged or logged[2] ~= checkpoint.file or logged[3] ~= checkpoint.position)
end

---@param space box.space
---@param identity Identity?
---@param lengths table<integer, integer>
---@return string? cause a change that the daemon has not detected yet
---@return boolean? is_incomplete
function external_changes.find_external_change(space, identity, lengths)
    if identity and identity.source and not identity.source.has_calls then
        lengths = setmetatable({[space.id] = shared_spaces.find_other_length(space) or false}, {__index = lengths})
    end
    local length_cause, is_emptied = external_changes.find_length_change(space, lengths)
    local cause, is_incomplete = external_changes.find_identity_change(space, identity or EMPTY)
    cause = cause or length_cause
    if identity and identity.auxiliary_ids then
        for name in pairs(identity.auxiliary_ids) do
            cause = cause or external_changes.find_length_change(box.space[name], lengths)
        end
    end
    return cause, is_incomplete or is_emptied
end

return external_changes
