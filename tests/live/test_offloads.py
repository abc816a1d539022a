"""The model sees segments, however the kernel has bundled them."""

import random
import socket
import statistics

import pytest

from tests.support.checks import assert_between, assert_pace, wait_until
from tests.support.lab import PEER_V4, PEER_V6
from tests.support.observers import TcpSniffer
from tests.support.shaping import assert_paced, ends, median_gap
from tests.support.traffic import (
    arrivals,
    number_of,
    numbered,
    send_bundled,
    send_burst,
    tcp_flow,
    transfer,
    udp_flow,
    udp_socket,
    wildcard_for,
)

UDP_GRO = 104
PADDING_OPTION = bytes([0, 0, 1, 4, 0, 0, 0, 0])
both_directions = pytest.mark.parametrize("direction", ["IN", "OUT"])


@pytest.fixture(params=["on", "off"], ids=lambda state: f"offloads {state}")
def offloads(request, node, peer):
    """With offloads off, the receiver also verifies every checksum."""
    for host in (node, peer):
        host.run("ethtool -K eth0 " + " ".join(f"{name} {request.param}" for name in ("tx", "rx", "sg", "tso", "gso")))
        # Or TCP would not bundle much on a slow link.
        host.sysctl("net.ipv4.tcp_min_tso_segs", 10)


@pytest.mark.usefixtures("offloads")
@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
@both_directions
def test_full_packets_leave_a_megabit_pipe_12_ms_apart(alice, node, peer, address, direction):
    alice.netconfig(f"client 7000 {direction} bw 1Mbit/s")
    sniffer = TcpSniffer(node if direction == "IN" else peer, address)
    transfer(*ends(tcp_flow(alice, peer.root, address, 7000), direction), random.Random(1).randbytes(40_000))
    assert_paced(sniffer.data_segments(), ip_bytes=1500, gap_ms=12)


@pytest.mark.usefixtures("offloads")
@both_directions
def test_a_loss_takes_one_tcp_segment(alice, node, peer, direction):
    alice.netconfig(f"client 7000 {direction} plr 2% seed 3")
    sniffer = TcpSniffer(node if direction == "IN" else peer, PEER_V4)
    sender, receiver = ends(tcp_flow(alice, peer.root, PEER_V4, 7000), direction)
    transfer(sender, receiver, random.Random(1).randbytes(1_500_000))

    segments = sniffer.data_segments()
    holes, reached = [], 0
    for segment in segments:
        start = (segment.sequence - segments[0].sequence + 2**31) % 2**32 - 2**31
        if start > reached:
            holes.append(start - reached)
        reached = max(reached, start + segment.data_bytes)
    assert_between("holes in 1000 segments", len(holes), 8, 40, expected=20)
    assert statistics.median(holes) == sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)


@pytest.mark.usefixtures("offloads")
@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
def test_bulk_tcp_arrives_intact(alice, peer, address):
    alice.netconfig("client 7000 IN delay 2ms OUT delay 2ms")
    flow = tcp_flow(alice, peer.root, address, 7000)
    data = random.Random(1).randbytes(4_000_000)
    for direction in ("IN", "OUT"):
        transfer(*ends(flow, direction), data)
        carried = alice.link()["pipes"][direction.lower()]["packets"]
        assert_between(f"segments through {direction}", carried, len(data) / 1460, 2 * len(data) / 1400)


# Older kernels refuse to bundle UDP unless the device is to make its checksums.
bundled_without_offload = pytest.mark.since_linux(6, 11)


@pytest.mark.usefixtures("offloads")
@pytest.mark.parametrize(
    "offloads", ["on", pytest.param("off", marks=bundled_without_offload)], ids="offloads {}".format, indirect=True
)
@pytest.mark.parametrize(
    ("address", "options", "headers"),
    [
        (PEER_V4, None, 28),
        (PEER_V6, None, 48),
        pytest.param(PEER_V6, PADDING_OPTION, 56, marks=bundled_without_offload),
    ],
    ids=["IPv4", "IPv6", "IPv6 with options"],
)
def test_udp_segments_are_paced_one_by_one(alice, peer, address, options, headers):
    alice.netconfig("client 7000 IN bw 1Mbit/s OUT bw 1Mbit/s")
    flow = udp_flow(alice, peer.root, address, 7000)
    payloads = [*numbered(15, 1000 - headers), b"the short last one"]
    for direction in ("IN", "OUT"):
        sender, receiver = ends(flow, direction)
        if options:
            sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, options)
        send_bundled(sender, payloads)
        received = arrivals(receiver, len(payloads))
        assert [arrival.payload for arrival in received] == payloads
        assert_pace(f"gap through {direction}, ms", median_gap(received), 8, 0.03)


