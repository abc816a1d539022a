"""What a node is known by. The engine counts in the same way."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

NETWORK = IPv4Network("10.0.0.0/8")
NETWORK6 = IPv6Network("fd00::/64")
# Each host sends all to this one, so that it takes no room in the kernel's table of neighbours, which is the node's.
GATEWAY = IPv4Address("10.255.255.254")
GATEWAY6 = IPv6Address("fe80::1")
MAC = bytes([2, 0, 0, 0, 0, 1])
# In the hub, node n's interface has this index plus n.
FIRST_INTERFACE = 100


def address(node: int) -> IPv4Address:
    return NETWORK[node + 1]


def address6(node: int) -> IPv6Address:
    return NETWORK6[node + 1]


def hosts_file(names: list[str]) -> str:
    """Return /etc/hosts. A plain name is IPv4 only, as clients try IPv6 first and many servers do not listen there."""
    lines = (f"{address(node)} {name}\n{address6(node)} {name}.ip6\n" for node, name in enumerate(names))
    return "127.0.0.1 localhost\n::1 localhost ip6-localhost\n" + "".join(lines)
