-- Computes COUNT, SUM and AVG. The totals of a parent that has many children are stored, and adjusted
-- for each child that changes. Those of any other parent are computed from its children when needed.
--
-- Invariant: stored totals are those of the input's rows at the end of each batch.
-- Counter-example: a batch adds a child, counts the children, and then adjusts the count for it.
-- So totals are read only after the batch's last write to the input.
-- Test: TestQueryCountsManyChildren.
jit.off(true, true)

local decimal = require('decimal')
local ffi = require('ffi')
local msgpack = require('msgpack')

local ZERO = decimal.new(0)
local Decimal = ffi.typeof(ZERO)
local PACKED_NIL = '\xc0'
local PACKED_TRUE = '\x01'
-- Totals are stored from MIN_STORED_ROWS children, and dropped below half as many.
local MIN_STORED_ROWS = 16
-- Smaller integers are exact as Lua numbers, and every version decodes them as such.
local MAX_NUMBER = 1e14
-- The source divides to a multiple of this many fraction digits, truncating, and then rounds.
local DIVISION_DIGITS = 9
-- An operand may have this many digits, which leaves ten of a decimal's 38 for the number of rows.
local MAX_OPERAND_DIGITS = 28
local ROW_COUNT = 3
local OVERSIZED_COUNT = 4

---A tuple of the summary space: the input's id, the key, the number of rows, the number of operands
---that have too many digits, and then a count and a sum for each aggregate.
---@alias Totals (string|number|decimal)[]

local summaries = {}

---@param number number|ffi.cdata*
---@return decimal
local function convert_to_decimal(number)
    -- A Lua number would be rounded to 15 digits.
    return decimal.new(type(number) == 'number' and ffi.cast('int64_t', number) or number)
end

---@param sum number|decimal
---@param operand number|ffi.cdata*
---@param sign 1|-1
---@return number|decimal
local function add_exactly(sum, operand, sign)
    if type(sum) == 'number' and type(operand) == 'number' and math.abs(sum) + math.abs(operand) < MAX_NUMBER then
        return sum + sign * operand
    elseif sign > 0 then
        return convert_to_decimal(sum) + convert_to_decimal(operand)
    end
    return convert_to_decimal(sum) - convert_to_decimal(operand)
end

---@param aggregate table mapping.Aggregate
---@param operand number|ffi.cdata*
---@return boolean
local function is_oversized(aggregate, operand)
    if not ffi.istype(Decimal, operand) then
        return false
    end
    aggregate.limit = aggregate.limit or decimal.new('1e' .. MAX_OPERAND_DIGITS - (aggregate.scale or 0))
    return decimal.abs(operand) >= aggregate.limit
end

---Adds a child row to totals, or with a sign of -1 subtracts it.
---@param view View
---@param link Link
---@param totals Totals
---@param tuple address
---@param sign 1|-1
function summaries.add_row(view, link, totals, tuple, sign)
    local get_fields = view.reader.get_fields
    local aggregates = link.summary.aggregates
    totals[ROW_COUNT] = totals[ROW_COUNT] + sign
    for i = 1, #aggregates do
        local aggregate = aggregates[i]
        local operand = aggregate.operand_field and get_fields(tuple, aggregate.operand_field, 1)
        local is_selected = not aggregate.flag_field or get_fields(tuple, aggregate.flag_field, 1) == PACKED_TRUE
        if is_selected and operand ~= PACKED_NIL then
            local count_index = OVERSIZED_COUNT + 2 * i - 1
            local number = operand and msgpack.decode(operand)
            totals[count_index] = totals[count_index] + sign
            if type(number) == 'cdata' and is_oversized(aggregate, number) then
                totals[OVERSIZED_COUNT] = totals[OVERSIZED_COUNT] + sign
            elseif number then
                totals[count_index + 1] = add_exactly(totals[count_index + 1], number, sign)
            end
        end
    end
end

---@param view View
---@param link Link
---@param key string
---@return Totals|false the stored totals, with the changes of the current batch
function summaries.load_totals(view, link, key)
    local totals = link.totals[key]
    if totals == nil then
        link.summary_prefix = link.summary_prefix or '\x92' .. msgpack.encode(link.space_id)
        local stored = view.reader.find(view.summary_space.id, link.summary_prefix .. msgpack.encode(key))
        totals = stored ~= 0 and msgpack.decode(view.reader.get_bytes(stored))
        link.totals[key] = totals
    end
    return totals
end

