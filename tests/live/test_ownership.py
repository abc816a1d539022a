"""A link takes its owner's traffic, inbound and outbound."""

import socket
import struct

import pytest

from tests.support.checks import assert_between, assert_delay, wait_until
from tests.support.hosts import read_line
from tests.support.lab import NODE_V4, NODE_V6, PEER_V4, PEER_V6
from tests.support.observers import Counters
from tests.support.shaping import AT_CLIENT, AT_SERVER, IN_MS, LINK, OUT_MS, UNSHAPED, assert_delays, packets
from tests.support.traffic import (
    ROUNDS,
    Flow,
    least_delay,
    ping,
    tcp_flow,
    tcp_listener,
    tcp_socket,
    udp_flow,
    udp_socket,
    wildcard_for,
)

both_families = pytest.mark.parametrize(
    ("here", "there"), [(NODE_V4, PEER_V4), (NODE_V6, PEER_V6)], ids=["IPv4", "IPv6"]
)


@both_families
@pytest.mark.parametrize("connect", [tcp_flow, udp_flow])
@pytest.mark.parametrize(
    ("kind", "as_client", "as_server"),
    [("client", AT_CLIENT, UNSHAPED), ("server", UNSHAPED, AT_SERVER), ("service", AT_CLIENT, AT_SERVER)],
    ids=["client", "server", "service"],
)
def test_each_type_of_link_takes_its_side(alice, peer, here, there, connect, kind, as_client, as_server):
    alice.netconfig(f"{kind} 7000 {LINK}")
    assert_delays(connect(alice, peer.root, there, 7000), as_client)
    assert_delays(connect(peer.root, alice, here, 7000), as_server)


def test_a_selector_takes_exactly_what_it_names(alice, peer):
    peer.run("ip address add 192.0.2.130/24 dev eth0", "ip address add 2001:db8::1:2/64 dev eth0 nodad")
    alice.netconfig(f"client udp/7000-7002,7010@192.0.2.0/25,2001:db8::/112 {LINK}")
    for connect, address, port, expected in [
        (udp_flow, PEER_V4, 7000, AT_CLIENT),
        (udp_flow, PEER_V6, 7002, AT_CLIENT),
        (udp_flow, PEER_V4, 7010, AT_CLIENT),
        (udp_flow, PEER_V4, 6999, UNSHAPED),
        (udp_flow, PEER_V4, 7003, UNSHAPED),
        (udp_flow, "192.0.2.130", 7000, UNSHAPED),
        (udp_flow, "2001:db8::1:2", 7000, UNSHAPED),
        (tcp_flow, PEER_V4, 7000, UNSHAPED),
    ]:
        print(connect.__name__, address, port)
        assert_delays(connect(alice, peer.root, address, port), expected)
    assert packets(alice) == {"in": 3 * ROUNDS, "out": 3 * ROUNDS}


def test_of_overlapping_links_only_the_narrowest_is_crossed(alice, peer):
    alice.netconfig("client any SHARED delay 100ms")
    alice.netconfig(f"client 7000@{PEER_V4} {LINK}")
    alice.netconfig("client 7000 SHARED delay 70ms")
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), AT_CLIENT)


@pytest.mark.parametrize(
    ("bound", "here", "there", "there_as_seen"),
    [
        ("0.0.0.0", NODE_V4, PEER_V4, PEER_V4),
        ("::", NODE_V6, PEER_V6, PEER_V6),
        ("::", NODE_V4, PEER_V4, f"::ffff:{PEER_V4}"),
    ],
    ids=["IPv4", "IPv6", "dual-stack"],
)
def test_unconnected_udp(alice, peer, bound, here, there, there_as_seen):
    alice.netconfig(f"server 7000@{there} {LINK}")
    server, client = udp_socket(alice, bound, 7000), udp_socket(peer.root, wildcard_for(there), 7001)
    assert_delay("inbound", least_delay(client, (here, 7000), server), IN_MS)
    assert_delay("outbound", least_delay(server, (there_as_seen, 7001), client), OUT_MS)


