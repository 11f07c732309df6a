-- A test double of a vshard storage: its space _bucket, and the statuses through which it moves a bucket.
-- Like vshard, it copies and collects the spaces that have an index bucket_id, by name. It has no recovery.
local digest = require('digest')
local fiber = require('fiber')
local msgpack = require('msgpack')
local net_box = require('net.box')

local CHUNK_SIZE = 100
local COLLECTION_DELAY = 0.05

local double = {}
local topology = nil
local held_status = nil

---@return box.space[]
local function list_sharded_spaces()
    local spaces = {}
    for key, space in pairs(box.space) do
        if type(key) == 'number' and space.index.bucket_id then
            table.insert(spaces, space)
        end
    end
    return spaces
end

---@param bucket_id integer
local function collect_garbage(bucket_id)
    box.space._bucket:replace({bucket_id, 'garbage'})
    for _, space in ipairs(list_sharded_spaces()) do
        local primary_key = require('key_def').new(space.index[0].parts)
        box.atomic(function()
            for _, tuple in ipairs(space.index.bucket_id:select(bucket_id)) do
                space:delete(primary_key:extract_key(tuple))
            end
        end)
    end
    box.space._bucket:delete(bucket_id)
end

---@param bucket_id integer
---@param status string
local function set_status(bucket_id, status)
    box.space._bucket:replace({bucket_id, status})
end

---@param status string
local function wait_while_held(status)
    while held_status == status do
        fiber.sleep(0.005)
    end
end

---@param new_topology Topology
function double.configure(new_topology)
    topology = new_topology
    if not box.space._bucket and not box.info.ro then
        box.schema.space.create('_bucket'):create_index('pk')
    end
end

---@param first integer
---@param count integer
function double.create_buckets(first, count)
    box.atomic(function()
        for bucket_id = first, first + count - 1 do
            set_status(bucket_id, 'active')
        end
    end)
end

---@param status 'sending'|'sent'|nil
function double.hold_transfers(status)
    held_status = status
end

---@param bucket_id integer
function double.start_receiving(bucket_id)
    box.space._bucket:insert({bucket_id, 'receiving'})
end

---@param space_name string
---@param encoded_tuples string[]
function double.receive_tuples(space_name, encoded_tuples)
    box.atomic(function()
        for _, encoded in ipairs(encoded_tuples) do
            box.space[space_name]:insert(((msgpack.object_from_raw or msgpack.decode)(encoded)))
        end
    end)
end

---@param bucket_id integer
---@param is_complete boolean
function double.finish_receiving(bucket_id, is_complete)
    if is_complete then
        set_status(bucket_id, 'active')
    else
        collect_garbage(bucket_id)
    end
end

---@param connection table
---@param bucket_id integer
local function send_tuples(connection, bucket_id)
    for _, space in ipairs(list_sharded_spaces()) do
        local chunk = {}
        for _, tuple in space.index.bucket_id:pairs(bucket_id) do
            table.insert(chunk, msgpack.encode(tuple))
            if #chunk == CHUNK_SIZE then
                connection:call('shard.receive_tuples', {space.name, chunk})
                chunk = {}
            end
        end
        connection:call('shard.receive_tuples', {space.name, chunk})
    end
end

local connection_by_uri = {}

---@param name string a storage's
---@return table
local function get_connection(name)
    local uri = topology.storages[name].uri
    if not (connection_by_uri[uri] and connection_by_uri[uri]:ping()) then
        connection_by_uri[uri] = net_box.connect(uri)
    end
    return connection_by_uri[uri]
end

---Calls a function on the storage on which a bucket is active.
---@param bucket_id integer
---@param function_name string
---@param args table
---@return any
function double.call_bucket(bucket_id, function_name, args)
    for name in pairs(topology.storages) do
        local connection = get_connection(name)
        local bucket = connection:call('box.space._bucket:get', {bucket_id})
        if bucket and bucket[2] == 'active' then
            return connection:call(function_name, args)
        end
    end
    error('no storage has the bucket', 0)
end

---@param bucket_id integer
---@param destination string a storage's name
function double.send_bucket(bucket_id, destination)
    local connection = get_connection(destination)
    assert(box.space._bucket:get(bucket_id)[2] == 'active', 'the bucket is not active')
    connection:call('shard.start_receiving', {bucket_id})
    set_status(bucket_id, 'readonly')
    set_status(bucket_id, 'sending')
    local is_sent, cause = pcall(send_tuples, connection, bucket_id)
    if not is_sent then
        set_status(bucket_id, 'active')
        connection:call('shard.finish_receiving', {bucket_id, false})
        error(cause, 0)
    end
    wait_while_held('sending')
    set_status(bucket_id, 'sent')
    connection:call('shard.wait_while_held', {'sent'})
    connection:call('shard.finish_receiving', {bucket_id, true})
    fiber.create(function()
        fiber.sleep(COLLECTION_DELAY)
        collect_garbage(bucket_id)
    end)
end

double.wait_while_held = wait_while_held

---@param function_name 'strcrc32'|'mpcrc32'
---@param key table
---@return integer
function double.compute_bucket(function_name, key)
    local checksum = digest.crc32.new()
    for _, part in ipairs(key) do
        local is_text = function_name == 'strcrc32' or type(part) == 'string'
        checksum:update(is_text and tostring(part) or msgpack.encode(part))
    end
    return checksum:result() % topology.bucket_count + 1
end

return double
