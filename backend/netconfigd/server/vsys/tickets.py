"""Lets a client repeat a change whose reply vsys lost, without the change being made twice.

The client first gets a ticket, then sends its request under it as often as it must. The request is handled once, and
its reply is kept for the repeats. A ticket that we do not know, as after a restart, is refused and never guessed at.
"""

import asyncio
import secrets
from dataclasses import dataclass

from netconfig.shared.errors import NetconfigError
from netconfig.shared.protocol import PROTOCOL_VERSION
from netconfig.shared.record import Record
from netconfig.shared.vsys_frames import GET_TICKET, UNKNOWN_TICKET, USE_TICKET
from netconfigd.model import Caller
from netconfigd.server.channel_server import Answer
from netconfigd.server.requests import encode_refusal, encode_reply

TICKET_SECONDS = 120.0
MAX_TICKETS_PER_SLIVER = 8
MAX_KEPT_BYTES = 64 * 1024 * 1024


class _Issued(Record):
    ticket: str


@dataclass
class _Ticket:
    expiry: asyncio.TimerHandle
    reply: bytes | None = None


class Tickets:
    """The server gives it one request of a sliver's at a time, so a repeat waits for the first to finish."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._by_sliver: dict[str | None, dict[bytes, _Ticket]] = {}
        self._kept_bytes = 0

    async def answer(self, caller: Caller, line: bytes) -> bytes:
        if line.strip() == GET_TICKET:
            return encode_reply(_Issued(ticket=self._issue(caller.sliver)))
        if not line.startswith(USE_TICKET):
            return await self._answer(caller, line)
        token, _, request = line.removeprefix(USE_TICKET).partition(b" ")
        tickets = self._by_sliver.get(caller.sliver, {})
        if token not in tickets:
            return encode_refusal(NetconfigError(UNKNOWN_TICKET, "netconfigd does not know this call: try again"))
        if (reply := tickets[token].reply) is None:
            # A request that its client gave up on may still lie in the FIFO, and must not undo a later one.
            for older in list(tickets)[: list(tickets).index(token)]:
                self._void(caller.sliver, older)
            # Void until there is a reply, in case the connection is dropped while the handler goes on.
            self._void(caller.sliver, token)
            reply = await self._answer(caller, request)
            self._keep(caller.sliver, token, reply)
        # Wrapped, to tell the handler's verdict from a refusal of this one repeat.
        return b'{"version":%d,"ok":true,"reply":%s}\n' % (PROTOCOL_VERSION, reply.rstrip())

    def _issue(self, sliver: str | None) -> str:
        token = secrets.token_hex(16)
        self._keep(sliver, token.encode(), None)
        return token

    def _keep(self, sliver: str | None, token: bytes, reply: bytes | None) -> None:
        expiry = asyncio.get_running_loop().call_later(TICKET_SECONDS, self._void, sliver, token)
        tickets = self._by_sliver.setdefault(sliver, {})
        tickets[token] = _Ticket(expiry, reply)
        self._kept_bytes += len(reply or b"")
        if len(tickets) > MAX_TICKETS_PER_SLIVER:
            self._void(sliver, next(iter(tickets)))
        while self._kept_bytes > MAX_KEPT_BYTES:
            kept = (
                (len(ticket.reply or b""), owner, each)
                for owner, owned in self._by_sliver.items()
                for each, ticket in owned.items()
            )
            _, owner, largest = max(kept, key=lambda entry: entry[0])
            self._void(owner, largest)

    def _void(self, sliver: str | None, token: bytes) -> None:
        ticket = self._by_sliver[sliver].pop(token)
        ticket.expiry.cancel()
        self._kept_bytes -= len(ticket.reply or b"")
        if not self._by_sliver[sliver]:
            del self._by_sliver[sliver]
