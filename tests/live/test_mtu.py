"""A link's MTU holds for every protocol."""

import errno
import os
import re
import socket

import pytest

from tests.support.box import RIGHT_V4, add_wired_hosts
from tests.support.checks import assert_between, assert_delay
from tests.support.lab import NODE_V4, PEER_V4, PEER_V6
from tests.support.shaping import AT_CLIENT, IN_MS, LINK, OUT_MS, assert_delays
from tests.support.traffic import arrivals, number_of, numbered, ping, tcp_flow, transfer, udp_flow

IP_MTU_DISCOVER, IP_MTU, NEVER_FRAGMENT = 10, 14, 2
LARGE_PING = "ping -n -c 2 -i 0.1 -W 0.5 -M do -s 1400"


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6, "127.0.0.1", "::1"])
def test_a_packet_that_may_not_be_fragmented_gets_an_error_that_nobody_else_learns_from(alice, bob, address):
    alice.netconfig(f"client any IN delay {IN_MS}ms OUT delay {OUT_MS}ms mtu 1280")
    refused = alice.run(f"{LARGE_PING} {address}", check=False).stdout
    assert (len(re.findall(r"(Frag needed|Packet too big).*mtu ?= ?1280", refused)), " 0 received" in refused) == (
        2,
        True,
    )
    assert alice.link()["pipes"]["out"]["drops"]["mtu"] == 2
    assert_delay("a ping that fits", ping(alice, address, "-M do -s 1232"), IN_MS + OUT_MS)

    assert " 2 received" in bob.run(f"{LARGE_PING} {address}").stdout
    assert "mtu 1280" not in alice.host.run(f"ip route get {address}")
    assert alice.host.run("sysctl -n net.ipv6.route.mtu_expires") == "600\n"


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
def test_tracepath_finds_it(alice, address):
    found = alice.netconfig(f"run OUT mtu 1300 -- tracepath -n {address}").stdout
    assert re.search(r"Resume: pmtu 1300 hops 1", found), found


def test_a_remote_sender_is_told_of_the_in_pipes(alice, peer):
    alice.netconfig("server 7000 IN mtu 1280")
    flow = udp_flow(peer.root, alice, NODE_V4, 7000)
    flow.client.send(bytes(1400))
    with pytest.raises(OSError, match=os.strerror(errno.EMSGSIZE)):
        flow.client.recv(10)
    assert flow.client.getsockopt(socket.IPPROTO_IP, IP_MTU) == 1280
    flow.client.send(bytes(1400))
    assert len(flow.server.recv(2000)) == 1400


def test_a_wire_tells_the_sender_too(lab):
    left, _ = add_wired_hosts(lab)
    lab.node.start_engine()
    lab.node.ipfw("wire 1 config left right mtu 1280")
    assert "mtu = 1280" in left.root.run(f"{LARGE_PING} {RIGHT_V4}", check=False).stdout


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
def test_what_may_be_fragmented_crosses_as_fragments(alice, peer, address):
    alice.netconfig(f"client 7000 IN delay {IN_MS}ms OUT delay {OUT_MS}ms mtu 1280")
    flow = udp_flow(alice, peer.root, address, 7000)
    assert_delays(flow, AT_CLIENT, size=1400)
    assert [alice.link()["pipes"][side]["packets"] for side in ("out", "in")] == [8, 4]
    # The kernel's own fragments are too long as well.
    assert_delays(flow, AT_CLIENT, size=4000)


def test_a_black_hole_drops_in_silence_and_tcp_runs_into_it(alice, node, peer):
    alice.netconfig("client any OUT mtu 1280 blackhole")
    silence = alice.run(f"{LARGE_PING} {PEER_V4}", check=False).stdout
    assert (" 0 received" in silence, "mtu" in silence, "error" in silence) == (True, False, False)
    flow = tcp_flow(alice, peer.root, PEER_V4, 7000)
    transfer(flow.client, flow.server, bytes(1000))
    flow.client.sendall(bytes(1400))
    flow.server.settimeout(0.7)
    with pytest.raises(TimeoutError):
        flow.server.recv(1)

    node.sysctl("net.ipv4.tcp_mtu_probing", 2)
    flow = tcp_flow(alice, peer.root, PEER_V4, 7001)
    transfer(flow.client, flow.server, os.urandom(100_000))


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_large_datagram_on_loopback_meets_the_fates_of_its_fragments(alice, node, address):
    alice.netconfig("client 7000 OUT plr 10% seed 1")
    flow = udp_flow(alice, node.root, address, 7000)
    payloads = list(numbered(1000, 8000))
    for payload in payloads:
        flow.client.send(payload)
    received = arrivals(flow.server)
    assert all(arrival.payload == payloads[number_of(arrival)] for arrival in received)
    assert_between("datagrams of six fragments that survive", len(received), 480, 580, expected=1000 * 0.9**6)
    pipe = alice.link()["pipes"]["out"]
    assert pipe["packets"] == 6000
    assert pipe["lateness_us"]["p50"] > 0
    # No fragment is left waiting in the kernel, where it would take the room of other users'.
    assert re.search(
        r"FRAG6?: inuse 0 .*FRAG6: inuse 0 ", node.run("cat /proc/net/sockstat /proc/net/sockstat6"), re.DOTALL
    )


def test_quics_probes_find_ethernets_mtu_on_loopback(alice, node):
    alice.netconfig(f"client 7000 {LINK}")
    flow = udp_flow(alice, node.root, "127.0.0.1", 7000)
    flow.client.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, NEVER_FRAGMENT)
    flow.client.send(bytes(1473))
    with pytest.raises(OSError, match=os.strerror(errno.EMSGSIZE)):
        flow.client.recv(10)
    flow.client.send(bytes(1472))
    assert [len(arrival.payload) for arrival in arrivals(flow.server)] == [1472]
