"""`make demo`: three users of one node use one web server at the same time, each through a link of their own."""

import io
import queue
import socketserver
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from tests.support.hosts import Host, User
from tests.support.installation import installed_programs
from tests.support.lab import ALICE, BOB, CAROL, PEER_V4, Lab
from tests.support.report import print_table, rate
from tests.support.traffic import CONGESTION_CONTROL, ping

PROFILES = {ALICE: "3g", BOB: "adsl", CAROL: None}
TRANSFER_SECONDS = 4.0
SLICE_SECONDS = 0.25


@dataclass(frozen=True)
class Figures:
    round_trip_ms: float
    down_bps: float
    up_bps: float

    def cells(self) -> list[str]:
        return [f"{self.round_trip_ms:.1f} ms", rate(self.down_bps), rate(self.up_bps)]


def receiving_rate(stream: IO[bytes] | io.BufferedIOBase) -> float:
    """Reads for a while. The median over short slices leaves out TCP's slow start."""
    assert isinstance(stream, io.BufferedIOBase)
    rates, received = [], 0
    stream.read1()
    slice_start = time.monotonic()
    deadline = slice_start + TRANSFER_SECONDS
    while slice_start < deadline:
        chunk = stream.read1(1 << 20)
        assert chunk, "the transfer broke off"
        received += len(chunk)
        if (elapsed := time.monotonic() - slice_start) >= SLICE_SECONDS:
            rates.append(8 * received / elapsed)
            slice_start, received = slice_start + elapsed, 0
    return statistics.median(rates)


class Server(socketserver.ThreadingTCPServer):
    """Answers a GET without end, and measures the body of a PUT to /UID."""

    def __init__(self, host: Host) -> None:
        self.upload_rates: dict[int, queue.Queue[float]] = {uid: queue.Queue() for uid in PROFILES}
        with host.root.acting():
            super().__init__((PEER_V4, 80), Request)


class Request(socketserver.StreamRequestHandler):
    server: Server
    timeout = 10

    def handle(self) -> None:
        method, path, _ = self.rfile.readline().decode().split()
        if method == "PUT":
            self.server.upload_rates[int(path[1:])].put(receiving_rate(self.rfile))
            return
        with suppress(OSError):  # The client hangs up when it has seen enough.
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while True:
                self.wfile.write(bytes(1 << 18))


def measure(user: User, server: Server) -> Figures:
    curl = f"curl --silent --no-buffer --max-time 30 http://{PEER_V4}/{user.uid}"
    round_trip_ms = ping(user, PEER_V4, "-s 16")

    download = user.start(curl)
    assert isinstance(download.stdout, io.TextIOWrapper)
    down_bps = receiving_rate(download.stdout.buffer)
    download.terminate()

    upload = user.start(f"{curl} --upload-file /dev/zero --header Expect:")
    up_bps = server.upload_rates[user.uid].get(timeout=30)
    upload.terminate()
    return Figures(round_trip_ms, down_bps, up_bps)


def row(user: User, measured: Figures) -> list[str]:
    asked, fidelity = ["-"] * 3, "-"
    for link in user.links():
        down, up = (link["pipes"][side]["bandwidth_bps"] for side in ("in", "out"))
        asked = Figures(link["round_trip_ns"] / 1e6, down, up).cells()
        fidelity = "; ".join([link["fidelity"], *link["fidelity_reasons"]])
    side_by_side = [cell for pair in zip(asked, measured.cells(), strict=True) for cell in pair]
    return [str(user.uid), PROFILES[user.uid] or "none", *side_by_side, fidelity]


def main() -> None:
    with installed_programs() as programs, Lab(programs) as lab:
        for host in (lab.node, lab.peer):
            host.sysctl("net.ipv4.tcp_congestion_control", CONGESTION_CONTROL)
        lab.node.start_backend()
        users = [lab.node.user(uid) for uid in PROFILES]
        for user in users:
            if profile := PROFILES[user.uid]:
                command = f"client any@{PEER_V4} profile {profile}"
                print(f"\nuid {user.uid}$ netconfig {command}\n{user.netconfig(command).stdout}", end="")

        print(f"\nAll three users now ping {PEER_V4}, fetch from its web server and upload to it.\n", flush=True)
        with Server(lab.peer) as server, ThreadPoolExecutor(len(users)) as together:
            threading.Thread(target=server.serve_forever).start()
            try:
                measured = list(together.map(lambda user: measure(user, server), users))
            finally:
                server.shutdown()

        heading = ["uid", "link", "round trip", "measured", "down", "measured", "up", "measured", "fidelity"]
        print_table([heading, *map(row, users, measured)])
        print("\nA link's rate counts whole IP packets. The measured rate counts curl's data, which is 96.5 % of that.")
        lab.node.stop_backend()


if __name__ == "__main__":
    main()
