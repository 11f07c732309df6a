-- The daemon's calls to a vshard storage, apart from batches.
local msgpack = require('msgpack')
local modules = ...
local bucket_state = modules.bucket_state
local bucket_tracker = modules.bucket_tracker
local bucket_watcher = modules.bucket_watcher
local ddl = modules.ddl
local leases = modules.leases
local spaces = modules.spaces
local synchro = modules.synchro

-- The number of tuples of a space whose buckets check compares with its own.
local SAMPLE_SIZE = 16

local SLOT = {'slot', 'unsigned'}
local BUCKET = {'bucket_id', 'unsigned'}
local DEFINITIONS = {
    {name = bucket_watcher.RECORDS_NAME, key_size = 2, format = {SLOT, BUCKET, {'value', 'map'}}},
    {name = bucket_watcher.LOG_NAME, key_size = 3, format = {SLOT, BUCKET, {'number', 'unsigned'}}},
    {name = bucket_watcher.MARKERS_NAME, key_size = 2, is_sharded = true, format = {
        SLOT, BUCKET, {'token', 'string'}, {'is_complete', 'boolean'},
    }},
}

local storage = {}

---Creates the spaces in which the daemon tracks the buckets.
---@param slot integer
---@param epoch string
---@param reserved_ids integer[]
function storage.ensure_spaces(slot, epoch, reserved_ids)
    local lease = leases.get_lease(slot, epoch)
    for _, definition in ipairs(DEFINITIONS) do
        local name = definition.name
        local options = {format = definition.format}
        local space = spaces.ensure_internal_space(name, name, options, definition.key_size, reserved_ids)
        if definition.is_sharded then
            ddl.ensure_index(space, ddl.BUCKET_INDEX, ddl.define_bucket_index(2))
        end
        if lease.is_sync then
            synchro.enable_sync(space)
        end
    end
end

---Waits until _bucket has had more than known_count changes under the lease, or for timeout seconds.
---@param slot integer
---@param epoch string
---@param known_count integer
---@param timeout number
---@return integer change_count
function storage.await_bucket_change(slot, epoch, known_count, timeout)
    local tracker = leases.get_lease(slot, epoch).tracker
    if tracker.change_count == known_count then
        tracker.changes:wait(timeout)
    end
    return tracker.change_count
end

storage.list_owned_buckets = bucket_state.list_owned

---@param space box.space
---@return table sink.SpaceSharding
local function describe_sharding(space)
    local key = box.space._ddl_sharding_key and box.space._ddl_sharding_key:get(space.name)
    local func = box.space._ddl_sharding_func and box.space._ddl_sharding_func:get(space.name)
    local sharding = {key = key and key[2], samples = {}}
    if func then
        sharding.func = func[2] ~= nil and func[2] or 'a Lua function'
    end
    for i, tuple in ipairs(space.index[0] and space:select({}, {limit = SAMPLE_SIZE}) or {}) do
        sharding.samples[i] = msgpack.encode(tuple)
    end
    return sharding
end

---Describes the instance's part in a vshard cluster. It changes nothing.
---@param references (string|integer)[] the names or ids of spaces
---@return table sink.StorageInfo
function storage.describe_storage(references)
    local info = {has_buckets = box.space._bucket ~= nil, bucket_ids = {}}
    for _, bucket in ipairs(info.has_buckets and box.space._bucket:select() or {}) do
        if bucket_watcher.IS_READABLE[bucket[2]] then
            table.insert(info.bucket_ids, bucket[1])
        end
        info.is_moving = info.is_moving or bucket[2] ~= 'active' and bucket[2] ~= 'pinned'
    end
    local vshard = package.loaded['vshard.storage']
    local internal = type(vshard) == 'table' and vshard.internal or {}
    local config = internal.current_cfg or {}
    info.bucket_count = config.bucket_count
    info.index_name = config.shard_index and tostring(config.shard_index)
    info.storage_count = 0
    for _ in pairs(config.sharding or {}) do
        info.storage_count = info.storage_count + 1
    end
    info.has_crud = rawget(_G, '_crud') ~= nil
    -- Older versions transfer a tuple as a Lua table.
    info.transfers_bytes = msgpack.object ~= nil
    info.spaces = setmetatable({}, {__serialize = 'map'})
    for _, reference in ipairs(references) do
        info.spaces[tostring(reference)] = box.space[reference] and describe_sharding(box.space[reference])
    end
    return info
end

---Gives lease a tracker for the sharded spaces of list, if there are any.
---@param lease Lease
---@param list Space[]
function storage.register_spaces(lease, list)
    local sharded = {}
    for i, space in ipairs(list) do
        if space.bucket_field then
            space.index = i - 1
            space.name = box.space[space.id].name
            space.root_input = space.view and lease.spaces[space.view_input_indexes[1]]
            table.insert(sharded, space)
        end
    end
    lease.tracker = sharded[1] and bucket_tracker.start_tracking(lease, sharded)
    for _, space in ipairs(sharded) do
        space.tracker = lease.tracker
    end
end

return storage
