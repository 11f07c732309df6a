-- Lists and drops what remains of the spaces that a configuration no longer maps.
local modules = ...
local collated = modules.collated
local ddl = modules.ddl
local errors = modules.errors
local identity = modules.identity
local managed = modules.managed
local records = modules.records
local removal = modules.removal
local shared_audit = modules.shared_audit
local shared_spaces = modules.shared_spaces
local source_range = modules.source_range
local status_api = modules.status_api

local REBUILD = modules.stored_state.REBUILD
local DELETES_PER_TRANSACTION = 1000
local MAPPED_AGAIN = 'a daemon has begun to replicate the space; unmap it first'

local leftovers = {}

---Invariant: a space is dropped only if a record identifies it by more than its id.
---Counter-example: an unmapped space is dropped by hand, and a space of the application gets its id.
---Test: TestDropKeepsASpaceThatReusesAnID.
---@param slot integer
---@param space_id integer
---@return box.space? nil if it was dropped or renamed, or if the id may now belong to another space
local function find_former_space(slot, space_id)
    local space = box.space[space_id]
    if not space or ddl.is_auxiliary_name(space.name) then
        return space
    end
    local plan = records.get_space():get({slot, 'plan', space_id, ''})
    local record = records.get_space():get({slot, 'space', space_id, ''})
    local name = plan and plan[5].SpaceName or record and record[5].name
    if not name then
        -- An earlier version has unmapped it, and kept only the signature of the format that it had set.
        return managed.load_schema(slot, space).format and space
    end
    return (name == space.name or tonumber(name) == space_id) and space or nil
end

---@param slot integer
---@param space box.space?
---@return boolean whether space has a source other than that of slot, and so must stay
local function has_other_sources(slot, space)
    return space ~= nil and #shared_spaces.list_sources(space, slot) > 0
end

---@param slot integer
---@param space_id integer
---@return boolean whether the whole space now belongs to another slot
local function is_taken_over(slot, space_id)
    return removal.find_other_slot(slot, space_id) ~= nil
        and not has_other_sources(slot, find_former_space(slot, space_id))
end

---@param slot integer
---@param space box.space
---@return table sink.LeftoverSpace
local function describe_space(slot, space)
    if not has_other_sources(slot, space) then
        return {name = space.name, tuple_count = space.index[0] and space:len()}
    end
    local source = shared_spaces.find_source(slot, space)
    local tuple_count = source and shared_spaces.get_tuple_count(slot, space)
    return {name = "this source's part of " .. space.name, tuple_count = tuple_count}
end

---Adds the hidden spaces that space_id depends on to is_input, at any depth.
---@param is_input table<integer, boolean> by id
---@param slot integer
---@param space_id integer
local function collect_inputs(is_input, slot, space_id)
    local record = records.get_space():get({slot, 'space', space_id, ''})
    for _, ids in pairs(record and {record[5].view_inputs, record[5].inputs} or {}) do
        for _, id in ipairs(ids) do
            if not is_input[id] then
                is_input[id] = true
                collect_inputs(is_input, slot, id)
            end
        end
    end
end

---@param slot integer
---@param space_id integer
---@return integer[] space_id, and the ids of the hidden spaces that no other space depends on
local function list_owned_ids(slot, space_id)
    local is_shared = {}
    for _, record in ipairs(records.get_space():select({slot, 'space'})) do
        if record[3] ~= space_id and not record[5].auxiliary then
            collect_inputs(is_shared, slot, record[3])
        end
    end
    local is_input = {}
    collect_inputs(is_input, slot, space_id)
    local rebuild = records.get_space():get({slot, REBUILD, space_id, ''})
    local staging_space = rebuild and box.space[rebuild[5].staging_name]
    if staging_space then
        is_input[staging_space.id] = true
        collect_inputs(is_input, slot, staging_space.id)
    end
    local ids = {space_id}
    for id in pairs(is_input) do
        ids[#ids + 1] = not is_shared[id] and id or nil
    end
    return ids
end

---@param slot integer
---@param space_id integer
---@return table sink.Leftover
local function describe_leftover(slot, space_id)
    local space = find_former_space(slot, space_id)
    local leftover = {id = space_id, name = space and space.name, spaces = {}, record_count = 0}
    leftover.is_replicated = records.get_space():get({slot, 'space', space_id, ''}) ~= nil
    for _, id in ipairs(list_owned_ids(slot, space_id)) do
        for _, object in pairs({find_former_space(slot, id), ddl.get_auxiliary_spaces(id, slot)}) do
            table.insert(leftover.spaces, describe_space(slot, object))
        end
        leftover.record_count = leftover.record_count + #removal.select_records(slot, id)
    end
    return leftover
end

---@param slot integer
---@param references (string|integer)[] the mapped spaces
---@return table[] sink.Leftover
function leftovers.list_leftovers(slot, references)
    local is_mapped = {}
    for _, reference in ipairs(references) do
        is_mapped[box.space[reference] or reference] = true
    end
    local list = {}
    local state = records.get_space()
    -- The daemon keeps this record for every space that it has prepared.
    for _, record in ipairs(state and state:select({slot, records.MANAGED_SCHEMA}) or {}) do
        local space = box.space[record[3]]
        local is_in_use = space and (is_mapped[space] or ddl.is_auxiliary_name(space.name))
        if not is_in_use and not is_taken_over(slot, record[3]) then
            table.insert(list, describe_leftover(slot, record[3]))
        end
    end
    return list
end

---The caller has started a transaction.
---@param slot integer
---@param space box.space a shared one
---@return boolean whether the source of slot may have more tuples
local function delete_source_page(slot, space)
    local source = shared_spaces.find_source(slot, space)
    if not (source and source.is_unmapped) then
        errors.raise(errors.PERMANENT, MAPPED_AGAIN)
    end
    local audited = {id = space.id, initial_length = space:len()}
    local deleted_count = source_range.delete_tuples(space, source.value, DELETES_PER_TRANSACTION)
    shared_audit.record_space({slot = slot}, audited)
    return deleted_count == DELETES_PER_TRANSACTION
end

---Deletes the tuples of the source of slot. The other sources need no resync afterwards.
---@param slot integer
---@param space box.space a shared one
local function delete_source_tuples(slot, space)
    box.atomic(function()
        records.get_space():delete({slot, 'space', space.id, ''})
        identity.mark_unmapped(slot, space)
    end)
    repeat
        local has_more = box.atomic(delete_source_page, slot, space)
    until not has_more
end

---The records that identify a leftover are deleted last, so an interrupted call can be repeated.
---@param slot integer
---@param space_id integer
function leftovers.drop_leftover(slot, space_id)
    local is_replicated = records.get_space():get({slot, 'space', space_id, ''}) and status_api.get_status(slot).live
    if is_replicated or is_taken_over(slot, space_id) then
        errors.raise(errors.PERMANENT, MAPPED_AGAIN)
    end
    local ids = list_owned_ids(slot, space_id)
    local space_by_id = {}
    for _, id in ipairs(ids) do
        space_by_id[id] = find_former_space(slot, id)
    end
    local space = space_by_id[space_id]
    if has_other_sources(slot, space) then
        space_by_id[space_id] = nil
        if shared_spaces.find_source(slot, space) then
            delete_source_tuples(slot, space)
        end
    end
    box.atomic(function()
        for _, id in ipairs(ids) do
            removal.drop_spaces(slot, id, space_by_id[id])
        end
    end)
    box.atomic(function()
        for _, id in ipairs(ids) do
            removal.delete_records(slot, id)
        end
    end)
    collated.drop_unused_key_functions()
end

return leftovers
