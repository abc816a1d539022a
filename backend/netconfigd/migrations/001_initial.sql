-- Times are milliseconds since the Unix epoch.

-- A row outlives the sliver's links, so that its id stays the same.
CREATE TABLE slivers (
    id       INTEGER PRIMARY KEY,
    kind     TEXT NOT NULL,  -- what its packets are known by: 'uid'
    identity TEXT NOT NULL,
    UNIQUE (kind, identity)
);

CREATE TABLE links (
    id               INTEGER PRIMARY KEY,
    sliver_id        INTEGER NOT NULL REFERENCES slivers,
    scope            TEXT    NOT NULL DEFAULT '',  -- the part of the sliver that it holds for; '' is all of it
    type             TEXT    NOT NULL,
    selector         TEXT    NOT NULL,             -- normalised
    created_ms       INTEGER NOT NULL,
    expires_ms       INTEGER NOT NULL,
    counted_since_ms INTEGER NOT NULL,
    last_earlier_gap INTEGER NOT NULL,             -- gaps with a higher id count against the link
    UNIQUE (sliver_id, scope, type, selector)
);
CREATE INDEX links_by_expiry ON links (expires_ms);

CREATE TABLE pipes (
    number         INTEGER PRIMARY KEY,
    link_id        INTEGER NOT NULL REFERENCES links ON DELETE CASCADE,
    direction      TEXT    NOT NULL,
    options        TEXT    NOT NULL,  -- canonical text
    bandwidth_bps  INTEGER,
    delay_ns       INTEGER NOT NULL,
    profile_name   TEXT,
    profile_origin TEXT,
    counters       TEXT,              -- the last checkpoint, as the engine's JSON
    UNIQUE (link_id, direction)
);

-- The engine that last held the links, and when it was last known to be alive.
CREATE TABLE engine (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    instance TEXT    NOT NULL,
    seen_ms  INTEGER NOT NULL
);

-- Times in which the node had no engine.
CREATE TABLE gaps (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    start_ms INTEGER NOT NULL,
    end_ms   INTEGER NOT NULL
);

CREATE TABLE audit (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    time_ms         INTEGER NOT NULL,
    caller_uid      INTEGER,  -- NULL when the backend acted by itself
    caller_pid      INTEGER,
    sliver_kind     TEXT    NOT NULL,
    sliver_identity TEXT    NOT NULL,
    action          TEXT    NOT NULL,
    link            TEXT    NOT NULL,
    settings        TEXT    NOT NULL,
    expires_ms      INTEGER NOT NULL
);
