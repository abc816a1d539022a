ALTER TABLE pipes ADD COLUMN trace_memory_bytes INTEGER NOT NULL DEFAULT 0;
CREATE INDEX pipes_with_traces ON pipes (trace_memory_bytes) WHERE trace_memory_bytes > 0;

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
