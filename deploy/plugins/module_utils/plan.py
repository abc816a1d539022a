"""Compares a node with what it should be. It changes nothing, so check mode and a real run see the same."""

from __future__ import annotations

import hashlib
import json
import re
import socket
from pathlib import Path
from typing import Any

from . import layout, services, vsys
from .command import NodeError
from .toml_text import HEADER, to_toml


def read_manifest() -> dict[str, Any]:
    entry = layout.read(layout.MANIFEST)
    return dict(json.loads(entry["text"])) if entry else {"paths": [], "vsys": None}


class Plan:
    """`changes` maps each path that differs to its old entry and its new one."""

    def __init__(self, wanted: dict[str, Any]) -> None:
        self.release = layout.RELEASES / wanted["release"]
        manifest = read_manifest()
        self.old_vsys = manifest["vsys"]
        self.vsys = (
            {"directory": wanted["vsys_directory"], "slices": wanted["vsys_slices"]}
            if wanted["vsys_directory"]
            else None
        )
        if self.vsys and not Path(wanted["vsys_directory"]).is_dir():
            raise NodeError(
                f"there is no directory {wanted['vsys_directory']}: give the one that vsys has after -backend"
            )
        self.has_vsys_change = self.vsys != self.old_vsys or not vsys.is_in_place(self.vsys)
        self.units = [unit for unit in services.START_ORDER if wanted["units"].get(unit)]

        self.entries = self._entries(wanted)
        for path in layout.PROGRAMS:
            if layout.read(path) not in (None, self.entries[path]):
                raise NodeError(f"{path} is another program's: move it away")
        record = {"paths": sorted(map(str, self.entries)), "vsys": self.vsys}
        goal = dict.fromkeys(map(Path, manifest["paths"])) | self.entries
        goal[layout.MANIFEST] = layout.file(json.dumps(record, indent=2) + "\n")
        if (current := layout.read(layout.CURRENT)) not in (None, goal[layout.CURRENT]):
            goal[layout.PREVIOUS] = current
        found = {path: layout.read(path) for path in goal}
        self.changes = {path: (found[path], new) for path, new in goal.items() if found[path] != new}

        causes = {
            layout.ENGINE_UNIT: [layout.ENGINE],
            layout.BACKEND_UNIT: [layout.CURRENT, layout.ENGINE, layout.UNITS / layout.ENGINE_UNIT],
            layout.WEB_SOCKET_UNIT: [],
            layout.WEB_UNIT: [layout.CURRENT, layout.FLEET, layout.UNITS / layout.WEB_SOCKET_UNIT],
        }
        self.restarts = [
            unit
            for unit in self.units
            if self.changes.keys() & {layout.UNITS / unit, *causes[unit]} or not services.is_active(unit)
        ]
        self.disabled = [unit for unit in self.units if not services.is_enabled(unit)]

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.restarts or self.disabled or self.has_vsys_change)

    def diff(self) -> list[dict[str, str]]:
        shown = [
            {
                "before_header": str(path),
                "after_header": str(path),
                "before": _show(path, old, "old"),
                "after": _show(path, new, "new"),
            }
            for path, (old, new) in self.changes.items()
            if path != layout.MANIFEST
        ]
        steps = [*(f"restart {unit}\n" for unit in self.restarts), *(f"enable {unit}\n" for unit in self.disabled)]
        steps += [f"set the vsys backends to {json.dumps(self.vsys)}\n"] if self.has_vsys_change else []
        return shown + ([{"after_header": "steps", "before": "", "after": "".join(steps)}] if steps else [])

    def _entries(self, wanted: dict[str, Any]) -> dict[Path, dict[str, Any]]:
        engine = layout.ENGINE / "bin/dummynetd"
        is_same_engine = engine.exists() and hashlib.sha256(engine.read_bytes()).hexdigest() == wanted["engine_sha256"]
        entries = {
            layout.CURRENT: layout.link(self.release),
            layout.ENGINE: (layout.read(layout.ENGINE) if is_same_engine else None) or layout.link(self.release),
            **{path: layout.link(target) for path, target in layout.PROGRAMS.items()},
            **{layout.SETTINGS / path: layout.file(text) for path, text in wanted["settings"].items()},
            **{layout.UNITS / unit: layout.file(_with_numeric_addresses(wanted["units"][unit])) for unit in self.units},
        }
        if wanted["topology_key"]:
            entries[layout.TOPOLOGY_KEY] = layout.file(f"{wanted['topology_key']}\n", 0o600)
        if wanted["fleet"] is not None:
            nodes = (
                {"name": name, "url": url, "token": wanted["fleet_token"]} for name, url in wanted["fleet"].items()
            )
            tables = (to_toml(node).replace(HEADER, "\n[[nodes]]\n") for node in nodes)
            entries[layout.FLEET] = layout.file(HEADER + "".join(tables), 0o600)
        return entries


def _with_numeric_addresses(unit: str) -> str:
    """Resolve the host that a socket listens on, as this node knows it. systemd takes no names there."""

    def resolve(name: re.Match[str]) -> str:
        try:
            return socket.gethostbyname(name[0])
        except OSError:
            raise NodeError(f"this node does not know the host {name[0]}: mend netconfig_dashboard_listen") from None

    return re.sub(r"(?<=^ListenStream=)[A-Za-z0-9.-]+(?=:)", resolve, unit, flags=re.MULTILINE)


def _show(path: Path, entry: dict[str, Any] | None, age: str) -> str:
    if entry is None or "target" in entry:
        return f"link to {entry['target']}\n" if entry else ""
    lines = entry["text"].encode(errors="replace").decode().splitlines(keepends=True)
    if path == layout.TOPOLOGY_KEY:
        # Not even its hash, which is what the engines sign with.
        lines = [f"the {age} key, hidden\n"]
    elif path == layout.FLEET:
        lines = [
            f"token {hashlib.sha256(x.encode()).hexdigest()[:8]}, hidden\n" if x.startswith("token") else x
            for x in lines
        ]
    return f"mode {entry['mode']:04o}\n" + "".join(lines)
