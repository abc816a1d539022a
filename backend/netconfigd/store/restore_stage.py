"""The first half of a restore: unpacks a backup beside the state that is in use, and checks all of it."""

import hashlib
import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from netconfig.shared.records import Restore
from netconfigd.errors import RequestError, StartupError
from netconfigd.model import Actor, Caller
from netconfigd.store import orphans
from netconfigd.store.backup import RULESET_RECORDINGS, ruleset_recordings
from netconfigd.store.database import FIRST_VERSION, open_database, read_migrations
from netconfigd.store.directories import DATABASE, SAVED_RULESET, TRACES, sync

# Once the staging directory has this name, the restore is decided, and the next start finishes it.
DECIDED = "restore"
# Its presence says that the backup tells of root's ruleset, if only that none was saved.
HAS_RULESET_MARK = "has-ruleset"

_STAGING = "restore.partial"
_REQUESTER = "requester.json"
_SQLITE_MAGIC = b"SQLite format 3\0"
_FILE_NAME = re.compile(rf"{re.escape(SAVED_RULESET)}|(?:{TRACES}|{RULESET_RECORDINGS})/(?P<sha256>[0-9a-f]{{64}})")


def requester_of(decided: Path) -> Caller | None:
    """Return who asked a running backend for this restore, if anyone did."""
    try:
        noted = json.loads((decided / _REQUESTER).read_text())
    except FileNotFoundError:
        return None
    return Caller(noted["uid"], noted["pid"], actor=Actor(**noted["actor"]))


class StagedRestore:
    """A backup that is unpacked beside the state in use. Nothing changes before `decide`, and `close` discards it."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._directory = state_dir / _STAGING

    def close(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)

    def unpack(self, file: BinaryIO) -> Restore:
        """Return what the backup holds, with notes. The database keeps its schema, for the release that starts next."""
        self.close()
        try:
            self._directory.mkdir(0o700)
            contents = self._unpack(file)
            for path in (*self._directory.rglob("*"), self._directory):
                sync(path)
        except (OSError, sqlite3.Error) as error:
            if isinstance(error, OSError) or "disk" in str(error).replace("disk image", ""):
                message = f"cannot unpack the backup in {self._state_dir} ({error}), so nothing was changed: make room"
                raise RequestError("storage_failed", message) from None
            raise _refusal(f"is damaged ({error})") from None
        return contents

    def ruleset(self) -> str | None:
        path = self._directory / SAVED_RULESET
        return path.read_text(encoding="utf-8") if path.exists() else None

    def decide(self, caller: Caller | None = None) -> None:
        if caller and caller.actor:
            # The entry for the audit log can only be made in the restored database, after a restart.
            requester = self._directory / _REQUESTER
            requester.write_text(json.dumps({"uid": caller.uid, "pid": caller.pid, "actor": asdict(caller.actor)}))
            sync(requester)
        self._directory.rename(self._state_dir / DECIDED)
        sync(self._state_dir)

    def _unpack(self, file: BinaryIO) -> Restore:
        whole = self._directory / "backup"
        with open(whole, "wb") as copy:
            if file.read(len(_SQLITE_MAGIC)) != _SQLITE_MAGIC:
                raise _refusal("is not one that 'netconfig admin backup' has written, or is compressed")
            copy.write(_SQLITE_MAGIC)
            shutil.copyfileobj(file, copy)
        with closing(sqlite3.connect(whole, isolation_level=None)) as backup:
            _check(backup)
            backup.execute("PRAGMA journal_mode = OFF")
            notes = self._extract_files(backup) + self._missing_traces(backup)
            links, profiles = _count(backup, "links"), _count(backup, "profiles")
            traces = _count(backup, "(SELECT DISTINCT sha256 FROM recordings WHERE is_whole)")
            # Only the database that is in use knows which of them have been revoked since.
            backup.execute("DELETE FROM tokens")
            backup.execute("VACUUM INTO ?", (str(self._directory / DATABASE),))
        self._try_migrations(whole)
        return Restore(
            links=links, profiles=profiles, traces=traces, has_ruleset=self.ruleset() is not None, notes=notes
        )

    def _extract_files(self, backup: sqlite3.Connection) -> list[str]:
        if not backup.execute("SELECT 1 FROM sqlite_master WHERE name = 'backup_files'").fetchone():
            return ["this backup holds only a database, so the traces and root's ruleset stay as they are"]
        for name, parts in groupby(
            backup.execute("SELECT name, content FROM backup_files ORDER BY rowid"), itemgetter(0)
        ):
            if not (known := _FILE_NAME.fullmatch(name)):
                raise _refusal("holds a file that no backup has")
            (self._directory / name).parent.mkdir(parents=True, exist_ok=True)
            digest = hashlib.sha256()
            with open(self._directory / name, "wb") as file:
                for _, content in parts:
                    file.write(content)
                    digest.update(content)
            if known["sha256"] not in (None, digest.hexdigest()):
                raise _refusal("is damaged (a trace in it has been altered)")
        backup.execute("DROP TABLE backup_files")
        (self._directory / HAS_RULESET_MARK).touch()
        if (ruleset := self.ruleset()) and None in ruleset_recordings(ruleset).values():
            place = json.dumps(str(self._state_dir / RULESET_RECORDINGS))
            (self._directory / SAVED_RULESET).write_text(f"{ruleset}recordings {place}\n", encoding="utf-8")
        return []

    def _missing_traces(self, backup: sqlite3.Connection) -> list[str]:
        def is_at_hand(sha256: str) -> bool:
            in_use = self._state_dir / TRACES / sha256
            is_staged = (self._directory / TRACES / sha256).exists()
            return is_staged or in_use.exists() or bool(orphans.find(self._state_dir, in_use))

        hashes = backup.execute("SELECT DISTINCT sha256 FROM recordings WHERE is_whole")
        missing = sum(not is_at_hand(sha256) for (sha256,) in hashes)
        return [f"{missing} of its traces are neither in it nor here, and their links will say so"] if missing else []

    def _try_migrations(self, scratch: Path) -> None:
        shutil.copyfile(self._directory / DATABASE, scratch)
        try:
            open_database(scratch, read_migrations()).close()
        except StartupError as error:
            raise error.__cause__ or error from None
        scratch.unlink()


def _check(backup: sqlite3.Connection) -> None:
    (version,) = backup.execute("PRAGMA user_version").fetchone()
    if version > max(read_migrations()):
        raise _refusal(f"is from a newer release, with schema version {version}", "install that release first")
    if version < FIRST_VERSION:
        raise _refusal("is a database, but not netconfigd's")
    (verdict,) = backup.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise _refusal(f"is damaged ({' '.join(verdict.split())})")


def _count(backup: sqlite3.Connection, rows: str) -> int:
    return int(backup.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])


def _refusal(problem: str, remedy: str = "give a whole backup, as it was written") -> RequestError:
    return RequestError("bad_file", f"the file {problem}, so nothing was changed: {remedy}")
