"""Traces at their full length."""

import argparse
import random
import select
import struct
import time
from collections import Counter

from tests.support.lab import ALICE, BOB, PEER_V4, Lab
from tests.support.report import compare, print_table
from tests.support.resources import heap_kib
from tests.support.traffic import FULL_DATAGRAM, offer, receive, udp_flow

# Packets kept in each queue, which last through a long stall of the sender.
WINDOW = 5000
ACTIONS, ACTIONS_PER_SECOND, ACTIONS_IN_BLOCK = 100_000_000, 100_000, 1_000_000


def report_deliveries(lab: Lab, arguments: argparse.Namespace) -> bool:
    """All files play at once, each on a link of its own."""
    files = sorted(arguments.mahimahi.glob("*.down")) + sorted(arguments.mahimahi.glob("*.up"))
    if not files:
        print(f"\nThere are no traces in {arguments.mahimahi}: name a directory of Mahimahi's with --mahimahi")
        return False
    alice, start = lab.node.user(ALICE), round(time.time()) + 5 + len(files)
    flows = [udp_flow(alice, lab.peer.user(BOB), PEER_V4, 7000 + place) for place in range(len(files))]
    chances = [list(map(int, file.read_text().split())) for file in files]
    for place, (file, flow) in enumerate(zip(files, flows, strict=True)):
        copy = lab.node.write(file.name, file.read_text())
        alice.netconfig(f"client {7000 + place} OUT trace {copy} trace-start {start} queue {2 * WINDOW}")
        for _ in range(WINDOW):
            flow.client.send(bytes(FULL_DATAGRAM))
    lengths = [min(arguments.at_most, -(-each[-1] // 1000) - 1) for each in chances]
    senders = {flow.server: flow.client for flow in flows}
    arrived: dict[object, Counter[int]] = {flow.server: Counter() for flow in flows}
    while time.time() < start + max(lengths) + 1:
        for receiver in select.select(senders, [], [], 1)[0]:
            arrival = receive(receiver)
            arrived[receiver][int(arrival.at / 1000 - start)] += 1
            senders[receiver].send(arrival.payload)

    print("\nMahimahi's traces under a saturating flow, in packets of 1500 bytes")
    table = [["file", "seconds", "netconfig", "the trace (within 2 %)", "seconds exact", "worst second"]]
    for file, flow, times, length in zip(files, flows, chances, lengths, strict=True):
        ours, due = arrived[flow.server], Counter(ms // 1000 for ms in times)
        total, total_due = (sum(counts[second] for second in range(length)) for counts in (ours, due))
        errors = [abs(ours[second] - due[second]) for second in range(length)]
        figures = [length, total, compare(total, total_due, 2), errors.count(0), f"off by {max(errors)}"]
        table.append([file.name, *map(str, figures)])
    print_table(table)
    return not any("MISSED" in cell for row in table for cell in row)


def report_actions(lab: Lab, arguments: argparse.Namespace) -> bool:
    draw = random.Random(1)
    words = [0 if draw.random() < 0.01 else 1 << 30 | draw.randrange(5000, 15_000) for _ in range(ACTIONS_IN_BLOCK)]
    file, block = lab.node.write("actions", ""), struct.pack(f"<{ACTIONS_IN_BLOCK}I", *words)
    with file.open("wb") as stream:
        stream.writelines([block] * (ACTIONS // ACTIONS_IN_BLOCK))
    alice, start = lab.node.user(ALICE), time.monotonic()
    alice.run(f"netconfig client 7000 OUT trace {file}", timeout=600)
    upload_seconds, seconds = time.monotonic() - start, min(arguments.at_most, ACTIONS // ACTIONS_PER_SECOND)
    # So that the engine reads from the disk.
    lab.node.run(
        *(f"dd if={each} iflag=nocache count=0 status=none" for each in (lab.node.state_dir / "traces").iterdir())
    )

    flow, engine, sent, peak_mib = udp_flow(alice, lab.peer.user(BOB), PEER_V4, 7000), lab.node.engine_pid(), 0, 0.0
    flow.client.settimeout(None)
    for _ in range(seconds):
        sent += offer(flow.client, 36, ACTIONS_PER_SECOND, 1)
        peak_mib = max(peak_mib, heap_kib(engine) / 1024)
    time.sleep(1)
    pipe = alice.link()["pipes"]["out"]
    whole, part = divmod(pipe["trace"]["entries"], ACTIONS_IN_BLOCK)
    drops = whole * words.count(0) + words[:part].count(0)

    print(f"\n{ACTIONS:,} actions, read and uploaded in {upload_seconds:.1f} s, and played for {seconds} s")
    print_table(
        [
            ["packets a second", f"{sent / seconds:,.0f}"],
            ["actions played", f"{pipe['trace']['entries']:,}"],
            ["dropped by the trace, and by its entries", f"{pipe['drops']['loss']:,}, {drops:,}"],
            ["dropped by overload", f"{pipe['overload_drops']:,}"],
            ["underruns (target 0)", str(pipe["underruns"])],
            ["engine's peak heap (target 64 MiB)", f"{peak_mib:.1f} MiB"],
        ]
    )
    return bool(peak_mib < 64 and pipe["underruns"] == 0 and pipe["drops"]["loss"] == drops)
