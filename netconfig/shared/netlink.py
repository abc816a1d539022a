"""Netlink's messages, and the few requests that set up a device. It is our own, since a bare sliver has no pyroute2."""

import os
import socket
import struct
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

Address = IPv4Address | IPv6Address

NESTED = 0x8000
DUMP = 0x300
UP, RUNNING, NO_ARP = 0x1, 0x40, 0x80
LINK_ADDRESS, LINK_NAME, LINK_MTU, LINK_INFO, LINK_NAMESPACE_FD = 1, 3, 4, 18, 28

_HEADER = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")
_LINK = struct.Struct("4xiII")
_REQUEST, _ACKNOWLEDGE, _REPLACE, _CREATE = 0x1, 0x4, 0x100, 0x400
_ERROR, _DONE = 2, 3
_NEW_LINK, _DELETE_LINK, _GET_LINK, _NEW_ADDRESS, _NEW_ROUTE, _NEW_NEIGHBOUR = 16, 17, 18, 20, 24, 28
_TIMEOUT_SECONDS = 2


class Netlink:
    """It stays in the network namespace in which it was made. A refusal is an OSError."""

    def __init__(self, protocol: int = socket.NETLINK_ROUTE, descriptor: int | None = None) -> None:
        self._channel = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol, descriptor)
        self._channel.settimeout(_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._channel.close()

    def fileno(self) -> int:
        return self._channel.fileno()

    def ask(self, kind: int, request: bytes, flags: int = 0) -> Iterator[bytes]:
        self._channel.send(_HEADER.pack(_HEADER.size + len(request), kind, _REQUEST | flags, 1, 0) + request)
        while True:
            batch, offset = self._channel.recv(1 << 16), 0
            while offset < len(batch):
                length, answer, *_ = _HEADER.unpack_from(batch, offset)
                body = batch[offset + _HEADER.size : offset + length]
                if answer == _ERROR and (number := -struct.unpack_from("i", body)[0]):
                    raise OSError(number, os.strerror(number))
                if answer in (_DONE, _ERROR):
                    return
                yield body
                if flags != DUMP:
                    return
                offset += _aligned(length)

    def add_link(self, link: bytes, kind: str, details: bytes) -> None:
        self._tell(_NEW_LINK, link + pack(LINK_INFO, pack(1, kind.encode()) + pack(2, details)), _CREATE)

    def bring_up(self, index: int) -> None:
        self._tell(_NEW_LINK, _LINK.pack(index, UP, UP))

    def delete_link(self, index: int) -> None:
        self._tell(_DELETE_LINK, _LINK.pack(index, 0, 0))

    def flags(self, index: int) -> int:
        (reply,) = self.ask(_GET_LINK, _LINK.pack(index, 0, 0))
        return int(_LINK.unpack_from(reply)[1])

    def add_address(self, index: int, address: Address, network: IPv4Network | IPv6Network) -> None:
        """It brings no route with it."""
        local, broadcast, flags, no_check_and_no_route = 2, 4, 8, 0x202
        request = struct.pack("BBxxI", _family(address), network.prefixlen, index) + pack(local, address.packed)
        request += pack(broadcast, network.broadcast_address.packed) if address.version == 4 else b""
        self._tell(_NEW_ADDRESS, request + pack(flags, struct.pack("I", no_check_and_no_route)), _CREATE)

    def add_route(self, index: int, network: IPv4Network | IPv6Network, gateway: Address | None) -> None:
        main_table, static, unicast, on_link, link_scope = 254, 4, 1, 4, 253
        kind = (main_table, static, 0 if gateway else link_scope, unicast, on_link if gateway else 0)
        request = struct.pack("BBxxBBBBI", _family(network.network_address), network.prefixlen, *kind)
        request += pack(1, network.network_address.packed) + pack(4, struct.pack("I", index))
        self._tell(_NEW_ROUTE, request + (pack(5, gateway.packed) if gateway else b""), _CREATE)

    def add_neighbour(self, index: int, address: Address, mac: bytes, *, on_vxlan: bool = False) -> None:
        """On a VXLAN device, the address is where frames for that MAC are sent."""
        permanent, own = 0x80, 0x2
        family, flags = (socket.AF_BRIDGE, own) if on_vxlan else (_family(address), 0)
        request = struct.pack("B3xiHBx", family, index, permanent, flags) + pack(1, address.packed) + pack(2, mac)
        self._tell(_NEW_NEIGHBOUR, request, _CREATE | _REPLACE)

    def _tell(self, kind: int, request: bytes, flags: int = 0) -> None:
        list(self.ask(kind, request, flags | _ACKNOWLEDGE))


def link(name: str, mac: bytes, mtu: int, flags: int, index: int = 0) -> bytes:
    """Describe a device that is to be made."""
    settings = pack(LINK_NAME, name.encode() + b"\0") + pack(LINK_ADDRESS, mac) + pack(LINK_MTU, struct.pack("I", mtu))
    return _LINK.pack(index, flags, flags) + settings


def attributes(data: bytes) -> dict[int, bytes]:
    found, offset = {}, 0
    while offset + _ATTRIBUTE.size <= len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, offset)
        found[kind & 0x3FFF] = data[offset + _ATTRIBUTE.size : offset + length]
        offset += _aligned(max(length, _ATTRIBUTE.size))
    return found


def pack(kind: int, value: bytes) -> bytes:
    length = _ATTRIBUTE.size + len(value)
    return (_ATTRIBUTE.pack(length, kind) + value).ljust(_aligned(length), b"\0")


def _aligned(length: int) -> int:
    return (length + 3) & ~3


def _family(address: Address) -> int:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6
