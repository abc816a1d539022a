-- Whose account each uid's data is, so that a later account with that uid inherits none of it.
CREATE TABLE accounts (
    uid              INTEGER PRIMARY KEY,
    name             TEXT,     -- NULL if it has had none
    missing_since_ms INTEGER   -- NULL while the name service knows it
);
INSERT INTO accounts SELECT identity, json_extract(account, '$.name'), NULL FROM slivers
    WHERE kind = 'uid' AND identity != '0' AND account IS NOT NULL;

-- Pipes that play one recording share its memory. `trace_memory_bytes` is what each takes besides.
ALTER TABLE pipes ADD COLUMN recording TEXT;
ALTER TABLE pipes ADD COLUMN recording_bytes INTEGER NOT NULL DEFAULT 0;
CREATE INDEX pipes_with_recordings ON pipes (recording, recording_bytes) WHERE recording IS NOT NULL;

-- A graph was charged 64 KiB for each of its settings, and takes about 2 KiB.
UPDATE pipes SET trace_memory_bytes = trace_memory_bytes / 32 WHERE trace_memory_bytes > 0 AND NOT EXISTS (
    SELECT 1 FROM links JOIN tables USING (sliver_id)
    WHERE links.id = link_id AND instr(options, tables.name) AND content GLOB '{"format":"netconfig-trace"*'
);

CREATE INDEX recordings_by_hash ON recordings (sha256);
