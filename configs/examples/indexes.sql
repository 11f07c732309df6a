CREATE DATABASE club CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE club.people (
    id    INT UNSIGNED PRIMARY KEY,
    name  VARCHAR(40) NOT NULL,
    email VARCHAR(80) NOT NULL UNIQUE,
    city  VARCHAR(40),
    born  YEAR
);
INSERT INTO club.people VALUES
    (1, 'Éva', 'eva@example.com', 'Győr', 1990),
    (2, 'Omar', 'omar@example.com', NULL, 1985),
    (3, 'Pál', 'pal@example.com', 'Győr', 1979);
