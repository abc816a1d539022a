"""The sockets of a network namespace as the kernel lists them, and its TCP settings."""

import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from pathlib import Path

from netconfig.shared.netlink import DUMP, Address, Netlink, attributes

SOCKET_LISTING = 4
# TCP's states. A UDP socket that is not connected counts as CLOSED.
ESTABLISHED, SYN_RECV, FIN_WAIT1, TIME_WAIT, CLOSED, CLOSE_WAIT, LAST_ACK, LISTEN, CLOSING = 1, 3, 4, 6, 7, 8, 9, 10, 11

_BY_FAMILY = 20
_MESSAGE = struct.Struct("BB2x2s2s16s16s20xIII")
_INFO, _CONGESTION_CONTROL, _CGROUP_ID = 2, 4, 21
# In `struct tcp_info`: the milliseconds since data was last sent and received, and the segments of data each way.
_TCP_INFO = struct.Struct("44xI4xI96xII")
_PROTOCOLS = {"tcp": socket.IPPROTO_TCP, "udp": socket.IPPROTO_UDP}

# Those that most change what TCP makes of a link.
_TCP_SETTINGS = (
    "net.ipv4.tcp_congestion_control",
    "net.ipv4.tcp_early_retrans",
    "net.ipv4.tcp_ecn",
    "net.ipv4.tcp_fastopen",
    "net.ipv4.tcp_limit_output_bytes",
    "net.ipv4.tcp_moderate_rcvbuf",
    "net.ipv4.tcp_mtu_probing",
    "net.ipv4.tcp_no_metrics_save",
    "net.ipv4.tcp_notsent_lowat",
    "net.ipv4.tcp_recovery",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_sack",
    "net.ipv4.tcp_slow_start_after_idle",
    "net.ipv4.tcp_timestamps",
    "net.ipv4.tcp_window_scaling",
    "net.ipv4.tcp_wmem",
    "net.core.default_qdisc",
    "net.core.rmem_max",
    "net.core.wmem_max",
)


@dataclass(frozen=True)
class End:
    address: Address
    port: int

    @classmethod
    def unpack(cls, address: bytes, port: bytes) -> "End":
        found = ip_address(address)
        # A dual-stack socket's mapped peer is plain IPv4 on the wire.
        mapped = found.ipv4_mapped if isinstance(found, IPv6Address) else None
        return cls(mapped or found, int.from_bytes(port, "big"))

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if self.address.version == 6 else f"{self.address}:{self.port}"


@dataclass(frozen=True)
class Activity:
    idle_ms: int
    data_segments: int


@dataclass(frozen=True)
class Socket:
    """A socket as the kernel lists it. `remote` is None for one that listens, or is not connected."""

    protocol: str
    local: End
    remote: End | None
    uid: int
    inode: int
    cgroup_id: int | None
    unsent_bytes: int
    activity: Activity | None = None
    congestion_control: str | None = None

    def __str__(self) -> str:
        if self.remote:
            return f"{self.protocol} connection from {self.local} to {self.remote}"
        return f"{self.protocol} socket on {self.local}"


def list_sockets(kernel: Netlink, protocol: str, states: Iterable[int], *, in_detail: bool = False) -> Iterator[Socket]:
    """Ask a channel of the kind SOCKET_LISTING. The details are a connection's activity and congestion control."""
    extensions = 1 << _INFO - 1 | 1 << _CONGESTION_CONTROL - 1 if in_detail else 0
    wanted = sum(1 << state for state in states)
    for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        request = struct.pack("BBBxI48x", family, _PROTOCOLS[protocol], extensions, wanted)
        for message in kernel.ask(_BY_FAMILY, request, DUMP):
            _, _, local_port, remote_port, local, remote, unsent, uid, inode = _MESSAGE.unpack_from(message)
            found = attributes(message[_MESSAGE.size :])
            far = End.unpack(remote[:size], remote_port)
            yield Socket(
                protocol,
                End.unpack(local[:size], local_port),
                far if far.port else None,
                uid,
                inode,
                struct.unpack("Q", found[_CGROUP_ID])[0] if _CGROUP_ID in found else None,
                unsent,
                _activity(found[_INFO]) if _INFO in found else None,
                found[_CONGESTION_CONTROL].rstrip(b"\0").decode() if _CONGESTION_CONTROL in found else None,
            )


def tcp_settings() -> dict[str, str]:
    """Return the sysctls of this thread's network namespace, as far as it has them."""
    settings = {}
    for name in _TCP_SETTINGS:
        with suppress(OSError):
            settings[name] = " ".join(Path("/proc/sys", *name.split(".")).read_text().split())
    return settings


def _activity(tcp_info: bytes) -> Activity:
    sent_ms, received_ms, segments_in, segments_out = _TCP_INFO.unpack_from(tcp_info)
    return Activity(min(sent_ms, received_ms), segments_in + segments_out)
