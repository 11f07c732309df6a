-- Records which rows of a view's inputs the current batch changes. It compares each row as stored before
-- its first write and after its last, so it is the same for streamed and scanned rows, and for partial images.
jit.off(true, true)

local modules = ...
local summaries = modules.summaries
local view_reader = modules.view_reader

---@class KeySet
---@field list string[] in order of insertion
---@field values table<string, string|boolean>

local view_changes = {}

---@return KeySet
function view_changes.new_set()
    return {list = {}, values = {}}
end

---@param set KeySet
---@param key string
---@param value string|boolean
function view_changes.add_key(set, key, value)
    if set.values[key] == nil then
        set.values[key] = value
        set.list[#set.list + 1] = key
    end
end

local add_key = view_changes.add_key

---Adds the key that a stored row joins on to the link's changed keys, and adjusts its totals.
---@param view View
---@param link Link
---@param key string the row's primary key
---@param sign 1|-1
local function add_link_row(view, link, key, sign)
    local tuple = view.reader.find(link.space_id, key)
    local link_key = tuple ~= 0 and view_reader.read_key(view, tuple, link.key_fields)
    if not link_key then
        return
    end
    add_key(link.changed_keys, link_key, true)
    local totals = link.summary and summaries.load_totals(view, link, link_key)
    if totals then
        -- A read of vinyl invalidates the previous tuple.
        summaries.add_row(view, link, totals, view.is_memtx and tuple or view.reader.find(link.space_id, key), sign)
    end
end

---Must precede each write to key of an input whose view is active.
---@param input Space
---@param key string
function view_changes.record_write(input, key)
    local view = input.active_view
    local link = input.link
    local changed_rows = (link or view).changed_rows
    view.has_work = true
    if changed_rows.values[key] ~= nil then
        return
    end
    if link then
        add_key(changed_rows, key, true)
        add_link_row(view, link, key, -1)
        return
    end
    local root = view.root_assignments and view.reader.find(view.root_id, key) or 0
    add_key(changed_rows, key, root ~= 0 and view_reader.read_root_operands(view, root))
end

---Must follow the batch's last write to the link's input, and precede any read of its totals.
---@param view View
---@param link Link
---@return string[] the keys under which the link's rows have changed
function view_changes.take_link_keys(view, link)
    local rows = link.changed_rows.list
    if #rows == 0 then
        return rows
    end
    for i = 1, #rows do
        add_link_row(view, link, rows[i], 1)
    end
    local keys = link.changed_keys.list
    for i = 1, link.summary and #keys or 0 do
        summaries.store_totals(view, link, keys[i])
    end
    link.changed_rows = view_changes.new_set()
    link.changed_keys = view_changes.new_set()
    return keys
end

return view_changes
