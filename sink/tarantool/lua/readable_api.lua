-- replicatord.is_readable(). Every user may call it, so its reasons are constants, with no key or error text.
local modules = ...
local daemon_status = modules.daemon_status
local elevation = modules.elevation
local record_cache = modules.record_cache
local shared_spaces = modules.shared_spaces
local space_state = modules.space_state
local tuple_reader = modules.tuple_reader

-- As for `replicatord status`.
local DEFAULT_MAX_LAG = 60

local USAGE = 'usage: replicatord.is_readable(SPACE, {max_lag = SECONDS}), where SECONDS is a number, 0 or more'
local NOT_REPLICATED = 'the space is not replicated'

local readable_api = {}

---@param options {max_lag: number?}?
---@return number
local function parse_max_lag(options)
    -- Clients send nil as box.NULL, which only equals nil.
    if options == nil then
        return DEFAULT_MAX_LAG
    elseif type(options) ~= 'table' then
        error(USAGE, 0)
    end
    local max_lag = options.max_lag
    if type(max_lag) == 'nil' and next(options) == nil then
        return DEFAULT_MAX_LAG
    end
    max_lag = type(max_lag) == 'cdata' and tonumber(max_lag) or max_lag
    if type(max_lag) == 'number' and max_lag >= 0 then
        return max_lag
    end
    error(USAGE, 0)
end

---@param state box.space
---@param cached CachedSlot
---@param record table a `space` record
---@param max_lag number
---@return string? why the daemon of one slot does not keep the space readable
local function find_slot_reason(state, cached, record, max_lag)
    local position = tuple_reader.read_fields(cached.position_reader, state)
    if not position then
        return NOT_REPLICATED
    end
    local current = space_state.compute_space_state(record, position, cached.select_records)
    if current ~= 'ready' and current ~= 'refreshing' then
        return 'the space is ' .. current
    end
    local _, is_live, lag = daemon_status.get_report(cached.slot, cached.select_records('daemon', 0)[1])
    if not is_live then
        return 'no daemon is running'
    elseif not lag then
        return 'the lag is unknown'
    elseif lag > max_lag then
        return 'the lag exceeds max_lag'
    end
    return nil
end

---@param space_id integer
---@param max_lag number
---@return string? why the space must not be read
local function find_reason(space_id, max_lag)
    local state = box.space.ReplicationState
    if not (state and state.index[0]) then
        return NOT_REPLICATED
    end
    local reason = NOT_REPLICATED
    for _, cached in ipairs(record_cache.list_slots(state)) do
        local record = cached.select_records('space', space_id)[1]
        if record and not record[5].auxiliary then
            reason = find_slot_reason(state, cached, record, max_lag)
            if reason then
                break
            end
        elseif not record and cached.select_records(shared_spaces.TUPLE_COUNT, space_id)[1] then
            local status = shared_spaces.get_unreplicated_status(cached.slot, space_id)
            if status then
                return 'the space is ' .. status.state
            end
        end
    end
    return reason
end

---@param reference string|integer the name or id of a space
---@param options {max_lag: number?}?
---@return boolean
---@return string? reason
function readable_api.is_readable(reference, options)
    local max_lag = parse_max_lag(options)
    local space = box.space[reference] or box.space[tonumber(reference or '')]
    local reason = NOT_REPLICATED
    if type(space) == 'table' then
        reason = elevation.run_as_admin(find_reason, space.id, max_lag)
    end
    if reason then
        return false, reason
    end
    return true
end

return readable_api
