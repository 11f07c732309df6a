-- The audit of a shared space, whose length the daemons of other sources change too.
--
-- Invariant: unless an external writer has changed it, the length of a memtx space is the sum of its stored counts.
-- Counter-example: a daemon compares the length with the one that its own last batch left, and every write
-- of another source causes a resync.
-- Test: TestShardedSourcesDetectAnExternalWriter.
local clock = require('clock')
local modules = ...
local external_changes = modules.external_changes
local records = modules.records
local shared_spaces = modules.shared_spaces
local source_range = modules.source_range

-- After counting a space's tuples, the audit lets this multiple of the duration pass before it counts again.
local RECOUNT_DELAY_FACTOR = 20

local next_recount_at_by_id = {}
-- For vinyl, the number of writes after the last transaction of any source.
local write_count_by_id = {}

local shared_audit = {}

---@param slot integer
---@param space_id integer
---@param count SourceCount
local function store_count(slot, space_id, count)
    records.get_space():replace({slot, shared_spaces.TUPLE_COUNT, space_id, '', count})
end

---Stores the number of tuples that the source of slot has, unless the slot counts them already.
---@param slot integer
---@param space box.space
---@param source Source
function shared_audit.start_counting(slot, space, source)
    if not records.get_space():get({slot, shared_spaces.TUPLE_COUNT, space.id, ''}) then
        local is_counted = space.engine == 'memtx' and space.index[0] ~= nil
        store_count(slot, space.id, {own = is_counted and source_range.count_tuples(space, source.value) or 0})
    end
end

---@param lease Lease
---@param space box.space
---@param source Source
---@param cause string
---@param is_incomplete boolean?
function shared_audit.request_resync(lease, space, source, cause, is_incomplete)
    -- Another daemon gets the request with its next heartbeat.
    local recipient = source.slot == lease.slot and lease or {slot = source.slot, state = lease.state}
    if not source.has_calls and not source.is_unmapped then
        records.request_resync(recipient, space.id, cause, is_incomplete)
    end
end

---Counts the tuples of each source, and requests a resync for those whose counts were wrong.
---@param lease Lease
---@param space box.space
local function recount_tuples(lease, space)
    local started_at = clock.monotonic()
    local unowned_count = space:len()
    for _, source in ipairs(shared_spaces.list_sources(space)) do
        local expected = shared_spaces.load_count(source.slot, space.id).own
        local actual = source_range.count_tuples(space, source.value)
        if actual ~= expected then
            local subject = ('%s for source %s'):format(space.name, source.name)
            local cause, is_incomplete = external_changes.describe_length_change(subject, expected, actual)
            shared_audit.request_resync(lease, space, source, cause, is_incomplete)
        end
        store_count(source.slot, space.id, {own = actual})
        unowned_count = unowned_count - actual
    end
    local count = shared_spaces.load_count(lease.slot, space.id)
    count.unowned = unowned_count
    store_count(lease.slot, space.id, count)
    local now = clock.monotonic()
    next_recount_at_by_id[space.id] = now + RECOUNT_DELAY_FACTOR * (now - started_at)
end

---@param lease Lease
---@param space box.space
local function check_write_count(lease, space)
    local expected = write_count_by_id[space.id]
    if expected and space.index[0]:stat().put.rows > expected then
        for _, source in ipairs(shared_spaces.list_sources(space)) do
            shared_audit.request_resync(lease, space, source, 'an external writer changed ' .. space.name)
        end
    end
end

---Must precede the transaction's first write to space.
---@param lease Lease
---@param space Space
function shared_audit.check_space(lease, space)
    local object = box.space[space.id]
    if object.engine ~= 'memtx' then
        return check_write_count(lease, object)
    end
    space.initial_length = object:len()
    local may_recount = not space.has_calls and clock.monotonic() >= (next_recount_at_by_id[space.id] or 0)
    if may_recount and shared_spaces.find_other_length(object) then
        recount_tuples(lease, object)
    end
end

---Must follow the transaction's last write to space. A memtx transaction does not yield, so it caused the difference.
---@param lease Lease
---@param space Space
function shared_audit.record_space(lease, space)
    local object = box.space[space.id]
    if object.engine ~= 'memtx' then
        return box.on_commit(function() write_count_by_id[space.id] = object.index[0]:stat().put.rows end)
    end
    local difference = object:len() - space.initial_length
    if difference ~= 0 then
        local count = shared_spaces.load_count(lease.slot, space.id)
        count.own = count.own + difference
        store_count(lease.slot, space.id, count)
        shared_spaces.adjust_verified_length(space.id, difference)
    end
end

return shared_audit
