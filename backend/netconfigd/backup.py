"""Copies the database while it is in use, on a connection of its own."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from netconfigd.directories import sync
from netconfigd.errors import RequestError
from netconfigd.model import Json

BACKUPS_KEPT = 3


def back_up(database: Path, now_ms: int, *, dry_run: bool) -> Json:
    directory = database.parent / "backups"
    moment = time.strftime("%Y%m%dT%H%M%S", time.gmtime(now_ms // 1000))
    path, partial = directory / f"netconfig-{moment}.{now_ms % 1000:03}Z.db", directory / "partial"
    if dry_run:
        return {"path": str(path), "bytes": database.stat().st_size, "dry_run": True}
    try:
        directory.mkdir(0o700, exist_ok=True)
        partial.unlink(missing_ok=True)
        with closing(sqlite3.connect(database)) as source:
            source.execute("VACUUM INTO ?", (str(partial),))
        sync(partial)
        partial.rename(path)
        sync(directory)
        for old in sorted(set(directory.glob("netconfig-*.db")) - {path}, reverse=True)[BACKUPS_KEPT - 1 :]:
            old.unlink()
    except (OSError, sqlite3.Error) as error:
        if partial.exists():
            partial.unlink()
        raise RequestError("storage_failed", f"cannot write a backup in {directory} ({error}): make room") from None
    return {"path": str(path), "bytes": path.stat().st_size, "dry_run": False}
