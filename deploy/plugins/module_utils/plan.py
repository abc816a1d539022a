"""Compares a node with what it should be. It changes nothing, so check mode and a real run see the same."""

from __future__ import annotations

import hashlib
import json
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import entries, layout, services, vsys
from .command import NodeError
from .entries import Entry
from .layout import Layout
from .manifest import Manifest, check_no_other_prefix, dashboard_settings_of_first_release, is_foreign
from .releases import Release
from .toml_text import HEADER, to_toml

# An older AppArmor has no need of the profile, and would refuse it at each boot.
_APPARMOR_WITH_USER_NAMESPACES = Path("/etc/apparmor.d/abi/4.0")


@dataclass(frozen=True)
class Site:
    """The settings that the role manages. The other installers leave them as they are."""

    # Texts by their paths below the directory of settings, and by the unit that they add to.
    settings: dict[str, str]
    drop_ins: dict[str, str]
    has_dashboard: bool
    # The fleet page's URLs by node.
    fleet: dict[str, str] | None
    fleet_token: str | None
    topology_key: str | None
    # A vsys daemon's `directory`, and the `slices` that get our backends.
    vsys: dict[str, Any] | None


class Plan:
    """`changes` maps each path that differs to its old entry and its new one."""

    def __init__(self, node: Layout, release: Release, site: Site | None) -> None:
        self.node = node
        self.release = node.releases / release.name
        if services.has_systemd():
            check_no_other_prefix(node)
        self._old = Manifest.read(node)
        self.old_vsys = self._old.vsys
        self.vsys = site.vsys if site else self.old_vsys
        if site and site.vsys and not Path(site.vsys["directory"]).is_dir():
            raise NodeError(
                f"there is no directory {site.vsys['directory']}: give the one that vsys has after -backend"
            )
        self.has_vsys_change = bool(site) and (self.vsys != self.old_vsys or not vsys.is_in_place(self.vsys))

        self._units = {unit: self._relocated(release.units[unit]) for unit in layout.UNITS}
        wanted = self._own_entries(release) | (_site_entries(site) if site else self._kept_entries())
        for path in wanted:
            if is_foreign(node, path):
                raise NodeError(f"{path} is not netconfig's, so nothing was installed: move it away")
        self.new_directories = entries.missing_parents(wanted)
        self._new = Manifest(
            sorted(map(str, wanted)),
            self.vsys,
            sorted({*self._old.directories, *self.new_directories}),
            {unit: hashlib.sha256(text.encode()).hexdigest() for unit, text in self._units.items()},
            node.is_packaged,
        )
        self.changes = self._changes(wanted)

        self.were_enabled = [unit for unit in layout.UNITS if services.is_enabled(node, unit)]
        self.were_active = [unit for unit in layout.UNITS if services.is_active(unit)]
        self.enabled, self.running = self._states(site)
        self.restarts = [unit for unit in self.running if self._is_touched(unit) or unit not in self.were_active]
        self.retired = sorted({*self.were_enabled, *self.were_active} - {*self.enabled, *self.running})

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self._steps())

    @property
    def is_upgrade(self) -> bool:
        return bool(self._old.paths) and self.node.current in self.changes

    def diff(self) -> list[dict[str, str]]:
        shown = [
            {
                "before_header": str(path),
                "after_header": str(path),
                "before": _show(path, old, "old"),
                "after": _show(path, new, "new"),
            }
            for path, (old, new) in self.changes.items()
            if path != self.node.manifest
        ]
        steps = "".join(f"{step}\n" for step in self._steps())
        return shown + ([{"after_header": "steps", "before": "", "after": steps}] if steps else [])

    def _steps(self) -> list[str]:
        steps = [f"restart {unit}" for unit in self.restarts]
        steps += (f"enable {unit}" for unit in self.enabled if unit not in self.were_enabled)
        steps += (f"disable {unit}" for unit in self.retired)
        return steps + [f"set the vsys backends to {json.dumps(self.vsys)}"] * self.has_vsys_change

    def _own_entries(self, release: Release) -> dict[Path, Entry]:
        node = self.node
        engine = node.engine / "bin/dummynetd"
        is_same_engine = engine.exists() and hashlib.sha256(engine.read_bytes()).hexdigest() == release.engine_sha256
        own = {
            node.current: entries.link(self.release),
            node.engine: (entries.read(node.engine) if is_same_engine else None) or entries.link(self.release),
        }
        # A package has its own below /usr. Those of the installation that it takes over must go on working.
        if not node.is_packaged or str(node.prefix / "bin/netconfig") in self._old.paths:
            own |= {path: entries.link(target) for path, target in node.links.items()}
        if not node.is_packaged:
            own |= {node.units / unit: entries.file(text) for unit, text in self._units.items()}
        if _APPARMOR_WITH_USER_NAMESPACES.exists():
            own[layout.APPARMOR_PROFILE] = entries.file(self._relocated(release.apparmor_profile))
        return own

    def _kept_entries(self) -> dict[Path, Entry]:
        """Return the settings that the role has written, if it has."""
        drop_ins = [layout.drop_in(unit) for unit in layout.UNITS]
        paths = (path for path in map(Path, self._old.paths) if layout.SETTINGS in path.parents or path in drop_ins)
        kept = {path: entry for path in paths if (entry := entries.read(path))}
        return _drop_in_entries(dashboard_settings_of_first_release()) | kept

    def _relocated(self, text: str) -> str:
        if self.node.home.parts[1] in ("home", "root"):
            text = text.replace("ProtectHome=yes", "ProtectHome=read-only")
        return text.replace(str(layout.DEFAULT_HOME), str(self.node.home))

    def _changes(self, wanted: dict[Path, Entry]) -> dict[Path, tuple[Entry | None, Entry | None]]:
        node = self.node
        goal: dict[Path, Entry | None] = {
            path: None for path in map(Path, self._old.paths) if not is_foreign(node, path)
        }
        goal.update(wanted)
        goal[node.manifest] = self._new.to_entry()
        if (current := entries.read(node.current)) not in (None, goal[node.current]):
            goal[node.previous] = current
        found = {path: entries.read(path) for path in goal}
        return {path: (found[path], new) for path, new in goal.items() if found[path] != new}

    def _states(self, site: Site | None) -> tuple[list[str], list[str]]:
        """Return the units that are to be enabled, and those that are to run."""
        # A package's upgrade is not the administrator's word that the service shall run.
        keeps_core = self.node.is_packaged and bool(self._old.paths)
        choices = (
            (layout.CORE_UNITS, None if keeps_core else True),
            (layout.WEB_UNITS, site.has_dashboard if site else None),
        )
        enabled: list[str] = []
        running: list[str] = []
        for units, choice in choices:
            is_enabled = units[-1] in self.were_enabled if choice is None else choice
            is_running = is_enabled or (choice is None and units[-1] in self.were_active)
            enabled += (unit for unit in units if is_enabled or (choice is None and unit in self.were_enabled))
            running += (unit for unit in units if is_running or (choice is None and unit in self.were_active))
        return enabled if services.can_enable(self.node) else [], running if services.has_systemd() else []

    def _is_touched(self, unit: str) -> bool:
        def is_redefined(name: str) -> bool:
            has_other_file = any(path.name == name or path == layout.drop_in(name) for path in self.changes)
            return has_other_file or self._old.units.get(name) != self._new.units[name]

        node = self.node
        paths, units = {
            layout.ENGINE_UNIT: ([node.engine], []),
            layout.BACKEND_UNIT: ([node.current, node.engine], [layout.ENGINE_UNIT]),
            layout.WEB_SOCKET_UNIT: ([], []),
            layout.WEB_UNIT: ([node.current, layout.FLEET], [layout.WEB_SOCKET_UNIT]),
        }[unit]
        return any(path in self.changes for path in paths) or any(map(is_redefined, [unit, *units]))


