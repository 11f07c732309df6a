-- The records in ReplicationState: [slot, kind, space id, name, value]. The slot
-- is the daemon's key in ReplicationLog.
local uuid = require('uuid')

local modules = ...
local stored_state = modules.stored_state

local records = {
    SPACE_NAME = 'ReplicationState',
    -- The version of the stored format that this code writes.
    FORMAT = stored_state.FORMAT,
    -- The stored names of some kinds.
    PENDING_KEY = stored_state.PENDING_KEY,
    REJECTED_ROW = stored_state.REJECTED_ROW,
    APPLIER_REQUEST = stored_state.APPLIER_REQUEST,
    MANAGED_SCHEMA = 'made',
    IDENTITY = stored_state.IDENTITY,
    CONFIG_PATH = 'config',
    PENDING_PREFIX = stored_state.PENDING_PREFIX,
    PENDING_FAN_OUT = stored_state.PENDING_FAN_OUT,
    COLLATED_INDEX = 'collated_index',
}

-- A space with more rejected rows than this is retried with a full scan.
local MAX_REJECTED_ROWS = 1000

---@return box.space? nil until a daemon has created it
function records.get_space()
    local state = box.space[records.SPACE_NAME]
    return state and state.index[0] and state
end

---Adds an event to the reply of the current batch.
---@param lease Lease
---@param kind string
---@param space_id integer
---@param name string
function records.append_event(lease, kind, space_id, name)
    lease.events = lease.events or {}
    table.insert(lease.events, {kind = kind, space = space_id, name = name})
end

---Stores that key must be read from the source.
---@param lease Lease
---@param space_id integer
---@param key string
---@param is_from_daemon boolean? the daemon has requested this, so it needs no event
function records.add_pending_key(lease, space_id, key, is_from_daemon)
    if not lease.state:get({lease.slot, records.PENDING_KEY, space_id, key}) then
        lease.state:insert({lease.slot, records.PENDING_KEY, space_id, key, lease.sequence})
    end
    if not is_from_daemon then
        records.append_event(lease, records.PENDING_KEY, space_id, key)
    end
end

---Stores that a row cannot be written. The empty key stands for all rows that are not listed.
---@param lease Lease
---@param space_id integer
---@param key string
---@param cause string
function records.reject_row(lease, space_id, key, cause)
    local state = lease.state
    if not state:get({lease.slot, records.REJECTED_ROW, space_id, key}) then
        if state:get({lease.slot, records.REJECTED_ROW, space_id, ''}) then
            return
        end
        if state:count({lease.slot, records.REJECTED_ROW, space_id}) >= MAX_REJECTED_ROWS then
            key = ''
        end
    end
    state:replace({lease.slot, records.REJECTED_ROW, space_id, key, cause})
    records.append_event(lease, records.REJECTED_ROW, space_id, key)
end

---@param lease Lease
---@param space_id integer
---@param key string
---@return boolean whether key is pending or its row was rejected
function records.is_key_pending(lease, space_id, key)
    return lease.state:get({lease.slot, records.PENDING_KEY, space_id, key}) ~= nil
        or lease.state:get({lease.slot, records.REJECTED_ROW, space_id, key}) ~= nil
end

---@param lease Lease
---@param space_id integer
---@param key string
function records.clear_pending_key(lease, space_id, key)
    lease.state:delete({lease.slot, records.PENDING_KEY, space_id, key})
    lease.state:delete({lease.slot, records.REJECTED_ROW, space_id, key})
end

---Stores that a whole space must be scanned. The next heartbeat returns the request.
---@param lease Lease
---@param space_id integer
---@param cause string
---@param is_incomplete boolean? the space must not be served until the scan ends
---@param is_guarded boolean? the deletion guard applies to the scan
function records.request_resync(lease, space_id, cause, is_incomplete, is_guarded)
    -- The daemon may have accepted one stored request already, so only a third of each severity is redundant.
    if lease.state:count({lease.slot, records.APPLIER_REQUEST, space_id}) < (is_incomplete and 4 or 2) then
        local request = {cause = cause, emptied = is_incomplete or nil, guarded = is_guarded or nil}
        lease.state:insert({lease.slot, records.APPLIER_REQUEST, space_id, uuid.str(), request})
    end
    records.append_event(lease, records.APPLIER_REQUEST, space_id, '')
end

---Tells the daemon that a space has pending prefixes.
---@param lease Lease
---@param space_id integer
---@param is_blocked boolean whether none of them can be expanded yet
function records.report_prefixes(lease, space_id, is_blocked)
    records.append_event(lease, records.PENDING_PREFIX, space_id, is_blocked and 'blocked' or '')
end

---@param lease Lease
---@param space_id integer
---@param result string sink.ExpiryResult
function records.report_expiry(lease, space_id, result)
    records.append_event(lease, 'expiry', space_id, result)
end

---Asks the daemon to prepare a space again, because an index cannot be built in a transaction.
---@param lease Lease
---@param space_id integer
function records.report_outdated_index(lease, space_id)
    records.append_event(lease, 'outdated_index', space_id, '')
end

---@param lease Lease
---@param kind string
---@param space_id integer
function records.delete_all(lease, kind, space_id)
    for _, record in ipairs(lease.state:select({lease.slot, kind, space_id})) do
        lease.state:delete({lease.slot, kind, space_id, record[4]})
    end
end

return records
