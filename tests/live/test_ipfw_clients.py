"""What programs written for dummynet send, word for word, and what they read back."""

import pytest

from tests.support.checks import assert_between, assert_timing
from tests.support.lab import NODE_V4, PEER_V4, bring_up, join, wait_for_carrier
from tests.support.rulesets import DEFAULT_RULE, assert_held, flow_lines, rule_counters, wait_for_matches
from tests.support.traffic import ROUNDS, Delays, arrivals, now, send_burst, tcp_flow, transfer, udp_flow

BRIDGED_V4 = "192.0.2.3"


@pytest.fixture
def node(lab):
    """With no backend."""
    lab.node.start_engine()
    return lab.node


def assert_limited(sender, receiver, kbits, count=10):
    """Full packets all arrive, and no sooner than the rate allows."""
    __tracebackhide__ = True
    start = now()
    send_burst(sender, count)
    least = count * 12_000 / kbits
    assert_timing(f"{count} packets, ms", arrivals(receiver, count)[-1].at - start, least - 0.5, least + 2000)


def assert_loses_a_quarter(sender, receiver):
    """Of 90 packets, which a queue of 100 holds. Chance alone fails it less than once in 100,000 runs."""
    __tracebackhide__ = True
    send_burst(sender, 90, size=20)
    first = arrivals(receiver, 45)
    assert_between("packets that arrived", len(first + arrivals(receiver, silence_ms=150)), 45, 84, 67.5)


def test_webpagetest(node, peer):
    node.ipfw(
        "-q flush",
        "-q pipe flush",
        "pipe 1 config delay 0ms noerror",
        "pipe 2 config delay 0ms noerror",
        "queue 1 config pipe 1 queue 100 noerror mask dst-port 0xffff",
        "queue 2 config pipe 2 queue 100 noerror mask src-port 0xffff",
        "add queue 1 ip from any to any in",
        "add queue 2 ip from any to any out",
        "add 60000 allow ip from any to any",
    )
    stream = tcp_flow(node.root, peer.root, PEER_V4, 80)
    transfer(stream.server, stream.client, bytes(200_000))

    def shape(loss):
        node.ipfw(
            "pipe 1 config bw 1600Kbit/s delay 15ms",
            "pipe 2 config bw 768Kbit/s delay 14ms",
            f"queue 1 config pipe 1 queue 100 {loss} mask dst-port 0xffff",
            f"queue 2 config pipe 2 queue 100 {loss} mask src-port 0xffff",
        )

    shape("")
    flow = udp_flow(node.root, peer.root, PEER_V4, 7000)
    assert_held(flow, Delays(there=14, back=15))
    assert_limited(flow.server, flow.client, 1600)
    assert_limited(flow.client, flow.server, 768)
    assert transfer(stream.server, stream.client, bytes(40_000)) > 200
    assert node.ipfw("pipe show 1").startswith("00001:   1.600 Mbit/s   15 ms burst 0 \n")
    ports = {row[2] for row in flow_lines(node.ipfw("queue show 1"))}
    assert {f"0.0.0.0/{end.client.getsockname()[1]}" for end in (flow, stream)} <= ports
    shape("plr 0.2500")
    assert_loses_a_quarter(flow.server, flow.client)


def test_comcast(node, peer):
    flow = udp_flow(node.root, peer.root, PEER_V4, 7000)
    flow.delays()
    assert node.ipfw("add 1 pipe 1 ip from any to any via eth0") == "00001 pipe 1 ip from any to any via eth0\n"
    assert node.ipfw("pipe 1 config delay 20ms bw 1000Kbit/s") == ""
    assert_held(flow, Delays(there=20, back=20))
    assert_limited(flow.client, flow.server, 1000)
    assert "pipe 1" in node.ipfw("list")
    node.ipfw("pipe 1 config plr 0.2500")
    assert_loses_a_quarter(flow.client, flow.server)
    assert node.ipfw("delete 1", "list") == DEFAULT_RULE
    send_burst(flow.client, 90, size=20)
    assert len(arrivals(flow.server, 90)) == 90


