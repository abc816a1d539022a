"""The delay that packets really get, beside what NetPath's and NIST Net's authors measured on their machines.

Agarwal, Sommers and Barford, "Scalable Network Path Emulation" (2005), tables 1 and 2.
Carson and Santay, "NIST Net: A Linux-based Network Emulation Tool" (2003), its table of delays.
"""

import argparse
import statistics
from typing import NamedTuple

from tests.support.box import RIGHT_V4, add_wired_hosts
from tests.support.lab import PEER_V4, Lab
from tests.support.report import print_table
from tests.support.traffic import Flow, keep_arrivals, udp_flow
from tests.validate import stamped

# By thousands of packets a second, in ms: NetPath, NIST Net and Dummynet.
NETPATH_PAPER = {
    40: ("10.04 (0.01)", "10.14 (0.03)", "10.00 (0.35)"),
    50: ("10.03 (0.01)", "", ""),
    80: ("10.04 (0.01)", "10.52 (0.40)", "10.23 (0.46)"),
    100: ("10.03 (0.01)", "", ""),
    120: ("10.04 (0.01)", "12.75 (0.84)", "29.08 (1.68)"),
    150: ("10.04 (0.01)", "", ""),
    160: ("10.04 (0.01)", "16.47 (1.96)", "399 (3.50)"),
    200: ("10.05 (0.01)", "", ""),
    250: ("10.06 (0.01)", "", ""),
    300: ("10.09 (0.03)", "", ""),
}
# By the delay asked for in ms, in µs. The first is without the emulator.
NIST_NET_PAPER = {
    None: "15.65 (3.89)",
    0: "17.90 (6.23)",
    1: "1064.35 (35.68)",
    10: "10097.78 (35.52)",
    100: "100063.40 (35.80)",
    1000: "1000081.54 (35.42)",
}


class Run(NamedTuple):
    mean_us: float
    deviation_us: float
    median_us: float
    per_second: float
    lost: int


def measure(flow: Flow, ip_bytes: int, per_second: int, seconds: float, repeats: int) -> Run:
    """The run with the median mean, and the losses of all. Nothing is read while packets are sent."""
    keep_arrivals(flow.server, room=(1 << 30) - 1)
    runs = []
    for _ in range(repeats):
        sent = stamped.send(flow.client, ip_bytes, per_second, seconds)
        delays = [delay / 1000 for delay in stamped.receive(flow.server, 2, 0.3).delays_ns]
        mean = statistics.fmean(delays)
        deviation = statistics.fmean((delay - mean) ** 2 for delay in delays) ** 0.5
        runs.append(Run(mean, deviation, statistics.median(delays), sent / seconds, sent - len(delays)))
    return sorted(runs)[repeats // 2]._replace(lost=sum(run.lost for run in runs))


def report_netpath(lab: Lab, arguments: argparse.Namespace) -> bool:
    left, right = add_wired_hosts(lab)
    lab.node.ipfw("wire 1 config left right delay 10ms")
    flow = udp_flow(left.root, right.root, RIGHT_V4, 7000)
    flow.delays()
    rows = [["kpps", "sent", "netconfig", "median", "lost", "NetPath", "NIST Net", "Dummynet"]]
    is_whole = True
    for thousands, published in NETPATH_PAPER.items():
        run = measure(flow, 64, 1000 * thousands, 2, arguments.repeats)
        ours = [f"{run.mean_us / 1000:.2f} ({run.deviation_us / 1000:.2f})", f"{run.median_us / 1000:.3f}"]
        rows.append([str(thousands), f"{run.per_second / 1000:.0f}", *ours, str(run.lost), *published])
        is_whole &= run.lost == 0
    print("\n10 ms through a wire, 64-byte packets: mean (deviation) in ms, beside the figures in NetPath's paper")
    print_table(rows)
    return is_whole


def report_nist_net(lab: Lab, arguments: argparse.Namespace) -> bool:
    flow = udp_flow(lab.add_container().root, lab.peer.root, PEER_V4, 7000)
    flow.delays()
    rows, is_whole = [["asked, ms", "netconfig", "median", "lost", "NIST Net"]], True
    for delay, published in NIST_NET_PAPER.items():
        if delay is not None:
            lab.node.ipfw(f"entry add udp from any to any 7000 delay {delay}ms")
        run = measure(flow, 76, 1644, arguments.seconds, arguments.repeats)
        ours = [f"{run.mean_us:.2f} ({run.deviation_us:.2f})", f"{run.median_us:.2f}", str(run.lost)]
        rows.append(["no entry" if delay is None else str(delay), *ours, published])
        is_whole &= run.lost == 0
    print("\nThrough a router's entry, 1644 packets of 76 bytes a second: mean (deviation) in µs")
    print_table(rows)
    return is_whole
