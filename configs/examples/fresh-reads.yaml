# Reading your own write needs no setting. fresh-reads.lua has the application's part.
#
#   box.space.wallets:select()
#   [1, 100]
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

mappings:
  - {database: bank, table: wallets, space: wallets, columns: [id, coins]}
