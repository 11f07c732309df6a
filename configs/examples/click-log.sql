CREATE DATABASE web CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE web.clicks (
    id         BIGINT UNSIGNED PRIMARY KEY,
    user_id    INT UNSIGNED NOT NULL,
    url        VARCHAR(200) NOT NULL,
    created_at DATETIME NOT NULL,
    KEY (created_at)
);
INSERT INTO web.clicks VALUES
    (1, 7, '/home', NOW() - INTERVAL 3 DAY),
    (2, 7, '/cart', NOW() - INTERVAL 2 HOUR),
    (3, 8, '/home', NOW() - INTERVAL 1 HOUR),
    (4, 7, '/pay', NOW() - INTERVAL 5 MINUTE);
