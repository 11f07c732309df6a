-- Unique indexes on text whose source collation ignores case. Tarantool's collation considers some
-- values equal that the source does not, such as 'Strauß' and 'Strauss' in general_ci. Such an index
-- is a plain one until two rows collide in it. It then becomes accent-sensitive, or if that does not
-- separate the rows, a functional index that gives one of them an escaped key.
local digest = require('digest')
local key_def = require('key_def')
local log = require('log')
local modules = ...
local path_index = modules.path_index
local records = modules.records
local stored_applier = modules.stored_applier

-- Tarantool has no language-neutral collation of this strength; Catalan sorts like one.
local ACCENT_SENSITIVE = 'unicode_ca_s2'
-- The key function's body must fit in a tuple.
local MAX_ESCAPED_KEYS = 2000
local KEY_FUNCTION_PREFIX = 'replicatord.key.'
local TEMPORARY_INDEX = 'replicatord_temporary'
local FOLD_FUNCTION_PREFIX = modules.get_api.FOLD_FUNCTION_PREFIX
-- After a collision, api.get uses a non-unique index with the original collation.
local LOOKUP_INDEX_PREFIX = 'replicatord_lookup_'

---@class CollatedIndex the value of a COLLATED_INDEX record
---@field parts {field: integer, fold: string?}[] fold names the function that normalizes the part's text
---@field can_escape boolean whether the index can be functional
---@field is_accent_sensitive boolean?
---@field escaped_keys string[] results of serialize_key
---@field is_outdated boolean? the index has not been rebuilt since this record changed

-- The arguments are the replacements as decimal code points, and two booleans. In both templates, only
-- the inner function runs in the sandbox, and so has globals.
local FOLD_TEMPLATE = [[(function(encoded, are_supplementary_equal, is_padded)
    local replacements = nil
    return function(text)
        if not replacements then
            local decoded = {}
            for from, to in encoded:gmatch('(%%d+)([,%%d]*);') do
                decoded[utf8.char(tonumber(from))] = to:gsub(',(%%d+)', function(n) return utf8.char(tonumber(n)) end)
            end
            replacements = decoded
        end
        if are_supplementary_equal then
            text = text:gsub('[\240-\244][\128-\191]*', utf8.char(0xFFFD))
        end
        text = text:gsub('[^\128-\191][\128-\191]*', replacements)
        return is_padded and (text:match('^.*[^ ]') or '') or text
    end
end)('%s', %s, %s)]]

-- The arguments are the parts' field numbers, the numbers of the text parts, and the escaped keys as decimal bytes.
-- The sandbox has no box.NULL, so transform makes one for a field that the tuple lacks.
local KEY_TEMPLATE = [[(function(fields, text_parts, encoded)
    local is_escaped = nil
    return function(tuple)
        if not is_escaped then
            local decoded = {}
            for key in encoded:gmatch('%%d+') do
                decoded[key:gsub('%%d%%d%%d', function(n) return string.char(tonumber(n)) end)] = true
            end
            is_escaped = decoded
        end
        local key = {}
        local texts = {}
        for i, field in ipairs(fields) do
            key[i] = tuple[field]
            if type(key[i]) == 'nil' then
                key[i] = tuple:transform(1, 0, nil)[1]
            end
            texts[i] = tostring(key[i])
        end
        if is_escaped[table.concat(texts, '\0')] then
            for _, i in ipairs(text_parts) do
                key[i] = utf8.char(0x10FFFD) .. texts[i]:gsub('.', function(c) return ('%%03d'):format(c:byte()) end)
            end
        end
        return key
    end
end)({%s}, {%s}, '%s')]]

local collated = {}

---@param name string
---@param body string
---@param is_multikey boolean? whether the function returns a list of keys
local function ensure_function(name, body, is_multikey)
    if box.func[name] and box.func[name].body ~= body then
        stored_applier.drop_function(name)
    end
    if not box.func[name] then
        local opts = is_multikey and {is_multikey = true} or nil
        box.schema.func.create(name, {body = body, is_deterministic = true, is_sandboxed = true, opts = opts})
        box.schema.role.grant('public', 'execute', 'function', name)
    end
end

---@param folds {name: string, replacements: string?, are_supplementary_equal: boolean, is_padded: boolean}
---@return string? the name of the function that maps all texts that the source considers equal to one
local function ensure_fold_function(folds)
    local name = FOLD_FUNCTION_PREFIX .. folds.name
    if folds.replacements then
        assert(not folds.replacements:find('[^%d,;]'))
        local body = FOLD_TEMPLATE:format(folds.replacements, folds.are_supplementary_equal == true,
            folds.is_padded == true)
        stored_applier.alter_functions(ensure_function, name, body)
    end
    return box.func[name] and name
end

