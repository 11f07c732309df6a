-- Finds the rows that a foreign key's action has changed without an event. A cascade is stored as a
-- pending prefix: some fields of a space, and their values. The daemon expands it into pending keys,
-- a page at a time, and re-reads those from the source.
jit.off(true, true)

local key_def = require('key_def')
local msgpack = require('msgpack')
local modules = ...
local errors = modules.errors
local raw = modules.raw
local records = modules.records
local source_range = modules.source_range

local PENDING_PREFIX = records.PENDING_PREFIX
-- Past this many pending prefixes, a cascade scans the space instead.
local MAX_PREFIXES = 100000
-- One expansion handles this many prefixes and keys.
local PAGE_SIZE = 512

---@class Dependent
---@field parent_fields string like fields
---@field space_index integer
---@field fields string a msgpack array of field numbers, from 1

---@class PendingPrefix the value of a record, whose name is its fields and then its values, as msgpack arrays
---@field sequence integer the last batch that forced it, or 0
---@field cursor string? the last key that was expanded, in the index with the fields cursor_fields
---@field cursor_fields string?

---@class Finder
---@field index box.index? nil if the fields are the whole primary key
---@field index_fields string
---@field index_key key_def
---@field prefix_key key_def

local cascades = {}

---@param index box.index
---@param fields integer[]
---@param key_fields integer[]
---@return boolean whether index starts with fields, and has a distinct key for each tuple to serve as a cursor
local function is_lookup_index(index, fields, key_fields)
    local is_indexed = {}
    for i, part in ipairs(index.parts) do
        local is_plain = not part.path and not part.exclude_null and (part.collation or 'binary') == 'binary'
        if not is_plain or i <= #fields and part.fieldno ~= fields[i] then
            return false
        end
        is_indexed[part.fieldno] = true
    end
    for _, field in ipairs(key_fields) do
        if not is_indexed[field] then
            return false
        end
    end
    return index.type == 'TREE' and not index.func and #index.parts >= #fields
end

