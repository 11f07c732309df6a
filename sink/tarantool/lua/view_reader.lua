-- Computes the tuples of a derived space from its inputs, by the program in schema/mapping/view.go.
-- Values stay msgpack throughout. It writes nothing, so verify uses it too.
--
-- The JIT compiler is off: the loops are too short, and aborted traces would blacklist the functions of compiled_raw.
jit.off(true, true)

local msgpack = require('msgpack')
local modules = ...
local errors = modules.errors
local raw = modules.raw
local summaries = modules.summaries

local PACKED_NIL = '\xc0'
local PACKED_TRUE = '\x01'

---@class Output mapping.Output
---@field count integer how many consecutive fields fill the slot

---@class Step mapping.Step
---@field space_id integer
---@field index box.index
---@field key_header string with key_suffix, turns a link's key into a key of the index
---@field key_suffix string
---@field is_whole_key boolean

---@class Link mapping.Link
---@field number integer
---@field space_id integer
---@field key_header string
---@field parent_index box.index
---@field descendants Link[]
---@field summary Step?
---@field totals table<string, Totals|false> for the current batch, by key; false if none are stored

---@class View mapping.View
---@field reader table the raw module for reading the inputs
---@field is_memtx boolean
---@field root_id integer
---@field key_header string
---@field key_size integer
---@field values table<integer, string> by slot
---@field indexes box.index[] those that it reads
---@field max_size_option string the name of the option that limits a tuple's size
---@field summary_space box.space? nil while the stored totals must not be used
---@field cause string? why the last tuple cannot be stored

local view_reader = {}

---@param count integer
---@return string
function view_reader.encode_array_header(count)
    if count < 16 then
        return string.char(0x90 + count)
    end
    return '\xdc' .. string.char(math.floor(count / 256), count % 256)
end

local encode_array_header = view_reader.encode_array_header

---@param view View
---@param space_id integer
---@param fields integer[]
---@return box.index the index whose parts are fields
local function find_index(view, space_id, fields)
    for id, index in pairs(box.space[space_id].index) do
        local is_match = type(id) == 'number' and #index.parts == #fields
        for i, field in ipairs(fields) do
            is_match = is_match and index.parts[i].fieldno == field
        end
        if is_match then
            table.insert(view.indexes, index)
            return index
        end
    end
    errors.raise(errors.SPACE_CHANGED, 'an index of %s was dropped', box.space[space_id].name)
end

