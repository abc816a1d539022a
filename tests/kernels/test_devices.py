"""Devices, qdiscs and kernel features that Debian's kernels have, and the developers' machine may lack."""

import json
import random
import socket
import statistics
import struct
import time
from itertools import pairwise

import pytest

from tests.support.accounting import Trial, run_trial
from tests.support.checks import assert_delay, assert_timing
from tests.support.kernel_types import with_field_moved
from tests.support.lab import ALICE, FAR_V4, NEAR_V4, NODE_V4, PEER_V4, bring_up, join, wait_for_carrier
from tests.support.observers import TcpSniffer
from tests.support.shaping import AT_CLIENT, LINK, UNSHAPED, assert_delays
from tests.support.traffic import ROUNDS, arrivals, least_delay, now, tcp_flow, transfer, udp_flow, udp_socket
from tests.support.verdicts import assert_all_emulated, assert_unemulated, causes

SO_TXTIME, SO_MAX_PACING_RATE = 61, 47
on_debian_12 = pytest.mark.kernels("6.1")


def protect(lab, mode, near, far):
    """Puts the traffic between those two addresses under IPsec."""
    for host, own, other in ((lab.node, (NODE_V4, near), (PEER_V4, far)), (lab.peer, (PEER_V4, far), (NODE_V4, near))):
        for direction, (source, inner_source), (destination, inner_destination) in (
            ("out", own, other),
            ("in", other, own),
        ):
            index = {"tunnel": 1000, "transport": 2000}[mode]
            outer = f"src {source} dst {destination} proto esp spi {index} mode {mode}"
            host.run(
                f"ip xfrm state add {outer} aead rfc4106(gcm(aes)) 0x{'1' * 40} 128",
                f"ip xfrm policy add src {inner_source} dst {inner_destination} dir {direction} tmpl {outer}",
            )


@pytest.mark.kernels("5.10", "6.1", "backport")
def test_traffic_under_ipsec_works_and_is_counted(lab, alice, bob):
    for host, own, other in ((lab.node, NEAR_V4, FAR_V4), (lab.peer, FAR_V4, NEAR_V4)):
        host.run(f"ip address add {own} dev lo", f"ip route add {other} dev eth0 src {own}")
    protect(lab, "tunnel", NEAR_V4, FAR_V4)
    alice.netconfig(f"client 7000 {LINK}")
    assert_delays(udp_flow(alice, lab.peer.root, FAR_V4, 7001), UNSHAPED)
    assert not alice.link()["matched"]
    assert_delays(udp_flow(alice, lab.peer.root, FAR_V4, 7000), UNSHAPED)
    assert_unemulated(alice, ipsec=2 * ROUNDS)

    protect(lab, "transport", NODE_V4, PEER_V4)
    bob.netconfig("client 7000 IN delay 20ms")
    assert_delays(tcp_flow(bob, lab.peer.root, PEER_V4, 7000), UNSHAPED)
    assert causes(bob.link()) == {"ipsec"}


@on_debian_12
def test_a_tunnel_is_emulated_unless_it_needs_the_route_or_has_a_header_of_its_own(lab, alice):
    def through(kind, port):
        for host, own, other, remote in ((lab.node, NEAR_V4, FAR_V4, PEER_V4), (lab.peer, FAR_V4, NEAR_V4, NODE_V4)):
            host.root.run("ip link del t0", check=False)
            local = NODE_V4 if host is lab.node else PEER_V4
            host.run(
                f"ip link add t0 up type {kind.format(remote=remote)} local {local}", f"ip address add {own} dev t0"
            )
            host.run(f"ip route add {other} via {remote} dev t0 onlink")
        alice.netconfig("delete all")
        alice.netconfig(f"client {port} {LINK}")
        return udp_flow(alice, lab.peer.root, FAR_V4, port)

    assert_delays(through("ipip remote {remote}", 7000), AT_CLIENT)
    assert_all_emulated(alice)
    assert_delays(through("ipip", 7001), AT_CLIENT._replace(there=0))
    assert_unemulated(alice, route=ROUNDS)
    assert_delays(through("gre remote {remote}", 7002), UNSHAPED)
    assert_unemulated(alice, device=2 * ROUNDS)


