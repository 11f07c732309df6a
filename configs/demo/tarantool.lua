-- replicatord requires only an account: it creates the spaces itself.

-- Under `make demo` the server is configured already, and has the account.
if type(box.cfg) == 'function' then
    box.cfg{listen = '0.0.0.0:3301', feedback_enabled = false}
end

if not box.schema.user.exists('replicatord') then
    local password = assert(os.getenv('DEMO_PASSWORD'), 'set DEMO_PASSWORD')
    box.schema.user.create('replicatord', {password = password})
    box.schema.user.grant('replicatord', 'read,write,execute,create,alter,drop', 'universe')
end
