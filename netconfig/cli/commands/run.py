"""`netconfig run`"""

import errno
import json
import os
import sys
from contextlib import suppress

from netconfig.api.backend import Backend
from netconfig.api.channel import find_socket
from netconfig.api.render import link_name, link_rows
from netconfig.api.runs import DRAIN_SECONDS, PATIENCE_SECONDS, Plan, read_outcome
from netconfig.cli import foreground
from netconfig.cli.arguments import Invocation
from netconfig.cli.commands.links import print_change
from netconfig.cli.printing import print_progress, write_lines
from netconfig.cli.table import LINK_TYPES
from netconfig.shared.errors import FidelityError, LinkNotFoundError, NetconfigError, UnavailableError, quote
from netconfig.shared.flags import usage_error
from netconfig.shared.records import Report

_CANNOT_EXECUTE_STATUS = 126
_NOT_FOUND_STATUS = 127
_REPLY_SECONDS = 60


def run_command(invocation: Invocation) -> int:
    link, command, flags = invocation.words, invocation.after_dashes, invocation.flags
    if link[0].lower() in LINK_TYPES:
        raise usage_error(
            "'run' takes a link with no type, and any selector after --to, such as 'run profile 3g --to 443 -- COMMAND'"
        )
    backend = Backend(find_socket(), None, _REPLY_SECONDS, on_progress=print_progress)
    plan = Plan(backend, link, flags.get("--to", "any"), command, flags.get("--report"), flags.get("--tolerance"))
    if invocation.dry_run:
        print_change(invocation, plan.preview)
        return 0
    if not invocation.json:
        _tell([f"netconfig: note: {note}" for note in plan.preview.notes])
    returncode = _run(plan, command, as_json=invocation.json, strict="--strict" in flags)
    if returncode < 0:
        foreground.die_by(-returncode)
    return returncode


def _run(plan: Plan, command: list[str], *, as_json: bool, strict: bool) -> int:
    reading, writing = os.pipe()
    try:
        returncode = foreground.Foreground(command, lambda: plan.start_in_child(writing)).wait()
    except OSError as error:
        status = _explain_failure_to_start(command[0], error)
        if (run := read_outcome(reading)) is not None:
            with suppress(NetconfigError, InterruptedError, BrokenPipeError):
                plan.save(plan.finish(run, foreground.pause), status)
        return status
    if (run := read_outcome(reading)) is None:
        return returncode
    # A failure of ours shows in the status only where the command has none of its own to tell.
    own_status = _conclude(plan, run, returncode, as_json=as_json, strict=strict)
    return returncode or own_status


def _conclude(plan: Plan, run: int, returncode: int, *, as_json: bool, strict: bool) -> int:
    # The end of the run must not wait a whole minute for a backend that is stuck.
    plan.backend.timeout = PATIENCE_SECONDS
    later = f"'netconfig report run {run}{' --sliver root' if os.geteuid() == 0 and 'SUDO_UID' in os.environ else ''}'"
    # Whoever ended the command with a signal is waiting for the prompt.
    with suppress(InterruptedError):
        plan.drain(run, foreground.pause, 0 if returncode < 0 else DRAIN_SECONDS)
    try:
        report = plan.finish(run, _Waiter().pause)
    except (NetconfigError, InterruptedError) as error:
        _tell([f"netconfig: the command has ended, but its report is missing: {str(error) or 'interrupted'}"])
        if isinstance(error, LinkNotFoundError):
            _tell(["netconfig: the link was removed while the command ran, and its report is no longer kept"])
        else:
            _tell([f"netconfig: once the backend is back, {later} gives it"])
        if strict:
            return FidelityError.exit_status
        return UnavailableError.exit_status if plan.has_file else 0
    status, complaints = 0, []
    try:
        plan.save(report, returncode)
    except (NetconfigError, BrokenPipeError) as error:
        status, complaints = 1, [f"netconfig: {error}; {later} gives the report"]
    if strict and report.faults:
        status = FidelityError.exit_status
        complaints += [] if as_json else [f"netconfig: --strict: {fault}" for fault in report.faults]
    _tell([*complaints, json.dumps(plan.document(report, returncode))] if as_json else _summary(report) + complaints)
    return status


class _Waiter:
    """Says once why the prompt has not come back."""

    def __init__(self) -> None:
        self._has_spoken = False

    def pause(self, seconds: float) -> None:
        if not self._has_spoken and sys.stderr and sys.stderr.isatty():
            _tell([f"netconfig: waiting up to {PATIENCE_SECONDS} s for netconfigd, which has the report"])
        self._has_spoken = True
        foreground.pause(seconds)


def _summary(report: Report) -> list[str]:
    ending = "" if report.end == "finished" else f", which was {report.end} before the command ended"
    return [f"netconfig: {link_name(report.link)}{ending}", *link_rows(report.link, None)]


def _explain_failure_to_start(name: str, error: OSError) -> int:
    if error.errno == errno.ENOENT:
        remedy = "check its #! line" if os.path.isfile(name) and "/" in name else "check its spelling and your PATH"
        _tell([f"netconfig: command {quote(name)} not found: {remedy}"])
        return _NOT_FOUND_STATUS
    _tell([f"netconfig: cannot execute {quote(name)} ({error.strerror}): check that it is a program that you may run"])
    return _CANNOT_EXECUTE_STATUS


def _tell(lines: list[str]) -> None:
    """Write to stderr. The terminal may have hung up, which must not change the exit status."""
    try:
        write_lines(lines, sys.stderr)
    except OSError:
        # Otherwise Python would try again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