---@param body string of the function of a functional index
---@param is_multikey boolean?
---@return string the function's name, which depends on its body
function collated.ensure_key_function(body, is_multikey)
    local name = KEY_FUNCTION_PREFIX .. digest.sha256_hex(body):sub(1, 24)
    stored_applier.alter_functions(ensure_function, name, body, is_multikey)
    return name
end

---@param index CollatedIndex
---@return string the body of the function that escapes the keys of index
local function format_key_function(index)
    local fields = {}
    local text_parts = {}
    for i, part in ipairs(index.parts) do
        fields[i] = ('%d'):format(part.field)
        if part.fold then
            table.insert(text_parts, i)
        end
    end
    local encoded_keys = {}
    for i, key in ipairs(index.escaped_keys) do
        encoded_keys[i] = key:gsub('.', function(c) return ('%03d'):format(c:byte()) end)
    end
    return KEY_TEMPLATE:format(table.concat(fields, ','), table.concat(text_parts, ','),
        table.concat(encoded_keys, ','))
end

---@param space box.space
---@param definition IndexDefinition
---@return CollatedIndex? nil unless a part has the source's collation
local function describe_index(space, definition)
    local index = {parts = {}, escaped_keys = {}, can_escape = space.engine == 'memtx'}
    local has_fold = false
    for i, part in ipairs(definition.parts) do
        index.parts[i] = {field = part.field, fold = part.folds and ensure_fold_function(part.folds)}
        has_fold = has_fold or index.parts[i].fold ~= nil
        -- Lua converts a binary string to text.
        index.can_escape = index.can_escape and part.type ~= 'varbinary'
    end
    return has_fold and index or nil
end

---@param definition IndexDefinition
---@return table[] its parts, without the options that Tarantool does not know
local function copy_parts(definition)
    local parts = {}
    for i, part in ipairs(definition.parts) do
        parts[i] = table.copy(part)
        parts[i].folds = nil
    end
    return parts
end

---Alters definition so that the index accepts the rows that have collided.
---@param definition IndexDefinition
---@param index CollatedIndex
local function separate_collisions(definition, index)
    for i, part in ipairs(definition.parts) do
        if index.is_accent_sensitive and index.parts[i].fold then
            part.collation = ACCENT_SENSITIVE
        end
    end
    if #index.escaped_keys == 0 then
        return
    end
    -- Only a TREE index can be functional.
    definition.type = 'tree'
    definition.func = collated.ensure_key_function(format_key_function(index))
    for i, part in ipairs(definition.parts) do
        part.field = i
        -- Lua converts 1.0 to an integer.
        part.type = part.type == 'double' and 'number' or part.type
    end
end

---@param space box.space
local function drop_temporary_index(space)
    if space.index[TEMPORARY_INDEX] then
        space.index[TEMPORARY_INDEX]:drop()
    end
end

