CREATE DATABASE store CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE store.orders (
    id       INT UNSIGNED PRIMARY KEY,
    document JSON NOT NULL
);
INSERT INTO store.orders VALUES
    (1, '{"status": "paid", "note": "a long text", "items": [{"sku": "kettle", "price": 30}, {"sku": "tray", "price": 50}]}'),
    (2, '{"status": "new", "items": [{"sku": "tray", "price": 50}]}');
