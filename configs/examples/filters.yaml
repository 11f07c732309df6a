# Only the products that are on sale, each with its offer if that is active.
#
#   box.space.on_sale:select()
#   [1, 'kettle', 10]
#   [2, 'teapot', null]
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

mappings:
  # The filter's columns need not be mapped. 'PROMOTED' matches, as it does in MySQL.
  - database: shop
    table: products
    space: on_sale
    columns: [id, title]
    where: status IN ('listed', 'promoted') AND stock > 0
  # On a joined table, a filter empties that table's fields and keeps the tuple.
  - database: shop
    table: offers
    space: on_sale
    columns: [product_id, percent]
    where: active
