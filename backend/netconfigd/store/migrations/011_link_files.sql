-- JSON: the path and the SHA-256 of each file of the user's that the link has been set from.
ALTER TABLE links ADD COLUMN files TEXT NOT NULL DEFAULT '[]';
