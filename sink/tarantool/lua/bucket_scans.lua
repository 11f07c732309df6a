-- Records, for each bucket that is in transit, the spaces whose rows must be scanned after its adoption.
-- A scan that runs while a bucket is in transit does not repair that bucket.
local modules = ...
local bucket_tracker = modules.bucket_tracker
local records = modules.records
local space_state = modules.space_state

---@class ScanNeed
---@field is_incomplete boolean? whether rows may be missing
---@field is_guarded boolean? whether the deletion guard applies

local bucket_scans = {}

---@param lease Lease
---@param space Space
---@return ScanNeed? nil if the space needs no more than its pending keys to be ready
local function find_need(lease, space)
    local function select_records(kind, space_id, limit)
        return lease.state:select({lease.slot, kind, space_id}, {limit = limit})
    end
    local record = select_records('space', space.id)[1]
    if not record then
        return {is_incomplete = true}
    end
    local stored = record[5]
    local need = {is_incomplete = stored.incomplete or stored.blocked, is_guarded = stored.guarded}
    local requests = select_records(records.APPLIER_REQUEST, space.id)
    for _, request in ipairs(requests) do
        need.is_incomplete = need.is_incomplete or request[5].emptied
    end
    local has_job = (stored.clean_after or 0) > (stored.finished or 0)
    local has_unlisted_rows = lease.state:get({lease.slot, records.REJECTED_ROW, space.id, ''}) ~= nil
    -- The log has each cascade that needs no auxiliary space.
    local has_unlogged_cascade = space.input_indexes[1] and space_state.has_pending_cascade(record, select_records)
    local is_needed = has_job or #requests > 0 or has_unlisted_rows or has_unlogged_cascade
    return is_needed and need or nil
end

---@param space Space
---@param bucket_id integer
---@return boolean whether space or its auxiliary space has a tuple in the bucket
local function has_tuples(space, bucket_id)
    for _, object in pairs(space.object_by_reference) do
        if object.index.bucket_id and object:len() > 0 and object.index.bucket_id:min(bucket_id) then
            return true
        end
    end
    return false
end

---@param lease Lease
---@param bucket_id integer one whose tuples are at no known position
---@return table<string, ScanNeed> by space name, the scans that the bucket needs beyond an initial load
function bucket_scans.list_loads(lease, bucket_id)
    local scans = {}
    for _, space in ipairs(lease.tracker.spaces) do
        local stored = lease.state:get({lease.slot, 'space', space.id, ''})[5]
        local is_load_pending = stored.incomplete and (stored.scans or 0) == 0
        -- The load of a space that was empty is not guarded, and deletes nothing.
        local is_covered = is_load_pending and (stored.guarded or not has_tuples(space, bucket_id))
        if not space.view and not is_covered then
            scans[space.name] = {is_incomplete = true, is_guarded = true}
        end
    end
    return scans
end

---Merges need into scans, and reports whether that has changed them.
---@param scans table<string, ScanNeed>
---@param space_name string
---@param need ScanNeed
---@return boolean
function bucket_scans.merge_need(scans, space_name, need)
    local known = scans[space_name]
    local merged = setmetatable({
        is_incomplete = need.is_incomplete or known and known.is_incomplete or nil,
        is_guarded = need.is_guarded or known and known.is_guarded or nil,
    }, {__serialize = 'map'})
    scans[space_name] = merged
    return not known or known.is_incomplete ~= merged.is_incomplete or known.is_guarded ~= merged.is_guarded
end

---@param space Space
---@param bucket_id integer one that is in transit
---@param need ScanNeed
function bucket_scans.add_need(space, bucket_id, need)
    local record = space.tracker.transfers[bucket_id]
    -- The tuples of a derived space are computed again at each adoption.
    if not record or space.view then
        return
    end
    record.scans = record.scans or {}
    if bucket_scans.merge_need(record.scans, space.name, need) then
        bucket_tracker.store_record(space.tracker, bucket_id, record)
    end
end

---Gives the buckets in bucket_ids the scans that the spaces need now.
---@param lease Lease
---@param bucket_ids integer[]
function bucket_scans.add_current_needs(lease, bucket_ids)
    for _, space in ipairs(#bucket_ids > 0 and lease.tracker.spaces or {}) do
        local need = find_need(lease, space)
        for _, bucket_id in ipairs(need and bucket_ids or {}) do
            bucket_scans.add_need(space, bucket_id, need)
        end
    end
end

---Runs after the state of space has changed.
---@param lease Lease
---@param space Space
---@param is_forced boolean whether rows have changed that only the storage's own tuples can identify
function bucket_scans.review_space(lease, space, is_forced)
    local tracker = lease.tracker
    local need = find_need(lease, space) or is_forced and {} or nil
    for bucket_id in pairs(need and tracker.transfers or {}) do
        bucket_scans.add_need(space, bucket_id, need)
    end
    tracker.incomplete_ids[space.id] = need and need.is_incomplete or nil
end

return bucket_scans
