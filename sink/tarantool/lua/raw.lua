-- Reads and writes tuples as bytes. Decoding them in Lua would change values: BIN becomes STR, and 1.0 becomes 1.
--
-- An FFI call from JIT-compiled code into a space with a Lua trigger, or into vinyl,
-- crashes the server, so this module and its callers run in the interpreter.
-- A second copy, compiled_raw, is only for reading memtx, as Tarantool's own Lua does. Its functions
-- avoid tail calls, after which a trace would continue into an interpreted caller, and be abandoned.
local modules, name = ...
if name == 'raw' then
    jit.off(true, true)
end

local ffi = require('ffi')

-- Addresses are passed as Lua numbers, because the interpreter allocates every pointer.
-- The server keeps a name's first declaration, so a changed signature needs a new name.
ffi.cdef([[
int replicatord_replace(uint32_t, uintptr_t, uintptr_t, void *) asm("box_replace");
int replicatord_delete(uint32_t, uint32_t, uintptr_t, uintptr_t, void *) asm("box_delete");
int replicatord_update(uint32_t, uint32_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, int, void *) asm("box_update");
int replicatord_get(uint32_t, uint32_t, uintptr_t, uintptr_t, void *) asm("box_index_get");
int replicatord_min(uint32_t, uint32_t, uintptr_t, uintptr_t, void *) asm("box_index_min");
int replicatord_copy(uintptr_t, void *, size_t) asm("box_tuple_to_buf");
int replicatord_compare(void *, uintptr_t, size_t) asm("memcmp");
uint32_t replicatord_width(uintptr_t) asm("box_tuple_field_count");
uintptr_t replicatord_format(void) asm("box_tuple_format_default");
uintptr_t replicatord_new(uintptr_t, uintptr_t, uintptr_t) asm("box_tuple_new");
uintptr_t replicatord_edit(uintptr_t, uintptr_t, uintptr_t) asm("box_tuple_update");
int replicatord_ref(uintptr_t) asm("box_tuple_ref");
void replicatord_unref(uintptr_t) asm("box_tuple_unref");
void *replicatord_iterator(uint32_t, uint32_t, int, uintptr_t, uintptr_t) asm("box_index_iterator");
int replicatord_next(void *, void *) asm("box_iterator_next");
void replicatord_close(void *) asm("box_iterator_free");
int replicatord_copy_to(uintptr_t, uintptr_t, size_t) asm("box_tuple_to_buf");
const char *replicatord_key(const void *, uint32_t, uint32_t, uint32_t *) asm("box_tuple_extract_key");
uintptr_t replicatord_field(uintptr_t, uint32_t) asm("box_tuple_field");
uint32_t replicatord_size(uintptr_t) asm("box_tuple_bsize");
size_t replicatord_region_used(void) asm("box_region_used");
void replicatord_region_truncate(size_t) asm("box_region_truncate");
]])

local C = ffi.C
local Tuple = ffi.typeof(box.tuple.new({}))
-- The interpreter parses a type's name on every call that passes it as a string.
local Address = ffi.typeof('uintptr_t')
local Bytes = ffi.typeof('const char *')
local c_get = C.replicatord_get
local c_update = C.replicatord_update
local c_copy = C.replicatord_copy
local c_compare = C.replicatord_compare
local result = ffi.new('uint32_t[2]')
local EMPTY_KEY = '\x90'
local PAGE_BYTES = 128 * 1024
local HIGH_WORD = 2 ^ 32
-- A version that does not export these functions frees the region after each request.
local HAS_REGION_API = pcall(function() return C.replicatord_region_used end)
local capacity = 4096
local scratch = ffi.new('char[?]', capacity)

---@alias address integer the address of bytes or of a tuple; 0 means no tuple

local raw = {replace = C.replicatord_replace, get_field_count = C.replicatord_width}

---@param id integer
---@return table the copy of this module that may read the space
function raw.get_reader(id)
    return box.space[id].engine == 'memtx' and modules.compiled_raw or modules.raw
end

---@param bytes string must stay referenced while the addresses are in use
---@return address start
---@return address stop
function raw.get_span(bytes)
    local start = tonumber(ffi.cast(Address, ffi.cast(Bytes, bytes)))
    return start, start + #bytes
end

---@param start address
---@param stop address
---@return string
function raw.get_string(start, stop)
    return (ffi.string(ffi.cast(Bytes, start), stop - start))
end

---@param tuple address
---@return integer size of the tuple, which is now in scratch
local function copy_to_scratch(tuple)
    local size = c_copy(tuple, scratch, capacity)
    if size > capacity then
        capacity = size
        scratch = ffi.new('char[?]', capacity)
        c_copy(tuple, scratch, capacity)
    end
    return size
