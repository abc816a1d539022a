"""Tables 3 and 4 of Carbone and Rizzo, "An emulation tool for PlanetLab", on live traffic."""

import argparse
import math
import statistics
import time

from tests.support.hosts import User
from tests.support.lab import ALICE, BOB, PEER_V4, Lab
from tests.support.report import compare, print_table
from tests.support.traffic import arrivals, iperf3, keep_arrivals, udp_flow

PAYLOAD = 1470
NETLOAD = 0.01
CHANNEL = f"SHARED cw 15 netload {NETLOAD}"
# By rate in Mbit/s: the best run on the real network and on the paper's emulator, in kbit/s.
TABLE_3 = {54: (28390, 28570), 11: (7879, 7831), 5.5: (4455, 4405), 2: (1767, 1772), 1: (894, 900)}
# By collision probability: the mean on the paper's emulator. The real network's was 5681.
TABLE_4 = {0: 6237, 0.04: 5876, 0.06: 5692, 0.07: 5601, 0.08: 5520}


def arithmetic(rate: float) -> float:
    """UDP payload in kbit/s, from the standard's timing and apart from the engine."""
    frame_bits, ack_bits = 8 * (PAYLOAD + 28 + 36), 8 * 14
    if rate > 11:
        slot = 9
        on_air = sum(26 + 4 * math.ceil((22 + bits) / (4 * at)) for bits, at in ((frame_bits, rate), (ack_bits, 6)))
    else:
        slot = 20
        on_air = sum((192 if rate == 1 else 96) + math.ceil(bits / rate) for bits in (frame_bits, ack_bits))
    sifs = 10
    microseconds = (sifs + 2 * slot) + 7.5 * slot + on_air + sifs
    return 8000 * PAYLOAD * (1 - NETLOAD) / microseconds


def udp_throughput(station: User, server: User, rate: float, seconds: int) -> float:
    """From the server to the station, in kbit/s. The queue holds it all, so the channel is never idle."""
    packets = round(seconds * arithmetic(rate) * 1000 / (8 * PAYLOAD))
    flow = udp_flow(station, server, PEER_V4, 7000)
    with flow.client, flow.server:
        keep_arrivals(flow.client, room=(1 << 30) - 1)
        station.netconfig(f"client 7000 profile 802.11{'g' if rate > 11 else 'b'}-{rate} {CHANNEL} queue {packets}")
        for number in range(packets):
            flow.server.send(bytes(PAYLOAD))
            if number % 16 == 0:
                time.sleep(0.001)
        time.sleep(seconds)
        received = arrivals(flow.client)
    if len(received) < packets:
        print(f"At {rate} Mbit/s, {packets - len(received)} of {packets} were lost: {station.link()['pipes']}")
    station.netconfig("delete all")
    return 8 * PAYLOAD * (len(received) - 1) / (received[-1].at - received[0].at)


def tcp_throughput(station: User, server: User, collision: float, seconds: int) -> float:
    """From the server to the station, in kbit/s. The paper does not name its congestion control."""
    station.netconfig(f"client 5201 profile 802.11b-11 {CHANNEL} collision {collision}")
    summary = iperf3(station, server, PEER_V4, f"--reverse --congestion reno --time {seconds} --omit 2")
    return float(summary["sum_received"]["bits_per_second"]) / 1000


def report(lab: Lab, arguments: argparse.Namespace) -> bool:
    runs, seconds = range(arguments.repeats), arguments.seconds
    station, server = lab.node.user(ALICE), lab.peer.user(BOB)
    print(f"\n802.11. Payload in kbit/s: medians of {len(runs)} runs of {seconds} s.")

    print(f"\nTable 3: UDP, {PAYLOAD}-byte payloads, {CHANNEL}")
    udp = [["Mbit/s", "netconfig", "real maximum (within 4 %)", "arithmetic (within 0.5 %)", "paper's emulator"]]
    for rate, (real, emulated) in TABLE_3.items():
        ours = statistics.median(udp_throughput(station, server, rate, seconds) for _ in runs)
        references = [compare(ours, real, 4), compare(ours, arithmetic(rate), 0.5), str(emulated)]
        udp.append([str(rate), f"{ours:.0f}", *references])
    print_table(udp)

    print("\nTable 4: TCP at 11 Mbit/s. The real network's mean was 5681.")
    tcp = [["collision", "netconfig", "paper's emulator (within 7 %)"]]
    for collision, emulated in TABLE_4.items():
        ours = statistics.median(tcp_throughput(station, server, collision, seconds) for _ in runs)
        tcp.append([str(collision), f"{ours:.0f}", compare(ours, emulated, 7)])
    print_table(tcp)
    return not any("MISSED" in cell for row in udp + tcp for cell in row)
