-- A sliver's kind may now be 'name': a cgroup or an interface, by the name that the policy gives it.
ALTER TABLE slivers ADD COLUMN suspended_ms INTEGER;
ALTER TABLE slivers ADD COLUMN suspended_for TEXT;
ALTER TABLE slivers ADD COLUMN account TEXT;  -- JSON, as last seen, so that a start needs no name service

-- A link's scope may now be a run's id.
ALTER TABLE links ADD COLUMN profiles TEXT NOT NULL DEFAULT '[]';  -- JSON: their fingerprints
ALTER TABLE links ADD COLUMN retired TEXT NOT NULL DEFAULT '{}';   -- JSON: counters of pipes that it no longer has

-- A row comes before its cgroup and goes after it, so that no crash leaves one behind.
CREATE TABLE runs (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    sliver_id INTEGER NOT NULL REFERENCES slivers,
    number    INTEGER NOT NULL,  -- the engine's name for it
    cgroup    TEXT    NOT NULL,
    cgroup_id INTEGER,
    pid       INTEGER NOT NULL,
    started   TEXT    NOT NULL,  -- the boot's id and the process's start, which tell it from a later one with its pid
    command   TEXT    NOT NULL,  -- JSON
    UNIQUE (sliver_id, number)
);

CREATE TABLE changes (
    link_id  INTEGER NOT NULL REFERENCES links ON DELETE CASCADE,
    ordinal  INTEGER NOT NULL,
    time_ms  INTEGER NOT NULL,
    action   TEXT    NOT NULL,
    settings TEXT    NOT NULL,
    profiles TEXT    NOT NULL,
    UNIQUE (link_id, ordinal)
);

-- The final reports of links that have ended.
CREATE TABLE reports (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    sliver_kind     TEXT    NOT NULL,
    sliver_identity TEXT    NOT NULL,
    bytes           INTEGER NOT NULL,
    run             INTEGER,
    type            TEXT    NOT NULL,
    selector        TEXT    NOT NULL,
    ended           INTEGER NOT NULL,  -- in seconds, as in the document
    ending          TEXT    NOT NULL,
    fidelity        TEXT    NOT NULL,
    document        TEXT    NOT NULL   -- JSON
);
CREATE INDEX reports_by_sliver ON reports (sliver_kind, sliver_identity, id, bytes);

ALTER TABLE gaps ADD COLUMN sliver_id INTEGER;  -- NULL for the whole node
ALTER TABLE gaps ADD COLUMN cause TEXT NOT NULL DEFAULT 'engine';
CREATE INDEX gaps_by_sliver ON gaps (sliver_id, id);

-- An entry's place among its sliver's, so that a busy sliver pushes out only its own.
ALTER TABLE audit ADD COLUMN ordinal INTEGER NOT NULL DEFAULT 0;
CREATE INDEX audit_by_sliver ON audit (sliver_kind, sliver_identity, ordinal);

-- The time of day at which the node booted. It moves when the clock is stepped.
CREATE TABLE boot (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    id       TEXT    NOT NULL,
    time_ms  INTEGER NOT NULL
);
