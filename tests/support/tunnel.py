"""A link between two hosts over TUN devices, which have no Ethernet header."""

import fcntl
import os
import select
import struct
import threading
from contextlib import suppress

from tests.support.hosts import Host

_TUNSETIFF = 0x400454CA
_IFF_TUN_NO_PI = 0x1001


class Tunnel:
    """Gives each host a tun0, and carries packets between the two while it is open."""

    def __init__(self, near: Host, far: Host) -> None:
        self._near, self._far = _open_tun(near), _open_tun(far)
        self._closing = threading.Event()
        self._relay = threading.Thread(target=self._carry)

    def __enter__(self) -> "Tunnel":
        self._relay.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._relay.join()
        os.close(self._near)
        os.close(self._far)

    def deliver_near(self, packet: bytes) -> None:
        os.write(self._near, packet)

    def _carry(self) -> None:
        other_end = {self._near: self._far, self._far: self._near}
        while not self._closing.is_set():
            for end in select.select(list(other_end), [], [], 0.05)[0]:
                with suppress(OSError):  # The other end may not be up yet.
                    os.write(other_end[end], os.read(end, 65536))


def _open_tun(host: Host) -> int:
    with host.root.acting():
        descriptor = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(descriptor, _TUNSETIFF, struct.pack("16sH22x", b"tun0", _IFF_TUN_NO_PI))
    return descriptor
