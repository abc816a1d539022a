"""Queues larger than memory."""

import argparse
import multiprocessing
import statistics

from tests.support.lab import PEER_V4, Lab
from tests.support.report import print_table
from tests.support.resources import peak_resident_kib
from tests.support.traffic import keep_arrivals, udp_flow
from tests.validate import stamped

# What is offered in Mbit/s, for how many seconds, and into what.
CASES = [(1000, 30, "delay 10000ms spill"), (100, 180, "bw 10Mbit/s queue 4GB spill")]
MOST_MIB = 256


def report(lab: Lab, arguments: argparse.Namespace) -> bool:
    node = lab.node
    node.ipfw("add pipe 1 udp from any to any 7000 out")
    disk = node.run(f"stat --file-system --format=%T {node.state_dir}").strip()
    rows, is_met = [["offered", "pipe", "packets", "lost", "out of order", "median delay", "peak resident"]], True
    for megabits, longest, options in CASES:
        node.ipfw(f"pipe 1 config {options}")
        seconds = min(longest, arguments.at_most)
        flow = udp_flow(node.root, lab.peer.root, PEER_V4, 7000)
        keep_arrivals(flow.server, room=(1 << 30) - 1)
        context = multiprocessing.get_context("fork")
        count = context.Value("q")

        def send(flow=flow, count=count, megabits=megabits, seconds=seconds, options=options):
            count.value = stamped.send(flow.client, 1500, megabits * 1e6 / 12_000, seconds, in_bursts=True)
            # At 10 Mbit/s the backlog would take another 27 minutes.
            node.ipfw(f"pipe 1 config {options.replace('10Mbit/s', '500Mbit/s')}")

        sender = context.Process(target=send)
        sender.start()
        received = stamped.receive(flow.server, 20, 3)
        sender.join()
        flow.server.close()

        lost, mib = count.value - len(received.delays_ns), peak_resident_kib(node.engine_pid()) / 1024
        offered = f"{count.value * 12_000 / seconds / 1e6:.0f} Mbit/s for {seconds} s"
        delay = f"{statistics.median(received.delays_ns) / 1e9:.4f} s"
        rows.append(
            [offered, options, f"{count.value:,}", str(lost), str(received.out_of_order), delay, f"{mib:.0f} MiB"]
        )
        is_met &= lost == received.out_of_order == 0 and mib < MOST_MIB
    print(f"\nSpilling to {disk} (targets: none lost or out of order, under {MOST_MIB} MiB)")
    print_table(rows)
    return is_met
