"""Tells who has opened a connection, before it has sent a token. On a shared node, everyone's address is 127.0.0.1."""

import socket
import struct
from contextlib import closing
from ipaddress import ip_address, ip_network

from netconfig.shared.netlink import Netlink

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
# The kernel's `inet_diag_req_v2` for one socket: family, protocol, any state, both ends, and no cookie.
_DIAG_REQUEST = struct.Struct("!BB2x4sHH16s16s4x8s")
# In `inet_diag_msg`: the state and the uid.
_DIAG_REPLY = struct.Struct("xB62xI")
_TCP_LISTEN = 10
_UCRED = struct.Struct("iII")


def party_of(connection: socket.socket) -> str:
    """Return the user of this machine who has the other end, or else the network that it comes from.

    sshd forwards a port as the user who has logged in, so a tunnel counts as theirs.
    """
    if connection.family == socket.AF_UNIX:
        _, uid, _ = _UCRED.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))
        return f"uid {uid}"
    try:
        peer = connection.getpeername()
    except OSError:
        return "unknown"
    if (uid := _local_owner(connection.family, peer[:2], connection.getsockname()[:2])) is not None:
        return f"uid {uid}"
    address = ip_address(peer[0])
    address = getattr(address, "ipv4_mapped", None) or address
    # Any user has all of 127.0.0.0/8, and any host a whole IPv6 subnet.
    if address.is_loopback:
        return "unknown"
    return str(address if address.version == 4 else ip_network((int(address), 64), strict=False))


def _local_owner(family: int, source: tuple[str, int], destination: tuple[str, int]) -> int | None:
    addresses = [ip_address(end[0]).packed for end in (source, destination)]
    request = _DIAG_REQUEST.pack(
        family, socket.IPPROTO_TCP, b"\xff" * 4, source[1], destination[1], *addresses, b"\xff" * 8
    )
    try:
        with closing(Netlink(_NETLINK_SOCK_DIAG)) as kernel:
            (reply,) = kernel.ask(_SOCK_DIAG_BY_FAMILY, request)
    except OSError:
        return None
    state, uid = _DIAG_REPLY.unpack_from(reply)
    # Without a connection of those ends, the kernel falls back to whoever listens on the source's port.
    return None if state == _TCP_LISTEN else int(uid)
