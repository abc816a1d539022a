"""A bystander among a thousand slivers, ten of them hostile, under the default policy.

`python -m tests.bench.crowd` runs this alone.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from subprocess import Popen

from tests.bench import hostile
from tests.bench.measurements import probed
from tests.bench.routes import DELAY_MS, Route
from tests.support.channel import link_fields
from tests.support.hosts import User, read_line
from tests.support.installation import installed_programs
from tests.support.lab import ALICE, BOB, PEER_V4, Lab
from tests.support.node import Node
from tests.support.report import print_table, verdict
from tests.support.resources import heap_kib
from tests.support.topology import PAIR, Topology, end_processes

SLIVERS = 1000
FIRST_UID = 50_000
PROFILES = ("wifi-walk", "train", "satellite-leo-handover")
PACKETS_PER_SECOND = 1000
SECONDS = 20
# A load ends by itself, even if the benchmark is killed.
_MOST_SECONDS = 1200
_MIB = 1 << 20
# In a process of its own, so that it does not wait for the one that sends the packets. It prints milliseconds.
_ASK_FOR_SHOW = """
import netconfig, sys, time
client, end = netconfig.Client(), time.monotonic() + float(sys.argv[1])
while (began := time.monotonic()) < end:
    client.links()
    print(1000 * (time.monotonic() - began))
    time.sleep(0.05)
"""
# The control: what the machine does to a thread that outranks the engine's. It prints the milliseconds of each stall.
_WATCH_MACHINE = """
import os, sys, time
os.sched_setaffinity(0, {int(sys.argv[2])})
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
end = time.monotonic() + float(sys.argv[1])
while (began := time.monotonic()) < end:
    time.sleep(0.002)
    if (late := 1000 * (time.monotonic() - began) - 2) > 1:
        print(late)
