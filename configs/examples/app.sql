CREATE DATABASE app CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE app.users (
    id         INT UNSIGNED PRIMARY KEY,
    login      VARCHAR(40) NOT NULL,
    city       VARCHAR(40),
    settings   JSON,
    deleted_at DATETIME
);
CREATE TABLE app.presence (
    user_id   INT UNSIGNED PRIMARY KEY,
    last_seen DATETIME NOT NULL
);
INSERT INTO app.users VALUES
    (1, 'Éva', 'Győr', '{"lang": "hu"}', NULL),
    (2, 'omar', 'Tunis', '{}', NULL),
    (3, 'gone', 'Oslo', NULL, '2026-02-01 09:00:00');
INSERT INTO app.presence VALUES (1, '2026-03-01 12:00:00'), (4, '2026-03-02 08:30:00');
