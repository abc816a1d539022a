"""Sends datagrams in batches, so that the sender is not what a packet rate measures."""

import ctypes
import socket
import struct
import time

BATCH = 32

_libc = ctypes.CDLL(None, use_errno=True)
# A `struct mmsghdr` for a connected socket, with one part.
_MESSAGE = struct.Struct("PIPNPNi0PI0P")


def offer_in_batches(sender: socket.socket, size: int, per_second: float, seconds: float) -> int:
    """At that rate, or as fast as it can. Gives the count."""
    payload = ctypes.create_string_buffer(size)
    part = (ctypes.c_size_t * 2)(ctypes.addressof(payload), size)
    messages = ctypes.create_string_buffer(_MESSAGE.pack(0, 0, ctypes.addressof(part), 1, 0, 0, 0, 0) * BATCH)
    descriptor, sent, start = sender.fileno(), 0, time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        if (elapsed + 1e-9) * per_second >= sent:
            taken = _libc.sendmmsg(descriptor, messages, BATCH, 0)
            assert taken > 0, f"sendmmsg failed with errno {ctypes.get_errno()}"
            sent += taken
    return sent
