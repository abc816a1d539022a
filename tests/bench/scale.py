"""What many slivers and links cost: to packets that are not emulated, to those that are, and in memory."""

import re
import resource
import socket
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

from tests.bench import classifier_cost
from tests.bench.limits import highest_passing
from tests.bench.meter import Sample, process_seconds
from tests.bench.sender import offer_in_batches, ticks
from tests.support.lab import ALICE, BOB, PEER_V4, Lab
from tests.support.node import UNTHROTTLED, Node
from tests.support.report import print_table, verdict
from tests.support.resources import heap_kib
from tests.support.traffic import iperf3, udp_socket

SLIVERS = 65_536
LINKS = 1000
PACKETS = 150_000
BURST = 50
PIPES = 120_000
# The user, the remote port and the target in ns.
PASSING = {
    "no selector could match": (ALICE, 8000, 100),
    "owner looked up: no sliver": (BOB, 7000, 600),
    "owner looked up, and its selector run": (ALICE, 7001, 600),
}


def _slivers(first: int, last: int) -> Iterator[str]:
    """Each has a link for two ports of a network that no packet goes to. The first is Alice."""
    for sliver in range(first, last + 1):
        block = 10_000 * sliver
        yield from (f"sliver {sliver} config uid {ALICE if sliver == 1 else 100_000 + sliver}", f"pipe {block} config")
        for side in ("in src-ip 10.0.0.0/8 src-port", "out dst-ip 10.0.0.0/8 dst-port"):
            yield f"add {block} pipe {block} {side} 7000-7001 sliver {sliver}"
        yield from (f"add {block + 9999} allow sliver {sliver}", f"table 1 add {sliver} {block}")


def _run(node: Node, commands: list[str]) -> None:
    for start in range(0, len(commands), 12_000):
        node.ask_engine("run", ruleset="slivers", quiet=True, commands=commands[start : start + 12_000])


def _passing_flows(lab: Lab, slivers: int) -> dict[tuple[str, str], socket.socket]:
    """By case and direction, the socket that sends."""
    node = lab.node
    senders: dict[tuple[str, str], socket.socket] = {}
    node.start_engine()
    _run(node, ["add 1000 skipto tablearg lookup sliver 1", "add 2000 allow", *_slivers(1, slivers)])
    for case, (uid, port, _) in PASSING.items():
        server, client = udp_socket(lab.peer.root, "0.0.0.0", port), udp_socket(node.user(uid), "0.0.0.0")
        client.connect((PEER_V4, port))
        server.connect(client.getsockname())
        senders |= {(case, "out"): client, (case, "in"): server}
    for sender in senders.values():
        sender.settimeout(None)
    return senders


def report_passing(programs: Path, repeats: int) -> None:
    costs: dict[tuple[str, str], tuple[list[float], ...]] = defaultdict(lambda: ([], []))
    with Lab(programs) as small, Lab(programs) as large, classifier_cost.metering() as mean_ns:
        labs = [(lab.node, _passing_flows(lab, slivers)) for lab, slivers in ((small, 1), (large, SLIVERS))]
        engines = [node.engine_pid() for node, _ in labs]
        # Many short turns, so that a change in the machine's mood hits both alike.
        for _, key, place in product(range(10 * repeats), labs[0][1], (0, 1)):
            send = partial(offer_in_batches, labs[place][1][key], 36, float("inf"), 0.03)
            costs[key][place].append(mean_ns(engines[place], send))
        assert not any(node.ask_engine("status")["taken"] for node, _ in labs), "these were not to be emulated"
    table = [["", "", "", "1 sliver", f"{SLIVERS:,}", "ratio", "target"]]
    for (case, way), taken in costs.items():
        (one, many), most = map(statistics.median, taken), PASSING[case][2]
        target = f"{most} ns, and 1.5 x: {verdict(max(one, many) < most and many <= 1.5 * one)}"
        table.append(["", case, way, f"{one:.0f} ns", f"{many:.0f} ns", f"{many / one:.2f}", target])
    print("\nthe classifier's time for a packet that is not emulated")
    print_table(table)


