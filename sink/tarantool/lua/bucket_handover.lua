-- Hands buckets over between vshard storages: the applier's part, within its batches.
-- docs/architecture.md has the protocol, and package cluster the daemon's part.
jit.off(true, true)

local msgpack = require('msgpack')
local modules = ...
local bucket_log = modules.bucket_log
local bucket_scans = modules.bucket_scans
local bucket_tracker = modules.bucket_tracker
local raw = modules.raw
local records = modules.records
local source_range = modules.source_range
local views = modules.views

---@class BucketCommands sink.BucketCommands
---@field exports {id: integer, token: string}[]?
---@field adoptions Adoption[]?
---@field completions {id: integer, token: string}[]?

---@class Adoption sink.Adoption
---@field id integer
---@field token string? the one that the bucket's marker must have
---@field change_sequence integer?
---@field is_scanned boolean?
---@field export string? an encoded Export
---@field first_sequence integer?

---@class Export
---@field operations LoggedOperation[]
---@field scans table<string, ScanNeed>?

---@alias Replay fun(lease: Lease, space: Space, code: integer, key: string, operations: string, tuple: string)

local bucket_handover = {}

---@param lease Lease
---@param bucket_id integer
---@return boolean is_released
local function refresh_bucket(lease, bucket_id)
    local tracker = lease.tracker
    local is_released = bucket_tracker.refresh_bucket(tracker, bucket_id)
    if not tracker.transfers[bucket_id] then
        bucket_log.delete_entries(tracker, bucket_id)
    end
    tracker.change_sequences[bucket_id] = lease.sequence
    return is_released
end

---Releases the buckets that have begun to leave, at the stored checkpoint. It must precede the batch's writes.
---@param lease Lease
---@param prefix_code integer the opcode that adds a pending prefix
function bucket_handover.begin_batch(lease, prefix_code)
    local tracker = lease.tracker
    bucket_tracker.check_spaces(tracker)
    if next(tracker.noted) == nil then
        return
    end
    local released_ids = {}
    for bucket_id in pairs(tracker.noted) do
        if refresh_bucket(lease, bucket_id) then
            table.insert(released_ids, bucket_id)
        end
    end
    tracker.noted = {}
    bucket_scans.add_current_needs(lease, released_ids)
    for _, space in ipairs(tracker.spaces) do
        bucket_log.append_prefixes(lease, released_ids, space, prefix_code)
        for _, object in ipairs(space.audited_objects) do
            lease.lengths[object.id] = nil
        end
    end
end

