"""Churn and traffic for a long time: do memory and lateness stay flat?"""

import argparse
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.bench import plots
from tests.bench.measurements import probed
from tests.bench.routes import Route
from tests.support.changes import random_change
from tests.support.lab import ALICE, BOB, PEER_V4, Lab
from tests.support.report import print_table
from tests.support.resources import descriptors, heap_kib
from tests.support.topology import Topology
from tests.support.traffic import offer, udp_flow, udp_socket

MINUTES = 20
WINDOWS = 20
CHURNERS = list(range(41_000, 41_050))
CHANGES_A_SECOND = 50
PACKETS_A_SECOND = 20_000
PAIR = 'version = 1\nhosts = ["a", "b"]\nedges = [{ from = "a", to = "b", link = "bw 10Mbit/s delay 5ms" }]\n'


def report(lab: Lab, arguments: argparse.Namespace) -> bool:
    node, seconds = lab.node, min(60 * MINUTES, arguments.at_most)
    alice, bob, processes = node.user(ALICE), node.user(BOB), {"engine": node.engine_pid(), "backend": node.backend.pid}
    alice.netconfig("client any OUT delay 10ms")
    bob.netconfig("client any OUT bw 200Mbit/s delay 20ms jitter 2ms plr 1% codel")
    load = udp_flow(bob, lab.peer.root, PEER_V4, 7001).client
    load.settimeout(None)
    series = {"heap, MiB": {name: [] for name in processes}, "delay error, µs": {"median": [], "p99": []}}
    files, lost, end = [], 0, time.monotonic() + seconds
    with ThreadPoolExecutor() as background:
        sent, changes = (
            background.submit(offer, load, 1000, PACKETS_A_SECOND, seconds),
            background.submit(_churn, lab, end),
        )
        for window in range(WINDOWS):
            topology = Topology(bob, PAIR)
            topology.run("a", "ping -c 2 -i 0.2 b")
            topology.command("down")
            count = max(100, round(200 * (end - (WINDOWS - 1 - window) * seconds / WINDOWS - time.monotonic())))
            errors = probed(Route(alice, lab.peer.root, PEER_V4, delay_ms=10), 200, count / 200)[1].errors
            lost += count - len(errors)
            for name, pid in processes.items():
                series["heap, MiB"][name].append(heap_kib(pid) / 1024)
            series["delay error, µs"]["median"].append(statistics.median(errors))
            series["delay error, µs"]["p99"].append(statistics.quantiles(errors, n=100)[-1])
            files.append(sum(map(descriptors, processes.values())))
    lines = {f"{name} {title}": values for title, each in series.items() for name, values in each.items()} | {
        "descriptors": files
    }
    quarters = {
        name: [statistics.median(values[at : at + 5]) for at in range(0, WINDOWS, 5)] for name, values in lines.items()
    }
    print(
        f"\n{seconds} s with {changes.result():,} changes, {WINDOWS} topologies "
        f"and {sent.result():,} packets of load; {lost} probes lost"
    )
    print_table(
        [
            ["median in quarter", *"1234"],
            *([name, *(f"{each:.1f}" for each in values)] for name, values in quarters.items()),
        ]
    )
    if arguments.plots:
        plots.draw_soak([(window + 1) * seconds / WINDOWS / 60 for window in range(WINDOWS)], series, arguments.plots)
    # The first quarter fills the caches, and the ten minutes of the dashboard's charts take two.
    memory_is_flat = all(values[3] < values[2] + 1 for name, values in quarters.items() if "heap" in name)
    median = quarters["median delay error, µs"]
    return memory_is_flat and median[3] < 1.5 * median[0] + 10 and not lost


def _churn(lab: Lab, end: float) -> int:
    """Each change comes with a packet of its user's, so that links are also changed while they hold some."""
    chance, rules, count = random.Random(1), [], 0
    senders = {uid: udp_socket(lab.node.user(uid), "0.0.0.0") for uid in CHURNERS}
    with lab.node.root.channel() as channel:
        while time.monotonic() < end:
            change = random_change(chance, CHURNERS, rules)
            channel.ask(change.op, sliver=str(change.uid), **change.fields)
            rules, count = change.applied_to(rules), count + 1
            with suppress(OSError):
                senders[change.uid].sendto(bytes(1000), (PEER_V4, 80))
            time.sleep(1 / CHANGES_A_SECOND)
    return count
