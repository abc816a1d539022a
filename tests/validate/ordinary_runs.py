"""The verdict must be able to pass: on a quiet machine, ordinary runs read ok."""

import argparse
import json
from collections import Counter
from itertools import cycle, islice, product

from tests.support.lab import ALICE, BOB, PEER_V4, Lab
from tests.support.report import print_table, verdict
from tests.support.traffic import wait_for_listener

RUNS, LEAST_OK = 100, 99
LINKS = (
    "profile 3g",
    "profile lte",
    "profile cable",
    "profile wifi-good",
    "IN bw 50Mbit/s delay 5ms OUT bw 50Mbit/s delay 5ms",
)
COMMANDS = {
    "ping": f"ping -n -c 20 -i 0.05 {PEER_V4}",
    "download": f"curl --silent --output /dev/null http://{PEER_V4}:8000/file",
    "TCP for 2 s": f"iperf3 --client {PEER_V4} --reverse --time 2",
    "UDP for 2 s": f"iperf3 --client {PEER_V4} --udp --bitrate 500k --time 2",
}


def report(lab: Lab, _: argparse.Namespace) -> bool:
    server, alice = lab.peer.user(BOB), lab.node.user(ALICE)
    lab.peer.write("file", "x" * 300_000)
    server.start(f"sh -c 'exec python3 -m http.server --directory {lab.peer.directory} 8000 >/dev/null 2>&1'")
    server.start("iperf3 --server --logfile /dev/null")
    for port in (8000, 5201):
        wait_for_listener(lab.peer, port)
    # Real interfaces have a qdisc, and following packets through one is part of the verdict.
    lab.node.run("tc qdisc add dev eth0 root pfifo")

    runs, passed, complaints = Counter[str](), Counter[str](), []
    for link, name in islice(cycle(product(LINKS, COMMANDS)), RUNS):
        result = alice.netconfig(f"run {link} --json -- {COMMANDS[name]}")
        final = json.loads(result.stderr.splitlines()[-1])["link"]
        assert final["matched"], f"{name} on {link} matched nothing"
        runs[name] += 1
        passed[name] += final["fidelity"] == "ok"
        complaints += [f"{name} on {link}: {reason}" for reason in final["fidelity_reasons"]]

    is_met = passed.total() >= LEAST_OK
    print(f"\nOrdinary runs that read ok: {passed.total()} of {RUNS} (target {LEAST_OK}: {verdict(is_met)})")
    print_table([["", "runs", "ok"], *([name, str(runs[name]), str(passed[name])] for name in COMMANDS)])
    print(*complaints, sep="\n")
    return is_met
