# One space for the customers of several MySQL servers. Run one daemon for each, such as a second one with
# REPLICATORD_MYSQL_NAME=us REPLICATORD_MYSQL_HOST=10.0.0.2 REPLICATORD_TARANTOOL_BINLOG_POS_KEY=1.
#
#   box.space.customers:select('eu')
#   ['eu', 1, 'Ann']
#   ['eu', 2, 'Omar']
mysql: {host: 127.0.0.1, user: repl, password_env: MYSQL_PWD, name: eu}
tarantool: {host: "127.0.0.1:3301", user: repl, password_env: TARANTOOL_PWD}

spaces:
  customers:
    # $source is mysql.name, and starts the key.
    query: SELECT $source, id, name FROM crm.customers
