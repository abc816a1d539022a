"""One user who fills a table of the classifier's takes nothing from another. Each flood is twice its table's size."""

import socket
import struct

from tests.support.checks import wait_until
from tests.support.frames import checksum, echo_request, udp_datagram
from tests.support.lab import NODE_V4, PEER_V4
from tests.support.shaping import AT_SERVER, LINK, assert_delays, packets
from tests.support.traffic import Flow, arrivals, receive, udp_flow, udp_socket
from tests.support.verdicts import assert_all_emulated, assert_unemulated

SILENT = "192.0.2.99"
WAITING = 20
MORE_FRAGMENTS = 0x2000


def add_silent_host(node):
    node.run(f"ip neighbour add {SILENT} lladdr 02:00:00:00:00:99 dev eth0")


def pinger(user):
    return user.open_socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)


def echo_reply(request):
    rest = request[4:]
    return struct.pack("!2H", 0, checksum(rest)) + rest


def test_pings(node, alice, bob, peer):
    add_silent_host(node)
    peer.sysctl("net.ipv4.icmp_echo_ignore_all", 1)
    answering = peer.root.open_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    for user in (alice, bob):
        user.netconfig("client any IN delay 1ms")
    hers, his = pinger(alice), pinger(bob)
    for number in range(WAITING):
        hers.sendto(echo_request(0, number), (PEER_V4, 0))
    requests = [answering.recv(100)[20:] for _ in range(WAITING)]
    for number in range(1 << 16):
        his.sendto(echo_request(0, number), (SILENT, 0))

    for request in requests:
        answering.sendto(echo_reply(request), (NODE_V4, 0))
        hers.recv(100)
    assert packets(alice) == {"in": WAITING}
    assert_all_emulated(alice)
    assert set(bob.link()["unemulated"]) == {"forgotten"}


def test_fragments(alice, bob, peer):
    sender = peer.root.open_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    addresses = socket.inet_aton(PEER_V4) + socket.inet_aton(NODE_V4)

    def send_half(port, identifier, *, is_first):
        whole = udp_datagram(9, port, bytes(8))
        place, half = (MORE_FRAGMENTS, whole[:8]) if is_first else (1, whole[8:])
        header = struct.pack("!2B3H2BH", 0x45, 0, 0, identifier, place, 64, socket.IPPROTO_UDP, 0)
        sender.sendto(header + addresses + half, (NODE_V4, 0))

    for user, port in ((alice, 7000), (bob, 7001)):
        user.netconfig("server any IN delay 1ms")
        udp_socket(user, NODE_V4, port)
    for identifier in range(1, WAITING + 1):
        send_half(7000, identifier, is_first=True)
    for identifier in range(1000, 1000 + (1 << 14)):
        send_half(7001, identifier, is_first=True)

    for identifier in range(1, WAITING + 1):
        send_half(7000, identifier, is_first=False)
    wait_until("both halves have entered her link", lambda: packets(alice) == {"in": 2 * WAITING})
    assert_all_emulated(alice)


def test_flows_that_nat_hides(node, alice, bob, peer):
    add_silent_host(node)
    redirect = "chain translate { type nat hook prerouting priority -100; udp dport 80 redirect to :8080; }"
    untracked = f"chain raw {{ type filter hook output priority -300; ip daddr {SILENT} notrack; }}"
    node.run(["nft", f"table inet nat {{ {redirect}; {untracked}; }}"])
    alice.netconfig(f"server 80 {LINK}")
    bob.netconfig("client any IN delay 1ms")
    flow = udp_flow(peer.root, alice, NODE_V4, 8080, dialled=80)
    flow.delays()
    taken = packets(alice)["in"]
    for his in (udp_socket(bob, NODE_V4), udp_socket(bob, NODE_V4)):
        for port in range(1, 1 << 16):
            his.sendto(b"", (SILENT, port))

    flow.client.send(b"after a silence")
    receive(flow.server)
    assert packets(alice)["in"] == taken + 1
    assert_unemulated(alice, nat=1)


def test_connections_with_both_ends_on_one_link(alice, bob):
    alice.netconfig(f"client any {LINK}")
    bob.netconfig("client any IN delay 1ms")
    flow = udp_flow(alice, alice, "127.0.0.1", 7000)
    flow.delays()
    server, his = udp_socket(bob, "0.0.0.0", 7001), udp_socket(bob, "127.0.0.1")
    for number in range(1 << 16):
        his.sendto(b"", (f"127.1.{number >> 8}.{number & 255}", 7001))
    assert arrivals(server, 1)

    # Had it been forgotten, the server would pass for the opener now that it speaks first.
    assert_delays(Flow(flow.server, flow.client), AT_SERVER)
    assert_all_emulated(alice)
