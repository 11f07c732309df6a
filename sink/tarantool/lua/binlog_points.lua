-- Compares the checkpoint with a binlog position or a GTID set.
local binlog_points = {}

---@alias GTIDSet table<string, integer[][]> the ranges of each origin

---@param text string a GTID set of MySQL or MariaDB
---@return GTIDSet
local function parse_gtids(text)
    local set = {}
    for item in text:lower():gmatch('[^,%s]+') do
        local domain, number = item:match('^(%d+)%-%d+%-(%d+)$')
        local server, intervals = item:match('^([%x-]+)(:.+)$')
        if domain then
            set[domain] = {{0, tonumber64(number)}}
        elseif not server then
            error(('replicatord.wait: %q is not a GTID'):format(item), 0)
        end
        local origin = server
        for part in (intervals or ''):gmatch('[^:]+') do
            local from, to = part:match('^(%d+)%-?(%d*)$')
            if from then
                set[origin] = set[origin] or {}
                table.insert(set[origin], {tonumber64(from), tonumber64(to ~= '' and to or from)})
            else
                origin = server .. ':' .. part
            end
        end
    end
    return set
end

---@param set GTIDSet
---@param subset GTIDSet
---@return boolean
local function contains_gtids(set, subset)
    for origin, ranges in pairs(subset) do
        for _, range in ipairs(ranges) do
            local is_covered = false
            for _, candidate in ipairs(set[origin] or {}) do
                is_covered = is_covered or candidate[1] <= range[1] and range[2] <= candidate[2]
            end
            if not is_covered then
                return false
            end
        end
    end
    return true
end

---@param point table
---@return fun(checkpoint: table): boolean whether a checkpoint is at or after point
function binlog_points.parse_point(point)
    if type(point) == 'table' and type(point.gtid) == 'string' and point.gtid:find('%S') then
        local expected = parse_gtids(point.gtid)
        return function(checkpoint)
            return contains_gtids(parse_gtids(checkpoint.gtid or ''), expected)
        end
    end
    local offset = type(point) == 'table' and type(point.file) == 'string' and tonumber(point.position)
    if not offset then
        error('usage: replicatord.wait({file = NAME, position = NUMBER} or {gtid = SET}, seconds)', 0)
    end
    local base_name, number = point.file:match('^(.*)%.(%d+)$')
    return function(checkpoint)
        local current_base_name, current_number = checkpoint.file:match('^(.*)%.(%d+)$')
        if not base_name or current_base_name ~= base_name then
            return false
        end
        return tonumber(current_number) > tonumber(number) or current_number == number and checkpoint.position >= offset
    end
end

return binlog_points
