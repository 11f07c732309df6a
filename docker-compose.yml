# The dating site of `make demo`, from the same files in configs/demo. The
# passwords are public, so the ports are open to this machine only.
#
#   docker compose up --build
#   docker compose exec mysql mysql -pdemo dating
#   docker compose exec tarantool tarantoolctl connect replicatord:demo@127.0.0.1:3301
#   docker compose exec replicatord replicatord status -c /etc/replicatord/replicatord.yaml
services:
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_ROOT_PASSWORD: demo
    ports: ["127.0.0.1:3306:3306"]
    volumes:
      - ./configs/demo/my.cnf:/etc/mysql/conf.d/replicatord.cnf:ro
      - ./configs/demo/schema.sql:/docker-entrypoint-initdb.d/1-schema.sql:ro
      - ./configs/demo/members.sql:/docker-entrypoint-initdb.d/2-members.sql:ro
      - ./configs/demo/cards.sql:/docker-entrypoint-initdb.d/3-cards.sql:ro
      - ./configs/demo/account.sql:/docker-entrypoint-initdb.d/4-account.sql:ro
    healthcheck:
      # By TCP, which stays closed until the scripts above have run.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 2s
      retries: 90

  tarantool:
    image: tarantool/tarantool:2.11
    entrypoint: [tarantool, /opt/tarantool/init.lua]
    working_dir: /var/lib/tarantool
    environment:
      DEMO_PASSWORD: demo
    ports: ["127.0.0.1:3301:3301"]
    volumes:
      - ./configs/demo/tarantool.lua:/opt/tarantool/init.lua:ro
    healthcheck:
      # The image's own check needs the entrypoint that is replaced above.
      disable: true

  replicatord:
    build: .
    restart: on-failure
    environment:
      DEMO_PASSWORD: demo
    ports: ["127.0.0.1:9180:9180"]
    volumes:
      - ./configs/demo/replicatord.yaml:/etc/replicatord/replicatord.yaml:ro
    depends_on:
      mysql: {condition: service_healthy}
      tarantool: {condition: service_started}
