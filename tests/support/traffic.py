"""Traffic between users, and what it shows of the path. Times are in milliseconds."""

import json
import re
import select
import socket
import struct
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from tests.support.checks import wait_until
from tests.support.hosts import SOCKET_TIMEOUT, Host, User

CONGESTION_CONTROL = "reno"  # The only one that every kernel lets every user pick.
ROUNDS = 4  # of which the quickest counts
UDP_V4_HEADERS = 28
FULL_DATAGRAM = 1500 - UDP_V4_HEADERS
UDP_SEGMENT = 103
SO_RCVBUFFORCE = 33
SO_TIMESTAMPNS = 35


class Delays(NamedTuple):
    """One-way delays: from the client to the server, and back."""

    there: float
    back: float


class Arrival(NamedTuple):
    payload: bytes
    at: float  # by the kernel's timestamp, so a test that reads late measures the same


def now() -> float:
    """On the clock of the kernel's timestamps."""
    return time.time() * 1000


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def wildcard_for(address: str) -> str:
    return "::" if ":" in address else "0.0.0.0"


def keep_arrivals(receiver: socket.socket, room: int = 32 << 20) -> socket.socket:
    """Turns on timestamps, and makes room for all that a test sends before it reads."""
    receiver.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, room)
    return receiver


def udp_socket(user: User, address: str, port: int = 0) -> socket.socket:
    udp = keep_arrivals(user.open_socket(family_of(address), socket.SOCK_DGRAM))
    udp.bind((address, port))
    return udp


def tcp_socket(user: User, address: str) -> socket.socket:
    tcp = user.open_socket(family_of(address), socket.SOCK_STREAM)
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, CONGESTION_CONTROL.encode())
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tcp


def tcp_listener(user: User, address: str, port: int) -> socket.socket:
    listener = tcp_socket(user, address)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((address, port))
    listener.listen()
    return listener


def milliseconds(timespec: bytes) -> float:
    seconds, nanoseconds = struct.unpack_from("ll", timespec)
    return float(seconds * 1e3 + nanoseconds / 1e6)


def receive(udp: socket.socket) -> Arrival:
    payload, ancillary, _, _ = udp.recvmsg(1 << 17, 64)
    return Arrival(payload, milliseconds(ancillary[0][2]))


def arrivals(udp: socket.socket, count: int | None = None, silence_ms: float = 500) -> list[Arrival]:
    """Reads `count` datagrams, or else until the socket falls silent."""
    received: list[Arrival] = []
    patience = silence_ms / 1000 if count is None else SOCKET_TIMEOUT
    while len(received) != count and select.select([udp], [], [], patience)[0]:
        received.append(receive(udp))
    assert count in (None, len(received)), f"expected {count} datagrams, received {len(received)}"
    return received


def numbered(count: int, size: int = 100) -> Iterator[bytes]:
    """Payloads that `number_of` tells apart."""
    return (number.to_bytes(4, "big").ljust(size, b".") for number in range(count))


def number_of(arrival: Arrival) -> int:
    return int.from_bytes(arrival.payload[:4], "big")


def send_burst(sender: socket.socket, count: int, size: int = FULL_DATAGRAM) -> None:
    for payload in numbered(count, size):
        sender.send(payload)


def send_bundled(sender: socket.socket, payloads: list[bytes]) -> None:
    """One system call and one packet, which the kernel or the device cuts up later."""
    sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, len(payloads[0]))
    sender.send(b"".join(payloads))


def send_spaced(sender: socket.socket, count: int, interval_ms: float) -> list[float]:
    """Gives the time at which each numbered datagram was sent."""
    sent_at = []
    for payload in numbered(count):
        sent_at.append(now())
        sender.send(payload)
        time.sleep(interval_ms / 1000)
    return sent_at


