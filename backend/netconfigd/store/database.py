"""Opens the database, and brings its schema up to date."""

import sqlite3
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from netconfigd.errors import StartupError
from netconfigd.store import orphans

# The schema's version in the first release.
FIRST_VERSION = 6

_START_AFRESH = (
    "The file is left as it is. Restore a backup with 'netconfigd --restore FILE', "
    "or move it away to start with no links"
)
# SQLite's file header.
_HEADER_BYTES = 100
_JOURNAL_MODE, _USER_VERSION = slice(18, 20), slice(60, 64)
_WITHOUT_LOG = b"\x01\x01"


def read_migrations() -> dict[int, str]:
    """Return the SQL scripts in order, each by the version of the schema that it leads to."""
    files = (resources.files("netconfigd.store") / "migrations").iterdir()
    scripts = sorted((file for file in files if file.name.endswith(".sql")), key=lambda file: file.name)
    return dict(enumerate((script.read_text(encoding="utf-8") for script in scripts), start=FIRST_VERSION))


def database_files(path: Path) -> list[Path]:
    """Return a database's files. The log is first, since one that is left behind would spoil the next database."""
    return [path.with_name(path.name + suffix) for suffix in ("-wal", "-shm", "")]


def is_backup(path: Path) -> bool:
    """Say whether a file is a backup, which has tables but, unlike a database that has been in use, no log."""
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        header = file.read(_HEADER_BYTES)
    return header[_JOURNAL_MODE] == _WITHOUT_LOG and any(header[_USER_VERSION])


def open_database(path: Path, migrations: Mapping[int, str]) -> sqlite3.Connection:
    is_new = not path.exists()
    if is_new:
        orphans.set_aside(path.parent, database_files(path), "belongs to a database that has gone")
    # SQLite would take it for a new one, and delete its log.
    if not is_new and path.stat().st_size == 0:
        raise StartupError(f"the database {path} is damaged: it is empty. {_START_AFRESH}")
    try:
        # One thread uses the connection at a time, but not the one that opens it.
        connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=1)
        try:
            _prepare(connection, path, migrations)
        except BaseException:
            connection.close()
            if is_new:
                path.unlink(missing_ok=True)
            raise
    except sqlite3.OperationalError as error:
        raise StartupError(f"cannot use the database {path}: {error}. Check its permissions and free space") from error
    except sqlite3.DatabaseError as error:
        raise StartupError(f"the database {path} is damaged: {error}. {_START_AFRESH}") from error
    return connection


def _prepare(connection: sqlite3.Connection, path: Path, migrations: Mapping[int, str]) -> None:
    # Everything is checked before anything is written, so that a refused file stays as it was.
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > max(migrations):
        raise StartupError(
            f"the database {path} has schema version {version}, from a newer netconfigd; this one knows up to "
            f"{max(migrations)}. Install the newer release again, or move the file away to start with no links"
        )
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise StartupError(f"the database {path} is damaged: {' '.join(verdict.split())}. {_START_AFRESH}")
    if version < FIRST_VERSION and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StartupError(f"the database {path} is not netconfigd's. {_START_AFRESH}")

    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    for number, script in migrations.items():
        if number > version:
            connection.executescript(f"BEGIN IMMEDIATE;\n{script}\nPRAGMA user_version = {number};\nCOMMIT;")
    # In KiB. The kernel caches the file too, and gives that memory back when it is needed.
    connection.execute("PRAGMA cache_size = -512")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.row_factory = sqlite3.Row
