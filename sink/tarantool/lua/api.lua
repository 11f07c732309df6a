-- The global replicatord, for consoles and applications. Its functions only read, so they work with no daemon and
-- on replicas. Each is also a stored function, whose body holds this module and those that are loaded before it.
local modules = ...

local api = setmetatable({
    get = modules.get_api.get_tuple,
    is_readable = modules.readable_api.is_readable,
    status = modules.sources_api.get_status,
    wait = modules.sources_api.wait_for_point,
}, {format = modules.stored_state.FORMAT})

-- After a restart, the first call of a stored function restores the global.
if not rawget(_G, 'replicatord') then
    rawset(_G, 'replicatord', api)
end

return api
