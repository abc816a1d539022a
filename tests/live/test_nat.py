"""Address translation keeps working. Selectors see ports as they are on the wire."""

import pytest

from tests.support.checks import assert_between
from tests.support.lab import NODE_V4, PEER_V4
from tests.support.shaping import AT_CLIENT, AT_SERVER, LINK, UNSHAPED, assert_delays, assert_untouched, packets
from tests.support.traffic import tcp_flow, tcp_listener, udp_flow, udp_socket
from tests.support.verdicts import assert_all_emulated, assert_unemulated


def translate(node, hook, rule):
    node.run(["nft", f"table inet nat {{ chain translate {{ type nat hook {hook} priority -100; {rule}; }}; }}"])


REDIRECT = "meta l4proto { tcp, udp } th dport 80 redirect to :8080"
both_protocols = pytest.mark.parametrize("connect", [tcp_flow, udp_flow])


@both_protocols
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_redirected_loopback_traffic_is_left_alone(node, alice, connect, address):
    translate(node, "output", REDIRECT)
    alice.netconfig(f"service 80,8080 {LINK}")
    assert_delays(connect(alice, alice, address, 8080, dialled=80), UNSHAPED)
    assert_untouched(alice)


@both_protocols
def test_a_server_behind_a_redirect_is_shaped_from_its_first_answer(node, alice, peer, connect):
    translate(node, "prerouting", REDIRECT)
    alice.netconfig(f"server 80 {LINK}")
    flow = connect(peer.root, alice, NODE_V4, 8080, dialled=80)
    flow.delays()
    assert_delays(flow, AT_SERVER)
    assert_unemulated(alice, nat=1)


@both_protocols
def test_holding_the_port_before_translation_takes_one_packet_at_most(node, alice, bob, peer, connect):
    translate(node, "prerouting", REDIRECT)
    node.sysctl("net.ipv4.ip_unprivileged_port_start", 0)
    bob.netconfig(f"server 80 {LINK}")
    tcp_listener(bob, "0.0.0.0", 80)
    udp_socket(bob, "0.0.0.0", 80)
    assert_delays(connect(peer.root, alice, NODE_V4, 8080, dialled=80), UNSHAPED)
    assert_between("another's packets taken", sum(packets(bob).values()), 0, 1)


def test_a_client_whose_port_is_translated_is_shaped(node, alice, peer):
    translate(node, "postrouting", "tcp dport 7000 masquerade to :20000-20100")
    alice.netconfig(f"client 7000 {LINK}")
    flow = tcp_flow(alice, peer.root, PEER_V4, 7000)
    assert_between("the port on the wire", flow.server.getpeername()[1], 20000, 20100)
    assert_delays(flow, AT_CLIENT)
    assert_all_emulated(alice)
