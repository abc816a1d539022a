"""The administrator's qdiscs, filters and firewall work as before, and the node is left as it was found."""

import json
import re
import socket
import time

import pytest

from tests.support.attachments import both_attachments
from tests.support.checks import assert_delay
from tests.support.frames import ipv4_datagram, tagged_frame
from tests.support.lab import ALICE, NODE_V4, PEER_V4, PEER_V6, join
from tests.support.node import stop
from tests.support.observers import Counters
from tests.support.shaping import AT_CLIENT, IN_MS, LINK, UNSHAPED, assert_delays, assert_untouched
from tests.support.traffic import ROUNDS, arrivals, now, receive, tcp_flow, udp_flow, udp_socket

pytestmark = both_attachments

# Fields of a packet that classic BPF can load. Not every kernel has a tc filter made for them.
MARK, VLAN_TAG = 0xFFFFF014, 0xFFFFF02C


def bpf_match(field, value):
    return f"bpf bytecode '4,32 0 0 {field},21 0 1 {value},6 0 0 4294967295,6 0 0 0'"


def serve(lab, attach):
    """Starts the service on a node that the administrator has set up already. Gives a user who has LINK."""
    lab.node.start_engine(attach)
    lab.node.start_backend()
    alice = lab.node.user(ALICE)
    alice.netconfig(f"service 7000 {LINK}")
    return alice


def count_with_tc(lab, side, match):
    """Adds a filter to eth0, and gives a function that reads its count. Mirroring is the one action that counts."""
    node = lab.node
    if "mirror0" not in node.run("ip link"):
        join(node, lab.add_host(), "mirror0")
        # As a bridge's port it is none of the engine's business.
        node.run("ip link add br0 type bridge", "ip link set mirror0 master br0 up", "tc qdisc add dev eth0 clsact")
    node.run(f"tc filter add dev eth0 {side} pref 10 {match} action mirred egress mirror dev mirror0")
    return lambda: int(re.search(r"Sent \d+ bytes (\d+) pkt", node.run(f"tc -s filter show dev eth0 {side}"))[1])


def test_htb_classifies_by_mark_and_priority(lab, attach):
    lab.node.run(
        "tc qdisc add dev eth0 root handle 1: htb",
        "tc class add dev eth0 parent 1: classid 1:10 htb rate 100mbit quantum 1500",
        "tc class add dev eth0 parent 1: classid 1:20 htb rate 100mbit quantum 1500",
        f"tc filter add dev eth0 parent 1: {bpf_match(MARK, 7)} flowid 1:10",
    )
    flow = udp_flow(serve(lab, attach), lab.peer.root, PEER_V4, 7000)
    for mark, priority, class_id in [(7, 0, "1:10"), (0, 0x10020, "1:20")]:
        flow.client.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, mark)
        flow.client.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, priority)
        assert_delays(flow, AT_CLIENT)
        assert f" {ROUNDS} pkt" in lab.node.run(f"tc -s class show dev eth0 classid {class_id}")


