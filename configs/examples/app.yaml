# Two tables in one space. The manual's snippets run against this file.
#
#   box.space.users:select()
#   [1, 'Éva', 'Győr', '2026-03-01 12:00:00']
#   [2, 'omar', 'Tunis', null]
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

mappings:
  # The root table, listed first, decides which tuples exist. So user 4's presence has no tuple.
  - {database: app, table: users, space: users, columns: [id, login, city], where: deleted_at IS NULL}
  - {database: app, table: presence, space: users, columns: [user_id, last_seen]}

spaces:
  users:
    indexes:
      login: {parts: [login]}
