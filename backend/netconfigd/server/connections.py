"""Keeps the open connections within the node's descriptors and memory, at the cost of whoever has most."""

import asyncio
import resource
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from netconfigd.errors import RequestError
from netconfigd.model import Caller
from netconfigd.server.requests import encode_refusal

MAX_CONNECTIONS_PER_SLIVER = 128
MAX_CONNECTIONS = 4096
# Each connection may hold this much. Longer requests and replies share MAX_HELD_BYTES.
SHORT_BYTES = 16 * 1024
MAX_HELD_BYTES = 256 * 1024 * 1024


@dataclass(eq=False)
class Connection:
    socket: socket.socket
    caller: Caller
    key: str
    task: "asyncio.Task[None] | None" = None
    held_bytes: int = 0
    # From when the handler has a request until its reply is ready. Hanging up then would hide what became of it.
    in_hand: bool = False
    replying: bool = False
    # The descriptors that came with the request.
    passed: list[int] = field(default_factory=list)


class Connections:
    def __init__(self) -> None:
        self._parties: dict[str, list[Connection]] = {}
        self._all: set[Connection] = set()
        self._held_bytes = 0
        # The other half is for the database, the engine and the slivers' directories.
        self._most = min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)

    def __iter__(self) -> Iterator[Connection]:
        return iter(list(self._all))

    def add(self, connection: Connection) -> None:
        party = self._parties.get(connection.key, [])
        if (count := len(party)) >= MAX_CONNECTIONS_PER_SLIVER:
            message = f"you have {count} connections to netconfigd, which is the limit: let some finish"
            raise RequestError("limit_exceeded", message)
        if len(self._all) >= self._most:
            message = f"netconfigd has {len(self._all)} connections, which is its limit: try again"
            refusal = RequestError("limit_exceeded", message)
            if not self._evict(lambda _: 1, refusal):
                raise refusal
        self._parties[connection.key] = party
        party.append(connection)
        self._all.add(connection)

    def remove(self, connection: Connection) -> None:
        if connection in self._all:
            self.hold(connection, 0)
            self._all.remove(connection)
            self._parties[connection.key].remove(connection)
            if not self._parties[connection.key]:
                del self._parties[connection.key]

    def hold(self, connection: Connection, size_bytes: int) -> None:
        """Note how much a connection holds now. If that is too much for the node, it or a greedier one is dropped."""
        counted = size_bytes if size_bytes > SHORT_BYTES and connection in self._all else 0
        self._held_bytes += counted - connection.held_bytes
        connection.held_bytes = counted
        while connection.held_bytes and self._held_bytes > MAX_HELD_BYTES:
            message = (
                f"netconfigd holds {self._held_bytes} bytes of long requests and replies, "
                f"and its limit is {MAX_HELD_BYTES}: try again"
            )
            if not self._evict(lambda each: each.held_bytes, RequestError("limit_exceeded", message)):
                break

    def drop(self, connection: Connection, refusal: RequestError | None = None) -> None:
        if refusal and not (connection.replying or connection.in_hand):
            refuse(connection.socket, refusal)
        self.remove(connection)
        if connection.task:
            connection.task.cancel()

    def _evict(self, weigh: Callable[[Connection], int], refusal: RequestError) -> bool:
        """Drop the heaviest connection of the heaviest sliver; among equals, the oldest."""
        spare = ([each for each in party if weigh(each) and not each.in_hand] for party in self._parties.values())
        heaviest = max(spare, key=lambda connections: sum(map(weigh, connections)), default=[])
        if heaviest:
            self.drop(max(heaviest, key=weigh), refusal)
        return bool(heaviest)


def refuse(connection: socket.socket, refusal: RequestError) -> None:
    """Say why we hang up, if that needs no waiting."""
    with suppress(OSError):
        connection.send(encode_refusal(refusal), socket.MSG_DONTWAIT)
        # To close with a request unread would reset the connection, and might lose the refusal.
        connection.recv(SHORT_BYTES, socket.MSG_DONTWAIT)
