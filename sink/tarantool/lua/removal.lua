-- Removes a space that the daemon has replicated: its auxiliary spaces, its grants and its records.
local modules = ...
local ddl = modules.ddl
local errors = modules.errors
local records = modules.records
local stored_state = modules.stored_state

local removal = {}

---@param slot integer
---@return string[] the kinds of its records
local function list_kinds(slot)
    local state = records.get_space()
    local kinds = {}
    local record = state:select({slot}, {limit = 1})[1]
    while record and record[1] == slot do
        table.insert(kinds, record[2])
        record = state:select({slot, record[2]}, {iterator = 'GT', limit = 1})[1]
    end
    return kinds
end

---@param slot integer
---@param space_id integer
---@return box.tuple[] the records of every kind
function removal.select_records(slot, space_id)
    local selected = {}
    for _, kind in ipairs(list_kinds(slot)) do
        for _, record in ipairs(records.get_space():select({slot, kind, space_id})) do
            table.insert(selected, record)
        end
    end
    return selected
end

---@param slot integer
---@param space_id integer
function removal.delete_records(slot, space_id)
    for _, record in ipairs(removal.select_records(slot, space_id)) do
        records.get_space():delete({record:unpack(1, 4)})
    end
end

---@param slot integer
---@param space_id integer
---@return integer? another slot that replicates the space
function removal.find_other_slot(slot, space_id)
    for _, other in ipairs(stored_state.list_slots(records.get_space())) do
        if other ~= slot and records.get_space():get({other, 'space', space_id, ''}) then
            return other
        end
    end
end

---@param space box.space
---@return box.tuple[] the tuples of _priv: grantor, grantee, object type, object id and privileges
function removal.select_grants(space)
    return box.space._vpriv.index.object:select({'space', space.id})
end

---Raises ACCESS_DENIED unless the current user may drop space. Tarantool checks that before it finds that
---the space still has an index, so nothing is deleted.
---@param space box.space
function removal.check_drop_privilege(space)
    if space.index[0] then
        local _, cause = pcall(box.space._space.delete, box.space._space, space.id)
        if errors.get_code(cause) == box.error.ACCESS_DENIED then
            error(cause, 0)
        end
    end
end

---Drops space, which revokes its grants. Tarantool lets only the grantor or admin revoke a grant, and only
---the owner or admin make one, so a user who may drop the space first becomes both.
---@param space box.space
function removal.drop_with_grants(space)
    removal.check_drop_privilege(space)
    local user_id = box.session.euid()
    for _, grant in ipairs(removal.select_grants(space)) do
        if box.space._vspace:get(space.id)[2] ~= user_id then
            box.space._space:update(space.id, {{'=', 2, user_id}})
        end
        box.space._priv:replace(grant:update({{'=', 1, user_id}}))
    end
    space:drop()
end

---Drops the auxiliary spaces of space_id, and then space. The caller has started a transaction.
---@param slot integer
---@param space_id integer
---@param space box.space? nil to keep whichever space has that id
function removal.drop_spaces(slot, space_id, space)
    for _, auxiliary in pairs({ddl.get_auxiliary_spaces(space_id, slot)}) do
        removal.drop_with_grants(auxiliary)
    end
    if space then
        removal.drop_with_grants(space)
    end
end

---@param space box.space
---@return string? the name of a space whose foreign key refers to space
function removal.find_referencing_space(space)
    for _, definition in box.space._vspace:pairs() do
        for _, holder in ipairs({definition[6], unpack(definition[7])}) do
            for _, foreign_key in pairs(holder.foreign_key or {}) do
                if foreign_key.space == space.id then
                    return definition[3]
                end
            end
        end
    end
end

return removal
