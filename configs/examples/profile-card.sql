CREATE DATABASE social CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE social.cities (id INT UNSIGNED PRIMARY KEY, name VARCHAR(40) NOT NULL);
CREATE TABLE social.plans (id INT UNSIGNED PRIMARY KEY, name VARCHAR(40) NOT NULL);
CREATE TABLE social.users (
    id         INT UNSIGNED PRIMARY KEY,
    login      VARCHAR(40) NOT NULL,
    city_id    INT UNSIGNED,
    deleted_at DATETIME
);
CREATE TABLE social.photos (
    id         INT UNSIGNED PRIMARY KEY,
    user_id    INT UNSIGNED NOT NULL,
    url        VARCHAR(200) NOT NULL,
    created_at DATETIME NOT NULL,
    KEY (user_id)
);
CREATE TABLE social.subscriptions (
    id      INT UNSIGNED PRIMARY KEY,
    user_id INT UNSIGNED NOT NULL,
    plan_id INT UNSIGNED NOT NULL,
    ends_on DATE NOT NULL,
    KEY (user_id)
);
INSERT INTO social.cities VALUES (1, 'Győr'), (2, 'Tunis');
INSERT INTO social.plans VALUES (1, 'gold'), (2, 'travel');
INSERT INTO social.users VALUES (1, 'Éva', 1, NULL), (2, 'omar', NULL, NULL), (3, 'gone', 2, '2026-02-01 09:00:00');
INSERT INTO social.photos VALUES (1, 1, 'beach.jpg', '2026-03-01 12:00:00'), (2, 1, 'dog.jpg', '2026-03-05 08:00:00');
INSERT INTO social.subscriptions VALUES (1, 1, 1, '2099-01-01'), (2, 1, 2, '2020-01-01');
