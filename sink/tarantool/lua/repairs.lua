-- Reports the writes of a verification that change a tuple.
--
-- Invariant: a difference is reported only if no stored record says that the daemon has yet to change the tuple.
-- Counter-example: a cascade has deleted a row, and verification reaches its tuple before the lookup does.
-- Test: TestVerificationReportsNothingUnderWrites.
jit.off(true, true)

local msgpack = require('msgpack')
local modules = ...
local cascades = modules.cascades
local raw = modules.raw
local records = modules.records

local MISSING_TUPLE = 'missing_tuple'
local EXTRA_TUPLE = 'extra_tuple'
local WRONG_TUPLE = 'wrong_tuple'

local repairs = {}

---@param space_id integer?
---@param key string
---@return string? the stored tuple
local function find_tuple(space_id, key)
    local tuple = space_id and raw.get(space_id, raw.get_span(key)) or 0
    return tuple ~= 0 and raw.get_bytes(tuple) or nil
end

---@param lease Lease
---@param space Space
---@return boolean whether the daemon has yet to change tuples of space whose keys are not pending
local function has_pending_changes(lease, space)
    return space.view ~= nil and space.view.pending_count > 0
        or cascades.has_unknown_keys(lease, space)
        or #lease.state:select({lease.slot, records.APPLIER_REQUEST, space.id}, {limit = 1}) > 0
end

---Reports the tuples that a write has evicted from a unique index. They had the value of another row.
---@param lease Lease
---@param space Space
---@param key string the key that was written
---@param first_index integer of the write's events
local function report_evictions(lease, space, key, first_index)
    for i = first_index, #lease.events do
        local event = lease.events[i]
        if event.kind == records.PENDING_KEY and event.name ~= key then
            records.append_event(lease, WRONG_TUPLE, space.id, event.name)
        end
    end
end

---Calls write, unless key is pending or rejected, and reports a repair if that changes its tuple or its unmatched row.
---@param lease Lease
---@param space Space
---@param key string
---@param write fun(...)
---@param ... any the arguments of write
function repairs.repair_key(lease, space, key, write, ...)
    if records.is_key_pending(lease, space.id, key) then
        return
    end
    local first_event_index = #(lease.events or {}) + 1
    local old = find_tuple(space.id, key)
    local old_unmatched = find_tuple(space.unmatched_id, key)
    write(...)
    local new = find_tuple(space.id, key)
    if new == old and find_tuple(space.unmatched_id, key) == old_unmatched or has_pending_changes(lease, space) then
        return
    end
    local kind = new and not old and MISSING_TUPLE or old and not new and EXTRA_TUPLE or WRONG_TUPLE
    records.append_event(lease, kind, space.id, key)
    report_evictions(lease, space, key, first_event_index)
end

---@param space Space
---@param key string
---@param presence_field integer that of a joined mapping, or 0 for the root
---@return boolean whether space has the row of that mapping
local function is_row_stored(space, key, presence_field)
    local tuple = find_tuple(space.id, key)
    if presence_field == 0 then
        return tuple ~= nil
    end
    tuple = tuple or find_tuple(space.unmatched_id, key)
    return tuple ~= nil and msgpack.decode(tuple)[presence_field] ~= nil
end

---Implements Batch.CheckOrphans.
---@param lease Lease
---@param space Space
---@param _ string
---@param operand string the limit and the orphans
function repairs.check_orphans(lease, space, _, operand)
    local limit, orphans = unpack((msgpack.decode(operand)))
    local orphan_keys = {}
    for _, orphan in ipairs(orphans) do
        local key, presence_field = unpack(orphan)
        if is_row_stored(space, key, presence_field) and not records.is_key_pending(lease, space.id, key) then
            table.insert(orphan_keys, key)
        end
    end
    local is_conclusive = not has_pending_changes(lease, space)
    if #orphan_keys > limit then
        return records.append_event(lease, 'orphan_check', space.id, is_conclusive and 'over_limit' or 'inconclusive')
    end
    records.append_event(lease, 'orphan_check', space.id, 'accepted')
    for _, key in ipairs(orphan_keys) do
        records.add_pending_key(lease, space.id, key)
        if is_conclusive then
            records.append_event(lease, EXTRA_TUPLE, space.id, key)
        end
    end
end

return repairs
