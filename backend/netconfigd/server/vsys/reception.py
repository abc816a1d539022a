"""Takes the connections that a vsys daemon's backends hand over."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path

from netconfigd.linux.peers import caller_of
from netconfigd.model import Caller
from netconfigd.server.channel_server import IDLE_SECONDS, ChannelServer
from netconfigd.server.listener import Listener, listen_in_run_dir
from netconfigd.server.vsys.conf import check_name
from netconfigd.server.vsys.handover import DIRECT, MAX_MESSAGE_BYTES, RELAYED, SOCKET_NAME, TAKEN
from netconfigd.server.vsys.tickets import Tickets

_MAX_WAITING = 256


class Reception:
    def __init__(self, server: ChannelServer, run_dir: Path) -> None:
        self._server = server
        self._path = run_dir / SOCKET_NAME
        self._tickets = Tickets(server.answer)
        self._listener: Listener | None = None
        self._waiting: dict[socket.socket, asyncio.TimerHandle] = {}

    def start(self) -> None:
        self._listener = Listener(listen_in_run_dir(self._path, 0o600, socket.SOCK_SEQPACKET), self._accept)

    def stop(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None
            self._path.unlink(missing_ok=True)
        for backend in list(self._waiting):
            self._dismiss(backend)

    def _accept(self, backend: socket.socket) -> None:
        if len(self._waiting) >= _MAX_WAITING:
            self._dismiss(next(iter(self._waiting)))
        loop = asyncio.get_running_loop()
        self._waiting[backend] = loop.call_later(IDLE_SECONDS, self._dismiss, backend)
        loop.add_reader(backend, self._receive, backend)

    def _dismiss(self, backend: socket.socket) -> None:
        self._waiting.pop(backend).cancel()
        asyncio.get_running_loop().remove_reader(backend)
        backend.close()

    def _receive(self, backend: socket.socket) -> None:
        descriptors: list[int] = []
        with suppress(OSError):
            message, descriptors, _, _ = socket.recv_fds(backend, MAX_MESSAGE_BYTES, 1)
            try:
                self._take(caller_of(backend), message.decode(), descriptors)
            except ValueError as error:
                backend.send(f"{error}: tell the administrator".encode())
            else:
                backend.send(TAKEN)
        for descriptor in descriptors:
            os.close(descriptor)
        self._dismiss(backend)

    def _take(self, backend: Caller, message: str, descriptors: list[int]) -> None:
        # The socket's mode is not enough: a container's root may have been given the whole run directory.
        if not self._server.limits(backend).administrator:
            raise ValueError("vsys must run as the node's root, outside every sliver")
        kind, _, name = message.partition(" ")
        if kind not in (DIRECT, RELAYED) or len(descriptors) != 1:
            raise ValueError("the vsys backend is not the one that was installed with this netconfigd")
        sliver = check_name(name, "vsys")
        connection = socket.fromfd(descriptors[0], socket.AF_UNIX, socket.SOCK_STREAM)
        connection.setblocking(False)
        if kind == DIRECT:
            self._server.accept(connection, sliver)
        else:
            self._server.serve(connection, Caller(None, None, sliver=sliver), self._tickets.answer)
