-- Reads the records of ReplicationState, which records.lua writes.
local modules = ...
local escape_text = modules.printable.escape_text

local stored_state = {
    -- The version of the stored format that this code reads and writes.
    FORMAT = 2,
    -- The stored names of some record kinds.
    PENDING_KEY = 'owed',
    REJECTED_ROW = 'refused',
    APPLIER_REQUEST = 'drift',
    IDENTITY = 'identity',
    PENDING_PREFIX = 'prefix',
    PENDING_FAN_OUT = 'fan_out',
    REBUILD = 'rebuild',
}

---@alias SelectRecords fun(kind: string, space_id: integer, limit: integer?): box.tuple[]

---@param state box.space
---@param prefix table
---@return box.tuple?
function stored_state.find_first(state, prefix)
    return state:select(prefix, {limit = 1})[1]
end

---@param state box.space?
---@return integer[]
function stored_state.list_slots(state)
    local slots = {}
    local record = state and state:select({}, {limit = 1})[1]
    while record do
        table.insert(slots, record[1])
        record = state:select({record[1]}, {iterator = 'GT', limit = 1})[1]
    end
    return slots
end

---@param slot integer?
---@return box.space? state nil if ReplicationState is absent or empty
---@return integer? slot the given one, or else the first
function stored_state.open_state(slot)
    local state = box.space.ReplicationState
    local first = state and state.index[0] and stored_state.find_first(state, {})
    return first and state, slot or first and first[1]
end

---@param record box.tuple a `space` record
---@return box.space? nil if the space was dropped or renamed
function stored_state.find_space(record)
    local id = record[3]
    local name = record[5].name
    local space = box.space[id]
    return space and (space.name == name or tonumber(name) == id) and space or nil
end

---@param record box.tuple a `space` record
---@param select_records SelectRecords
---@return box.tuple[] the `space` records of the hidden spaces from which it is derived, at any depth
function stored_state.list_view_inputs(record, select_records)
    local inputs = {}
    for i, id in ipairs(record[5].view_inputs or {}) do
        inputs[i] = select_records('space', id)[1]
    end
    return inputs
end

---@param state box.space
---@param slot integer
---@param names (string|integer)[]? nil for all spaces
---@return box.tuple[] the `space` records
function stored_state.select_spaces(state, slot, names)
    local all = {}
    for _, record in ipairs(state:select({slot, 'space'})) do
        if not record[5].auxiliary then
            table.insert(all, record)
        end
    end
    if names == nil then
        return all
    end
    local record_by_name = {}
    for _, record in ipairs(all) do
        record_by_name[record[5].name] = record
    end
    local selected = {}
    for i, name in ipairs(names) do
        selected[i] = record_by_name[tostring(name)]
            or error(('replicatord.wait: space "%s" is not replicated'):format(escape_text(tostring(name))), 0)
    end
    return selected
end

return stored_state
