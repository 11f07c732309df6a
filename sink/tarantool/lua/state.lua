-- Access to ReplicationState and ReplicationLog that needs no lease.
local modules = ...
local records = modules.records

local state = {}

---@param log_reference string|integer
---@param slot integer
---@return {file: string, position: integer}? nil if ReplicationLog has no valid position for slot
local function find_log_position(log_reference, slot)
    local log = box.space[log_reference]
    local tuple = log and log.index[0] and log:get(slot)
    if tuple and type(tuple[2]) == 'string' and (type(tuple[3]) == 'number' or type(tuple[3]) == 'cdata') then
        return {file = tuple[2], position = tuple[3]}
    end
end

---@param log_reference string|integer
---@param slot integer
---@return table sink.Checkpoint
function state.get_log_position(log_reference, slot)
    return find_log_position(log_reference, slot) or {file = ''}
end

---@param slot integer
---@param log_reference string|integer
---@return table sink.StoredState
function state.load_records(slot, log_reference)
    local space = records.get_space()
    local stored = {records = {}, log_position = find_log_position(log_reference, slot)}
    for _, record in ipairs(space and space:select(slot) or {}) do
        if record[2] == 'position' then
            stored.checkpoint = record[5]
        else
            table.insert(stored.records, record)
        end
    end
    return stored
end

---Stores an operator's request. The daemon deletes it in the batch that schedules the resync.
---@param slot integer
---@param space_id integer
---@param name string
---@param request table
---@return boolean false if ReplicationState does not exist
function state.submit_request(slot, space_id, name, request)
    local space = records.get_space()
    if not space then
        return false
    end
    space:insert({slot, 'request', space_id, name, request})
    return true
end

---@param slot integer
---@return integer
function state.count_requests(slot)
    local space = records.get_space()
    return space and space:count({slot, 'request'}) or 0
end

return state