end

---@param tuple address
---@return string
function raw.get_bytes(tuple)
    local size = copy_to_scratch(tuple)
    return (ffi.string(scratch, size))
end

---@param tuple address
---@param start address
---@param stop address
---@return boolean
function raw.tuple_equals(tuple, start, stop)
    return copy_to_scratch(tuple) == stop - start and c_compare(scratch, start, stop - start) == 0
end

---@param tuple address with an array header of the shortest form
---@param first integer from 1
---@param count integer
---@return string the msgpack of count fields
function raw.get_fields(tuple, first, count)
    local start = tonumber(C.replicatord_field(tuple, first - 1))
    local stop = tonumber(C.replicatord_field(tuple, first - 1 + count))
    if start == 0 then
        -- An external writer has shortened the tuple.
        return '\xc0'
    elseif stop == 0 then
        local header_size = first + count > 16 and 3 or 1
        stop = tonumber(C.replicatord_field(tuple, 0)) - header_size + C.replicatord_size(tuple)
    end
    return (ffi.string(ffi.cast(Bytes, start), stop - start))
end

---Raises the last error, unless it is for a key that the index cannot hold, which no tuple has.
local function check_key_error()
    if box.error.last().code ~= box.error.KEY_PART_TYPE then
        box.error()
    end
end

---@param status integer
---@return address
local function get_found_tuple(status)
    if status ~= 0 then
        check_key_error()
        return 0
    end
    return result[0] + result[1] * HIGH_WORD
end

---@param id integer
---@param key string
---@return address the tuple with key, which is valid until the next call into the database
function raw.find(id, key)
    local start, stop = raw.get_span(key)
    return (get_found_tuple(c_get(id, 0, start, stop, result)))
end

---@param id integer
---@param index_id integer a TREE index
---@param prefix string a msgpack array
---@return address the first tuple whose key starts with prefix
function raw.find_first(id, index_id, prefix)
    local start, stop = raw.get_span(prefix)
    return (get_found_tuple(C.replicatord_min(id, index_id, start, stop, result)))
end

---Is like open_iterator, but has no finalizer, which would cost more than a short range does.
---@param id integer
---@param index_id integer
---@param iterator_type integer
---@param key string
---@return ffi.cdata* an iterator, which close_range must get together with key
function raw.open_range(id, index_id, iterator_type, key)
    local start, stop = raw.get_span(key)
    local iterator = C.replicatord_iterator(id, index_id, iterator_type, start, stop)
    if iterator == nil then
        check_key_error()
    end
    return iterator
end

---@param iterator ffi.cdata*
---@return address
function raw.read_next(iterator)
    return iterator ~= nil and get_found_tuple(C.replicatord_next(iterator, result)) or 0
end

---@param iterator ffi.cdata*
---@param key string which the iterator has pointed into until now
function raw.close_range(iterator, key)
    if iterator ~= nil and #key > 0 then
        C.replicatord_close(iterator)
    end
end

---The returned tuple is valid until the next call into the database.
---@param id integer
---@param key address
---@param key_end address
---@return address? nil on an error
function raw.get(id, key, key_end)
    if c_get(id, 0, key, key_end, result) == 0 then
        return result[0] + result[1] * HIGH_WORD
    end
end

---@param id integer
---@param key address
---@param key_end address
---@param operations address
---@param stop address
---@return boolean? found; nil on an error
function raw.update(id, key, key_end, operations, stop)
    if c_update(id, 0, key, key_end, operations, stop, 1, result) == 0 then
        return result[0] ~= 0 or result[1] ~= 0
    end
end

---@param id integer
---@param key address
---@param key_end address
---@return boolean
function raw.delete(id, key, key_end)
    return C.replicatord_delete(id, 0, key, key_end, nil) == 0
end

---@param id integer
---@param bytes string
---@return boolean
function raw.put(id, bytes)
    local start, stop = raw.get_span(bytes)
    return raw.replace(id, start, stop, nil) == 0
end

---@param id integer
---@param index integer
---@param after string a key, or '' for the start; it must stay referenced while the iterator is in use
---@param iterator_type integer? GT by default
---@return ffi.cdata*
function raw.open_iterator(id, index, after, iterator_type)
    iterator_type = iterator_type or after == '' and box.index.ALL or box.index.GT
    local key = after == '' and EMPTY_KEY or after
    local iterator = C.replicatord_iterator(id, index, iterator_type, raw.get_span(key))
    return iterator ~= nil and ffi.gc(iterator, C.replicatord_close) or box.error()
