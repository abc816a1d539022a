"""One topology on three machines."""

import select
import socket
from statistics import median

from tests.support.checks import assert_delay, assert_timing, wait_until
from tests.support.lab import ALICE, BOB
from tests.support.topology import Topology, await_machines, make_fleet
from tests.support.traffic import arrivals, send_burst, transfer, udp_socket

NAMES = ["one", "two", "three"]
EVERY_PROTOCOL = 3
UDP_PAYLOAD = 14 + 20 + 8
RECEIVED = "cat /sys/class/net/netconfig0/statistics/rx_packets"
# The bottleneck is on the machine in the middle, which sees only descriptors.
ALONE = """
version = 1
edges = [
    { from = "west", to = "middle", link = "delay 10ms" },
    { from = "middle", to = "east", link = "bw 6Mbit/s delay 20ms queue 100" },
]
[hosts]
a = { router = "west" #one }
b = { router = "west" #one }
c = { router = "east" #three }
[routers]
west = { position = [0, 0] #one }
middle = { position = [1, 0] #two }
east = { position = [2, 0] #three }
"""
SPREAD = ALONE
for name in NAMES:
    ALONE, SPREAD = ALONE.replace(f" #{name}", ""), SPREAD.replace(f" #{name}", f', machine = "{name}"')


def start(lab):
    nodes = make_fleet(lab, NAMES)
    for node in nodes:
        node.start_backend()
    return nodes


def measure(near, far):
    """The delays, and the spacing at which two flows that take turns get through the bottleneck."""
    flows = [near.flow(host, "c", far=far) for host in "ab"]
    delays = flows[0].delays()
    for _ in range(20):
        send_burst(flows[0].client, 1)
        send_burst(flows[1].client, 2)
    times = [
        [arrival.at for arrival in arrivals(flow.server, count)] for flow, count in zip(flows, (20, 40), strict=True)
    ]
    return *delays, median(later - earlier for earlier, later in zip(times[0], times[0][1:], strict=False))


def test_three_machines_give_the_round_trips_and_shares_of_one(lab):
    nodes = start(lab)
    alone = Topology(nodes[0].user(ALICE), ALONE, "alone")
    first = Topology(nodes[0].user(ALICE), SPREAD)
    assert "machine three has not joined" in first.show()["fidelity_reasons"][0]
    middle, last = (Topology(node.user(ALICE), SPREAD) for node in nodes[1:])
    await_machines(first, middle, last)
    for there, back, spacing in (measure(alone, alone), measure(first, last)):
        assert_delay("there", there, 30.17)
        assert_delay("back", back, 30.17)
        assert_timing("ms between one flow's packets, which has a third", spacing, 5.5, 6.5, 6)
    stream = first.flow("a", "c", tcp=True, far=last)
    transfer(stream.client, stream.server, bytes(range(256)) * 400)
    assert "middle" in first.run("a", "traceroute -q 1 c").stdout
    sent = {each["name"]: each for each in first.show()["machines"]}
    assert sent["two"]["descriptors_sent"] > 130
    assert sent["two"]["bytes_sent"] < 200 < 190_000 < sent["three"]["bytes_sent"], (
        "only traceroute's probe stops there"
    )
    assert "is on machine three" in first.run("c", "true", check=False).stderr

    middle.command("down")
    wait_until("the loss shows", lambda: "machine two is lost" in " ".join(first.show()["fidelity_reasons"]))
    assert "netconfig0" not in nodes[1].run("ip link")
    await_machines(first, Topology(nodes[1].user(ALICE), SPREAD), last)
    assert_delay("there", first.flow("a", "c", far=last).delays().there, 30.17)
    assert "machine two was lost 1 time" in first.show()["fidelity_reasons"]


def test_neither_another_sliver_nor_an_unlisted_machine_gets_in(lab):
    nodes = make_fleet(lab, NAMES)
    nodes[2].write("fleet.key", "the key of somebody else's fleet, and long").chmod(0o600)
    for node in nodes:
        node.start_backend()
    parts = [Topology(node.user(uid), SPREAD) for node, uid in zip(nodes, (ALICE, BOB, ALICE), strict=True)]

    # Anyone can send to VXLAN's port. What is no engine's frame must not reach the node's own sockets.
    inside, sender = udp_socket(nodes[0].root, "0.0.0.0", 68), udp_socket(nodes[1].user(BOB), "0.0.0.0")
    broadcast = bytes.fromhex("4500001c0000000040117ad200000000ffffffff" + "0043004400080000")
    for _ in range(3):
        sender.sendto(
            bytes.fromhex("08000000004e4300" + "ff" * 6 + "02" * 6 + "0800") + broadcast, ("203.0.113.1", 8471)
        )
    assert arrivals(inside, silence_ms=400) == []
    received = int(nodes[0].run(RECEIVED))
    assert received > 6, "the others' probes do arrive"
    assert [[each["state"] for each in part.show()["machines"]].count("waiting") for part in parts] == [2, 2, 2]


def test_frames_that_are_recorded_and_sent_again_do_nothing(lab):
    nodes = start(lab)
    first, _, last = parts = [Topology(node.user(ALICE), SPREAD) for node in nodes]
    await_machines(*parts)
    flow = first.flow("a", "c", far=last)
    tap = lab.peer.root.open_socket(socket.AF_PACKET, socket.SOCK_RAW)
    tap.bind(("fleet3", EVERY_PROTOCOL))
    send_burst(flow.client, 5, size=1000)
    assert len(arrivals(flow.server)) == 5
    recorded = []
    while select.select([tap], [], [], 0)[0]:
        frame, (_, _, kind, *_) = tap.recvfrom(1 << 16)
        recorded += [frame] if kind == socket.PACKET_OUTGOING else []
    assert sum(len(frame) > 1000 for frame in recorded) == 5
    sender = udp_socket(lab.peer.root, "0.0.0.0")
    lab.peer.run("ip address add 203.0.113.99/24 dev switch")

    def replay():
        received = int(nodes[2].run(RECEIVED))
        for frame in recorded:
            sender.sendto(frame[UDP_PAYLOAD:], ("203.0.113.3", 8471))
        assert int(nodes[2].run(RECEIVED)) >= received + 5

    replay()
    assert arrivals(flow.server) == []
    last.command("down")
    later = Topology(nodes[2].user(ALICE), SPREAD)
    server = udp_socket(later.on("c"), *flow.client.getpeername())
    replay()
    assert arrivals(server) == []
    await_machines(first, later)
    flow.client.send(b"new")
    assert [arrival.payload for arrival in arrivals(server)] == [b"new"]
