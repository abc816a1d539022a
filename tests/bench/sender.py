"""Sends datagrams in batches, so that the sender is not what a packet rate measures."""

import ctypes
import socket
import struct
import time
from collections.abc import Callable, Iterator

from tests.support.traffic import UDP_SEGMENT

BATCH = 32

_libc = ctypes.CDLL(None, use_errno=True)
# A `struct mmsghdr` for a connected socket, with one part.
_MESSAGE = struct.Struct("PIPNPNi0PI0P")


def ticks(interval: float) -> Iterator[None]:
    """Paces a sender without making it part of the test.

    It sleeps, since a sender that spins keeps an emulator of ordinary priority off its core for milliseconds. It does
    not make up for a stall, since that would offer far more than the rate under test.
    """
    due = time.monotonic()
    while True:
        yield
        now = time.monotonic()
        due = max(due + interval, now - interval)
        if due > now:
            time.sleep(due - now)


def offer_in_batches(
    sender: socket.socket, size: int, per_second: float, seconds: float, between: Callable[[], None] = lambda: None
) -> int:
    """At that rate, or as fast as it can. Gives the count. `between` is called before each batch."""
    payload = ctypes.create_string_buffer(size)
    part = (ctypes.c_size_t * 2)(ctypes.addressof(payload), size)
    messages = ctypes.create_string_buffer(_MESSAGE.pack(0, 0, ctypes.addressof(part), 1, 0, 0, 0, 0) * BATCH)
    descriptor, sent, end = sender.fileno(), 0, time.monotonic() + seconds
    for _ in ticks(BATCH / per_second):
        if time.monotonic() >= end:
            break
        between()
        taken = _libc.sendmmsg(descriptor, messages, BATCH, 0)
        assert taken > 0, f"sendmmsg failed with errno {ctypes.get_errno()}"
        sent += taken
    return sent


def offer_as_quic(sender: socket.socket, size: int, per_second: float, seconds: float, *, is_offloaded: bool) -> int:
    """Paces bursts of ten datagrams, each in one call that the kernel cuts up or else in ten. Gives the count."""
    burst, calls = (10, 1) if is_offloaded else (1, 10)
    sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, size * is_offloaded)
    payload, sent, start = bytes(size * burst), 0, time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        if elapsed * per_second >= sent:
            for _ in range(calls):
                sender.send(payload)
            sent += burst * calls
    return sent
