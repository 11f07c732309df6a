-- Installs the functions of api.lua: as a global, and as stored functions,
-- which survive a restart and reach the replicas.
local log = require('log')
local modules = ...
local api = modules.api
local records = modules.records
local stored_applier = modules.stored_applier

-- The arguments are the stored format, the version's name, the code of the API, that name again, and the function.
local BODY_TEMPLATE = [[function(...) -- format %d
local api = package.loaded[%q] or (function()
%s
end)()
package.loaded[%q] = api
return api.%s(...)
end]]

---@return string code that loads the modules up to api, and returns api
local function bundle_api()
    local lines = {'local modules = {}'}
    for _, name in ipairs(modules.module_names) do
        table.insert(lines, ('modules.%s = (function(...)\n%s\nend)(modules)'):format(name, modules.sources[name]))
        if name == 'api' then
            break
        end
    end
    table.insert(lines, 'return modules.api')
    return table.concat(lines, '\n')
end

local api_source = bundle_api()
local body_by_name = {}
for name in pairs(api) do
    body_by_name['replicatord.' .. name] =
        BODY_TEMPLATE:format(records.FORMAT, modules.name, api_source, modules.name, name)
end

local functions = {}

---@param name string
---@return integer the stored format that the stored function was written for; 0 if it does not exist
local function get_function_format(name)
    local stored = box.func[name]
    return stored and tonumber((stored.body or ''):match('^function%(%.%.%.%) %-%- format (%d+)') or 1) or 0
end

---@param name string
local function store_function(name)
    if box.func[name] then
        stored_applier.drop_function(name)
    end
    box.schema.func.create(name, {body = body_by_name[name]})
    -- It returns no tuple, key or error text that the caller cannot read.
    box.schema.role.grant('public', 'execute', 'function', name)
end

-- Set after a failure, so that heartbeats do not repeat it.
local has_failed = false

---@param max_format integer only functions for this format or an older one are replaced
local function store_functions(max_format)
    for name, body in pairs(body_by_name) do
        if get_function_format(name) <= max_format and (box.func[name] or {}).body ~= body then
            local ok, cause = pcall(stored_applier.alter_functions, store_function, name)
            if not ok then
                has_failed = true
                log.warn('%s will not survive a restart: %s', name, tostring(cause))
            end
        end
    end
end

---Sets the global replicatord, unless a newer version has.
function functions.set_global()
    local metatable = getmetatable(rawget(_G, 'replicatord'))
    if type(metatable) ~= 'table' or (metatable.format or 1) <= records.FORMAT then
        rawset(_G, 'replicatord', api)
    end
end

---Replaces the functions of any version that is not newer.
function functions.install_api()
    has_failed = false
    functions.set_global()
    store_functions(records.FORMAT)
end

---Replaces the functions of an older format. A format 1 binary installs its own before it rejects a newer format.
---Those of the same format stay, or daemons of two versions would replace each other's at every heartbeat.
function functions.restore_api()
    functions.set_global()
    if not has_failed then
        store_functions(records.FORMAT - 1)
    end
end

return functions
