"""Fetches the packets that a link has dealt with, each with its fate."""

from __future__ import annotations

import base64
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from netconfig.api.backend import Backend
from netconfig.shared import operations as ops
from netconfig.shared.errors import LinkNotFoundError, NetconfigError
from netconfig.tools import pcapng
from netconfig.tools.pcapng import DIRECTIONS, Capacity, CapturedPacket

_WHOLE_PACKETS = 65_535
_RECORD = struct.Struct("<QQQIIBB")
_FATES = ("delivered", "duplicate", "loss", "queue", "aqm", "channel", "overload", "mtu")
_POLL_SECONDS = 0.1
# So many packets in one fetch mean that the next should follow at once.
_BUSY_PACKETS = 500


class Capture:
    """Call `fetch` at least every ten seconds. `missed` counts the packets that came too fast to be kept."""

    def __init__(self, backend: Backend, request: ops.FetchCapture) -> None:
        self._backend = backend
        reply = backend.call(request)
        self._request = request.replace(id=reply.id)
        self._missed = dict.fromkeys(DIRECTIONS, 0)
        self.link: str = reply.link
        self.packets = 0
        self.is_open = True

    @property
    def missed(self) -> int:
        return sum(self._missed.values())

    def __enter__(self) -> Capture:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(NetconfigError):
            self.fetch(stop=True)

    def fetch(self, *, stop: bool = False) -> list[CapturedPacket | Capacity]:
        """Return what has left the link or been dropped since the last call, by time. It ends with the link."""
        was_open, self.is_open = self.is_open, False
        try:
            pipes = self._backend.call(self._request.replace(stop=stop)).pipes if was_open else {}
        except LinkNotFoundError:
            return []
        self.is_open = was_open and not stop
        found: list[CapturedPacket | Capacity] = []
        for side, pipe in pipes.items():
            found += _packets(base64.b64decode(pipe["records"]), pipe["unix_at_zero_ns"])
            directions = DIRECTIONS if side == "shared" else (side,)
            self._missed[directions[0]] += pipe["missed"]
            rate = pipe["mean_rate_bps"] if pipe["rate_bps"] is None else pipe["rate_bps"]
            found += (
                Capacity(pipe["unix_at_zero_ns"] + pipe["now_ns"], way, rate, self._missed[way]) for way in directions
            )
        return sorted(found, key=lambda each: each.time_ns)

    def blocks(self, is_done: Callable[[], bool], most_packets: int | None = None) -> Iterator[bytes]:
        """Give a pcapng file in parts, until `is_done` says so, the link ends, or there are enough packets."""
        yield pcapng.opening(self.link, self._request.limit or _WHOLE_PACKETS)
        while self.is_open:
            blocks, before = [], self.packets
            for each in self.fetch(stop=is_done() or self.packets == most_packets):
                if isinstance(each, Capacity):
                    blocks.append(pcapng.capacity_block(each))
                elif self.packets != most_packets:
                    blocks.append(pcapng.packet_block(each))
                    self.packets += 1
            yield b"".join(blocks)
            if self.is_open and self.packets - before < _BUSY_PACKETS:
                time.sleep(_POLL_SECONDS)


def _packets(records: bytes, unix_at_zero_ns: int) -> Iterator[CapturedPacket]:
    at = 0
    while at < len(records):
        moment, delay, late, size, kept, fate, flags = _RECORD.unpack_from(records, at)
        at += _RECORD.size + kept
        time_ns, direction, content = unix_at_zero_ns + moment, DIRECTIONS[flags & 1], records[at - kept : at]
        if _FATES[fate] not in ("delivered", "duplicate"):
            delay = late = None
        yield CapturedPacket(
            time_ns, direction, size, _FATES[fate], delay, late, bool(flags & 2), bool(flags & 4), content
        )
