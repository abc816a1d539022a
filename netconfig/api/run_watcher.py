"""Learns a run's id from the child that has started it, and watches its traffic from a thread meanwhile."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from netconfig.api.backend import Backend
from netconfig.api.output_file import OutputFile
from netconfig.shared import operations as ops
from netconfig.shared.errors import NetconfigError, backend_error
from netconfig.shared.record import Json

if TYPE_CHECKING:
    from netconfig.api.capture import Capture
    from netconfig.shared.sockets import Socket

# The child must be able to write its outcome to a pipe that nobody reads yet, which may hold as little as one page.
_MAX_OUTCOME_BYTES = 4096
# Connections are looked at soon, since many are brief, and then less often, since a node may have very many.
_FIRST_LOOK_SECONDS = 0.02
_LONGEST_LOOK_SECONDS = 2
_LOOK_GROWTH = 1.5


class Started(NamedTuple):
    run: int
    cgroup_id: int | None = None


class CaptureJob(NamedTuple):
    """What to do with a run's packets. `consume` gets the capture, and what tells that the run is over."""

    consume: Callable[[Capture, Callable[[], bool]], None]
    snap_bytes: int | None = None


def capture_to_file(path: str | os.PathLike[str], snap_bytes: int | None = None) -> CaptureJob:
    output = OutputFile(path, "capture")
    return CaptureJob(lambda capture, is_done: capture.save(output, is_done), snap_bytes)


class Watcher:
    """`problem` says why the capture is not whole, if it is not."""

    def __init__(
        self,
        backend: Backend,
        job: CaptureJob | None,
        capture_request: Callable[[int], ops.FetchCapture | ops.CaptureEdge],
        list_connections: Callable[[Started], list[Socket]],
    ) -> None:
        self._backend = backend
        self._job = job
        self._capture_request = capture_request
        self._list_connections = list_connections
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._outcome: Json = {}
        self._has_outcome = threading.Event()
        self._is_over = threading.Event()
        self._next_look = 0.0
        self._look_seconds = _FIRST_LOOK_SECONDS
        self.congestion_controls: list[str] = []
        self.capture: Capture | None = None
        self.problem: NetconfigError | None = None

    def __enter__(self) -> None:
        self._reading, self._writing = os.pipe()

    def __exit__(self, *_: object) -> None:
        self._unblock()
        self.stop()
        os.close(self._reading)
        os.close(self._writing)

    def announce_in_child(self, join: Callable[[], Started]) -> int | None:
        """Join the link, and start any capture before the first packet. Return the run's id, or None for a refusal."""
        try:
            started = join()
            outcome: Json = started._asdict()
            if self._job:
                begun = self._backend.call(self._capture_request(started.run).replace(limit=self._job.snap_bytes))
                outcome |= {"capture": begun.id, "link": _cut_to_fit(begun.link)}
        except NetconfigError as error:
            outcome = {"code": error.code, "message": _cut_to_fit(error.message)}
        os.write(self._writing, json.dumps(outcome).encode())
        return outcome.get("run")

    def start(self) -> None:
        """Do this before or after the fork. Until the child has spoken, the thread holds no lock that it could need."""
        self._thread.start()

    def run_id(self) -> int | None:
        """After the child's end, return its run, or None if it never got that far. Raise the refusal that it met."""
        self._unblock()
        self._has_outcome.wait()
        if "code" in self._outcome:
            raise backend_error(self._outcome["code"], self._outcome["message"])
        return self._outcome.get("run")

    def stop(self) -> None:
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join()

    def _unblock(self) -> None:
        os.write(self._writing, b"\n")

    def _watch(self) -> None:
        self._outcome = json.loads(os.read(self._reading, _MAX_OUTCOME_BYTES).strip() or "{}")
        self._has_outcome.set()
        if self._job and "capture" in self._outcome:
            self._consume(self._job)
        while "run" in self._outcome and not self._is_over.wait(self._next_look - time.monotonic()):
            self._look_at_connections()

    def _consume(self, job: CaptureJob) -> None:
        from netconfig.api.capture import Capture

        def is_done() -> bool:
            self._look_at_connections()
            return self._is_over.is_set()

        request = self._capture_request(self._outcome["run"]).replace(id=self._outcome["capture"], limit=job.snap_bytes)
        self.capture = Capture(self._backend, request, self._outcome["link"], self._is_over.wait)
        try:
            job.consume(self.capture, is_done)
        except NetconfigError as error:
            self.problem = error
        except OSError as error:
            self.problem = NetconfigError("write_failed", f"the capture could not be written ({error.strerror})")

    def _look_at_connections(self) -> None:
        if time.monotonic() < self._next_look:
            return
        with suppress(OSError):
            connections = self._list_connections(Started(self._outcome["run"], self._outcome["cgroup_id"]))
            names = {each.congestion_control for each in connections if each.congestion_control}
            self.congestion_controls = sorted({*self.congestion_controls, *names})
        self._next_look = time.monotonic() + self._look_seconds
        self._look_seconds = min(self._look_seconds * _LOOK_GROWTH, _LONGEST_LOOK_SECONDS)


def _cut_to_fit(text: str) -> str:
    # As JSON, a character takes 12 bytes at most.
    return text[: _MAX_OUTCOME_BYTES // (3 if text.isascii() else 16)]
