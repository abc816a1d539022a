"""A link never takes traffic that is not its owner's."""

import socket
import struct

import pytest

from tests.support.checks import assert_delay
from tests.support.frames import echo_request
from tests.support.lab import CAROL, FAR_V4, FAR_V6, NEAR_V4, NEAR_V6, NODE_V4, NODE_V6, PEER_V4, PEER_V6
from tests.support.shaping import AT_CLIENT, IN_MS, LINK, OUT_MS, UNSHAPED, assert_delays, assert_untouched, packets
from tests.support.traffic import (
    ROUNDS,
    Delays,
    keep_arrivals,
    least_delay,
    now,
    ping,
    receive,
    tcp_flow,
    tcp_listener,
    udp_flow,
    udp_socket,
    wildcard_for,
)

NOBODY = 65534


@pytest.mark.parametrize("connect", [tcp_flow, udp_flow])
def test_users_with_one_selector_each_get_their_own_link(alice, bob, node, peer, connect):
    alice.netconfig(f"client 7000-7003 {LINK}")
    bob.netconfig("client 7000-7003 IN delay 50ms")
    users = [(alice, AT_CLIENT), (bob, Delays(there=0, back=50)), (node.user(CAROL), UNSHAPED), (node.root, UNSHAPED)]
    for port, (user, expected) in enumerate(users, 7000):
        assert_delays(connect(user, peer.root, PEER_V4, port), expected)


@pytest.mark.parametrize("connect", [tcp_flow, udp_flow])
def test_a_port_that_changes_hands_leaves_the_link_behind(alice, bob, peer, connect):
    alice.netconfig(f"server 7000 {LINK}")
    first = connect(peer.root, alice, NODE_V4, 7000)
    first.delays()
    first.client.close()
    first.server.close()
    assert_delays(connect(peer.root, bob, NODE_V4, 7000), UNSHAPED)


def test_a_udp_flow_that_changes_hands_leaves_the_link_behind(alice, bob, peer):
    alice.netconfig(f"server 7000 {LINK}")
    client = udp_socket(peer.root, PEER_V4, 7001)
    for user, expected_in, expected_out in [(alice, IN_MS, OUT_MS), (bob, 0, 0)]:
        with udp_socket(user, NODE_V4, 7000) as server:
            assert_delay("inbound", least_delay(client, (NODE_V4, 7000), server), expected_in)
            assert_delay("outbound", least_delay(server, (PEER_V4, 7001), client), expected_out)
    assert packets(alice) == {"in": ROUNDS, "out": ROUNDS}


@pytest.fixture
def far(lab):
    """A host that the peer reaches through the node."""
    far = lab.add_far_host()
    lab.node.sysctl("net.ipv4.ip_forward", 1)
    lab.node.sysctl("net.ipv6.conf.all.forwarding", 1)
    lab.peer.run(f"ip route add {FAR_V4} via {NODE_V4}", f"ip route add {FAR_V6} via {NODE_V6}")
    far.run(f"ip route add {PEER_V4} via {NEAR_V4}", f"ip route add {PEER_V6} via {NEAR_V6}")
    return far


@pytest.mark.parametrize("address", [FAR_V4, FAR_V6])
def test_forwarded_traffic_is_not_a_wildcard_sockets(far, alice, peer, address):
    alice.netconfig(f"service any {LINK}")
    udp_socket(alice, wildcard_for(address), 7000)
    tcp_listener(alice, wildcard_for(address), 7000)
    assert_delays(udp_flow(peer.root, far.root, address, 7000), UNSHAPED, size=5000)
    assert_delays(tcp_flow(peer.root, far.root, address, 7000), UNSHAPED)
    assert_untouched(alice)


def test_ownerless_packets_are_not_nobodys(lab, far):
    """The kernel gives the uid of `nobody` for forwarded packets and for those of a socket in time-wait."""
    node, peer = lab.node, lab.peer
    node.start_engine()
    commands = [f"sliver 9 config uid {NOBODY}", "pipe 90000 config delay 30ms", "add 10000 pipe 90000 sliver 9"]
    node.ask_engine("run", ruleset="slivers", commands=[*commands, "table 1 add 9 10000"])

    assert_delays(udp_flow(peer.root, far.root, FAR_V4, 7000), UNSHAPED)
    closing = tcp_flow(node.root, peer.root, PEER_V4, 7000)
    closing.client.close()
    assert closing.server.recv(1) == b""
    closing.server.close()
    assert_delays(udp_flow(node.user(NOBODY), peer.root, PEER_V4, 7000), Delays(there=30, back=30))
    assert node.ask_engine("stats", ruleset="slivers", pipes=[90000])["pipes"]["90000"]["packets"] == 2 * ROUNDS


@pytest.mark.parametrize(
    ("group", "unicast"),
    [("192.0.2.255", NODE_V4), ("255.255.255.255", NODE_V4), ("224.0.0.1", NODE_V4), ("ff02::1", NODE_V6)],
)
def test_broadcast_and_multicast_have_no_owner(alice, peer, group, unicast):
    alice.netconfig(f"server 7000 {LINK}")
    listener, sender = udp_socket(alice, wildcard_for(group), 7000), udp_socket(peer.root, wildcard_for(group))
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
    assert_delay(f"to {group}", least_delay(sender, (group, 7000), listener), 0)
    assert_untouched(alice)
    assert_delay("to the node alone", least_delay(sender, (unicast, 7000), listener), IN_MS)


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
def test_the_payload_of_anothers_fragments_is_not_read_as_ports(alice, bob, peer, address):
    alice.netconfig(f"service any {LINK}")
    udp_socket(alice, wildcard_for(address), 7000)
    flow = udp_flow(bob, peer.root, address, 7001)
    like_alices_ports = struct.pack("!H", 7000) * 2500
    for sender, receiver in [(flow.client, flow.server), (flow.server, flow.client)]:
        sender.send(like_alices_ports)
        assert receive(receiver).payload == like_alices_ports
    assert_untouched(alice)


@pytest.mark.parametrize(("here", "there"), [(NODE_V4, PEER_V4), (NODE_V6, PEER_V6)], ids=["IPv4", "IPv6"])
def test_others_pings_are_not_taken(alice, bob, node, peer, here, there):
    alice.netconfig(f"service any {LINK}")
    for user, address in [(bob, there), (node.root, there), (peer.root, here)]:
        assert_delay(f"round trip of uid {user.uid}", ping(user, address, "-s 3000"), 0)
    assert_untouched(alice)


def test_pings_that_share_an_id_are_told_apart(alice, bob):
    alice.netconfig(f"client any {LINK}")
    alices, bobs = (user.open_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) for user in (alice, bob))
    keep_arrivals(bobs)  # A raw socket sees every reply.
    round_trips = {alice: [], bob: []}
    for turn in range(ROUNDS):
        sent = {}
        for user, raw, sequence in [(alice, alices, turn), (bob, bobs, 100 + turn)]:
            sent[sequence] = (user, now())
            raw.sendto(echo_request(4242, sequence), (PEER_V4, 0))
        while sent:
            reply = receive(bobs)
            user, start = sent.pop(struct.unpack_from("!H", reply.payload, 26)[0])
            round_trips[user].append(reply.at - start)
    assert_delay("the link's owner", min(round_trips[alice]), IN_MS + OUT_MS)
    assert_delay("the other user", min(round_trips[bob]), 0)
    assert packets(alice) == {"in": ROUNDS, "out": ROUNDS}
