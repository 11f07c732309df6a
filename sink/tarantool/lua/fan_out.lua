-- Applies a change under one key of a link to the tuples that join on it. What does not fit in the
-- batch is stored as a pending fan-out, whose name is the link's number and the key.
jit.off(true, true)

local clock = require('clock')
local modules = ...
local records = modules.records
local view_reader = modules.view_reader
local view_writer = modules.view_writer

local PENDING_FAN_OUT = records.PENDING_FAN_OUT
-- The changes of one batch update up to BATCH_ROWS rows. Past that limit, each still updates up to MIN_ROWS.
local BATCH_ROWS = 2000
local MIN_ROWS = 8
-- A pending fan-out continues by pages of PAGE_ROWS, for CONTINUATION_SECONDS in each batch.
local PAGE_ROWS = 128
local CONTINUATION_SECONDS = 0.002
-- Past this many pending fan-outs, all of the space's tuples are derived again instead.
local MAX_PENDING_COUNT = 10000

---@class PendingFanOut
---@field cursor string? the last row that was reached, as a key of the parent's index
---@field is_repeated boolean? whether the key has changed since, so that it must start again after its last row
---@field pass_count integer how often it has started again, for replicatord.wait

local fan_out = {}

---Lists the parent's rows that join link on key. They are root keys, or keys of the parent link.
---@param view View
---@param link Link
---@param key string
---@param cursor string?
---@param limit number
---@return string[] keys
---@return string? cursor nil if no row remains
local function list_parent_keys(view, link, key, cursor, limit)
    local reader = view.reader
    local index = link.parent_index
    local parent = view.links[link.parent]
    local index_key = cursor or link.key_header .. key
    local iterator = reader.open_range(index.space_id, index.id, cursor and box.index.GT or box.index.EQ, index_key)
    local keys = {}
    local row_count = 0
    local next_cursor = nil
    local tuple = reader.read_next(iterator)
    while tuple ~= 0 and (not cursor or view_reader.read_key(view, tuple, link.parent_key_fields) == key) do
        if row_count == limit then
            reader.close_range(iterator, index_key)
            return keys, next_cursor
        end
        row_count = row_count + 1
        if parent then
            keys[#keys + 1] = view_reader.read_key(view, tuple, parent.key_fields)
        else
            keys[row_count] = view.key_header .. reader.get_fields(tuple, 1, view.key_size)
        end
        next_cursor = row_count == limit and reader.get_index_key(tuple, index) or nil
        tuple = reader.read_next(iterator)
    end
    reader.close_range(iterator, index_key)
    return keys, nil
end

---@param lease Lease
---@param space Space
---@param link Link
---@param key string
---@param cursor string?
---@param limit number
---@return string? cursor nil if no row remains
local function apply_page(lease, space, link, key, cursor, limit)
    local view = space.view
    local keys, next_cursor = list_parent_keys(view, link, key, cursor, limit)
    if not link.has_one_parent then
        view.row_budget = view.row_budget - #keys
    end
    local parent = view.links[link.parent]
    local update = not parent and #keys > 0 and view_reader.compute_link_update(view, link, key) or nil
    for i = 1, #keys do
        if parent then
            fan_out.apply_change(lease, space, parent, keys[i])
        else
            view_writer.update_tuple(lease, space, keys[i], update)
        end
    end
    return next_cursor
end

---@param lease Lease
---@param space Space
---@param name string
---@param pending PendingFanOut
local function store_pending(lease, space, name, pending)
    lease.state:replace({lease.slot, PENDING_FAN_OUT, space.id, name, pending})
end

---@param lease Lease
---@param space Space
---@param link Link
---@param key string under which the link's rows have changed
function fan_out.apply_change(lease, space, link, key)
    local view = space.view
    if link.has_root_key then
        local update = view_reader.compute_link_update(view, link, key)
        return view_writer.update_tuple(lease, space, view.key_header .. key, update)
    elseif link.has_one_parent then
        return apply_page(lease, space, link, key, nil, math.huge)
    end
    local name = string.char(link.number) .. key
    local record = view.pending_count > 0 and lease.state:get({lease.slot, PENDING_FAN_OUT, space.id, name})
    if record then
        local pending = record[5]
        pending.is_repeated = pending.cursor ~= nil or nil
        return store_pending(lease, space, name, pending)
    end
    local cursor = apply_page(lease, space, link, key, nil, math.max(view.row_budget, MIN_ROWS))
    if cursor and view.pending_count >= MAX_PENDING_COUNT then
        records.request_resync(lease, space.id, 'many joined rows have changed')
    elseif cursor then
        view.pending_count = view.pending_count + 1
        store_pending(lease, space, name, {cursor = cursor, pass_count = 0})
    end
end

---Starts the work of a batch.
---@param view View
function fan_out.reset_budget(view)
    view.row_budget = BATCH_ROWS
end

---Returns the first pending fan-out, which is nearest to the root. One that has started again lets the others run.
---@param lease Lease
---@param space Space
---@return box.tuple
local function select_pending(lease, space)
    local view = space.view
    local after = {lease.slot, PENDING_FAN_OUT, space.id, view.repeated_name or ''}
    local record = lease.state:select(after, {iterator = 'GT', limit = 1})[1]
    if record and record[1] == lease.slot and record[2] == PENDING_FAN_OUT and record[3] == space.id then
        return record
    end
    view.repeated_name = nil
    return lease.state:select({lease.slot, PENDING_FAN_OUT, space.id}, {limit = 1})[1]
end

---@param lease Lease
---@param space Space
---@param deadline number
local function continue_first(lease, space, deadline)
    local view = space.view
    local record = select_pending(lease, space)
    local name = record[4]
    local pending = record[5]
    repeat
        view.row_budget = 2 * PAGE_ROWS
        pending.cursor = apply_page(lease, space, view.links[name:byte()], name:sub(2), pending.cursor, PAGE_ROWS)
    until not pending.cursor or clock.monotonic() >= deadline
    if pending.cursor then
        store_pending(lease, space, name, pending)
    elseif pending.is_repeated then
        view.repeated_name = name
        store_pending(lease, space, name, {pass_count = pending.pass_count + 1})
    else
        view.pending_count = view.pending_count - 1
        lease.state:delete({lease.slot, PENDING_FAN_OUT, space.id, name})
    end
end

---Continues the space's pending fan-outs.
---@param lease Lease
---@param space Space
function fan_out.continue_pending(lease, space)
    local deadline = clock.monotonic() + CONTINUATION_SECONDS
    while space.view.pending_count > 0 and clock.monotonic() < deadline do
        continue_first(lease, space, deadline)
    end
end

return fan_out
