-- Deletes the tuples that have left a time window, a page at a time, through a TREE index on its field.
-- In a shared space the index starts with $source, and each daemon expires its own tuples by its own cutoff.
jit.off(true, true)

local clock = require('clock')
local key_def = require('key_def')
local msgpack = require('msgpack')
local modules = ...
local bucket_tracker = modules.bucket_tracker
local raw = modules.raw
local records = modules.records
local rows = modules.rows
local source_range = modules.source_range
local view_changes = modules.view_changes

-- A batch deletes tuples in steps of STEP_SIZE, until it reaches either limit.
local STEP_SIZE = 64
local MAX_PAGE_SIZE = 512
local MAX_PAGE_SECONDS = 0.001

local expiry = {}

---@param index box.index|IndexDefinition
---@param fields integer[] from 1
---@return boolean whether index lists each tuple once, in the order of fields
local function is_ordered_by(index, fields)
    for _, part in ipairs(index.parts) do
        if part.path or part.exclude_null or part.sort_order == 'desc' then
            return false
        end
    end
    for i, field in ipairs(fields) do
        local part = index.parts[i]
        if not part or (part.fieldno or part.field) ~= field or (part.collation or 'binary') ~= 'binary' then
            return false
        end
    end
    return index.type:upper() == 'TREE' and not index.func
end

---@param space box.space
---@param fields integer[]
---@param ignored_names table<string, boolean>
---@return box.index?
local function find_index(space, fields, ignored_names)
    for id, index in pairs(space.index) do
        if type(id) == 'number' and not ignored_names[index.name] and is_ordered_by(index, fields) then
            return index
        end
    end
end

---Adds to definition.indexes those of definition.window_indexes that no other index can replace.
---@param space box.space
---@param schema ManagedSchema
---@param definition SpaceDefinition
function expiry.add_index_definitions(space, schema, definition)
    for _, window_index in ipairs(definition.window_indexes) do
        local fields = {}
        for i, part in ipairs(window_index.parts) do
            fields[i] = part.field
        end
        local is_served = find_index(space, fields, schema.indexes) ~= nil
            or not space.index[0] and is_ordered_by(definition.primary, fields)
        for _, index in ipairs(definition.indexes) do
            is_served = is_served or is_ordered_by(index, fields)
        end
        if not is_served then
            table.insert(definition.indexes, window_index)
        end
    end
end

---@param space Space
---@param key string
local function delete_tuple(space, key)
    if space.active_view then
        view_changes.record_write(space, key)
    end
    if not rows.delete_root(space, raw.get_span(key)) then
        box.error()
    end
    if space.owners_id then
        box.space[space.owners_id]:delete({0, key})
    end
end

---Is like raw.list_keys_before, but omits the tuples of the buckets that vshard is moving.
---@param space Space
---@param index box.index
---@param bound string
---@param time_part integer the part of index that has the window's field
---@return string[]
local function list_owned_keys_before(space, index, bound, time_part)
    local keys = {}
    for _, tuple in index:pairs(raw.new_tuple(bound), {iterator = 'LT'}) do
        if #keys == STEP_SIZE or tuple[index.parts[time_part].fieldno] == nil then
            break
        elseif not space.tracker.is_foreign[tuple[space.bucket_field]] then
            table.insert(keys, raw.extract_key(tuple, space.id))
        end
    end
    return keys
end

---Deletes from the bound downwards, because nil sorts first and never expires.
---@param space Space
---@param index box.index
---@param bound string
---@param page {deadline: number, remaining_count: integer} the limits that the batch has left
---@return boolean whether expired tuples may remain
local function delete_page(space, index, bound, page)
    repeat
        local time_part = space.source_value and 2 or 1
        local keys = bucket_tracker.is_moving(space) and list_owned_keys_before(space, index, bound, time_part)
            or raw.list_keys_before(index, bound, STEP_SIZE, time_part)
        for _, key in ipairs(keys) do
            if not source_range.contains_key(space.source_value, key) then
                return false
            end
            delete_tuple(space, key)
        end
        page.remaining_count = page.remaining_count - #keys
        if #keys < STEP_SIZE then
            return false
        end
    until page.remaining_count <= 0 or clock.monotonic() >= page.deadline
    return true
end

---Deletes a page of the tuples whose field is less than bound, and reports sink.ExpiryResult.
---@param lease Lease
---@param space Space
---@param bound string a key
---@param operand string the window's index and its field
function expiry.expire_tuples(lease, space, bound, operand)
    local window_index, field = unpack((msgpack.decode(operand)))
    if window_index == 0 then
        lease.expiry_page = {deadline = clock.monotonic() + MAX_PAGE_SECONDS, remaining_count = MAX_PAGE_SIZE}
    end
    local fields = {field}
    if space.source_value then
        fields = {space.key_fields[1], field}
        bound = '\x92' .. space.source_value .. bound:sub(2)
    end
    local index = find_index(box.space[space.id], fields, {})
    local has_more = true
    local oldest_key = {}
    if index then
        has_more = delete_page(space, index, bound, lease.expiry_page)
        local oldest = index:select(raw.new_tuple(bound), {iterator = 'GE', limit = 1})[1]
        local is_own = oldest and source_range.contains_key(space.source_value, raw.extract_key(oldest, space.id))
        oldest_key = is_own and key_def.new({index.parts[#fields]}):extract_key(oldest) or {}
    else
        records.report_outdated_index(lease, space.id)
    end
    local result = msgpack.encode(window_index) .. msgpack.encode(has_more) .. msgpack.encode(oldest_key)
    records.report_expiry(lease, space.id, result)
end

return expiry
