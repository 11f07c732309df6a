-- Tracks which buckets of a vshard storage the applier may write.
--
-- Invariant: a bucket that the storage owns is exactly at its checkpoint. One that it has released is at
-- the checkpoint once its log is replayed, and its scans are made.
-- Counter-example: a batch writes to a bucket that vshard has begun to send, and the destination never gets the row.
-- Test: TestBucketMovesUnderWrites.
local fiber = require('fiber')
local uuid = require('uuid')
local modules = ...
local bucket_watcher = modules.bucket_watcher
local errors = modules.errors
local raw = modules.raw

-- The statuses in which vshard neither copies nor deletes the bucket's tuples.
local IS_WRITABLE = {active = true, pinned = true, readonly = true}
-- The statuses in which the bucket is on the storage, or may soon be.
local IS_PRESENT = {active = true, pinned = true, readonly = true, sending = true, receiving = true}

---@class BucketTracker
---@field slot integer
---@field buckets box.space _bucket
---@field trigger function the one on _bucket
---@field spaces Space[] the sharded ones
---@field is_owned table<integer, true>
---@field is_foreign table<integer, true> the buckets in _bucket that are not owned
---@field transfers table<integer, BucketRecord> the records of the buckets that are not owned
---@field noted table<integer, true> the buckets that have changed in _bucket since the last batch
---@field written_statuses table<integer, string|false> from the trigger, which sees them before a read under MVCC does
---@field unreported table<integer, true> the buckets whose state the daemon has yet to learn
---@field change_count integer counts the commits and rollbacks in _bucket
---@field changes fiber.cond signals them
---@field incomplete_ids table<integer, true> the sharded spaces that lack rows
---@field change_sequences table<integer, integer> by bucket, the last batch that has found it changed
---@field is_complete boolean? what the markers of the owned buckets say

-- Each slot's last tracker, whose trigger the next one removes. Other loaded versions of this code share the table.
local tracker_by_slot = package.loaded['replicatord.bucket_trackers'] or {}
package.loaded['replicatord.bucket_trackers'] = tracker_by_slot

local bucket_tracker = {}

---@param tracker BucketTracker
---@param bucket_id integer
---@return string? nil if the bucket is not in _bucket
local function get_status(tracker, bucket_id)
    local status = tracker.written_statuses[bucket_id]
    if status == nil then
        local bucket = tracker.buckets:get(bucket_id)
        status = bucket and bucket[2]
    end
    return status or nil
end

---@param tracker BucketTracker
---@param bucket_id integer
---@return boolean whether the bucket's tuples on this storage may still be read or sent
function bucket_tracker.is_present(tracker, bucket_id)
    return IS_PRESENT[get_status(tracker, bucket_id)] == true
end

---@param tracker BucketTracker
---@param bucket_id integer
---@param record BucketRecord? nil deletes it
function bucket_tracker.store_record(tracker, bucket_id, record)
    local space = box.space[bucket_watcher.RECORDS_NAME]
    if record then
        space:replace({tracker.slot, bucket_id, setmetatable(record, {__serialize = 'map'})})
    else
        space:delete({tracker.slot, bucket_id})
    end
    tracker.is_owned[bucket_id] = record and record.is_owned
    tracker.transfers[bucket_id] = record and not record.is_owned and record or nil
end

---Makes the storage the bucket's owner, under a token that names this run of Tarantool.
---@param tracker BucketTracker
---@param bucket_id integer
---@param is_complete boolean for the marker
function bucket_tracker.take_ownership(tracker, bucket_id, is_complete)
    local token = package.loaded['replicatord.run_id'] .. '/' .. uuid.str()
    box.space[bucket_watcher.MARKERS_NAME]:replace({tracker.slot, bucket_id, token, is_complete})
    bucket_tracker.store_record(tracker, bucket_id, {token = token, is_owned = true})
    tracker.is_foreign[bucket_id] = nil
    tracker.unreported[bucket_id] = true
end

---Records in the markers whether any space lacks rows, for a destination that has no daemon to tell it.
---@param tracker BucketTracker
function bucket_tracker.update_markers(tracker)
    local is_complete = next(tracker.incomplete_ids) == nil
    if tracker.is_complete == is_complete then
        return
    end
    tracker.is_complete = is_complete
    for bucket_id in pairs(tracker.is_owned) do
        local record, marker = bucket_watcher.read_bucket(tracker.slot, bucket_id)
        if not marker or marker[4] ~= is_complete then
            box.space[bucket_watcher.MARKERS_NAME]:replace({tracker.slot, bucket_id, record.token, is_complete})
        end
    end
end

---@param tracker BucketTracker
---@param bucket_id integer
local function load_bucket(tracker, bucket_id)
    local record, marker = bucket_watcher.read_bucket(tracker.slot, bucket_id)
    tracker.unreported[bucket_id] = true
    if not IS_WRITABLE[get_status(tracker, bucket_id)] or not bucket_watcher.is_owned(record, marker) then
        tracker.transfers[bucket_id] = record and not record.is_owned and record or nil
        tracker.noted[bucket_id] = true
    elseif record.token:startswith(package.loaded['replicatord.run_id']) then
        tracker.is_owned[bucket_id] = true
    else
        -- After a restart or a failover the storage may have lost commits, and a copy of the bucket that has
        -- them may be elsewhere. That copy must not match this storage's log.
        bucket_tracker.take_ownership(tracker, bucket_id, marker[4])
    end
