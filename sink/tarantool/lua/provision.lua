-- Creates the missing spaces for the script of `replicatord ddl`. It takes no lease, so it alters no existing space.
local modules = ...
local functions = modules.functions
local ownership = modules.ownership
local records = modules.records
local sharing = modules.sharing
local spaces = modules.spaces

local provision = {}

---Raises PERMANENT for a space on which the script must grant nothing.
---@param request LeaseRequest
function provision.check_spaces(request)
    ownership.check_spaces(request)
end

---@param writer {slot: integer, state: box.space} the fields of a Lease that creating a space needs
---@param definition SpaceDefinition
local function create_space(writer, definition)
    local space = box.space[spaces.ensure_mapped_space(writer, definition).id]
    sharing.reset_other_sources(writer, space)
    if definition.source then
        -- By this record, the daemon of another source that starts first sees that the format is managed.
        local identity = {name = tostring(definition.reference), source = definition.source}
        writer.state:replace({writer.slot, records.IDENTITY, space.id, '', identity})
    end
end

---@param request LeaseRequest
---@param definitions SpaceDefinition[]
function provision.create_spaces(request, definitions)
    for _, reference in ipairs(request.references) do
        request.engine = box.space[reference] and box.space[reference].engine or request.engine
    end
    local _, state = spaces.ensure_state_spaces(request)
    for _, definition in ipairs(definitions) do
        if not box.space[definition.reference] then
            create_space({slot = request.slot, state = state}, definition)
        end
    end
    functions.restore_api()
end

return provision
