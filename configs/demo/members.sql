-- Ten thousand members, with ids from 1. Every third one has a subscription.
SET NAMES utf8mb4;
USE dating;

CREATE TABLE digits (n INT PRIMARY KEY);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
INSERT INTO users (id, login, first_name, gender, birthday, status)
SELECT id, CONCAT('member', id), ELT(1 + id % 6, 'Noor', 'Éva', 'Tomás', 'Mei', 'Ivan', 'Amara'),
       ELT(1 + id % 6, 'other', 'woman', 'man', 'woman', 'man', 'woman'), '1975-01-01' + INTERVAL id DAY, 'active'
FROM (SELECT 1 + a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS id FROM digits a, digits b, digits c, digits d) ids;
DROP TABLE digits;

INSERT INTO profiles (user_id, headline, height_cm, interests)
SELECT id, ELT(1 + id % 3, 'Coffee first', 'New in town', 'Ask about my dog'), 160 + id % 35, 1 + id % 63 FROM users;

INSERT INTO locations (user_id, city, latitude, longitude)
SELECT id, ELT(1 + id % 3, 'Lisboa', 'Porto', 'Évora'),
       ELT(1 + id % 3, 38.72, 41.15, 38.57), ELT(1 + id % 3, -9.14, -8.61, -7.91) FROM users;

INSERT INTO preferences (user_id, seeks, age_from, age_to) SELECT id, 1 + id % 7, 25 + id % 10, 45 + id % 15 FROM users;
INSERT INTO presence (user_id, online) SELECT id, id % 5 = 0 FROM users;
INSERT INTO counters (user_id, likes_received, rating) SELECT id, id % 200, id % 50 / 10 FROM users;
INSERT INTO subscriptions (user_id, plan, paid_until) SELECT id, 'plus', CURRENT_DATE + INTERVAL 1 MONTH FROM users WHERE id % 3 = 0;
