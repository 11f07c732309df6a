-- Tells whether the daemon is live, and whether it can write to this instance.
local clock = require('clock')

local modules = ...
local escape_text = modules.printable.escape_text

-- A daemon that has sent no heartbeat for this many seconds is down.
local HEARTBEAT_TIMEOUT = 10

local daemon_status = {HEARTBEAT_TIMEOUT = HEARTBEAT_TIMEOUT}

---A session outlives its connection until its requests return, and the wait for a bucket's move takes seconds.
---@param lease Lease?
---@return boolean
function daemon_status.is_connected(lease)
    return lease ~= nil and box.session.exists(lease.session) and box.session.fd(lease.session) >= 0
end

---@return string? why the daemon's transactions cannot commit on this instance
function daemon_status.find_write_error()
    if box.info.ro then
        return 'is read-only; make it writable, or list its leader in tarantool.host'
    end
    local state = box.space.ReplicationState
    if not (state and state.is_sync) then
        return nil
    end
    local synchro = box.info.synchro
    if synchro and synchro.queue.owner and synchro.queue.owner ~= box.info.id then
        return 'does not own the synchronous transaction queue; run box.ctl.promote() on the leader'
    end
    local member_count = 1
    for _, replica in pairs(box.info.replication) do
        if replica.downstream and replica.downstream.status == 'follow' then
            member_count = member_count + 1
        end
    end
    local quorum = synchro and synchro.quorum or box.cfg.replication_synchro_quorum
    if member_count < quorum then
        return ('has no quorum: it reaches %d of the %d instances that a commit needs; restore its replicas')
            :format(member_count, quorum)
    end
end

---@param slot integer
---@param record box.tuple? the `daemon` record
---@return table? report the daemon's last one
---@return boolean? is_live
---@return number? lag the reported one if the report is recent, and otherwise the age of the data
---@return boolean? is_recent
function daemon_status.get_report(slot, record)
    local lease_by_slot = package.loaded['replicatord.leases']
    local lease = lease_by_slot and lease_by_slot[slot]
    local report = lease and not box.info.ro and lease.report or record and record[5]
    if not report then
        return nil
    end
    local now = clock.realtime()
    -- The instance that the daemon writes to sees a disconnect before the timeout.
    local is_disconnected = not daemon_status.is_connected(lease) and report.instance == box.info.uuid
    local is_live = report.state ~= 'stopped' and not is_disconnected and now - report.seen_at < HEARTBEAT_TIMEOUT
    if report.lag and is_live and now - report.seen_at < 2 then
        return report, is_live, report.lag, true
    end
    return report, is_live, report.fresh_at and math.floor((now - report.fresh_at) * 1000) / 1000, false
end

---Adds the daemon's last report to status.
---@param status table
---@param state box.space
---@param slot integer
function daemon_status.add_daemon_status(status, state, slot)
    local report, is_live, lag, is_recent = daemon_status.get_report(slot, state:get({slot, 'daemon', 0, ''}))
    if not report then
        return
    end
    status.live = is_live
    status.state = (status.live or report.state == 'stopped') and report.state or 'down'
    status.daemon = escape_text(report.daemon)
    status.mappings = report.mappings
    status.error = escape_text(report.error)
    status.error_since = report.error_since
    status.reload_error = status.live and escape_text(report.reload_error) or nil
    status.lag = lag
    if is_recent then
        status.lag_bytes = report.lag_bytes
        status.rates = report.rates
    end
end

return daemon_status
