"""The entry table, on traffic that the node forwards from a far host to the peer."""

import socket

import pytest

from tests.support.box import rows
from tests.support.checks import wait_until
from tests.support.frames import ipv4_datagram, ipv4_packet, udp_datagram
from tests.support.lab import FAR_V4, FAR_V6, NEAR_V4, NODE_V4, PEER_V4, PEER_V6
from tests.support.node import stop
from tests.support.shaping import UNSHAPED, assert_delays
from tests.support.traffic import ROUNDS, Delays, tcp_flow, udp_flow

IGMP, IP_IN_IP, GRE = 2, 4, 47


@pytest.fixture
def far(lab):
    return lab.add_container()


@pytest.fixture
def router(lab, far):
    lab.node.start_engine()
    return lab.node


def add(router, *entries):
    router.ipfw(*(f"entry add {entry}" for entry in entries))


@pytest.mark.parametrize(("near", "address"), [(FAR_V4, PEER_V4), (FAR_V6, PEER_V6)])
def test_the_most_specific_entry_wins(router, far, peer, near, address):
    narrow = f"udp from {near} to {address} 7000 delay 40ms"
    add(router, narrow, f"from {near} to any delay 20ms", f"from any to {near} delay 30ms")
    assert_delays(udp_flow(far.root, peer.root, address, 7000), Delays(40, 30))
    assert_delays(udp_flow(far.root, peer.root, address, 7001), Delays(20, 30))
    assert_delays(tcp_flow(far.root, peer.root, address, 7000), Delays(20, 30), size=5000)
    assert rows(router, "entry")[narrow].packets == ROUNDS
    router.ipfw("entry zero")
    assert rows(router, "entry")[narrow].packets == 0


def test_entries_leave_the_nodes_own_traffic_alone_and_can_be_turned_off(router, far, peer):
    add(router, "from any to any delay 20ms")
    forwarded = udp_flow(far.root, peer.root, PEER_V4, 7000)
    assert_delays(forwarded, Delays(20, 20))
    assert_delays(udp_flow(router.root, peer.root, PEER_V4, 7001), UNSHAPED)
    assert_delays(udp_flow(far.root, router.root, NEAR_V4, 7002), UNSHAPED)
    router.ipfw("disable entries")
    assert_delays(forwarded, UNSHAPED)


def test_a_router_that_masquerades_sees_the_inner_address_each_way(router, far, peer):
    nat = "table ip nat { chain out { type nat hook postrouting priority 100; oifname eth0 masquerade; }; }"
    router.run(["nft", nat])
    add(router, f"from {FAR_V4} to any delay 20ms", f"from any to {FAR_V4} delay 35ms")
    flow = udp_flow(far.root, peer.root, PEER_V4, 7000)
    flow.server.connect((NODE_V4, flow.client.getsockname()[1]))
    assert_delays(flow, Delays(20, 35))


def test_each_field_picks_its_entry(router, far, peer):
    group = socket.inet_aton("233.252.0.7")
    inner = [ipv4_datagram((source, 1), ("10.2.0.1", 2), b"") for source in ("10.1.0.1", "10.3.0.1")]
    table = [
        ("from any to any dscp ef", socket.IPPROTO_UDP, udp_datagram(1, 9), 46),
        ("udp from any 53 to any", socket.IPPROTO_UDP, udp_datagram(53, 9), 0),
        ("icmp from any to any type 3", socket.IPPROTO_ICMP, bytes([3, 1]) + bytes(6), 0),
        ("icmp from any to any type 3 code 4", socket.IPPROTO_ICMP, bytes([3, 4]) + bytes(6), 0),
        ("igmp from any to any group 233.252.0.7", IGMP, bytes([0x16, 0, 0, 0]) + group, 0),
        ("igmp from any to any", IGMP, bytes([0x16]) + bytes(7), 0),
        ("4 from any to any inner-src 10.1.0.0/16", IP_IN_IP, inner[0], 0),
        ("4 from any to any", IP_IN_IP, inner[1], 0),
        ("47 from any to any", GRE, bytes(8), 0),
    ]
    add(router, *(f"{entry} delay {place}ms" for place, (entry, *_) in enumerate(table, 1)))
    # So that no answer is forwarded.
    peer.run("ip route delete default")
    sender = far.root.open_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    for place, (_, protocol, content, dscp) in enumerate(table, 1):
        for _ in range(place):
            sender.sendto(ipv4_packet(FAR_V4, PEER_V4, protocol, content, dscp), (PEER_V4, 0))

    def counted():
        return {name.split()[-1]: row.packets for name, row in rows(router, "entry").items()}

    expected = {f"{place}ms": place for place in range(1, len(table) + 1)}
    wait_until("all are counted", lambda: sum(counted().values()) >= sum(expected.values()))
    assert counted() == expected


def test_nist_nets_lines_are_imported_and_a_dump_reloads(lab, far, peer):
    router, engine = lab.node, lab.node.start_engine()
    lines = f"#!/bin/sh\ncnistnet -u\ncnistnet -a 198.51.100.0 {PEER_V4}:7000.udp --delay 30\n"
    router.ipfw(f"entry import {router.write('nist', f'{lines}cnistnet -a {PEER_V4} 0.0.0.0 --delay 20.000')}")
    flow, dump = udp_flow(far.root, peer.root, PEER_V4, 7000), router.ipfw("entry dump")
    assert_delays(flow, Delays(30, 20))

    stop(engine)
    router.start_engine()
    assert_delays(flow, UNSHAPED)
    router.ipfw(str(router.write("dump", dump)))
    assert router.ipfw("entry dump") == dump
    assert_delays(flow, Delays(30, 20))


def test_an_import_with_a_bad_line_changes_nothing(router):
    file = router.write("nist", "cnistnet -a 10.0.0.1 10.0.0.2 --delay 5\ncnistnet -a 10.0.0.1 10.0.0.3 --drop 200\n")
    refused = router.root.run(f"ipfw entry import {file}", check=False)
    assert (refused.returncode, "2" in refused.stderr.replace(str(file), "").split("200")[0]) == (65, True), refused
    assert rows(router, "entry") == {}


def test_ten_thousand_entries(router, far, peer):
    lines = (f"entry add udp from {FAR_V4} to {PEER_V4} {port} delay {port % 50}ms\n" for port in range(1, 10_001))
    router.ipfw(str(router.write("entries", "".join(lines))))
    assert_delays(udp_flow(far.root, peer.root, PEER_V4, 7030), Delays(30, 0))
    wait_until(
        "one entry has counted",
        lambda: [row.packets for row in rows(router, "entry").values() if row.packets] == [ROUNDS],
    )
