-- The person who made each token, and who is therefore named for what it does.
ALTER TABLE tokens ADD COLUMN maker_uid INTEGER;
ALTER TABLE tokens ADD COLUMN maker TEXT;
UPDATE tokens SET maker_uid = sliver_identity WHERE sliver_kind = 'uid';
UPDATE tokens SET maker = sliver_identity WHERE sliver_kind = 'name';

-- The person behind each entry. All three are NULL when the backend acted by itself.
ALTER TABLE audit ADD COLUMN actor_uid INTEGER;
ALTER TABLE audit ADD COLUMN actor TEXT;  -- their account's name at the time, or a sliver's
ALTER TABLE audit ADD COLUMN via TEXT;    -- 'command', 'sudo' or 'token'

-- A token that has gone is known by the entries about it.
CREATE TEMPORARY TABLE holders (id INTEGER PRIMARY KEY, kind TEXT, identity TEXT);
INSERT INTO holders SELECT id, sliver_kind, sliver_identity FROM tokens;
INSERT OR IGNORE INTO holders SELECT CAST(substr(link, 7) AS INTEGER), sliver_kind, sliver_identity FROM audit
    WHERE action IN ('logged in', 'token created', 'token revoked');
-- The login code that bought a session has no entry of its own.
INSERT OR IGNORE INTO holders SELECT token, sliver_kind, sliver_identity FROM audit WHERE action = 'logged in';

UPDATE audit SET via = 'command', actor_uid = caller_uid WHERE token IS NULL AND caller_uid IS NOT NULL;
UPDATE audit SET via = 'token',
    actor_uid = (SELECT identity FROM holders WHERE holders.id = token AND kind = 'uid'),
    actor = (SELECT identity FROM holders WHERE holders.id = token AND kind = 'name')
    WHERE token IS NOT NULL;
UPDATE audit SET actor = (SELECT name FROM accounts WHERE uid = actor_uid) WHERE actor_uid > 0;
UPDATE audit SET actor = 'root' WHERE actor_uid = 0;
DROP TABLE holders;

-- A user's first request does not wait for the name service, so its entry is given the name afterwards.
CREATE INDEX audit_unnamed ON audit (actor_uid) WHERE actor IS NULL AND actor_uid IS NOT NULL;

-- These were cookies, which browsers also send to other users' ports.
DELETE FROM tokens WHERE kind = 'session';
