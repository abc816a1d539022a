"""One run, from its check to its report. Its process asks for the link itself, so the backend learns its pid."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, NamedTuple

from netconfig.api.backend import Backend
from netconfig.api.channel import carries_pid
from netconfig.api.output_file import OutputFile
from netconfig.api.report_file import with_recordings
from netconfig.api.run_watcher import CaptureJob, Started, Watcher
from netconfig.api.user_files import UserFiles
from netconfig.shared import operations as ops
from netconfig.shared.errors import InvalidInputError, NetconfigError, UnavailableError
from netconfig.shared.links.words import link_words
from netconfig.shared.names import resolve_selector
from netconfig.shared.record import Json
from netconfig.shared.records import Report

if TYPE_CHECKING:
    from datetime import timedelta

    from typing_extensions import Self

    from netconfig.shared.sockets import Socket

FilePath = str | os.PathLike[str]
Pause = Callable[[float], object]

# How long the end of a run waits for a backend that is restarting.
PATIENCE_SECONDS = 20

# How long the end of a run waits for the traffic that its command left behind.
DRAIN_SECONDS = 10
QUIET_SECONDS = 0.1
RUN_VARIABLE = "NETCONFIG_RUN"

# A child that the command has just told to end has not outlived it.
_EXIT_SECONDS = 1
_RETRY_SECONDS = 0.2
_MAX_LABEL_WORDS = 64
_MAX_LABEL_WORD_CHARACTERS = 256


class RunSpec(NamedTuple):
    """What the user has asked for. `files` are those that are known already, as a report's are."""

    link: str | Sequence[str]
    command: Sequence[str]
    to: str | int = "any"
    report: FilePath | None = None
    tolerance: str | timedelta | None = None
    seed: int | None = None
    server: str | None = None
    capture: CaptureJob | None = None
    files: UserFiles | None = None


class Plan:
    """A run that has been checked, with its names resolved and its files read, so that little can fail after a fork.

    To run a command, enter it in a `with` block, and call `join_in_child` between the fork and the exec.
    """

    def __init__(self, backend: Backend, spec: RunSpec) -> None:
        if not carries_pid(backend.path):
            raise UnavailableError(
                "needs_socket",
                "a run needs a socket to the backend, and this sliver has only FIFOs: use a standing link, "
                "or ask the administrator for fd_netconfig",
            )
        # The caller's own process is moved, so the run is the caller's, under sudo too.
        self.backend = backend.acting_for(None)
        self.spec = spec
        self._file = None if spec.report is None else OutputFile(spec.report, "report")
        notes: list[str] = []
        words = link_words(spec.link, notes)
        self._files = spec.files or UserFiles(words)
        self._files.notes += (note for note in notes if note not in self._files.notes)
        tolerance = None if spec.tolerance is None else _time_text(spec.tolerance)
        self._order = ops.RunOrder(words=words, command=label(spec.command), tolerance=tolerance, seed=spec.seed)
        self._request = self._start_request()
        self.preview = self.backend.call_with_files(self._request.replace(dry_run=True), self._files)
        self.watcher = Watcher(self.backend, spec.capture, self._capture_request, self._connections)
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as self._resources:
            self._set_up()
            self._resources.enter_context(self.watcher)
            self._resources = self._resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def start(self, guard: int) -> ops.RunStarted:
        """Put the calling process on the link. If `guard` dies first, the run is killed."""
        request = self._files.attach_to(self._request.replace(guard=guard))
        return self.backend.with_uploads(lambda: self.backend.call(request), self._files.recordings)

    def join_in_child(self) -> dict[str, str] | None:
        """Put the calling process on the link, and return what to add to its environment, or None if it is refused."""
        run = self.watcher.announce_in_child(self._join)
        return None if run is None else {RUN_VARIABLE: str(run)}

    def drain(self, run: int, pause: Pause = time.sleep, most: float = DRAIN_SECONDS) -> None:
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
                pause(QUIET_SECONDS)

    def finish(self, run: int, pause: Pause = time.sleep) -> Report:
        """End the run. If the backend stays away, it ends the run by itself once it sees that the process has gone."""
        # A private backend that has ended does not come back.
        deadline = time.monotonic() + (PATIENCE_SECONDS if self.preview.mode == "service" else 0)
        self.watcher.stop()
        request = self._finish_request(ops.RunEnding(run=run, congestion_controls=self.watcher.congestion_controls))
        while True:
            try:
                return self.backend.call(request).report
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
            pause(_RETRY_SECONDS)

    def server_fault(self) -> str | None:
        """Say how the server has failed while the command ran, if it has."""
        return None

    def document(self, report: Report, returncode: int | None) -> Json:
        """Add what only this side knows: the command in full, how it ended, and the recordings of its traces."""
        whole = with_recordings(report, self.backend, self._files.recordings).to_dict()
        server = {} if self.spec.server is None else {"server": self.spec.server}
        return whole | {"command": list(self.spec.command), **server, "exit_status": returncode}

    def save(self, report: Report, returncode: int | None) -> None:
        if self._file:
            self._file.write_json(self.document(report, returncode))

    # What a run with a server does in its own way

    def _start_request(self) -> ops.Request[ops.RunStarted]:
        return ops.StartRun(**vars(self._order), selector=resolve_selector(str(self.spec.to)))

    def _set_up(self) -> None:
        """Prepare what the command needs before it is forked."""

    def _join(self) -> Started:
        started = self.start(os.getppid())
        assert started.run is not None
        return Started(started.run, started.cgroup_id)

    def _capture_request(self, run: int) -> ops.FetchCapture | ops.CaptureEdge:
        return ops.FetchCapture(run=run)

    def _connections(self, started: Started) -> list[Socket]:
        from contextlib import closing

        from netconfig.shared import sockets
        from netconfig.shared.netlink import Netlink

        with closing(Netlink(sockets.SOCKET_LISTING)) as kernel:
            found = sockets.list_sockets(kernel, "tcp", [sockets.ESTABLISHED], in_detail=True)
            return [each for each in found if each.cgroup_id == started.cgroup_id]

    def _finish_request(self, ending: ops.RunEnding) -> ops.Request[ops.OneReport]:
        return ops.FinishRun(**vars(ending))


def label(command: Sequence[str], most_characters: int = _MAX_LABEL_WORD_CHARACTERS) -> list[str]:
    """Shorten the command to what the backend keeps and shows: a few words of plain text."""
    words = [word if word.isprintable() else ascii(word)[1:-1] for word in command[:_MAX_LABEL_WORDS]]
    shortened = [word if len(word) <= most_characters else f"{word[: most_characters - 3]}..." for word in words]
    return [*shortened, "..."] if len(command) > _MAX_LABEL_WORDS else shortened


def _time_text(given: str | timedelta) -> str:
    if isinstance(given, str):
        return given
    from datetime import timedelta

    if not isinstance(given, timedelta):
        raise InvalidInputError("usage", "a tolerance is a text with a unit, such as '5ms', or a timedelta")
    return f"{given // timedelta(microseconds=1)}us"