"""


def report(programs: Path, repeats: int) -> None:
    _charges(programs)
    with Lab(programs) as lab:
        node = lab.node
        node.start_backend(log=node.directory / "log")
        node.run(f"ip neighbour add {hostile.SILENT} lladdr 02:00:00:00:00:99 dev eth0")
        _set_profiles(node, SLIVERS)
        bystander = node.user(ALICE)
        bystander.netconfig(f"client any OUT delay {DELAY_MS}ms IN delay {DELAY_MS}ms")
        route = Route(bystander, lab.peer.root, PEER_V4, delay_ms=DELAY_MS, has_link=True)
        route.prepare("reno")

        table = [["", "", "lost", "p99 delay error", "fidelity", "show: median", "p99", "longest", "target"]]
        table[0].append("the machine's own stalls")
        table += [["", "the 1,000 alone", *_measure(route)]]
        signal_file = node.directory / "go"
        others = [_start_hostile(node, number, signal_file) for number in range(len(hostile.DEEDS))]
        signal_file.touch()
        table += [["", "ten of them hostile", *_measure(route)] for _ in range(repeats)]
        newcomer = _newcomer(node.user(BOB))
        signal_file.unlink()
        deeds = [read_line(other, 120) or "a hostile user has FAILED" for other in others]

        print(f"\na bystander's {DELAY_MS} ms link among {SLIVERS:,} slivers, for {SECONDS} s each")
        print("(target no loss, 1000 us, ok, and 100 ms for the request of show at p99)")
        print_table(table)
        print(f"  {newcomer}\n  {_holdings(node)}\n  meanwhile, {'; '.join(deeds)}")


def _set_profiles(node: Node, slivers: int) -> None:
    for number in range(slivers):
        with node.user(FIRST_UID + number).channel() as channel:
            channel.ask("config", **link_fields(f"client any profile {PROFILES[number % len(PROFILES)]}"))


def _start_hostile(node: Node, number: int, signal_file: Path) -> "Popen[str]":
    user, directory = node.user(FIRST_UID + number), node.directory / f"hostile{number}"
    # Its topologies' keepers are in namespaces of their own, and would outlast the node.
    node.cleanup.callback(end_processes, user)
    directory.mkdir()
    os.chown(directory, user.uid, user.uid)
    script = node.write("hostile.py", Path(hostile.__file__).read_text())
    process = user.start(f"timeout {_MOST_SECONDS} python {script} {number} {directory} {signal_file}")
    assert read_line(process, 300) == "ready", "a hostile user did not start"
    return process


def _measure(route: Route) -> list[str]:
    route.reset_fidelity()
    count = PACKETS_PER_SECOND * SECONDS
    asking = route.client.start(["python", "-c", _ASK_FOR_SHOW, str(SECONDS)])
    cpus = os.sched_getaffinity(0)
    watchers = [route.client.host.root.start(["python", "-c", _WATCH_MACHINE, str(SECONDS), str(cpu)]) for cpu in cpus]
    sample, probe = probed(route, PACKETS_PER_SECOND, count / PACKETS_PER_SECOND)
    errors, fidelity = probe.errors, sample.fidelity
    waits = list(map(float, asking.communicate()[0].split()))
    error, wait = (statistics.quantiles(each, n=100, method="inclusive")[-1] for each in (errors, waits))
    is_met = len(errors) == count and error < 1000 and fidelity == "ok" and wait < 100
    times = [f"{each:.1f} ms" for each in (statistics.median(waits), wait, max(waits))]
    stalls = [float(line) for watcher in watchers for line in watcher.communicate()[0].split()]
    control = f"{sum(stalls):.0f} ms in all, the longest {max(stalls, default=0):.0f} ms"
    return [str(count - len(errors)), f"{error:.0f} us", fidelity, *times, verdict(is_met), control]


def _newcomer(user: User) -> str:
    trace = user.host.write("new.down", "".join(f"{ms}\n" for ms in range(1, 100_000)))
    began = time.monotonic()
    user.netconfig(f"client any IN trace {trace}")
    seconds = time.monotonic() - began
    return f"a new user sets a trace in {seconds:.1f} s, and starts a topology in {Topology(user, PAIR).seconds:.1f} s"


def _charged_bytes(node: Node) -> int:
    slivers = json.loads(node.run("netconfig admin slivers --json"))["slivers"]
    return sum(each["use"]["trace_memory_bytes"] + each["use"]["topology_bytes"] for each in slivers)


def _holdings(node: Node) -> str:
    heap_mib = heap_kib(node.engine_pid()) / 1024
    return f"traces and topologies are charged {_charged_bytes(node) / _MIB:,.0f} MiB; the engine has {heap_mib:,.0f}"


def _charges(programs: Path) -> None:
    def set_traces(node: Node, name: str, text: str, links: int) -> None:
        for port in range(1, links + 1):
            file = node.write(name, text.replace("PORT", str(port)))
            node.user(ALICE).netconfig(f"client {port} IN trace {file} OUT trace {file}")

    def start_maps(node: Node, text: str) -> None:
        for number in range(4):
            Topology(node.user(ALICE), text, f"t{number}")

    deliveries = "0\n" + "".join(f"PORT{ms:07}\n" for ms in range(500_000))
    series = "time_s,bw_mbps\n" + "".join(f"{row},PORT\n" for row in range(100_000))
    fills: dict[str, Callable[[Node], None]] = {
        "1,000 shipped graphs": lambda node: _set_profiles(node, 1000),
        "25 graphs of 250 states": lambda node: set_traces(node, "t.states", hostile.restless_graph(), 25),
        "10 Mahimahi traces": lambda node: set_traces(node, "t.down", deliveries, 10),
        "5 series": lambda node: set_traces(node, "t.csv", series, 5),
        "4 maps of 3,800 jittery edges": lambda node: start_maps(node, hostile.jittery_map()),
    }
    table = [["", "", "charged", "used", "ratio", "target"]]
    for name, fill in fills.items():
        with Lab(programs) as lab:
            lab.node.start_backend(log=lab.node.directory / "log")
            before = heap_kib(lab.node.engine_pid())
            fill(lab.node)
            used, charged = 1024 * (heap_kib(lab.node.engine_pid()) - before), _charged_bytes(lab.node)
        sizes = [f"{each / _MIB:.1f} MiB" for each in (charged, used)]
        table.append(["", name, *sizes, f"{charged / used:.2f}", verdict(0.5 <= charged / used <= 2)])
    print("\nmemory that is charged, against what the engine's heap grows by (target within twice)")
    print_table(table)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.bench.crowd")
    parser.add_argument("--programs", type=Path, help="measure the programs in this directory, in place of the wheel")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with nullcontext(arguments.programs) if arguments.programs else installed_programs() as programs:
        report(programs, arguments.repeats)


if __name__ == "__main__":
    main()
