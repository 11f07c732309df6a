-- Writes one key of a space. A joined table's row that has no root row is kept in an
-- auxiliary space with the same layout, so the order of arrival is irrelevant.
--
-- Each write gets four addresses: the start of its key, of its update operations and of
-- its tuple, and the end of the tuple. It returns false if Tarantool rejects it.
jit.off(true, true)

local msgpack = require('msgpack')
local utf8 = require('utf8')
local modules = ...
local bucket_tracker = modules.bucket_tracker
local cascades = modules.cascades
local collated = modules.collated
local raw = modules.raw
local records = modules.records
local source_range = modules.source_range

---@class Space
---@field id integer
---@field reference string|integer its name or id in the configuration file
---@field unmatched_id integer? the auxiliary space for joined rows that have no root row
---@field owners_id integer? the auxiliary space that maps each key to its source table
---@field has_unmatched boolean
---@field reader table the raw module for reading the space
---@field source_value string? for a shared space, the first part of the keys that the daemon may write
---@field has_calls boolean
---@field object_by_reference table<string|integer, box.space> the space and its auxiliary spaces, when registered
---@field audited_objects box.space[] those that only the daemon should write
---@field default_values string[] each field's value when its row is absent
---@field key_fields integer[] from 1
---@field root_table string for messages
---@field clear_root string operations that reset the root table's fields
---@field clear_joined string operations that reset the joined tables' fields
---@field lookup_fields table<string, boolean> the encoded fields by which cascades look up its tuples
---@field input_indexes integer[] the auxiliary spaces through which cascades reach it
---@field owner_index integer? for an auxiliary space, the mapped space that has the same keys
---@field dependents Dependent[] for an auxiliary space, where its rows' children are
---@field view View? for a derived space, with view_input_indexes and summaries_id
---@field active_view View? for an input of a view that is active
---@field bucket_field integer? from 1, for a sharded space, with index, name, tracker and root_input
---@field link Link? for an input other than the root's

local rows = {}

---Pads or truncates a tuple that was written under another mapping.
---@param space Space
---@param bytes string
---@return string
local function resize_tuple(space, bytes)
    local expected_count = #space.default_values
    local type_byte = bytes:byte()
    local header_size = 1
    local field_count = type_byte - 0x90
    if type_byte > 0x9f then
        header_size = type_byte == 0xdc and 3 or 5
        field_count = #raw.new_tuple(bytes)
    end
    if field_count == expected_count then
        return bytes
    end
    if field_count > expected_count then
        return raw.update_bytes(bytes, msgpack.encode({{'#', expected_count + 1, field_count - expected_count}}))
    end
    local header = expected_count < 16 and string.char(0x90 + expected_count)
        or string.char(0xdc, math.floor(expected_count / 256), expected_count % 256)
    return header .. bytes:sub(header_size + 1) .. table.concat(space.default_values, '', field_count + 1)
end

---@param space_id integer
---@param key address
---@param key_end address
---@return string|false|nil false if there is no tuple, nil on an error
local function get_stored_tuple(space_id, key, key_end)
    local tuple = raw.get(space_id, key, key_end)
    return tuple and tuple ~= 0 and raw.get_bytes(tuple)
end

---Stores the joined values of tuple as unmatched, or deletes the key if there are none.
---@param space Space
---@param key address
---@param key_end address
---@param tuple string
---@return boolean
local function store_unmatched(space, key, key_end, tuple)
    -- The root's fields include those of removed columns.
    tuple = raw.update_bytes(tuple, space.clear_root)
    if raw.update_bytes(tuple, space.clear_joined) == tuple then
        return not space.has_unmatched or raw.delete(space.unmatched_id, key, key_end)
    end
    space.has_unmatched = true
    return get_stored_tuple(space.unmatched_id, key, key_end) == tuple or raw.put(space.unmatched_id, tuple)
end

---Deletes the tuple, and keeps its joined values as unmatched.
---@param space Space
---@param key address
---@param key_end address
---@return boolean
function rows.delete_root(space, key, key_end)
    local old = space.unmatched_id and get_stored_tuple(space.id, key, key_end)
    if not raw.delete(space.id, key, key_end) then
        return false
    end
    if not old then
        return true
    end
    return store_unmatched(space, key, key_end, resize_tuple(space, old))
end

---Deletes the tuple and any unmatched values.
---@param space Space
---@param key address
---@param key_end address
---@return boolean
function rows.delete_key(space, key, key_end)
    return raw.delete(space.id, key, key_end)
        and (not space.has_unmatched or raw.delete(space.unmatched_id, key, key_end))
end

---@param space Space
---@param tuple string
---@return string[] the keys of the other tuples that conflict with tuple in a unique index, except other sources'
function rows.list_conflicting_keys(space, tuple)
    local object = raw.new_tuple(tuple)
    local is_listed = {[raw.extract_key(object, space.id)] = true}
    local keys = {}
    for index_id, index in pairs(box.space[space.id].index) do
        local is_unique = type(index_id) == 'number' and index_id > 0 and index.unique
        for _, conflicting in ipairs(is_unique and collated.list_conflicts(index, object) or {}) do
            local key = raw.extract_key(conflicting, space.id)
            if not is_listed[key] and source_range.contains_key(space.source_value, key) then
                is_listed[key] = true
                table.insert(keys, key)
            end
        end
    end
    return keys
end

