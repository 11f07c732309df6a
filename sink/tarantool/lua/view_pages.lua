-- Pages through a derived space or its root input: to derive all tuples again, and to compare them for verify.
jit.off(true, true)

local clock = require('clock')
local msgpack = require('msgpack')
local modules = ...
local bucket_tracker = modules.bucket_tracker
local ddl = modules.ddl
local raw = modules.raw
local records = modules.records
local repairs = modules.repairs
local shared_spaces = modules.shared_spaces
local source_range = modules.source_range
local summaries = modules.summaries
local view_reader = modules.view_reader
local view_writer = modules.view_writer

local stored_state = modules.stored_state

-- A page has groups of GROUP_SIZE keys, until PAGE_SECONDS have passed.
local GROUP_SIZE = 32
local PAGE_SECONDS = 0.001
local COMPARE = {should_compare = true}

---@class PageRequest sink.PageRequest
---@field phase 'count'|'delete'|'copy'
---@field is_repair boolean?

local view_pages = {}

---@param view View
---@param index box.index
---@param cursor string
---@return string[] the primary keys that follow cursor; in a shared space, those of view.source_value
local function list_keys(view, index, cursor)
    local reader = view.reader
    local first_key = view.source_value and source_range.encode_prefix(view.source_value) or '\x90'
    local index_key = cursor == '' and first_key or cursor
    local iterator_type = cursor == '' and box.index.GE or box.index.GT
    local iterator = reader.open_range(index.space_id, index.id, iterator_type, index_key)
    local keys = {}
    for i = 1, GROUP_SIZE do
        local tuple = reader.read_next(iterator)
        local key = tuple ~= 0 and reader.get_index_key(tuple, index)
        if not key or not source_range.contains_key(view.source_value, key) then
            break
        end
        keys[i] = key
    end
    reader.close_range(iterator, index_key)
    return keys
end

---Calls handle_key for the keys of one page.
---@param view View
---@param space_id integer
---@param cursor string '' for the start
---@param handle_key fun(key: string)
---@return string cursor '' after the last page
---@return integer key_count
local function read_page(view, space_id, cursor, handle_key)
    local index = ddl.get_ordered_index(box.space[space_id])
    local deadline = clock.monotonic() + PAGE_SECONDS
    local key_count = 0
    repeat
        local keys = list_keys(view, index, cursor)
        for i = 1, #keys do
            handle_key(keys[i])
        end
        key_count = key_count + #keys
        cursor = keys[GROUP_SIZE] or ''
    until cursor == '' or clock.monotonic() >= deadline
    return cursor, key_count
end

---Runs the next page of a pass, and reports it in an event. The daemon has several pages in flight,
---so the cursor of request counts only for the first.
---@param lease Lease
---@param space Space
---@param request PageRequest
function view_pages.run_page(lease, space, request)
    local view = space.view
    view.source_value = space.source_value
    if view.pass ~= request.pass then
        view.pass = request.pass
        view.cursor = request.cursor or ''
        if request.phase == 'copy' and view.cursor == '' then
            summaries.clear_totals(view, view.summary_space)
        end
    elseif view.cursor == '' then
        return
    end
    local page = {pass = request.pass, orphan_count = 0, root_count = box.space[view.root_id]:len()}
    local space_id = request.phase == 'copy' and view.root_id or space.id
    local function write_key(write, key)
        if request.is_repair then
            repairs.repair_key(lease, space, key, write, lease, space, key, COMPARE)
        else
            write(lease, space, key, COMPARE)
        end
    end
    view.cursor, page.key_count = read_page(view, space_id, view.cursor, function(key)
        if request.phase == 'copy' then
            write_key(view_writer.derive_tuple, key)
        elseif request.phase == 'count' then
            local is_orphan = not view_reader.compute_tuple(view, key)
                and not bucket_tracker.find_foreign_bucket(space, key)
            page.orphan_count = page.orphan_count + (is_orphan and 1 or 0)
        elseif view.reader.find(view.root_id, key) == 0 then
            write_key(view_writer.delete_tuple, key)
        end
    end)
    page.cursor = view.cursor
    records.append_event(lease, 'view_page', space.id, msgpack.encode(page))
end

---@param slot integer
---@param space_id integer
---@return boolean whether the daemon has yet to derive some of the space's tuples
local function has_pending_work(slot, space_id)
    local state = records.get_space()
    local record = state:get({slot, 'space', space_id, ''})
    local has_work = record ~= nil and record[5].busy
    for _, kind in ipairs({stored_state.PENDING_FAN_OUT, stored_state.PENDING_KEY, stored_state.APPLIER_REQUEST}) do
        has_work = has_work or #state:select({slot, kind, space_id}, {limit = 1}) > 0
    end
    return has_work
end

---Compares one page of a derived space with its inputs.
---@param slot integer
---@param request table sink.ViewComparison
---@return table sink.ViewDifferences
function view_pages.compare_page(slot, request)
    local view = request.view
    view_reader.bind_view(view, request.input_ids)
    local source = shared_spaces.find_source(slot, box.space[request.space_id])
    view.source_value = source and source.value
    local reader = raw.get_reader(request.space_id)
    local differences = {}
    local paged_id = request.finds_extra and request.space_id or view.root_id
    local cursor, key_count = read_page(view, paged_id, request.cursor or '', function(key)
        if request.finds_extra and reader.find(view.root_id, key) ~= 0 then
            return
        end
        local expected, cause = view_reader.compute_tuple(view, key)
        local tuple = reader.find(request.space_id, key)
        local stored = tuple ~= 0 and reader.get_bytes(tuple) or nil
        if stored ~= expected or cause then
            expected = not cause and expected or nil
            table.insert(differences, {key = key, stored = stored, expected = expected, cause = cause})
        end
    end)
    local is_busy = has_pending_work(slot, request.space_id)
    return {cursor = cursor, key_count = key_count, differences = differences, is_busy = is_busy}
end

return view_pages
