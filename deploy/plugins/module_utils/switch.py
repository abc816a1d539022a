"""Takes a node to a plan's state, or leaves it as it was.

The way back is written down first. So a switch that is cut off, even by a power cut, is undone by the next run.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from . import layout, proof, releases, services, snapshot, tunnel, vsys
from .command import NodeError, netconfig, run
from .plan import Plan, read_manifest


def switch(plan: Plan, wait_for_runs: int, *, interrupt_runs: bool) -> dict[str, Any]:
    is_backend_restart = layout.BACKEND_UNIT in plan.restarts
    if layout.ENGINE_UNIT in plan.restarts and services.is_active(layout.ENGINE_UNIT):
        services.hold_once_idle(wait_for_runs, interrupt=interrupt_runs)
    elif is_backend_restart:
        services.hold()
    journal = {
        "entries": {str(path): old for path, (old, _) in plan.changes.items()},
        "restarts": plan.restarts,
        "vsys": [plan.vsys, plan.old_vsys] if plan.has_vsys_change else [None, None],
        "has_snapshot": False,
    }
    try:
        _note(journal)
        if is_backend_restart:
            snapshot.take()
            _note(journal | {"has_snapshot": True})
        services.stop(plan.restarts)
        _put({path: new for path, (_, new) in plan.changes.items()})
        run("systemctl", "enable", *plan.units)
        services.start(plan.restarts)
        notes = netconfig(layout.NETCONFIG, "admin", "reload")["notes"]
        delay_ms = proof.prove()
        vsys.change(plan.old_vsys, plan.vsys)
    except (NodeError, OSError) as error:
        try:
            problems = go_back()
        except (NodeError, OSError) as second:
            raise NodeError(f"{error}. Going back failed too, so the node takes no changes: {second}") from None
        raise NodeError(f"{error}. The node is back as it was{''.join(f', but {each}' for each in problems)}") from None
    if layout.PREVIOUS in plan.changes:
        snapshot.keep()
    _conclude()
    return {"proof_ms": delay_ms, "notes": notes}


def go_back() -> list[str]:
    """Return what would not start afterwards. That must not keep the node on hold, or stand in a new plan's way."""
    journal, problems = _restore(), []
    if journal and layout.CURRENT.exists():
        units = [unit for unit in services.START_ORDER if (layout.UNITS / unit).exists()]
        steps: list[Callable[[], object]] = [partial(run, "systemctl", "enable", *units)]
        steps += (partial(services.start, [unit]) for unit in units)
        steps.append(partial(netconfig, layout.NETCONFIG, "admin", "reload"))
        if not vsys.is_in_place(journal["vsys"][1]):
            steps.append(partial(vsys.change, *journal["vsys"]))
        for step in steps:
            try:
                step()
            except NodeError as error:
                problems.append(str(error))
    return problems


def _restore() -> dict[str, Any] | None:
    """Put back the files and the database of a switch that did not conclude, and return its journal."""
    entry = layout.read(layout.JOURNAL)
    journal: dict[str, Any] | None = json.loads(entry["text"]) if entry else None
    # If someone has lifted the hold, users may have made changes since, so the node stays as it is.
    if journal and journal["has_snapshot"] and not layout.HOLD.exists():
        journal = None
    if journal:
        services.stop(journal["restarts"])
        _put({Path(path): old for path, old in journal["entries"].items()})
        if journal["has_snapshot"]:
            snapshot.put_back()
    _conclude()
    return journal


def remove(*, purge: bool) -> None:
    _restore()
    manifest = read_manifest()
    # A run's cgroup is the one thing that stopping would leave behind.
    for sliver in services.busy_slivers():
        for link in netconfig(layout.NETCONFIG, "show", "--sliver", sliver)["links"]:
            if link["run"] is not None:
                netconfig(layout.NETCONFIG, "admin", "remove", sliver, "run", link["run"])
    vsys.change(manifest["vsys"], None)
    services.stop(services.START_ORDER)
    tunnel.remove()
    _put(dict.fromkeys(map(Path, manifest["paths"])))
    for directory in (layout.SETTINGS / "profiles", layout.SETTINGS):
        if directory.is_dir() and not any(directory.iterdir()):
            directory.rmdir()
    for directory in (layout.RUN, layout.HOME, *([layout.STATE] if purge else [])):
        if directory.exists():
            shutil.rmtree(directory)


def _note(journal: dict[str, Any]) -> None:
    layout.write(layout.JOURNAL, layout.file(json.dumps(journal), 0o600))


def _put(entries: dict[Path, Any]) -> None:
    units = {path.name: entry for path, entry in entries.items() if path.parent == layout.UNITS}
    services.forget(unit for unit, entry in units.items() if entry is None)
    for path, entry in entries.items():
        layout.write(path, entry)
    releases.relabel([*entries, layout.SETTINGS, layout.STATE])
    if units:
        run("systemctl", "daemon-reload")


def _conclude() -> None:
    # In this order, since a change that came in between would be lost by going back.
    if layout.JOURNAL.exists():
        layout.JOURNAL.unlink()
        layout.sync(layout.HOME)
    layout.write(layout.HOLD, None)
    shutil.rmtree(layout.SNAPSHOT, ignore_errors=True)
