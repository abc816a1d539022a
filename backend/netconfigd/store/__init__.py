"""The state directory: the SQLite database with its migrations, traces' files, and backups."""