def test_hooks_and_filters_see_each_packet_once(lab, attach):
    counters = Counters(lab.node)
    hooks = {"arriving": "ingress device eth0", "leaving": "egress device eth0", "local": "input", "sent": "output"}
    for name, hook in hooks.items():
        counters.add(name, hook, "meta l4proto udp")
    filters = [count_with_tc(lab, side, "protocol ip u32 match ip protocol 17 0xff") for side in ("ingress", "egress")]
    assert_delays(udp_flow(serve(lab, attach), lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert counters.read() == dict.fromkeys(hooks, ROUNDS)
    assert [count() for count in filters] == [ROUNDS, ROUNDS]


def test_a_priority_tag_is_kept_and_another_vlan_is_not_taken(lab, attach):
    priority_5, vlan_9 = 5 << 13, 9
    still_tagged = count_with_tc(lab, "ingress", bpf_match(VLAN_TAG, priority_5))
    alice = serve(lab, attach)
    server = udp_socket(alice, NODE_V4, 7000)
    mac = json.loads(lab.node.run("ip -json link show eth0"))[0]["address"]
    wire = lab.peer.root.open_socket(socket.AF_PACKET, socket.SOCK_RAW)

    def send(tag):
        wire.sendto(tagged_frame(mac, tag, ipv4_datagram((PEER_V4, 7001), (NODE_V4, 7000), b"tagged")), ("eth0", 0))

    send(vlan_9)
    assert arrivals(server, silence_ms=100) == []
    assert_untouched(alice)

    delays = []
    for _ in range(ROUNDS):
        start = now()
        send(priority_5)
        delays.append(receive(server).at - start)
    assert_delay("inbound", min(delays), IN_MS)
    assert still_tagged() == ROUNDS


def test_a_stateful_firewall_accepts_and_refuses_as_before(lab, attach):
    chain = "type filter hook input priority 0; policy drop; ct state established accept; meta l4proto icmpv6 accept;"
    lab.node.run(["nft", f"table inet firewall {{ chain inbound {{ {chain} }}; }}"])
    alice = serve(lab, attach)
    for address in (PEER_V4, PEER_V6):
        assert_delays(tcp_flow(alice, lab.peer.root, address, 7000), AT_CLIENT)
    unasked = udp_flow(lab.peer.root, alice, NODE_V4, 7000)
    unasked.client.send(b"let me in")
    assert arrivals(unasked.server, silence_ms=200) == []


ADMINISTRATORS_RULES = f"""
table inet site {{
    counter invalid {{ }}
    chain inbound {{
        type filter hook input priority 0; policy drop
        meta l4proto icmpv6 accept
        ct state established accept
        ct state invalid counter name invalid
    }}
    chain outbound {{
        type route hook output priority mangle
        meta skuid {ALICE} meta l4proto udp meta mark set 7
    }}
}}
"""


def test_marked_classes_and_a_firewall_work_before_during_and_after(lab, attach):
    node, peer, alice = lab.node, lab.peer.root, lab.node.user(ALICE)
    node.run(
        ["nft", ADMINISTRATORS_RULES],
        "tc qdisc add dev eth0 root handle 1: htb",
        "tc class add dev eth0 parent 1: classid 1:10 htb rate 100mbit quantum 1500",
        f"tc filter add dev eth0 parent 1: {bpf_match(MARK, 7)} flowid 1:10",
    )
    marked, unasked = udp_flow(alice, peer, PEER_V4, 7000), udp_flow(peer, alice, NODE_V4, 7000)
    connection = tcp_flow(alice, peer, PEER_V6, 7000)

    def in_class():
        return int(re.search(r"(\d+) pkt", node.run("tc -s class show dev eth0 classid 1:10"))[1])

    def assert_works(delays):
        before = in_class()
        unasked.client.send(b"let me in")
        assert_delays(marked, delays)
        assert_delays(connection, delays, size=5000)
        assert (in_class() - before, arrivals(unasked.server, silence_ms=0)) == (ROUNDS, [])
        assert Counters(node).read() == {"invalid": 0}

    assert_works(UNSHAPED)
    engine = node.start_engine(attach)
    node.start_backend()
    alice.netconfig(f"service 7000 {LINK}")
    assert_works(AT_CLIENT)

    node.stop_backend()
    time.sleep(0.2)  # TCP's last acknowledgement, which a killed engine would lose.
    engine.kill()
    engine.wait()
    # Under clsact, the first packet to find no engine starts the half second after which traffic flows.
    unasked.client.send(b"let me in")
    time.sleep(0.6)
    assert_works(UNSHAPED)

    engine = node.start_engine(attach)
    node.start_backend()
    assert_works(AT_CLIENT)
    node.stop_backend()
    stop(engine)
    assert_works(UNSHAPED)


def settings(node):
    """The network's sysctls, but for those of the engine's own device."""
    listed = node.root.run("sysctl net.ipv4 net.ipv6 net.core", check=False).stdout.splitlines()
    assert len(listed) > 100
    return [line for line in listed if "dummynet0" not in line]


def configuration(node):
    commands = ["ip -brief link", "ip rule", "ip -4 route show table all", "tc qdisc", "nft list ruleset"]
    commands += [f"tc filter show dev {device} {side}" for device in ("eth0", "lo") for side in ("ingress", "egress")]
    return node.run(*commands).splitlines()


@pytest.mark.parametrize("own_filter", [False, True], ids=["bare", "with a filter"])
def test_the_node_is_left_as_found(lab, attach, own_filter):
    node, alice = lab.node, lab.node.user(ALICE)
    if own_filter:
        node.run("tc qdisc add dev eth0 clsact", f"tc filter add dev eth0 egress {bpf_match(MARK, 7)} flowid 1:1")
    settings_before, configuration_before, processes_before = settings(node), configuration(node), node.processes()

    engine = node.start_engine(attach)
    node.start_backend()
    alice.netconfig(f"client 7000 {LINK}")
    flows = [udp_flow(alice, lab.peer.root, PEER_V4, 7000), udp_flow(alice, alice, "127.0.0.1", 7000)]
    for flow in flows:
        assert_delays(flow, AT_CLIENT)
    assert set(settings(node)) - set(settings_before) == {"net.ipv4.tcp_no_metrics_save = 1"}

    node.stop_backend()
    stop(engine)
    for flow in flows:
        assert_delays(flow, UNSHAPED)
    assert settings(node) == settings_before
    assert configuration(node) == configuration_before
    assert node.processes() == processes_before
