"""The node as a box between two machines that know nothing of it."""

from typing import NamedTuple

from tests.support.hosts import Host
from tests.support.lab import Lab, bring_up, join, wait_for_carrier
from tests.support.node import Node

LEFT_V4, LEFT_V6 = "203.0.113.1", "2001:db8:2::1"
RIGHT_V4, RIGHT_V6 = "203.0.113.2", "2001:db8:2::2"


class Row(NamedTuple):
    packets: int
    drops: int
    queued: int


def add_wired_hosts(lab: Lab) -> tuple[Host, Host]:
    """Two hosts of one network, on the node's `left` and `right`, where the node has no address."""
    hosts = lab.add_host(), lab.add_host()
    for host, device, *addresses in zip(
        hosts, ("left", "right"), (LEFT_V4, RIGHT_V4), (LEFT_V6, RIGHT_V6), strict=True
    ):
        join(lab.node, host, device)
        bring_up(lab.node, device)
        bring_up(host, device, *addresses)
        wait_for_carrier(device, lab.node, host)
    return hosts


def rows(node: Node, what: str) -> dict[str, Row]:
    """The counters of `ipfw entry show` or `ipfw wire show`, by the rest of their line."""
    lines = [line.split(maxsplit=5) for line in node.ipfw(f"{what} show").splitlines()]
    return {line[5]: Row(int(line[0]), int(line[2]), int(line[4])) for line in lines if line[0].isdigit()}
