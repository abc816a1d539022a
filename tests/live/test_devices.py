"""Links work on every kind of device, and each packet crosses them once."""

import pytest

from tests.support.attachments import ATTACHMENTS
from tests.support.checks import wait_until
from tests.support.frames import ipv4_datagram
from tests.support.lab import (
    ALICE,
    FAR_V4,
    FAR_V6,
    NEAR_V4,
    NODE_V4,
    NODE_V6,
    PEER_V4,
    PEER_V6,
    address_second_network,
    bring_up,
    wait_for_carrier,
)
from tests.support.shaping import AT_CLIENT, LINK, assert_delays, packets
from tests.support.traffic import ROUNDS, arrivals, number_of, numbered, tcp_flow, udp_flow
from tests.support.tunnel import Tunnel


@pytest.fixture(params=ATTACHMENTS)
def node(request, lab):
    """Every test here runs with both ways of attaching."""
    lab.node.start_engine(request.param)
    lab.node.start_backend()
    assert lab.node.ask_engine("status")["attach"] == request.param
    return lab.node


def assert_crossed_once(user, server, addresses):
    """The user has set LINK, and sent nothing through it yet."""
    for address in addresses:
        assert_delays(udp_flow(user, server.root, address, 7000), AT_CLIENT)
    assert packets(user) == dict.fromkeys(("in", "out"), ROUNDS * len(addresses))
    assert_delays(tcp_flow(user, server.root, addresses[0], 7000), AT_CLIENT, size=10_000)


def put_behind_bridge(node):
    node.run("ip address flush dev eth0", "ip link add br0 type bridge", "ip link set eth0 master br0")
    bring_up(node, "br0", NODE_V4, NODE_V6)
    wait_for_carrier("br0", node)


def test_an_interface_that_appears_later(lab, node, alice):
    alice.netconfig(f"client 7000 {LINK}")
    far = lab.add_far_host()
    node.wait_until_attached("eth1")
    assert_crossed_once(alice, far, [FAR_V4, FAR_V6])


def test_a_bridge_that_was_there_first(lab):
    put_behind_bridge(lab.node)
    lab.node.start_backend()
    alice = lab.node.user(ALICE)
    alice.netconfig(f"client 7000 {LINK}")
    assert_crossed_once(alice, lab.peer, [PEER_V4, PEER_V6])


def test_an_interface_that_joins_a_bridge_and_leaves_it(node, alice, peer):
    alice.netconfig(f"client 7000-7001 {LINK}")
    put_behind_bridge(node)
    node.wait_until_attached("br0")
    wait_until("the engine lets go of the port", lambda: "eth0" not in node.ask_engine("status")["interfaces"])
    assert_crossed_once(alice, peer, [PEER_V4, PEER_V6])

    node.run("ip link delete br0")
    bring_up(node, "eth0", NODE_V4)
    peer.run("ip neighbour flush all")
    node.wait_until_attached("eth0")
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7001), AT_CLIENT)


@pytest.mark.parametrize(
    "kind",
    ["type vxlan id 5 dstport 4789 remote {other}", "link eth0 type macvlan mode bridge"],
    ids=["vxlan", "macvlan"],
)
def test_a_device_stacked_on_another(node, alice, peer, kind):
    alice.netconfig(f"service any {LINK}")  # which a tunnel's outer packets would match too
    for host, other in [(node, PEER_V4), (peer, NODE_V4)]:
        host.sysctl("net.ipv4.conf.all.arp_ignore", 1)  # Or the lower device answers for the upper.
        host.run(f"ip link add upper0 {kind.format(other=other)}")
    address_second_network(node, peer, "upper0")
    node.wait_until_attached("upper0")
    assert_crossed_once(alice, peer, [FAR_V4, FAR_V6])


@pytest.fixture
def tunnel(node, peer):
    with Tunnel(node, peer) as opened:
        address_second_network(node, peer, "tun0")
        node.wait_until_attached("tun0")
        yield opened


@pytest.mark.usefixtures("tunnel")
def test_a_device_without_an_ethernet_header(alice, peer):
    alice.netconfig(f"client 7000-7001 {LINK}")
    assert_crossed_once(alice, peer, [FAR_V4, FAR_V6])
    assert_delays(udp_flow(alice, peer.root, FAR_V4, 7001), AT_CLIENT, size=1)


def test_truncated_packets_do_no_harm(tunnel, node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    node.ipfw("pipe 1 config", "add 100 pipe 1 ip from any to any")  # so that the engine gets them all
    engine = node.engine_pid()
    flow = udp_flow(alice, peer.root, FAR_V4, 7000)
    whole_v4 = ipv4_datagram((FAR_V4, 7000), (NEAR_V4, flow.client.getsockname()[1]), b"payload")
    for whole in (whole_v4, b"\x4f" + whole_v4[1:], b"\x60" + bytes(47)):
        for length in range(1, len(whole)):
            tunnel.deliver_near(whole[:length])
    assert_delays(flow, AT_CLIENT)
    assert node.engine_pid() == engine


@pytest.mark.parametrize("mishap", ["set eth1 down", "delete eth1"])
def test_losing_one_interface_costs_the_others_nothing(lab, node, alice, peer, mishap):
    far = lab.add_far_host()
    node.wait_until_attached("eth1")
    kept, lost = udp_flow(alice, peer.root, PEER_V4, 7000), udp_flow(alice, far.root, FAR_V4, 7000)
    for flow in (kept, lost):
        flow.delays()  # Resolves the neighbours.
    alice.netconfig("client 7000 OUT bw 1kbit/s queue 200")
    for payload in numbered(100, 1000):
        lost.client.send(payload)
        kept.client.send(payload)
    node.run(f"ip link {mishap}")
    alice.netconfig("client 7000 OUT delay 10ms queue 200")  # Lets them all go in one batch.
    assert [number_of(arrival) for arrival in arrivals(kept.server, 100)] == list(range(100))
