-- Extends replicatord.status() and wait() to the spaces that several sources share.
local clock = require('clock')
local fiber = require('fiber')
local fun = require('fun')
local modules = ...
local elevation = modules.elevation
local escape_text = modules.printable.escape_text
local shared_spaces = modules.shared_spaces
local space_state = modules.space_state
local status_api = modules.status_api
local stored_state = modules.stored_state
local wait_api = modules.wait_api

-- ReplicationState may not exist yet, so a wait for sources cannot use a trigger.
local POLL_SECONDS = 0.05
local ONE_LINE = {__serialize = 'map'}

---@class NamedSlot
---@field slot integer
---@field name string mysql.name
---@field space_names table<integer, string> its shared spaces, by id

local sources_api = {}

---@return NamedSlot[] the daemons that write a shared space
local function list_named_slots()
    local state = stored_state.open_state()
    local named_slots = {}
    for _, slot in ipairs(stored_state.list_slots(state)) do
        local named = {slot = slot, space_names = {}}
        for _, count in ipairs(state:select({slot, shared_spaces.TUPLE_COUNT})) do
            local identity = state:get({slot, stored_state.IDENTITY, count[3], ''})
            local record = state:get({slot, 'space', count[3], ''})
            -- The staging space of a rebuild is hidden.
            if identity and identity[5].source and not (record and record[5].auxiliary) then
                named.name = identity[5].source.name
                named.space_names[count[3]] = identity[5].name
            end
        end
        if named.name then
            table.insert(named_slots, named)
        end
    end
    return named_slots
end

---@param daemon integer|string|nil a binlog_pos_key or a mysql.name
---@return integer? slot
local function resolve_slot(daemon)
    if type(daemon) ~= 'string' then
        return daemon ~= nil and daemon or nil
    end
    local slots = {}
    for _, named in ipairs(list_named_slots()) do
        if named.name == daemon then
            table.insert(slots, named.slot)
        end
    end
    if #slots ~= 1 then
        error(('replicatord: %d daemons write a shared space as the source "%s"; correct the name, or pass a '
            .. 'binlog_pos_key'):format(#slots, escape_text(daemon)), 0)
    end
    return slots[1]
end

---@param merged table the status of a space for all its sources
---@param source_name string
---@param part table its status for one
local function add_part(merged, source_name, part)
    merged.sources[source_name] = setmetatable(part, ONE_LINE)
    merged.tuples = merged.tuples + (part.tuples or 0)
    merged.scans = merged.scans + (part.scans or 0)
    if space_state.is_worse(part.state, merged.state) then
        merged.state = part.state
        merged.reason = source_name .. ': ' .. (part.reason or part.state)
    end
end

---@return table<string, table> the status of each shared space for all its sources, by name
local function merge_statuses()
    local merged = {}
    for _, named in ipairs(list_named_slots()) do
        local status = status_api.get_status(named.slot)
        for id, name in pairs(named.space_names) do
            local part = status.spaces[name] or shared_spaces.get_unreplicated_status(named.slot, id)
            if part then
                part.live = status.live
                part.lag = status.lag
                merged[name] = merged[name] or {state = 'ready', tuples = 0, scans = 0, sources = {}}
                add_part(merged[name], escape_text(named.name), part)
            end
        end
    end
    return merged
end

---@param daemon integer|string|nil a binlog_pos_key or a mysql.name. With neither, a shared space has its worst state
---@return table
function sources_api.get_status(daemon)
    local status = status_api.get_status(resolve_slot(daemon))
    for name, merged in pairs(daemon == nil and merge_statuses() or {}) do
        status.spaces[name] = merged
    end
    return status
end

---@param point {sources: string[], spaces: string[]?}
---@return boolean whether each source has joined each space, and is neither loading nor stale there
local function are_sources_servable(point)
    local merged = merge_statuses()
    local space_names = point.spaces or fun.iter(merged):map(tostring):totable()
    for _, space_name in ipairs(space_names) do
        local status = merged[tostring(space_name)]
        for _, source_name in ipairs(point.sources) do
            local part = status and status.sources[escape_text(tostring(source_name))]
            if not part or space_state.is_worse(part.state, 'refreshing') then
                return false
            end
        end
    end
    return #space_names > 0
end

---@param names any
---@return boolean
local function is_name_list(names)
    return type(names) == 'table' and #names > 0
end

---@param point {sources: string[], spaces: string[]?}
---@param seconds number?
---@return boolean
local function wait_for_sources(point, seconds)
    local has_position = point.file ~= nil or point.gtid ~= nil
    if has_position or not is_name_list(point.sources) or point.spaces and not is_name_list(point.spaces) then
        error('usage: replicatord.wait({sources = {NAME, ...}, spaces = {NAME, ...}}, seconds), with no position', 0)
    end
    local deadline = clock.monotonic() + (tonumber(seconds) or 0)
    while not are_sources_servable(point) do
        local timeout = deadline - clock.monotonic()
        if timeout <= 0 then
            return false
        end
        fiber.sleep(math.min(POLL_SECONDS, timeout))
    end
    return true
end

---@param daemon integer|string|nil
---@return integer? the slot whose binlog a position refers to
local function resolve_position_slot(daemon)
    local state, first_slot = stored_state.open_state()
    local is_first_shared = state and stored_state.find_first(state, {first_slot, shared_spaces.TUPLE_COUNT})
    if daemon == nil and is_first_shared and #list_named_slots() > 1 then
        error('replicatord.wait: several sources write to this instance; pass the mysql.name of the one that the '
            .. 'position is from, as in replicatord.wait(position, seconds, "shard1")', 0)
    end
    return resolve_slot(daemon)
end

---@param point table a position, or a list of sources
---@param seconds number?
---@param daemon integer|string|nil a binlog_pos_key or a mysql.name
---@return boolean
function sources_api.wait_for_point(point, seconds, daemon)
    if type(point) == 'table' and point.sources ~= nil then
        return elevation.run_as_admin(wait_for_sources, point, seconds)
    end
    return wait_api.wait_as_admin(point, seconds, elevation.run_as_admin(resolve_position_slot, daemon))
end

return sources_api
