-- Synchronous replication. Where the instance uses it, the daemon's transactions must wait for a quorum too:
-- a leader that commits without one during a partition cannot rejoin (ER_SPLIT_BRAIN).
local modules = ...
local ddl = modules.ddl
local records = modules.records

local synchro = {}

---@param log box.space
---@return boolean whether the instance uses elections, or an application has a synchronous space
function synchro.is_required(log)
    if (box.cfg.election_mode or 'off') ~= 'off' then
        return true
    end
    -- While the queue has no owner, nothing can write to a synchronous space.
    local info = box.info.synchro
    if info and info.queue.owner == 0 then
        return false
    end
    for id, space in pairs(box.space) do
        if type(id) == 'number' and space.is_sync and id > box.schema.SYSTEM_ID_MAX and space ~= log
            and space.name ~= records.SPACE_NAME and not ddl.is_auxiliary_name(space.name) then
            return true
        end
    end
    return false
end

---Makes space synchronous, unless its tuples are not replicated.
---@param space box.space
function synchro.enable_sync(space)
    if space.is_sync or space.is_local or space.temporary then
        return
    end
    -- Tarantool 2.6 has no space:alter.
    local flags = box.space._space:get(space.id)[6]
    flags.is_sync = true
    box.space._space:update(space.id, {{'=', 6, flags}})
end

return synchro
