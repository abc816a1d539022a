"""Ends the processes on a topology's hosts, which would otherwise hold namespaces that lead nowhere."""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress

_LAST_WORDS_SECONDS = 2


class Sweeper:
    """A child of the keeper, so that it does its job even if the keeper is killed."""

    def __init__(self, namespaces: Collection[int]) -> None:
        waited_on, self._held = os.pipe()
        self._pid = os.fork()
        if self._pid:
            os.close(waited_on)
            return
        try:
            for meant_for_keeper in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(meant_for_keeper, signal.SIG_IGN)
            # Others learn of the keeper's end by its sockets. The namespaces stay, or their numbers could be reused.
            for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {waited_on, *namespaces}:
                with suppress(OSError):
                    os.close(descriptor)
            os.read(waited_on, 1)
            _end_processes({os.fstat(namespace).st_ino for namespace in namespaces})
        finally:
            os._exit(0)

    def sweep(self) -> None:
        os.close(self._held)
        os.waitpid(self._pid, 0)


def _end_processes(inodes: set[int]) -> None:
    deadline = time.monotonic() + _LAST_WORDS_SECONDS
    _signal_processes(inodes, signal.SIGTERM)
    while _signal_processes(inodes, 0) and time.monotonic() < deadline:
        time.sleep(0.02)
    while _signal_processes(inodes, signal.SIGKILL) and time.monotonic() < deadline + _LAST_WORDS_SECONDS:
        time.sleep(0.02)


def _signal_processes(inodes: set[int], number: int) -> int:
    count = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            # By its directory, so that a pid that is used again meanwhile is not hit.
            process = os.open(f"/proc/{pid}", os.O_RDONLY)
            try:
                if os.stat("ns/net", dir_fd=process).st_ino in inodes:
                    signal.pidfd_send_signal(process, number)
                    count += 1
            finally:
                os.close(process)
    return count