def test_dual_stack_tcp(alice, peer):
    alice.netconfig(f"service 7000@{PEER_V4} {LINK}")
    for client, server, bound, address, expected in [
        (peer.root, alice, "::", NODE_V4, AT_SERVER),
        (alice, peer.root, PEER_V4, f"::ffff:{PEER_V4}", AT_CLIENT),
    ]:
        listener, calling = tcp_listener(server, bound, 7000), tcp_socket(client, address)
        calling.connect((address, 7000))
        assert_delays(Flow(calling, server.accept(listener)), expected)


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
def test_fragments_follow_their_datagram(alice, peer, address):
    alice.netconfig(f"client 7000 {LINK}")
    assert_delays(udp_flow(alice, peer.root, address, 7000), AT_CLIENT, size=5000)
    assert packets(alice) == {"in": 4 * ROUNDS, "out": 4 * ROUNDS}


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
@pytest.mark.parametrize(("size", "fragments"), [(56, 1), (4000, 3)])
def test_any_includes_ping(alice, address, size, fragments):
    alice.netconfig(f"client any {LINK}")
    assert_delay("round trip", ping(alice, address, f"-s {size}"), IN_MS + OUT_MS)
    for side, taken in packets(alice).items():
        assert taken >= 3 * fragments, f"{side} took {taken} packets of three pings, each in {fragments}"


def close_here_first(ours, theirs):
    ours.close()
    assert theirs.recv(1) == b""
    theirs.close()


def close_there_first(ours, theirs):
    close_here_first(theirs, ours)


def abort_here(ours, theirs):
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    ours.close()
    with pytest.raises(ConnectionResetError):
        theirs.recv(1)


def abort_there(ours, theirs):
    abort_here(theirs, ours)


def write_to_the_closed(ours, theirs):
    """The node's kernel answers with a reset, for a socket that no longer has a user."""
    ours.close()
    assert theirs.recv(1) == b""
    theirs.send(b"too late")


@pytest.mark.parametrize(
    ("role", "here", "there", "syncookies"),
    [
        ("client", NODE_V4, PEER_V4, False),
        ("server", NODE_V6, PEER_V6, False),
        ("server", NODE_V4, PEER_V4, True),
    ],
    ids=["client", "server", "server with syncookies"],
)
def test_tcp_is_taken_from_syn_to_last_segment(alice, node, peer, role, here, there, syncookies):
    node.sysctl("net.ipv4.tcp_syncookies", 2 if syncookies else 0)
    on_the_wire = Counters(peer)
    on_the_wire.add("to_node", "output", "meta l4proto tcp")
    on_the_wire.add("from_node", "input", "meta l4proto tcp")
    alice.netconfig(f"{role} 7000-7009 IN delay 10ms OUT delay 10ms")

    endings = [close_here_first, close_there_first, abort_here, abort_there, write_to_the_closed]
    for port, end in enumerate(endings, 7000):
        flow = tcp_flow(alice, peer.root, there, port) if role == "client" else tcp_flow(peer.root, alice, here, port)
        end(*((flow.client, flow.server) if role == "client" else (flow.server, flow.client)))
        wait_until("both ends have closed", lambda: not any(host.run("ss -Htn") for host in (node, peer)))
        seen, taken = settled(lambda: (on_the_wire.read(), packets(alice)))
        assert taken == {"in": seen["to_node"], "out": seen["from_node"]}, f"after {end.__name__}"
    assert_between("segments of five connections", sum(taken.values()), 25, 60)


def settled(read):
    """What `read` gives twice in a row, so that no packet is on its way between the two places it looks at."""
    readings = [read()]
    while (reading := read()) != readings[-1]:
        readings.append(reading)
        assert len(readings) < 20, f"never settled: {readings}"
    return reading


def test_a_socket_that_root_accepted_stays_roots(alice, node, peer):
    alice.netconfig(f"server 7000 {LINK}")
    like_sshd = f"""
import os, socket
listener = socket.create_server(("", 7000))
print("listening", flush=True)
connection, _ = listener.accept()
os.setuid({alice.uid})
while data := connection.recv(100):
    connection.sendall(data)
"""
    assert read_line(node.root.start(["python", "-c", like_sshd])) == "listening"
    client = tcp_socket(peer.root, NODE_V4)
    client.connect((NODE_V4, 7000))
    assert_delays(Flow(client, client), UNSHAPED)
    assert packets(alice) == {"in": 0, "out": 0}
