"""The node's channel: a Unix socket that every user can reach, where the kernel says who is calling."""

import asyncio
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from netconfigd.errors import RequestError, StartupError
from netconfigd.model import Caller
from netconfigd.protocol import MAX_REQUEST_BYTES, encode_refusal

IDLE_SECONDS = 10.0
MAX_CONNECTIONS_PER_USER = 128

_BACKLOG = 1024
_SHORT_REQUEST_BYTES = 64 * 1024
_LAST_REPLIES_SECONDS = 5
_UCRED = struct.Struct("iII")

Answer = Callable[[Caller, bytes], Awaitable[bytes]]


@dataclass
class _User:
    connections: int = 0
    # One request of each user's is in hand at a time, so users take turns however many connections they open.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class ChannelServer:
    def __init__(self, path: Path, answer: Answer, idle_seconds: float = IDLE_SECONDS) -> None:
        self._path = path
        self._answer = answer
        self._idle_seconds = idle_seconds
        self._users: dict[int, _User] = {}
        self._conversations: set[asyncio.Task[None]] = set()
        self._waiting: set[asyncio.StreamWriter] = set()
        self._server: asyncio.Server | None = None

    async def start(self) -> None:
        try:
            self._server = await asyncio.start_unix_server(
                self._accept, self._path, limit=_SHORT_REQUEST_BYTES, backlog=_BACKLOG
            )
            self._path.chmod(0o666)
        except OSError as error:
            raise StartupError(f"cannot listen on {self._path}: {error}. Choose another --run-dir") from error

    async def stop(self) -> None:
        """Take no more requests, and let those in hand get their replies."""
        if self._server:
            self._server.close()
            self._server = None
            self._path.unlink(missing_ok=True)
        for writer in self._waiting:
            writer.close()
        if self._conversations:
            _, unfinished = await asyncio.wait(self._conversations, timeout=_LAST_REPLIES_SECONDS)
            for conversation in unfinished:
                conversation.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        conversation = asyncio.create_task(self._serve(reader, writer))
        self._conversations.add(conversation)
        conversation.add_done_callback(self._conversations.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # With no allowance for buffering, `drain` returns only once the kernel has the whole reply.
        writer.transport.set_write_buffer_limits(0)
        try:
            with suppress(OSError, asyncio.TimeoutError):
                credentials = writer.get_extra_info("socket").getsockopt(
                    socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size
                )
                pid, uid, _ = _UCRED.unpack(credentials)
                try:
                    await self._converse(Caller(uid, pid), reader, writer)
                except RequestError as error:
                    await self._send(writer, encode_refusal(error))
        finally:
            writer.transport.abort()

    async def _converse(self, caller: Caller, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        user = self._users.setdefault(caller.uid, _User())
        if user.connections >= MAX_CONNECTIONS_PER_USER:
            raise RequestError(
                "limit_exceeded",
                f"you have {user.connections} connections to netconfigd, which is the limit: let some finish",
            )
        user.connections += 1
        try:
            while self._server and (line := await self._receive(reader, writer)):
                async with user.turn:
                    # The rest of a long request is read in the user's turn, so that each holds one in memory at most.
                    if not line.endswith(b"\n"):
                        line = await asyncio.wait_for(_read_rest(reader, line), self._idle_seconds)
                    reply = await self._answer(caller, line)
                await self._send(writer, reply)
        finally:
            user.connections -= 1
            if not user.connections:
                del self._users[caller.uid]

    async def _receive(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
        self._waiting.add(writer)
        try:
            return await asyncio.wait_for(_read_piece(reader), self._idle_seconds)
        finally:
            self._waiting.discard(writer)

    async def _send(self, writer: asyncio.StreamWriter, reply: bytes) -> None:
        writer.write(reply)
        await asyncio.wait_for(writer.drain(), self._idle_seconds)


async def _read_piece(reader: asyncio.StreamReader) -> bytes:
    """Return a line, or as much of a long one as the reader holds. At the end of the stream it gives nothing."""
    try:
        return await reader.readuntil(b"\n")
    except asyncio.LimitOverrunError as overrun:
        return await reader.readexactly(overrun.consumed)
    except asyncio.IncompleteReadError as end:
        return end.partial


async def _read_rest(reader: asyncio.StreamReader, start: bytes) -> bytes:
    line = bytearray(start)
    while not line.endswith(b"\n") and (piece := await _read_piece(reader)):
        line += piece
        if len(line) > MAX_REQUEST_BYTES:
            message = f"the request is larger than the limit of {MAX_REQUEST_BYTES} bytes: use fewer or smaller files"
            raise RequestError("bad_request", message)
    return bytes(line)
