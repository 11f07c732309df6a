-- Load this into each shard.
CREATE DATABASE crm;
CREATE TABLE crm.customers (id INT UNSIGNED PRIMARY KEY, name VARCHAR(40) NOT NULL);
INSERT INTO crm.customers VALUES (1, 'Ann'), (2, 'Omar');
