-- The range of keys that one source has in a shared space. Each function takes the source's value, as msgpack.
jit.off(true, true)

local key_def = require('key_def')
local modules = ...
local raw = modules.raw

local ARRAY_16 = 0xdc

local source_range = {}

---@param value string
---@return string the partial key that all keys of the source start with
function source_range.encode_prefix(value)
    return '\x91' .. value
end

---@param value string
---@return box.tuple that key, for the Lua API
local function new_prefix(value)
    return raw.new_tuple(source_range.encode_prefix(value))
end

---@param value string? nil for a space that is not shared
---@param key string
---@return boolean
function source_range.contains_key(value, key)
    local start = key:byte() == ARRAY_16 and 4 or 2
    return value == nil or key:sub(start, start + #value - 1) == value
end

---@param space box.space
---@param value string?
---@return boolean
function source_range.is_empty(space, value)
    return not space.index[0] or #space:select(value and new_prefix(value) or {}, {limit = 1}) == 0
end

---Takes linear time on most versions.
---@param space box.space
---@param value string
---@return integer
function source_range.count_tuples(space, value)
    return space.index[0]:count(new_prefix(value))
end

---@param space box.space
---@param value string
---@param limit integer
---@return integer the number of deleted tuples
function source_range.delete_tuples(space, value, limit)
    local tuples = space:select(new_prefix(value), {limit = limit})
    for _, tuple in ipairs(tuples) do
        space:delete(raw.new_tuple(raw.extract_key(tuple, space.id)))
    end
    return #tuples
end

---@param space box.space
---@param value string
---@return string the last key before the range, or '' if there is none
function source_range.find_preceding_key(space, value)
    local tuple = space:select(new_prefix(value), {iterator = 'LT', limit = 1})[1]
    return tuple and raw.extract_key(tuple, space.id) or ''
end

---@param space box.space
---@param value string
---@param key string
---@return boolean whether key sorts after the range
function source_range.is_followed_by(space, value, key)
    local order = key_def.new({{fieldno = 1, type = space.index[0].parts[1].type}})
    return order:compare_with_key(raw.new_tuple(key), new_prefix(value)) > 0
end

return source_range
