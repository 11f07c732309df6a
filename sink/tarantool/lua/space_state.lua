-- Derives the state of a space from its records.
local modules = ...
local bucket_state = modules.bucket_state
local external_changes = modules.external_changes
local stored_state = modules.stored_state

local PENDING_KEY = stored_state.PENDING_KEY
local REJECTED_ROW = stored_state.REJECTED_ROW
local APPLIER_REQUEST = stored_state.APPLIER_REQUEST
local IDENTITY = stored_state.IDENTITY
local PENDING_PREFIX = stored_state.PENDING_PREFIX
local PENDING_FAN_OUT = stored_state.PENDING_FAN_OUT

local space_state = {}

---@param record box.tuple a `space` record
---@param select_records SelectRecords
---@return boolean whether a cascade to the space has yet to become its pending keys
function space_state.has_pending_cascade(record, select_records)
    for _, id in ipairs(record[5].inputs or {}) do
        for _, kind in ipairs({PENDING_PREFIX, PENDING_KEY, APPLIER_REQUEST}) do
            if select_records(kind, id, 1)[1] then
                return true
            end
        end
    end
    return select_records(PENDING_PREFIX, record[3], 1)[1] ~= nil
end

---Returns the state of a space apart from the inputs of its view. The first condition that holds determines it.
---@param record box.tuple a `space` record
---@param position box.tuple the `position` record
---@param select_records SelectRecords
---@return string state
---@return string? reason
---@return boolean? is_reading whether a scan in progress may repair the rejected rows
local function compute_own_state(record, position, select_records)
    local id = record[3]
    local stored = record[5]
    -- Format 1 stored a state instead of the flags blocked, incomplete and outdated.
    local is_blocked = stored.blocked or stored.state == 'stale'
    local is_incomplete = stored.incomplete or stored.state == 'loading'
    local is_outdated = stored.outdated or stored.state == 'refreshing'

    if external_changes.is_position_modified(position) then
        return 'stale', 'an external writer changed the position'
    end
    local space = stored_state.find_space(record)
    if not space then
        local reason = box.space[id] and 'the space was renamed to ' .. box.space[id].name or 'the space was dropped'
        return box.space[stored.name] and 'loading' or 'stale', reason
    end
    if is_blocked then
        return 'stale', stored.reason
    end

    local buckets_state, buckets_reason, is_moving
    if stored.sharded then
        buckets_state, buckets_reason, is_moving = bucket_state.compute_state(position[1])
    end
    if buckets_state == 'stale' or buckets_state == 'loading' and not is_incomplete then
        return buckets_state, buckets_reason
    end

    local identity = select_records(IDENTITY, id)[1]
    local lengths = is_moving and {} or position[8]
    local cause, is_emptied = external_changes.find_external_change(space, identity and identity[5], lengths)
    for _, request in ipairs(select_records(APPLIER_REQUEST, id)) do
        cause = request[5].cause
        is_emptied = is_emptied or request[5].emptied
    end
    if is_incomplete or cause and is_emptied then
        return 'loading', cause or stored.reason
    end
    if cause then
        return 'refreshing', cause
    end

    local rejected = select_records(REJECTED_ROW, id, 1)[1]
    if rejected then
        return 'stale', rejected[5], stored.busy
    end
    if is_outdated then
        return 'refreshing', stored.reason
    end
    if select_records(PENDING_KEY, id, 1)[1] then
        return 'refreshing', stored.view_inputs and 'tuples conflict in a unique index'
            or 're-reading rows whose values are not in the binlog'
    end
    if select_records(PENDING_FAN_OUT, id, 1)[1] then
        return 'refreshing', 'applying the change of a joined row to its tuples'
    end
    if space_state.has_pending_cascade(record, select_records) then
        return 'refreshing', "looking up the rows that a foreign key's action has changed"
    end
    return buckets_state or 'ready', buckets_reason
end

local SEVERITY_BY_STATE = {ready = 0, refreshing = 1, loading = 2, stale = 3}

---@param state string
---@param other string
---@return boolean
function space_state.is_worse(state, other)
    return SEVERITY_BY_STATE[state] > SEVERITY_BY_STATE[other]
end

---This is the only function that decides a space's state. It is the worst of its own and its inputs'.
---@param record box.tuple a `space` record
---@param position box.tuple the `position` record
---@param select_records SelectRecords
---@return string state
---@return string? reason
---@return boolean? is_reading
function space_state.compute_space_state(record, position, select_records)
    local state, reason, is_reading = compute_own_state(record, position, select_records)
    for _, input in ipairs(stored_state.list_view_inputs(record, select_records)) do
        local input_state, input_reason, is_input_reading = compute_own_state(input, position, select_records)
        if space_state.is_worse(input_state, state) then
            state = input_state
            reason = input[5].table_name .. ': ' .. (input_reason or input_state)
            is_reading = is_input_reading
        end
    end
    return state, reason, is_reading
end

return space_state
