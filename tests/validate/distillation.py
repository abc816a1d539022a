"""The bandwidths of flows on a ring, by the way in which it is distilled.

Vahdat et al., "Scalability and Accuracy in a Large-Scale Network Emulator" (2002), section 4.1 and figure 5.
"""

import argparse
import random
import selectors
import socket
import statistics
import struct
import time
from collections import Counter
from contextlib import ExitStack, suppress

from tests.support.lab import ALICE, Lab
from tests.support.report import print_table
from tests.support.topology import Topology

RING = "ring --routers 20 --hosts 20 --link 'bw 20Mbit/s delay 1ms' --access 'bw 2Mbit/s delay 1ms'"
# Each with the paper's count of pipes, and what it saw.
MODES = {
    "hop-by-hop": (419, "spread about evenly"),
    "last-mile": (590, "36 % get 2 Mbit/s, and the rest 1 or less"),
    "end-to-end": (79_800, "all get 2 Mbit/s"),
}
FLOWS = 200
SEGMENT_BYTES = 1448
FULL_KBITS = 2000 * SEGMENT_BYTES / 1500
WARM_UP_SECONDS = 5
_TCPI_DATA_SEGS_IN = 152


def report(lab: Lab, arguments: argparse.Namespace) -> bool:
    alice, draw = lab.node.user(ALICE), random.Random(1)
    ring = lab.node.write("ring", alice.netconfig(f"topology generate {RING}").stdout)
    hosts = draw.sample([f"h{number}" for number in range(1, 2 * FLOWS + 1)], 2 * FLOWS)
    pairs = [(sender, draw.choice(hosts[FLOWS:])) for sender in hosts[:FLOWS]]
    alone = sum(count == 1 for count in Counter(receiver for _, receiver in pairs).values()) / FLOWS
    rows = [["", "edges (paper)", "p10", "p25", "median", "p75", "p90", "at the full rate", "fidelity", "the paper"]]
    shares = {}
    for mode, (pipes, seen) in MODES.items():
        topology = Topology(alice, ring, flags=f"--distill {mode}")
        rates = _kbits(topology, pairs, arguments.seconds)
        shown, cuts = topology.show(), statistics.quantiles(rates, n=20)
        shares[mode] = sum(rate > 0.9 * FULL_KBITS for rate in rates) / FLOWS
        figures = [*(f"{cuts[place]:.0f}" for place in (1, 4, 9, 14, 17)), f"{100 * shares[mode]:.0f} %"]
        rows.append([mode, f"{shown['size']['edges']:,} ({pipes:,})", *figures, shown["fidelity"], seen])
        topology.command("down")
    print(f"\n{FLOWS} TCP flows on ModelNet's ring, kbit/s of payload. {100 * alone:.0f} % share no receiver.")
    print_table(rows)
    return shares["end-to-end"] == 1 and abs(shares["last-mile"] - alone) < 0.03 and shares["hop-by-hop"] < alone


def _kbits(topology: Topology, pairs: list[tuple[str, str]], seconds: float) -> list[float]:
    flows, block = [topology.flow(*pair, tcp=True) for pair in pairs], bytes(1 << 16)
    with ExitStack() as sockets, selectors.DefaultSelector() as ready:
        for flow in flows:
            for end, event in ((flow.client, selectors.EVENT_WRITE), (flow.server, selectors.EVENT_READ)):
                sockets.enter_context(end).setblocking(False)
                ready.register(end, event, end)

        def arrived_after(span: float) -> list[tuple[float, int]]:
            deadline = time.monotonic() + span
            while time.monotonic() < deadline:
                for key, event in ready.select(0):
                    with suppress(BlockingIOError):
                        _ = key.data.send(block) if event == selectors.EVENT_WRITE else key.data.recv(1 << 18)
                time.sleep(0.02)
            return [(time.monotonic(), _data_segments_in(flow.server)) for flow in flows]

        readings = zip(arrived_after(WARM_UP_SECONDS), arrived_after(seconds), strict=True)
    return [8 * SEGMENT_BYTES * (last - first) / (end - start) / 1000 for (start, first), (end, last) in readings]


def _data_segments_in(receiver: socket.socket) -> int:
    """What a program reads comes in lumps, behind losses and its own pauses. The kernel's count does not."""
    info = receiver.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
    return int(struct.unpack_from("I", info, _TCPI_DATA_SEGS_IN)[0])
