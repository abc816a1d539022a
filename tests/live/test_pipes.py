"""Each link option does to real traffic what it says."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checks import assert_between, assert_delay, assert_near, assert_pace, assert_timing
from tests.support.lab import PEER_V4, PEER_V6
from tests.support.observers import TcpSniffer
from tests.support.shaping import assert_delays, assert_paced, ends, median_gap
from tests.support.traffic import (
    UDP_V4_HEADERS,
    Delays,
    arrivals,
    now,
    number_of,
    ping,
    send_burst,
    send_spaced,
    tcp_flow,
    tcp_socket,
    transfer,
    udp_flow,
)

IP_RECVERR = 11
both_directions = pytest.mark.parametrize("direction", ["IN", "OUT"])


@pytest.fixture
def flow(alice, peer):
    return udp_flow(alice, peer.root, PEER_V4, 7000)


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("IN delay 30ms", Delays(there=0, back=30)),
        ("OUT delay 30ms", Delays(there=30, back=0)),
        ("SHARED delay 30ms", Delays(there=30, back=30)),
    ],
)
def test_delay_is_one_way_and_only_where_stated(alice, flow, link, expected):
    alice.netconfig(f"client 7000 {link}")
    assert_delays(flow, expected)


@pytest.mark.parametrize(
    ("direction", "bandwidth", "ip_bytes", "gap_ms"),
    [("IN", "2Mbit/s", 1500, 6), ("OUT", "2Mbit/s", 1500, 6), ("OUT", "128kbit/s", 96, 6)],
)
def test_bandwidth_counts_ip_bytes(alice, flow, direction, bandwidth, ip_bytes, gap_ms):
    alice.netconfig(f"client 7000 {direction} bw {bandwidth}")
    sender, receiver = ends(flow, direction)
    send_burst(sender, 40, ip_bytes - UDP_V4_HEADERS)
    assert_pace("gap between packets, ms", median_gap(arrivals(receiver, 40)), gap_ms, 0.03)
    pipe = alice.link()["pipes"][direction.lower()]
    assert (pipe["packets"], pipe["bytes"]) == (40, 40 * ip_bytes)


def test_shared_makes_the_directions_contend(alice, flow):
    alice.netconfig("client 7000 SHARED bw 1Mbit/s")
    for _ in range(20):
        send_burst(flow.client, 1)
        send_burst(flow.server, 1)
    for receiver in (flow.client, flow.server):
        assert_pace("gap, with every second turn, ms", median_gap(arrivals(receiver, 20)), 24, 0.05)


@pytest.mark.parametrize(("queue", "passing"), [("5", 6), ("3000B", 5)])
def test_a_full_queue_drops_the_tail(alice, flow, queue, passing):
    gap_ms = 80
    alice.netconfig(f"client 7000 OUT bw 100kbit/s queue {queue}")
    start = now()
    send_burst(flow.client, 20, 1000 - UDP_V4_HEADERS)
    freed_meanwhile = (now() - start) // gap_ms
    received = [number_of(arrival) for arrival in arrivals(flow.server)]
    assert_between("packets that passed", len(received), passing, passing + freed_meanwhile)
    assert received[:passing] == list(range(passing))
    assert alice.link()["pipes"]["out"]["drops"] == {"loss": 0, "queue": 20 - len(received), "aqm": 0, "channel": 0}


@pytest.mark.parametrize(
    "link",
    [
        pytest.param("OUT delay 100ms queue 5", id="packets in flight take no slot"),
        pytest.param("IN delay 50ms OUT bw 100Mbit/s delay 50ms", id="the default queue holds a round trip"),
    ],
)
def test_a_burst_that_fits_loses_nothing(alice, flow, link):
    alice.netconfig(f"client 7000 {link}")
    send_burst(flow.client, 800)
    assert [number_of(arrival) for arrival in arrivals(flow.server, 800)] == list(range(800))


def test_burst_lets_an_idle_link_send_at_once(alice, flow):
    alice.netconfig("client 7000 OUT bw 400kbit/s burst 15000")
    for _ in range(2):
        send_burst(flow.client, 17)
        received = arrivals(flow.server, 17)
        assert_timing("gap within the burst, ms", median_gap(received[:10]), 0, 5)
        assert_pace("gap after the burst, ms", median_gap(received[10:]), 30, 0.1)
        time.sleep(0.35)  # The link earns its 15000 bytes again in 300 ms.


@both_directions
def test_plr_loses_that_share_and_counts_it(alice, flow, direction):
    alice.netconfig(f"client 7000 {direction} plr 20% seed 1")
    sender, receiver = ends(flow, direction)
    send_burst(sender, 2000, 100)
    lost = 2000 - len(arrivals(receiver))
    assert_near("packets lost of 2000", lost, 400, 0.2)
    pipe = alice.link()["pipes"][direction.lower()]
    assert (pipe["drops"]["loss"], pipe["overload_drops"]) == (lost, 0)


@pytest.mark.parametrize(
    ("first", "second", "same"), [("seed 7", "seed 7", True), ("seed 7", "seed 8", False), ("", "", False)]
)
def test_the_seed_decides_each_fate(alice, flow, first, second, same):
    def survivors(seed):
        alice.netconfig(f"client 7000 OUT plr 0.5 {seed}")
        send_burst(flow.client, 100, 100)
        received = [number_of(arrival) for arrival in arrivals(flow.server, silence_ms=300)]
        alice.netconfig("delete client 7000")
        assert received
        return received

    assert (survivors(first) == survivors(second)) == same


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
@both_directions
def test_mtu_bounds_tcp_segments(alice, node, peer, address, direction):
    alice.netconfig("client 7000 IN bw 2Mbit/s mtu 1300 OUT bw 2Mbit/s mtu 1300")
    sniffer = TcpSniffer(node if direction == "IN" else peer, address)
    sender, receiver = ends(tcp_flow(alice, peer.root, address, 7000), direction)
    transfer(sender, receiver, bytes(30_000))
    assert_paced(sniffer.data_segments(), ip_bytes=1300, gap_ms=5.2)
    assert_between("the sender's MSS", sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG), 1200, 1260)


@pytest.mark.parametrize("options", ["plr 1", "bw 64kbit/s queue 1"])
def test_a_udp_sender_never_sees_a_drop(alice, flow, options):
    alice.netconfig(f"client 7000 OUT {options}")
    flow.client.setsockopt(socket.IPPROTO_IP, IP_RECVERR, 1)  # Without this the kernel hides ENOBUFS.
    send_burst(flow.client, 200)
    assert flow.client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
    assert_between("packets dropped", sum(alice.link()["pipes"]["out"]["drops"].values()), 190, 200)


def test_tcp_and_ping_meet_total_loss_as_silence(alice):
    alice.netconfig("client any OUT plr 1")
    tcp = tcp_socket(alice, PEER_V4)
    tcp.settimeout(0.3)
    with pytest.raises(TimeoutError):
        tcp.connect((PEER_V4, 7000))
    result = alice.run(f"ping -n -c 2 -i 0.05 -W 0.2 {PEER_V4}", check=False)
    assert result.stderr == ""
    assert "2 packets transmitted, 0 received" in result.stdout


def test_queued_packets_survive_a_change(alice, flow):
    alice.netconfig("client 7000 OUT bw 12kbit/s")
    send_burst(flow.client, 40)  # Forty seconds' worth.
    alice.netconfig("client 7000 OUT bw 2Mbit/s")
    received = arrivals(flow.server, 40)
    assert [number_of(arrival) for arrival in received] == list(range(40))
    assert_pace("gap at the new rate, ms", median_gap(received), 6, 0.03)


@both_directions
def test_no_packet_slips_through_during_changes(alice, bob, flow, direction):
    alice.netconfig(f"client 7000 {direction} delay 40ms")
    sender, receiver = ends(flow, direction)
    changes = [
        (alice, f"client 7000 {direction} delay 60ms"),
        (alice, "client 6000-6999 IN delay 1ms"),
        (bob, "client 7000 SHARED delay 1ms"),
        (alice, f"client 7000 {direction} delay 40ms bw 1Gbit/s"),
        (alice, "delete client 6000-6999"),
        (bob, "delete all"),
    ]
    with ThreadPoolExecutor(1) as background:
        changing = background.submit(lambda: [user.netconfig(change) for user, change in changes])
        sent_at = []
        while not changing.done():
            sent_at += send_spaced(sender, 50, 0.1)
        changing.result()
    delays = [arrival.at - sent for arrival, sent in zip(arrivals(receiver, len(sent_at)), sent_at, strict=True)]
    assert_delay("the least delay", min(delays), 40)


@pytest.mark.parametrize(
    ("profile", "down_kbps", "up_kbps", "round_trip_ms"), [("3g", 1600, 768, 300), ("adsl", 1500, 384, 50)]
)
def test_a_profile_gives_its_link(alice, bob, flow, profile, down_kbps, up_kbps, round_trip_ms):
    alice.netconfig(f"client any profile {profile}")
    assert_delay("round trip", ping(alice, PEER_V4, "-s 16"), round_trip_ms)
    assert_delay("another user's round trip", ping(bob, PEER_V4), 0)
    send_burst(flow.server, 20)
    send_burst(flow.client, 20)
    assert_pace("down, kbit/s", 12000 / median_gap(arrivals(flow.client, 20)), down_kbps, 0.03)
    assert_pace("up, kbit/s", 12000 / median_gap(arrivals(flow.server, 20)), up_kbps, 0.03)
