-- Applies a batch: rows, records and the checkpoint in one transaction.
--
-- A batch is a string of operands, and four integers for each operation: a header, and
-- the sizes of its key, its update operations and its tuple. The header holds the
-- opcode, three flags, the space's index, and for a write to a sharded space its bucket. sink/batch.go encodes it.
jit.off(true, true)

local clock = require('clock')
local msgpack = require('msgpack')
local modules = ...
local audit = modules.audit
local bucket_log = modules.bucket_log
local calls = modules.calls
local cascades = modules.cascades
local errors = modules.errors
local expiry = modules.expiry
local bucket_handover = modules.bucket_handover
local leases = modules.leases
local ordering = modules.ordering
local raw = modules.raw
local records = modules.records
local repairs = modules.repairs
local rows = modules.rows
local view_changes = modules.view_changes
local views = modules.views

local replace = raw.replace
local update = raw.update
local is_unchanged = rows.is_unchanged

-- The opcodes, which are below FROM_SCAN. Their order has no meaning.
local REPLACE = 0
local MERGE = 1
local PATCH = 2
local DELETE = 3
local DELETE_ROOT = 4
local CALL = 5
local ADD_PENDING_KEY = 6
local REJECT_ROW = 7
local CLEAR_PENDING_KEY = 8
local ADD_PENDING_PREFIX = 9
local SET_KEY_OWNER = 10
local DELETE_KEY_OWNER = 11
local TRUNCATE = 12
local DELETE_RECORDS = 13
local PUT_RECORD = 14
local DELETE_RECORD = 15
local ASSERT_COALESCIBLE = 16
local EXPAND_PREFIXES = 17
local CHECK_STREAMED_WRITE = 18
local CHECK_SCANNED_ROW = 19
local EXPIRE_TUPLES = 20
local CHECK_ORPHANS = 21
local SET_VIEW_ACTIVE = 24
local DERIVE_KEY = 25
local DERIVE_PAGE = 26
local CONTINUE_FAN_OUT = 27
local RUN_BUCKET_COMMANDS = 29
local REVIEW_BUCKETS = 30
local NO_OPERATION = 31

-- The header's bits above the opcode. The interpreter computes a remainder faster than it calls bit.band.
local FROM_SCAN = 32
local EVICT_ON_CONFLICT = 64
local REPAIR = 128
local SPACE_UNIT = 256
local BUCKET_UNIT = SPACE_UNIT * 65536

local SCANNED_REPLACE = FROM_SCAN + REPLACE
local SCANNED_MERGE = FROM_SCAN + MERGE
local SCANNED_PATCH = FROM_SCAN + PATCH
local IS_STREAMED_WRITE = {[REPLACE] = true, [MERGE] = true, [PATCH] = true, [DELETE] = true, [DELETE_ROOT] = true}

---Runs before the batch's first write to space.
---@param lease Lease
---@param space Space
local function prepare_space(lease, space)
    if space.sequence == lease.sequence then
        return
    end
    space.sequence = lease.sequence
    table.insert(lease.written_spaces, space)
    audit.check_space(lease, space)
    space.reader = raw.get_reader(space.id)
    local unmatched = space.unmatched_id and box.space[space.unmatched_id]
    space.has_unmatched = unmatched and (unmatched.engine ~= 'memtx' or unmatched:len() > 0)
end

