-- Reads the records of shared spaces: those whose key starts with $source, so that the daemon of each source writes
-- its own range of keys. Each source's tuples are counted in a record, because counting a range takes linear time.
local fiber = require('fiber')
local msgpack = require('msgpack')
local modules = ...
local elevation = modules.elevation
local stored_state = modules.stored_state

-- A length that equalled the sum of the counts is trusted for this many seconds.
local VERIFIED_SECONDS = 1

---@class Source a daemon's part of a shared space, as its identity record has it
---@field name string mysql.name
---@field value string the first part of its keys, as msgpack
---@field layout string[]? describes the key and each field; nil once the space has been created again
---@field has_calls boolean
---@field is_unmapped boolean? the daemon no longer maps the space, and its tuples remain
---@field slot integer? set by list_sources

---@class SourceCount the value of a TUPLE_COUNT record
---@field own integer
---@field unowned integer? the tuples of no known source; at most one record of a space has it

local shared_spaces = {TUPLE_COUNT = 'tuple_count'}

---@type table<integer, {length: integer, expires_at: number}>
local verified_by_id = {}

---@param slot integer
---@param space box.space
---@return Identity? nil if slot has none, or one for an earlier space with the same id
function shared_spaces.find_identity(slot, space)
    local state = stored_state.open_state()
    local record = state and state:get({slot, stored_state.IDENTITY, space.id, ''})
    return record and stored_state.find_space(record) and record[5]
end

---@param slot integer
---@param space box.space
---@return Source? nil unless the daemon of slot writes a part of space
function shared_spaces.find_source(slot, space)
    local identity = shared_spaces.find_identity(slot, space)
    return identity and identity.source
end

---@param space box.space
---@param excluded_slot integer?
---@return Source[]
function shared_spaces.list_sources(space, excluded_slot)
    local sources = {}
    for _, slot in ipairs(stored_state.list_slots(stored_state.open_state())) do
        local source = slot ~= excluded_slot and shared_spaces.find_source(slot, space)
        if source then
            source.slot = slot
            table.insert(sources, source)
        end
    end
    return sources
end

---@param space box.space
---@param source Source
---@return boolean
function shared_spaces.has_tuples(space, source)
    local prefix = {(msgpack.decode(source.value))}
    return space.index[0] ~= nil and #elevation.run_as_admin(space.select, space, prefix, {limit = 1}) > 0
end

---Describes the part of a shared space for which slot has a TUPLE_COUNT record, and no `space` record.
---@param slot integer
---@param space_id integer
---@return {state: string, reason: string?}? nil if that part does not affect readers
function shared_spaces.get_unreplicated_status(slot, space_id)
    local record = box.space.ReplicationState:get({slot, stored_state.IDENTITY, space_id, ''})
    local source = record and record[5].source
    if not (source and source.is_unmapped) then
        return source and {state = 'loading'}
    end
    local space = stored_state.find_space(record)
    if space and shared_spaces.has_tuples(space, source) then
        local reason = 'its daemon no longer maps the space; map it again, or delete its tuples with `replicatord drop`'
        return {state = 'stale', reason = reason}
    end
    return nil
end

---@param slot integer
---@param space_id integer
---@return SourceCount
function shared_spaces.load_count(slot, space_id)
    local record = box.space.ReplicationState:get({slot, shared_spaces.TUPLE_COUNT, space_id, ''})
    return record and record[5] or {own = 0}
end

---@param space box.space
---@return boolean false for vinyl, which only estimates a length, and if vshard moves the tuples
local function has_counts(space)
    return space.engine == 'memtx' and not (space.index.bucket_id and box.space._bucket)
end

---@param slot integer
---@param space box.space
---@return integer the number of tuples of the source of slot; an estimate unless the space has counts
function shared_spaces.get_tuple_count(slot, space)
    if has_counts(space) then
        return shared_spaces.load_count(slot, space.id).own
    end
    return math.floor(space:len() / math.max(#shared_spaces.list_sources(space), 1))
end

---@param space box.space
---@return integer? the sum of the counts, if it differs from the length
function shared_spaces.find_other_length(space)
    local ok, length = pcall(space.len, space)
    local verified = verified_by_id[space.id]
    local is_verified = verified and verified.length == length and fiber.clock() < verified.expires_at
    if not ok or is_verified or not has_counts(space) then
        return nil
    end
    local sum = 0
    for _, source in ipairs(shared_spaces.list_sources(space)) do
        local count = shared_spaces.load_count(source.slot, space.id)
        sum = sum + count.own + (count.unowned or 0)
    end
    verified_by_id[space.id] = sum == length and {length = length, expires_at = fiber.clock() + VERIFIED_SECONDS} or nil
    return sum ~= length and sum or nil
end

---Must follow a write that changes the length of a space and one of its counts by the same number.
---@param space_id integer
---@param difference integer
function shared_spaces.adjust_verified_length(space_id, difference)
    local verified = verified_by_id[space_id]
    if verified then
        verified.length = verified.length + difference
    end
end

return shared_spaces
