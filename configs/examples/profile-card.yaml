# A profile card from five tables, which the application reads with one lookup by key.
#
#   box.space.cards:select()
#   [1, 'Éva', 'Győr', 2, 'dog.jpg', [{'ends_on': '2099-01-01', 'plan': 'gold'}]]
#   [2, 'omar', null, 0, null, []]
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

spaces:
  cards:
    # Each row of the first table, users, gives one tuple, whose key is that table's primary key.
    # A change to any of the tables updates the cards that use it.
    query: |
      SELECT u.id, u.login, c.name AS city,
        -- A subquery summarizes the rows that belong to one user.
        (SELECT COUNT(*) FROM social.photos p WHERE p.user_id = u.id) AS photo_count,
        -- The order ends with the key, which breaks ties.
        (SELECT p.url FROM social.photos p WHERE p.user_id = u.id
          ORDER BY p.created_at DESC, p.id DESC LIMIT 1) AS newest_photo,
        -- A subscription leaves the array when it ends, with no write in MySQL.
        (SELECT COALESCE(JSON_ARRAYAGG(JSON_OBJECT('plan', n.name, 'ends_on', s.ends_on)), JSON_ARRAY())
          FROM social.subscriptions s JOIN social.plans n ON n.id = s.plan_id
          WHERE s.user_id = u.id AND s.ends_on >= CURDATE()) AS subscriptions
      FROM social.users u
      -- A join finds at most one row, so it compares a unique key of the joined table.
      LEFT JOIN social.cities c ON c.id = u.city_id
      WHERE u.deleted_at IS NULL
    indexes:
      # [*] gives the index a key for each element, so it finds the subscribers of a plan.
      plan: {parts: ["subscriptions[*].plan"]}
