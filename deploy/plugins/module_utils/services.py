"""Our units, and the experiments that a restart of the engine would disturb."""

from __future__ import annotations

import fcntl
import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from . import entries, layout
from .command import NodeError, attempt, netconfig, run
from .layout import Layout

# What systemctl exits with for a unit that it does not know.
_NO_SUCH_UNIT = 5


def has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


def can_enable(node: Layout) -> bool:
    """A package may be installed into an image that boots systemd only later."""
    return has_systemd() or (node.is_packaged and shutil.which("systemctl") is not None)


def is_active(unit: str) -> bool:
    return has_systemd() and attempt("systemctl", "is-active", "--quiet", unit).returncode == 0


def is_enabled(node: Layout, unit: str) -> bool:
    return can_enable(node) and attempt("systemctl", "is-enabled", "--quiet", unit).returncode == 0


def enable(node: Layout, units: Collection[str]) -> None:
    """Have systemd read the files again, which it finds by itself only under some prefixes, and enable these units."""
    if has_systemd():
        if files := [node.units / unit for unit in layout.UNITS if (node.units / unit).exists()]:
            run("systemctl", "link", "--no-reload", *files)
        run("systemctl", "daemon-reload")
    if units:
        run("systemctl", "enable", "--no-reload", *units)


def stop(units: Iterable[str]) -> None:
    for unit in sorted(units, key=layout.UNITS.index, reverse=True) if has_systemd() else []:
        if (stopped := attempt("systemctl", "stop", unit)).returncode not in (0, _NO_SUCH_UNIT):
            raise NodeError(f"{unit} did not stop: {stopped.stderr.strip()}")


def start(units: Iterable[str]) -> None:
    for unit in sorted(units, key=layout.UNITS.index):
        # A visitor may have made the socket start the dashboard again, from the files that have been replaced since.
        verb = "restart" if unit == layout.WEB_UNIT else "start"
        if attempt("systemctl", verb, unit).returncode != 0:
            log = attempt("journalctl", f"--unit={unit}", "--lines=8", "--output=cat", "--no-pager").stdout
            raise NodeError(f"{unit} did not start: {' '.join(log.split())}")


def forget(node: Layout, units: Collection[str]) -> None:
    """Stop and disable units. Do this before their files go."""
    stop(units)
    for unit in units if can_enable(node) else []:
        attempt("systemctl", "disable", "--no-reload", unit)
        attempt("systemctl", "reset-failed", unit)


def has_foreign_backend() -> bool:
    """Say whether a backend runs that is not our unit's, as one that was started by hand."""
    try:
        with open(layout.STATE / "state.lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        pid = attempt("systemctl", "show", "--value", "-p", "MainPID", layout.BACKEND_UNIT) if has_systemd() else None
        return pid is None or pid.stdout.strip() in ("", "0")
    except FileNotFoundError:
        pass
    return False


def busy_slivers(node: Layout) -> list[str]:
    """Those with a run or a topology."""
    slivers = netconfig(node.netconfig, "admin", "slivers")["slivers"] if is_active(layout.BACKEND_UNIT) else []
    return [each["name"] for each in slivers if each["runs"] or each["use"]["topologies"]]


def hold_once_idle(node: Layout, seconds: int, *, interrupt: bool) -> None:
    """Wait until no run or topology is under way, and then let none start. Users go on as usual meanwhile."""
    deadline = time.monotonic() + seconds
    while True:
        is_late = time.monotonic() >= deadline
        if (is_late and interrupt) or not (busy := busy_slivers(node)):
            hold()
            is_clear = False
            try:
                is_clear = (is_late and interrupt) or not (busy := busy_slivers(node))
            finally:
                if not is_clear:
                    entries.write(layout.HOLD, None)
            if is_clear:
                return
        if is_late:
            raise NodeError(
                f"the engine must restart, but after {seconds} s there are still runs or topologies of "
                f"{', '.join(busy[:10])}: try later, raise netconfig_wait_for_runs, or set netconfig_interrupt_runs"
            )
        time.sleep(1)


def hold() -> None:
    layout.STATE.mkdir(0o700, exist_ok=True)
    entries.write(layout.HOLD, entries.file(""))
