"""What we ask the kernel: the node's sockets, where NAT sends a flow, and the devices of containers."""

import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

from netconfig.shared.netlink import DUMP, LINK_INFO, LINK_NAME, NESTED, Netlink, attributes, pack
from netconfig.shared.sockets import (
    CLOSING,
    ESTABLISHED,
    FIN_WAIT1,
    LAST_ACK,
    SOCKET_LISTING,
    SYN_RECV,
    TIME_WAIT,
    End,
    Socket,
    list_sockets,
)

_NETLINK_NETFILTER, _CONNTRACK_GET = 12, 0x101
_TUPLE_ORIGINAL = 1
_TUPLE_REPLY = 2
_TUPLE_IP = 1
_TUPLE_PROTOCOL = 2
_PROTOCOL_NUMBER = 1
_SOURCE_PORT = 2
_DESTINATION_PORT = 3
_ADDRESS_ATTRIBUTES = {4: (1, 2), 6: (3, 4)}

_GET_LINK, _GET_NAMESPACE_ID = 18, 90
_LINK_MESSAGE_BYTES = 16
_LINK_NAMESPACE_ID, _INFO_PORT_OF = 37, 4
_NAMESPACE_ID, _NAMESPACE_PID = 1, 2

_PROTOCOLS = {"tcp": socket.IPPROTO_TCP, "udp": socket.IPPROTO_UDP}


@dataclass(frozen=True)
class Device:
    """One whose other end is in another network namespace."""

    name: str
    namespace_id: int
    is_bridged: bool


def sockets() -> Iterator[Socket]:
    # A half-open or closed connection has no owner to report.
    states = set(range(16)) - {TIME_WAIT, SYN_RECV}
    for protocol in _PROTOCOLS:
        yield from _sockets(protocol, states)


def bytes_left_behind(cgroup_id: int | None) -> int:
    """Return what TCP has yet to deliver for the closed sockets of a cgroup, or 0 if the kernel does not say."""
    closed = _sockets("tcp", (FIN_WAIT1, LAST_ACK, CLOSING))
    with suppress(OSError):
        # The FIN counts as one.
        return sum(max(0, each.unsent_bytes - 1) for each in closed if cgroup_id and each.cgroup_id == cgroup_id)
    return 0


def tcp_connections() -> list[Socket]:
    """Return those that are established, with their `activity`, or none if the kernel does not say."""
    with suppress(OSError):
        return list(_sockets("tcp", [ESTABLISHED], in_detail=True))
    return []


def _sockets(protocol: str, states: Iterable[int], *, in_detail: bool = False) -> Iterator[Socket]:
    with closing(Netlink(SOCKET_LISTING)) as kernel:
        yield from list_sockets(kernel, protocol, states, in_detail=in_detail)


def on_the_wire(protocol: str, local: End, remote: End) -> tuple[End, End]:
    """Return a connection's ends as they are outside NAT."""
    if not _tracks_connections() or local.address.version != remote.address.version:
        return local, remote
    source, destination = _ADDRESS_ATTRIBUTES[local.address.version]
    addresses = pack(source, local.address.packed) + pack(destination, remote.address.packed)
    ports = pack(_PROTOCOL_NUMBER, bytes([_PROTOCOLS[protocol]]))
    ports += pack(_SOURCE_PORT, local.port.to_bytes(2, "big")) + pack(_DESTINATION_PORT, remote.port.to_bytes(2, "big"))
    sent = pack(_TUPLE_IP | NESTED, addresses) + pack(_TUPLE_PROTOCOL | NESTED, ports)
    family = socket.AF_INET if local.address.version == 4 else socket.AF_INET6
    request = struct.pack("B3x", family) + pack(_TUPLE_ORIGINAL | NESTED, sent)
    # The kernel finds a flow by either of its tuples. One is what the socket sends, and the other is what comes back.
    with suppress(OSError):
        for message in _ask(_NETLINK_NETFILTER, _CONNTRACK_GET, request):
            for kind in (_TUPLE_ORIGINAL, _TUPLE_REPLY):
                parts = attributes(attributes(message[4:])[kind])
                found, numbers = attributes(parts[_TUPLE_IP]), attributes(parts[_TUPLE_PROTOCOL])
                ends = (
                    End.unpack(found[source], numbers[_SOURCE_PORT]),
                    End.unpack(found[destination], numbers[_DESTINATION_PORT]),
                )
                if ends != (local, remote):
                    return ends[1], ends[0]
    return local, remote


def devices_to_namespaces() -> list[Device]:
    devices = []
    for message in _ask(socket.NETLINK_ROUTE, _GET_LINK, bytes(_LINK_MESSAGE_BYTES), dump=True):
        found = attributes(message[_LINK_MESSAGE_BYTES:])
        if _LINK_NAMESPACE_ID in found:
            name = found[LINK_NAME].rstrip(b"\0").decode(errors="backslashreplace")
            is_bridged = attributes(found.get(LINK_INFO, b"")).get(_INFO_PORT_OF) == b"bridge\0"
            devices.append(Device(name, struct.unpack("i", found[_LINK_NAMESPACE_ID])[0], is_bridged))
    return devices


def namespace_id(pid: int) -> int | None:
    """Return the number by which our devices know a process's network namespace."""
    request = bytes(4) + pack(_NAMESPACE_PID, struct.pack("I", pid))
    with suppress(OSError):
        for message in _ask(socket.NETLINK_ROUTE, _GET_NAMESPACE_ID, request):
            return int(struct.unpack("i", attributes(message[4:])[_NAMESPACE_ID])[0])
    return None


def _tracks_connections() -> bool:
    # Asking would otherwise make the kernel load conntrack on a node that does without it.
    try:
        with open("/proc/sys/net/netfilter/nf_conntrack_count") as count:
            return int(count.read()) > 0
    except OSError:
        return False


def _ask(protocol: int, kind: int, request: bytes, *, dump: bool = False) -> Iterator[bytes]:
    with closing(Netlink(protocol)) as channel:
        yield from channel.ask(kind, request, DUMP if dump else 0)