@on_debian_12
def test_a_frame_for_any_port_of_a_load_balancing_bond_stays_this_hosts(lab, node, alice):
    far = lab.add_host()
    far.run("ip link add br0 type bridge")
    node.run("ip link add bond0 type bond mode balance-alb miimon 100")
    for port in ("eth1", "eth2"):
        join(node, far, port)
        far.run(f"ip link set {port} master br0 up")
        node.run(f"ip link set {port} master bond0")
    bring_up(node, "bond0", NEAR_V4)
    bring_up(far, "br0", FAR_V4)
    wait_for_carrier("bond0", node)
    alice.netconfig(f"client any {LINK}")
    for number, port in enumerate(("eth1", "eth2")):
        mac = json.loads(node.run(f"ip -json link show {port}"))[0]["address"]
        far.run(f"ip neighbour replace {NEAR_V4} lladdr {mac} dev br0")
        assert_delays(udp_flow(alice, far.root, FAR_V4, 7000 + number), AT_CLIENT)


@pytest.mark.kernels("6.1", "backport")
def test_under_fq_a_packet_enters_its_link_at_its_time_of_departure(alice, node, peer):
    alice.netconfig("client any OUT delay 50ms")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    flow.client.setsockopt(socket.SOL_SOCKET, SO_TXTIME, struct.pack("iI", time.CLOCK_MONOTONIC, 0))

    def delay_ms():
        start, departure = now(), time.monotonic_ns() + 400_000_000
        flow.client.sendmsg([b"later"], [(socket.SOL_SOCKET, SO_TXTIME, struct.pack("Q", departure))])
        return arrivals(flow.server, 1)[0].at - start

    assert_delay("with no qdisc to hold it", min(delay_ms() for _ in range(2)), 50)
    node.run("tc qdisc add dev eth0 root fq")
    node.ask_engine("status")
    assert_delay("under fq", min(delay_ms() for _ in range(2)), 450)

    # Reno does not pace by itself. In its first round trip it sends ten segments at once, and twenty in the next.
    sniffer = TcpSniffer(peer, PEER_V4)
    flow = tcp_flow(alice, peer.root, PEER_V4, 7001)
    transfer(flow.client, flow.server, bytes(400_000))
    times = [segment.arrival.at for segment in sniffer.data_segments()]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert_timing("the median gap between TCP's packets, ms", statistics.median(gaps), 0.5, 10)
    assert_all_emulated(alice)

    paced, server = udp_socket(alice, NODE_V4), udp_socket(peer.root, PEER_V4, 7002)
    paced.setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, 1_000_000)
    assert_delay("paced by its socket", least_delay(paced, (PEER_V4, 7002), server), 0)
    assert_unemulated(alice, departure_time=ROUNDS)


@on_debian_12
def test_a_packet_that_the_card_is_to_encrypt_is_left_alone(lab):
    """No card here sets the bit, so the real classifier is loaded with types that put it in the packet's priority."""
    node, alice = lab.node, lab.node.user(ALICE)
    types = node.directory / "vmlinux"
    types.write_bytes(with_field_moved("decrypted", onto="priority"))
    node.run(f"mount --bind {types} /sys/kernel/btf/vmlinux")
    node.start_backend()
    alice.netconfig(f"client 7000 {LINK}")
    flow = udp_flow(alice, lab.peer.root, PEER_V4, 7000)
    assert_delays(flow, AT_CLIENT)
    flow.client.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, 1)
    assert_delays(flow, AT_CLIENT._replace(there=0))
    assert_unemulated(alice, tls_offload=ROUNDS)


@on_debian_12
@pytest.mark.usefixtures("node")
def test_packets_are_accounted_for_over_vlans_bonds_and_debians_qdiscs(lab):
    chance = random.Random(4)
    qdiscs = ["fq", "fq_codel", "netem delay 30ms", "netem loss 10%", "cake bandwidth 2mbit"]
    trials = [Trial.draw(chance, ["vlan", "bond", "veth"], qdiscs) for _ in range(10)]
    assert {run_trial(lab, number, trial) for number, trial in enumerate(trials)} == {"ok", "degraded"}
