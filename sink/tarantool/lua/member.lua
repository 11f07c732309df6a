-- The first call on every connection.
local modules = ...
local daemon_status = modules.daemon_status
local functions = modules.functions

local member = {}

---@return table memberInfo in lua.go
function member.describe_member()
    functions.set_global()
    return {
        write_error = daemon_status.find_write_error(),
        replica_set_id = (box.info.replicaset or box.info.cluster).uuid,
        instance_id = box.info.uuid,
        process_id = modules.process_id,
    }
end

return member
