"""Evenly spaced datagrams that carry their number and the time at which they were sent."""

import select
import socket
import struct
import time
from array import array
from dataclasses import dataclass, field

from tests.support.traffic import UDP_V4_HEADERS

_STAMP = struct.Struct("2q")
_TIMESPEC = struct.Struct("2l")


@dataclass
class Received:
    delays_ns: "array[int]" = field(default_factory=lambda: array("q"))
    out_of_order: int = 0


def send(sender: socket.socket, ip_bytes: int, per_second: float, seconds: float, *, in_bursts: bool = False) -> int:
    """At that rate, or as fast as it can. Gives the count. Bursts, one a millisecond, spare a core."""
    sender.settimeout(None)
    payload, clock, stamp, transmit = bytearray(ip_bytes - UDP_V4_HEADERS), time.time_ns, _STAMP.pack_into, sender.send
    gap, start, sent = 1e9 / per_second, clock(), 0
    while (now := clock()) - start < seconds * 1e9:
        if (early := start + sent * gap - now) <= 0:
            stamp(payload, 0, sent, now)
            transmit(payload)
            sent += 1
        elif in_bursts:
            time.sleep(0.001)
        elif early > 100_000:
            time.sleep((early - 60_000) / 1e9)
    return sent


def receive(receiver: socket.socket, first_seconds: float, silence_seconds: float = 1) -> Received:
    """Until the socket falls silent. Arrivals are timed by the kernel."""
    received, last = Received(), -1
    receiver.setblocking(False)
    while True:
        try:
            payload, ((_, _, arrival),), _, _ = receiver.recvmsg(_STAMP.size, 64)
        except BlockingIOError:
            if not select.select([receiver], [], [], first_seconds if last < 0 else silence_seconds)[0]:
                return received
            time.sleep(0.002)  # Reading in lots costs less.
            continue
        (number, sent_at), (seconds, nanoseconds) = _STAMP.unpack(payload), _TIMESPEC.unpack(arrival)
        received.delays_ns.append(seconds * 10**9 + nanoseconds - sent_at)
        received.out_of_order += number < last
        last = number