end

---Advances iterator until it has returned limit tuples or PAGE_BYTES bytes.
---@param iterator ffi.cdata*
---@param limit integer
---@return string tuples concatenated
---@return string? last_tuple
function raw.read_tuples(iterator, limit)
    local buffer = ffi.new('char[?]', PAGE_BYTES)
    local c_next = C.replicatord_next
    local c_copy_to = C.replicatord_copy_to
    local start = tonumber(ffi.cast('uintptr_t', buffer))
    local stop = start + PAGE_BYTES
    local cursor = start
    local last_start = nil
    for _ = 1, limit do
        if c_next(iterator, result) ~= 0 then
            box.error()
        end
        local tuple = result[0] + result[1] * HIGH_WORD
        if tuple == 0 then
            break
        end
        local size = c_copy_to(tuple, cursor, stop - cursor)
        if size > stop - cursor then
            local last_tuple = raw.get_bytes(tuple)
            return ffi.string(buffer, cursor - start) .. last_tuple, last_tuple
        end
        last_start = cursor
        cursor = cursor + size
    end
    return ffi.string(buffer, cursor - start), last_start and raw.get_string(last_start, cursor)
end

---@param bytes string a msgpack array
---@return address tuple with one reference
local function allocate_tuple(bytes)
    local tuple = C.replicatord_new(C.replicatord_format(), raw.get_span(bytes))
    if tuple == 0 then
        box.error()
    end
    C.replicatord_ref(tuple)
    return tuple
end

---@param tuple address
---@param operations address
---@param stop address
---@return string? the tuple after an update's operations; nil on an error
function raw.update_tuple(tuple, operations, stop)
    local updated = C.replicatord_edit(tuple, operations, stop)
    return updated ~= 0 and raw.get_bytes(updated) or nil
end

---@param bytes string a tuple
---@param operations string
---@return string
function raw.update_bytes(bytes, operations)
    local tuple = allocate_tuple(bytes)
    local updated = raw.update_tuple(tuple, raw.get_span(operations))
    C.replicatord_unref(tuple)
    return updated or box.error()
end

---@param tuple ffi.cdata*
local function release_tuple(tuple)
    C.replicatord_unref(ffi.cast('uintptr_t', ffi.cast('const void *', tuple)))
end

---@param bytes string a msgpack array
---@return box.tuple for the Lua API, which takes it as a key without decoding it
function raw.new_tuple(bytes)
    return ffi.gc(ffi.cast(Tuple, ffi.cast('void *', allocate_tuple(bytes))), release_tuple)
end

---@param tuple box.tuple|ffi.cdata*
---@param id integer the tuple's space
---@param index_id integer? 0 by default
---@return string its key in the index, as a msgpack array
function raw.extract_key(tuple, id, index_id)
    -- The key is allocated on the fiber's region. No other function here leaves anything on it.
    local region_size = HAS_REGION_API and C.replicatord_region_used()
    local key = C.replicatord_key(tuple, id, index_id or 0, result)
    local bytes = key ~= nil and ffi.string(key, result[0])
    if region_size then
        C.replicatord_region_truncate(region_size)
    end
    return bytes or box.error()
end

---@param tuple address
---@param index box.index
---@return string the tuple's key in index
function raw.get_index_key(tuple, index)
    return (raw.extract_key(ffi.cast(Bytes, tuple), index.space_id, index.id))
end

---Creates no tuple objects, whose finalizers would run together in one long step of the garbage collector.
---@param index box.index a TREE index
---@param bound string a key
---@param limit integer
---@param part integer the last part that bound has
---@return string[] the primary keys of the tuples before bound, last first, until one has nil in that part
function raw.list_keys_before(index, bound, limit, part)
    local iterator = C.replicatord_iterator(index.space_id, index.id, box.index.LT, raw.get_span(bound))
    ffi.gc(iterator ~= nil and iterator or box.error(), C.replicatord_close)
    local field_index = index.parts[part].fieldno - 1
    local keys = {}
    for i = 1, limit do
        if C.replicatord_next(iterator, result) ~= 0 then
            box.error()
        end
        local tuple = result[0] + result[1] * HIGH_WORD
        local field = tuple == 0 and 0 or tonumber(C.replicatord_field(tuple, field_index))
        if field == 0 or raw.get_string(field, field + 1) == '\xc0' then
            break
        end
        keys[i] = raw.extract_key(ffi.cast(Bytes, tuple), index.space_id)
    end
    C.replicatord_close(ffi.gc(iterator, nil))
    return keys
end

return raw
