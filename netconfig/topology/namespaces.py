"""Makes a topology's namespaces, as the user: one for each host, and the hub in which their interfaces end."""

import errno
import os
import resource
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from ipaddress import IPv4Network
from pathlib import Path

from netconfig.shared import netlink
from netconfig.shared.errors import NetconfigError, NotPermittedError
from netconfig.topology import addresses, linux

_OWN_INTERFACE = addresses.FIRST_INTERFACE - 1
_LOOPBACK = 1
_ALL_PROTOCOLS = 3
_VETH_PEER = 1
_LEAST_MTU_FOR_IPV6 = 1280
_MULTICAST = IPv4Network("224.0.0.0/4")
_SPARE_DESCRIPTORS = 64
_CARRIER_SECONDS = 20

# Each with the value that forbids, and what to set in its place.
_SWITCHES = {
    "user.max_user_namespaces": ("0", "10000"),
    "user.max_net_namespaces": ("0", "100000"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
}


class Hub:
    """The namespace in which all hosts' interfaces end. Making it moves the process to a user namespace for good."""

    def __init__(self, hosts: int) -> None:
        _allow_descriptors(hosts)
        self._obstacle = _obstacle()
        uid, gid = os.geteuid(), os.getegid()
        try:
            linux.unshare(linux.NEW_USER | linux.NEW_NET)
            for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
                Path("/proc/self", name).write_text(text)
            self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ALL_PROTOCOLS))
        except OSError as error:
            message = f"you may not make user and network namespaces here ({error.strerror}): {self._obstacle}"
            raise NotPermittedError("not_permitted", message) from None
        _set("ipv6/conf/default/disable_ipv6", 1)
        self.user_namespace = _open_namespace("user")
        self._kernel = netlink.Netlink()
        self._namespace = _open_namespace("net")
        # By node.
        self.hosts: dict[int, int] = {}

    def add_host(self, node: int, mtu: int, *, has_radio: bool) -> None:
        try:
            linux.unshare(linux.NEW_NET)
            self.hosts[node] = namespace = _open_namespace("net")
            _set("ipv4/ping_group_range", f"{os.getegid()} {os.getegid()}")
            _set("ipv4/ip_unprivileged_port_start", 0)
            _set("ipv6/conf/default/accept_ra", 0)
            own = netlink.link("eth0", addresses.MAC, mtu, netlink.NO_ARP, _OWN_INTERFACE)
            own += netlink.pack(netlink.LINK_NAMESPACE_FD, struct.pack("I", namespace))
            # With another address, the hub takes every frame for somebody else's.
            in_hub = netlink.link(f"node{node}", b"\2" * 6, mtu, netlink.UP, addresses.FIRST_INTERFACE + node)
            self._kernel.add_link(in_hub, "veth", netlink.pack(_VETH_PEER, own))
            with closing(netlink.Netlink()) as kernel:
                _configure(kernel, node, has_ipv6=mtu >= _LEAST_MTU_FOR_IPV6, has_radio=has_radio)
        except OSError as error:
            remedies = {
                errno.ENOSPC: "use fewer hosts, or have the administrator raise user.max_net_namespaces",
                errno.EOPNOTSUPP: "have the administrator run 'modprobe veth'",
                errno.EPERM: self._obstacle,
            }
            remedy = remedies.get(error.errno or 0, "use fewer hosts, or tell the administrator")
            message = f"cannot make the network of host number {len(self.hosts) + 1} ({error.strerror}): {remedy}"
            raise NetconfigError("namespaces_failed", message) from None

    @contextmanager
    def inside(self, node: int) -> Iterator[None]:
        linux.enter(self.hosts[node], linux.NEW_NET)
        try:
            yield
        finally:
            linux.enter(self._namespace, linux.NEW_NET)

    def await_carriers(self) -> None:
        """Wait until the interfaces carry packets. The kernel starts a queue a little after its peer comes up."""
        deadline = time.monotonic() + _CARRIER_SECONDS
        for node in self.hosts:
            while not self._kernel.flags(addresses.FIRST_INTERFACE + node) & netlink.RUNNING:
                if time.monotonic() > deadline:
                    raise NetconfigError("namespaces_failed", "the hosts' interfaces did not come up: try again")
                time.sleep(0.005)
        linux.enter(self._namespace, linux.NEW_NET)


def _configure(kernel: netlink.Netlink, node: int, *, has_ipv6: bool, has_radio: bool) -> None:
    kernel.bring_up(_LOOPBACK)
    kernel.bring_up(_OWN_INTERFACE)
    kernel.add_address(_OWN_INTERFACE, addresses.address(node), addresses.NETWORK)
    kernel.add_neighbour(_OWN_INTERFACE, addresses.GATEWAY, addresses.MAC)
    kernel.add_route(_OWN_INTERFACE, addresses.NETWORK, addresses.GATEWAY)
    if has_radio:
        kernel.add_route(_OWN_INTERFACE, _MULTICAST, None)
    if has_ipv6 and _setting("net/ipv6/conf/eth0/disable_ipv6") == "0":
        kernel.add_address(_OWN_INTERFACE, addresses.address6(node), addresses.NETWORK6)
        kernel.add_neighbour(_OWN_INTERFACE, addresses.GATEWAY6, addresses.MAC)
        kernel.add_route(_OWN_INTERFACE, addresses.NETWORK6, addresses.GATEWAY6)


def _obstacle() -> str:
    """Return the likely remedy for a refused namespace. Call it first, as a new one has limits of its own."""
    for name, (forbids, allows) in _SWITCHES.items():
        if _setting(name.replace(".", "/")) == forbids:
            alternative = ", or give Python an AppArmor profile with 'userns'" if "apparmor" in name else ""
            return f"have the administrator run 'sysctl {name}={allows}'{alternative}"
    return "work outside a chroot, and have the administrator allow unshare in this container or service"


def _allow_descriptors(hosts: int) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hosts + _SPARE_DESCRIPTORS > most:
        message = f"each of {hosts} hosts takes an open file, and your hard limit is {most}: have 'nofile' raised"
        raise NotPermittedError("limit_exceeded", message)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _open_namespace(kind: str) -> int:
    return os.open(f"/proc/self/ns/{kind}", os.O_RDONLY)


def _setting(path: str) -> str | None:
    try:
        return Path("/proc/sys", path).read_text().strip()
    except OSError:
        return None


def _set(path: str, value: object) -> None:
    """Set a sysctl if possible. The kernel may lack it, and a container may keep them all read-only."""
    with suppress(OSError):
        Path("/proc/sys/net", path).write_text(str(value))
