"""A backend that a client has started for itself, where no service is installed.

It serves while a client holds a lease or while it has a run or a topology, and then removes its directory.
`netconfig.api.private` is the other side.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from netconfig.shared import operations as ops
from netconfig.shared.private_directory import LEASE_GRANTED, RUN_DIRECTORY, STATE_DIRECTORY, clear_away
from netconfig.shared.records import Mode
from netconfigd.access.config import DEFAULT_CONFIG_FILE, Config, parse_config
from netconfigd.access.identity import NOBODY_UID
from netconfigd.errors import RequestError
from netconfigd.linux.peers import caller_of
from netconfigd.model import Caller
from netconfigd.server.listener import Listener

# How often it looks whether the runs and topologies that keep it have ended by themselves.
_LOOK_SECONDS = 0.5


def private_config() -> Config:
    """Return the default policy. A system account, such as a CI runner's, is served too, since it serves itself."""
    defaults = parse_config("", DEFAULT_CONFIG_FILE)
    return replace(defaults, path=None, min_uid=1, allowed_system_users=frozenset({str(NOBODY_UID)}))


class Leases:
    def __init__(self, mode: Mode) -> None:
        """Take over the listening socket, which is the standard input, and go into the background."""
        self.mode = mode
        self._listening = socket.socket(fileno=os.dup(0))
        self.directory = Path(self._listening.getsockname()).parent
        self.state_dir = self.directory / STATE_DIRECTORY
        self.run_dir = self.directory / RUN_DIRECTORY
        self._served_uids = {os.geteuid()}
        self._held: set[socket.socket] = set()
        self._given_up: list[socket.socket] = []
        self._has_news = asyncio.Event()
        if mode == "private-root":
            # Whoever has used sudo must reach the socket.
            self.directory.chmod(0o711)
        if os.fork():
            os._exit(0)
        with open(os.devnull, "r+b") as nowhere:
            for standard in range(3):
                os.dup2(nowhere.fileno(), standard)

    def check(self, caller: Caller, request: ops.Request[Any]) -> None:
        """Refuse strangers, and whatever would have to outlast this backend."""
        if caller.uid not in self._served_uids:
            raise RequestError("not_permitted", "this backend is private to whoever started it")
        if self.mode == "private-root" and isinstance(request, ops.StartTopology):
            message = "a topology would outlast the run under sudo, where you could not find it: bring it up outside"
            raise RequestError("not_permitted", message)
        is_possible = self.mode == "private-root" or not isinstance(request, ops.StartRun)
        if not is_possible or not (isinstance(request, ops.WITHOUT_SERVICE) or request.access.effect == "reads"):
            raise RequestError("not_permitted", "this needs netconfig's service, which is not installed here")

    async def grant_while_needed(self, is_busy: Callable[[], Awaitable[bool]]) -> None:
        """Return once nothing needs the backend. Those who gave up the last leases are left to wait for its end."""
        with closing(Listener(self._listening, self._grant)):
            await self._has_news.wait()
            while True:
                self._has_news.clear()
                is_needed = bool(self._held) or await is_busy()
                if self._has_news.is_set():
                    continue
                if not is_needed:
                    return
                while self._given_up:
                    self._given_up.pop().close()
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._has_news.wait(), None if self._held else _LOOK_SECONDS)

    def refuse(self, problem: str) -> None:
        """Tell those who wait for a lease why the backend cannot serve."""
        with suppress(OSError):
            self._listening.setblocking(False)
            while True:
                lease, _ = self._listening.accept()
                self._given_up.append(lease)
                with suppress(OSError):
                    lease.send(problem.encode())

    def clear_away(self) -> None:
        clear_away(self.directory)
        # The kernel closes them when the process has ended, and so tells their holders just that.
        for lease in self._given_up:
            lease.detach()

    def _grant(self, lease: socket.socket) -> None:
        if (sudo_user := caller_of(lease).sudo_user) and sudo_user.uid is not None:
            self._served_uids.add(sudo_user.uid)
        self._held.add(lease)
        asyncio.get_running_loop().add_reader(lease, self._release, lease)
        self._has_news.set()
        with suppress(OSError):
            lease.send(LEASE_GRANTED)

    def _release(self, lease: socket.socket) -> None:
        asyncio.get_running_loop().remove_reader(lease)
        self._held.remove(lease)
        self._given_up.append(lease)
        self._has_news.set()
