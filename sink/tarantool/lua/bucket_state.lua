-- Finds the buckets of a vshard storage that are not at its checkpoint. It reads only stored data, so it is right
-- on a replica and with no daemon. Triggers limit each call to the buckets that have changed since the last one.
local modules = ...
local bucket_watcher = modules.bucket_watcher

local bucket_state = {
    -- The kind of the record that says what is wrong with the cluster.
    CLUSTER_ERROR = 'cluster_error',
}

---@alias BucketCondition 'unreadable'|'outdated'|'incomplete'

---@class BucketCache
---@field spaces box.space[] those that have the cache's triggers
---@field changed table<integer, true>
---@field conditions table<integer, BucketCondition> of the buckets that are not owned, or that are no longer here

---@type table<integer, BucketCache>
local cache_by_slot = {}

---@param record BucketRecord?
---@return boolean whether a space may lack rows of the bucket that its log does not have either
local function needs_load(record)
    for _, need in pairs(record and record.scans or {}) do
        if need.is_incomplete then
            return true
        end
    end
    return false
end

---@param slot integer
---@param bucket_id integer
---@return BucketCondition?
local function compute_condition(slot, bucket_id)
    local bucket = box.space._bucket:get(bucket_id)
    local record, marker = bucket_watcher.read_bucket(slot, bucket_id)
    if not bucket then
        return record and record.is_owned and 'unreadable' or nil
    elseif not bucket_watcher.IS_READABLE[bucket[2]] then
        return 'unreadable'
    elseif bucket_watcher.is_owned(record, marker) then
        return nil
    end
    return marker and marker[4] and not needs_load(record) and 'outdated' or 'incomplete'
end

---@param slot integer
---@return BucketCache? nil if a space is missing
local function get_cache(slot)
    local buckets = box.space._bucket
    local records = box.space[bucket_watcher.RECORDS_NAME]
    local markers = box.space[bucket_watcher.MARKERS_NAME]
    local cache = cache_by_slot[slot]
    if cache and cache.spaces[1] == buckets and cache.spaces[2] == records and cache.spaces[3] == markers then
        return cache
    elseif not (buckets and records and markers and records.index[0] and markers.index[0]) then
        return nil
    end
    cache = {spaces = {buckets, records, markers}, changed = bucket_watcher.list_buckets(slot), conditions = {}}
    local function record_change(bucket_id)
        cache.changed[bucket_id] = true
    end
    bucket_watcher.watch_space(buckets, 1, record_change)
    bucket_watcher.watch_space(records, 2, record_change)
    bucket_watcher.watch_space(markers, 2, record_change)
    cache_by_slot[slot] = cache
    return cache
end

---@param slot integer
---@return table<integer, BucketCondition>? nil if a space that describes the buckets is missing
function bucket_state.get_conditions(slot)
    local cache = get_cache(slot)
    if not cache then
        return nil
    elseif next(cache.changed) then
        for bucket_id in pairs(cache.changed) do
            cache.conditions[bucket_id] = compute_condition(slot, bucket_id)
        end
        -- A transaction may read an older version.
        if not (box.cfg.memtx_use_mvcc_engine and box.is_in_txn()) then
            cache.changed = {}
        end
    end
    return cache.conditions
end

---Returns the best state that the buckets allow a sharded space.
---@param slot integer
---@return string state
---@return string? reason
---@return boolean is_moving whether vshard may be inserting or deleting tuples, so that lengths prove nothing
function bucket_state.compute_state(slot)
    local conditions = bucket_state.get_conditions(slot)
    if not conditions then
        return 'stale', '_bucket, or a space in which the daemon tracks it, was dropped', true
    end
    local cluster_error = box.space.ReplicationState:get({slot, bucket_state.CLUSTER_ERROR, 0, ''})
    local is_moving = next(conditions) ~= nil
    if cluster_error then
        return 'stale', cluster_error[5], is_moving
    end
    local outdated_id = nil
    for bucket_id, condition in pairs(conditions) do
        if condition == 'incomplete' then
            return 'loading', ('bucket %d has yet to be loaded'):format(bucket_id), true
        elseif condition == 'outdated' then
            outdated_id = bucket_id
        end
    end
    if outdated_id then
        return 'refreshing', ('bucket %d is moving, and may lack recent changes'):format(outdated_id), true
    end
    return 'ready', nil, is_moving
end

---@param slot integer
---@return fun(): boolean whether each readable bucket that lacks changes now has since caught up or left
function bucket_state.track_moves(slot)
    local bucket_ids = table.copy(bucket_state.get_conditions(slot) or {})
    return function()
        local conditions = bucket_state.get_conditions(slot) or {}
        for bucket_id in pairs(bucket_ids) do
            if (conditions[bucket_id] or 'unreadable') == 'unreadable' then
                bucket_ids[bucket_id] = nil
            end
        end
        return next(bucket_ids) == nil
    end
end

---@param slot integer
---@return {id: integer, token: string}[] the buckets that are readable and at the checkpoint
function bucket_state.list_owned(slot)
    local conditions = bucket_state.get_conditions(slot)
    local owned = {}
    for _, bucket in ipairs(conditions and box.space._bucket:select() or {}) do
        if not conditions[bucket[1]] then
            table.insert(owned, {id = bucket[1], token = bucket_watcher.read_bucket(slot, bucket[1]).token})
        end
    end
    return owned
end

return bucket_state
