-- Run this once in Tarantool. The application then commits in MySQL, asks MySQL
-- for its binlog's end, and calls wallet_after(id, file, position).
box.schema.func.create('wallet_after', {body = [[
    function(id, file, position)
        if not box.func['replicatord.wait']:call{{file = file, position = position}, 2} then
            error('the cache is behind; read from MySQL', 0)
        end
        local is_readable, reason = box.func['replicatord.is_readable']:call{'wallets', {max_lag = 5}}
        if not is_readable then
            error(reason .. '; read from MySQL', 0)
        end
        return box.space.wallets:get(id)
    end
]]})

box.schema.user.create('teller', {password = 'secret'})
box.schema.user.grant('teller', 'execute', 'function', 'wallet_after')
box.schema.user.grant('teller', 'read', 'space', 'wallets')
