"""The backup that a switch takes first, and restores if it has to go back. The node is on hold meanwhile."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from . import layout, services
from .command import NodeError, attempt, netconfig, run

_DATABASE = "netconfig.db"
# A backup may hold many gigabytes of traces.
_SECONDS = 3600


def take() -> None:
    """A node that has stored nothing yet gets an empty directory."""
    shutil.rmtree(layout.SNAPSHOT, ignore_errors=True)
    layout.SNAPSHOT.mkdir(0o700)
    if services.is_active(layout.BACKEND_UNIT) and _knows_backups(layout.CURRENT):
        netconfig(layout.NETCONFIG, "admin", "backup", layout.SNAPSHOT / _DATABASE, seconds=_SECONDS)
    elif (layout.STATE / _DATABASE).exists():
        services.stop([layout.BACKEND_UNIT])
        run(_backend(), "--backup", layout.SNAPSHOT / _DATABASE, seconds=_SECONDS)
    layout.sync(layout.SNAPSHOT)


def put_back() -> None:
    """The backend is stopped, since the release that is given up may not even start."""
    if (layout.SNAPSHOT / _DATABASE).exists():
        run(_backend(), "--restore", layout.SNAPSHOT / _DATABASE, seconds=_SECONDS)
    else:
        for path in layout.STATE.glob(f"{_DATABASE}*"):
            path.unlink()


def keep() -> None:
    """For going back later, by hand."""
    shutil.rmtree(layout.BEFORE_UPGRADE, ignore_errors=True)
    layout.BEFORE_UPGRADE.mkdir(0o700)
    for path in layout.SNAPSHOT.iterdir():
        os.link(path, layout.BEFORE_UPGRADE / path.name)
    layout.sync(layout.BEFORE_UPGRADE)


def _backend() -> Path:
    """Neither command migrates the database, so any release that has them serves for another."""
    for release in (layout.CURRENT, *sorted(layout.RELEASES.iterdir())):
        if _knows_backups(release):
            return release / "bin/netconfigd"
    raise NodeError("no release on this node can back up and restore its state: deploy a newer one")


def _knows_backups(release: Path) -> bool:
    program = release / "bin/netconfigd"
    return program.exists() and "--restore" in attempt(program, "--help").stdout
