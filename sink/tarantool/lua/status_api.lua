-- replicatord.status().
local modules = ...
local daemon_status = modules.daemon_status
local escape_text = modules.printable.escape_text
local shared_spaces = modules.shared_spaces
local space_state = modules.space_state
local stored_state = modules.stored_state

local PENDING_KEY = stored_state.PENDING_KEY
local REJECTED_ROW = stored_state.REJECTED_ROW
local APPLIER_REQUEST = stored_state.APPLIER_REQUEST
local IDENTITY = stored_state.IDENTITY
local PENDING_PREFIX = stored_state.PENDING_PREFIX
local PENDING_FAN_OUT = stored_state.PENDING_FAN_OUT

local ONE_LINE = {__serialize = 'map'}

local status_api = {}

---@param status table
---@param stored table the value of a `space` record
local function add_cutoffs(status, stored)
    for window, cutoff in pairs(stored.cutoffs or {}) do
        status.cutoffs = status.cutoffs or {}
        status.cutoffs[escape_text(window)] = escape_text(cutoff)
    end
end

---Adds the progress of an input's scan to status. The first scans of all the inputs count as one.
---@param status table
---@param input table the value of a `space` record
local function add_input_progress(status, input)
    status.scans = math.max(status.scans, 1) + math.max((input.scans or 0) - 1, 0)
    if input.total then
        status.scanned = (status.scanned or 0) + (input.scanned or 0)
        status.total = (status.total or 0) + input.total
        status.eta = input.eta and math.max(status.eta or 0, input.eta) or status.eta
    end
end

---Adds the verification of one space to status, which is as old as the oldest of those that it covers.
---@param status table
---@param stored table the value of a `space` record
local function add_verification(status, stored)
    status.repairs = status.repairs + (stored.repairs or 0)
    status.verified_at = status.verified_at and stored.verified_at and math.min(status.verified_at, stored.verified_at)
    status.verify_due_at = status.verify_due_at and math.min(status.verify_due_at, stored.verify_due_at or math.huge)
    status.verify_wait_reason = status.verify_wait_reason or escape_text(stored.verify_wait_reason)
    if stored.verify_total then
        status.verify_scanned = (status.verify_scanned or 0) + (stored.verify_scanned or 0)
        status.verify_total = (status.verify_total or 0) + stored.verify_total
    end
end

---Adds the verification of a space and of all its hidden spaces to status.
---@param status table
---@param record box.tuple a `space` record
---@param select_records SelectRecords
local function add_verifications(status, record, select_records)
    local stored = record[5]
    status.repairs = 0
    status.verified_at = stored.verified_at
    status.verify_due_at = stored.verify_due_at
    local covered = {stored}
    local is_covered = {[record[3]] = true}
    for _, reader in ipairs(covered) do
        add_verification(status, reader)
        for _, ids in ipairs({reader.view_inputs or {}, reader.inputs or {}}) do
            for _, id in ipairs(ids) do
                local input = not is_covered[id] and select_records('space', id)[1]
                is_covered[id] = true
                covered[#covered + 1] = input and input[5] or nil
            end
        end
    end
end

---@param record box.tuple a `space` record
---@param position box.tuple the `position` record
---@param select_records SelectRecords
---@return table
local function get_space_status(record, position, select_records)
    local stored = record[5]
    local state, reason, is_reading = space_state.compute_space_state(record, position, select_records)
    local status = {
        state = state, reason = escape_text(reason), reading = is_reading, scans = stored.scans or 0,
        scanned = stored.scanned, total = stored.total, eta = stored.eta,
    }
    add_cutoffs(status, stored)
    add_verifications(status, record, select_records)
    for _, input in ipairs(stored_state.list_view_inputs(record, select_records)) do
        add_input_progress(status, input[5])
        add_cutoffs(status, input[5])
    end
    local space = stored_state.find_space(record)
    if space and select_records(shared_spaces.TUPLE_COUNT, space.id)[1] then
        local ok, count = pcall(shared_spaces.get_tuple_count, record[1], space)
        status.tuples = ok and count or nil
    elseif space then
        local ok, length = pcall(space.len, space)
        status.tuples = ok and length or nil
    end
    return setmetatable(status, ONE_LINE)
end

---@param state box.space
---@param position box.tuple the `position` record
---@param space_records box.tuple[]
---@return table<string, table> the status of each space, by name
function status_api.get_space_statuses(state, position, space_records)
    local slot = position[1]
    local has_kind = {space = true}
    has_kind[shared_spaces.TUPLE_COUNT] = stored_state.find_first(state, {slot, shared_spaces.TUPLE_COUNT})
    for _, kind in ipairs({REJECTED_ROW, APPLIER_REQUEST, PENDING_KEY, PENDING_PREFIX, PENDING_FAN_OUT, IDENTITY}) do
        has_kind[kind] = stored_state.find_first(state, {slot, kind})
    end
    local function select_records(kind, space_id, limit)
        return has_kind[kind] and state:select({slot, kind, space_id}, {limit = limit}) or {}
    end
    local statuses = setmetatable({}, {__serialize = 'mapping'})
    for _, record in ipairs(space_records) do
        statuses[record[5].name] = get_space_status(record, position, select_records)
    end
    return statuses
end

---@param state box.space
---@param position box.tuple the `position` record
---@return table<string, table>? the status of each rebuild's staging space, by the name of the space that it replaces
local function get_rebuild_statuses(state, position)
    local statuses = nil
    for _, record in ipairs(state:select({position[1], stored_state.REBUILD})) do
        local rebuild = record[5]
        local space = box.space[rebuild.staging_name]
        local space_record = space and state:get({position[1], 'space', space.id, ''})
        local status = status_api.get_space_statuses(state, position, {space_record})[rebuild.staging_name]
            or setmetatable({state = 'loading', reason = 'no daemon has accepted the request yet'}, ONE_LINE)
        status.staging_name = rebuild.staging_name
        status.is_started = rebuild.is_started
        status.swap_error = rebuild.swap_error and escape_text(rebuild.swap_error)
        local old = box.space[record[3]]
        -- Vinyl only estimates a length.
        if old and old.engine == 'memtx' and not rebuild.is_forced then
            local ok, length = pcall(old.len, old)
            status.guarded_tuples = ok and length or nil
        end
        statuses = statuses or {}
        statuses[rebuild.name] = status
    end
    return statuses
end

---@param slot integer? the daemon's binlog_pos_key, if several daemons share the instance
---@return table
function status_api.get_status(slot)
    local state
    state, slot = stored_state.open_state(slot)
    local status = {state = 'down', live = false, spaces = setmetatable({}, {__serialize = 'mapping'})}
    local position = state and state:get({slot, 'position', 0, ''})
    if position then
        local checkpoint = position[5]
        status.file = escape_text(checkpoint.file)
        status.position = checkpoint.position
        status.gtid = checkpoint.gtid
        status.server = checkpoint.server
        status.spaces = status_api.get_space_statuses(state, position, stored_state.select_spaces(state, slot, nil))
        status.rebuilds = get_rebuild_statuses(state, position)
        daemon_status.add_daemon_status(status, state, slot)
    end
    -- A replica is expected to be read-only.
    if not (status.live and box.info.ro) then
        status.write_error = daemon_status.find_write_error()
    end
    return status
end

return status_api
