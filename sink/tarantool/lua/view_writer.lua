-- Writes the tuples of a derived space.
jit.off(true, true)

local modules = ...
local bucket_tracker = modules.bucket_tracker
local collated = modules.collated
local raw = modules.raw
local records = modules.records
local rows = modules.rows
local view_changes = modules.view_changes
local view_reader = modules.view_reader

local view_writer = {}

---@param space Space
---@param key string
local function record_write(space, key)
    if space.active_view then
        view_changes.record_write(space, key)
    end
end

---@param space Space
---@param key string
---@return string? the stored tuple
local function find_stored(space, key)
    local tuple = space.reader.find(space.id, key)
    return tuple ~= 0 and space.reader.get_bytes(tuple) or nil
end

---@param space Space
---@param key string
---@return boolean whether the tuple is in a bucket that vshard is moving. Its next owner derives it
local function is_foreign(space, key)
    return space.tracker ~= nil and bucket_tracker.find_foreign_bucket(space, key) ~= nil
end

---@param lease Lease
---@param space Space
---@param key string
function view_writer.delete_tuple(lease, space, key)
    if space.reader.find(space.id, key) == 0 or is_foreign(space, key) then
        return
    end
    record_write(space, key)
    if not raw.delete(space.id, raw.get_span(key)) then
        rows.reject_row(lease, space, key, rows.get_row_error())
    end
end

---Deletes the tuples that conflict with tuple in a unique index and are out of date.
---@param lease Lease
---@param space Space
---@param tuple string
---@param evicted_keys string[] receives their keys
local function evict_outdated(lease, space, tuple, evicted_keys)
    for _, key in ipairs(rows.list_conflicting_keys(space, tuple)) do
        if view_reader.compute_tuple(space.view, key) ~= find_stored(space, key) then
            view_writer.delete_tuple(lease, space, key)
            table.insert(evicted_keys, key)
        end
    end
end

---Handles a tuple that a unique index has refused. A conflict with a current tuple may end when an
---input has been resynced, so the key is pending unless is_final is set.
---@param lease Lease
---@param space Space
---@param key string
---@param tuple string
---@param is_final boolean?
---@return boolean false if the tuple must be rejected, for the last error
local function resolve_conflict(lease, space, key, tuple, is_final)
    if not collated.handle_collision(lease, space.id, raw.new_tuple(tuple)) then
        evict_outdated(lease, space, tuple, space.view.evicted_keys)
        if raw.put(space.id, tuple) then
            return true
        elseif is_final and not bucket_tracker.is_moving(space) or box.error.last().code ~= box.error.TUPLE_FOUND then
            return false
        end
    end
    records.add_pending_key(lease, space.id, key)
    return true
end

---Makes the tuple with key what the inputs define.
---@param lease Lease
---@param space Space
---@param key string
---@param options {should_compare: boolean?, is_final: boolean?}
function view_writer.derive_tuple(lease, space, key, options)
    if is_foreign(space, key) then
        return
    end
    local tuple, cause = view_reader.compute_tuple(space.view, key)
    if not tuple then
        return view_writer.delete_tuple(lease, space, key)
    elseif cause then
        return rows.reject_row(lease, space, key, cause)
    elseif options.should_compare and tuple == find_stored(space, key) then
        return
    end
    record_write(space, key)
    local start, stop = space.reader.get_span(tuple)
    local is_written = raw.replace(space.id, start, stop, nil) == 0
    if not is_written and box.error.last().code == box.error.TUPLE_FOUND then
        is_written = resolve_conflict(lease, space, key, tuple, options.is_final)
    end

    if not is_written then
        rows.reject_row(lease, space, key, rows.get_row_error())
    end
end

local DEFAULT_OPTIONS = {}

---Applies update to the tuple with key. If there is no update or no tuple, or Tarantool refuses, it derives the tuple.
---@param lease Lease
---@param space Space
---@param key string
---@param update string?
function view_writer.update_tuple(lease, space, key, update)
    local derived_keys = space.view.derived_keys
    if derived_keys[key] or is_foreign(space, key) then
        return
    end
    if update then
        record_write(space, key)
        local key_start, key_stop = space.reader.get_span(key)
        if raw.update(space.id, key_start, key_stop, space.reader.get_span(update)) then
            return
        end
    end
    derived_keys[key] = true
    view_writer.derive_tuple(lease, space, key, DEFAULT_OPTIONS)
end

---Derives the tuples that were deleted for a conflict. That may evict others, but each only once.
---@param lease Lease
---@param space Space
function view_writer.restore_evicted(lease, space)
    local keys = space.view.evicted_keys
    while #keys > 0 do
        view_writer.derive_tuple(lease, space, table.remove(keys), DEFAULT_OPTIONS)
    end
end

return view_writer
