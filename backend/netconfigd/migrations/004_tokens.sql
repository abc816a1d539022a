-- What lets the dashboard act for someone. The secret itself is never stored.
CREATE TABLE tokens (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    sha256          TEXT    NOT NULL UNIQUE,
    kind            TEXT    NOT NULL,  -- 'code', which buys one 'session'; or 'api'
    sliver_kind     TEXT    NOT NULL,
    sliver_identity TEXT    NOT NULL,
    administrator   INTEGER NOT NULL,
    read_only       INTEGER NOT NULL,
    name            TEXT    NOT NULL,
    created_ms      INTEGER NOT NULL,
    expires_ms      INTEGER NOT NULL
);
CREATE INDEX tokens_by_sliver ON tokens (sliver_kind, sliver_identity);
CREATE INDEX tokens_by_expiry ON tokens (expires_ms);

ALTER TABLE audit ADD COLUMN token INTEGER;  -- the id of the one that the request came with

ALTER TABLE changes ADD COLUMN rates TEXT NOT NULL DEFAULT '{}';  -- JSON: each pipe's mean rate, for charts
