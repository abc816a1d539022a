"""What an installation has put on the node, and how to tell that from other people's files."""

from __future__ import annotations

import json
import os
import re
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from . import entries, layout
from .command import NodeError
from .entries import Entry
from .layout import Layout

_SIGNATURES = ("# Installed by netconfig.", "# Managed by Ansible.")
# The first release's `make install` left no manifest. This file in its environment lists the directories that it made.
_RECEIPT = "installed-by-netconfig"


@dataclass
class Manifest:
    paths: list[str] = field(default_factory=list)
    vsys: dict[str, Any] | None = None
    # Those that were made for the paths.
    directories: list[str] = field(default_factory=list)
    # The hash of each unit, since a package manager replaces the files before we see them.
    units: dict[str, str] = field(default_factory=dict)
    # Whether a package was the last to install.
    is_packaged: bool = False

    @classmethod
    def read(cls, node: Layout) -> Manifest:
        if entry := entries.read(node.manifest):
            return cls(**json.loads(entry["text"]))
        if receipt := entries.read(node.environment / _RECEIPT):
            paths = [*node.links, *(node.units / unit for unit in layout.UNITS)]
            return cls(list(map(str, paths)), directories=receipt["text"].split())
        return cls()

    def to_entry(self) -> Entry:
        return entries.file(json.dumps(asdict(self), indent=2) + "\n")


def is_foreign(node: Layout, path: Path) -> bool:
    """Say whether something of another program's stands at one of our paths. The site's settings are anyone's."""
    entry = entries.read(path)
    if entry is None or path.is_relative_to(node.home) or path.is_relative_to(layout.SETTINGS):
        return False
    if entry == entries.DIRECTORY:
        return not (path / _RECEIPT).exists()
    if "target" in entry:
        return not any(map(Path(entry["target"]).is_relative_to, (node.home, node.environment)))
    return not entry["text"].startswith(_SIGNATURES)


def check_no_other_prefix(node: Layout) -> None:
    """Refuse to install beside a service under another prefix, since systemd would run only one of the two."""
    linked = Path((entries.read(layout.LOCAL_UNITS / layout.BACKEND_UNIT) or {}).get("target", os.devnull))
    if linked.name == layout.BACKEND_UNIT and linked.parent != node.units and linked.exists():
        other = linked.parents[3]
    elif node.home != layout.DEFAULT_HOME and Manifest.read(Layout()).paths:
        other = layout.DEFAULT_HOME
    else:
        return
    raise NodeError(
        f"netconfig is installed under {other}, so nothing was changed: upgrade it there, or remove it first"
    )


def dashboard_settings_of_first_release() -> dict[str, str]:
    """Return as drop-ins, by unit, what the first release's role wrote into the dashboard's unit itself."""
    text = (entries.read(layout.LOCAL_UNITS / layout.WEB_UNIT) or {}).get("text", "")
    found = re.search(r"^(ExecStart=\S+) --listen (\S+)(.*\n(?:LoadCredential=.*\n)?)", text, re.MULTILINE)
    if not found or not text.startswith(_SIGNATURES):
        return {}
    (address,) = shlex.split(found[2])
    host, _, port = address.rpartition(":")
    # "localhost" leads to ::1 first, where no user may be left room to listen.
    places = ["", address, *[f"[::1]:{port}"] * (host in ("127.0.0.1", "0.0.0.0", "localhost"))]
    listening = "".join(f"ListenStream={place}\n" for place in [*places, str(layout.WEB_SOCKET)])
    return {
        layout.WEB_SOCKET_UNIT: f"{_SIGNATURES[0]}\n[Socket]\n{listening}",
        layout.WEB_UNIT: f"{_SIGNATURES[0]}\n[Service]\nExecStart=\n{found[1]}{found[3]}",
    }
