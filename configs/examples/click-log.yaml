# The clicks of the last 24 hours. MySQL keeps the whole log, and Tarantool only its newest rows.
# These are the clicks of user 7, newest first; the one from three days ago is absent.
#
#   box.space.recent_clicks.index.user:select(7, {iterator = 'REQ'})
#   [4, 7, '/pay', '…']
#   [2, 7, '/cart', '…']
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

spaces:
  recent_clicks:
    # A tuple is deleted within two seconds of turning 24 hours old, by MySQL's clock.
    # With an index on created_at in MySQL, the snapshot does not read the older rows.
    query: |
      SELECT id, user_id, url, created_at
      FROM web.clicks
      WHERE created_at > NOW() - INTERVAL 24 HOUR
    indexes:
      user: {parts: [user_id, created_at]}
