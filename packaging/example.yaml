# Copy this to /etc/replicatord/NAME.yaml, or let `replicatord init` write one. Then:
#
#   replicatord check -c /etc/replicatord/NAME.yaml
#   systemctl enable --now replicatord@NAME
#
# Each account takes one of `password`, `password_file` and `password_env`. Under
# systemd, files must be readable by the group replicatord, and variables come
# from /etc/replicatord/NAME.env.

# GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO replicatord;
mysql:
  host: 127.0.0.1
  port: 3306
  user: replicatord
  password_file: /etc/replicatord/mysql.password

# box.schema.user.grant('replicatord', 'read,write,execute,create,alter,drop', 'universe')
tarantool:
  host: "127.0.0.1:3301"
  user: replicatord
  password_file: /etc/replicatord/tarantool.password

# /metrics and /health. Each instance needs a port of its own.
http:
  listen: "127.0.0.1:9180"

mappings:
  # The root table, listed first, decides which tuples exist.
  - database: app
    table: users
    space: users
    columns: [id, login, city]
  # Joined tables add fields, by their own key.
  - database: app
    table: presence
    space: users
    columns: [user_id, last_seen]
