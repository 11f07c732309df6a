# Feed entries, found by values that MySQL does not store: the hash of a long URL, and a lower-cased email.
#
#   box.space.entries.index.url_hash:select(require('digest').sha256_hex('https://example.com/summer'))
#   [2, '…', 'omar@example.com', 'Summer']
#
#   box.space.entries.index.author:select('eva@example.com')
#   [1, '…', 'eva@example.com', 'Spring']
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

spaces:
  entries:
    # A field can be any deterministic expression on one row. Its alias is the field's name.
    query: |
      SELECT id, SHA2(url, 256) AS url_hash, LOWER(author_email) AS author, title
      FROM news.entries
    indexes:
      url_hash: {parts: [url_hash]}
      author: {parts: [author]}
