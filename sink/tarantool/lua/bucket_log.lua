-- Stores the writes to each bucket that is in transit, until the storage that adopts it replays them.
-- An entry is [slot, bucket, number, epoch, sequence, LoggedOperation].
jit.off(true, true)

local msgpack = require('msgpack')
local modules = ...
local bucket_scans = modules.bucket_scans
local bucket_tracker = modules.bucket_tracker
local bucket_watcher = modules.bucket_watcher
local raw = modules.raw
local records = modules.records

-- Past this size of a storage's logs, a bucket is scanned instead.
local MAX_BYTES = 32 * 1024 * 1024
-- So it is past this many cascades that are pending in a space at its release.
local MAX_PREFIXES = 256

---@alias LoggedOperation [string, integer, string, string, string] a space's name, an opcode, and its operands

local bucket_log = {}

---@return box.space
local function get_log()
    return box.space[bucket_watcher.LOG_NAME]
end

---@param tracker BucketTracker
---@param bucket_id integer
function bucket_log.delete_entries(tracker, bucket_id)
    local log = get_log()
    for _, entry in ipairs(log:select({tracker.slot, bucket_id})) do
        log:delete({tracker.slot, bucket_id, entry[3]})
    end
end

---@param tracker BucketTracker
---@param bucket_id integer
local function truncate_log(tracker, bucket_id)
    bucket_log.delete_entries(tracker, bucket_id)
    local record = tracker.transfers[bucket_id]
    record.is_truncated = true
    for _, space in ipairs(tracker.spaces) do
        bucket_scans.add_need(space, bucket_id, {is_incomplete = true})
    end
    bucket_tracker.store_record(tracker, bucket_id, record)
end

---Appends operation to the log of a bucket, if that is in transit.
---@param lease Lease
---@param bucket_id integer
---@param operation LoggedOperation
local function append_operation(lease, bucket_id, operation)
    local record = lease.tracker.transfers[bucket_id]
    if not record or record.is_truncated then
        return
    end
    local log = get_log()
    local last = log.index[0]:max({lease.slot, bucket_id})
    local entry = {lease.slot, bucket_id, last and last[3] + 1 or 1, lease.epoch, lease.sequence, operation}
    -- An entry may exceed the size limit of a tuple.
    if log:bsize() > MAX_BYTES or not pcall(log.insert, log, entry) then
        truncate_log(lease.tracker, bucket_id)
    end
end

---Logs an operation of the current batch.
---@param lease Lease
---@param bucket_id integer
---@param space Space
---@param code integer
---@param key address
---@param operations address
---@param tuple address
---@param stop address
function bucket_log.append_entry(lease, bucket_id, space, code, key, operations, tuple, stop)
    append_operation(lease, bucket_id, {
        space.name, code,
        raw.get_string(key, operations), raw.get_string(operations, tuple), raw.get_string(tuple, stop),
    })
end

---Starts the logs of the buckets that the current batch has released with the cascades that are pending in space.
---@param lease Lease
---@param bucket_ids integer[]
---@param space Space
---@param code integer the opcode that adds a pending prefix
function bucket_log.append_prefixes(lease, bucket_ids, space, code)
    local prefixes = lease.state:select({lease.slot, records.PENDING_PREFIX, space.id}, {limit = MAX_PREFIXES + 1})
    for _, bucket_id in ipairs(bucket_ids) do
        if #prefixes > MAX_PREFIXES then
            bucket_scans.add_need(space, bucket_id, {})
        end
        for _, record in ipairs(#prefixes <= MAX_PREFIXES and prefixes or {}) do
            local _, values_start = msgpack.decode(record[4])
            local fields = record[4]:sub(1, values_start - 1)
            append_operation(lease, bucket_id, {space.name, code, record[4]:sub(values_start), fields, ''})
        end
    end
end

---@param lease Lease
---@param bucket_id integer
---@param first_sequence integer? limits the result to the batches of lease from that one on
---@return LoggedOperation[]
function bucket_log.list_operations(lease, bucket_id, first_sequence)
    local operations = {}
    for _, entry in get_log():pairs({lease.slot, bucket_id}) do
        if not first_sequence or entry[4] == lease.epoch and entry[5] >= first_sequence then
            table.insert(operations, entry[6])
        end
    end
    return operations
end

return bucket_log
