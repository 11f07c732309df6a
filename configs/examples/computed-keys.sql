CREATE DATABASE news CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE news.entries (
    id           INT UNSIGNED PRIMARY KEY,
    url          VARCHAR(2000) NOT NULL,
    author_email VARCHAR(120) NOT NULL,
    title        VARCHAR(200) NOT NULL
);
INSERT INTO news.entries VALUES
    (1, 'https://example.com/spring', 'Eva@Example.com', 'Spring'),
    (2, 'https://example.com/summer', 'omar@example.com', 'Summer');
