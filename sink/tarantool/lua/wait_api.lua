-- replicatord.wait().
local clock = require('clock')
local fiber = require('fiber')

local modules = ...
local bucket_state = modules.bucket_state
local binlog_points = modules.binlog_points
local elevation = modules.elevation
local status_api = modules.status_api
local stored_state = modules.stored_state

local PENDING_KEY = stored_state.PENDING_KEY
local APPLIER_REQUEST = stored_state.APPLIER_REQUEST
local PENDING_PREFIX = stored_state.PENDING_PREFIX
local PENDING_FAN_OUT = stored_state.PENDING_FAN_OUT

-- InnoDB nests cascades 15 deep. Each level is a pending prefix, and then pending keys.
local MAX_CASCADE_STEPS = 32

local wait_api = {}

local checkpoint_changed = fiber.cond()
local waiter_count = 0

local function wake_waiters()
    checkpoint_changed:broadcast()
end

---@param _ box.tuple?
---@param new box.tuple?
local function wake_on_checkpoint(_, new)
    if new and new[2] == 'position' then
        box.on_commit(wake_waiters)
    end
end

---Evaluates condition after each batch.
---@param state box.space
---@param deadline number
---@param condition fun(): boolean
---@return boolean whether condition held before deadline
local function wait_until(state, deadline, condition)
    if condition() then
        return true
    end
    waiter_count = waiter_count + 1
    if waiter_count == 1 then
        state:on_replace(wake_on_checkpoint)
    end
    local ok, result = pcall(function()
        while not condition() do
            local timeout = deadline - clock.monotonic()
            if timeout <= 0 then
                return false
            end
            checkpoint_changed:wait(timeout)
        end
        return true
    end)
    waiter_count = waiter_count - 1
    if waiter_count == 0 then
        state:on_replace(nil, wake_on_checkpoint)
    end
    if not ok then
        error(result, 0)
    end
    return result
end

