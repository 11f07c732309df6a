# The hosts are the services of docker-compose.yml. `make demo` keeps the
# spaces and substitutes the addresses of its own servers.
mysql: {host: mysql, port: 3306, user: replicatord, password_env: DEMO_PASSWORD}
tarantool: {host: "tarantool:3301", user: replicatord, password_env: DEMO_PASSWORD}
http: {listen: "0.0.0.0:9180"}

mappings:
  # The root table determines which tuples exist.
  - {database: dating, table: users, space: users, columns: [id, login, first_name, gender, birthday, status]}
  # The joined tables add fields, matched by primary key: 21 fields in all.
  - {database: dating, table: profiles, space: users, columns: [user_id, headline, height_cm, interests]}
  - {database: dating, table: locations, space: users, columns: [user_id, city, latitude, longitude]}
  - {database: dating, table: preferences, space: users, columns: [user_id, seeks, age_from, age_to]}
  - {database: dating, table: presence, space: users, columns: [user_id, online, last_seen]}
  - {database: dating, table: counters, space: users, columns: [user_id, likes_received, rating]}
  - {database: dating, table: subscriptions, space: users, columns: [user_id, plan, paid_until]}

spaces:
  users:
    indexes:
      login: {parts: [login]}

  # The profile card is defined by a query instead of mappings.
  cards:
    query: |
      SELECT u.id, u.first_name, l.city, c.name AS country,
        (SELECT COUNT(*) FROM dating.photos p WHERE p.user_id = u.id) AS photo_count,
        (SELECT p.url FROM dating.photos p WHERE p.user_id = u.id ORDER BY p.created_at DESC, p.id DESC LIMIT 1) AS newest_photo,
        (SELECT JSON_ARRAYAGG(b.kind) FROM dating.boosts b WHERE b.user_id = u.id AND b.ends_at > NOW()) AS active_boosts
      FROM dating.users u
      LEFT JOIN dating.locations l ON l.user_id = u.id
      LEFT JOIN dating.countries c ON c.code = l.country
      WHERE u.deleted_at IS NULL
