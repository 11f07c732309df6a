-- Renews the lease, stores the daemon's report, and returns the status and the resync requests.
local clock = require('clock')
local modules = ...
local api = modules.api
local daemon_status = modules.daemon_status
local audit = modules.audit
local errors = modules.errors
local functions = modules.functions
local leases = modules.leases
local ordering = modules.ordering
local records = modules.records
local synchro = modules.synchro

local heartbeat = {}

---@param lease Lease
---@param report table
local function store_report(lease, report)
    local record = lease.state:get({lease.slot, 'daemon', 0, ''})
    local previous = record and record[5] or {}
    local now = clock.realtime()
    report.seen_at = now
    report.instance = box.info.uuid
    report.fresh_at = report.lag and now - report.lag or previous.fresh_at
    report.error_since = report.error and (previous.error and previous.error_since or now)
    -- The copy in memory is set first, because the report may be about a failure to write.
    lease.report = report
    lease.renewed = report.state == 'stopped' and -math.huge or clock.monotonic()
    lease.state:replace({lease.slot, 'daemon', 0, '', report})
end

---@param lease Lease
---@param report table
---@return boolean whether the registered spaces should be as the last batch left them
local function is_streaming(lease, report)
    return report.state == 'streaming' and not lease.is_rolled_back
end

---@param lease Lease
---@param report table
---@return table sink.HeartbeatReply without the status
local function run_heartbeat(lease, report)
    local reply = {ordered_spaces = {}}
    for _, space in pairs(is_streaming(lease, report) and lease.spaces or {}) do
        audit.check_space(lease, space)
        audit.record_space(lease, space)
        if ordering.is_required(box.space[space.id]) then
            table.insert(reply.ordered_spaces, space.id)
        end
    end
    store_report(lease, report)
    reply.requests = lease.state:select({lease.slot, 'request'})
    for _, request in ipairs(lease.state:select({lease.slot, records.APPLIER_REQUEST})) do
        table.insert(reply.requests, request)
    end
    return reply
end

---@param slot integer
---@param epoch string
---@param report table
---@return table sink.HeartbeatReply
function heartbeat.renew_lease(slot, epoch, report)
    local lease = leases.get_lease(slot, epoch)
    if is_streaming(lease, report) then
        audit.check_identities(lease)
        if not (lease.is_sync and lease.state.is_sync) and synchro.is_required(lease.log) then
            errors.raise(errors.SPACE_CHANGED, 'the instance now uses synchronous replication')
        end
    end
    local ok, reply = pcall(leases.run_fenced, lease, nil, run_heartbeat, report)
    if not ok and errors.get_code(reply) ~= errors.POSITION_MODIFIED then
        error(reply, 0)
    elseif not ok then
        -- The daemon halts, but keeps the lease and reports the cause.
        leases.run_transaction(lease, store_report, report)
        reply = {is_position_modified = true}
    end
    functions.restore_api()
    reply.status = api.status(slot)
    return reply
end

---Raises NOT_WRITABLE if a transaction cannot commit. The daemon calls it while one is waiting.
function heartbeat.check_writable()
    local cause = daemon_status.find_write_error()
    if cause then
        errors.raise(errors.NOT_WRITABLE, '%s', cause)
    end
end

return heartbeat
