-- Maintains the derived spaces. A batch's operations only record what must be derived; finish_batch
-- does it, when the inputs are at the batch's checkpoint.
--
-- Invariant: after each batch, a derived tuple is what its inputs define, unless its key is pending or
-- rejected, a pending fan-out has yet to reach it, or the space has a job.
-- Counter-example: a child row commits in one batch and its parent's count in the next.
-- Test: TestQueryReadersSeeWholeTransactions.
jit.off(true, true)

local modules = ...
local errors = modules.errors
local fan_out = modules.fan_out
local records = modules.records
local summaries = modules.summaries
local view_changes = modules.view_changes
local view_pages = modules.view_pages
local view_reader = modules.view_reader
local view_writer = modules.view_writer

local views = {}

---Links the registered spaces that are derived with their inputs. Each view starts inactive.
---@param lease Lease
---@param list Space[] with each derived space before its inputs
function views.register_views(lease, list)
    lease.derived_spaces = {}
    for _, space in ipairs(list) do
        local view = space.view
        if view then
            local input_ids = {}
            for i, index in ipairs(space.view_input_indexes) do
                input_ids[i] = lease.spaces[index].id
            end
            view_reader.bind_view(view, input_ids)
            for number, link in ipairs(view.links) do
                lease.spaces[space.view_input_indexes[number + 1]].link = link
                link.changed_rows = view_changes.new_set()
                link.changed_keys = view_changes.new_set()
            end
            view.changed_rows = view_changes.new_set()
            view.requested_keys = view_changes.new_set()
            view.evicted_keys = {}
            view.pending_count = 0
            table.insert(lease.derived_spaces, 1, space)
        end
    end
end

---An inactive view ignores the changes to its inputs, so all of its tuples must be derived again later.
---@param lease Lease
---@param space Space
---@param is_active boolean
function views.set_active(lease, space, is_active)
    local view = space.view
    local summary_space = space.summaries_id and box.space[space.summaries_id]
    for _, index in ipairs(space.view_input_indexes) do
        lease.spaces[index].active_view = is_active and view or nil
    end
    if not is_active then
        view.changed_rows = view_changes.new_set()
        view.requested_keys = view_changes.new_set()
        for _, link in ipairs(view.links) do
            link.changed_rows = view_changes.new_set()
            link.changed_keys = view_changes.new_set()
        end
        summaries.clear_totals(view, summary_space)
        records.delete_all(lease, records.PENDING_FAN_OUT, space.id)
    end
    view.summary_space = is_active and summary_space or nil
    view.pending_count = lease.state:count({lease.slot, records.PENDING_FAN_OUT, space.id})
    view.has_work = true
end

---@param space Space
---@param key string
---@param is_final boolean whether the inputs are current, so that a conflict in a unique index is a real one
function views.request_key(space, key, is_final)
    view_changes.add_key(space.view.requested_keys, key, is_final)
    space.view.has_work = true
end

---@param space Space
---@param request PageRequest
function views.request_page(space, request)
    space.view.page_request = request
    space.view.has_work = true
end

---@param space Space
function views.request_continuation(space)
    space.view.should_continue = true
    space.view.has_work = true
end

---@param view View
local function check_indexes(view)
    for _, index in ipairs(view.indexes) do
        local input = box.space[index.space_id]
        if not input or input.index[index.id] ~= index then
            errors.raise(errors.SPACE_CHANGED, 'index %s of space %d was altered', index.name, index.space_id)
        end
    end
end

---@param lease Lease
---@param space Space
local function apply_root_changes(lease, space)
    local view = space.view
    local changed = view.changed_rows
    if #changed.list == 0 then
        return
    end
    view.changed_rows = view_changes.new_set()
    for i = 1, #changed.list do
        local key = changed.list[i]
        local old_operands = changed.values[key]
        local root = old_operands and view.reader.find(view.root_id, key) or 0
        local has_same_joins = root ~= 0 and view_reader.read_root_operands(view, root) == old_operands
        local update = has_same_joins and view_reader.compute_root_update(view, root) or nil
        view_writer.update_tuple(lease, space, key, update)
    end
end

---@param lease Lease
---@param space Space
local function apply_requests(lease, space)
    local view = space.view
    local requested = view.requested_keys
    if #requested.list > 0 then
        view.requested_keys = view_changes.new_set()
    end
    for _, key in ipairs(requested.list) do
        local options = {should_compare = true, is_final = requested.values[key] and view.pending_count == 0}
        view_writer.derive_tuple(lease, space, key, options)
    end
    if view.should_continue then
        view.should_continue = false
        fan_out.continue_pending(lease, space)
    end
    if view.page_request then
        view_pages.run_page(lease, space, view.page_request)
        view.page_request = nil
    end
end

---@param lease Lease
---@param space Space
local function finish_view(lease, space)
    local view = space.view
    local links = view.links
    check_indexes(view)
    view.has_work = false
    view.derived_keys = {}
    fan_out.reset_budget(view)
    local changed_keys = {}
    for number = 1, #links do
        changed_keys[number] = view_changes.take_link_keys(view, links[number])
    end
    apply_root_changes(lease, space)
    for number = 1, #links do
        local keys = changed_keys[number]
        for i = 1, #keys do
            fan_out.apply_change(lease, space, links[number], keys[i])
        end
    end
    apply_requests(lease, space)
    view_writer.restore_evicted(lease, space)
    for number = 1, #links do
        links[number].totals = links[number].summary and {}
    end
    if view.pending_count > 0 then
        records.append_event(lease, records.PENDING_FAN_OUT, space.id, '')
    end
end

---Derives what the batch has changed, each space after its inputs.
---@param lease Lease
---@param prepare_space fun(lease: Lease, space: Space) must precede the batch's first write to a space
function views.finish_batch(lease, prepare_space)
    local spaces = lease.derived_spaces
    for i = 1, spaces and #spaces or 0 do
        if spaces[i].view.has_work then
            prepare_space(lease, spaces[i])
            finish_view(lease, spaces[i])
        end
    end
end

return views
