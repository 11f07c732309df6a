-- Names the spaces that describe a vshard storage's buckets, and reports the changes to them.
local bucket_watcher = {
    -- Local to a storage: [slot, bucket, BucketRecord].
    RECORDS_NAME = 'ReplicationBuckets',
    -- Local to a storage; see bucket_log.lua.
    LOG_NAME = 'ReplicationBucketLog',
    -- Sharded, so vshard moves each marker with its bucket: [slot, bucket_id, token, is_complete].
    MARKERS_NAME = 'ReplicationBucketMarkers',
    -- The statuses in which vshard serves reads from a bucket.
    IS_READABLE = {active = true, pinned = true, readonly = true, sending = true},
}

---@class BucketRecord a storage's state of a bucket that it owns, has released, or is receiving
---@field token string? that of the marker, from when the storage adopts the bucket until another does
---@field is_owned boolean?
---@field scans table<string, ScanNeed>? by space name, the scans that the bucket's log cannot replace
---@field is_truncated boolean? whether the log was dropped for its size

---Calls on_change for each change to space, and again when that commits or is rolled back.
---A trigger that raised would fail vshard's own transaction, so on_change must not.
---@param space box.space
---@param bucket_field integer
---@param on_change fun(bucket_id: integer, stage: 'write'|'commit'|'rollback', new: box.tuple?)
---@return function trigger
function bucket_watcher.watch_space(space, bucket_field, on_change)
    return space:on_replace(function(old, new)
        local bucket_id = (new or old)[bucket_field]
        on_change(bucket_id, 'write', new)
        box.on_commit(function() on_change(bucket_id, 'commit') end)
        box.on_rollback(function() on_change(bucket_id, 'rollback') end)
    end)
end

---@param slot integer
---@return table<integer, true> the buckets that are in _bucket or have a record
function bucket_watcher.list_buckets(slot)
    local bucket_ids = {}
    for _, bucket in box.space._bucket:pairs() do
        bucket_ids[bucket[1]] = true
    end
    for _, record in box.space[bucket_watcher.RECORDS_NAME]:pairs({slot}) do
        bucket_ids[record[2]] = true
    end
    return bucket_ids
end

---@param slot integer
---@param bucket_id integer
---@return BucketRecord?
---@return box.tuple? marker
function bucket_watcher.read_bucket(slot, bucket_id)
    local record = box.space[bucket_watcher.RECORDS_NAME]:get({slot, bucket_id})
    return record and record[3], box.space[bucket_watcher.MARKERS_NAME]:get({slot, bucket_id})
end

---@param record BucketRecord?
---@param marker box.tuple?
---@return boolean whether the bucket's tuples, if it has any here, are those that this storage last wrote
function bucket_watcher.is_owned(record, marker)
    return record ~= nil and record.is_owned == true and marker ~= nil and marker[3] == record.token
end

return bucket_watcher