---Deletes the tuples that conflict with tuple in a unique index, and marks their keys as pending.
---
---Invariant: nothing is deleted from a bucket that is in transit.
---Counter-example: a tuple is evicted, its bucket moves on before its adoption, and no log restores the tuple.
---Test: TestUniqueValueMovesOutOfABucketThatPassesThrough.
---@param lease Lease
---@param space Space
---@param tuple string
---@param evict_any boolean if false, only a tuple that is known to be out of date is deleted
---@return boolean is_deferred whether a conflict remains until a bucket has left or is adopted
local function evict_conflicts(lease, space, tuple, evict_any)
    -- A cascade may have deleted the conflicting row.
    evict_any = evict_any or cascades.has_unknown_keys(lease, space)
    for _, key in ipairs(rows.list_conflicting_keys(space, tuple)) do
        local foreign_bucket = bucket_tracker.find_foreign_bucket(space, key)
        if foreign_bucket and bucket_tracker.is_present(space.tracker, foreign_bucket) then
            return true
        elseif foreign_bucket then
            rows.delete_key(space, raw.get_span(key))
        elseif evict_any or records.is_key_pending(lease, space.id, key) then
            rows.delete_root(space, raw.get_span(key))
            records.add_pending_key(lease, space.id, key)
        end
    end
    return false
end

---The general write, for when the fast path fails. It skips a write that changes nothing.
---@param lease Lease
---@param space Space
---@param has_root boolean whether the write includes the root row
---@param evict_any boolean
---@param key address
---@param operations address empty when the tuple is complete
---@param tuple address empty when there is nothing to create
---@param stop address
---@return boolean
function rows.write_key(lease, space, has_root, evict_any, key, operations, tuple, stop)
    local old = get_stored_tuple(space.id, key, operations)
    if old == nil then
        return false
    end
    local unmatched = not old and space.has_unmatched and get_stored_tuple(space.unmatched_id, key, operations)
    local new = raw.get_string(tuple, stop)
    if not old and new == '' then
        return true
    end
    if (old or unmatched) and operations < tuple then
        new = raw.update_bytes(resize_tuple(space, old or unmatched), raw.get_string(operations, tuple))
    end
    if not old and not has_root then
        return store_unmatched(space, key, operations, new)
    end
    local is_written = new == old or raw.put(space.id, new)
    if not is_written and box.error.last().code == box.error.TUPLE_FOUND then
        if collated.handle_collision(lease, space.id, raw.new_tuple(new)) then
            records.add_pending_key(lease, space.id, raw.get_string(key, operations))
            return true
        end
        local is_deferred = evict_conflicts(lease, space, new, evict_any)
        if is_deferred then
            records.add_pending_key(lease, space.id, raw.get_string(key, operations))
            records.append_event(lease, 'deferred_write', space.id, '')
            return true
        end
        is_written = raw.put(space.id, new)
    end
    return is_written and (not unmatched or raw.delete(space.unmatched_id, key, operations))
end

---@param space Space
---@param key address
---@param operations address
---@param tuple address
---@param stop address
---@return boolean whether the write would leave the stored tuple as it is
---@return boolean? is_absent whether the key has no tuple
function rows.is_unchanged(space, key, operations, tuple, stop)
    local reader = space.reader
    local old = reader.get(space.id, key, operations)
    if not old or old == 0 then
        return false, old == 0
    elseif operations == tuple then
        return reader.tuple_equals(old, tuple, stop)
    end
    local bytes = raw.get_field_count(old) == #space.default_values and raw.get_bytes(old)
    return bytes and raw.update_tuple(old, operations, tuple) == bytes
end

local ROW_ERROR_CODES = {}
for _, name in ipairs({
    'TUPLE_FOUND', 'FIELD_TYPE', 'KEY_PART_TYPE', 'FIELD_MISSING', 'EXACT_FIELD_COUNT', 'MEMTX_MAX_TUPLE_SIZE',
    'VINYL_MAX_TUPLE_SIZE', 'FIELD_CONSTRAINT_FAILED', 'TUPLE_CONSTRAINT_FAILED', 'FIELD_VALUE_OUT_OF_RANGE',
    'FUNC_INDEX_FUNC', 'FUNC_INDEX_FORMAT', 'FUNC_INDEX_PARTS',
}) do
    ROW_ERROR_CODES[box.error[name] or name] = true
end

---Returns the last error's message if the row caused it. Any other error is raised, and fails the batch.
---@return string
function rows.get_row_error()
    local last = box.error.last()
    if not ROW_ERROR_CODES[last.code] then
        box.error(last)
    elseif last.code == box.error.MEMTX_MAX_TUPLE_SIZE then
        return last.message .. '; raise memtx_max_tuple_size, or unmap the large column'
    end
    -- Newer versions append whole tuples.
    return (last.message:gsub(' with old tuple .*', ''))
end

---@param space Space
---@param key string
---@return string the root table and the key's fields, for messages
function rows.format_key(space, key)
    local format = box.space[space.id]:format()
    local parts = {}
    for i, value in ipairs((msgpack.decode(key))) do
        local field = format[space.key_fields[i]]
        local text = tostring(value)
        local truncate = utf8.len(text) and utf8.sub or string.sub
        parts[i] = ('%s=%s'):format(field and field.name or 'key', truncate(text, 1, 80))
    end
    return space.root_table .. ' ' .. table.concat(parts, ' ')
end

---@param lease Lease
---@param space Space
---@param key string
---@param cause string
function rows.reject_row(lease, space, key, cause)
    records.reject_row(lease, space.id, key, rows.format_key(space, key) .. ': ' .. cause)
end

return rows
