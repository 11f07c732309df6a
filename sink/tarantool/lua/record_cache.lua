-- Caches decoded records of ReplicationState, for replicatord.is_readable. It holds no derived state, so a condition
-- on anything else, such as a space's length, is evaluated at each call.
--
-- Invariant: a cached record equals what a select would return.
-- Counter-example: a reader caches a record while a transaction that changes it waits for the WAL, and that
-- transaction is then rolled back, or under MVCC becomes visible. So its end invalidates the record again.
-- Test: TestIsReadableFollowsEveryRecordChange.
local fiber = require('fiber')

local modules = ...
local stored_state = modules.stored_state
local tuple_reader = modules.tuple_reader

---@class CachedSlot
---@field slot integer
---@field select_records SelectRecords returns tables with the fields of the tuples
---@field results table the results of select_records, by limit, space id and kind
---@field position_reader TupleReader

local NO_RECORDS = {}

local LAZY_FIELDS = {__index = function(fields, number)
    local value = fields.tuple[number]
    fields[number] = value
    return value
end}

local LAZY_LENGTHS = {__index = function(lengths, space_id)
    local length = lengths.tuple[('[8][%d]'):format(space_id)] or false
    lengths[space_id] = length
    return length
end}

---@type box.space?
local watched_space = nil
---@type CachedSlot[]?
local cached_slots = nil
local clear_count = 0
-- A transaction that preceded the trigger ends with no invalidation. Until a later one has
-- committed, the cache lasts for one iteration of the event loop, in which fiber.clock is constant.
local has_seen_commit = false
local loop_time = nil

local record_cache = {}

local function clear_cache()
    cached_slots = nil
    clear_count = clear_count + 1
end

local function handle_first_commit()
    has_seen_commit = true
    clear_cache()
end

---@param space_id integer
local function delete_results(space_id)
    for _, cached in ipairs(cached_slots or {}) do
        for _, results_by_space_id in pairs(cached.results) do
            results_by_space_id[space_id] = nil
        end
    end
end

---@param old box.tuple?
---@param new box.tuple?
local function invalidate_record(old, new)
    if not has_seen_commit then
        box.on_commit(handle_first_commit)
    end
    local record = new or old
    local kind = record[2]
    -- position_reader detects this.
    if kind == 'position' and old and new then
        return
    end
    local space_id = record[3]
    local function invalidate()
        if kind == 'position' or kind == 'format' then
            clear_cache()
        else
            delete_results(space_id)
        end
    end
    invalidate()
    box.on_commit(invalidate)
    box.on_rollback(invalidate)
end

---@param state box.space
---@return boolean whether the caller may see other records than a reader outside a transaction
local function has_read_view(state)
    return box.is_in_txn() and (box.cfg.memtx_use_mvcc_engine or state.engine == 'vinyl')
end

---@param parent table
---@param key string|integer
---@return table parent[key], which is created if it is nil
local function ensure_table(parent, key)
    local child = parent[key]
    if not child then
        child = {}
        parent[key] = child
    end
    return child
end

---@param tuple box.tuple a `position` record
---@return table its fields. They and the lengths are decoded on demand, since each batch replaces them all.
local function decode_position(tuple)
    local lengths = setmetatable({tuple = tuple}, LAZY_LENGTHS)
    return setmetatable({tuple = tuple, [8] = lengths}, LAZY_FIELDS)
end

---@param state box.space
---@param slot integer
---@return CachedSlot
local function new_slot(state, slot)
    local results = {}
    local function select_records(kind, space_id, limit)
        -- If an invalidation occurs while vinyl yields, this table is no longer part of the cache.
        local records_by_kind = ensure_table(ensure_table(results, limit or 0), space_id)
        local records = records_by_kind[kind]
        if records then
            return records
        end
        local tuples = state:select({slot, kind, space_id}, {limit = limit})
        records = #tuples > 0 and {} or NO_RECORDS
        for i, tuple in ipairs(tuples) do
            records[i] = tuple:totable()
        end
        if not has_read_view(state) then
            records_by_kind[kind] = records
        end
        return records
    end
    return {
        slot = slot,
        select_records = select_records,
        results = results,
        position_reader = tuple_reader.new_reader({slot, 'position', 0, ''}, decode_position),
    }
end

---@param state box.space
---@return CachedSlot[] one for each binlog_pos_key in use
function record_cache.list_slots(state)
    if state ~= watched_space then
        state:on_replace(invalidate_record)
        watched_space = state
        has_seen_commit = false
        clear_cache()
    end
    if not has_seen_commit and loop_time ~= fiber.clock() then
        loop_time = fiber.clock()
        clear_cache()
    end
    if cached_slots then
        return cached_slots
    end
    local initial_clear_count = clear_count
    local slots = {}
    for i, slot in ipairs(stored_state.list_slots(state)) do
        slots[i] = new_slot(state, slot)
    end
    if clear_count == initial_clear_count and not has_read_view(state) then
        cached_slots = slots
    end
    return slots
end

return record_cache
