"""A link for one process and its children. The process asks for it itself, so the kernel tells the backend its pid."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from netconfig.api.backend import Backend
from netconfig.api.channel import carries_pid
from netconfig.api.output_file import OutputFile
from netconfig.api.user_files import UserFiles
from netconfig.shared import operations as ops
from netconfig.shared.errors import FidelityError, InvalidInputError, NetconfigError, UnavailableError, backend_error
from netconfig.shared.links.words import link_words
from netconfig.shared.names import resolve_selector
from netconfig.shared.record import Json
from netconfig.shared.records import Link, Report

if TYPE_CHECKING:
    from datetime import timedelta

FilePath = str | os.PathLike[str]

# How long the end of a run waits for a backend that is restarting.
PATIENCE_SECONDS = 20

# How long the end of a run waits for the traffic that its command left behind.
DRAIN_SECONDS = 10

_QUIET_SECONDS = 0.1
# A child that the command has just told to end has not outlived it.
_EXIT_SECONDS = 1
_RETRY_SECONDS = 0.2
_MAX_LABEL_WORDS = 64
_MAX_LABEL_WORD_CHARACTERS = 256
# The child must be able to write its outcome to a pipe that nobody reads yet, which may hold as little as one page.
_MAX_OUTCOME_BYTES = 4096


class Run:
    """A link that this process has to itself. `link` is as it began, and `final_report` is set when it ends."""

    def __init__(self, backend: Backend, id: int, link: Link) -> None:
        self._backend = backend
        self.id = id
        self.link = link
        self.final_report: Report | None = None

    def report(self) -> Report:
        """Return the report as it stands now."""
        return self.final_report or self._backend.call(ops.FetchReport(run=self.id)).report

    def __repr__(self) -> str:
        return f"Run(id={self.id})"


class CompletedRun:
    """A command that has ended. The first four fields are those of `subprocess.CompletedProcess`."""

    def __init__(self, args: list[str], returncode: int, stdout: Any, stderr: Any, report: Report) -> None:
        self.args = args
        self.returncode = returncode
        self.stdout = stdout
        self.stderr = stderr
        self.report = report

    def __repr__(self) -> str:
        return f"CompletedRun(args={self.args!r}, returncode={self.returncode}, fidelity={self.report.link.fidelity!r})"


class Plan:
    """A run that has been checked, with its names resolved and its files read, so that little can fail after a fork."""

    def __init__(
        self,
        backend: Backend,
        link: str | Sequence[str],
        to: str | int,
        command: Sequence[str],
        file: FilePath | None,
        tolerance: str | timedelta | None,
    ) -> None:
        if not carries_pid(backend.path):
            raise UnavailableError(
                "needs_socket",
                "a run needs a socket to the backend, and this sliver has only FIFOs: use a standing link, "
                "or ask the administrator for fd_netconfig",
            )
        # The caller's own process is moved, so the run is the caller's, under sudo too.
        self.backend = backend.acting_for(None)
        self._command = list(command)
        self._file = None if file is None else OutputFile(file, "report")
        self.has_file = file is not None
        words = link_words(link)
        files = UserFiles(words)
        self._request = ops.StartRun(
            words=words,
            selector=resolve_selector(str(to)),
            command=_label(command),
            tolerance=None if tolerance is None else _time_text(tolerance),
        )
        self._files = files
        self.preview = self.backend.call_with_files(self._request.replace(dry_run=True), files)

    def start(self, guard: int) -> tuple[int, Link]:
        """Put the calling process on the link, and return the run's id. If `guard` dies first, the run is killed."""
        request = self._files.attach_to(self._request.replace(guard=guard))
        started = self.backend.with_uploads(lambda: self.backend.call(request), self._files.recordings)
        assert started.run is not None
        return started.run, started.links[0]

    def start_in_child(self, pipe: int) -> bool:
        """Do `start` between a fork and an exec, and leave the outcome in a pipe for `read_outcome`."""
        try:
            outcome: Json = {"run": self.start(os.getppid())[0]}
        except NetconfigError as error:
            # As JSON, a character takes 12 bytes at most.
            message = error.message[: None if error.message.isascii() else _MAX_OUTCOME_BYTES // 16]
            outcome = {"code": error.code, "message": message[: _MAX_OUTCOME_BYTES // 3]}
        os.write(pipe, json.dumps(outcome).encode())
        return "run" in outcome

    def drain(self, run: int, pause: Callable[[float], object] = time.sleep, most: float = DRAIN_SECONDS) -> None:
        """Wait until the link is empty and quiet. A command that writes and exits leaves its traffic still to come."""
        deadline, seen = time.monotonic() + most + self.preview.links[0].round_trip_ns / 1e9, 0
        processes_deadline = time.monotonic() + _EXIT_SECONDS
        with suppress(NetconfigError):
            while time.monotonic() < deadline:
                traffic = self.backend.call(ops.RunTraffic(run=run))
                may_be_exiting = traffic.processes and time.monotonic() < processes_deadline
                if traffic.moved == seen and not traffic.under_way and not may_be_exiting:
                    return
                seen = traffic.moved
                pause(_QUIET_SECONDS)

    def finish(self, run: int, pause: Callable[[float], object] = time.sleep) -> Report:
        """End the run. If the backend stays away, it ends the run by itself once it sees that the process has gone."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self.backend.call(ops.FinishRun(run=run)).report
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
            pause(_RETRY_SECONDS)

    def document(self, report: Report, returncode: int | None) -> Json:
        """Add what only this side knows: the command in full, and how it ended."""
        return report.to_dict() | {"command": self._command, "exit_status": returncode}

    def save(self, report: Report, returncode: int | None) -> None:
        if self._file:
            self._file.write_json(self.document(report, returncode))


def read_outcome(pipe: int) -> int | None:
    """Return the run that a child started, or None if it never got that far. Raise the refusal that it met."""
    os.set_blocking(pipe, False)
    try:
        outcome = json.loads(os.read(pipe, _MAX_OUTCOME_BYTES))
    except (BlockingIOError, ValueError):
        return None
    if "run" not in outcome:
        raise backend_error(outcome["code"], outcome["message"])
    return int(outcome["run"])


def require_fidelity(report: Report) -> None:
    if report.faults:
        error = FidelityError("fidelity", "; ".join(report.faults))
        error.report = report
        raise error


@contextmanager
def _stand_in() -> Iterator[int]:
    """Give the pid of an idle process that stays in our cgroup, for a batch system to find when it ends the job."""
    import subprocess

    # Its input ends when we do, but also when we execute another program.
    script = 'read line; while kill -0 "$PPID"; do sleep 1; done'
    with subprocess.Popen(
        ["/bin/sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@contextmanager
def own_link(plan: Plan, *, strict: bool) -> Iterator[Run]:
    with _stand_in() as guard, _own_link(plan, guard, strict=strict) as run:
        yield run


@contextmanager
def _own_link(plan: Plan, guard: int, *, strict: bool) -> Iterator[Run]:
    run = Run(plan.backend, *plan.start(guard))
    try:
        yield run
    except BaseException:
        # The block's own failure is the one to tell.
        with suppress(NetconfigError):
            run.final_report = plan.finish(run.id)
            plan.save(run.final_report, None)
        raise
    plan.drain(run.id)
    run.final_report = plan.finish(run.id)
    plan.save(run.final_report, None)
    if strict:
        require_fidelity(run.final_report)


def command_words(command: Sequence[FilePath]) -> list[str]:
    if isinstance(command, str | bytes) or not command:
        raise InvalidInputError("usage", "the command must be a list of words, such as ['curl', 'http://example.org']")
    return [os.fsdecode(word) for word in command]


def run_command(plan: Plan, command: list[str], options: dict[str, Any], *, strict: bool) -> CompletedRun:
    import subprocess

    check, prepare = options.pop("check", False), options.pop("preexec_fn", None)
    reading, writing = os.pipe()

    def join_or_leave() -> None:
        if not plan.start_in_child(writing):
            os._exit(1)
        if prepare:
            prepare()

    try:
        try:
            done = subprocess.run(command, preexec_fn=join_or_leave, **options)
        except BaseException:
            with suppress(NetconfigError):
                if (run := read_outcome(reading)) is not None:
                    plan.save(plan.finish(run), None)
            raise
        run = read_outcome(reading)
    finally:
        os.close(reading)
        os.close(writing)
    if run is None:
        raise NetconfigError("not_started", "the command was killed before it had its link: run it again")
    plan.drain(run)
    report = plan.finish(run)
    plan.save(report, done.returncode)
    if check:
        done.check_returncode()
    if strict and done.returncode == 0:
        require_fidelity(report)
    return CompletedRun(command, done.returncode, done.stdout, done.stderr, report)


def _time_text(given: str | timedelta) -> str:
    if isinstance(given, str):
        return given
    from datetime import timedelta

    if not isinstance(given, timedelta):
        raise InvalidInputError("usage", "a tolerance is a text with a unit, such as '5ms', or a timedelta")
    return f"{given // timedelta(microseconds=1)}us"


def _label(command: Sequence[str]) -> list[str]:
    """Shorten the command to what the backend keeps and shows: a few words of plain text."""
    words = [word if word.isprintable() else ascii(word)[1:-1] for word in command[:_MAX_LABEL_WORDS]]
    most = _MAX_LABEL_WORD_CHARACTERS
    label = [word if len(word) <= most else f"{word[: most - 3]}..." for word in words]
    return [*label, "..."] if len(command) > _MAX_LABEL_WORDS else label
