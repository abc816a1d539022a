"""Writes a backup: a copy of the database, with a table that holds the traces and root's saved ruleset."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from netconfig.shared.errors import UnavailableError
from netconfig.shared.links.ipfw_program import ask_offline
from netconfig.shared.records import Backup
from netconfigd.errors import RequestError
from netconfigd.store.directories import DATABASE, SAVED_RULESET, TRACES, sync
from netconfigd.store.orphans import moment_name

BACKUPS_KEPT = 3
# Where a restore puts the recordings that root's ruleset plays, which may have been anywhere.
RULESET_RECORDINGS = "engine/recordings"

_PART_BYTES = 4 * 1024 * 1024
# A file's name is its path in the state directory.
_FILES_TABLE = "CREATE TABLE backup_files (name TEXT NOT NULL, part INTEGER NOT NULL, content BLOB NOT NULL)"


def back_up(state_dir: Path, now_ms: int, most_kept_bytes: int, *, dry_run: bool) -> Backup:
    """Add one to `backups/`. The earlier ones there take `most_kept_bytes` at most."""
    directory = state_dir / "backups"
    path = directory / f"netconfig-{moment_name(now_ms)}.db"
    if dry_run:
        return Backup(path=str(path), bytes=_expected_bytes(state_dir), dry_run=True, notes=[])
    notes = write_backup(state_dir, path)
    earlier_bytes = 0
    for age, old in enumerate(sorted(set(directory.glob("netconfig-*.db")) - {path}, reverse=True), start=1):
        earlier_bytes += old.stat().st_size
        if age >= BACKUPS_KEPT or earlier_bytes > most_kept_bytes:
            old.unlink()
    return Backup(path=str(path), bytes=path.stat().st_size, dry_run=False, notes=notes)


def write_backup(state_dir: Path, path: Path) -> list[str]:
    """Write it wholly or not at all, on connections of its own, and return notes on what it lacks."""
    unfinished = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        for left in path.parent.glob(".netconfig*.db.partial"):
            left.unlink()
        if shutil.disk_usage(path.parent).free < (needed := _expected_bytes(state_dir)):
            raise OSError(f"it needs up to {needed} bytes")
        with closing(sqlite3.connect(f"{(state_dir / DATABASE).as_uri()}?mode=rw", uri=True)) as source:
            source.execute("VACUUM INTO ?", (str(unfinished),))
        with closing(sqlite3.connect(unfinished)) as copy:
            notes = _add_files(copy, state_dir)
        sync(unfinished)
        unfinished.rename(path)
        sync(path.parent)
    except (OSError, sqlite3.Error) as error:
        if unfinished.exists():
            unfinished.unlink()
        remedy = "make room, or stop netconfigd and give 'netconfigd --backup' a file on another disk"
        raise RequestError("storage_failed", f"cannot write a backup in {path.parent} ({error}): {remedy}") from None
    return notes


def ruleset_recordings(ruleset: str) -> dict[str, Path | None]:
    """Return the file of each recording that a saved ruleset plays, by its hash. No engine need be running."""
    try:
        with ask_offline() as ask:
            reply = ask(op="ruleset_recordings", text=ruleset)
    except UnavailableError as error:
        raise OSError(str(error)) from None
    # A ruleset that cannot be read plays nothing, and the engine says why when it is restored.
    hashes, directories = (reply["recordings"], list(map(Path, reply["directories"]))) if reply["ok"] else ([], [])
    return {name: next((each / name for each in directories if (each / name).is_file()), None) for name in hashes}


def _expected_bytes(state_dir: Path) -> int:
    files = (state_dir / DATABASE, *state_dir.glob(f"{DATABASE}-wal"), *state_dir.glob(f"{TRACES}/*"))
    return sum(path.stat().st_size for path in files)


def _add_files(copy: sqlite3.Connection, state_dir: Path) -> list[str]:
    copy.execute("PRAGMA journal_mode = OFF")
    copy.execute(_FILES_TABLE)
    lost = 0
    for name, path in list(_files(copy, state_dir)):
        if path is None or not path.is_file():
            lost += 1
            continue
        with open(path, "rb") as file:
            parts = enumerate(iter(partial(file.read, _PART_BYTES), b""))
            copy.executemany("INSERT INTO backup_files VALUES (?, ?, ?)", ((name, *part) for part in parts))
    copy.commit()
    return [f"the node has lost {lost} of its traces' files, so the backup lacks those"] if lost else []


def _files(copy: sqlite3.Connection, state_dir: Path) -> Iterator[tuple[str, Path | None]]:
    for (sha256,) in copy.execute("SELECT DISTINCT sha256 FROM recordings WHERE is_whole"):
        yield f"{TRACES}/{sha256}", state_dir / TRACES / sha256
    if (ruleset := state_dir / SAVED_RULESET).exists():
        yield SAVED_RULESET, ruleset
        for sha256, path in ruleset_recordings(ruleset.read_text(encoding="utf-8")).items():
            yield f"{RULESET_RECORDINGS}/{sha256}", path
