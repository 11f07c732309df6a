-- Runs a fixed piece of code with the privileges of admin. Tarantool permits that to all Lua code, so the
-- caller must pass no function, and no name of a space or a function, that a client has chosen freely.
local ADMIN_ID = 1

local elevation = {}

---@param fn function
---@return any ... the results of fn
function elevation.run_as_admin(fn, ...)
    return box.session.su(ADMIN_ID, fn, ...)
end

return elevation
