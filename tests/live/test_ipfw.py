"""The administrator's ruleset, through plain `ipfw`, on real traffic."""

import pytest

from tests.support.checks import assert_delay, assert_pace
from tests.support.lab import ALICE, NODE_V4, NODE_V6, PEER_V4, PEER_V6
from tests.support.rulesets import rule_counters
from tests.support.shaping import AT_CLIENT, IN_MS, LINK, OUT_MS, UNSHAPED, assert_delays, median_gap, packets
from tests.support.traffic import ROUNDS, Delays, arrivals, ping, send_burst, tcp_flow, udp_flow

PIPES = (f"pipe 1 config delay {IN_MS}ms", f"pipe 2 config delay {OUT_MS}ms")
ALL_UDP = ("add 100 pipe 1 udp from any to any in", "add 200 pipe 2 udp from any to any out")


@pytest.fixture
def engine_only(lab):
    lab.node.start_engine()
    return lab.node


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6])
def test_rules_shape_what_they_match_and_give_back_the_rest(engine_only, peer, address):
    node = engine_only
    node.ipfw(*PIPES, f"add pipe 1 udp from {address} 7000 to any in", f"add pipe 2 udp from any to {address} 7000 out")
    assert_delays(udp_flow(node.user(ALICE), peer.root, address, 7000), AT_CLIENT)
    assert_delays(udp_flow(node.root, peer.root, address, 7001), UNSHAPED)
    assert_delays(tcp_flow(node.root, peer.root, address, 7000), UNSHAPED, size=100_000)


def test_show_counts_and_zero_clears(engine_only, peer):
    node = engine_only
    node.ipfw(*PIPES, *ALL_UDP)
    udp_flow(node.root, peer.root, PEER_V4, 7000).delays(size=72)
    assert rule_counters(node, 100) == rule_counters(node, 200) == (ROUNDS, ROUNDS * 100)
    assert f"{OUT_MS} ms" in node.ipfw("pipe show")
    node.ipfw("zero")
    assert rule_counters(node, 100) == (0, 0)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("delete 100", Delays(there=OUT_MS, back=0)),
        ("-q flush", UNSHAPED),
        ("pipe 1 config delay 60ms", Delays(there=OUT_MS, back=60)),
        ("add 50 allow udp from any to any out", Delays(there=0, back=IN_MS)),
        ("-n delete 100", AT_CLIENT),
    ],
)
def test_a_change_reaches_a_running_flow(engine_only, peer, command, expected):
    node = engine_only
    node.ipfw(*PIPES, *ALL_UDP)
    flow = udp_flow(node.root, peer.root, PEER_V4, 7000)
    assert_delays(flow, AT_CLIENT)
    node.ipfw(command)
    assert_delays(flow, expected)


def test_the_papers_translation_works_as_written(engine_only, peer):
    node = engine_only
    node.name_hosts({"xyz": PEER_V4})
    node.ask_engine("run", ruleset="slivers", commands=[f"sliver 50 config uid {ALICE}"])  # as the backend would
    node.ipfw(
        "pipe 10000 config bw 6Mbit/s",
        "pipe 10001 config bw 256Kbit/s",
        "add 1050 pipe 10000 in src-ip xyz src-port 22,80 sliver 50",
        "add 1050 pipe 10001 out dst-ip xyz dst-port 22,80 sliver 50",
    )
    flow = udp_flow(node.user(ALICE), peer.root, PEER_V4, 80)
    send_burst(flow.server, 40)
    send_burst(flow.client, 10)
    assert_pace("down, kbit/s", 12000 / median_gap(arrivals(flow.client, 40)), 6000, 0.05)
    assert_pace("up, kbit/s", 12000 / median_gap(arrivals(flow.server, 10)), 256, 0.03)
    assert_delays(udp_flow(node.root, peer.root, PEER_V4, 22), UNSHAPED, size=1400)


def test_a_packet_crosses_both_rulesets_and_flush_spares_the_slivers(node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    node.ipfw("pipe 1 config delay 25ms", "add 100 pipe 1 udp from any to any")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    assert_delays(flow, Delays(there=OUT_MS + 25, back=IN_MS + 25))
    assert "7000" not in node.ipfw("list")
    assert "7000" in node.ipfw("--slivers list")
    node.ipfw("-q flush", "-q pipe flush")
    assert_delays(flow, AT_CLIENT)


def test_the_slivers_ruleset_is_nearer_the_socket(node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    node.ipfw("pipe 1 config plr 1", "add 100 pipe 1 udp from any to any")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    send_burst(flow.client, 5)
    send_burst(flow.server, 5)
    assert arrivals(flow.server, silence_ms=200) == arrivals(flow.client, silence_ms=0) == []
    assert packets(alice) == {"in": 0, "out": 5}


@pytest.mark.parametrize("address", [NODE_V4, NODE_V6])
def test_neighbours_are_found_through_total_loss(engine_only, peer, address):
    node = engine_only
    node.ipfw("pipe 1 config plr 1", "add 100 pipe 1 ip from any to any")
    assert "0 received" in peer.root.run(f"ping -n -c 1 -W 0.3 {address}", check=False).stdout
    assert "lladdr" in peer.run(f"ip neighbour show {address}")
    node.ipfw("delete 100")
    assert_delay("round trip", ping(peer.root, address), 0)


def test_a_user_cannot_reach_the_engine(node, alice):
    result = alice.run("ipfw add 100 allow ip from any to any", check=False)
    assert result.returncode != 0
    assert "root" in result.stderr
    assert "00100" not in node.ipfw("list")