---Returns a condition that holds once is_done has held for each of the records.
---@param state box.space
---@param pending box.tuple[]
---@param is_done fun(record: box.tuple, current: box.tuple): boolean for a record that still exists
---@return fun(): boolean
local function track_records(state, pending, is_done)
    return function()
        while #pending > 0 do
            local record = pending[#pending]
            local current = state:get({record:unpack(1, 4)})
            if current and not is_done(record, current) then
                return false
            end
            pending[#pending] = nil
        end
        return true
    end
end

---Waits for the reads that are scheduled now, since a change that the binlog lacks is applied only
---once its rows have been read. Later invalidations do not count.
---@param state box.space
---@param slot integer
---@param names (string|integer)[]?
---@param deadline number
---@return boolean
local function wait_for_reads(state, slot, names, deadline)
    local function select_records(kind, space_id)
        return state:select({slot, kind, space_id})
    end
    local function select_with_inputs()
        local selected = {}
        for _, record in ipairs(stored_state.select_spaces(state, slot, names)) do
            table.insert(selected, record)
            for _, input in ipairs(stored_state.list_view_inputs(record, select_records)) do
                table.insert(selected, input)
            end
        end
        return selected
    end
    local function select_pending(kind, is_of_inputs_only)
        if not stored_state.find_first(state, {slot, kind}) then
            return {}
        end
        local is_selected = {}
        for _, space in ipairs(select_with_inputs()) do
            is_selected[space[3]] = not is_of_inputs_only or nil
            for _, id in ipairs(space[5].inputs or {}) do
                is_selected[id] = true
            end
        end
        local pending = {}
        for id in pairs(is_selected) do
            for _, record in ipairs(state:select({slot, kind, id})) do
                table.insert(pending, record)
            end
        end
        return pending
    end
    local sequence = state:get({slot, 'position', 0, ''})[7]
    -- The value of a pending key is the sequence number of the batch that stored it.
    local function is_key_read(record, current)
        return current[5] ~= record[5] and current[5] > sequence
    end
    local function is_scan_done(record, current)
        return not record[5].busy or not current[5].busy or (current[5].finished or 0) >= (record[5].clean_after or 0)
    end
    local function wait_for_cascades()
        for _ = 1, MAX_CASCADE_STEPS do
            local prefixes = select_pending(PENDING_PREFIX)
            local input_keys = select_pending(PENDING_KEY, true)
            if #prefixes + #input_keys == 0 then
                break
            end
            local is_step_done = wait_until(state, deadline, track_records(state, prefixes, function() end))
                and wait_until(state, deadline, track_records(state, input_keys, is_key_read))
            if not is_step_done then
                return false
            end
        end
        return true
    end
    local function wait_for_keys()
        return wait_for_cascades()
            and wait_until(state, deadline, track_records(state, select_pending(PENDING_KEY), is_key_read))
            -- A partial key has become the keys that match it, with the sequence number 0.
            and wait_until(state, deadline, track_records(state, select_pending(PENDING_KEY), function(_, current)
                return current[5] > 0
            end))
    end
    local function wait_for_scans()
        local space_records = select_with_inputs()
        local is_busy = false
        for _, record in ipairs(space_records) do
            is_busy = is_busy or record[5].busy
        end
        -- A row that was scanned before a cascade to it becomes pending when it is written.
        return not is_busy
            or wait_until(state, deadline, track_records(state, space_records, is_scan_done)) and wait_for_keys()
    end
    local function is_fan_out_done(record, current)
        return current[5].pass_count >= record[5].pass_count + (record[5].is_repeated and 2 or 1)
    end
    -- A fan-out leads to others, one join nearer to the root. More rounds would wait only for later changes.
    local function wait_for_fan_outs()
        local join_count = 0
        for _, record in ipairs(stored_state.select_spaces(state, slot, names)) do
            join_count = math.max(join_count, #(record[5].view_inputs or {}) - 1)
        end
        for _ = 1, join_count do
            local fan_outs = select_pending(PENDING_FAN_OUT)
            if #fan_outs == 0 then
                break
            elseif not wait_until(state, deadline, track_records(state, fan_outs, is_fan_out_done)) then
                return false
            end
        end
        return true
    end
    -- Pending keys and requests can become a scan, so the scans are checked after them.
    return wait_until(state, deadline, bucket_state.track_moves(slot))
        and wait_for_keys()
        and wait_until(state, deadline, track_records(state, select_pending(APPLIER_REQUEST), function() end))
        and wait_for_scans()
        and wait_for_fan_outs()
end

---@param point {file: string, position: integer, spaces: string[]?}|{gtid: string, spaces: string[]?}
---@param seconds number?
---@param slot integer?
---@return boolean whether, in time, point was applied to the spaces, and none of them was loading or stale
local function wait_for_point(point, seconds, slot)
    local is_reached = binlog_points.parse_point(point)
    local names = point.spaces
    if names ~= nil and (type(names) ~= 'table' or #names == 0) then
        error('replicatord.wait: spaces must be a non-empty list of names', 0)
    end
    local deadline = clock.monotonic() + (tonumber(seconds) or 0)
    local state
    state, slot = stored_state.open_state(slot)
    if not state or not stored_state.find_first(state, {slot, 'space'}) then
        return false
    end
    if names ~= nil then
        -- An unknown name is reported with no delay.
        stored_state.select_spaces(state, slot, names)
    end
    local function is_servable()
        local position = state:get({slot, 'position', 0, ''})
        if not position or not is_reached(position[5]) then
            return false
        end
        local space_records = stored_state.select_spaces(state, slot, names)
        for _, status in pairs(status_api.get_space_statuses(state, position, space_records)) do
            if status.state == 'loading' or status.state == 'stale' then
                return false
            end
        end
        return true
    end
    -- A space can become loading or stale while its reads are awaited.
    while wait_until(state, deadline, is_servable) and wait_for_reads(state, slot, names, deadline) do
        if is_servable() then
            return true
        end
    end
    return false
end

---Is wait_for_point for a caller who may not read ReplicationState.
---@param point table
---@param seconds number?
---@param slot integer?
---@return boolean
function wait_api.wait_as_admin(point, seconds, slot)
    return elevation.run_as_admin(wait_for_point, point, seconds, slot)
end

return wait_api