end

---Starts to track the buckets for lease, in its transaction.
---@param lease Lease
---@param spaces Space[] the sharded ones
---@return BucketTracker
function bucket_tracker.start_tracking(lease, spaces)
    local previous = tracker_by_slot[lease.slot]
    if previous and previous.buckets == box.space._bucket then
        previous.buckets:on_replace(nil, previous.trigger)
    end
    local tracker = {
        slot = lease.slot, buckets = box.space._bucket, spaces = spaces, change_count = 0, changes = fiber.cond(),
        is_owned = {}, is_foreign = {}, transfers = {}, noted = {}, written_statuses = {}, unreported = {},
        incomplete_ids = {}, change_sequences = {},
    }
    tracker.trigger = bucket_watcher.watch_space(tracker.buckets, 1, function(bucket_id, stage, new)
        tracker.noted[bucket_id] = true
        if stage == 'write' then
            tracker.written_statuses[bucket_id] = new ~= nil and new[2]
            return
        elseif stage == 'rollback' then
            tracker.written_statuses[bucket_id] = nil
        end
        tracker.change_count = tracker.change_count + 1
        tracker.changes:broadcast()
    end)
    tracker_by_slot[lease.slot] = tracker
    for bucket_id in pairs(bucket_watcher.list_buckets(lease.slot)) do
        load_bucket(tracker, bucket_id)
    end
    return tracker
end

---Releases the bucket if it has begun to leave, and keeps a record of it for as long as it is present or released.
---@param tracker BucketTracker
---@param bucket_id integer
---@return boolean is_released whether this call has released it
function bucket_tracker.refresh_bucket(tracker, bucket_id)
    local status = get_status(tracker, bucket_id)
    local record, marker = bucket_watcher.read_bucket(tracker.slot, bucket_id)
    local is_owned = IS_WRITABLE[status] and bucket_watcher.is_owned(record, marker)
    local is_released = record ~= nil and record.is_owned and not is_owned
    if is_released then
        bucket_tracker.store_record(tracker, bucket_id, {token = record.token})
    elseif not record and IS_PRESENT[status] then
        bucket_tracker.store_record(tracker, bucket_id, {})
    elseif record and not record.token and not IS_PRESENT[status] then
        bucket_tracker.store_record(tracker, bucket_id, nil)
    end
    tracker.is_owned[bucket_id] = is_owned or nil
    tracker.is_foreign[bucket_id] = status ~= nil and not is_owned or nil
    tracker.unreported[bucket_id] = true
    return is_released == true
end

---@param tracker BucketTracker
---@param bucket_id integer
---@return table sink.BucketState
function bucket_tracker.describe_bucket(tracker, bucket_id)
    local status = get_status(tracker, bucket_id)
    local record, marker = bucket_watcher.read_bucket(tracker.slot, bucket_id)
    local is_owned = tracker.is_owned[bucket_id]
    return {
        id = bucket_id,
        token = record and record.token,
        is_owned = is_owned,
        is_readable = bucket_watcher.IS_READABLE[status],
        is_adoptable = IS_WRITABLE[status] and not is_owned,
        change_sequence = tracker.change_sequences[bucket_id],
        marker_token = not is_owned and marker and marker[3] or nil,
    }
end

---Must precede a truncation of space. A bucket that only passes through the storage is then scanned by its next owner.
---@param slot integer
---@param space box.space
function bucket_tracker.delete_foreign_markers(slot, space)
    local markers = box.space[bucket_watcher.MARKERS_NAME]
    for _, marker in ipairs(markers and space.index.bucket_id and markers:select({slot}) or {}) do
        if not bucket_watcher.is_owned(bucket_watcher.read_bucket(slot, marker[2])) then
            markers:delete({slot, marker[2]})
        end
    end
end

---@param tracker BucketTracker
function bucket_tracker.check_spaces(tracker)
    if box.space._bucket ~= tracker.buckets or not box.space[bucket_watcher.RECORDS_NAME]
        or not box.space[bucket_watcher.MARKERS_NAME] or not box.space[bucket_watcher.LOG_NAME] then
        errors.raise(errors.SPACE_CHANGED, '_bucket, or a space in which the daemon tracks it, was dropped')
    end
end

---@param space Space
---@return boolean whether vshard may be inserting or deleting tuples of space, or may have since the last batch
function bucket_tracker.is_moving(space)
    local tracker = space.tracker
    return tracker ~= nil and (next(tracker.is_foreign) ~= nil or next(tracker.noted) ~= nil)
end

---@param space Space
---@param key string
---@return integer? the bucket of the tuple with key, if it is not owned
function bucket_tracker.find_foreign_bucket(space, key)
    if not bucket_tracker.is_moving(space) then
        return nil
    end
    local key_tuple = raw.new_tuple(key)
    local tuple = box.space[space.id]:get(key_tuple)
    local bucket_id = tuple and tuple[space.bucket_field]
    if not tuple and space.root_input then
        tuple = box.space[space.root_input.id]:get(key_tuple)
        bucket_id = tuple and tuple[space.root_input.bucket_field]
    end
    return space.tracker.is_foreign[bucket_id] and bucket_id or nil
end

return bucket_tracker