---@param lease Lease
---@return table<string, string[]> by space name, the keys that are pending or rejected
local function list_pending_keys(lease)
    local keys_by_space = setmetatable({}, {__serialize = 'map'})
    for _, space in ipairs(lease.tracker.spaces) do
        local keys = {}
        for _, kind in ipairs(space.view and {} or {records.PENDING_KEY, records.REJECTED_ROW}) do
            for _, record in lease.state:pairs({lease.slot, kind, space.id}) do
                keys[#keys + 1] = record[4] ~= '' and record[4] or nil
            end
        end
        keys_by_space[space.name] = keys[1] and keys
    end
    return keys_by_space
end

---@param lease Lease
---@param requests {id: integer, token: string}[]
---@return table[] sink.BucketExport for each request
local function export_buckets(lease, requests)
    local exports = {}
    for i, request in ipairs(requests) do
        local record = lease.tracker.transfers[request.id]
        exports[i] = {id = request.id, token = request.token}
        if record and record.token == request.token then
            bucket_scans.add_current_needs(lease, {request.id})
            local operations = bucket_log.list_operations(lease, request.id)
            exports[i].data = msgpack.encode({operations = operations, scans = record.scans})
        end
    end
    return exports
end

---Has the tuples of a bucket derived again, from lookup rows that are at this storage's checkpoint.
---@param space Space a derived one
---@param bucket_id integer
local function derive_bucket(space, bucket_id)
    for _, listed in ipairs(space.root_input.active_view and {space.root_input, space} or {}) do
        for _, tuple in box.space[listed.id].index.bucket_id:pairs(bucket_id) do
            local key = raw.extract_key(tuple, listed.id)
            if source_range.contains_key(space.source_value, key) then
                views.request_key(space, key, false)
            end
        end
    end
end

---@param lease Lease
---@param adoption Adoption
---@return Export what brings the bucket to the checkpoint
local function collect_changes(lease, adoption)
    if adoption.is_scanned then
        return {operations = {}, scans = bucket_scans.list_loads(lease, adoption.id)}
    end
    local changes = adoption.export and msgpack.decode(adoption.export) or {operations = {}}
    changes.scans = changes.scans or {}
    for _, operation in ipairs(bucket_log.list_operations(lease, adoption.id, adoption.first_sequence)) do
        table.insert(changes.operations, operation)
    end
    for space_name, need in pairs(lease.tracker.transfers[adoption.id].scans or {}) do
        bucket_scans.merge_need(changes.scans, space_name, need)
    end
    return changes
end

---Invariant: a bucket is adopted only if the daemon knew its last state when it planned the adoption.
---Counter-example: the bucket leaves and returns with batches in flight. The daemon learns that it has left, and
---drops its writes, after the applier has adopted it.
---Test: TestOutdatedAdoptionIsIgnored.
---@param lease Lease
---@param adoption Adoption
---@param replay Replay
local function adopt_bucket(lease, adoption, replay)
    local tracker = lease.tracker
    local bucket = bucket_tracker.describe_bucket(tracker, adoption.id)
    if bucket.change_sequence ~= adoption.change_sequence then
        return
    elseif bucket.marker_token ~= adoption.token then
        -- An external writer has changed the marker.
        refresh_bucket(lease, adoption.id)
        return
    end
    local changes = collect_changes(lease, adoption)
    bucket_log.delete_entries(tracker, adoption.id)
    local space_by_name = {}
    for _, space in ipairs(tracker.spaces) do
        space_by_name[space.name] = space
        local need = changes.scans[space.name]
        if need then
            local cause = adoption.is_scanned and 'a bucket arrived without the log of its changes'
                or ('bucket %d moved while it needed a scan'):format(adoption.id)
            records.request_resync(lease, space.id, cause, need.is_incomplete, need.is_guarded)
            tracker.incomplete_ids[space.id] = tracker.incomplete_ids[space.id] or need.is_incomplete
        end
        if space.view then
            derive_bucket(space, adoption.id)
        end
    end
    bucket_tracker.take_ownership(tracker, adoption.id, tracker.is_complete == true)
    for _, operation in ipairs(changes.operations) do
        local space = space_by_name[operation[1]]
        if space then
            replay(lease, space, unpack(operation, 2))
        end
    end
end

---Ends the release of a bucket that another storage has adopted.
---@param lease Lease
---@param completion {id: integer, token: string}
local function complete_release(lease, completion)
    local tracker = lease.tracker
    local record = tracker.transfers[completion.id]
    if record and record.token == completion.token then
        record.token = nil
        bucket_tracker.store_record(tracker, completion.id, record)
    end
    refresh_bucket(lease, completion.id)
end

---Runs the daemon's commands, and reports the buckets that have changed. It must follow the batch's writes and records.
---@param lease Lease
---@param replay Replay applies one logged operation
function bucket_handover.finish_batch(lease, replay)
    local tracker = lease.tracker
    local commands = lease.bucket_commands
    local reviews = lease.bucket_reviews
    local is_first_batch = lease.sequence == 1
    if not (is_first_batch or commands or reviews or next(tracker.unreported)) then
        return
    end
    lease.bucket_commands = nil
    lease.bucket_reviews = nil
    commands = commands or {}
    for space, is_forced in pairs(reviews or {}) do
        bucket_scans.review_space(lease, space, is_forced)
    end
    local report = {states = {}, exports = export_buckets(lease, commands.exports or {})}
    report.pending_keys = commands.exports and list_pending_keys(lease)
    for _, adoption in ipairs(commands.adoptions or {}) do
        adopt_bucket(lease, adoption, replay)
    end
    for _, completion in ipairs(commands.completions or {}) do
        complete_release(lease, completion)
    end
    bucket_tracker.update_markers(tracker)
    for bucket_id in pairs(tracker.unreported) do
        table.insert(report.states, bucket_tracker.describe_bucket(tracker, bucket_id))
    end
    tracker.unreported = {}
    if is_first_batch or #report.states + #report.exports > 0 then
        records.append_event(lease, 'buckets', 0, msgpack.encode(report))
    end
end

return bucket_handover