-- The operations other than plain writes and deletes. Their operands arrive as strings.
---@alias Handler fun(lease: Lease, space: Space, key: string, operand: string, tuple: string, is_from_scan: boolean)
---@type table<integer, Handler>
local handlers = {
    [CALL] = function(lease, space, key, names, argument, is_from_scan)
        -- The function may write to any space.
        if lease.call_sequence ~= lease.sequence then
            lease.call_sequence = lease.sequence
            for _, other in pairs(lease.spaces) do
                prepare_space(lease, other)
            end
        end
        calls.write_row(space, key, (msgpack.decode(names)), (msgpack.decode(argument)), is_from_scan)
    end,
    [ADD_PENDING_KEY] = function(lease, space, key)
        records.add_pending_key(lease, space.id, key, true)
    end,
    [REJECT_ROW] = function(lease, space, key, cause)
        records.reject_row(lease, space.id, key, cause)
    end,
    [CLEAR_PENDING_KEY] = function(lease, space, key)
        records.clear_pending_key(lease, space.id, key)
    end,
    [ADD_PENDING_PREFIX] = function(lease, space, prefix, fields)
        cascades.add_prefix(lease, space, fields, prefix, false)
    end,
    [EXPAND_PREFIXES] = function(lease, space, _, barrier)
        cascades.expand_prefixes(lease, space, (msgpack.decode(barrier)))
    end,
    [EXPIRE_TUPLES] = expiry.expire_tuples,
    [CHECK_ORPHANS] = repairs.check_orphans,
    [CHECK_STREAMED_WRITE] = cascades.check_streamed_write,
    [CHECK_SCANNED_ROW] = function(lease, space, key, _, tuple)
        cascades.check_scanned_row(lease, space, key, tuple)
    end,
    -- The operand is a mapping's index and a table's id. A key that occurs in two tables
    -- is read from all of them, and only that read may replace the owner.
    [SET_KEY_OWNER] = function(lease, space, key, operand, _, is_from_scan)
        local mapping_index, table_id = unpack((msgpack.decode(operand)))
        local owners = box.space[space.owners_id]
        local owner = owners:get({mapping_index, key})
        if not owner or is_from_scan and owner[3] ~= table_id then
            owners:replace({mapping_index, key, table_id})
        elseif owner[3] ~= table_id then
            records.add_pending_key(lease, space.id, key)
        end
    end,
    [DELETE_KEY_OWNER] = function(lease, space, key, operand, _, is_from_scan)
        local mapping_index, table_id = unpack((msgpack.decode(operand)))
        local owner = box.space[space.owners_id]:delete({mapping_index, key})
        if owner and owner[3] ~= table_id and not is_from_scan then
            records.add_pending_key(lease, space.id, key)
        end
    end,
    [TRUNCATE] = function(lease, space)
        local object = box.space[space.id]
        local is_truncated = object.engine == 'memtx' and pcall(object.truncate, object)
        if not is_truncated then
            records.request_resync(lease, space.id, 'its table was emptied')
        end
    end,
    [DELETE_RECORDS] = function(lease, _, key)
        records.delete_all(lease, unpack((msgpack.decode(key))))
    end,
    [PUT_RECORD] = function(lease, _, _, _, tuple)
        return raw.put(lease.state.id, tuple) or box.error()
    end,
    [DELETE_RECORD] = function(lease, _, key)
        lease.state:delete((msgpack.decode(key)))
    end,
    [SET_VIEW_ACTIVE] = function(lease, space, _, is_active)
        views.set_active(lease, space, (msgpack.decode(is_active)))
    end,
    [DERIVE_KEY] = function(_, space, key, is_final)
        views.request_key(space, key, (msgpack.decode(is_final)))
    end,
    [DERIVE_PAGE] = function(_, space, _, request)
        views.request_page(space, (msgpack.decode(request)))
    end,
    [CONTINUE_FAN_OUT] = function(_, space)
        views.request_continuation(space)
    end,
    [RUN_BUCKET_COMMANDS] = function(lease, _, _, commands)
        lease.bucket_commands = msgpack.decode(commands)
    end,
    [REVIEW_BUCKETS] = function(lease, space, _, is_forced)
        lease.bucket_reviews = lease.bucket_reviews or {}
        lease.bucket_reviews[space] = lease.bucket_reviews[space] or (msgpack.decode(is_forced))
    end,
    [NO_OPERATION] = function() end,
    [ASSERT_COALESCIBLE] = function(_, space)
        if ordering.is_required(box.space[space.id]) then
            errors.raise(errors.COALESCING_UNSAFE)
        end
    end,
}

