"""A packet between two local sockets crosses its sender's OUT and its receiver's IN."""

import random
import socket

import pytest

from tests.support.checks import assert_between, assert_delay
from tests.support.lab import NODE_V4, NODE_V6
from tests.support.observers import Counters, TcpSniffer
from tests.support.shaping import AT_CLIENT, AT_SERVER, IN_MS, LINK, OUT_MS, assert_delays, assert_paced, packets
from tests.support.traffic import ROUNDS, Delays, ping, tcp_flow, transfer, udp_flow

both_families = pytest.mark.parametrize("address", ["127.0.0.1", "::1"])


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", NODE_V4, NODE_V6])
def test_a_link_to_ones_own_server_adds_each_delay_once(alice, address):
    alice.netconfig(f"client 8080@{address} IN delay 10ms OUT delay 30ms")
    for connect in (tcp_flow, udp_flow):
        assert_delays(connect(alice, alice, address, 8080), Delays(there=30, back=10))


@both_families
def test_a_server_link_shapes_other_users_requests(alice, bob, address):
    alice.netconfig(f"server 8080 {LINK}")
    for connect in (tcp_flow, udp_flow):
        assert_delays(connect(bob, alice, address, 8080), AT_SERVER)


def test_two_users_links_add_up(alice, bob):
    alice.netconfig(f"client 8080 {LINK}")
    bob.netconfig("server 8080 IN delay 15ms OUT delay 50ms")
    assert_delays(udp_flow(alice, bob, "127.0.0.1", 8080), Delays(there=OUT_MS + 15, back=50 + IN_MS))
    assert packets(alice) == packets(bob) == {"in": ROUNDS, "out": ROUNDS}


@both_families
def test_ping(alice, bob, address):
    alice.netconfig(f"client any {LINK}")
    assert_delay("round trip", ping(alice, address), IN_MS + OUT_MS)
    assert_delay("another user's round trip", ping(bob, address), 0)


@pytest.mark.parametrize(("address", "size"), [("127.0.0.1", 65507), ("::1", 65527)])
def test_the_largest_datagram_arrives_intact(alice, address, size):
    alice.netconfig(f"client 8080 {LINK}")
    assert_delays(udp_flow(alice, alice, address, 8080), AT_CLIENT, size)


@both_families
def test_tcp_gets_the_links_mtu(alice, address):
    alice.netconfig(f"client 8080 {LINK}")
    flow = tcp_flow(alice, alice, address, 8080)
    for end in (flow.client, flow.server):
        assert_between("MSS", end.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG), 1400, 1460)


@both_families
def test_a_connection_from_before_the_link_is_cut_to_its_mtu(alice, node, address):
    flow = tcp_flow(alice, alice, address, 8080)
    alice.netconfig("client 8080 OUT bw 2Mbit/s")
    sniffer = TcpSniffer(node, address)
    transfer(flow.client, flow.server, random.Random(1).randbytes(60_000))
    assert_paced(sniffer.data_segments(), ip_bytes=1500, gap_ms=6)


@both_families
@pytest.mark.parametrize("connected", ["before", "after"])
def test_tcps_largest_packets_are_not_lost(alice, address, connected):
    if connected == "before":
        flow = tcp_flow(alice, alice, address, 8080)
    alice.netconfig("client 8080 IN delay 1ms OUT delay 1ms")
    if connected == "after":
        flow = tcp_flow(alice, alice, address, 8080)
    data = random.Random(1).randbytes(20_000_000)
    transfer(flow.client, flow.server, data)
    pipe = alice.link()["pipes"]["out"]
    assert_between("bytes through the pipe", pipe["bytes"], len(data), 1.2 * len(data))
    assert (pipe["overload_drops"], sum(pipe["drops"].values())) == (0, 0)


@both_families
def test_the_firewall_sees_each_packet_once_with_its_mark(alice, node, address):
    counters = Counters(node)
    counters.add("sent", "output", "udp dport 8080")
    counters.add("marked", "input", "iif lo udp dport 8080 meta mark 7")
    alice.netconfig(f"client 8080 {LINK}")
    flow = udp_flow(alice, alice, address, 8080)
    flow.client.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 7)
    assert_delays(flow, AT_CLIENT)
    assert counters.read() == {"sent": ROUNDS, "marked": ROUNDS}
