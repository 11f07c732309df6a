-- Writes a row through a mapping's insert_call, update_call or delete_call.
jit.off(true, true)

local msgpack = require('msgpack')
local modules = ...
local raw = modules.raw
local rows = modules.rows
local stored_applier = modules.stored_applier

local calls = {}

---@param name string a stored function, or a global path such as a.b or a.b:c
---@param argument table
local function call_function(name, argument)
    local stored = box.func and box.func[name]
    -- The client chooses name, so the stored applier has Tarantool check the privilege on it.
    if stored and (stored.body or stored.language == 'C' or stored_applier.IS_ACTIVE) then
        stored:call({argument})
    elseif stored_applier.IS_ACTIVE then
        error(('function %s is not registered; define it in Tarantool, and have admin run the output of '
            .. '`replicatord ddl`'):format(name), 0)
    else
        local receiver = nil
        local fn = _G
        for part in name:gmatch('[^.:]+') do
            receiver = fn
            fn = fn and (fn == _G and rawget(fn, part) or fn ~= _G and fn[part])
        end
        if not fn then
            error(('function %s is not defined; define it in Tarantool, or remove the *_call'):format(name), 0)
        elseif name:find(':') then
            fn(receiver, argument)
        else
            fn(argument)
        end
    end
    if not box.is_in_txn() then
        error(('function %s ended the transaction; it must not commit or yield'):format(name), 0)
    end
end

---@param tuple box.tuple
---@param argument table values by field number, from 0
---@return boolean
local function has_values(tuple, argument)
    for field, value in pairs(argument) do
        if msgpack.encode(tuple[field + 1]) ~= msgpack.encode(value) then
            return false
        end
    end
    return true
end

---Calls a function with a row. A scanned row that equals its tuple is skipped.
---@param space Space
---@param key string
---@param names string[] the function to call, and the one for a scanned row whose tuple exists
---@param argument table
---@param is_from_scan boolean
function calls.write_row(space, key, names, argument, is_from_scan)
    local tuple = is_from_scan and box.space[space.id]:get(raw.new_tuple(key))
    if tuple and has_values(tuple, argument) then
        return
    end
    local name = tuple and names[2] or names[1]
    local ok, cause = pcall(call_function, name, argument)
    if not ok then
        error(('%s, called for %s: %s'):format(name, rows.format_key(space, key), tostring(cause)), 0)
    end
end

return calls
