-- What the engine's parser says of a pipe's options, so that the backend never has to look inside their text.
ALTER TABLE pipes ADD COLUMN seed TEXT;        -- in decimal, since a seed may not fit a signed integer
ALTER TABLE pipes ADD COLUMN trace_seed TEXT;  -- likewise
ALTER TABLE pipes ADD COLUMN trace TEXT;       -- the name of its trace's table
ALTER TABLE pipes ADD COLUMN spills INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pipes ADD COLUMN table_names TEXT NOT NULL DEFAULT '';  -- separated by spaces

-- A recording lasts while a pipe or a profile of its sliver names it, or a topology's part of the kind 'recording'.
ALTER TABLE profiles ADD COLUMN recordings TEXT NOT NULL DEFAULT '[]';  -- JSON: their hashes

-- No engine runs yet, so the rest reads the earlier rows itself. Their options are words with one space between them.
CREATE TEMP TABLE stated AS
    SELECT number, name, substr(rest, 1, instr(rest, ' ') - 1) AS value FROM (
        SELECT number, name, substr(padded, instr(padded, ' ' || name || ' ') + length(name) + 2) AS rest
        FROM (SELECT number, ' ' || options || ' ' AS padded FROM pipes)
        JOIN (SELECT 'seed' AS name UNION ALL SELECT 'trace-seed' UNION ALL SELECT 'trace')
        WHERE instr(padded, ' ' || name || ' ')
    );
CREATE INDEX temp.stated_by_pipe ON stated (number);

UPDATE pipes SET
    seed = (SELECT value FROM stated WHERE stated.number = pipes.number AND name = 'seed'),
    trace_seed = (SELECT value FROM stated WHERE stated.number = pipes.number AND name = 'trace-seed'),
    trace = (SELECT value FROM stated WHERE stated.number = pipes.number AND name = 'trace'),
    spills = instr(' ' || options || ' ', ' spill ') > 0,
    table_names = (
        SELECT coalesce(group_concat(name, ' '), '') FROM links JOIN tables USING (sliver_id)
        WHERE links.id = link_id AND instr(options, name)
    );

-- The recordings that each table describes. Only those that its sliver has uploaded can be played.
CREATE TEMP TABLE described AS
    SELECT sliver_id, name, sha256 FROM tables JOIN recordings USING (sliver_id)
    WHERE tables.bytes < 65536 AND instr(content, sha256);
CREATE INDEX temp.described_by_table ON described (sliver_id, name);

-- Such a pipe's `trace_memory_bytes` include its recording, so its `recording_bytes` stay 0.
UPDATE pipes SET recording = (
    SELECT sha256 FROM links JOIN described USING (sliver_id) WHERE links.id = link_id AND name = pipes.trace
) WHERE recording IS NULL AND trace IS NOT NULL;

UPDATE profiles SET recordings = (
    SELECT json_group_array(DISTINCT sha256) FROM described
    WHERE described.sliver_id = profiles.sliver_id AND instr(profiles.tables, described.name)
);

INSERT OR IGNORE INTO topology_parts
    SELECT topology_id, sliver_id, 'recording', sha256, '' FROM topology_parts JOIN described USING (sliver_id, name)
    WHERE kind = 'table';

DROP TABLE stated;
DROP TABLE described;