---Applies any operation that the fast path has not completed.
---@param lease Lease
---@param space Space
---@param header integer
---@param key address
---@param operations address
---@param tuple address
---@param stop address
local function apply_slow_path(lease, space, header, key, operations, tuple, stop)
    local opcode = header % FROM_SCAN
    local handler = handlers[opcode]
    if handler then
        local is_from_scan = header % EVICT_ON_CONFLICT >= FROM_SCAN
        handler(lease, space, raw.get_string(key, operations), raw.get_string(operations, tuple),
            raw.get_string(tuple, stop), is_from_scan)
        return
    end
    if space.active_view then
        view_changes.record_write(space, raw.get_string(key, operations))
    end
    if opcode == DELETE or opcode == DELETE_ROOT then
        local delete = opcode == DELETE and rows.delete_key or rows.delete_root
        local is_deleted = delete(space, key, operations)
        if not is_deleted then
            local cause = rows.get_row_error()
            -- A key that is invalid for the index has no tuple to delete.
            if raw.get(space.id, key, operations) then
                rows.reject_row(lease, space, raw.get_string(key, operations), cause)
            end
        end
    else
        local evict_any = header % REPAIR >= EVICT_ON_CONFLICT
        local is_written = rows.write_key(lease, space, opcode ~= PATCH, evict_any, key, operations, tuple, stop)
        if not is_written then
            rows.reject_row(lease, space, raw.get_string(key, operations), rows.get_row_error())
        end
    end
end

---The hot loop: it runs once for each row.
---@param lease Lease
---@param sequence integer
---@param headers integer[]
---@param data string
local function apply_operations(lease, sequence, headers, data)
    local spaces = lease.spaces
    local key = raw.get_span(data)
    for i = 1, #headers, 4 do
        local header = headers[i]
        local operations = key + headers[i + 1]
        local tuple = operations + headers[i + 2]
        local stop = tuple + headers[i + 3]
        -- The opcode with its FROM_SCAN flag.
        local code = header % EVICT_ON_CONFLICT
        local space = spaces[(header - header % SPACE_UNIT) / SPACE_UNIT]
        if space and space.sequence ~= sequence then
            prepare_space(lease, space)
        end
        if space and space.active_view and IS_STREAMED_WRITE[code] then
            view_changes.record_write(space, raw.get_string(key, operations))
        end
        local is_done = false
        if code == REPLACE then
            is_done = replace(space.id, tuple, stop, nil) == 0
                and (not space.has_unmatched or raw.delete(space.unmatched_id, key, operations))
        elseif code == MERGE or code == PATCH then
            is_done = update(space.id, key, operations, operations, tuple)
            if is_done == false and code == MERGE and not space.has_unmatched then
                is_done = replace(space.id, tuple, stop, nil) == 0
            end
        elseif code == DELETE or code == DELETE_ROOT and not space.unmatched_id then
            is_done = rows.delete_key(space, key, operations)
        elseif code == SCANNED_REPLACE or code == SCANNED_MERGE or code == SCANNED_PATCH then
            local is_absent
            is_done, is_absent = is_unchanged(space, key, operations, tuple, stop)
            -- The common case in a snapshot of a space that has a unique index or a trigger.
            if is_absent and code == SCANNED_REPLACE and header % SPACE_UNIT < REPAIR
                and not space.active_view and not space.has_unmatched then
                is_done = replace(space.id, tuple, stop, nil) == 0
            end
        end
        if not is_done and header % SPACE_UNIT >= REPAIR then
            repairs.repair_key(lease, space, raw.get_string(key, operations),
                apply_slow_path, lease, space, header, key, operations, tuple, stop)
        elseif not is_done then
            apply_slow_path(lease, space, header, key, operations, tuple, stop)
        end
        key = stop
    end
end