def _site_entries(site: Site) -> dict[Path, Entry]:
    wanted = {layout.SETTINGS / path: entries.file(text) for path, text in site.settings.items()}
    wanted |= _drop_in_entries(site.drop_ins if site.has_dashboard else {})
    if site.topology_key:
        wanted[layout.TOPOLOGY_KEY] = entries.file(f"{site.topology_key}\n", 0o600)
    if site.fleet is not None:
        nodes = ({"name": name, "url": url, "token": site.fleet_token} for name, url in site.fleet.items())
        tables = (to_toml(node).replace(HEADER, "\n[[nodes]]\n") for node in nodes)
        wanted[layout.FLEET] = entries.file(HEADER + "".join(tables), 0o600)
    return wanted


def _drop_in_entries(texts: dict[str, str]) -> dict[Path, Entry]:
    return {layout.drop_in(unit): entries.file(_with_numeric_addresses(text)) for unit, text in texts.items()}


def _with_numeric_addresses(unit: str) -> str:
    """Resolve the host that a socket listens on, as this node knows it. systemd takes no names there."""

    def resolve(name: re.Match[str]) -> str:
        try:
            return socket.gethostbyname(name[0])
        except OSError:
            raise NodeError(f"this node does not know the host {name[0]}: mend netconfig_dashboard_listen") from None

    return re.sub(r"(?<=^ListenStream=)[A-Za-z0-9.-]+(?=:)", resolve, unit, flags=re.MULTILINE)


def _show(path: Path, entry: Entry | None, age: str) -> str:
    if entry == entries.DIRECTORY:
        return "a directory\n"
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
