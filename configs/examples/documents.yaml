# Two values out of a document, and a set of ids for existence checks.
#
#   box.space.members:select()
#   [1, 'dark', 'founder']
#   [2, 'light', null]
#
#   box.space.member_ids:select()
#   [1]
#   [2]
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

mappings:
  - database: forum
    table: members
    space: members
    columns:
      - id
      - {name: profile, path: $.ui.theme, as: theme, type: string, on_null: light}
      # Between braces, YAML needs quotes around a path with brackets.
      - {name: profile, path: "$.badges[0]", as: first_badge}
  - {database: forum, table: members, space: member_ids, columns: [id]}
