-- The benchmark's functions in Tarantool. Each returns one value, whose keys are
-- the names of the Go fields that receive them.
local clock = require('clock')
local fiber = require('fiber')

-- space:bsize() counts only the data of the tuples.
local TUPLE_HEADER_BYTES = 14

local bench = {}
rawset(_G, 'bench', bench)

-- The reader selects from this space, and the minimal binlog reader writes to it.
local probe = box.schema.space.create('probe', {if_not_exists = true})
probe:create_index('primary', {if_not_exists = true})
probe:replace{0, 'the tuple that readers select'}

---@class Observation
---@field At integer Unix nanoseconds; 0 on a timeout
---@field File? string
---@field Offset? integer

-- Polls observe every 2 ms, or as rarely as every 250 ms if that would use over 1% of this thread.
-- It returns after half a second, so that the caller can detect that the daemon exited.
---@param observe fun(): table|false|nil
---@return Observation
local function wait_until(observe)
    local deadline = clock.monotonic() + 0.5
    repeat
        local cpu_before = clock.thread()
        local observation = observe()
        if observation then
            observation.At = clock.realtime64()
            return observation
        end
        fiber.sleep(math.min(math.max(0.002, 100 * (clock.thread() - cpu_before)), 0.25))
    until clock.monotonic() > deadline
    return {At = 0}
end

---@param file string
---@param offset integer
---@return Observation
function bench.wait_for_position(file, offset)
    return wait_until(function()
        local position = box.space.ReplicationLog:get(0)
        local is_reached = position[2] > file or position[2] == file and position[3] >= offset
        return is_reached and {File = position[2], Offset = position[3]}
    end)
end

---@param space_count integer
---@return Observation
function bench.wait_until_ready(space_count)
    return wait_until(function()
        local daemon = rawget(_G, 'replicatord')
        local ready_count = 0
        for name, space in pairs(daemon and daemon.status().spaces or {}) do
            if space.state == 'stale' then
                error(('space %s is stale: %s'):format(name, space.reason), 0)
            end
            if space.state == 'ready' then
                ready_count = ready_count + 1
            end
        end
        return ready_count == space_count and {}
    end)
end

---@param name string
---@return Observation
function bench.wait_until_empty(name)
    return wait_until(function() return box.space[name]:len() == 0 and {} end)
end

---@return {Name: string, TupleCount: integer, ByteCount: integer}[] for each large space
function bench.list_space_sizes()
    local sizes = {}
    for _, record in box.space.ReplicationState:pairs({0, 'space'}) do
        local space = box.space[record[3]]
        local byte_count = space:bsize() + TUPLE_HEADER_BYTES * space:len()
        for id, index in pairs(space.index) do
            byte_count = byte_count + (type(id) == 'number' and index:bsize() or 0)
        end
        local name = record[5].table_name or space.name
        if record[5].table_name and record[5].view_inputs then
            name = name .. ' with its lookup'
        end
        if space:len() > 10000 then
            table.insert(sizes, {Name = name, TupleCount = space:len(), ByteCount = byte_count})
        end
    end
    return sizes
end

---@param name string
---@return {ID: integer, Key: integer[]}
function bench.describe_space(name)
    local space = assert(box.space[name], 'there is no such space')
    local key = {}
    for i, part in ipairs(space.index[0].parts) do
        key[i] = part.fieldno - 1
    end
    return {ID = space.id, Key = key}
end

---@return integer bytes of tuples and indexes, including the allocator's overhead
function bench.get_used_memory()
    collectgarbage()
    return box.slab.info().arena_used
end

local tracked_space, trigger, commit_times

-- Records the commit time of each key of a space, until get_commit_times.
---@param name string
---@return boolean
function bench.track_commits(name)
    tracked_space = box.space[name]
    commit_times = {}
    trigger = tracked_space:on_replace(function(_, new)
        local key = new[1]
        box.on_commit(function() commit_times[key] = clock.realtime64() end)
    end)
    return true
end

---@param key integer
---@return Observation
function bench.wait_for_key(key)
    return wait_until(function() return commit_times[key] and {} end)
end

---@return integer[] Unix nanoseconds, by key
function bench.get_commit_times()
    tracked_space:on_replace(nil, trigger)
    return commit_times
end
