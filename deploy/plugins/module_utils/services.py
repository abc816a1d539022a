"""Our units, and the experiments that a restart of the engine would disturb."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Iterable

from . import layout
from .command import NodeError, attempt, netconfig, run

# The backend stops before the engine, so that it saves the counters.
START_ORDER = (layout.ENGINE_UNIT, layout.BACKEND_UNIT, layout.WEB_SOCKET_UNIT, layout.WEB_UNIT)


def is_active(unit: str) -> bool:
    return attempt("systemctl", "is-active", "--quiet", unit).returncode == 0


def is_enabled(unit: str) -> bool:
    return attempt("systemctl", "is-enabled", "--quiet", unit).returncode == 0


def stop(units: Iterable[str]) -> None:
    for unit in sorted(units, key=START_ORDER.index, reverse=True):
        if (layout.UNITS / unit).exists():
            run("systemctl", "stop", unit)


def start(units: Iterable[str]) -> None:
    for unit in sorted(units, key=START_ORDER.index):
        # A visitor may have made the socket start the dashboard again, from the files that have been replaced since.
        verb = "restart" if unit == layout.WEB_UNIT else "start"
        if (layout.UNITS / unit).exists() and attempt("systemctl", verb, unit).returncode != 0:
            log = attempt("journalctl", f"--unit={unit}", "--lines=8", "--output=cat", "--no-pager").stdout
            raise NodeError(f"{unit} did not start: {' '.join(log.split())}")


def forget(units: Iterable[str]) -> None:
    """Do this before their files go."""
    for unit in units:
        attempt("systemctl", "disable", "--now", unit)
        attempt("systemctl", "reset-failed", unit)


def has_foreign_backend() -> bool:
    if not (layout.UNITS / layout.BACKEND_UNIT).exists():
        try:
            with open(layout.STATE / "state.lock", "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
    return layout.MADE_BY_HAND.exists()


def busy_slivers() -> list[str]:
    """Those with a run or a topology."""
    slivers = netconfig(layout.NETCONFIG, "admin", "slivers")["slivers"] if is_active(layout.BACKEND_UNIT) else []
    return [each["name"] for each in slivers if each["runs"] or each["use"]["topologies"]]


def hold_once_idle(seconds: int, *, interrupt: bool) -> None:
    """Wait until no run or topology is under way, and then let none start. Users go on as usual meanwhile."""
    deadline = time.monotonic() + seconds
    while True:
        is_late = time.monotonic() >= deadline
        if (is_late and interrupt) or not (busy := busy_slivers()):
            hold()
            is_clear = False
            try:
                is_clear = (is_late and interrupt) or not (busy := busy_slivers())
            finally:
                if not is_clear:
                    layout.write(layout.HOLD, None)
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
    layout.write(layout.HOLD, layout.file(""))
