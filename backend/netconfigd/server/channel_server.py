"""Serves connections, from the node's socket and from slivers' channels, so that none of them holds up another."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from netconfig.shared.errors import NetconfigError
from netconfigd.errors import RequestError
from netconfigd.linux.descriptors import Descriptors
from netconfigd.linux.peers import caller_of
from netconfigd.model import Caller, ChannelLimits
from netconfigd.server.connections import Connection, Connections, refuse
from netconfigd.server.listener import Listener, listen_in_run_dir
from netconfigd.server.request_rate import RequestRates
from netconfigd.server.requests import encode_refusal, reading_cost

IDLE_SECONDS = 10.0

_READ_BYTES = 64 * 1024
_LAST_REPLIES_SECONDS = 5
# Refusals are cheap, but not so cheap that a sliver may have them as fast as it can ask.
_REFUSAL_SECONDS = 0.01

Answer = Callable[[Caller, bytes], Awaitable[bytes]]
# Takes any token off a request, and gives the caller with it. It raises RequestError for a bad one.
Authenticate = Callable[[Caller, bytes], tuple[Caller, bytes]]


class ChannelServer:
    def __init__(
        self,
        path: Path,
        answer: Answer,
        limits: Callable[[Caller], ChannelLimits],
        idle_seconds: float = IDLE_SECONDS,
        authenticate: Authenticate = lambda caller, line: (caller, line),
    ) -> None:
        self.answer = answer
        self.limits = limits
        self._path = path
        self._idle_seconds = idle_seconds
        self._connections = Connections()
        self._descriptors = Descriptors()
        self._authenticate = authenticate
        # One request of each sliver's is in hand at a time, so slivers take turns however many connections they open.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._rates = RequestRates()
        self._conversations: set[asyncio.Task[None]] = set()
        self._listener: Listener | None = None
        self._is_stopping = False

    async def start(self) -> None:
        self._listener = Listener(listen_in_run_dir(self._path, 0o666), self.accept)

    async def stop(self) -> None:
        """Take no more requests, and let those in hand get their replies."""
        self._is_stopping = True
        if self._listener:
            self._listener.close()
            self._listener = None
            self._path.unlink(missing_ok=True)
        for connection in self._connections:
            if not (connection.in_hand or connection.replying):
                self._connections.drop(connection)
        if self._conversations:
            await asyncio.wait(self._conversations, timeout=_LAST_REPLIES_SECONDS)
        for connection in self._connections:
            self._connections.drop(connection)

    def accept(self, channel: socket.socket, sliver: str | None = None) -> None:
        """Serve a connection whose peer the kernel can name. `sliver` is the owner of the channel that it came by."""
        try:
            caller = caller_of(channel, sliver)
        except OSError:
            channel.close()
        else:
            self.serve(channel, caller, self.answer)

    def serve(self, channel: socket.socket, caller: Caller, answer: Answer) -> None:
        connection = Connection(channel, caller, self.limits(caller).key)
        try:
            self._connections.add(connection)
        except RequestError as refusal:
            refuse(channel, refusal)
            channel.close()
            return

        def clear_up(task: "asyncio.Task[None]") -> None:
            self._conversations.discard(task)
            self._connections.remove(connection)
            self._descriptors.release(connection.key, connection.passed)
            channel.close()

        connection.task = asyncio.create_task(self._converse(connection, answer))
        connection.task.add_done_callback(clear_up)
        self._conversations.add(connection.task)

    def hang_up_on(self, sliver: str) -> None:
        refusal = RequestError("not_permitted", "this channel was withdrawn: ask the administrator")
        for connection in self._connections:
            if connection.caller.sliver == sliver:
                self._connections.drop(connection, refusal)

    async def _converse(self, connection: Connection, answer: Answer) -> None:
        unread = bytearray()
        with suppress(OSError):
            try:
                while not self._is_stopping and (line := await self._receive(connection, unread)):
                    reply = await self._reply_to(connection, line, answer)
                    self._descriptors.release(connection.key, connection.passed)
                    del line
                    await self._send(connection, reply)
                    del reply
            except RequestError as refusal:
                refuse(connection.socket, refusal)

    async def _receive(self, connection: Connection, unread: bytearray) -> bytes:
        """Return the next request, or nothing at the end of the stream."""
        most = self.limits(connection.caller).request_bytes
        with self._deadline(connection):
            end = unread.find(b"\n") + 1
            while not end and len(unread) <= most:
                self._connections.hold(connection, len(unread))
                piece = await self._descriptors.receive(
                    connection.socket, _READ_BYTES, connection.key, connection.passed
                )
                unread += piece
                if not piece:
                    break
                end = unread.find(b"\n", -len(piece)) + 1
                if not end:
                    # A read that finds data waiting does not let the others run.
                    await asyncio.sleep(0)
        if (size := end or len(unread)) > most:
            raise _too_large(size, most)
        self._connections.hold(connection, len(unread))
        line = bytes(unread[:size])
        del unread[:size]
        # If holding that much got this connection dropped, it ends here, and not with its request in hand.
        await asyncio.sleep(0)
        return line

    async def _reply_to(self, connection: Connection, line: bytes, answer: Answer) -> bytes:
        try:
            # A token's request takes the turn and the rate of its own sliver, and not those of the dashboard.
            caller, line = self._authenticate(connection.caller, line)
            if len(line) > (limits := self.limits(caller)).request_bytes:
                raise _too_large(len(line), limits.request_bytes)
        except RequestError as refusal:
            await asyncio.sleep(_REFUSAL_SECONDS)
            return encode_refusal(refusal)
        cost = reading_cost(line)
        async with self._turns.setdefault(limits.key, asyncio.Lock()):
            try:
                self._rates.charge(limits, asyncio.get_running_loop().time(), cost)
            except NetconfigError as refusal:
                await asyncio.sleep(0 if caller.token else _REFUSAL_SECONDS)
                return encode_refusal(refusal)
            connection.in_hand = True
            try:
                return await answer(replace(caller, descriptors=tuple(connection.passed), reading_cost=cost), line)
            finally:
                connection.in_hand = False

    async def _send(self, connection: Connection, reply: bytes) -> None:
        connection.replying = True
        self._connections.hold(connection, len(reply))
        with self._deadline(connection):
            await asyncio.get_running_loop().sock_sendall(connection.socket, reply)
        connection.replying = False

    @contextmanager
    def _deadline(self, connection: Connection) -> Iterator[None]:
        timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._connections.drop, connection)
        try:
            yield
        finally:
            timer.cancel()


def _too_large(size: int, most: int) -> RequestError:
    return RequestError(
        "bad_request",
        f"the request, of at least {size} bytes, is larger than the limit of {most} bytes (request_bytes): "
        "use fewer or smaller files",
    )
