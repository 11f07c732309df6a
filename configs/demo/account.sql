-- The daemon's account under docker-compose. It only reads.
CREATE USER 'replicatord'@'%' IDENTIFIED BY 'demo';
GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'replicatord'@'%';
