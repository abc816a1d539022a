"""Shows that a node works: with a real link, and a real packet."""

from __future__ import annotations

import socket
import time

from .command import NodeError, netconfig
from .layout import Layout

DELAY_MS = 40

_ENGINE_SECONDS = 10
_TRIES = 5


def prove(node: Layout) -> float:
    """Return the delay that was measured, in ms."""
    with socket.socket(type=socket.SOCK_DGRAM) as receiver, socket.socket(type=socket.SOCK_DGRAM) as sender:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(2)
        sender.connect(receiver.getsockname())
        link = ["--sliver", "root", "client", f"udp/{receiver.getsockname()[1]}@127.0.0.1"]
        _once_the_engine_is_up(node, *link, "-t", "2min", "OUT", "delay", f"{DELAY_MS}ms")
        try:
            delays = [_delay_ms(sender, receiver) for _ in range(_TRIES)]
        finally:
            (ended,) = netconfig(node.netconfig, "delete", *link)["links"]
    counted = ended["pipes"]["out"]["packets"]
    if counted != _TRIES or not DELAY_MS - 1 <= min(delays) < 2 * DELAY_MS:
        raise NodeError(
            f"a link of {DELAY_MS} ms took {counted} of {_TRIES} packets, the quickest in {min(delays):.1f} ms"
        )
    return round(min(delays), 1)


def _once_the_engine_is_up(node: Layout, *words: str) -> None:
    deadline = time.monotonic() + _ENGINE_SECONDS
    while True:
        try:
            netconfig(node.netconfig, *words)
            return
        except NodeError as error:
            if error.code != "engine_unavailable" or time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def _delay_ms(sender: socket.socket, receiver: socket.socket) -> float:
    began = time.monotonic()
    sender.send(b"netconfig")
    try:
        receiver.recv(100)
    except OSError:
        raise NodeError("a packet that was sent through a link on loopback never arrived") from None
    return 1000 * (time.monotonic() - began)
