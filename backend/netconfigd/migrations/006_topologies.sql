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

-- Of a living topology: its plan, the latest change of each kind to each edge or node, and the tables that these cite.
CREATE TABLE topology_parts (
    topology_id INTEGER NOT NULL REFERENCES topologies ON DELETE CASCADE,
    sliver_id   INTEGER NOT NULL,
    kind        TEXT    NOT NULL,  -- 'plan', 'change' or 'table'
    name        TEXT    NOT NULL,
    content     TEXT    NOT NULL,  -- JSON; empty for a table
    UNIQUE (topology_id, kind, name)
);
CREATE INDEX topology_tables ON topology_parts (sliver_id, name) WHERE kind = 'table';
