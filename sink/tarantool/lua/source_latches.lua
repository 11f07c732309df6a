-- The latches of the daemons that have a mysql.name, and so may share spaces. Other loaded versions use them too.
local fiber = require('fiber')

local latches = package.loaded['replicatord.source_latches'] or {schema = fiber.channel(1), commit = fiber.channel(1)}
package.loaded['replicatord.source_latches'] = latches

-- commit_latch serializes their transactions on an engine where those can overlap, since they read common records.
local source_latches = {commit_latch = latches.commit}

---Runs fn, which reads or alters the schema. DDL yields, so another daemon would see a space that is half prepared.
---@param may_share boolean whether the daemon has a mysql.name; if not, fn runs at once
---@param fn function
---@return any the result of fn
function source_latches.run_exclusively(may_share, fn, ...)
    if not may_share then
        return fn(...)
    end
    latches.schema:put(true)
    local ok, result = pcall(fn, ...)
    latches.schema:get()
    if not ok then
        error(result, 0)
    end
    return result
end

return source_latches
