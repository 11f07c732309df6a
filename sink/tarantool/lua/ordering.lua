-- Decides whether the changes to a space may be coalesced.
local modules = ...
local ddl = modules.ddl

-- The events of Tarantool 3 that observe each write, besides the triggers that the space's own methods list.
local EVENT_TEMPLATES = {
    'box.space.$name.on_replace', 'box.space.$name.before_replace',
    'box.before_commit', 'box.before_commit.space.$name', 'box.before_commit.space[$id]',
    'box.on_commit', 'box.on_commit.space.$name', 'box.on_commit.space[$id]',
}

local ordering = {}

---@param space box.space
---@return boolean
local function has_trigger(space)
    local trigger = package.loaded.trigger
    local events = trigger and trigger.info and trigger.info() or {}
    for _, template in ipairs(next(events) and EVENT_TEMPLATES or {}) do
        if events[template:gsub('%$(%a+)', space)] then
            return true
        end
    end
    return #space:on_replace() > 0 or #space:before_replace() > 0
end

---@param space box.space
---@return boolean
function ordering.has_foreign_key(space)
    for _, field in ipairs(space:format()) do
        if field.foreign_key then
            return true
        end
    end
    return space.foreign_key ~= nil
end

---@param space box.space
---@return boolean whether a trigger, a foreign key or a unique index could observe that changes were coalesced
function ordering.is_required(space)
    for id, index in pairs(space.index) do
        if type(id) == 'number' and id > 0 and index.unique and index.name ~= ddl.PAGING_INDEX then
            return true
        end
    end
    return has_trigger(space) or ordering.has_foreign_key(space)
end

return ordering
