"""Selectors: which of a sliver's packets a link takes. Numeric only, as root resolves no names for users."""

import ipaddress
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

from netconfig.shared.errors import quote
from netconfigd.errors import RequestError

MAX_PORT_RANGES = 64
MAX_ADDRESSES = 64

_LAST_PORT = 65535
_EVERY_ADDRESS = (IPv4Network("0.0.0.0/0"), IPv6Network("::/0"))
_IPV4_MAPPED = IPv6Network("::ffff:0:0/96")
_FORM = "write [tcp/|udp/]PORTS[@ADDRESSES], such as 80,443@10.0.0.0/8"

Network = IPv4Network | IPv6Network
PortRange = tuple[int, int]


@dataclass(frozen=True)
class Selector:
    """A normalised selector, so that equal sets of packets compare equal. An empty field matches anything."""

    protocol: str
    ports: tuple[PortRange, ...]
    addresses: tuple[Network, ...]

    def has_address(self, address: IPv4Address | IPv6Address) -> bool:
        return not self.addresses or any(address in network for network in self.addresses)

    def has_port(self, port: int) -> bool:
        return not self.ports or any(low <= port <= high for low, high in self.ports)

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        protocol = f"{self.protocol}/" if self.protocol else ""
        addresses = f"@{self.addresses_text}" if self.addresses else ""
        return f"{protocol}{self.ports_text or 'any'}{addresses}"

    @property
    def ports_text(self) -> str:
        return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in self.ports)

    @property
    def addresses_text(self) -> str:
        return ",".join(str(net.network_address if net.num_addresses == 1 else net) for net in self.addresses)

    @property
    def ports_covered(self) -> int:
        # `any` also takes ping, so it is wider than 1-65535.
        return sum(high - low + 1 for low, high in self.ports) or _LAST_PORT + 1

    @property
    def addresses_covered(self) -> int:
        networks: tuple[Network, ...] = self.addresses or _EVERY_ADDRESS
        return sum(network.num_addresses for network in networks)


# Every request reads all of its sliver's selectors from the database.
@lru_cache(maxsize=256)
def parse_selector(text: str) -> Selector:
    """Read `[tcp/|udp/]PORTS[@ADDRESSES]`."""
    head, at, addresses = text.partition("@")
    if "." in head or head.count(":") > 1:
        raise _refusal(f"selector {quote(text)} does not start with ports: for every port write any@ADDRESSES")
    protocol, slash, ports = head.rpartition("/")
    if slash and protocol.lower() not in ("tcp", "udp"):
        raise _refusal(f"unknown protocol {quote(protocol)}: write tcp/PORTS or udp/PORTS, or PORTS alone for both")
    if not ports:
        raise _refusal(f"selector {quote(text)} has no ports: {_FORM}; 'any' stands for every port")
    if at and not addresses:
        raise _refusal(f"selector {quote(text)} has no address after '@': {_FORM}")
    return Selector(protocol.lower(), parse_ports(ports), _parse_addresses(addresses) if at else ())


def count_entries(normalised: str) -> int:
    """Count a selector's port ranges and addresses from its text, which is much quicker than reading it."""
    return normalised.count(",") + ("any" not in normalised) + ("@" in normalised)


def parse_ports(text: str) -> tuple[PortRange, ...]:
    if text.lower() == "any":
        return ()
    merged: list[PortRange] = []
    for low, high in sorted(_parse_port_range(item) for item in _split(text, "ports", MAX_PORT_RANGES)):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def _parse_port_range(text: str) -> PortRange:
    if text.lower() == "any":
        raise _refusal("'any' cannot be one of a list of ports: write it alone")
    match = re.fullmatch(r"([0-9]{1,20})(?:-([0-9]{1,20}))?", text)
    if not match:
        raise _refusal(f"{quote(text)} is not a port: write a number such as 80, a range such as 8000-8100, or any")
    low, high = int(match[1]), int(match[2] or match[1])
    for port in (low, high):
        if not 1 <= port <= _LAST_PORT:
            raise _refusal(f"port {port} is out of range: ports run from 1 to {_LAST_PORT}")
    if low > high:
        raise _refusal(f"port range {text} runs backwards: write {high}-{low}")
    return low, high


def _parse_addresses(text: str) -> tuple[Network, ...]:
    networks = [_parse_network(item) for item in _split(text, "addresses", MAX_ADDRESSES)]
    collapsed: tuple[Network, ...] = (
        *ipaddress.collapse_addresses(net for net in networks if isinstance(net, IPv4Network)),
        *ipaddress.collapse_addresses(net for net in networks if isinstance(net, IPv6Network)),
    )
    return () if collapsed == _EVERY_ADDRESS else collapsed


def _parse_network(text: str) -> Network:
    if "%" in text:
        raise _refusal(f"address {quote(text)} names an interface, but links hold on all: leave out the '%' part")
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise _refusal(
            f"{quote(text)} is not an address or prefix: write one such as 10.0.0.5, 10.0.0.0/8 (up to /32) "
            "or 2001:db8::/32 (up to /128)"
        ) from None
    # A dual-stack socket's mapped peer is plain IPv4 on the wire.
    if isinstance(network, IPv6Network) and network.subnet_of(_IPV4_MAPPED):
        return IPv4Network((int(network.network_address) & 0xFFFF_FFFF, network.prefixlen - _IPV4_MAPPED.prefixlen))
    return network


def _split(text: str, what: str, limit: int) -> list[str]:
    items = text.split(",")
    if len(items) > limit:
        raise _refusal(f"the selector lists {len(items)} {what}, and the limit is {limit}: use ranges or prefixes")
    if "" in items:
        raise _refusal(f"the list of {what} {quote(text)} has an empty entry: join them with commas and no spaces")
    return items


def _refusal(message: str) -> RequestError:
    return RequestError("bad_selector", message)
