-- The tables that only the profile card reads: a lookup, and two with several rows for a member.
SET NAMES utf8mb4;
USE dating;

CREATE TABLE countries (
  code CHAR(2) NOT NULL PRIMARY KEY,
  name VARCHAR(60) NOT NULL
);
INSERT INTO countries VALUES ('PT', 'Portugal'), ('ES', 'España');

CREATE TABLE photos (
  id         BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  user_id    INT UNSIGNED NOT NULL,
  url        VARCHAR(200) NOT NULL,
  created_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
  KEY (user_id)
);
INSERT INTO photos (user_id, url, created_at) SELECT id, CONCAT('portrait', id, '.jpg'), NOW() - INTERVAL 1 DAY FROM users WHERE id % 4 > 0;

CREATE TABLE boosts (
  id      BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  user_id INT UNSIGNED NOT NULL,
  kind    VARCHAR(20) NOT NULL,
  ends_at DATETIME NOT NULL,
  KEY (user_id)
);
INSERT INTO boosts (user_id, kind, ends_at) SELECT id, 'spotlight', NOW() + INTERVAL 1 WEEK FROM users WHERE id % 10 = 1;
