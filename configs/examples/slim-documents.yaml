# A slim copy of a JSON document: its status, and the sku of each element of its array of items.
#
#   box.space.orders:select()
#   [1, {'skus': ['kettle', 'tray'], 'status': 'paid'}]
#   [2, {'skus': ['tray'], 'status': 'new'}]
#
#   box.space.orders.index.sku:select('kettle')
#   [1, {'skus': ['kettle', 'tray'], 'status': 'paid'}]
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

spaces:
  orders:
    # JSON is stored as maps and arrays, so the application does not parse it.
    # The path with [*] returns an array that has the member of each element.
    query: |
      SELECT id, JSON_OBJECT(
          'status', JSON_EXTRACT(document, '$.status'),
          'skus', JSON_EXTRACT(document, '$.items[*].sku')
        ) AS summary
      FROM store.orders
    indexes:
      # This index has a key for each sku, so it finds the orders that contain one.
      sku: {parts: ["summary.skus[*]"]}