---@param outputs Output[]
---@return Output[] with one output for each run of fields that fills a run of parts
local function merge_outputs(outputs)
    local merged = {}
    for _, output in ipairs(outputs) do
        local last = merged[#merged]
        if last and last.slot > 0 and last.field and output.slot == last.slot + last.count
            and output.field == last.field + last.count then
            last.count = last.count + 1
        else
            table.insert(merged, output)
        end
    end
    return merged
end

---@param step Step
local function normalize_step(step)
    step.outputs = step.outputs or {}
    for _, output in ipairs(step.outputs) do
        output.count = 1
    end
end

---@param view View
---@param link Link
---@param step Step
local function bind_step(view, link, step)
    normalize_step(step)
    local part_count = #link.key_fields + (step.has_flag and 1 or 0)
    step.space_id = link.space_id
    step.index = find_index(view, link.space_id, step.index_fields)
    step.key_header = encode_array_header(part_count)
    step.key_suffix = step.has_flag and PACKED_TRUE or ''
    step.is_whole_key = step.index.id == 0 and part_count == #step.index_fields
    if step.kind == 'summary' then
        link.summary = step
    end
end

---Prepares a program for the inputs with the given ids.
---@param view View
---@param input_ids integer[]
function view_reader.bind_view(view, input_ids)
    local root = box.space[input_ids[1]]
    view.reader = raw.get_reader(root.id)
    view.root_id = root.id
    view.is_memtx = root.engine == 'memtx'

    view.key_size = #root.index[0].parts
    view.key_header = encode_array_header(view.key_size)
    view.max_size_option = root.engine .. '_max_tuple_size'
    view.values = table.copy(view.parts)
    view.indexes = {}
    view.links = view.links or {}
    view.conditions = view.conditions or {}
    normalize_step(view.root)
    for number, link in ipairs(view.links) do
        link.number = number
        link.parent = link.parent or 0
        link.space_id = input_ids[number + 1]
        link.key_header = encode_array_header(#link.key_fields)
        link.parent_index = find_index(view, input_ids[link.parent + 1], link.parent_index_fields)
        link.guards = link.guards or {}
        link.conditions = link.conditions or {}
        link.descendants = {}
        link.totals = {}
        for _, step in ipairs(link.steps) do
            bind_step(view, link, step)
        end
        local ancestor = view.links[link.parent]
        while ancestor do
            table.insert(ancestor.descendants, link)
            ancestor = view.links[ancestor.parent]
        end
    end
    view.root.merged_outputs = merge_outputs(table.deepcopy(view.root.outputs))
end

---@param view View
---@param outputs Output[]
---@param tuple address 0 if there is no row
local function fill_outputs(view, outputs, tuple)
    local values = view.values
    local get_fields = view.reader.get_fields
    for i = 1, #outputs do
        local output = outputs[i]
        if tuple == 0 then
            values[output.slot] = output.absent
        else
            values[output.slot] = output.constant or get_fields(tuple, output.field, output.count)
        end
    end
end

---@param view View
---@param step Step
---@param index_key string
local function fill_array(view, step, index_key)
    local output = step.outputs[1]
    local reader = view.reader
    local max_size = box.cfg[view.max_size_option]
    local elements = {}
    local size = 0
    local iterator = reader.open_range(step.space_id, step.index.id, box.index.EQ, index_key)
    local tuple = reader.read_next(iterator)
    while tuple ~= 0 and size <= max_size do
        local element = reader.get_fields(tuple, output.field, 1)
        elements[#elements + 1] = element
        size = size + #element
        tuple = reader.read_next(iterator)
    end
    reader.close_range(iterator, index_key)
    if size > max_size then
        view.cause = ('an array exceeds the tuple size of %d bytes; raise %s, or narrow the subquery')
            :format(max_size, view.max_size_option)
    end
    local count = #elements
    local header = count < 65536 and encode_array_header(count) or '\xdd' .. msgpack.encode(count):sub(2)
    view.values[output.slot] = count == 0 and output.absent or header .. table.concat(elements)
end

---@param conditions table[] mapping.Condition
---@param values table<integer, string>
---@return boolean
local function check_conditions(conditions, values)
    for i = 1, #conditions do
        if values[conditions[i].slot] == conditions[i].rejected then
            return false
        end
    end
    return true
end

---@param view View
---@param link Link
---@param key string? nil if no row can match
---@return boolean whether the link's conditions hold
local function fill_link(view, link, key)
    local steps = link.steps
    for i = 1, #steps do
        local step = steps[i]
        local index_key = key and step.key_header .. key .. step.key_suffix
        if step.kind == 'summary' then
            summaries.fill_aggregates(view, link, key)
        elseif not key then
            fill_outputs(view, step.outputs, 0)
        elseif step.kind == 'array' then
            fill_array(view, step, index_key)
        elseif step.is_whole_key then
            fill_outputs(view, step.outputs, view.reader.find(step.space_id, index_key))
        else
            fill_outputs(view, step.outputs, view.reader.find_first(step.space_id, step.index.id, index_key))
        end
    end
    return check_conditions(link.conditions, view.values)
end

---@param link Link
---@param values table<integer, string>
---@return string? the concatenated values that the parent's row joins on; nil if no row can match
local function build_key(link, values)
    local key = ''
    for i = 1, #link.key_slots do
        local value = values[link.key_slots[i]]
        if value == PACKED_NIL then
            return nil
        end
        key = key .. value
    end
    return check_conditions(link.guards, values) and key or nil
end

---@param view View
---@param links Link[]
---@return boolean whether their conditions hold
local function fill_links(view, links)
    for i = 1, #links do
        if not fill_link(view, links[i], build_key(links[i], view.values)) then
            return false
        end
    end
    return true
end

---@param view View
---@param tuple address
---@param fields integer[] those that the row joins on
---@return string? their concatenated values; nil if one is NULL
function view_reader.read_key(view, tuple, fields)
    local key = ''
    for i = 1, #fields do
        local value = view.reader.get_fields(tuple, fields[i], 1)
        if value == PACKED_NIL then
            return nil
        end
        key = key .. value
    end
    return key
end

---@param view View
---@param tuple address a row of the root's input
---@return string the values by which it selects the other rows and meets the conditions
function view_reader.read_root_operands(view, tuple)
    local operands = ''
    local outputs = view.root.merged_outputs
    for i = 1, #outputs do
        if outputs[i].slot < 0 then
            operands = operands .. view.reader.get_fields(tuple, outputs[i].field, 1)
        end
    end
    return operands
end

---@param view View
---@param key string
---@return string? tuple nil if the query returns no row with key
---@return string? cause why the tuple cannot be stored
function view_reader.compute_tuple(view, key)
    local root = view.reader.find(view.root_id, key)
    if root == 0 then
        return nil
    end
    view.cause = nil
    fill_outputs(view, view.root.merged_outputs, root)
    if not check_conditions(view.conditions, view.values) or not fill_links(view, view.links) then
        return nil
    end
    return table.concat(view.values, '', 1, #view.parts), view.cause
end

---@param view View
---@param assignments table[] mapping.Assignment
---@return string the operations of an update
local function encode_assignments(view, assignments)
    local operations = encode_array_header(#assignments)
    for i = 1, #assignments do
        local assignment = assignments[i]
        assignment.prefix = assignment.prefix or '\x93\xa1=' .. msgpack.encode(assignment.field)
        operations = operations .. assignment.prefix
            .. table.concat(view.values, '', assignment.first_part, assignment.last_part)
    end
    return operations
end

---@param view View
---@param link Link
---@param key string
---@return string? the update for each stored tuple that joins link on key; nil if they must be computed whole
function view_reader.compute_link_update(view, link, key)
    view.cause = nil
    if link.assignments and fill_link(view, link, key) and fill_links(view, link.descendants) and not view.cause then
        return encode_assignments(view, link.assignments)
    end
end

---@param view View
---@param root address
---@return string the update that gives a stored tuple the values of root
function view_reader.compute_root_update(view, root)
    local values = view.values
    local outputs = view.root.outputs
    fill_outputs(view, outputs, root)
    local operations = encode_assignments(view, view.root_assignments)
    -- A merged output needs the parts after its first to be empty.
    for i = 1, #outputs do
        values[outputs[i].slot] = ''
    end
    return operations
end

return view_reader
