CREATE DATABASE shard_1;
CREATE DATABASE shard_2;
CREATE TABLE shard_1.carts (id INT UNSIGNED PRIMARY KEY, items INT NOT NULL);
CREATE TABLE shard_2.carts LIKE shard_1.carts;
INSERT INTO shard_1.carts VALUES (1, 3);
INSERT INTO shard_2.carts VALUES (1, 5);

CREATE DATABASE stats;
CREATE TABLE stats.clicks (id BIGINT UNSIGNED PRIMARY KEY, page VARCHAR(80) NOT NULL);
CREATE TABLE stats.clicks_monday LIKE stats.clicks;
INSERT INTO stats.clicks_monday VALUES (1, '/home');
INSERT INTO stats.clicks VALUES (2, '/cart');
