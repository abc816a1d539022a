"""The VXLAN device, which a backend that stops before its engine leaves to it."""

from __future__ import annotations

import os
import socket
import struct

from .command import NodeError

DEVICE = "netconfig0"

_DELETE_LINK, _REQUEST_AND_ACKNOWLEDGE = 17, 0x5
_REQUEST = struct.Struct("IHH8x4xi8x")
_REPLY = struct.Struct("16xi")


def index() -> int:
    try:
        return socket.if_nametoindex(DEVICE)
    except OSError:
        return 0


def remove() -> None:
    """Through netlink, since a node need not have iproute2."""
    if not (device := index()):
        return
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(_REQUEST.pack(_REQUEST.size, _DELETE_LINK, _REQUEST_AND_ACKNOWLEDGE, device))
        (error,) = _REPLY.unpack_from(kernel.recv(4096))
    if error and index():
        raise NodeError(f"cannot delete {DEVICE} ({os.strerror(-error)}): run 'ip link delete {DEVICE}'")
