"""Takes a node to a plan's state, or leaves it as it was.

The way back is written down first. So a switch that is cut off, even by a power cut, is undone by the next run.
"""

from __future__ import annotations

import json
import shutil
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from . import entries, layout, proof, releases, services, snapshot, tunnel, vsys
from .command import NodeError, attempt, netconfig, run
from .entries import Entry
from .layout import Layout
from .manifest import Manifest, is_foreign
from .plan import Plan


def switch(plan: Plan, wait_for_runs: int, *, interrupt_runs: bool) -> dict[str, Any]:
    """Return `proof_ms` and `notes`, if the service is to run."""
    node, outcome = plan.node, {}
    is_backend_restart = layout.BACKEND_UNIT in plan.restarts
    if layout.ENGINE_UNIT in plan.restarts and _has_engine(plan):
        services.hold_once_idle(node, wait_for_runs, interrupt=interrupt_runs)
    elif is_backend_restart:
        services.hold()
    # From here on it either concludes or goes back, which takes seconds.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    journal = {
        "entries": {str(path): old for path, (old, _) in plan.changes.items()},
        "directories": plan.new_directories,
        "restarts": plan.restarts,
        "enabled": plan.were_enabled,
        "active": plan.were_active,
        "vsys": [plan.vsys, plan.old_vsys] if plan.has_vsys_change else [None, None],
        "has_snapshot": False,
    }
    try:
        _note(node, journal)
        if is_backend_restart:
            snapshot.take(node)
            _note(node, journal | {"has_snapshot": True})
        services.stop(plan.restarts)
        services.forget(node, plan.retired)
        _put(node, {path: new for path, (_, new) in plan.changes.items()})
        services.enable(node, plan.enabled)
        services.start(plan.restarts)
        if layout.BACKEND_UNIT in plan.running:
            outcome["notes"] = netconfig(node.netconfig, "admin", "reload")["notes"]
            outcome["proof_ms"] = proof.prove(node)
        if plan.has_vsys_change:
            vsys.change(node, plan.old_vsys, plan.vsys)
        if plan.is_upgrade:
            snapshot.keep()
    except (NodeError, OSError) as error:
        try:
            problems = go_back(node)
        except (NodeError, OSError) as second:
            raise NodeError(f"{error}. Going back failed too, so the node takes no changes: {second}") from None
        raise NodeError(f"{error}. The node is back as it was{''.join(f', but {each}' for each in problems)}") from None
    _conclude(node)
    entries.discard_replaced(plan.changes)
    entries.remove_if_empty(layout.drop_in(unit).parent for unit in layout.UNITS)
    return outcome


def _has_engine(plan: Plan) -> bool:
    """A backend without the engine's unit has started an engine itself."""
    return any(unit in plan.were_active for unit in layout.CORE_UNITS)


def go_back(node: Layout) -> list[str]:
    """Return what would not start afterwards. That must not keep the node on hold, or stand in a new plan's way."""
    journal, problems = _restore(node), []
    if journal is None:
        return []
    enabled = journal["enabled"]
    running = [unit for unit in layout.UNITS if unit in (*enabled, *journal["active"]) and services.has_systemd()]
    steps: list[Callable[[], object]] = [partial(services.enable, node, enabled)]
    steps += (partial(services.start, [unit]) for unit in running)
    if layout.BACKEND_UNIT in running:
        steps.append(partial(netconfig, node.netconfig, "admin", "reload"))
    if node.current.exists() and not vsys.is_in_place(journal["vsys"][1]):
        steps.append(partial(vsys.change, node, *journal["vsys"]))
    for step in steps:
        try:
            step()
        except NodeError as error:
            problems.append(str(error))
    return problems


