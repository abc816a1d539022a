"""The way to the fleet's other machines: a VXLAN device, which is there only while a topology needs it."""

import hashlib
import socket
import struct
from contextlib import closing, suppress
from pathlib import Path

from netconfig.shared import netlink
from netconfig.shared.record import Json
from netconfigd.access.fleet import Fleet
from netconfigd.errors import RequestError

DEVICE = "netconfig0"

_NETWORK_ID = 0x4E43
# A message is one frame, however long. The kernel fragments what the path cannot carry.
_MTU = 65_000
_VXLAN_ID = 1
_VXLAN_LEARNING = 7
_VXLAN_PORT = 15
_VXLAN_LOCAL6 = 17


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
