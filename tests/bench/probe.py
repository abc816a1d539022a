"""Measures a route's delay error at its receiver, whatever else the route carries."""

import socket
import statistics
import time

from tests.bench.routes import Route
from tests.support.traffic import arrivals, keep_arrivals, milliseconds, number_of, udp_flow

PORT = 7001
# The test that every route must pass, besides losing nothing.
MOST_P99_ERROR_US = 1000

_SHORTEST_SLEEP = 0.0002
_SO_TIMESTAMPING = 37
# Stamp a packet as it reaches the device's queue, which is before any emulator, and give back the time alone.
_STAMP_WHEN_QUEUED = 1 << 8 | 1 << 4 | 1 << 11


class Probe:
    """A flow of numbered datagrams, each with the kernel's timestamps at both ends."""

    def __init__(self, route: Route, per_second: int = 1000) -> None:
        self._delay_ms = route.delay_ms
        self._interval = 1 / per_second
        self._flow = udp_flow(route.client, route.server, route.address, PORT)
        # A timeout would cost a poll for each packet.
        self._flow.client.settimeout(None)
        self._flow.client.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPING, _STAMP_WHEN_QUEUED)
        keep_arrivals(self._flow.server, room=(1 << 30) - 1)
        self._sent_at: list[float] = []
        self._next = 0.0
        self.errors: list[float] = []

    def send_if_due(self) -> None:
        """For a sender's own loop. Probes that it has had no turn for are left out."""
        if (now := time.monotonic()) >= self._next:
            self._next = now + self._interval
            self._send()

    def send_for(self, seconds: float) -> None:
        start = time.monotonic()
        for number in range(round(seconds / self._interval)):
            while (early := start + number * self._interval - time.monotonic()) > 0:
                if early > _SHORTEST_SLEEP:
                    time.sleep(early)
            self._send()

    def finish(self) -> None:
        """Fills `errors`, in µs, for each probe that has arrived."""
        with self._flow.client, self._flow.server:
            received = arrivals(self._flow.server, silence_ms=150)
        self.errors = [1000 * abs(each.at - self._sent_at[number_of(each)] - self._delay_ms) for each in received]

    @property
    def lost(self) -> int:
        return len(self._sent_at) - len(self.errors)

    @property
    def p99(self) -> float:
        return statistics.quantiles(self.errors, n=100)[-1]

    @property
    def has_passed(self) -> bool:
        return not self.lost and self.p99 < MOST_P99_ERROR_US

    def _send(self) -> None:
        self._flow.client.send(len(self._sent_at).to_bytes(4, "big").ljust(100, b"\0"))
        _, ancillary, _, _ = self._flow.client.recvmsg(0, 512, socket.MSG_ERRQUEUE)
        (stamp,) = (data for _, kind, data in ancillary if kind == _SO_TIMESTAMPING)
        self._sent_at.append(milliseconds(stamp))
