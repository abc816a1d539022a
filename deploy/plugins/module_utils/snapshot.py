"""The backup that a switch takes first, and restores if it has to go back. The node is on hold meanwhile."""

from __future__ import annotations

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from . import entries, layout, services
from .command import NodeError, attempt, netconfig, run
from .layout import Layout

_DATABASE = "netconfig.db"
# A backup may hold many gigabytes of traces.
_SECONDS = 3600


def take(node: Layout) -> None:
    """A node that has stored nothing yet gets an empty directory."""
    shutil.rmtree(layout.SNAPSHOT, ignore_errors=True)
    layout.SNAPSHOT.mkdir(0o700)
    backup, backend = layout.SNAPSHOT / _DATABASE, _backend_with_backups(node)
    if backend and services.is_active(layout.BACKEND_UNIT):
        netconfig(node.netconfig, "admin", "backup", backup, seconds=_SECONDS)
    elif (layout.STATE / _DATABASE).exists():
        services.stop([layout.BACKEND_UNIT])
        if backend:
            run(backend, "--backup", backup, seconds=_SECONDS)
        else:
            _copy_database(layout.STATE / _DATABASE, backup)
    entries.sync(layout.SNAPSHOT)


def put_back(node: Layout) -> None:
    """The old release is in place again, and its backend is stopped."""
    backup, backend = layout.SNAPSHOT / _DATABASE, _backend_with_backups(node)
    if backend and backup.exists():
        run(backend, "--restore", backup, seconds=_SECONDS)
        return
    for path in layout.STATE.glob(f"{_DATABASE}*"):
        path.unlink()
    if backup.exists():
        _copy_database(backup, layout.STATE / _DATABASE)


def keep() -> None:
    """For going back later, by hand. If no backup was taken, that of an earlier upgrade must not pass for one."""
    shutil.rmtree(layout.BEFORE_UPGRADE, ignore_errors=True)
    if not layout.SNAPSHOT.exists():
        return
    layout.BEFORE_UPGRADE.mkdir(0o700)
    for path in layout.SNAPSHOT.iterdir():
        os.link(path, layout.BEFORE_UPGRADE / path.name)
    entries.sync(layout.BEFORE_UPGRADE)


def _backend_with_backups(node: Layout) -> Path | None:
    """The first release has none. No later one can stand in for it, since a restore migrates the database."""
    program = node.running_release / "bin/netconfigd"
    return program if program.exists() and "--restore" in attempt(program, "--help").stdout else None


def _copy_database(source: Path, target: Path) -> None:
    target.touch(0o600)
    try:
        with closing(sqlite3.connect(source)) as database:
            database.execute("VACUUM INTO ?", (str(target),))
    except sqlite3.Error as error:
        raise NodeError(f"cannot copy {source} to {target}: {error}") from None
    entries.sync(target)
