-- The schema of the first release. Times are milliseconds since the Unix epoch.

CREATE TABLE slivers (
    id            INTEGER PRIMARY KEY,
    kind          TEXT NOT NULL,  -- 'uid', or 'name' for a cgroup or an interface that the policy names
    identity      TEXT NOT NULL,
    suspended_ms  INTEGER,
    suspended_for TEXT,
    account       TEXT,           -- JSON: its name and groups, as last seen
    UNIQUE (kind, identity)
);

CREATE TABLE links (
    id               INTEGER PRIMARY KEY,
    sliver_id        INTEGER NOT NULL REFERENCES slivers,
    scope            TEXT    NOT NULL DEFAULT '',  -- a run's id, or '' for the whole sliver
    type             TEXT    NOT NULL,
    selector         TEXT    NOT NULL,             -- normalised
    created_ms       INTEGER NOT NULL,
    expires_ms       INTEGER NOT NULL,
    counted_since_ms INTEGER NOT NULL,
    last_earlier_gap INTEGER NOT NULL,             -- gaps with a higher id count against the link
    profiles         TEXT    NOT NULL DEFAULT '[]',
    retired          TEXT    NOT NULL DEFAULT '{}',
    UNIQUE (sliver_id, scope, type, selector)
);
CREATE INDEX links_by_expiry ON links (expires_ms);

CREATE TABLE pipes (
    number             INTEGER PRIMARY KEY,
    link_id            INTEGER NOT NULL REFERENCES links ON DELETE CASCADE,
    direction          TEXT    NOT NULL,
    options            TEXT    NOT NULL,  -- canonical text
    bandwidth_bps      INTEGER,
    delay_ns           INTEGER NOT NULL,
    profile_name       TEXT,
    profile_origin     TEXT,
    counters           TEXT,              -- the last checkpoint, as the engine's JSON
    mean_rate_bps      INTEGER,
    trace_memory_bytes INTEGER NOT NULL DEFAULT 0,
    UNIQUE (link_id, direction)
);
CREATE INDEX pipes_with_traces ON pipes (trace_memory_bytes) WHERE trace_memory_bytes > 0;

CREATE TABLE changes (
    link_id  INTEGER NOT NULL REFERENCES links ON DELETE CASCADE,
    ordinal  INTEGER NOT NULL,
    time_ms  INTEGER NOT NULL,
    action   TEXT    NOT NULL,
    settings TEXT    NOT NULL,
    profiles TEXT    NOT NULL,
    rates    TEXT    NOT NULL DEFAULT '{}',
    UNIQUE (link_id, ordinal)
);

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

-- Distributions and delay profiles. A row never changes, and lasts while a pipe or a profile of its sliver names it.
CREATE TABLE tables (
    sliver_id INTEGER NOT NULL REFERENCES slivers,
    name      TEXT    NOT NULL,  -- 'table:HASH' in the engine's canonical form, or 'file:HASH' as a profile cited it
    bytes     INTEGER NOT NULL,
    content   TEXT    NOT NULL,
    UNIQUE (sliver_id, name)
);

CREATE TABLE profiles (
    sliver_id  INTEGER NOT NULL REFERENCES slivers,
    name       TEXT    NOT NULL,
    definition TEXT    NOT NULL,  -- JSON: the keys of a profile file
    tables     TEXT    NOT NULL,  -- JSON: the names that it cites, to those in `tables`
    summary    TEXT    NOT NULL,  -- JSON: its figures, so that a listing reads no tables
    UNIQUE (sliver_id, name)
);

-- The entries of recorded traces, each in the file traces/SHA256 of the state directory.
-- A row lasts while one of its sliver's tables names the hash, and until `kept_until_ms` in any case.
CREATE TABLE recordings (
    sliver_id     INTEGER NOT NULL REFERENCES slivers,
    sha256        TEXT    NOT NULL,
    bytes         INTEGER NOT NULL,
    is_whole      INTEGER NOT NULL,  -- 0 while it is being uploaded
    kept_until_ms INTEGER NOT NULL,
    UNIQUE (sliver_id, sha256)
);
CREATE INDEX recordings_by_time ON recordings (kept_until_ms) WHERE kept_until_ms > 0;

-- A row outlives its topology, as its final report, but loses its plan.
CREATE TABLE topologies (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    sliver_id   INTEGER NOT NULL REFERENCES slivers,
    name        TEXT    NOT NULL,
    keeper      TEXT    NOT NULL,  -- where the user's process that holds its namespaces listens
    seed        INTEGER NOT NULL,
    plan_sha256 TEXT    NOT NULL,
    outline     TEXT    NOT NULL,  -- JSON: its counts and machines
    bytes       INTEGER NOT NULL,  -- what it takes in the engine
    changes     INTEGER NOT NULL,  -- how many were made
    created_ms  INTEGER NOT NULL,
    expires_ms  INTEGER NOT NULL,
    seen_ms     INTEGER NOT NULL,  -- when it was last known to be emulated
    survey      TEXT    NOT NULL,  -- JSON: the engine's counters by then
    gaps        TEXT    NOT NULL,  -- JSON
    ended_ms    INTEGER,
    ending      TEXT
);
CREATE UNIQUE INDEX living_topologies ON topologies (sliver_id, name) WHERE ended_ms IS NULL;
CREATE INDEX topologies_by_sliver ON topologies (sliver_id);

-- A living topology's plan, the latest change of each kind to each edge or node, and the tables that these cite.
CREATE TABLE topology_parts (
    topology_id INTEGER NOT NULL REFERENCES topologies ON DELETE CASCADE,
    sliver_id   INTEGER NOT NULL,
    kind        TEXT    NOT NULL,  -- 'plan', 'change' or 'table'
    name        TEXT    NOT NULL,
    content     TEXT    NOT NULL,  -- JSON; empty for a table
    UNIQUE (topology_id, kind, name)
);
CREATE INDEX topology_tables ON topology_parts (sliver_id, name) WHERE kind = 'table';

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
    expires_ms      INTEGER NOT NULL,
    ordinal         INTEGER NOT NULL DEFAULT 0,  -- its place among its sliver's, so that a busy one pushes out only its own
    token           INTEGER
);
CREATE INDEX audit_by_sliver ON audit (sliver_kind, sliver_identity, ordinal);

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

-- The engine that last held the links, and when it was last seen.
CREATE TABLE engine (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    instance TEXT    NOT NULL,
    seen_ms  INTEGER NOT NULL
);

-- Times without emulation.
CREATE TABLE gaps (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    start_ms  INTEGER NOT NULL,
    end_ms    INTEGER NOT NULL,
    sliver_id INTEGER,  -- NULL for every sliver
    cause     TEXT    NOT NULL DEFAULT 'engine'
);
CREATE INDEX gaps_by_sliver ON gaps (sliver_id, id);

-- The time of day at which the node booted. It moves when the clock is stepped.
CREATE TABLE boot (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    id       TEXT    NOT NULL,
    time_ms  INTEGER NOT NULL
);
