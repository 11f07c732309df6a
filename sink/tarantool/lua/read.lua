-- Reads tuples for scans and for verify. They are returned as they are stored.
jit.off(true, true)

local key_def = require('key_def')
local modules = ...
local ddl = modules.ddl
local errors = modules.errors
local raw = modules.raw
local records = modules.records
local shared_spaces = modules.shared_spaces
local source_range = modules.source_range

local space_state = modules.space_state

local MAX_FETCH_BYTES = 2 * 1024 * 1024

local read = {}

---@param index box.index
---@param after_key string
---@param limit integer
---@return string tuples
---@return box.tuple? last_tuple
local function read_range(index, after_key, limit)
    local iterator = raw.open_iterator(index.space_id, index.id, after_key)
    local tuples, last_tuple = raw.get_reader(index.space_id).read_tuples(iterator, limit)
    return tuples, last_tuple and raw.new_tuple(last_tuple)
end

---@param index box.index
---@param after_key string
---@param bound box.tuple
---@param limit integer
---@return integer how many tuples follow after_key, up to and including the key of bound
local function count_range(index, after_key, bound, limit)
    local order = key_def.new(index.parts)
    local count = 0
    for _, tuple in index:pairs(after_key ~= '' and raw.new_tuple(after_key) or {}, {iterator = 'GT'}) do
        if count == limit or order:compare(tuple, bound) > 0 then
            break
        end
        count = count + 1
    end
    return count
end

---Returns the next tuples of a space and its unmatched rows up to the same key, so
---that a tuple that moves between the two spaces cannot end up behind the cursor.
---In a shared space, the pages cover the keys of the source of slot, and the last may include others.
---@param slot integer
---@param space_id integer
---@param after_key string a key, or '' for the start
---@param limit integer
---@return table sink.Page
function read.read_page(slot, space_id, after_key, limit)
    local space = box.space[space_id]
    local index = space and ddl.get_ordered_index(space)
    if not index then
        errors.raise(errors.SPACE_CHANGED, 'space %d or its index %s was dropped', space_id, ddl.PAGING_INDEX)
    end
    local source = shared_spaces.find_source(slot, space)
    if source and after_key == '' then
        after_key = source_range.find_preceding_key(space, source.value)
    elseif source and source_range.is_followed_by(space, source.value, after_key) then
        return {tuples = '', unmatched_rows = ''}
    end
    local tuples, last_tuple = read_range(index, after_key, limit)
    local unmatched = ddl.get_auxiliary_spaces(space_id, slot)
    local unmatched_index = unmatched and unmatched.index[0]
    local unmatched_rows = ''
    if unmatched_index then
        local count = last_tuple and count_range(unmatched_index, after_key, last_tuple, limit) or limit
        local last_unmatched
        unmatched_rows, last_unmatched = read_range(unmatched_index, after_key, count)
        local last_unmatched_key = last_unmatched and raw.extract_key(last_unmatched, space_id)
        if last_unmatched
            and (not last_tuple or count_range(unmatched_index, last_unmatched_key, last_tuple, 1) > 0) then
            -- The unmatched rows up to last_tuple exceed one page, so the page ends earlier.
            tuples = read_range(index, after_key, count_range(index, after_key, last_unmatched, limit))
            last_tuple = last_unmatched
        end
    end
    local last_key = last_tuple and raw.extract_key(last_tuple, space_id)
    return {tuples = tuples, unmatched_rows = unmatched_rows, last_key = last_key}
end