---Stores the totals of key, if the current batch has adjusted any.
---@param view View
---@param link Link
---@param key string
function summaries.store_totals(view, link, key)
    local totals = link.totals[key]
    if totals and 2 * totals[ROW_COUNT] >= MIN_STORED_ROWS then
        view.summary_space:replace(totals)
    elseif totals then
        view.summary_space:delete({link.space_id, key})
        link.totals[key] = false
    end
end

---Deletes all totals, which a change that bypassed them may have made wrong.
---@param view View
---@param space box.space? the summary space
function summaries.clear_totals(view, space)
    for _, link in ipairs(view.links) do
        link.totals = {}
    end
    if not space or #space:select({}, {limit = 1}) == 0 or space.engine == 'memtx' and pcall(space.truncate, space) then
        return
    end
    for _, totals in ipairs(space:select()) do
        space:delete({totals[1], totals[2]})
    end
end

---@param view View
---@param link Link
---@param key string?
---@return Totals
local function compute_totals(view, link, key)
    local step = link.summary
    local totals = {link.space_id, key or '', 0, 0}
    for i = 1, 2 * #step.aggregates do
        totals[OVERSIZED_COUNT + i] = 0
    end
    if not key then
        return totals
    end
    local reader = view.reader
    local index_key = step.key_header .. key
    local iterator = reader.open_range(step.space_id, step.index.id, box.index.EQ, index_key)
    local tuple = reader.read_next(iterator)
    while tuple ~= 0 do
        summaries.add_row(view, link, totals, tuple, 1)
        tuple = reader.read_next(iterator)
    end
    reader.close_range(iterator, index_key)
    if view.summary_space and totals[ROW_COUNT] >= MIN_STORED_ROWS then
        view.summary_space:replace(totals)
        link.totals[key] = totals
    end
    return totals
end

---@param aggregate table mapping.Aggregate
---@param number decimal
---@return string number as the source prints it
local function format_decimal(aggregate, number)
    local scale = aggregate.scale or 0
    aggregate.factor = aggregate.factor or decimal.new('1e' .. scale)
    local scaled = decimal.abs(number) * aggregate.factor
    local rounded = decimal.rescale(scaled, 0)
    if scale % DIVISION_DIGITS == 0 and rounded > scaled then
        rounded = rounded - 1
    end
    -- Tarantool 3 prints a positive exponent, as in 5E+2. A sum with ZERO has the exponent 0.
    local digits = tostring(rounded + ZERO)
    digits = ('0'):rep(scale + 1 - #digits) .. digits
    local sign = number < 0 and rounded > 0 and '-' or ''
    return sign .. (scale == 0 and digits or digits:sub(1, -scale - 1) .. '.' .. digits:sub(-scale))
end

---@param view View
---@param aggregate table mapping.Aggregate
---@param number number|decimal
---@return string
local function encode_result(view, aggregate, number)
    if aggregate.encoding == 'integer' and type(number) == 'number' then
        return msgpack.encode(number)
    end
    local text = format_decimal(aggregate, convert_to_decimal(number))
    if aggregate.encoding == 'text' then
        return msgpack.encode(text)
    elseif aggregate.encoding == 'decimal' then
        return msgpack.encode(decimal.new(text))
    end
    local integer = tonumber64(text)
    if not integer or convert_to_decimal(integer) ~= decimal.new(text) then
        view.cause = ('the sum %s exceeds 64 bits; give its field the type decimal or string'):format(text)
    end
    return msgpack.encode(integer)
end

---Fills the slots of the link's aggregates.
---@param view View
---@param link Link
---@param key string? nil if no row can match
function summaries.fill_aggregates(view, link, key)
    local totals = key and view.summary_space and summaries.load_totals(view, link, key)
        or compute_totals(view, link, key)
    local aggregates = link.summary.aggregates
    if totals[OVERSIZED_COUNT] > 0 then
        view.cause = ('an operand of SUM or AVG has over %d digits with its fraction; CAST it to fewer fraction digits')
            :format(MAX_OPERAND_DIGITS)
    end
    for i = 1, #aggregates do
        local aggregate = aggregates[i]
        local count = totals[OVERSIZED_COUNT + 2 * i - 1]
        local result = totals[OVERSIZED_COUNT + 2 * i]
        if not aggregate.operand_field then
            result = count
        elseif count == 0 then
            result = aggregate.default and decimal.new(aggregate.default)
        elseif aggregate.is_average then
            result = convert_to_decimal(result) / count
        end
        view.values[aggregate.slot] = result and encode_result(view, aggregate, result) or aggregate.absent
    end
end

return summaries
