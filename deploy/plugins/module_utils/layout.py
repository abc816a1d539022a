"""Where things are on a node, and how a file there is read and written.

An entry is what a path holds: a `file`, a `link`, or None.
"""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import Any

HOME = Path("/opt/netconfig")
RELEASES = HOME / "releases"
INCOMING = HOME / "incoming"
# Links to releases. The engine's may be older, since it is restarted only when it differs.
CURRENT = HOME / "current"
ENGINE = HOME / "engine"
PREVIOUS = HOME / "previous"
# The paths that we have written, and the way back from a switch that is not yet proven.
MANIFEST = HOME / "manifest.json"
JOURNAL = HOME / "journal.json"

SETTINGS = Path("/etc/netconfigd")
FLEET = SETTINGS / "fleet.toml"
TOPOLOGY_KEY = SETTINGS / "fleet.key"
UNITS = Path("/etc/systemd/system")
STATE = Path("/var/lib/netconfig")
HOLD = STATE / "hold"
SNAPSHOT = STATE / "before-switch"
BEFORE_UPGRADE = STATE / "before-upgrade"
RUN = Path("/run/netconfig")
# Where `make install` puts its own, which uses the same state.
MADE_BY_HAND = Path("/usr/local/lib/netconfig")

ENGINE_UNIT = "dummynetd.service"
BACKEND_UNIT = "netconfigd.service"
WEB_SOCKET_UNIT = "netconfig-web.socket"
WEB_UNIT = "netconfig-web.service"
NETCONFIG = CURRENT / "bin/netconfig"
PROGRAMS = {
    Path("/usr/local", directory, name): CURRENT / "bin" / name
    for directory, names in (("bin", ["netconfig"]), ("sbin", ["ipfw", "dnctl", "netconfig-vsys"]))
    for name in names
}


def file(text: str, mode: int = 0o644) -> dict[str, Any]:
    return {"text": text, "mode": mode}


def link(target: Path) -> dict[str, Any]:
    return {"target": str(target)}


def read(path: Path) -> dict[str, Any] | None:
    if path.is_symlink():
        return link(Path(os.readlink(path)))
    if not path.exists():
        return None
    return file(path.read_bytes().decode(errors="surrogateescape"), stat.S_IMODE(path.stat().st_mode))


def write(path: Path, entry: dict[str, Any] | None) -> None:
    """Replace it whole, and durably."""
    if entry is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    if "target" in entry:
        draft.symlink_to(entry["target"])
    else:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, entry["mode"]), "wb") as opened:
            opened.write(entry["text"].encode(errors="surrogateescape"))
        sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
