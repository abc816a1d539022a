"""A small network of throw-away hosts. Its addresses are those reserved for documentation."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from tests.support.checks import wait_until
from tests.support.hosts import Host
from tests.support.node import Node

NODE_V4, NODE_V6 = "192.0.2.1", "2001:db8::1"
PEER_V4, PEER_V6 = "192.0.2.2", "2001:db8::2"
# A second network, on which the node is the near end.
NEAR_V4, NEAR_V6 = "198.51.100.1", "2001:db8:1::1"
FAR_V4, FAR_V6 = "198.51.100.2", "2001:db8:1::2"
ALICE, BOB, CAROL = 40001, 40002, 40003

H = TypeVar("H", bound=Host)


class Lab:
    """`node` and `peer`, joined by a veth pair that both call eth0. No daemon runs until one is started."""

    def __init__(self, programs: Path) -> None:
        self._hosts = ExitStack()
        self._programs = programs
        try:
            self.node = self._add(Node(programs))
            self.peer = self.add_host()
            join(self.node, self.peer, "eth0")
            bring_up(self.node, "eth0", NODE_V4, NODE_V6)
            bring_up(self.peer, "eth0", PEER_V4, PEER_V6)
            wait_for_carrier("eth0", self.node, self.peer)
        except BaseException:
            self._hosts.close()
            raise

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self._hosts.close()

    def add_host(self) -> Host:
        return self._add(Host())

    def add_node(self) -> Node:
        return self._add(Node(self._programs))

    def add_far_host(self) -> Host:
        """A third host, on the second network, which it shares with the node as eth1."""
        far = self.add_host()
        join(self.node, far, "eth1")
        address_second_network(self.node, far, "eth1")
        wait_for_carrier("eth1", self.node, far)
        return far

    def add_container(self, device: str = "veth0", *, bridged: bool = False) -> Host:
        """A host at FAR_V4 and FAR_V6, behind the node's `device`, which reaches the peer through the node."""
        container = self.add_host()
        join(self.node, container, device)
        gateway = "br0" if bridged else device
        if bridged:
            self.node.run(f"ip link add {gateway} type bridge", f"ip link set {device} master {gateway} up")
        bring_up(self.node, gateway, NEAR_V4, NEAR_V6)
        bring_up(container, device, FAR_V4, FAR_V6)
        wait_for_carrier(device, self.node, container)
        wait_for_carrier(gateway, self.node)
        for version in ("ipv4", "ipv6"):
            self.node.sysctl(f"net.{version}.conf.all.forwarding", 1)
        for host, routers in ((container, (NEAR_V4, NEAR_V6)), (self.peer, (NODE_V4, NODE_V6))):
            host.run(*(f"ip route replace default via {router}" for router in routers))
        container.environment |= self.node.environment
        return container

    def _add(self, host: H) -> H:
        self._hosts.callback(host.close)
        return host


def join(one: Host, other: Host, device: str) -> None:
    """Makes a veth pair whose ends are both called `device`."""
    one.run(f"ip link add {device} type veth peer name {device} netns {other.pid}")


def bring_up(host: Host, device: str, *addresses: str) -> None:
    for address in addresses:
        prefix = "64 nodad" if ":" in address else "24 broadcast +"
        host.run(f"ip address add {address}/{prefix} dev {device}")
    host.run(f"ip link set {device} up")


def address_second_network(near: Host, far: Host, device: str) -> None:
    bring_up(near, device, NEAR_V4, NEAR_V6)
    bring_up(far, device, FAR_V4, FAR_V6)


def wait_for_carrier(device: str, *hosts: Host) -> None:
    """The kernel drops what is sent before it has noticed the carrier."""

    def noticed() -> bool:
        return all(json.loads(host.run(f"ip -json link show {device}"))[0]["operstate"] == "UP" for host in hosts)

    wait_until(f"{device} is up", noticed)
