-- Starts a testbed Tarantool. Its settings come from tarantool.go, as JSON.
local settings = require('json').decode(os.getenv('TESTBED_SETTINGS'))

local options = {
    feedback_enabled = false,
    memtx_dir = 'data',
    vinyl_dir = 'data',
    wal_dir = 'data',
    wal_mode = settings.no_wal and 'none' or 'write',
    memtx_memory = settings.memory,
    checkpoint_interval = 0,
    replication = settings.leader,
    read_only = settings.leader ~= nil,
    -- A replica must start while its leader is down.
    replication_connect_quorum = 0,
    replication_connect_timeout = settings.joined and 0.1 or 30,
}
local started, cause = pcall(box.cfg, options)
if not started then
    -- A build that cannot send feedback rejects the option.
    assert(tostring(cause):find("'feedback_enabled': unexpected option"), cause)
    options.feedback_enabled = nil
    box.cfg(options)
end

if not box.cfg.read_only and not box.schema.user.exists(settings.user) then
    box.schema.user.passwd('admin', settings.password)
    box.schema.user.create(settings.user, {password = settings.password})
    box.schema.user.grant(settings.user, 'read,write,execute,create,alter,drop', 'universe')
end

assert(loadstring(settings.init, 'init'))()

-- Listen last, so that a successful connection implies that initialization is complete.
os.remove(settings.console)
require('console').listen('unix/:' .. settings.console)
box.cfg{listen = settings.listen}
