-- The process outside the run's cgroup whose death ends all that is inside, as `pid` and `started` name the command's.
ALTER TABLE runs ADD COLUMN guard_pid INTEGER;
ALTER TABLE runs ADD COLUMN guard_started TEXT;
ALTER TABLE runs ADD COLUMN tolerance_ns INTEGER;  -- NULL for the default, which follows the round trip
