"""Starts and stops `dummynetd`, in such a way that it outlives a backend that is killed, unless that is private.

An engine that a backend starts inherits a lock on a file that holds its pid. While the lock is held, that pid is that
engine, so the next backend can tell it from one started separately, and can never signal a stranger.
"""

import logging
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from netconfig.shared.records import Mode
from netconfigd.engine.client import EngineDownError, EngineStartError
from netconfigd.store.directories import open_private, try_lock

_PROGRAM = "dummynetd"
_OPTIONS: dict[Mode, list[str]] = {
    "service": [],
    "private": ["--ends-with-input", "--topologies-only"],
    "private-root": ["--ends-with-input"],
}
_START_SECONDS = 30
_STOP_SECONDS = 5
_EXIT_POLL_SECONDS = 0.01
_MAX_MESSAGE_BYTES = 256 * 1024

log = logging.getLogger(__name__)


class EngineProcess:
    def __init__(self, run_dir: Path, state_dir: Path, mode: Mode = "service") -> None:
        self._mode = mode
        self._run_dir = run_dir
        self._state_dir = state_dir
        self._pid_file = run_dir / "supervised-engine.pid"
        # A file, as a pipe would break under the engine when the backend is killed.
        self._message_file = run_dir / "supervised-engine.log"
        self._child: subprocess.Popen[bytes] | None = None

    def is_running(self) -> bool:
        """Say whether an engine that this or an earlier backend started is alive."""
        with open_private(self._pid_file) as pid_file:
            return not try_lock(pid_file)

    def start(self) -> None:
        """Return once the engine is ready, or raise EngineStartError with its own words for why it is not."""
        command = [_find_program(), "--run-dir", str(self._run_dir), "--state-dir", str(self._state_dir)]
        command += _OPTIONS[self._mode]
        environment = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
        with open_private(self._pid_file) as pid_file, open_private(self._message_file) as messages:
            try_lock(pid_file)
            pid_file.truncate(0)
            try:
                # Its own process group keeps Ctrl-C from it, so that the backend can read the counters a last time.
                # A session of its own would be scheduled as a group, in which its niceness counted for nothing.
                child = self._child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL if self._mode == "service" else subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=messages,
                    env=environment,
                    pass_fds=[pid_file.fileno()],
                    preexec_fn=os.setpgrp,
                )
            except OSError as error:
                raise EngineStartError(f"cannot run {command[0]}: {error.strerror}") from None
            pid_file.write(f"{child.pid}\n".encode())
        assert child.stdout is not None
        with child.stdout as output:
            if select.select([output], [], [], _START_SECONDS)[0] and output.readline().strip() == b"ready":
                return
        self.stop()
        silence = f"{_PROGRAM} ended with status {child.returncode} before it was ready"
        *details, cause = self._take_messages().splitlines() or [silence]
        raise EngineStartError(cause.removeprefix(f"{_PROGRAM}: "), details)

    def absence_of_separate_engine(self) -> EngineDownError:
        """Give the cause that an engine of another service has left behind, if it has."""
        try:
            return EngineStartError((self._run_dir / "dummynet.failure").read_text().strip())
        except OSError:
            return EngineDownError("its own service has not started it")

    def stop(self) -> None:
        """End the engine cleanly, if a backend started it."""
        self._end_with(signal.SIGTERM)
        self.kill()

    def kill(self) -> None:
        """End a stuck engine, or clear up after a dead one, if a backend started it."""
        self._end_with(signal.SIGKILL)
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_STOP_SECONDS)
            self._child = None

    def relay_messages(self) -> None:
        """Copy what the engine has written on its standard error to the backend's log."""
        for line in self._take_messages().splitlines():
            log.warning("%s", line)

    def _end_with(self, signal_number: int) -> None:
        if not self.is_running():
            return
        # The pid is missing only if a backend was killed in the instant between starting the engine and noting it.
        with suppress(ProcessLookupError, ValueError):
            os.kill(int(self._pid_file.read_text()), signal_number)
        deadline = time.monotonic() + _STOP_SECONDS
        while self.is_running() and time.monotonic() < deadline:
            time.sleep(_EXIT_POLL_SECONDS)

    def _take_messages(self) -> str:
        with open_private(self._message_file) as messages:
            messages.seek(0)
            text = messages.read(_MAX_MESSAGE_BYTES)
            if text:
                messages.truncate(0)
        return text.decode(errors="replace")


def _find_program() -> str:
    script = Path(sys.argv[0])
    beside = os.pathsep.join([str(script.absolute().parent), str(script.resolve().parent)])
    program = shutil.which(_PROGRAM, path=beside) or shutil.which(_PROGRAM)
    if program is None:
        raise EngineStartError(f"{_PROGRAM} is neither beside netconfigd nor on PATH: install netconfig again")
    return program
