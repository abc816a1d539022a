"""Ways to see packets that owe nothing to the product."""

import json
import socket
import struct
from typing import NamedTuple

from tests.support.hosts import Host
from tests.support.traffic import Arrival, arrivals, family_of, keep_arrivals


class Counters:
    """nftables counters on one host."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def add(self, name: str, hook: str, match: str) -> None:
        """`hook` is input or output, or ingress or egress with `device NAME`."""
        table = "netdev observer" if "device" in hook else "inet observer"
        chain = f"chain {name} {{ type filter hook {hook} priority 0; {match} counter name {name}; }}"
        self._host.run(["nft", f"table {table} {{ counter {name} {{ }}; {chain}; }}"])

    def read(self) -> dict[str, int]:
        listed = json.loads(self._host.run("nft --json list counters"))["nftables"]
        return {entry["counter"]["name"]: entry["counter"]["packets"] for entry in listed if "counter" in entry}


class Segment(NamedTuple):
    arrival: Arrival
    sequence: int
    data_bytes: int
    ip_bytes: int


class TcpSniffer:
    """Sees what reaches a host's TCP, which on the node is after emulation."""

    def __init__(self, host: Host, address: str) -> None:
        self._raw = keep_arrivals(host.root.open_socket(family_of(address), socket.SOCK_RAW, socket.IPPROTO_TCP))

    def data_segments(self) -> list[Segment]:
        segments = (self._parse(arrival) for arrival in arrivals(self._raw, silence_ms=0))
        return [segment for segment in segments if segment.data_bytes]

    def _parse(self, arrival: Arrival) -> Segment:
        # A raw socket gives IPv4's header, but not IPv6's.
        is_v4 = self._raw.family == socket.AF_INET
        tcp = arrival.payload[20:] if is_v4 else arrival.payload
        sequence, offset = struct.unpack_from("!4xI4xB", tcp)
        return Segment(arrival, sequence, len(tcp) - 4 * (offset >> 4), len(tcp) + (20 if is_v4 else 40))