@pytest.mark.parametrize("way", ["out", "in"])
def test_web_page_replay(node, peer, way):
    """It serves a browser on the same machine through loopback, or as `in` one on another."""
    host, browser = ("127.0.0.1", node) if way == "out" else (NODE_V4, peer)
    assert node.ipfw("list").startswith("65535 ")
    node.ipfw(
        "pipe 10 config bw 128KByte/s delay 15",
        "queue 10 config pipe 10 plr 0 queue 100 mask src-port 0xffff",
        f"add 5000 queue 10 ip from any to {host} {way} dst-port 80,443",
        "pipe 11 config bw 4Mbit/s delay 25",
        "queue 11 config pipe 11 plr 0 queue 100 mask dst-port 0xffff",
        f"add 5100 queue 11 ip from {host} to any out src-port 80,443",
    )
    udp_flow(browser.root, node.root, host, 8080).delays()
    flow = udp_flow(browser.root, node.root, host, 443)
    assert_held(flow, Delays(there=15, back=25))
    assert rule_counters(node, 5000)[0] == rule_counters(node, 5100)[0] == ROUNDS
    assert_limited(flow.client, flow.server, 1024)
    assert_limited(flow.server, flow.client, 4000, count=30)
    node.ipfw("pipe 11 config bw 0 delay 25")
    stream = tcp_flow(browser.root, node.root, host, 80)
    assert transfer(stream.server, stream.client, bytes(50_000)) > 24.5
    assert [int(line.split()[0]) for line in node.ipfw("list").splitlines()] == [5000, 5100, 65535]
    assert node.ipfw("delete 5100 5000", "list") == DEFAULT_RULE


def bridged_host(lab):
    """A host on the peer's network, which it reaches through a bridge of the node's eth0 and eth1."""
    far = lab.add_host()
    join(lab.node, far, "eth1")
    bring_up(far, "eth1", BRIDGED_V4)
    lab.node.run("ip address flush dev eth0", "ip link add br0 up type bridge")
    lab.node.run(*(f"ip link set {port} master br0 up" for port in ("eth0", "eth1")))
    wait_for_carrier("eth1", lab.node, far)
    wait_for_carrier("br0", lab.node)
    return far


@pytest.mark.parametrize(
    ("role", "there", "back"),
    [
        ("bridge", "out recv eth1", "out recv eth0"),
        ("bridge", "in recv eth1", "in recv eth0"),
        ("router", "out recv eth1", "out recv eth0"),
        ("end node", "out xmit eth0", "in recv eth0"),
    ],
)
def test_emulab(lab, node, peer, role, there, back):
    sender = {
        "bridge": lambda: bridged_host(lab),
        "router": lambda: lab.add_container("eth1"),
        "end node": lambda: node,
    }
    client = sender[role]().root
    flow = udp_flow(client, peer.root, PEER_V4, 7000)
    node.ipfw(
        "-f pipe flush",
        "-f flush",
        "add 65534 allow all from any to any",
        f"add 110 pipe 110 ip from any to any {there}",
        f"add 120 pipe 120 ip from any to any {back}",
        "pipe 110 config delay 10ms bw 1500Kbit/s plr 0 queue 50",
        "pipe 120 config delay 20ms bw 3000Kbit/s plr 0.000 queue 75000bytes gred 0.002/30000/60000/0.1",
    )
    assert_held(flow, Delays(there=10, back=20))
    assert_limited(flow.client, flow.server, 1500)
    assert_limited(flow.server, flow.client, 3000)
    # IPv6 sends a few packets of its own, but one that crossed twice would count twice.
    for number in (110, 120):
        assert_between(f"kilobytes of rule {number}", rule_counters(node, number)[1] / 1000, 15.5, 20)
    stream = tcp_flow(client, peer.root, PEER_V4, 80)
    assert transfer(stream.server, stream.client, bytes(30_000)) > 100
    node.ipfw("pipe 110 config delay 0ms bw 0Kbit/s plr 0.25 queue 50 red 0.002/5/15/0.1")
    assert_loses_a_quarter(flow.client, flow.server)
    node.ipfw("pipe delete 110", "delete 110", "pipe delete 120", "delete 120")
    assert node.ipfw("list", "pipe show") == f"65534 allow ip from any to any\n{DEFAULT_RULE}"
    assert_held(flow, Delays(there=0, back=0))


def test_dnctl_as_throttle_uses_it(node, peer):
    node.ipfw("add 100 pipe 1 udp from any to any", "pipe 9 config")
    assert node.run("dnctl -q flush", "dnctl -q pipe flush", "dnctl show") == ""
    node.run("dnctl pipe 1 config delay 0ms noerror", "dnctl pipe 1 config bw 1000Kbit/s delay 12.5ms")
    flow = udp_flow(node.root, peer.root, PEER_V4, 7000)
    assert_held(flow, Delays(there=12.5, back=12.5))
    wait_for_matches(node, 100, 2 * ROUNDS)
    assert_limited(flow.client, flow.server, 1000)
    assert node.run("dnctl show").startswith("00001:   1.000 Mbit/s 12.5 ms burst 0 \n")
    node.run("dnctl pipe 1 config bw 100000Kbit/s delay 1ms plr 0.25 noerror")
    assert "sl.plr 0.250000 " in node.run("dnctl list")
    refused = node.root.run("dnctl add allow ip from any to any", check=False)
    assert (refused.returncode, refused.stderr[:7]) == (64, "dnctl: ")