@pytest.mark.parametrize("qdisc", [None, "pfifo limit 10000"])
@pytest.mark.parametrize("is_checked", [False, True], ids=["offloaded to the peer", "checked by the peer"])
@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
def test_datagrams_that_are_due_together_arrive_as_they_were_sent(alice, node, peer, address, is_checked, qdisc):
    """A busy worker joins them into offloaded packets. The end of a slot lets them all go at one moment."""
    if qdisc:
        node.run(f"tc qdisc replace dev eth0 root {qdisc}")
    udp_flow(alice, peer.root, address, 7001).delays()
    receiver = udp_socket(peer.root, address, 7000)
    sockets = [udp_socket(alice, wildcard_for(address)) for _ in range(2)]
    for sender in sockets:
        sender.connect((address, 7000))
    if is_checked:
        node.run("ethtool -K eth0 gso off tx-udp-segmentation off")
        peer.run("ethtool -K eth0 rx off")
    alice.netconfig("client 7000 OUT slot 500ms queue 5000")
    chance = random.Random(1)
    senders = chance.choices(sockets, [30, 1], k=2000)
    payloads = [chance.randbytes(size) for size in chance.choices([200, 50, 300, 0], [40, 1, 1, 1], k=2000)]
    for sender, payload in zip(senders, payloads, strict=True):
        sender.send(payload)

    received = [receiver.recvfrom(2000) for _ in payloads]
    assert [payload for payload, _ in received] == payloads
    assert [source[1] for _, source in received] == [sender.getsockname()[1] for sender in senders]
    wait_until("all are counted as delivered", lambda: alice.link()["pipes"]["out"]["delivered"] == len(payloads))


@pytest.mark.since_linux(6, 2)
@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
def test_bundled_datagrams_that_are_due_together_stay_one_packet(alice, peer, address):
    alice.netconfig("client 7000 OUT delay 5ms")
    flow = udp_flow(alice, peer.root, address, 7000)
    flow.server.setsockopt(socket.IPPROTO_UDP, UDP_GRO, 1)
    payloads = [*numbered(9, 1000), b"the short last one"]
    send_bundled(flow.client, payloads)
    assert flow.server.recv(20_000) == b"".join(payloads)


@both_directions
def test_bundling_changes_no_packets_fate(alice, peer, direction):
    sender, receiver = ends(udp_flow(alice, peer.root, PEER_V4, 7000), direction)

    def survivors(send):
        alice.netconfig(f"client 7000 {direction} plr 0.3 seed 5")
        send()
        received = [number_of(arrival) for arrival in arrivals(receiver, silence_ms=300)]
        alice.netconfig("delete client 7000")
        return received

    singly = survivors(lambda: send_burst(sender, 60, 1000))
    assert_between("survivors of 60", len(singly), 25, 55, expected=42)
    assert survivors(lambda: send_bundled(sender, list(numbered(60, 1000)))) == singly


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
@pytest.mark.parametrize("options", ["delay 20ms", "bw 4Mbit/s"])
def test_datagrams_merged_by_gro_list_arrive_intact(alice, node, peer, address, options):
    flow = udp_flow(alice, peer.root, address, 7000)
    flow.delays()
    node.run("ethtool -K eth0 gro on rx-gro-list on")
    # A veth merges only what comes in one poll, unless it is told to wait for more.
    node.run(["sh", "-c", "echo 20000000 >/sys/class/net/eth0/gro_flush_timeout"])
    peer.run("ethtool -K eth0 tso off")
    tap = node.root.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    tap.bind(("eth0", 0x0003))  # ETH_P_ALL, which sees packets before the classifier does
    alice.netconfig(f"client 7000 IN {options}")

    send_burst(flow.server, 30, 1000)
    assert [arrival.payload for arrival in arrivals(flow.client, 30)] == list(numbered(30, 1000))
    assert alice.link()["pipes"]["in"]["packets"] == 30
    while len(tap.recv(65536)) <= 1500:  # Times out if nothing was merged, and so nothing tested.
        pass
