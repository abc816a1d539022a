"""The way to the fleet's other machines: a VXLAN device, which is there only while a topology needs it."""

import hashlib
import socket
import struct
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from netconfig.shared import netlink
from netconfig.shared.errors import quote
from netconfig.shared.record import Json
from netconfigd.access import config_values as values
from netconfigd.errors import RequestError

DEVICE = "netconfig0"
DEFAULT_PORT = 8471

_NETWORK_ID = 0x4E43
# A message is one frame, however long. The kernel fragments what the path cannot carry.
_MTU = 65_000
_LEAST_KEY_CHARACTERS = 32
_VXLAN_ID, _VXLAN_LEARNING, _VXLAN_PORT, _VXLAN_LOCAL6 = 1, 7, 15, 17


@dataclass(frozen=True)
class Fleet:
    """The policy's table [fleet]. `machines` includes this one."""

    name: str
    machines: Mapping[str, netlink.Address]
    port: int
    key: bytes = field(repr=False)

    def id_of(self, sliver: str, topology: str, plan_sha256: str) -> list[int]:
        """Return what a topology is known by on every machine. No other sliver's can have the same."""
        return list(hashlib.sha256(f"{sliver} {topology} {plan_sha256}".encode()).digest()[:16])


def parse_fleet(table: object, directory: Path) -> Fleet:
    settings = values.table("[fleet]", table, ("name", "machines", "port", "key_file"))
    machines = {}
    for name, address in values.table("[fleet.machines]", settings.get("machines", {})).items():
        try:
            machines[name] = ip_address(address if isinstance(address, str) else "")
        except ValueError:
            raise ValueError(
                f'[fleet.machines] {quote(name)} must be an address in quotes, such as "192.0.2.1"'
            ) from None
    if len({address.version for address in machines.values()}) > 1:
        raise ValueError("[fleet.machines] must be all IPv4 or all IPv6")
    if not isinstance(own := settings.get("name"), str) or own not in machines:
        raise ValueError("[fleet] name must say which of [fleet.machines] this one is")
    port = values.number("[fleet] port", settings.get("port", DEFAULT_PORT), 1, 65_535)
    return Fleet(own, machines, port, _read_key(directory / str(settings.get("key_file", "fleet.key"))))


def _read_key(path: Path) -> bytes:
    remedy = f"give each machine the same {_LEAST_KEY_CHARACTERS} or more random characters there, with mode 600"
    try:
        is_private = path.is_file() and not path.stat().st_mode & 0o077
        secret = path.read_bytes().strip() if is_private else b""
    except OSError:
        secret = b""
    if len(secret) < _LEAST_KEY_CHARACTERS:
        raise ValueError(f"[fleet] key_file {quote(str(path))} is missing, short or open to others: {remedy}")
    return hashlib.sha256(secret).digest()[:16]


class Tunnel:
    def __init__(self) -> None:
        self._made_for: Fleet | None = None

    def open(self, fleet: Fleet) -> Json:
        """Return the engine's settings. A device that an earlier backend left is used as it is, so traffic goes on."""
        if self._made_for and self._made_for != fleet:
            self.close()
        try:
            if self._made_for is None or not _index():
                _set_up(fleet)
        except OSError as error:
            message = f"cannot set up VXLAN on UDP port {fleet.port} ({error.strerror}): tell the administrator"
            raise RequestError("engine_unavailable", message) from None
        self._made_for = fleet
        macs = {name: list(_mac(name)) for name in fleet.machines}
        return {"interface": _index(), "key": list(fleet.key), "machines": macs}

    def close(self) -> None:
        self._made_for = None
        if index := _index():
            with suppress(OSError), closing(netlink.Netlink()) as kernel:
                kernel.delete_link(index)


def _set_up(fleet: Fleet) -> None:
    with closing(netlink.Netlink()) as kernel:
        if not _index():
            details = netlink.pack(_VXLAN_ID, struct.pack("I", _NETWORK_ID)) + netlink.pack(_VXLAN_LEARNING, b"\0")
            details += netlink.pack(_VXLAN_PORT, fleet.port.to_bytes(2, "big"))
            details += netlink.pack(_VXLAN_LOCAL6, bytes(16)) if fleet.machines[fleet.name].version == 6 else b""
            kernel.add_link(netlink.link(DEVICE, _mac(fleet.name), _MTU, netlink.NO_ARP), "vxlan", details)
        # Anyone can send to the device. The classifier lets only engines' frames in; these serve while it is away.
        for setting in (f"ipv6/conf/{DEVICE}/disable_ipv6", f"ipv4/conf/{DEVICE}/rp_filter"):
            with suppress(OSError):
                Path("/proc/sys/net", setting).write_text("1")
        kernel.bring_up(_index())
        for name, address in fleet.machines.items():
            if name != fleet.name:
                kernel.add_neighbour(_index(), address, _mac(name), on_vxlan=True)


def _index() -> int:
    try:
        return socket.if_nametoindex(DEVICE)
    except OSError:
        return 0


def _mac(machine: str) -> bytes:
    return b"\x02" + hashlib.sha256(machine.encode()).digest()[:5]
