"""Runs a plan's command in the foreground, and tells how its link has fared."""

import errno
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from netconfig.api.render import link_name, link_rows, mode_rows
from netconfig.api.run_plan import DRAIN_SECONDS, PATIENCE_SECONDS, Plan
from netconfig.cli import foreground
from netconfig.cli.printing import write_lines
from netconfig.shared.errors import FidelityError, LinkNotFoundError, NetconfigError, UnavailableError, quote
from netconfig.shared.records import Report

# How long a run waits for each of the backend's replies.
REPLY_SECONDS = 60

_CANNOT_EXECUTE_STATUS = 126
_NOT_FOUND_STATUS = 127


def _summary(report: Report) -> list[str]:
    ending = "" if report.end == "finished" else f", which was {report.end} before the command ended"
    return [f"netconfig: {link_name(report.link)}{ending}", *link_rows(report.link, None), *mode_rows(report.mode)]


class Manner(NamedTuple):
    """How a run deals with its user. `on_start` gets the command's pid."""

    as_json: bool = False
    strict: bool = False
    summarise: Callable[[Report], list[str]] = _summary
    on_start: Callable[[int], object] = lambda pid: None


def run_in_foreground(plan: Plan, manner: Manner) -> int:
    """Return the exit status, or minus the signal that has killed the command."""
    command = list(plan.spec.command)
    with plan:
        child = foreground.Foreground(command, plan.join_in_child)
        # Only now, so that the thread has the signals blocked too.
        plan.watcher.start()
        manner.on_start(child.pid)
        try:
            returncode = child.wait()
        except OSError as error:
            status = _explain_failure_to_start(command[0], error)
            if (run := plan.watcher.run_id()) is not None:
                with suppress(NetconfigError, InterruptedError, BrokenPipeError):
                    plan.save(plan.finish(run, foreground.pause), status)
            return status
        if (run := plan.watcher.run_id()) is None:
            return returncode
        own_status, lines = _conclude(plan, run, returncode, manner)
    # A server has written its last words by now.
    tell(lines)
    # A failure of ours shows in the status only where the command has none of its own to tell.
    return returncode or own_status


def exit_like(returncode: int) -> int:
    if returncode < 0:
        foreground.die_by(-returncode)
    return returncode


def tell(lines: list[str]) -> None:
    """Write to stderr. The terminal may have hung up, which must not change the exit status."""
    try:
        write_lines(lines, sys.stderr)
    except OSError:
        # Otherwise Python would try again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _conclude(plan: Plan, run: int, returncode: int, manner: Manner) -> tuple[int, list[str]]:
    """End the run. Return our own exit status, and what to tell the user."""
    # The end of the run must not wait a whole minute for a backend that is stuck.
    plan.backend.timeout = PATIENCE_SECONDS
    later = f"'netconfig report run {run}{' --sliver root' if os.geteuid() == 0 and 'SUDO_UID' in os.environ else ''}'"
    # Whoever ended the command with a signal is waiting for the prompt.
    with suppress(InterruptedError):
        plan.drain(run, foreground.pause, 0 if returncode < 0 else DRAIN_SECONDS)
    server_fault = plan.server_fault()
    try:
        report = plan.finish(run, _Waiter().pause)
    except (NetconfigError, InterruptedError) as error:
        if plan.preview.mode != "service":
            problem = "the private backend ended before the command did, so there was no link from then on"
            return UnavailableError.exit_status, [f"netconfig: {problem}, and there is no report: run it again"]
        lines = [f"netconfig: the command has ended, but its report is missing: {str(error) or 'interrupted'}"]
        if isinstance(error, LinkNotFoundError):
            lines.append("netconfig: the link was removed while the command ran, and its report is no longer kept")
        else:
            lines.append(f"netconfig: once the backend is back, {later} gives it")
        if manner.strict:
            return FidelityError.exit_status, lines
        return 0 if plan.spec.report is None else UnavailableError.exit_status, lines
    complaints = [f"netconfig: {fault}" for fault in (server_fault, plan.watcher.problem) if fault]
    try:
        plan.save(report, returncode)
    except (NetconfigError, BrokenPipeError) as error:
        if report.mode == "service":
            complaints.append(f"netconfig: {error}; {later} gives the report")
        else:
            complaints.append(f"netconfig: {error}; no service keeps the report, so it follows")
            complaints.append(json.dumps(report.to_dict()))
    status = 1 if complaints else 0
    if (capture := plan.watcher.capture) and capture.missed and capture.packets:
        complaints.append(f"netconfig: {capture.summary()}")
    if manner.strict and report.faults:
        status = FidelityError.exit_status
        complaints += [] if manner.as_json else [f"netconfig: --strict: {fault}" for fault in report.faults]
    if manner.as_json:
        return status, [*complaints, json.dumps(plan.document(report, returncode))]
    return status, manner.summarise(report) + complaints


class _Waiter:
    """Says once why the prompt has not come back."""

    def __init__(self) -> None:
        self._has_spoken = False

    def pause(self, seconds: float) -> None:
        if not self._has_spoken and sys.stderr and sys.stderr.isatty():
            tell([f"netconfig: waiting up to {PATIENCE_SECONDS} s for netconfigd, which has the report"])
        self._has_spoken = True
        foreground.pause(seconds)


def _explain_failure_to_start(name: str, error: OSError) -> int:
    if error.errno == errno.ENOENT:
        remedy = "check its #! line" if os.path.isfile(name) and "/" in name else "check its spelling and your PATH"
        tell([f"netconfig: command {quote(name)} not found: {remedy}"])
        return _NOT_FOUND_STATUS
    tell([f"netconfig: cannot execute {quote(name)} ({error.strerror}): check that it is a program that you may run"])
    return _CANNOT_EXECUTE_STATUS
