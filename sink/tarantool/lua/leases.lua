-- The lease, which is the right to write. Each acquisition stores a new epoch, and only that epoch's
-- batches are accepted, in sequence. While heartbeats renew the lease, a second daemon is a standby.
jit.off(true, true)

local clock = require('clock')
local fiber = require('fiber')
local msgpack = require('msgpack')
local modules = ...
local daemon_status = modules.daemon_status
local errors = modules.errors
local functions = modules.functions
local ownership = modules.ownership
local raw = modules.raw
local records = modules.records
local sharing = modules.sharing
local source_latches = modules.source_latches
local spaces = modules.spaces
local state = modules.state
local synchro = modules.synchro

local LEASE_SECONDS = daemon_status.HEARTBEAT_TIMEOUT

---@class Lease
---@field slot integer
---@field epoch string
---@field holder string identifies the daemon's process
---@field session integer
---@field renewed number the monotonic time of the last heartbeat
---@field report table? the daemon's last report
---@field latch fiber.channel? serializes transactions on an engine where they can overlap
---@field sequence integer
---@field state box.space
---@field log box.space
---@field position_row OwnRow the position record
---@field log_row OwnRow the position that ReplicationLog should hold
---@field stored_sequence integer? the batch that wrote those two rows
---@field spaces Space[] from 0
---@field lengths table<integer, integer> the recorded length of each memtx space, by id
---@field write_counts table<integer, integer> the recorded number of writes to each vinyl space, by id
---@field identities table<integer, Identity> those of the prepared spaces, by id
---@field config_path string
---@field may_share boolean whether the daemon has a mysql.name
---@field is_sync boolean whether the daemon's spaces are made synchronous
---@field is_rolled_back boolean? whether a batch was rolled back at its commit, so that the fields here are ahead
---@field mark_rolled_back function
---@field queue fiber.channel keeps waiting batches in order
---@field queued_count integer the number of batches that wait for queue or hold it
---@field last_loop_time number? the event loop's clock when the last batch ran
---@field events table[]? for the reply of the current batch
---@field written_spaces Space[] those of the current batch
---@field tracker BucketTracker? if any space is sharded
---@field bucket_commands BucketCommands? those of the current batch
---@field bucket_reviews table<Space, boolean>? the arguments of bucket_scans.review_space for the current batch
---@field call_sequence integer? the last batch that had a *_call

---@class OwnRow a tuple that only this lease may write
---@field space_id integer
---@field key string
---@field key_start address
---@field key_stop address
---@field bytes string? the tuple as it was last written
---@field start address?
---@field stop address?

-- Other loaded versions of this code share the table, and the fields holder, session, renewed, report and latch.
local lease_by_slot = package.loaded['replicatord.leases'] or {}
package.loaded['replicatord.leases'] = lease_by_slot

local leases = {}

---Returns the lease of slot, or raises FENCED if it has another epoch.
---@param slot integer
---@param epoch string
---@return Lease
function leases.get_lease(slot, epoch)
    local lease = lease_by_slot[slot]
    if not lease or lease.epoch ~= epoch then
        errors.raise(errors.FENCED)
    end
    return lease
end

---@param lease Lease
---@param fn fun(lease: Lease, ...): any
---@return any
function leases.run_transaction(lease, fn, ...)
    if not lease.latch then
        return box.atomic(fn, lease, ...)
    end
    lease.latch:put(true)
    local ok, result = pcall(box.atomic, fn, lease, ...)
    lease.latch:get()
    if not ok then
        error(result, 0)
    end
    return result
end

---@param space box.space
---@param key table
---@return OwnRow
local function new_row(space, key)
    local row = {space_id = space.id, key = msgpack.encode(key)}
    row.key_start, row.key_stop = raw.get_span(row.key)
    return row
end

---@param row OwnRow
---@return boolean
local function is_unmodified(row)
    local tuple = raw.get(row.space_id, row.key_start, row.key_stop) or box.error()
    return tuple ~= 0 and raw.tuple_equals(tuple, row.start, row.stop)
end

---@param row OwnRow
---@param bytes string
local function write_row(row, bytes)
    local start, stop = raw.get_span(bytes)
    if raw.replace(row.space_id, start, stop, nil) ~= 0 then
        box.error()
    end
    row.bytes = bytes
    row.start = start
    row.stop = stop
end

---Writes the checkpoint of the current batch.
---@param lease Lease
---@param position_prefix string the position record, without its last field
---@param log_tuple string
function leases.store_checkpoint(lease, position_prefix, log_tuple)
    write_row(lease.position_row, position_prefix .. msgpack.encode(lease.lengths))
    write_row(lease.log_row, log_tuple)
    lease.stored_sequence = lease.sequence
end

---@param lease Lease
---@param sequence integer?
local function check_stored_position(lease, sequence)
    local position = lease.state:get({lease.slot, 'position', 0, ''})
    if not position or position[6] ~= lease.epoch or sequence and position[7] + 1 ~= sequence then
        errors.raise(errors.FENCED)
    end
    local logged = lease.log:get(lease.slot) or {}
    local expected = msgpack.decode(lease.log_row.bytes)
    if not lease.is_rolled_back and (logged[2] ~= expected[2] or logged[3] ~= expected[3]) then
        errors.raise(errors.POSITION_MODIFIED)
    end
end

---@param lease Lease
---@param sequence integer?
---@param fn function
---@return any
local function call_if_current(lease, sequence, fn, ...)
    -- If both tuples have the bytes that the preceding batch wrote, they need not be decoded.
    local is_successor = sequence and lease.stored_sequence == sequence - 1
    if not (is_successor and is_unmodified(lease.position_row) and is_unmodified(lease.log_row)) then
        check_stored_position(lease, sequence)
    end
    if fiber.set_slice then
        fiber.set_slice(60)
    end
    return fn(lease, ...)
