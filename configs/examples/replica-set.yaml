# One binlog reader for a whole replica set. On either member:
#
#   box.space.scores:select()
#   [1, 40]
#   [2, 15]
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool:
  # The daemon writes to the first member that is not read-only.
  host: ["127.0.0.1:3301", "127.0.0.1:3302"]
  user: repl
  password_env: TARANTOOL_PWD

mappings:
  - {database: game, table: scores, space: scores, columns: [player, points]}
