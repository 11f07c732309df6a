# Secondary indexes that compare text as the columns do.
#
#   box.space.people.index.name:select('éVA')
#   [1, 'Éva', 'eva@example.com', 'Győr', 1990]
#
#   box.space.people.index.email:select('omar@example.com')
#   [2, 'Omar', 'omar@example.com', null, 1985]
#
#   box.space.people.index.city_born:select('gyor')
#   [3, 'Pál', 'pal@example.com', 'Győr', 1979]
#   [1, 'Éva', 'eva@example.com', 'Győr', 1990]
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

mappings:
  - {database: club, table: people, space: people, columns: [id, name, email, city, born]}

spaces:
  people:
    indexes:
      name: {parts: [name]}
      email: {parts: [email], unique: true, type: hash, collation: binary}
      city_born: {parts: [city, born]}
