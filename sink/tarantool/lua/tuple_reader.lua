-- Reads one tuple repeatedly, and decodes it only when it has been replaced. An index:get costs
-- several times as much as this check, because it encodes the key and allocates a tuple reference.
local ffi = require('ffi')
local msgpack = require('msgpack')

-- The server keeps a name's first declaration, so a changed signature needs a new name.
ffi.cdef([[
int replicatord_get_address(uint32_t, uint32_t, const char *, const char *, uintptr_t *) asm("box_index_get");
]])

local Address = ffi.typeof('uintptr_t')
local Bytes = ffi.typeof('const char *')
local Pointer = ffi.typeof('const void *')
local found_address = ffi.new('uintptr_t[1]')

---@class TupleReader
---@field key table
---@field encoded_key string
---@field decode fun(tuple: box.tuple): table
---@field tuple box.tuple? the reference keeps its address from being reused
---@field address ffi.cdata*?
---@field fields table?

local tuple_reader = {}

---@param key table
---@param decode fun(tuple: box.tuple): table
---@return TupleReader
function tuple_reader.new_reader(key, decode)
    return {key = key, encoded_key = msgpack.encode(key), decode = decode}
end

---@param reader TupleReader
---@param space box.space
---@return boolean whether space still has the tuple that reader has decoded
local function is_current(reader, space)
    -- Vinyl can yield, which an FFI call must not.
    if not reader.tuple or space.engine ~= 'memtx' then
        return false
    end
    local start = ffi.cast(Bytes, reader.encoded_key)
    return ffi.C.replicatord_get_address(space.id, 0, start, start + #reader.encoded_key, found_address) == 0
        and found_address[0] == reader.address
end

---@param reader TupleReader
---@param space box.space
---@return table? the decoded tuple that has the reader's key
function tuple_reader.read_fields(reader, space)
    if not is_current(reader, space) then
        local tuple = space:get(reader.key)
        reader.fields = tuple and reader.decode(tuple)
        reader.address = tuple and ffi.cast(Address, ffi.cast(Pointer, tuple))
        reader.tuple = tuple
    end
    return reader.fields
end

return tuple_reader
