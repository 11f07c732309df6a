-- A dating site: seven tables, 120 columns, all keyed by the user's id.
CREATE DATABASE dating CHARACTER SET utf8mb4;

CREATE TABLE dating.users (
  id              INT UNSIGNED NOT NULL PRIMARY KEY,
  login           VARCHAR(32) NOT NULL DEFAULT '',
  email           VARCHAR(120) NOT NULL DEFAULT '',
  phone           VARCHAR(20),
  password_hash   BINARY(32),
  first_name      VARCHAR(40) NOT NULL DEFAULT '',
  last_name       VARCHAR(40) NOT NULL DEFAULT '',
  gender          ENUM('woman', 'man', 'other') NOT NULL DEFAULT 'other',
  birthday        DATE NOT NULL DEFAULT '1990-01-01',
  language        CHAR(2) NOT NULL DEFAULT 'en',
  status          ENUM('new', 'active', 'paused', 'banned') NOT NULL DEFAULT 'new',
  email_confirmed BOOL NOT NULL DEFAULT 0,
  phone_confirmed BOOL NOT NULL DEFAULT 0,
  referrer_id     INT UNSIGNED,
  signup_source   VARCHAR(32) NOT NULL DEFAULT 'web',
  signup_ip       VARBINARY(16),
  created_at      DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
  deleted_at      DATETIME
);

CREATE TABLE dating.profiles (
  user_id    INT UNSIGNED NOT NULL PRIMARY KEY,
  headline   VARCHAR(120) NOT NULL DEFAULT '',
  about      TEXT,
  height_cm  SMALLINT UNSIGNED,
  weight_kg  SMALLINT UNSIGNED,
  build      ENUM('slim', 'average', 'athletic', 'large'),
  eyes       ENUM('brown', 'blue', 'green', 'grey'),
  hair       ENUM('dark', 'fair', 'red', 'grey', 'none'),
  smokes     BOOL,
  drinks     BOOL,
  children   TINYINT UNSIGNED,
  education  VARCHAR(60),
  occupation VARCHAR(60),
  religion   VARCHAR(30),
  interests  SET('books', 'cinema', 'cooking', 'music', 'sport', 'travel') NOT NULL DEFAULT '',
  photo_id   BIGINT UNSIGNED,
  updated_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP
);

CREATE TABLE dating.locations (
  user_id        INT UNSIGNED NOT NULL PRIMARY KEY,
  country        CHAR(2) NOT NULL DEFAULT 'PT',
  region         VARCHAR(60) NOT NULL DEFAULT '',
  city           VARCHAR(60) NOT NULL DEFAULT '',
  district       VARCHAR(60),
  postcode       VARCHAR(12),
  latitude       DOUBLE NOT NULL DEFAULT 0,
  longitude      DOUBLE NOT NULL DEFAULT 0,
  accuracy_m     FLOAT,
  time_zone      VARCHAR(40) NOT NULL DEFAULT 'UTC',
  found_by       ENUM('user', 'gps', 'address') NOT NULL DEFAULT 'user',
  home_country   CHAR(2),
  home_city      VARCHAR(60),
  travel_city    VARCHAR(60),
  travel_until   DATE,
  would_relocate BOOL NOT NULL DEFAULT 0,
  updated_at     DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP
);

CREATE TABLE dating.preferences (
  user_id        INT UNSIGNED NOT NULL PRIMARY KEY,
  seeks          SET('woman', 'man', 'other') NOT NULL DEFAULT 'woman,man,other',
  age_from       TINYINT UNSIGNED NOT NULL DEFAULT 18,
  age_to         TINYINT UNSIGNED NOT NULL DEFAULT 99,
  distance_km    SMALLINT UNSIGNED NOT NULL DEFAULT 50,
  height_from    SMALLINT UNSIGNED,
  height_to      SMALLINT UNSIGNED,
  goal           ENUM('friends', 'dates', 'marriage') NOT NULL DEFAULT 'dates',
  with_photo     BOOL NOT NULL DEFAULT 1,
  verified_only  BOOL NOT NULL DEFAULT 0,
  accept_smokers BOOL NOT NULL DEFAULT 1,
  mail_matches   BOOL NOT NULL DEFAULT 1,
  mail_messages  BOOL NOT NULL DEFAULT 1,
  push_messages  BOOL NOT NULL DEFAULT 1,
  quiet_from     TIME,
  quiet_until    TIME,
  settings       JSON
);

