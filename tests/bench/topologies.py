"""How exact, how fast and how large a topology can be."""

import itertools
import json
import random
import re
import statistics
import time
from pathlib import Path

import networkx

from tests.bench.limits import packet_limit
from tests.bench.routes import DELAY_MS, Route
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, Lab
from tests.support.node import UNTHROTTLED
from tests.support.report import print_table, verdict
from tests.support.resources import fields_of
from tests.support.topology import Topology

GEANT = CHECKOUT.parent / "shared/data/topology-zoo/Geant2012.gml"
PAIRS = 150
PING_BYTES = 84
SIZES = {1000: "--hosts 10", 10_000: "--transits 4 --stubs 5 --stub-routers 10 --hosts 10"}


def report(programs: Path, repeats: int) -> None:
    with Lab(programs) as lab:
        lab.node.write_policy(UNTHROTTLED)
        lab.node.start_backend(log=lab.node.directory / "log")
        if GEANT.exists():
            _round_trips(Topology(lab.node.user(ALICE), GEANT.read_text()))
        else:
            print(f"\nthe round trips need the Topology Zoo's {GEANT.name} in {GEANT.parent}")
        _hops(lab, repeats)
        _sizes(lab, repeats)


def _round_trips(topology: Topology) -> None:
    """The model is worked out here, from the edges that `show` gives, and not asked of the engine."""
    graph, shown = networkx.Graph(), topology.show()
    for edge in shown["edges"]:
        delay, rate = (
            re.search(r"delay ([\d.]+)ms", edge["pipes"][0]),
            re.search(r"bw ([\d.]+)([MG])", edge["pipes"][0]),
        )
        delay_us = 1000 * float(delay[1]) if delay else 0
        on_link_us = 8 * PING_BYTES / float(rate[1]) / {"M": 1, "G": 1000}[rate[2]] if rate else 0
        graph.add_edge(
            *(shown["nodes"][end]["name"] for end in edge["ends"]), weight=delay_us + 1e-4, us=delay_us + on_link_us
        )
    hosts = [node["name"] for node in shown["nodes"] if node["host"]]
    errors: dict[int, list[float]] = {}
    for source, destination in random.Random(1).sample(list(itertools.combinations(hosts, 2)), PAIRS):
        path = networkx.shortest_path(graph, source, destination, weight="weight")
        # ping's own lines round to a tenth of a millisecond. Its summary has microseconds.
        script = f"for _ in 1 2 3; do ping -nq -c 1 {destination}; done"
        times = re.findall(r"= ([\d.]+)/", topology.run(source, f"sh -c '{script}'").stdout)
        model_us = 2 * networkx.path_weight(graph, path, "us")
        errors.setdefault(len(path) - 1, []).extend(abs(1000 * float(each) - model_us) for each in times)
    medians = {hops: statistics.median(errors[hops]) for hops in sorted(errors)}
    print(f"\nping between {PAIRS} pairs of Geant2012 (target 200 us: {verdict(max(medians.values()) <= 200)})")
    print_table(
        [
            ["", "hops", *map(str, medians)],
            ["", "pings", *(str(len(errors[hops])) for hops in medians)],
            ["", "median error, us", *(f"{each:.0f}" for each in medians.values())],
        ]
    )
    print(f"  fidelity {topology.show()['fidelity']}")
    topology.command("down")


def _chain(hops: int) -> str:
    """As in ModelNet's test, the whole path has 10 ms."""
    names = ["a", *(f"r{number}" for number in range(1, hops)), "b"]
    edges = ", ".join(f'{{ from = "{start}", to = "{end}" }}' for start, end in itertools.pairwise(names))
    link = f"bw 10Gbit/s delay {DELAY_MS / hops}ms"
    return f'version = 1\nlink = "{link}"\nhosts = ["a", "b"]\nrouters = {json.dumps(names[1:-1])}\nedges = [{edges}]\n'


def _hops(lab: Lab, repeats: int) -> None:
    rates: dict[int, list[float]] = {1: [], 8: []}
    for _, hops in itertools.product(range(repeats), rates):
        topology = Topology(lab.node.user(ALICE), _chain(hops))
        route = Route(topology.on("a"), topology.on("b"), topology.nodes["b"]["address"], delay_ms=DELAY_MS)
        rates[hops].append(packet_limit(route, 1).value)
        topology.command("down")
    one, eight = map(statistics.median, rates.values())
    print(f"\n64-byte packets a second (target 90 % over 8 hops: {verdict(eight >= 0.9 * one)})")
    print_table(
        [
            [
                "",
                f"{hops} hops",
                f"{statistics.median(taken):,.0f}",
                f"{min(taken):,.0f} to {max(taken):,.0f}",
                f"{100 * statistics.median(taken) / one:.0f} %",
            ]
            for hops, taken in rates.items()
        ]
    )


def _sizes(lab: Lab, repeats: int) -> None:
    alice, table = lab.node.user(ALICE), [["", "hosts", "up", "memory", "pings that came back", "target"]]
    for hosts, flags in SIZES.items():
        path = lab.node.write("large", alice.netconfig(f"topology generate transit-stub {flags}").stdout)
        times, memory = [], []
        for _ in range(repeats if hosts == 1000 else 1):
            before = _settled_memory_mib()
            topology = Topology(alice, path)
            times.append(topology.seconds)
            targets = " ".join(f"h{number}" for number in range(2, hosts + 1, hosts // 200))
            script = f"for each in {targets}; do ping -nq -c 1 -W 5 $each & done; wait"
            answered = topology.run("h1", f"sh -c '{script}'").stdout.count(" 1 received")
            memory.append(before - _available_mib())
            topology.command("down")
        up, mib = statistics.median(times), statistics.median(memory)
        target = f"30 s: {verdict(up < 30)}" if hosts == 1000 else f"4 GiB: {verdict(mib < 4096 and answered == 200)}"
        table.append(["", f"{hosts:,}", f"{up:.1f} s", f"{mib:,.0f} MiB", f"{answered} of 200", target])
    print("\na transit-stub map, each host in a namespace of its own. Memory is all that the machine has less of.")
    print_table(table)


def _available_mib() -> float:
    return fields_of(Path("/proc/meminfo"))["MemAvailable"] / 1024


def _settled_memory_mib() -> float:
    """The kernel frees namespaces for a while after their end."""
    last = 0.0
    while (now := _available_mib()) > last + 5:
        last = now
        time.sleep(2)
    return now
