-- Indexes on values inside a document: JSON paths, and multikey paths with [*]. Up to 2.6.0, Tarantool
-- refuses nil in a field that a path starts from. There such an index is a functional one.
local fun = require('fun')
local key_def = require('key_def')

local LACKS_NULLABLE_PATHS = _TARANTOOL:match('^2%.[0-5]%.') or _TARANTOOL:match('^2%.6%.0')
-- A functional index sees these types as Lua converts them.
local FUNCTIONAL_TYPES = {double = 'number', varbinary = 'string'}

-- The function returns a list of keys. The arguments are the parts as {field, path as decimal bytes},
-- whether a path has [*], and whether a key with a nil is omitted.
-- Only the inner function has globals in the sandbox. That has no box.NULL, so transform makes one.
local KEY_TEMPLATE = [=[(function(parts, is_multikey, omits_nulls)
    local function parse_path(path)
        local steps = {}
        for quote, text in path:gmatch('%%[(["\']?)(.-)%%1%%]') do
            steps[#steps + 1] = {is_key = quote ~= '', text = text}
        end
        return steps
    end
    return function(tuple)
        local function follow_step(value, step, element_number)
            if value == nil then
                return nil
            elseif type(value) ~= 'table' or next(value) and (type(value[1]) == 'nil') ~= step.is_key then
                error('an indexed path expects ' .. (step.is_key and 'a map' or 'an array'), 0)
            end
            return value[step.is_key and step.text or tonumber(step.text) or element_number]
        end
        local roots = {}
        local key_count = is_multikey and 0 or 1
        for i, part in ipairs(parts) do
            part.steps = part.steps or parse_path(part[2]:gsub('%%d%%d%%d', function(n) return string.char(n) end))
            roots[i] = tuple[part[1]]
            local value = roots[i]
            for _, step in ipairs(part.steps) do
                local first = follow_step(value, step, 1)
                if step.text == '*' and not step.is_key and type(first) ~= 'nil' then
                    key_count = #value
                end
                value = first
            end
        end
        local keys = {}
        for element_number = 1, key_count do
            local key = {}
            local has_null = false
            for i, part in ipairs(parts) do
                local value = roots[i]
                for _, step in ipairs(part.steps) do
                    value = follow_step(value, step, element_number)
                end
                if type(value) == 'nil' then
                    value = tuple:transform(1, 0, nil)[1]
                end
                key[i] = value
                has_null = has_null or value == nil
            end
            if not (has_null and omits_nulls) then
                keys[#keys + 1] = key
            end
        end
        return keys
    end
end)({%s}, %s, %s)]=]

local path_index = {}

---@param parts table[]
---@return boolean
local function has_path(parts)
    return fun.any(function(part) return part.path ~= nil end, parts)
end

---@param parts table[]
---@return boolean
local function is_multikey(parts)
    return fun.any(function(part)
        -- A key in quotes may contain [*] too.
        return (part.path or ''):gsub('%[(["\']).-%1%]', ''):find('[*]', 1, true) ~= nil
    end, parts)
end

---@param parts table[] of a definition or of an index
---@param omits_nulls boolean
---@return string the source of a function from a tuple to its keys
local function format_key_function(parts, omits_nulls)
    local texts = {}
    for i, part in ipairs(parts) do
        local encoded_path = (part.path or ''):gsub('.', function(c) return ('%03d'):format(c:byte()) end)
        texts[i] = ("{%d, '%s'}"):format(part.fieldno or part.field, encoded_path)
    end
    return KEY_TEMPLATE:format(table.concat(texts, ', '), is_multikey(parts), omits_nulls == true)
end

---Makes definition functional if it has a path that this version cannot index.
---@param space box.space
---@param definition IndexDefinition
---@param ensure_function fun(body: string, is_multikey: boolean): string stores a key function, and returns its name
function path_index.adapt_definition(space, definition, ensure_function)
    local parts = definition.parts
    local is_functional = LACKS_NULLABLE_PATHS and has_path(parts)
    -- Old versions accept these combinations, and then crash.
    if space.engine == 'memtx' and box.cfg.memtx_use_mvcc_engine and (is_functional or is_multikey(parts)) then
        error('Tarantool does not support it with memtx_use_mvcc_engine; disable that, or remove the index', 0)
    elseif is_functional and space.engine ~= 'memtx' then
        error('a path in a vinyl space needs Tarantool 2.6.1 or later; upgrade it, or remove the index', 0)
    elseif is_functional then
        -- These versions do not enforce the uniqueness of a functional index that has a nullable part.
        definition.func = ensure_function(format_key_function(parts, definition.unique), true)
        for i, part in ipairs(parts) do
            part.field = i
            part.path = nil
            part.is_nullable = not definition.unique
            part.type = FUNCTIONAL_TYPES[part.type] or part.type
        end
    end
end

---@param index box.index
---@param tuple box.tuple
---@return any[] the keys that tuple has in index; several if that is a multikey one
function path_index.list_keys(index, tuple)
    if index.func then
        local func = box.func[index.func.name]
        local result = func:call({tuple})
        return func.is_multikey and result or {result}
    elseif is_multikey(index.parts) then
        return assert(loadstring('return ' .. format_key_function(index.parts, true)))()(tuple)
    end
    return {key_def.new(index.parts):extract_key(tuple)}
end

return path_index