---@param space Space
---@param fields string
---@return Finder? nil if the space has no suitable index
local function create_finder(space, fields)
    local numbers = msgpack.decode(fields)
    if table.concat(numbers, ',') == table.concat(space.key_fields, ',') then
        return {}
    end
    for id, index in pairs(box.space[space.id].index) do
        if type(id) == 'number' and is_lookup_index(index, numbers, space.key_fields) then
            local index_fields = {}
            for i, part in ipairs(index.parts) do
                index_fields[i] = part.fieldno
            end
            return {
                index = index,
                index_fields = table.concat(index_fields, ','),
                index_key = key_def.new(index.parts),
                prefix_key = key_def.new({unpack(index.parts, 1, #numbers)}),
            }
        end
    end
end

---The index is chosen again in each batch, because it may have been dropped and its id reused.
---@param lease Lease
---@param space Space
---@param fields string
---@return Finder?
local function get_finder(lease, space, fields)
    if space.finders_sequence ~= lease.sequence then
        space.finders_sequence = lease.sequence
        space.finders = {}
    end
    space.finders[fields] = space.finders[fields] or create_finder(space, fields)
    return space.finders[fields]
end

---@param space Space
---@param finder Finder
---@param prefix string
---@return boolean whether any tuple has prefix; false for a value that the index cannot hold
local function has_prefix(space, finder, prefix)
    if finder.index then
        return raw.find_first(space.id, finder.index.id, prefix) ~= 0
    end
    return (raw.get(space.id, raw.get_span(prefix)) or 0) ~= 0
        or space.unmatched_id ~= nil and (raw.get(space.unmatched_id, raw.get_span(prefix)) or 0) ~= 0
end

---@param space Space
---@param finder Finder
---@param prefix string
---@param cursor string?
---@param limit integer
---@return string[] keys the primary keys under prefix, after cursor
---@return string? cursor nil after the last page
local function find_keys(space, finder, prefix, cursor, limit)
    if not finder.index then
        return {has_prefix(space, finder, prefix) and prefix or nil}, nil
    end
    local values = raw.new_tuple(prefix)
    local options = {iterator = cursor and 'GT' or 'EQ', limit = limit}
    local ok, tuples = pcall(finder.index.select, finder.index, cursor and raw.new_tuple(cursor) or values, options)
    if not ok and errors.get_code(tuples) ~= box.error.KEY_PART_TYPE then
        error(tuples, 0)
    end
    local keys = {}
    for i, tuple in ipairs(ok and tuples or {}) do
        if cursor and finder.prefix_key:compare_with_key(tuple, values) ~= 0 then
            break
        end
        keys[i] = raw.extract_key(tuple, space.id)
    end
    return keys, #keys == limit and msgpack.encode(finder.index_key:extract_key(tuples[limit])) or nil
end

---Stores a pending prefix, unless no tuple has it.
---@param lease Lease
---@param space Space
---@param fields string
---@param prefix string a msgpack array
---@param is_forced boolean store it anyway: the daemon does not know it, so cannot check its unwritten chunks for it
function cascades.add_prefix(lease, space, fields, prefix, is_forced)
    local finder = not is_forced and get_finder(lease, space, fields)
    if finder and not has_prefix(space, finder, prefix) then
        return
    end
    local name = fields .. prefix
    lease.prefix_count = lease.prefix_count or lease.state:count({lease.slot, PENDING_PREFIX})
    local previous = lease.state:get({lease.slot, PENDING_PREFIX, space.id, name})
    if not previous then
        if lease.prefix_count >= MAX_PREFIXES then
            return records.request_resync(lease, space.id, 'a foreign key cascades from many rows')
        end
        lease.prefix_count = lease.prefix_count + 1
    end
    local sequence = is_forced and lease.sequence or previous and previous[5].sequence or 0
    lease.state:replace({lease.slot, PENDING_PREFIX, space.id, name, {sequence = sequence}})
    lease.idle_spaces = nil
    if space.prefix_sequence ~= lease.sequence then
        space.prefix_sequence = lease.sequence
        records.report_prefixes(lease, space.id, false)
    end
end

---@param lease Lease
---@param record box.tuple
local function delete_prefix(lease, record)
    lease.state:delete({record[1], record[2], record[3], record[4]})
    lease.prefix_count = lease.prefix_count and lease.prefix_count - 1
end

---@param lease Lease
---@param space Space
---@param record box.tuple
---@param limit integer
---@return integer cost the work done; 0 if the prefix must wait for its index
local function expand_prefix(lease, space, record, limit)
    local _, prefix_start = msgpack.decode(record[4])
    local fields = record[4]:sub(1, prefix_start - 1)
    local finder = get_finder(lease, space, fields)
    if not finder and space.lookup_fields[fields] then
        records.report_outdated_index(lease, space.id)
        return 0
    end
    if not finder then
        records.request_resync(lease, space.id, 'a foreign key changed during its cascade')
        delete_prefix(lease, record)
        return 1
    end
    local pending = record[5]
    local cursor = pending.cursor_fields == finder.index_fields and pending.cursor or nil
    local keys, next_cursor = find_keys(space, finder, record[4]:sub(prefix_start), cursor, limit)
    for _, key in ipairs(keys) do
        if source_range.contains_key(space.source_value, key) then
            records.add_pending_key(lease, space.id, key)
        end
    end
    if next_cursor then
        pending = {sequence = pending.sequence, cursor = next_cursor, cursor_fields = finder.index_fields}
        lease.state:replace({record[1], record[2], record[3], record[4], pending})
    else
        delete_prefix(lease, record)
    end
    return math.max(#keys, 1)
end

---Turns one page of the space's pending prefixes into pending keys.
---A forced prefix waits until every chunk that was read before its cascade has been written.
---@param lease Lease
---@param space Space
---@param barrier integer the last batch that was sent before the oldest unwritten chunk was read
function cascades.expand_prefixes(lease, space, barrier)
    local budget = PAGE_SIZE
    local range = {lease.slot, PENDING_PREFIX, space.id}
    for _, record in ipairs(lease.state:select(range, {limit = PAGE_SIZE})) do
        local sequence = record[5].sequence
        -- A sequence from the future is one of an earlier lease.
        if budget > 0 and (sequence <= barrier or sequence > lease.sequence) then
            budget = budget - expand_prefix(lease, space, record, budget)
        end
    end
    space.prefix_sequence = nil
    if #lease.state:select(range, {limit = 1}) > 0 then
        records.report_prefixes(lease, space.id, budget == PAGE_SIZE)
    end
end

---@param lease Lease
---@param kind string
---@param space Space
---@return boolean
local function has_record(lease, kind, space)
    return #lease.state:select({lease.slot, kind, space.id}, {limit = 1}) > 0
end

---@param lease Lease
---@param space Space
---@return boolean whether a cascade in progress may have changed rows of space whose keys are not pending yet
function cascades.has_unknown_keys(lease, space)
    for _, index in ipairs(space.input_indexes) do
        local input = lease.spaces[index]
        if has_record(lease, PENDING_PREFIX, input) or has_record(lease, records.PENDING_KEY, input) then
            return true
        end
    end
    return has_record(lease, PENDING_PREFIX, space)
end

---@param lease Lease
---@param space Space an auxiliary one
---@return boolean whether a cascade that is in progress may have changed rows of space
local function has_pending_cascade(lease, space)
    lease.idle_spaces = lease.idle_spaces or {}
    if lease.idle_spaces[space.id] == lease.sequence then
        return false
    end
    if has_record(lease, records.PENDING_KEY, space) or cascades.has_unknown_keys(lease, space) then
        return true
    end
    lease.idle_spaces[space.id] = lease.sequence
    return false
end

---Adds a pending prefix for each kind of child row of a deleted row.
---@param lease Lease
---@param space Space
---@param bytes string the row's tuple
---@param is_forced boolean
local function propagate_deletion(lease, space, bytes, is_forced)
    local tuple = raw.new_tuple(bytes)
    for _, dependent in ipairs(space.dependents) do
        if not dependent.prefix_key then
            local parts = {}
            for i, field in ipairs((msgpack.decode(dependent.parent_fields))) do
                parts[i] = {fieldno = field, type = 'scalar', is_nullable = true}
            end
            dependent.prefix_key = key_def.new(parts)
        end
        local prefix = dependent.prefix_key:extract_key(tuple)
        local has_null = false
        for i = 1, #prefix do
            has_null = has_null or prefix[i] == nil
        end
        if not has_null then
            local children = lease.spaces[dependent.space_index]
            cascades.add_prefix(lease, children, dependent.fields, msgpack.encode(prefix), is_forced)
        end
    end
end

---@param lease Lease
---@param space Space
---@param key string
local function invalidate_owner(lease, space, key)
    if space.owner_index then
        records.add_pending_key(lease, lease.spaces[space.owner_index].id, key)
    end
end

---@param space Space
---@param key string
---@return string?
local function find_tuple(space, key)
    local tuple = raw.get(space.id, raw.get_span(key)) or 0
    return tuple ~= 0 and raw.get_bytes(tuple) or nil
end

---Runs before a streamed write to an auxiliary space. The write may overwrite the only evidence that
---a pending cascade has changed the row.
---@param lease Lease
---@param space Space
---@param key string
---@param write 'insert'|'patch'|'other'
function cascades.check_streamed_write(lease, space, key, write)
    local old = find_tuple(space, key)
    if old and write == 'insert' then
        -- A cascade has deleted the row that had this key.
        propagate_deletion(lease, space, old, true)
        invalidate_owner(lease, space, key)
    elseif old and has_pending_cascade(lease, space) then
        invalidate_owner(lease, space, key)
        if write == 'patch' then
            records.add_pending_key(lease, space.id, key)
        end
    end
end

---Runs before a row that was read from the source is written to an auxiliary space, and its pending key cleared.
---Chunks are read one at a time and written in that order, so none that has the row's children is outstanding.
---@param lease Lease
---@param space Space
---@param key string
---@param new string the tuple, or '' if the source has no such row
function cascades.check_scanned_row(lease, space, key, new)
    local old = find_tuple(space, key)
    local is_affected = records.is_key_pending(lease, space.id, key)
        or old and old ~= new and has_pending_cascade(lease, space)
    if not is_affected then
        return
    end
    invalidate_owner(lease, space, key)
    if old and new == '' then
        propagate_deletion(lease, space, old, false)
    end
end

return cascades
