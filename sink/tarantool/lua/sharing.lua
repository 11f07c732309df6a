-- Decides whether a daemon may write its part of a shared space, and reconciles its schema with the other daemons'.
local fun = require('fun')
local modules = ...
local errors = modules.errors
local ownership = modules.ownership
local records = modules.records
local shared_audit = modules.shared_audit
local shared_spaces = modules.shared_spaces
local source_range = modules.source_range
local stored_state = modules.stored_state

local MANUAL = 'docs/sharded-sources.md'

local sharing = {}

---@param source Source
---@return string
local function format_source(source)
    return ('source %q (binlog_pos_key %s)'):format(source.name, ownership.format_slot(source.slot))
end

---A daemon that writes the space already may append fields before the others do. A new one needs a layout in use.
---@param space box.space
---@param layout string[]
---@param others Source[]
---@param is_member boolean
---@return string?
local function find_layout_conflict(space, layout, others, is_member)
    local length_conflict = nil
    local is_length_accepted = is_member
    for _, other in ipairs(others) do
        local other_layout = other.layout or {}
        for i = 1, math.min(#layout, #other_layout) do
            if layout[i] ~= other_layout[i] then
                return ('space %s has %s for %s, and would have %s for this one; give all sources the same columns, '
                    .. 'with `type:` where their tables differ. To change all of them, see %s')
                    :format(space.name, other_layout[i], format_source(other), layout[i], MANUAL)
            end
        end
        is_length_accepted = is_length_accepted or #layout == #other_layout
        if other.layout then
            length_conflict = ('space %s has %d fields for %s, and would have %d for this one; give all sources the '
                .. 'same columns'):format(space.name, #other.layout - 1, format_source(other), #layout - 1)
        end
    end
    return not is_length_accepted and length_conflict or nil
end

---@param slot integer
---@param space box.space
---@param source Source
---@return string?
local function find_source_conflict(slot, space, source)
    if space.index[0] and space.index[0].type ~= 'TREE' then
        return ('the primary index of space %s is a %s, which cannot list the keys of one $source; make it a TREE')
            :format(space.name, space.index[0].type)
    end
    local others = shared_spaces.list_sources(space, slot)
    for _, other in ipairs(others) do
        if other.value == source.value then
            return ('space %s is written by %s, which has the same $source; give each daemon its own mysql.name. '
                .. 'For a standby, use the same tarantool.binlog_pos_key'):format(space.name, format_source(other))
        end
    end
    return find_layout_conflict(space, source.layout, others, shared_spaces.find_source(slot, space) ~= nil)
end

---@param slot integer
---@param space box.space
---@param source Source?
---@return boolean has_changed whether the daemon of slot had another range of keys in space
---@return boolean? has_tuples whether that range has any
local function compare_with_stored(slot, space, source)
    local identity = shared_spaces.find_identity(slot, space)
    local stored_value = identity and identity.source and identity.source.value
    if not identity or stored_value == (source and source.value) then
        return false
    end
    return true, not source_range.is_empty(space, stored_value)
end

---Raises PERMANENT unless the daemon of slot may write space as definition says. It changes nothing.
---@param slot integer
---@param definition {reference: string|integer, source: Source?, rebuild: boolean}
function sharing.check_definition(slot, definition)
    local space = box.space[definition.reference]
    local source = definition.source
    local conflict = ownership.find_owner_conflict(slot, space, source ~= nil)
        or space and source and find_source_conflict(slot, space, source)
    if space and not conflict and not definition.rebuild and select(2, compare_with_stored(slot, space, source)) then
        conflict = ('space %s holds tuples that this daemon wrote with another first part of the key; restore '
            .. 'mysql.name and the key, or delete those tuples as %s shows'):format(space.name, MANUAL)
    end
    if conflict then
        errors.raise(errors.PERMANENT, '%s', conflict)
    end
end

---Adds the collisions that another source has found in the unique indexes of space to the records of slot.
---@param slot integer
---@param space box.space
---@param other Source
local function copy_collisions(slot, space, other)
    local state = records.get_space()
    for _, record in ipairs(state:select({other.slot, records.COLLATED_INDEX, space.id})) do
        local index = record[5]
        local own = state:get({slot, records.COLLATED_INDEX, space.id, record[4]})
        for _, key in ipairs(own and own[5].escaped_keys or {}) do
            if not fun.index(key, index.escaped_keys) then
                table.insert(index.escaped_keys, key)
            end
        end
        -- Equal lists give the same key function, so no daemon rebuilds an index that is current.
        table.sort(index.escaped_keys)
        index.is_accent_sensitive = index.is_accent_sensitive or own and own[5].is_accent_sensitive
        state:replace({slot, records.COLLATED_INDEX, space.id, record[4], index})
    end
end

---Alters definition, which check_definition has accepted, so that it keeps the other sources' tuples and fields.
---@param slot integer
---@param space box.space
---@param definition SpaceDefinition
function sharing.adapt_definition(slot, space, definition)
    definition.is_reset = compare_with_stored(slot, space, definition.source)
    for _, other in ipairs(definition.source and shared_spaces.list_sources(space, slot) or {}) do
        definition.is_reset = definition.is_reset or definition.rebuild
        definition.rebuild = false
        for number = #definition.format + 1, #(other.layout or {}) - 1 do
            definition.format[number] = space:format()[number]
        end
        copy_collisions(slot, space, other)
    end
end

---Must follow the creation of space, which may have the id of a dropped one that other sources wrote.
---@param lease Lease
---@param space box.space
function sharing.reset_other_sources(lease, space)
    for _, other in ipairs(shared_spaces.list_sources(space, lease.slot)) do
        local identity = shared_spaces.find_identity(other.slot, space)
        identity.source.layout = nil
        lease.state:replace({other.slot, records.IDENTITY, space.id, '', identity})
        shared_audit.request_resync(lease, space, other, 'the space was dropped and created again', true)
    end
end

---Raises PERMANENT if the slot of request belongs to a source with another name.
---@param request LeaseRequest
---@param is_standby boolean whether the daemon has seen another one hold the lease
function sharing.check_source_name(request, is_standby)
    local state = records.get_space()
    for _, record in ipairs(state and state:select({request.slot, records.IDENTITY}) or {}) do
        local source = record[5].source
        local space = source and source.name ~= request.source_name and stored_state.find_space(record)
        -- A daemon with no name may be removing $source from its keys.
        local has_tuples = space and request.source_name and not source_range.is_empty(space, source.value)
        if space and is_standby or has_tuples then
            errors.raise(errors.PERMANENT, 'binlog_pos_key %s writes space %s with mysql.name %q, and this daemon '
                .. 'has %q; give each source its own tarantool.binlog_pos_key, or restore the name. To rename a '
                .. 'source, first delete its tuples as %s shows',
                ownership.format_slot(request.slot), space.name, source.name, request.source_name or '', MANUAL)
        end
    end
end

return sharing