def _busy_links(programs: Path, slivers: int, links_each: int) -> Sample:
    """Give the highest rate at which all links read `ok`, with the engine's cores. There are always LINKS flows."""
    with Lab(programs) as lab:
        node, ports = lab.node, range(10_000, 10_000 + LINKS)
        node.write_policy(UNTHROTTLED)
        node.start_backend(log=node.directory / "log")
        lab.peer.run(
            ["nft", "table ip sink { chain in { type filter hook input priority 0; ip protocol udp drop; }; }"]
        )
        words = ["OUT", "bw", "1Gbit/s", "delay", "10ms"]
        with node.root.channel() as channel:
            for port in ports[: slivers * links_each]:
                selector = str(port) if links_each > 1 else "any"
                channel.ask("config", sliver=str(ALICE + port % slivers), type="client", selector=selector, words=words)
        senders = [udp_socket(node.user(ALICE + port % slivers), "0.0.0.0") for port in ports]
        for sender, port in zip(senders, ports, strict=True):
            sender.connect((PEER_V4, port))
            sender.settimeout(None)
        node.run(f"ping -c 1 {PEER_V4}")
        # An OUT pipe has an odd number.
        pipes = [10_000 * sliver + 2 * link + 1 for sliver in range(1, slivers + 1) for link in range(links_each)]
        trial = partial(_offer_to_all, node, senders, pipes)
        # The first packets make the engine and the kernel fetch memory.
        trial(None)
        return highest_passing(trial)


def _offer_to_all(
    node: Node, senders: list[socket.socket], pipes: list[int], rate: float | None
) -> tuple[Sample, bool]:
    def totals() -> list[float]:
        counters = node.ask_engine("stats", ruleset="slivers", pipes=pipes)["pipes"].values()
        return [*(sum(pipe[name] for pipe in counters) for name in ("delivered", "late")), process_seconds(engine)]

    engine, payload = node.engine_pid(), bytes(36)
    sends = [sender.send for sender in senders] * (PACKETS // LINKS)
    before, start = totals(), time.monotonic()
    for first, _ in zip(range(0, PACKETS, BURST), ticks(BURST / rate if rate else 0), strict=False):
        for send in sends[first : first + BURST]:
            send(payload)
    seconds = time.monotonic() - start
    time.sleep(0.1)
    delivered, late, cpu = (end - begin for begin, end in zip(before, totals(), strict=True))
    has_passed = delivered == PACKETS and 100 * late <= PACKETS
    return Sample(PACKETS / seconds, cpu / seconds, 0, "ok" if has_passed else "degraded"), has_passed


def report_links(programs: Path, repeats: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    cases = {"one link": (1, 1), f"{LINKS} slivers of one link": (LINKS, 1), "10 slivers of 100 links": (10, 100)}
    runs = [{name: _busy_links(programs, *case) for name, case in cases.items()} for _ in range(repeats)]
    table, alone = [["", "", "packets a second", "range", "slower by", "engine"]], 0.0
    for name in cases:
        rates = [run[name].value for run in runs]
        alone = alone or statistics.median(rates)
        slower = 100 * (1 - statistics.median(rates) / alone)
        cores = statistics.median(run[name].emulator_cores for run in runs)
        figures = f"{statistics.median(rates):,.0f}", f"{min(rates):,.0f} to {max(rates):,.0f}"
        table.append(["", name, *figures, f"{slower:.1f} %: {verdict(slower <= 10)}", f"{cores:.2f} cores"])
    print(f"\n{LINKS} flows of 64-byte packets, with fidelity ok (target: at most 10 % slower than through one link)")
    print_table(table)


def resident_beside_rings_kib(pid: int) -> int:
    """A ring is the only mapping of 64 MiB or more that is not anonymous."""
    text = Path(f"/proc/{pid}/smaps").read_text()
    mappings = re.findall(r"^\w+-\w+ \S+ \S+ \S+ (\d+).*?^Size: +(\d+).*?^Rss: +(\d+)", text, re.MULTILINE | re.DOTALL)
    return sum(int(resident) for inode, size, resident in mappings if inode == "0" or int(size) < 64 << 10)


def report_memory(programs: Path, _repeats: int) -> None:
    with Lab(programs) as lab:
        node = lab.node
        node.start_backend(log=node.directory / "log")
        node.user(ALICE).netconfig("client any IN delay 10ms OUT delay 10ms")
        iperf3(node.user(ALICE), lab.peer.root, PEER_V4, "--time 2")
        time.sleep(3)
        engine = node.engine_pid()
        idle_mib, before = resident_beside_rings_kib(engine) / 1024, heap_kib(engine)
        _run(node, [f"pipe {1_000_000 + pipe} config bw 2Mbit/s delay 40ms plr 0.01" for pipe in range(PIPES)])
        each_kib = (heap_kib(engine) - before) / PIPES
    print("\nthe engine's resident memory")
    print_table(
        [
            [
                "",
                "idle after a TCP flow, beside its rings",
                f"{idle_mib:.1f} MiB",
                f"target 32 MiB: {verdict(idle_mib < 32)}",
            ],
            ["", f"each of {PIPES:,} pipes", f"{each_kib:.2f} KiB", f"target 2 KiB: {verdict(each_kib < 2)}"],
        ]
    )