---Moves the operations on the buckets that are not owned to their logs, and removes the buckets from headers.
---@param lease Lease
---@param headers integer[]
---@param data string
local function divert_operations(lease, headers, data)
    local is_owned = lease.tracker.is_owned
    local key = raw.get_span(data)
    for i = 1, #headers, 4 do
        local header = headers[i] % BUCKET_UNIT
        local bucket_id = (headers[i] - header) / BUCKET_UNIT
        local operations = key + headers[i + 1]
        local tuple = operations + headers[i + 2]
        local stop = tuple + headers[i + 3]
        local code = header % SPACE_UNIT
        local space = lease.spaces[(header - code) / SPACE_UNIT]
        if bucket_id > 0 and not is_owned[bucket_id] then
            bucket_log.append_entry(lease, bucket_id, space, code, key, operations, tuple, stop)
            header = header - code + NO_OPERATION
        elseif code == ADD_PENDING_PREFIX and space.tracker then
            -- A cascade may reach any bucket.
            for transfer_id in pairs(space.tracker.transfers) do
                bucket_log.append_entry(lease, transfer_id, space, code, key, operations, tuple, stop)
            end
        end
        headers[i] = header
        key = stop
    end
end

---Removes the buckets from headers, if all of them are owned. It calls nothing, so it may be compiled.
---@param is_owned table<integer, true>
---@param headers integer[]
---@return boolean whether they are
local function try_remove_buckets(is_owned, headers)
    for i = 1, #headers, 4 do
        if headers[i] >= BUCKET_UNIT and not is_owned[(headers[i] - headers[i] % BUCKET_UNIT) / BUCKET_UNIT] then
            return false
        end
    end
    for i = 1, #headers, 4 do
        headers[i] = headers[i] % BUCKET_UNIT
    end
    return true
end
jit.on(try_remove_buckets)

---Applies an operation from a bucket's log. The other buckets are ahead of it, so it may conflict in a unique index.
---@type Replay
local function replay_operation(lease, space, code, key, operations, tuple)
    local header = space.index * SPACE_UNIT + EVICT_ON_CONFLICT + code % EVICT_ON_CONFLICT
    apply_operations(lease, lease.sequence, {header, #key, #operations, #tuple}, key .. operations .. tuple)
end

---Invariant: the checkpoint advances only in the transaction that writes the rows,
---and stores the pending keys, of all events before it.
---@param lease Lease
---@param sequence integer
---@param position_prefix string
---@param log_tuple string
---@param headers integer[]
---@param data string
---@return table sink.BatchResult
local function apply_transaction(lease, sequence, position_prefix, log_tuple, headers, data)
    local started_at = clock.monotonic()
    lease.sequence = sequence
    lease.events = nil
    lease.written_spaces = {}
    if lease.tracker then
        bucket_handover.begin_batch(lease, ADD_PENDING_PREFIX)
        if next(lease.tracker.transfers) or not try_remove_buckets(lease.tracker.is_owned, headers) then
            divert_operations(lease, headers, data)
        end
    end
    apply_operations(lease, sequence, headers, data)
    if lease.tracker then
        bucket_handover.finish_batch(lease, replay_operation)
    end
    views.finish_batch(lease, prepare_space)
    box.on_rollback(lease.mark_rolled_back)
    for _, space in ipairs(lease.written_spaces) do
        audit.record_space(lease, space)
    end
    leases.store_checkpoint(lease, position_prefix, log_tuple)
    return {clock.monotonic() - started_at, lease.events or {}}
end

local batch = {}

---@param slot integer
---@param epoch string
---@param sequence integer
---@param position_prefix string
---@param log_tuple string
---@param headers integer[]
---@param data string
---@return table the duration in seconds, and the applier's events
function batch.apply_batch(slot, epoch, sequence, position_prefix, log_tuple, headers, data)
    local lease = leases.get_lease(slot, epoch)
    leases.yield_to_readers(lease)
    return leases.run_fenced(lease, sequence, apply_transaction, sequence, position_prefix, log_tuple, headers, data)
end

return batch
