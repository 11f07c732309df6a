-- Gives the real vshard, in the directories that VSHARD lists, the interface of storage_double.lua.
-- Each storage is also a router.
for directory in os.getenv('VSHARD'):gmatch('[^:]+') do
    package.path = ('%s/?.lua;%s/?/init.lua;%s'):format(directory, directory, package.path)
end
local vshard = require('vshard')
rawset(_G, 'vshard', vshard)

---@class Topology
---@field bucket_count integer
---@field storages table<string, {uri: string, replica_set: string, instance: string, weight: number}> their leaders
---@field is_rebalancing boolean

local adapter = {}
local topology = nil

---@param new_topology Topology
function adapter.configure(new_topology)
    topology = new_topology
    local sharding = {}
    local is_listed = false
    for name, storage in pairs(topology.storages) do
        local replica = {uri = storage.uri, name = name, master = true}
        sharding[storage.replica_set] = {weight = storage.weight, replicas = {[storage.instance] = replica}}
        is_listed = is_listed or storage.instance == box.info.uuid
    end
    if not is_listed then
        return
    end
    local config = {
        sharding = sharding, bucket_count = topology.bucket_count, box_cfg_mode = 'manual',
        rebalancer_mode = topology.is_rebalancing and 'auto' or 'off', rebalancer_max_sending = 4,
    }
    require('vshard.consts').BUCKET_SENT_GARBAGE_DELAY = 0.05
    vshard.storage.cfg(table.deepcopy(config), box.info.uuid)
    vshard.router.cfg(table.deepcopy(config))
    if topology.is_rebalancing then
        vshard.storage.rebalancer_wakeup()
    end
end

---@param first integer
---@param count integer
function adapter.create_buckets(first, count)
    assert(vshard.storage.bucket_force_create(first, count))
end

---@param status 'sending'|'sent'|nil
function adapter.hold_transfers(status)
    vshard.storage.internal.errinj.ERRINJ_LAST_SEND_DELAY = status == 'sending'
    vshard.storage.internal.errinj.ERRINJ_LAST_RECEIVE_DELAY = status == 'sent'
end

---@param bucket_id integer
---@param destination string a storage's name
function adapter.send_bucket(bucket_id, destination)
    -- A recovery that has seen the bucket being received would make it active again during its next move.
    local recovery = vshard.storage.internal.recovery_service
    while recovery and recovery.activity == 'recovering receiving' do
        require('fiber').sleep(0.001)
    end
    local options = {timeout = 120, chunk_timeout = 120}
    local is_sent, cause = vshard.storage.bucket_send(bucket_id, topology.storages[destination].replica_set, options)
    if not is_sent then
        vshard.storage.recovery_wakeup()
        error(tostring(cause), 0)
    end
end

---@param bucket_id integer
---@param function_name string
---@param args table
---@return any
function adapter.call_bucket(bucket_id, function_name, args)
    local result, cause = vshard.router.callro(bucket_id, function_name, args, {timeout = 30})
    if cause then
        error(tostring(cause), 0)
    end
    return result
end

---@param function_name 'strcrc32'|'mpcrc32'
---@param key table
---@return integer
function adapter.compute_bucket(function_name, key)
    return vshard.router['bucket_id_' .. function_name](key)
end

return adapter
