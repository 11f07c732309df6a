-- Ends a rebuild: gives the staging spaces their final names, and drops the spaces that had them.
local fiber = require('fiber')
local modules = ...
local collated = modules.collated
local handover = modules.handover
local leases = modules.leases
local managed = modules.managed
local rebuilds = modules.rebuilds
local records = modules.records
local removal = modules.removal
local staging = modules.staging
local status_api = modules.status_api

local REBUILD = modules.stored_state.REBUILD
-- For this long, the old space answers requests by id. The reply makes a net.box client reload its schema.
local RETIRED_SECONDS = 0.5

---@class Swap
---@field old box.space
---@field new box.space
---@field prefix string the start of the names of the staging spaces
---@field final_names table<integer, string> those of the staging spaces, by id
---@field retired_spaces table<integer, box.space> old and its hidden spaces, by id

local swap = {}

---@param lease Lease
---@param space box.space
---@return string? nil if it is not being replicated
local function get_state(lease, space)
    local position = lease.state:get({lease.slot, 'position', 0, ''})
    local record = lease.state:get({lease.slot, 'space', space.id, ''})
    local status = status_api.get_space_statuses(lease.state, position, {record})[space.name]
    return status and status.state
end

---@param lease Lease
---@param old box.space
---@param new box.space
---@return boolean whether new has every row, and is as current as old
local function is_caught_up(lease, old, new)
    -- The swap would delete a request for a resync that the daemon has yet to accept.
    if lease.state:count({lease.slot, 'request', old.id}) > 0 then
        return false
    end
    local state = get_state(lease, new)
    return state == 'ready' or state == 'refreshing' and get_state(lease, old) ~= 'ready'
end

---@param lease Lease
---@param old box.space
---@param new box.space
---@return Swap
local function plan_swap(lease, old, new)
    local prefix = new.name:sub(1, -#old.name - 1)
    local plan = {old = old, new = new, prefix = prefix, final_names = {}, retired_spaces = {}}
    for _, definition in box.space._vspace:pairs() do
        if definition[3]:startswith(prefix) then
            local final_name = definition[3]:sub(#prefix + 1)
            plan.final_names[definition[1]] = final_name
            if box.space[final_name] then
                plan.retired_spaces[box.space[final_name].id] = box.space[final_name]
            end
        end
    end
    local record = lease.state:get({lease.slot, 'space', old.id, ''})
    for _, id in ipairs(record and record[5].view_inputs or {}) do
        plan.retired_spaces[id] = box.space[id]
    end
    return plan
end

---A retired space gets the name of a hidden space, so the next session drops it if this one cannot.
---@param plan Swap
local function rename_spaces(plan)
    handover.copy_grants(plan.old, plan.new)
    for id, space in pairs(plan.retired_spaces) do
        space:rename(plan.prefix:gsub('rebuild_', 'retired_') .. id)
    end
    for id, final_name in pairs(plan.final_names) do
        box.space[id]:rename(final_name)
    end
end

---@param lease Lease
---@param plan Swap
local function update_records(lease, plan)
    for id in pairs(plan.retired_spaces) do
        removal.delete_records(lease.slot, id)
    end
    for id, final_name in pairs(plan.final_names) do
        for _, kind in ipairs({'space', records.IDENTITY}) do
            local value = lease.state:get({lease.slot, kind, id, ''})[5]
            value.name = final_name
            value.auxiliary = id ~= plan.new.id and value.auxiliary or nil
            lease.state:replace({lease.slot, kind, id, '', value})
        end
    end
end

---Invariant: readers find a complete space under the name at any time, also after a crash.
---Counter-example: the old space is renamed in one transaction and the new one in the next, and Tarantool
---stops between them.
---Test: TestRebuildSurvivesKills.
---@param lease Lease
---@param plan Swap
local function commit_swap(lease, plan)
    local is_memtx = lease.state.engine == 'memtx'
    leases.run_transaction(lease, function()
        rename_spaces(plan)
        -- A rollback does not remove a trigger, so this follows the steps that Tarantool may reject.
        handover.copy_triggers(plan.old, plan.new)
        -- The registered spaces have other names now.
        lease.spaces = {}
        if is_memtx then
            update_records(lease, plan)
        end
    end)
    -- A transaction cannot write to vinyl and to the system spaces. After a crash here, the next session does this.
    if not is_memtx then
        leases.run_transaction(lease, update_records, plan)
    end
end

---@param slot integer
---@param plan Swap
local function drop_retired_spaces(slot, plan)
    for id, space in pairs(plan.retired_spaces) do
        -- The next session may have dropped it.
        local exists = box.space[id] == space
        if exists and space == plan.old then
            handover.drop_and_redirect(slot, space, plan.new)
        elseif exists then
            removal.drop_spaces(slot, id, space)
        end
    end
end

---No batch may be in flight.
---@param slot integer
---@param epoch string
---@param name string
---@param staging_name string
---@return boolean false if the staging space has not caught up, or its rebuild was canceled
function swap.swap_space(slot, epoch, name, staging_name)
    local lease = leases.get_lease(slot, epoch)
    local old = box.space[name]
    local new = box.space[staging_name]
    local record = old and new and lease.state:get({slot, REBUILD, old.id, ''})
    if not record or record[5].staging_name ~= staging_name then
        return false
    end
    rebuilds.check_replaceable(slot, old)
    -- The application may have added an index during the load.
    staging.copy_indexes(old, managed.load_schema(slot, old), new, record[5])
    if not leases.run_fenced(lease, nil, is_caught_up, old, new) then
        return false
    end
    local plan = plan_swap(lease, old, new)
    commit_swap(lease, plan)
    fiber.sleep(RETIRED_SECONDS)
    box.atomic(drop_retired_spaces, slot, plan)
    collated.drop_unused_key_functions()
    return true
end

return swap
