"""What a large entry table costs."""

import argparse
import random
import statistics
import time

from tests.bench.meter import process_seconds
from tests.support.box import rows
from tests.support.lab import FAR_V4, PEER_V4, Lab
from tests.support.report import print_table
from tests.support.traffic import udp_socket

ENTRIES, PACKETS = 10_000, 200_000
PORTS = range(10_000, 10_000 + ENTRIES)
ONE = f"entry add udp from {FAR_V4} to {PEER_V4} delay 1ms"


def mixed_entries() -> list[str]:
    """Of 60 shapes, none of which is for our packets."""
    draw = random.Random(1)

    def network(bits: int, number: int) -> str:
        return f"10.{number >> 8}.{number & 255}.0/{bits}" if bits else "any"

    return [
        f"entry add {draw.choice(['ip', 'udp'])} from {network(draw.choice([0, 24, 32]), draw.randrange(1 << 16))} "
        f"to {network(draw.choice([24, 26, 28, 30, 32]), number)} {draw.choice(['', '53'])} delay 1ms"
        for number in range(ENTRIES - 1)
    ]


def report(lab: Lab, arguments: argparse.Namespace) -> bool:
    node, sender = lab.node, udp_socket(lab.add_container().root, FAR_V4)
    sender.settimeout(None)
    lab.peer.run(["nft", "table ip sink { chain in { type filter hook input priority 0; ip protocol udp drop; }; }"])
    tables = {
        "one entry": [ONE],
        "10,000 of mixed shapes, one in use": [*mixed_entries(), ONE],
        "10,000, all in use": [f"entry add udp from {FAR_V4} to {PEER_V4} {port} delay 1ms" for port in PORTS],
    }
    destinations, engine = [(PEER_V4, port) for port in PORTS], node.engine_pid()
    random.Random(1).shuffle(destinations)
    loads: dict[str, list[float]] = {name: [] for name in tables}
    costs: dict[str, list[tuple[float, float]]] = {name: [] for name in tables}
    for _ in range(arguments.repeats):
        for name, lines in tables.items():
            node.ipfw("entry flush")
            file, start = node.write("entries", "\n".join(lines)), time.monotonic()
            node.ipfw(str(file))
            loads[name].append(time.monotonic() - start)

            before = process_seconds(engine), time.process_time()
            for destination in destinations * (PACKETS // ENTRIES):
                sender.sendto(bytes(36), destination)
            time.sleep(0.3)
            costs[name].append((process_seconds(engine) - before[0], time.process_time() - before[1]))
            counted = sum(row.packets for row in rows(node, "entry").values())
            assert counted > 0.99 * PACKETS, f"the entries took only {counted} of {PACKETS} packets"

    table, totals = [["table", "load, s (target 1)", "engine, µs", "kernel and sender, µs", "ratio (target 2)"]], []
    for name in tables:
        in_engine, outside = (1e6 * statistics.median(part) / PACKETS for part in zip(*costs[name], strict=True))
        totals.append(in_engine + outside)
        figures = statistics.median(loads[name]), in_engine, outside, totals[-1] / totals[0]
        table.append([name, *(f"{figure:.2f}" for figure in figures)])
    print(f"\nCPU time for each of {PACKETS:,} forwarded packets, sent flat out")
    print_table(table)
    return max(totals) <= 2 * totals[0] and max(map(statistics.median, loads.values())) < 1
