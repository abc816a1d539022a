"""Address translation keeps working. Selectors see ports as they are on the wire."""

import pytest

from tests.support.checks import assert_between
from tests.support.lab import FAR_V4, FAR_V6, NODE_V4, NODE_V6, PEER_V4
from tests.support.shaping import (
    AT_CLIENT,
    AT_SERVER,
    IN_MS,
    LINK,
    OUT_MS,
    UNSHAPED,
    assert_delays,
    assert_untouched,
    packets,
)
from tests.support.traffic import (
    ROUNDS,
    Flow,
    arrivals,
    now,
    tcp_flow,
    tcp_listener,
    tcp_socket,
    udp_flow,
    udp_socket,
    wildcard_for,
)
from tests.support.verdicts import assert_all_emulated, assert_unemulated


def translate(node, hook, rule):
    node.run(["nft", f"table inet nat {{ chain translate {{ type nat hook {hook} priority -100; {rule}; }}; }}"])


REDIRECT = "meta l4proto { tcp, udp } th dport 80 redirect to :8080"
both_protocols = pytest.mark.parametrize("connect", [tcp_flow, udp_flow])
both_versions = pytest.mark.parametrize("address", [NODE_V4, NODE_V6])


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


def squat(user, address, port):
    """Binds the port, and drops all that comes for it."""
    user.host.sysctl("net.ipv4.ip_unprivileged_port_start", 0)
    user.netconfig(f"server {port} IN plr 1")
    tcp_listener(user, wildcard_for(address), port)
    udp_socket(user, wildcard_for(address), port)


@both_protocols
@both_versions
def test_a_port_that_root_redirects_is_not_a_users_to_block(node, alice, bob, peer, connect, address):
    translate(node, "prerouting", REDIRECT)
    squat(bob, address, 80)
    flow = connect(peer.root, alice, address, 8080, dialled=80)
    assert_delays(flow, UNSHAPED)
    assert arrivals(flow.server, silence_ms=50) == [], "nothing comes twice"
    assert_untouched(bob)


@pytest.mark.parametrize(("address", "far"), [(NODE_V4, f"ip to {FAR_V4}"), (NODE_V6, f"ip6 to {FAR_V6}")])
def test_nor_is_one_that_root_forwards_to_a_container(lab, node, bob, peer, address, far):
    container = lab.add_container()
    translate(node, "prerouting", f"meta l4proto {{ tcp, udp }} th dport 8000 dnat {far}")
    squat(bob, address, 8000)
    with tcp_listener(container.root, wildcard_for(address), 8000) as listener:
        calling = tcp_socket(peer.root, address)
        calling.connect((address, 8000))
        assert_delays(Flow(calling, container.root.accept(listener)), UNSHAPED)

    # These get no answer that would show where they went, and one is in fragments.
    server, sender = (
        udp_socket(container.root, wildcard_for(address), 8000),
        udp_socket(peer.root, wildcard_for(address)),
    )
    for size in (100, 100, 3000):
        sender.sendto(bytes(size), (address, 8000))
    assert sorted(len(arrival.payload) for arrival in arrivals(server)) == [100, 100, 3000]
    assert_untouched(bob)


@both_versions
def test_a_server_that_nat_leaves_alone_is_shaped_from_its_first_packet(node, alice, peer, address):
    translate(node, "prerouting", REDIRECT)
    alice.netconfig(f"server 7000 {LINK}")
    assert_delays(udp_flow(peer.root, alice, address, 7000), AT_SERVER)
    assert packets(alice) == {"in": ROUNDS, "out": ROUNDS}
    start = now()
    flow = tcp_flow(peer.root, alice, address, 7000)
    assert now() - start >= 2 * IN_MS + OUT_MS
    assert_delays(flow, AT_SERVER)
    assert_all_emulated(alice)


def test_a_client_whose_port_is_translated_is_shaped(node, alice, peer):
    translate(node, "postrouting", "tcp dport 7000 masquerade to :20000-20100")
    alice.netconfig(f"client 7000 {LINK}")
    flow = tcp_flow(alice, peer.root, PEER_V4, 7000)
    assert_between("the port on the wire", flow.server.getpeername()[1], 20000, 20100)
    assert_delays(flow, AT_CLIENT)
    assert_all_emulated(alice)
