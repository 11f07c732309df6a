-- Detects external changes to the mapped spaces and their auxiliary spaces, once for each batch and heartbeat.
-- A change to the tuples requests a resync. A change to the schema raises SPACE_CHANGED, so that the
-- daemon prepares the space again, which finds any loss of tuples.
local modules = ...
local bucket_tracker = modules.bucket_tracker
local ddl = modules.ddl
local errors = modules.errors
local external_changes = modules.external_changes
local records = modules.records
local shared_audit = modules.shared_audit

local audit = {}

---@param lease Lease
---@param object box.space
local function record_object(lease, object)
    if object.engine == 'memtx' then
        lease.lengths[object.id] = object:len()
        return
    end
    -- Vinyl only estimates a length, but it counts the committed writes.
    box.on_commit(function()
        lease.write_counts[object.id] = object.index[0]:stat().put.rows
    end)
end

---@param space Space
---@return box.space[] none while vshard changes their lengths; the next batch then discards the recorded ones
local function list_audited_objects(space)
    return space.tracker and bucket_tracker.is_moving(space) and {} or space.audited_objects
end

---Records what the current transaction leaves in space.
---@param lease Lease
---@param space Space
function audit.record_space(lease, space)
    if space.source_value and not space.tracker then
        shared_audit.record_space(lease, space)
    end
    for _, object in ipairs(list_audited_objects(space)) do
        record_object(lease, object)
    end
end

---@param lease Lease
---@param object box.space
---@return string? cause
local function find_vinyl_write(lease, object)
    local expected = lease.write_counts[object.id]
    -- box.stat.reset() lowers the count.
    if expected and object.index[0]:stat().put.rows > expected then
        return 'an external writer changed ' .. object.name
    end
end

---@param space Space
local function check_schema(space)
    for reference, object in pairs(space.object_by_reference) do
        if box.space[reference] ~= object or not ddl.get_ordered_index(object) then
            errors.raise(errors.SPACE_CHANGED, 'space %s was dropped, renamed or altered', reference)
        end
    end
end

---Requests a resync unless space is as the last transaction left it. The caller must then call record_space.
---@param lease Lease
---@param space Space
function audit.check_space(lease, space)
    check_schema(space)
    if space.source_value and not space.tracker then
        shared_audit.check_space(lease, space)
    end
    for _, object in ipairs(list_audited_objects(space)) do
        local cause, is_incomplete = external_changes.find_length_change(object, lease.lengths)
        cause = cause or find_vinyl_write(lease, object)
        if cause then
            return records.request_resync(lease, space.id, cause, is_incomplete and object.id == space.id)
        end
    end
end

---Raises SPACE_CHANGED if a space no longer has its identity. It reads _truncate, which a vinyl transaction cannot.
---@param lease Lease
function audit.check_identities(lease)
    for _, space in pairs(lease.spaces) do
        check_schema(space)
        local cause = external_changes.find_identity_change(box.space[space.id], lease.identities[space.id])
        if cause then
            errors.raise(errors.SPACE_CHANGED, 'space %s: %s', space.reference, cause)
        end
    end
end

---Sets the fields of space that the audit uses.
---@param space Space
function audit.bind_objects(space)
    local object = box.space[space.id] or errors.raise(errors.SPACE_CHANGED, 'space %s was dropped', space.reference)
    space.object_by_reference = {[space.reference] = object}
    -- The content of a space with a *_call is up to the application, and a resync would repeat the calls.
    -- shared_audit.lua audits a shared one.
    space.audited_objects = (space.has_calls or space.source_value) and {} or {object}
    local id_by_prefix = {
        [ddl.UNMATCHED_PREFIX] = space.unmatched_id,
        [ddl.OWNERS_PREFIX] = space.owners_id,
        [ddl.SUMMARIES_PREFIX] = space.summaries_id,
    }
    for prefix, id in pairs(id_by_prefix) do
        local auxiliary = box.space[id] or errors.raise(errors.SPACE_CHANGED, '%s%d was dropped', prefix, space.id)
        space.object_by_reference[auxiliary.name] = auxiliary
        table.insert(space.audited_objects, auxiliary)
    end
end

return audit
