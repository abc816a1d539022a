"""Keeps a channel in each listed sliver's directory, and the way in for a vsys daemon's backends."""

import asyncio
import logging
import socket
from dataclasses import dataclass
from pathlib import Path

from netconfigd.server.channel_server import ChannelServer
from netconfigd.server.listener import Listener
from netconfigd.server.vsys.conf import VsysSettings, load_directories
from netconfigd.server.vsys.directory import FileId, open_directory, remove_socket
from netconfigd.server.vsys.reception import Reception

# Containers are made and remade while we run.
CHECK_SECONDS = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Channel:
    sliver: str
    listener: Listener
    socket_id: FileId
    # What the socket's owner and mode were derived from.
    access: tuple[int, bool]


class VsysChannels:
    def __init__(self, server: ChannelServer, run_dir: Path) -> None:
        self._server = server
        self._reception = Reception(server, run_dir)
        self._wanted: dict[str, str] = {}
        self._channels: dict[str, _Channel] = {}
        self._problems: list[str] = []
        self._changing = asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None

    async def start(self, wanted: dict[str, str]) -> None:
        """Serve the directories in `wanted`, which gives the sliver of each."""
        self._reception.start()
        await self._serve(wanted)

    async def reload(self, settings: VsysSettings) -> list[str]:
        """Read both files again, and return what is wrong. If either is bad, the channels stay as they are."""
        try:
            wanted = load_directories(settings)
        except ValueError as error:
            log.error("%s", problem := f"{error}. The slivers' channels stay as they were")
            return [problem]
        await self._serve(wanted)
        return self._problems

    async def stop(self) -> None:
        self._reception.stop()
        async with self._changing:
            self._stop_keeper()
            self._wanted = {}
            for path in list(self._channels):
                self._close(path)

    async def _serve(self, wanted: dict[str, str]) -> None:
        async with self._changing:
            self._stop_keeper()
            for path, sliver in self._wanted.items():
                if wanted.get(path) != sliver:
                    self._close(path)
                    self._server.hang_up_on(sliver)
            self._wanted = wanted
            await self._mend()
            if wanted:
                self._keeper = asyncio.create_task(self._keep())

    def _stop_keeper(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            self._keeper = None

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            async with self._changing:
                await self._mend()

    async def _mend(self) -> None:
        problems = []
        claimed: dict[FileId, str] = {}
        # Those that are served come first, so that a second name for a directory cannot take it over.
        for path in sorted(self._wanted, key=lambda path: path not in self._channels):
            try:
                self._open(path, self._wanted[path], claimed)
            except OSError as error:
                self._close(path)
                problems.append(_problem(self._wanted[path], path, error))
            await asyncio.sleep(0)
        for problem in sorted(set(problems) - set(self._problems)):
            log.warning("%s", problem)
        self._problems = problems

    def _open(self, path: str, sliver: str, claimed: dict[FileId, str]) -> None:
        with open_directory(path) as directory:
            if claimed.setdefault(directory.id, path) != path:
                raise OSError(f"it is the same directory as {claimed[directory.id]}")
            access = (directory.status.st_uid, directory.is_public)
            old = self._channels.get(path)
            if old and (old.socket_id, old.access) == (directory.socket_id(), access):
                return
            listening, socket_id = directory.listen()

        def accept(connection: socket.socket) -> None:
            self._server.accept(connection, sliver)

        if old:
            old.listener.close()
        self._channels[path] = _Channel(sliver, Listener(listening, accept), socket_id, access)

    def _close(self, path: str) -> None:
        if channel := self._channels.pop(path, None):
            remove_socket(path, channel.socket_id)
            channel.listener.close()


def unreachable(wanted: dict[str, str]) -> list[str]:
    """Return what a reload would say of the directories that cannot be opened."""
    problems = []
    for path, sliver in wanted.items():
        try:
            with open_directory(path):
                pass
        except OSError as error:
            problems.append(_problem(sliver, path, error))
    return problems


def _problem(sliver: str, path: str, error: OSError) -> str:
    return f"{sliver} has no channel in {path}: {error.strerror or error}"