def _restore(node: Layout) -> dict[str, Any] | None:
    """Put back the files and the database of a switch that did not conclude, and return its journal."""
    entry = entries.read(node.journal)
    # The first release's journal has only the units that were to restart.
    journal = json.loads(entry["text"]) if entry else None
    journal = journal and {"directories": [], "enabled": list(layout.CORE_UNITS), "active": [], **journal}
    # If someone has lifted the hold, users may have made changes since, so the node stays as it is.
    if journal and journal["has_snapshot"] and not layout.HOLD.exists():
        journal = None
    if journal:
        services.stop(journal["restarts"])
        services.forget(node, [unit for unit in journal["restarts"] if unit not in journal["enabled"]])
        _put(node, {Path(path): old for path, old in journal["entries"].items()})
        entries.remove_if_empty(journal["directories"])
        if journal["has_snapshot"]:
            snapshot.put_back(node)
    _conclude(node)
    return journal or None


def remove(node: Layout, *, keeps_settings: bool, purge: bool) -> list[Path]:
    """Return the paths that were left, since they are no longer ours."""
    _restore(node)
    manifest = Manifest.read(node)
    # A run's cgroup is the one thing that stopping would leave behind. A backend that hangs must still be removable.
    with suppress(NodeError):
        _end_runs(node)
    vsys.change(node, manifest.vsys, None)
    services.forget(node, layout.UNITS)
    if services.has_systemd():
        layout.WEB_SOCKET.unlink(missing_ok=True)
    paths = [path for path in map(Path, manifest.paths) if not (keeps_settings and layout.SETTINGS in path.parents)]
    foreign = [path for path in paths if is_foreign(node, path)]
    _put(node, {path: None for path in paths if path not in foreign})
    entries.discard_replaced(paths)
    services.enable(node, [])
    doomed = [node.home]
    if not services.has_foreign_backend():
        tunnel.remove()
        doomed += [layout.RUN, *[layout.STATE] * purge]
    for directory in filter(Path.exists, doomed):
        shutil.rmtree(directory)
    entries.remove_if_empty([*manifest.directories, layout.SETTINGS / "profiles", layout.SETTINGS])
    return foreign


def _end_runs(node: Layout) -> None:
    for sliver in services.busy_slivers(node):
        for link in netconfig(node.netconfig, "show", "--sliver", sliver)["links"]:
            if link["run"] is not None:
                netconfig(node.netconfig, "admin", "remove", sliver, "run", link["run"])


def check_not_packaged(node: Layout) -> None:
    """Refuse to pull an installation out from under the package manager."""
    if node.home == layout.DEFAULT_HOME and (layout.PACKAGE / "bundle.json").exists():
        raise NodeError("netconfig is installed as a package here: remove that with apt or dnf")


def _note(node: Layout, journal: dict[str, Any]) -> None:
    entries.write(node.journal, entries.file(json.dumps(journal), 0o600))


def _put(node: Layout, wanted: Mapping[Path, Entry | None]) -> None:
    # A unit that moves is enabled by a link to its old place.
    services.forget(node, [path.name for path, entry in wanted.items() if entry is None and path.name in layout.UNITS])
    has_new_profile = layout.APPARMOR_PROFILE in wanted and Path("/sys/kernel/security/apparmor").is_dir()
    if has_new_profile and layout.APPARMOR_PROFILE.exists():
        attempt("apparmor_parser", "--remove", layout.APPARMOR_PROFILE)
    for path, entry in wanted.items():
        entries.write(path, entry)
    if has_new_profile and layout.APPARMOR_PROFILE.exists():
        run("apparmor_parser", "--replace", "--skip-cache", layout.APPARMOR_PROFILE)
    releases.relabel([*wanted, layout.SETTINGS, layout.STATE])


def _conclude(node: Layout) -> None:
    # In this order, since a change that came in between would be lost by going back.
    if node.journal.exists():
        node.journal.unlink()
        entries.sync(node.home)
    entries.write(layout.HOLD, None)
    shutil.rmtree(layout.SNAPSHOT, ignore_errors=True)
