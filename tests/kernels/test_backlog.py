"""Before Linux 6.5, ksoftirqd may be left the packets that the engine gives back, and cannot preempt the engine."""

from pathlib import Path

import pytest

from tests.support.checks import assert_between, wait_until
from tests.support.lab import ALICE, NODE_V4
from tests.support.node import UNTHROTTLED
from tests.support.traffic import arrivals, now, send_burst, udp_flow, udp_socket

# More than the 1000 packets of a CPU's backlog.
BURST = 3000


def prepare_flood(lab):
    """Gives a host, and a socket of which one packet starts a flood: frames go round a veth pair while it exists."""
    host = lab.add_host()
    host.sysctl("net.ipv6.conf.default.disable_ipv6", 1)
    host.run(
        "ip link add there up type veth peer name back",
        "ip link set back up",
        "ip address add 198.18.0.1/24 dev there",
        "tc qdisc add dev back clsact",
        "tc filter add dev back ingress matchall action mirred egress redirect dev there",
    )
    return host, udp_socket(host.root, "198.18.0.1")


def backlog_drops():
    return sum(int(line.split()[1], 16) for line in Path("/proc/net/softnet_stat").read_text().splitlines())


@pytest.mark.kernels("6.1")
def test_a_burst_that_falls_due_beside_a_flood_neither_waits_nor_vanishes_unseen(lab, note):
    node = lab.node
    node.write_policy(UNTHROTTLED)
    node.start_backend()
    alice = node.user(ALICE)
    # The link lets nothing go for two seconds, and then all at once.
    outage = node.write("outage.down", "2000\n" * BURST + "60000\n")
    alice.netconfig(f"server 7000 IN trace {outage} trace-start first-packet queue {BURST}")
    flow = udp_flow(lab.peer.root, alice, NODE_V4, 7000)
    flooded, starter = prepare_flood(lab)
    due = now() + 2000
    send_burst(flow.client, BURST)
    drops_before = backlog_drops()
    starter.sendto(b"go", ("198.18.0.2", 9))

    received = arrivals(flow.server, silence_ms=2500)
    flooded.run("ip link del there")
    pipe = wait_until("the link is empty", lambda: (each := alice.link()["pipes"]["in"])["held_packets"] == 0 and each)
    note(f"beside a flood, {len(received)} of {BURST} packets arrived, and the link counted {pipe['delivered']}")
    note(f"the kernel's backlog dropped {backlog_drops() - drops_before}")
    assert len(received) == pipe["delivered"] == BURST
    worst_ms = max(arrival.at for arrival in received) - due
    assert_between("the link's worst lateness, ms", pipe["lateness_us"]["max"] / 1000, worst_ms - 2, worst_ms + 10)
