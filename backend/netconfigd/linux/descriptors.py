"""Takes the sockets that a caller passes with a request.

A caller may pass any descriptor, and can make its closing last for ever. So they are closed on threads of their own,
and a sliver with several closings under way has no more of its descriptors taken.
"""

import asyncio
import os
import socket
import threading
from array import array
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

_ROOM = socket.CMSG_LEN(2 * array("i").itemsize)
_MAX_CLOSINGS = 8


def close_in_background(descriptors: list[int], then: Callable[[], object] = lambda: None) -> None:
    def close() -> None:
        for descriptor in descriptors:
            with suppress(OSError):
                os.close(descriptor)
        then()

    threading.Thread(target=close, name="closing", daemon=True).start()


class Descriptors:
    def __init__(self) -> None:
        self._closings: Counter[str] = Counter()
        self._lock = threading.Lock()

    async def receive(self, channel: socket.socket, size: int, key: str, passed: list[int]) -> bytes:
        """Read as `recv` does, and add to `passed` the descriptors that come with it."""
        loop = asyncio.get_running_loop()
        if passed or self._closings[key] >= _MAX_CLOSINGS:
            return await loop.sock_recv(channel, size)
        while True:
            with suppress(BlockingIOError):
                piece, extras, _, _ = channel.recvmsg(size, _ROOM, socket.MSG_CMSG_CLOEXEC)
                passed += (each for _, kind, data in extras if kind == socket.SCM_RIGHTS for each in array("i", data))
                return piece
            is_readable, number = asyncio.Event(), channel.fileno()
            loop.add_reader(number, is_readable.set)
            try:
                await is_readable.wait()
            finally:
                loop.remove_reader(number)

    def release(self, key: str, passed: list[int]) -> None:
        def count(step: int) -> None:
            with self._lock:
                self._closings += Counter({key: step})

        if passed:
            count(1)
            close_in_background(passed.copy(), lambda: count(-1))
            passed.clear()


def families(passed: tuple[int, ...]) -> list[int]:
    """Return the address family of each, or nothing unless all are sockets."""
    found = []
    for descriptor in passed:
        try:
            each = socket.socket(fileno=descriptor)
        except OSError:
            return []
        found.append(int(each.family))
        each.detach()
    return found
