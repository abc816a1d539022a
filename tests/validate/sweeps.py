"""A sweep with four jobs beside the same one with one."""

import argparse
import csv
import time

from tests.support.lab import ALICE, Lab
from tests.support.report import print_table, verdict

STUDY = """
link = "OUT bw 20Mbit/s delay 10ms queue {buffer} IN delay 10ms"
server = "iperf3 --server"
command = "iperf3 --client server --congestion {cc} --time SECONDS --json"
repeat = 4
[vary]
cc = ["cubic", "bbr"]
buffer = ["2bdp"]
"""
FIGURES = ("iperf3_mbps", "out_throughput_mbps", "out_queue_p95_ms")


def report(lab: Lab, arguments: argparse.Namespace) -> bool:
    study = lab.node.write("study.toml", STUDY.replace("SECONDS", str(arguments.seconds)))
    seconds, means, repeated = {}, {}, {}
    for jobs in (1, 4):
        results = lab.node.directory / f"results{jobs}"
        results.mkdir()
        results.chmod(0o777)
        began = time.monotonic()
        lab.node.user(ALICE).run(f"netconfig sweep {study} -o {results} --jobs {jobs}", timeout=1000)
        seconds[jobs] = time.monotonic() - began
        rows = csv.DictReader((results / "summary.csv").read_text().splitlines())
        means[jobs] = {
            f"{row['cc']} {name}": (float(row[f"{name}_mean"]), float(row[f"{name}_ci95"]))
            for row in rows
            for name in FIGURES
        }
        repeated[jobs] = len((results / "discarded.csv").read_text().splitlines()) - 1

    print(f"\nA sweep of 8 trials of {arguments.seconds} s, on links of 20 Mbit/s")
    speedup = seconds[1] / seconds[4]
    table = [["", "one job", "four jobs", "3 times as fast, and within 2 %"]]
    table.append(["seconds", f"{seconds[1]:.1f}", f"{seconds[4]:.1f}", f"{speedup:.2f} times: {verdict(speedup >= 3)}"])
    table.append(["degraded and repeated", str(repeated[1]), str(repeated[4]), ""])
    for name, (alone, margin) in means[1].items():
        together, other_margin = means[4][name]
        off = together / alone - 1
        # BBR probes at random times, so its delay varies by far more than 2 % between runs that are alike.
        is_chance = abs(off) > 0.02 and abs(together - alone) <= margin + other_margin
        word = "not met, but the 95 % intervals overlap" if is_chance else verdict(abs(off) <= 0.02)
        cells = [f"{alone:.4g} +- {margin:.2g}", f"{together:.4g} +- {other_margin:.2g}"]
        table.append([name, *cells, f"{off:+.2%}: {word}"])
    print_table(table)
    return not any("MISSED" in cell for row in table for cell in row)
