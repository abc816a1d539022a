-- Until now a pipe's rate was its bandwidth.
ALTER TABLE pipes ADD COLUMN mean_rate_bps INTEGER;
UPDATE pipes SET mean_rate_bps = bandwidth_bps;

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
