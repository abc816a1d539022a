"""Installs or upgrades the service on this node, wholly or not at all."""

from __future__ import annotations

import fcntl
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import entries, layout, releases, services, switch
from .command import NodeError
from .layout import Layout
from .plan import Plan, Site
from .releases import Release


@dataclass(frozen=True)
class Manner:
    """How an installation is carried out. `warn` is given what the administrator should know."""

    warn: Callable[[str], object]
    # How long a restart of the engine waits for runs and topologies, and whether it then goes ahead.
    wait_for_runs: int
    interrupt_runs: bool
    only_looks: bool = False
    checks_engine: bool = False


def claim(node: Layout) -> None:
    """Keep other installers off the node for as long as this process lives."""
    os.umask(0o022)
    # A lost connection must not end a switch half way.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        if node.home.is_dir():
            fcntl.flock(os.open(node.home, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise NodeError("another installation is changing this node: wait for it") from None


def install(node: Layout, release: Release, site: Site | None, manner: Manner) -> tuple[Plan, dict[str, Any]]:
    """Return the plan, and whether the node has `changed`, with the `proof_ms` of a service that runs."""
    was_cut_off = node.journal.exists() or (layout.HOLD.exists() and services.has_systemd())
    if was_cut_off:
        manner.warn("an earlier switch of this node was cut off, so it goes back first")
        for problem in [] if manner.only_looks else switch.go_back(node):
            manner.warn(problem)
    plan = Plan(node, release, site)
    result: dict[str, Any] = {"changed": was_cut_off or not plan.is_empty}
    if plan.is_empty:
        return plan, result
    if layout.BACKEND_UNIT in plan.running and services.has_foreign_backend():
        raise NodeError("a netconfigd that was started by hand is running, so nothing was changed: stop it first")
    try:
        if not manner.only_looks:
            releases.stage(node, release)
        if manner.checks_engine:
            releases.check_engine(plan.release)
        if site and (plan.release / "complete").exists():
            releases.check_settings(plan.release, site.settings, site.topology_key, plan.changes)
        if not manner.only_looks:
            result |= switch.switch(plan, manner.wait_for_runs, interrupt_runs=manner.interrupt_runs)
            for note in result.pop("notes", []):
                manner.warn(note)
    finally:
        if not manner.only_looks and not node.journal.exists():
            releases.prune(node)
            entries.remove_if_empty(plan.new_directories)
    return plan, result