---Returns the next tuples of the session's iterator over the primary index. On a HASH
---index with concurrent writes, some may be missed or repeated.
---@param slot integer
---@param space_id integer
---@param restart boolean
---@param limit integer
---@return table sink.Page
function read.iterate_tuples(slot, space_id, restart, limit)
    local storage = box.session.storage
    local definition = tostring(box.space._vindex:get({space_id, 0}))
    if restart then
        local source = shared_spaces.find_source(slot, box.space[space_id])
        local prefix = source and source_range.encode_prefix(source.value) or ''
        local iterator = raw.open_iterator(space_id, 0, prefix, source and box.index.EQ)
        storage.replicatord_cursor = {iterator = iterator, prefix = prefix, definition = definition}
    elseif storage.replicatord_cursor.definition ~= definition then
        -- The iterator of a rebuilt index ends with no error.
        error('the primary index was altered while it was being read; run the command again', 0)
    end
    return {tuples = (raw.get_reader(space_id).read_tuples(storage.replicatord_cursor.iterator, limit))}
end

---@param slot integer
---@param space_id integer
---@param mapping_index integer
---@param keys string[]
---@return integer[] the id of the table that has each key, or 0
function read.get_key_owners(slot, space_id, mapping_index, keys)
    local _, owners = ddl.get_auxiliary_spaces(space_id, slot)
    local table_ids = {}
    for i, key in ipairs(keys) do
        local owner = owners and owners:get({mapping_index, key})
        table_ids[i] = owner and owner[3] or 0
    end
    return table_ids
end

---@param slot integer
---@param space_id integer
---@param keys string[]
---@return table sink.Fetched
function read.fetch_tuples(slot, space_id, keys)
    local fetched = {tuples = {}, pending_keys = {}}
    local size = 0
    for i, key in ipairs(keys) do
        local tuple = raw.get(space_id, raw.get_span(key))
        fetched.tuples[i] = tuple and tuple ~= 0 and raw.get_bytes(tuple) or ''
        size = size + #fetched.tuples[i]
        if size > MAX_FETCH_BYTES then
            break
        end
    end
    local state = records.get_space()
    if state then
        for i, record in ipairs(state:select({slot, records.PENDING_KEY, space_id})) do
            fetched.pending_keys[i] = record[4]
        end
        local status = state:get({slot, 'space', space_id, ''})
        fetched.cutoffs = status and status[5].cutoffs
        fetched.is_busy = status and status[5].busy or state:count({slot, records.APPLIER_REQUEST, space_id}) > 0
            or status ~= nil and space_state.has_pending_cascade(status, function(kind, id, limit)
                return state:select({slot, kind, id}, {limit = limit})
            end)
    end
    return fetched
end

---@param space_id integer
---@param sizes integer[] for each row, the sizes of its key, its update operations and its tuple
---@param data string
---@return integer[] the indexes, from 0, of the rows that would change the space. A row with no tuple may be absent
function read.find_mismatches(space_id, sizes, data)
    local mismatches = {}
    local reader = raw.get_reader(space_id)
    local get = reader.get
    local tuple_equals = reader.tuple_equals
    local key = raw.get_span(data)
    for i = 1, #sizes, 3 do
        local operations = key + sizes[i]
        local tuple = operations + sizes[i + 1]
        local stop = tuple + sizes[i + 2]
        local old = get(space_id, key, operations) or 0
        local is_equal
        if old == 0 then
            is_equal = stop == tuple
        elseif tuple > operations then
            is_equal = raw.get_bytes(old) == raw.update_tuple(old, operations, tuple)
        else
            is_equal = stop > tuple and tuple_equals(old, tuple, stop)
        end
        if not is_equal then
            table.insert(mismatches, (i - 1) / 3)
        end
        key = stop
    end
    return mismatches
end

---Writes to a space that an external writer maintains.
---@param space_id integer
---@param keys string[]
---@param tuples string[] with '' for a key that is to be deleted
function read.repair_tuples(space_id, keys, tuples)
    box.atomic(function()
        for i, key in ipairs(keys) do
            local ok
            if tuples[i] == '' then
                ok = raw.delete(space_id, raw.get_span(key))
            else
                ok = raw.put(space_id, tuples[i])
            end
            if not ok then
                box.error()
            end
        end
    end)
end

return read