end

---Runs fn in one transaction, or raises FENCED or POSITION_MODIFIED.
---
---Invariant: a batch commits only directly after its predecessor, in the same epoch.
---Counter-example: a delayed batch from a closed connection commits as number 1, the
---new batch 1 is rejected, and the new batch 2 commits without the rows of batch 1.
---Test: TestDelayedBatchOfAnOldEpochIsRejected.
---@param lease Lease
---@param sequence integer? the batch's number; nil for any other request
---@param fn fun(lease: Lease, ...): any
---@return any
function leases.run_fenced(lease, sequence, fn, ...)
    return leases.run_transaction(lease, call_if_current, sequence, fn, ...)
end

---Waits until the earlier batches have run and the event loop has completed an iteration.
---Otherwise batches that arrive together would block readers and the WAL until all had run.
---@param lease Lease
function leases.yield_to_readers(lease)
    -- fiber.clock is constant within one iteration.
    local loop_time = fiber.clock()
    if lease.queued_count == 0 and lease.last_loop_time ~= loop_time then
        lease.last_loop_time = loop_time
        return
    end
    lease.queued_count = lease.queued_count + 1
    lease.queue:put(true)
    if lease.last_loop_time == fiber.clock() then
        fiber.yield()
    end
    lease.last_loop_time = fiber.clock()
    lease.queue:get()
    lease.queued_count = lease.queued_count - 1
end

---@param slot integer
---@return integer? the stored format
local function check_format(slot)
    local space = records.get_space()
    local format = space and space:get({slot, 'format', 0, ''})
    if format and format[5] > records.FORMAT then
        errors.raise(errors.PERMANENT,
            'ReplicationState has format %d, which a newer replicatord wrote; upgrade this one', format[5])
    end
    return format and format[5]
end

---@param lease Lease
---@return table sink.StoredState
local function store_epoch(lease)
    check_format(lease.slot)
    -- Every record of format 1 is valid in format 2.
    lease.state:replace({lease.slot, 'format', 0, '', records.FORMAT})
    local position = lease.state:get({lease.slot, 'position', 0, ''}) or {[5] = {file = ''}, [8] = {}}
    lease.lengths = setmetatable(position[8], {__serialize = 'map'})
    lease.state:replace({lease.slot, 'position', 0, '', position[5], lease.epoch, 0, lease.lengths})
    lease.position_row = new_row(lease.state, {lease.slot, 'position', 0, ''})
    lease.log_row = new_row(lease.log, {lease.slot})
    lease.log_row.bytes = msgpack.encode(lease.log:get(lease.slot) or {})
    local stored = state.load_records(lease.slot, lease.log.id)
    stored.log_id = lease.log.id
    return stored
end

---@param lease Lease?
---@return boolean
local function is_live(lease)
    return daemon_status.is_connected(lease) and clock.monotonic() - lease.renewed < LEASE_SECONDS
end

---@class LeaseRequest
---@field slot integer
---@field holder string
---@field epoch string
---@field force boolean
---@field log string|integer the name or id of ReplicationLog
---@field engine string
---@field reserved integer[] ids that no other space may get
---@field references (string|integer)[] the mapped spaces
---@field config_path string
---@field source_name string? mysql.name
---@field is_standby boolean whether the daemon has seen another one hold the lease since it last held it

---Raises OTHER_SPACES if request is from another configuration file, for none of the slot's spaces.
---@param request LeaseRequest
function leases.check_request(request)
    ownership.check_takeover(request, false)
    sharing.check_source_name(request, false)
end

---@param request LeaseRequest
---@return table sink.StoredState
local function acquire_lease(request)
    local format = check_format(request.slot)
    local previous = lease_by_slot[request.slot]
    local is_same_holder = previous ~= nil and previous.holder == request.holder
    -- A format 1 binary, whose lease has no epoch, installs its lease before it rejects a newer format.
    local is_rejected = previous ~= nil and previous.epoch == nil and format == records.FORMAT
    local is_held = is_live(previous) and not is_same_holder and not is_rejected and not request.force
    ownership.check_takeover(request, is_held or request.is_standby)
    sharing.check_source_name(request, is_held or request.is_standby)
    if is_held then
        errors.raise(errors.STANDBY)
    end
    ownership.check_spaces(request)
    local lease = {
        slot = request.slot,
        epoch = request.epoch,
        holder = request.holder,
        session = box.session.id(),
        renewed = clock.monotonic(),
        report = is_same_holder and previous.report or nil,
        latch = previous and previous.latch,
        config_path = request.config_path,
        may_share = request.source_name ~= nil,
        spaces = {},
        identities = {},
        write_counts = {},
        queue = fiber.channel(1),
        queued_count = 0,
    }
    function lease.mark_rolled_back()
        lease.is_rolled_back = true
    end
    lease_by_slot[lease.slot] = lease
    lease.log, lease.state = spaces.ensure_state_spaces(request)
    lease.is_sync = synchro.is_required(lease.log)
    if lease.is_sync then
        synchro.enable_sync(lease.state)
        synchro.enable_sync(lease.log)
    end
    functions.install_api()
    if box.cfg.memtx_use_mvcc_engine or lease.state.engine == 'vinyl' then
        lease.latch = lease.may_share and source_latches.commit_latch or lease.latch or fiber.channel(1)
    end
    return leases.run_transaction(lease, store_epoch)
end

---@param request LeaseRequest
---@return table sink.StoredState
function leases.acquire_lease(request)
    return source_latches.run_exclusively(request.source_name ~= nil, acquire_lease, request)
end

return leases
