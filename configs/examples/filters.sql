CREATE DATABASE shop CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE shop.products (
    id     INT UNSIGNED PRIMARY KEY,
    title  VARCHAR(80) NOT NULL,
    status VARCHAR(16) NOT NULL,
    stock  INT
);
CREATE TABLE shop.offers (
    product_id INT UNSIGNED PRIMARY KEY,
    percent    TINYINT UNSIGNED NOT NULL,
    active     BOOLEAN NOT NULL
);
INSERT INTO shop.products VALUES (1, 'kettle', 'listed', 4), (2, 'teapot', 'PROMOTED', 9), (3, 'tray', 'listed', 0);
INSERT INTO shop.offers VALUES (1, 10, TRUE), (2, 25, FALSE), (3, 50, TRUE);