CREATE TABLE dating.presence (
  user_id      INT UNSIGNED NOT NULL PRIMARY KEY,
  online       BOOL NOT NULL DEFAULT 0,
  last_seen    DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
  last_login   DATETIME,
  last_logout  DATETIME,
  last_ip      VARBINARY(16),
  last_page    VARCHAR(120),
  platform     ENUM('web', 'android', 'ios') NOT NULL DEFAULT 'web',
  device       VARCHAR(60),
  os_version   VARCHAR(20),
  app_version  VARCHAR(20),
  user_agent   VARCHAR(200),
  push_token   VARCHAR(160),
  invisible    BOOL NOT NULL DEFAULT 0,
  visits       INT UNSIGNED NOT NULL DEFAULT 0,
  streak_days  SMALLINT UNSIGNED NOT NULL DEFAULT 0,
  minutes_here INT UNSIGNED NOT NULL DEFAULT 0
);

CREATE TABLE dating.counters (
  user_id           INT UNSIGNED NOT NULL PRIMARY KEY,
  likes_received    INT UNSIGNED NOT NULL DEFAULT 0,
  likes_sent        INT UNSIGNED NOT NULL DEFAULT 0,
  passes_received   INT UNSIGNED NOT NULL DEFAULT 0,
  passes_sent       INT UNSIGNED NOT NULL DEFAULT 0,
  matches           INT UNSIGNED NOT NULL DEFAULT 0,
  views_received    INT UNSIGNED NOT NULL DEFAULT 0,
  views_made        INT UNSIGNED NOT NULL DEFAULT 0,
  messages_received INT UNSIGNED NOT NULL DEFAULT 0,
  messages_sent     INT UNSIGNED NOT NULL DEFAULT 0,
  messages_unread   INT UNSIGNED NOT NULL DEFAULT 0,
  gifts_received    INT UNSIGNED NOT NULL DEFAULT 0,
  gifts_sent        INT UNSIGNED NOT NULL DEFAULT 0,
  photos            SMALLINT UNSIGNED NOT NULL DEFAULT 0,
  complaints        SMALLINT UNSIGNED NOT NULL DEFAULT 0,
  reply_rate        FLOAT NOT NULL DEFAULT 0,
  rating            DOUBLE NOT NULL DEFAULT 0
);

CREATE TABLE dating.subscriptions (
  user_id      INT UNSIGNED NOT NULL PRIMARY KEY,
  plan         ENUM('free', 'plus', 'gold') NOT NULL DEFAULT 'free',
  paid_until   DATE,
  started_on   DATE,
  cancelled_on DATE,
  renews       BOOL NOT NULL DEFAULT 0,
  trial_used   BOOL NOT NULL DEFAULT 0,
  price        DECIMAL(8, 2) NOT NULL DEFAULT 0,
  currency     CHAR(3) NOT NULL DEFAULT 'EUR',
  balance      DECIMAL(12, 2) NOT NULL DEFAULT 0,
  total_paid   DECIMAL(12, 2) NOT NULL DEFAULT 0,
  provider     VARCHAR(20),
  provider_ref VARCHAR(64),
  promo_code   VARCHAR(20),
  boosts_left  SMALLINT UNSIGNED NOT NULL DEFAULT 0,
  failed_bills TINYINT UNSIGNED NOT NULL DEFAULT 0,
  updated_at   DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP
);
