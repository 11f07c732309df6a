# Shards, and a log that is rotated.
#
#   box.space.carts:select()
#   ['shard_1', 1, 3]
#   ['shard_2', 1, 5]
#
#   box.space.clicks:select()
#   [1, '/home']
#   [2, '/cart']
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

mappings:
  # Each shard counts from 1, so the database's name joins the key.
  - database: shard_*
    table: carts
    space: carts
    columns: [{name: $database, as: shard, key: true}, id, items]
  # These ids never repeat. With no table name in the tuple, a rotation causes no scan.
  - {database: stats, table: clicks*, space: clicks, columns: [id, page]}
