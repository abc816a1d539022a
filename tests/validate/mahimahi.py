"""Our mm-link beside Debian 11's, with the same command lines. Its own script reads both sides' logs."""

import argparse
import re
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import mahimahi
from tests.support.hosts import Host
from tests.support.lab import ALICE, PEER_V4, Lab
from tests.support.report import print_table, verdict
from tests.support.traffic import wait_for_listener

SECONDS = 40
FIRST_PORT = 5000
PORTS_IN_ROUND = 100
# Each with a rate for UDP that fills its queue at times.
TRACES = {"ATT-LTE-driving-2016": "4M", "Verizon-LTE-short": "4M", "TMobile-UMTS-driving": "1M"}
# A fixed window, since the path that a congestion control takes differs from run to run by more than the limits.
LOADS = {"TCP": "--window 64K --congestion reno", "UDP": "--udp --length 1400 --bitrate {rate}"}


def report(lab: Lab, arguments: argparse.Namespace) -> bool:
    work = lab.node.directory / "work"
    work.mkdir()
    work.chmod(0o777)
    for name in TRACES:
        for side in ("up", "down"):
            shutil.copyfile(arguments.mahimahi / f"{name}.{side}", work / f"{name}.{side}")
    theirs = lab.add_host()
    mahimahi.prepare(theirs, work)
    folder = lab.node.user(ALICE).netconfig("mahimahi --bin").stdout.strip()
    shells = {
        "netconfig": (lab.node, ["setpriv", f"--reuid={ALICE}", "env", f"--chdir={work}"], f"{folder}/"),
        "Mahimahi": (theirs, mahimahi.ENTER, ""),
    }

    def measure(job: tuple[int, str, str, str]) -> tuple[float, float]:
        port, name, load, emulator = job
        host, enter, prefix = shells[emulator]
        # Shells that start together would compete for the CPU, and Mahimahi's for an address too.
        time.sleep(0.7 * (port % PORTS_IN_ROUND))
        host.root.start(f"iperf3 --server --one-off --port {port} --logfile /dev/null")
        wait_for_listener(host, port)
        client = f"iperf3 --client $MAHIMAHI_BASE --port {port} --reverse --time {SECONDS} {LOADS[load]}"
        # Its shells nest only if the whole machine forwards packets, which is not ours to turn on.
        chain = f"{prefix}mm-link {name}.up {name}.down --downlink-log={port}.log -- sh -c"
        done = host.root.run([*enter, *chain.split(), client.format(rate=TRACES[name])], timeout=3 * SECONDS)
        for line in re.findall(".*fidelity degraded.*", done.stderr):
            print(f"{name}, {load}: {line}")
        return _figures(theirs, work / f"{port}.log")

    print(f"\nmm-link, for {SECONDS} s downwards: throughput in Mbit/s, and p95 of queueing delay in ms")
    table = [["trace", "load", "netconfig", "Mahimahi", "within 2 %", "netconfig", "Mahimahi", "within 5 % or 2 ms"]]
    cases = [(name, load) for name in TRACES for load in LOADS]
    jobs = [(name, load, emulator) for name, load in cases for emulator in shells]
    with ThreadPoolExecutor(len(jobs)) as pool:
        first_ports = (FIRST_PORT + number * PORTS_IN_ROUND for number in range(arguments.repeats))
        rounds = [
            list(pool.map(measure, [(port, *job) for port, job in enumerate(jobs, first)])) for first in first_ports
        ]
        medians = (map(statistics.median, zip(*of_job, strict=True)) for of_job in zip(*rounds, strict=True))
        for name, load in cases:
            (rate, delay), (their_rate, their_delay) = next(medians), next(medians)
            rates = [f"{rate:g}", f"{their_rate:g}", verdict(abs(rate / their_rate - 1) <= 0.02)]
            is_near = abs(delay - their_delay) <= max(2, 0.05 * their_delay)
            table.append([name, load, *rates, f"{delay:g}", f"{their_delay:g}", verdict(is_near)])
    print_table(table)
    return _report_gigabit(lab, work, folder) and not any("MISSED" in row for row in table)


def _figures(host: Host, log: Path) -> tuple[float, float]:
    """Take the first seconds of both logs alike, since a shell's start and end take each emulator its own time."""
    lines = log.read_text().splitlines(keepends=True)
    base = int(next(line for line in lines if line.startswith("# base")).split()[-1])
    log.write_text("".join(line for line in lines if line[0] == "#" or int(line.split()[0]) < base + 1000 * SECONDS))
    said = host.root.run(f"chroot {mahimahi.ROOT} mm-throughput-graph 500 /mnt/{log.name}", check=False).stderr
    found = re.search(r"Average throughput: ([\d.]+).*per-packet queueing delay: (\d+)", said, re.DOTALL)
    assert found, said
    return float(found[1]), float(found[2])


def _report_gigabit(lab: Lab, work: Path, folder: str) -> bool:
    (work / "gigabit").write_text("".join(f"{1 + line * 3 // 250}\n" for line in range(250)))
    lab.peer.root.start("iperf3 --server --one-off --logfile /dev/null")
    wait_for_listener(lab.peer, 5201)
    chain = f"{folder}/mm-delay 10 {folder}/mm-link {work}/gigabit {work}/gigabit --"
    done = lab.node.user(ALICE).run(f"{chain} iperf3 --client {PEER_V4} --time 8 --format m")
    received = re.search(r"(\d+ Mbits/sec) +receiver", done.stdout)
    print(f"\nOne TCP flow over a trace of 1 Gbit/s: {received and received[1]}\n{done.stderr}", end="")
    return done.stderr.count("fidelity ok") == 2