---Updates the records of the collated indexes among definitions.
---@param slot integer
---@param space box.space
---@param definitions IndexDefinition[] as configured
---@param is_new boolean whether the space was just created or emptied, so that no rows collide
---@return IndexDefinition[] the indexes to build
function collated.resolve_definitions(slot, space, definitions, is_new)
    local state = records.get_space()
    local previous = {}
    for _, record in ipairs(state:select({slot, records.COLLATED_INDEX, space.id})) do
        previous[record[4]] = is_new and {escaped_keys = {}} or record[5]
    end
    drop_temporary_index(space)
    local resolved = {}
    for _, definition in ipairs(definitions) do
        local name = definition.name
        local index = describe_index(space, definition)
        definition.parts = copy_parts(definition)
        if index and previous[name] and index.can_escape then
            index.escaped_keys = previous[name].escaped_keys
        end
        if index then
            index.is_accent_sensitive = previous[name] and previous[name].is_accent_sensitive
            previous[name] = nil
            state:replace({slot, records.COLLATED_INDEX, space.id, name, index})
        end
        if index and (index.is_accent_sensitive or #index.escaped_keys > 0) then
            local parts = copy_parts(definition)
            table.insert(resolved, {name = LOOKUP_INDEX_PREFIX .. name, type = 'tree', unique = false, parts = parts})
            separate_collisions(definition, index)
        end
        table.insert(resolved, definition)
    end
    for name in pairs(previous) do
        state:delete({slot, records.COLLATED_INDEX, space.id, name})
    end
    return resolved
end

---Builds an index under a temporary name, and then gives it name.
---@param space box.space
---@param name string
---@param options table
local function install_index(space, name, options)
    local ok, cause = pcall(space.create_index, space, TEMPORARY_INDEX, options)
    if not ok then
        -- A functional index that fails to build still exists.
        drop_temporary_index(space)
        error(cause, 0)
    end
    box.atomic(function()
        if space.index[name] then
            space.index[name]:drop()
        end
        space.index[TEMPORARY_INDEX]:rename(name)
    end)
end

---Replaces an index where the old or the new one is functional, which index:alter cannot do.
---Readers find it by name throughout. It is built twice, so that it gets its id back.
---@param space box.space
---@param name string
---@param options table
function collated.replace_index(space, name, options)
    local id = space.index[name] and space.index[name].id
    install_index(space, name, table.deepcopy(options))
    if id then
        options.id = id
        install_index(space, name, options)
    end
end

---Drops the key functions that no index uses. Tarantool refuses to drop the others.
function collated.drop_unused_key_functions()
    for _, stored in box.space._vfunc:pairs() do
        if stored[3]:startswith(KEY_FUNCTION_PREFIX) and box.space._func_index.index.fid:count(stored[1]) == 0 then
            stored_applier.drop_function(stored[3])
        end
    end
end

---@param index box.index a unique one
---@param tuple box.tuple
---@return box.tuple[] the stored tuples that have one of the same keys in index
function collated.list_conflicts(index, tuple)
    local conflicts = {}
    local ok, keys = pcall(path_index.list_keys, index, tuple)
    for _, key in ipairs(ok and keys or {}) do
        -- A key with a nil is not unique, and get refuses it.
        local is_valid, conflicting = pcall(index.get, index, key)
        conflicts[#conflicts + 1] = is_valid and conflicting or nil
    end
    return conflicts
end

---@param index CollatedIndex
---@param tuple box.tuple
---@return string as the key function computes it
local function serialize_key(index, tuple)
    local texts = {}
    for i, part in ipairs(index.parts) do
        texts[i] = tostring(tuple[part.field])
    end
    return table.concat(texts, '\0')
end

---@param index CollatedIndex
---@param a box.tuple
---@param b box.tuple
---@return boolean differ_in_source
---@return boolean differ_in_accents whether an accent-sensitive index separates the tuples
local function compare_texts(index, a, b)
    local differ_in_source = false
    local differ_in_accents = false
    for _, part in ipairs(index.parts) do
        local fold = part.fold and box.func[part.fold]
        if fold and type(a[part.field]) == 'string' and type(b[part.field]) == 'string' then
            local order = key_def.new({{fieldno = part.field, type = 'string', collation = ACCENT_SENSITIVE}})
            differ_in_source = differ_in_source or fold:call({a[part.field]}) ~= fold:call({b[part.field]})
            differ_in_accents = differ_in_accents or order:compare(a, b) ~= 0
        end
    end
    return differ_in_source, differ_in_accents
end

---Escapes the key that is greater in bytes, so that ASCII text stays reachable by a plain lookup.
---@param index CollatedIndex
---@param keys string[] the two keys that collide
---@return boolean whether the next build of the index separates them
local function escape_key(index, keys)
    if not index.can_escape then
        return false
    end
    table.sort(keys)
    local is_escaped = {}
    for _, key in ipairs(index.escaped_keys) do
        is_escaped[key] = true
    end
    if index.is_outdated and (is_escaped[keys[1]] or is_escaped[keys[2]]) then
        return true
    end
    local key = is_escaped[keys[2]] and keys[1] or keys[2]
    if is_escaped[key] or #index.escaped_keys >= MAX_ESCAPED_KEYS then
        return false
    end
    table.insert(index.escaped_keys, key)
    return true
end

---@param index CollatedIndex
---@param tuple box.tuple
---@param conflicting box.tuple
---@return boolean whether the source considers the keys different, and index now separates them
local function record_collision(index, tuple, conflicting)
    local differ_in_source, differ_in_accents = compare_texts(index, tuple, conflicting)
    if not differ_in_source then
        return false
    end
    if differ_in_accents and (index.is_outdated or not index.is_accent_sensitive) then
        index.is_accent_sensitive = true
        return true
    end
    return escape_key(index, {serialize_key(index, tuple), serialize_key(index, conflicting)})
end

---Is called for a tuple that a unique index has refused. If the source accepts the two rows, it
---asks the daemon to prepare the space again, which rebuilds the index.
---@param lease Lease
---@param space_id integer
---@param tuple box.tuple
---@return boolean whether the tuple must be written again after that
function collated.handle_collision(lease, space_id, tuple)
    local has_collision = false
    for _, record in ipairs(lease.state:select({lease.slot, records.COLLATED_INDEX, space_id})) do
        local name = record[4]
        local index = record[5]
        local object = box.space[space_id].index[name]
        local conflicting = object and collated.list_conflicts(object, tuple)[1]
        local order = key_def.new(box.space[space_id].index[0].parts)
        if conflicting and order:compare(tuple, conflicting) ~= 0 and record_collision(index, tuple, conflicting) then
            if not index.is_outdated then
                log.warn('replicatord: two values that differ in the source collide in index %s of space %s; '
                    .. 'it will be rebuilt, and replicatord.get finds every spelling', name, box.space[space_id].name)
            end
            index.is_outdated = true
            lease.state:replace({lease.slot, records.COLLATED_INDEX, space_id, name, index})
            has_collision = true
        end
    end
    if has_collision then
        records.report_outdated_index(lease, space_id)
    end
    return has_collision
end

return collated
