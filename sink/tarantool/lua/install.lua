-- Loads the other modules. entry_points is nil if a client evaluates this file, and
-- otherwise lists the functions that the stored applier lets a client call.
local name, module_names, sources, entry_points = ...

if type(box.cfg) ~= 'table' or box.info.status ~= 'running' and box.info.status ~= 'orphan' then
    error('Tarantool is still starting', 0)
end

local modules = {
    name = name,
    module_names = module_names,
    sources = sources,
    entry_points = entry_points,
    process_id = require('uuid').str(),
}
for _, module_name in ipairs(module_names) do
    local chunk = assert(loadstring(sources[module_name], '@replicatord/' .. module_name .. '.lua'))
    modules[module_name] = chunk(modules, module_name)
end
package.loaded[name] = modules.api
return modules
