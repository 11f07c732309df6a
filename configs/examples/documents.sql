CREATE DATABASE forum CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE forum.members (
    id      INT UNSIGNED PRIMARY KEY,
    profile JSON
);
INSERT INTO forum.members VALUES
    (1, '{"ui": {"theme": "dark"}, "badges": ["founder", "editor"], "about": "a long text"}'),
    (2, '{"badges": []}');