def least_delay(sender: socket.socket, destination: tuple[str, int], receiver: socket.socket, size: int = 100) -> float:
    """One way, for sockets that need not be connected."""
    delays = []
    for payload in numbered(ROUNDS, size):
        start = now()
        sender.sendto(payload, destination)
        arrival = receive(receiver)
        assert arrival.payload == payload, "the datagram arrived changed"
        delays.append(arrival.at - start)
    return min(delays)


@dataclass(frozen=True)
class Flow:
    """The two ends of a TCP connection, or two connected UDP sockets."""

    client: socket.socket
    server: socket.socket

    def delays(self, size: int = 100) -> Delays:
        """The least delay each way, of messages that must arrive intact."""
        message = bytes(index % 251 for index in range(size))
        times = [
            (_carry(message, self.client, self.server), _carry(message, self.server, self.client))
            for _ in range(ROUNDS)
        ]
        return Delays(min(there for there, _ in times), min(back for _, back in times))


def udp_flow(client: User, server: User, address: str, port: int, dialled: int | None = None) -> Flow:
    """`address` and `port` are the server's. The client calls port `dialled`, if NAT makes that another."""
    listening = udp_socket(server, address, port)
    calling = udp_socket(client, wildcard_for(address))
    calling.connect((address, dialled or port))
    listening.connect(calling.getsockname())
    return Flow(calling, listening)


def tcp_flow(client: User, server: User, address: str, port: int, dialled: int | None = None) -> Flow:
    """Like `udp_flow`."""
    with tcp_listener(server, address, port) as listener:
        calling = tcp_socket(client, address)
        calling.connect((address, dialled or port))
        return Flow(calling, server.accept(listener))


def _carry(message: bytes, sender: socket.socket, receiver: socket.socket) -> float:
    start = now()
    sender.sendall(message)
    received = read_exactly(receiver, len(message))
    elapsed = now() - start
    assert received == message, "the message arrived changed"
    return elapsed


def read_exactly(receiver: socket.socket, size: int) -> bytes:
    received = bytearray()
    while len(received) < size:
        chunk = receiver.recv(size - len(received))
        assert chunk, f"the stream ended after {len(received)} of {size} bytes"
        received += chunk
    return bytes(received)


def transfer(sender: socket.socket, receiver: socket.socket, data: bytes, timeout: float = 30) -> float:
    """How long TCP takes to carry `data`, which must arrive intact."""
    sender.settimeout(timeout)
    start = now()
    with ThreadPoolExecutor(1) as background:
        sending = background.submit(sender.sendall, data)
        intact = read_exactly(receiver, len(data)) == data
        sending.result()
    assert intact, "the data arrived changed"
    return now() - start


def ping(user: User, address: str, options: str = "", count: int = 3) -> float:
    """The least round trip that `ping` reports."""
    output = user.run(f"ping -n -c {count} -i 0.05 -w 10 {options} {address}").stdout
    return min(float(found) for found in re.findall(r"time=([\d.]+) ms", output))


def wait_for_listener(host: Host, port: int) -> None:
    wait_until(f"port {port} listens", lambda: host.run(f"ss -Hltn sport = :{port}"))


def iperf3(client: User, server: User, address: str, options: str, port: int = 5201) -> dict[str, Any]:
    """Runs one iperf3 test, and gives its closing summary."""
    serving = server.start(f"iperf3 --server --one-off --port {port}")
    wait_for_listener(server.host, port)
    report = json.loads(client.run(f"iperf3 --json --client {address} --port {port} {options}").stdout)
    assert "error" not in report, report["error"]
    serving.communicate(timeout=30)
    summary: dict[str, Any] = report["end"]
    return summary


def offer(sender: socket.socket, size: int, per_second: float, seconds: float) -> int:
    """Sends at that rate, or as fast as it can, and gives the count."""
    payload, send, sent = bytes(size), sender.send, 0
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        due = int(min(64, (elapsed + 1e-9) * per_second + 1 - sent))
        for _ in range(due):
            send(payload)
        sent += due
        if due < 64:
            time.sleep(0.0002)
    return sent
