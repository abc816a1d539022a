"""What must work on every kernel, by each way of attaching that it has. One node serves all of these tests."""

import json
import os
import re
import signal

import pytest

from tests.support.attachments import ATTACHMENTS
from tests.support.box import RIGHT_V4, RIGHT_V6, add_wired_hosts
from tests.support.checks import assert_delay, wait_until
from tests.support.hosts import read_line
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, BOB, CAROL, NODE_V4, NODE_V6, PEER_V4, PEER_V6, Lab
from tests.support.shaping import AT_CLIENT, AT_SERVER, IN_MS, LINK, OUT_MS, UNSHAPED, assert_delays, assert_untouched
from tests.support.topology import Topology
from tests.support.traffic import (
    Delays,
    arrivals,
    numbered,
    ping,
    send_bundled,
    send_burst,
    tcp_flow,
    tcp_listener,
    transfer,
    udp_flow,
    udp_socket,
)

ROUND_TRIP_MS = IN_MS + OUT_MS
PORTS = iter(range(7000, 8000))


def start_engine(node, attach):
    """With no more capabilities than its unit leaves it."""
    unit = (CHECKOUT / "deploy/systemd/dummynetd.service").read_text()
    kept = "".join(f",+{name.lower()}" for name in re.findall(r"\bCAP_(\w+)", unit))
    # setpriv knows the newest ones only by number.
    kept = kept.replace("+perfmon", "+cap_38").replace("+bpf", "+cap_39")
    return node.start_engine(attach, wrapper=f"setpriv --bounding-set=-all{kept}")


@pytest.fixture(scope="module", params=ATTACHMENTS)
def attach(request):
    return request.param


@pytest.fixture(scope="module")
def lab(programs, attach):
    with Lab(programs) as made:
        start_engine(made.node, attach)
        made.node.start_backend("--separate-engine")
        assert made.node.ask_engine("status")["attach"] == attach
        yield made


@pytest.fixture
def node(lab):
    return lab.node


@pytest.fixture
def alice(node):
    user = node.user(ALICE)
    yield user
    user.netconfig("delete all")


def test_a_link_shapes_its_owner_in_both_directions_and_nobody_else(alice, node, peer):
    bob, carol = node.user(BOB), node.user(CAROL)
    alice.netconfig(f"service any {LINK}")
    carol.netconfig("service any IN delay 90ms OUT delay 90ms")
    for own, far, loopback in ((NODE_V4, PEER_V4, "127.0.0.1"), (NODE_V6, PEER_V6, "::1")):
        for flow in (tcp_flow, udp_flow):
            assert_delays(flow(alice, peer.root, far, next(PORTS)), AT_CLIENT)
            assert_delays(flow(peer.root, alice, own, next(PORTS)), AT_SERVER)
            assert_delays(flow(alice, bob, loopback, next(PORTS)), AT_CLIENT)
            assert_delays(flow(bob, alice, loopback, next(PORTS)), AT_SERVER)
            assert_delays(flow(bob, peer.root, far, next(PORTS)), UNSHAPED)
            assert_delays(flow(bob, node.root, loopback, next(PORTS)), UNSHAPED)
        for address in (far, loopback):
            assert_delay(f"ping of {address}", ping(alice, address), ROUND_TRIP_MS)
            assert_delay(f"a bystander's ping of {address}", ping(bob, address), 0)
    assert_untouched(carol)
    carol.netconfig("delete all")


def test_bulk_data_and_fragments_arrive_intact(alice, node, peer):
    alice.netconfig(f"client any {LINK}")
    for server, address in ((peer.root, PEER_V4), (peer.root, PEER_V6), (node.root, "127.0.0.1")):
        flow = tcp_flow(alice, server, address, next(PORTS))
        transfer(flow.client, flow.server, os.urandom(300_000))
        transfer(flow.server, flow.client, os.urandom(300_000))
        assert_delays(udp_flow(alice, server, address, next(PORTS)), AT_CLIENT, size=5000)


def test_bundled_datagrams_arrive_intact_whether_or_not_the_kernel_takes_them_joined(alice, peer):
    alice.netconfig(f"client any {LINK}")
    payloads = [*numbered(9, 1000), b"the short last one"]
    for address in (PEER_V4, PEER_V6):
        flow = udp_flow(alice, peer.root, address, next(PORTS))
        send_bundled(flow.client, payloads)
        assert [arrival.payload for arrival in arrivals(flow.server, len(payloads), silence_ms=5000)] == payloads


def test_a_run_takes_its_command_and_not_its_user(alice):
    command = f"sh -c 'echo ready; exec ping -n -c 30 -i 0.1 {PEER_V4}'"
    runner = alice.start(f"netconfig run {LINK} -- {command}")
    assert read_line(runner) == "ready"
    assert_delay("beside the run", ping(alice, PEER_V4), 0)
    times = [float(found) for found in re.findall(r"time=([\d.]+) ms", runner.stdout.read())]
    assert (runner.wait(), len(times)) == (0, 30)
    assert_delay("in the run", min(times), ROUND_TRIP_MS)


def test_a_trace_is_replayed(alice, node, peer):
    file = node.write("path.csv", "time_s,down_delay_ms,up_delay_ms\n0,20,35\n3600,50,65\n")
    alice.netconfig(f"client any IN trace {file} OUT trace {file} trace-offset 1h")
    assert_delays(udp_flow(alice, peer.root, PEER_V4, next(PORTS)), Delays(there=65, back=20))


def test_a_topology_carries_its_hosts_traffic(alice):
    edge = f'{{ from = "a", to = "b", link = "{LINK}" }}'
    topology = Topology(alice, f"version = 1\nedges = [{edge}]\n[hosts.a]\n[hosts.b]\n")
    assert_delays(topology.flow("a", "b", tcp=True), AT_CLIENT)
    assert_delays(topology.flow("a", "b"), AT_CLIENT)
    topology.command("down")


def test_a_port_that_root_redirects_is_not_a_users_to_block_and_other_ports_are_shaped(alice, node, peer):
    bob, taken, free = node.user(BOB), next(PORTS), next(PORTS)
    redirect = f"meta l4proto {{ tcp, udp }} th dport {taken} redirect to :8080"
    node.run(
        ["nft", f"table inet nat {{ chain translate {{ type nat hook prerouting priority -100; {redirect}; }}; }}"]
    )
    alice.netconfig(f"server {taken},{free} {LINK}")
    for address in (NODE_V4, NODE_V6):
        with udp_socket(alice, address, taken), tcp_listener(alice, address, taken):
            for flow in (tcp_flow, udp_flow):
                assert_delays(flow(peer.root, bob, address, 8080, dialled=taken), UNSHAPED)
    assert_untouched(alice)
    for address in (NODE_V4, NODE_V6):
        for flow in (tcp_flow, udp_flow):
            assert_delays(flow(peer.root, alice, address, free), AT_SERVER)
    assert alice.link()["unemulated"] == {}
    node.run("nft delete table inet nat")


def test_a_rule_of_roots_shapes_anyone(node, peer):
    port = next(PORTS)
    node.ipfw("pipe 1 config delay 30ms", f"add 100 pipe 1 udp from any to any {port} uid {BOB}")
    assert_delays(udp_flow(node.user(BOB), peer.root, PEER_V4, port), Delays(there=30, back=0))
    assert_delays(udp_flow(node.user(CAROL), peer.root, PEER_V6, port), UNSHAPED)
    node.ipfw("delete 100")


def test_a_wire_shapes_two_other_hosts(lab):
    left, right = add_wired_hosts(lab)
    lab.node.ipfw(f"wire 1 config left right {LINK}")
    assert_delays(tcp_flow(left.root, right.root, RIGHT_V4, 7000), AT_CLIENT)
    assert_delays(udp_flow(left.root, right.root, RIGHT_V6, 7000), AT_CLIENT)
    lab.node.ipfw("wire 1 delete")


def test_a_capture_holds_the_links_packets(alice, node, peer):
    file = node.directory / "link.pcapng"
    node.directory.chmod(0o777)
    alice.netconfig(f"client any {LINK}")
    flow = udp_flow(alice, peer.root, PEER_V4, next(PORTS))
    capture = alice.start(f"sh -c 'exec netconfig capture -o {file} --json 2>&1'")
    assert "capturing" in read_line(capture)
    send_burst(flow.client, 10, size=50)
    received = arrivals(flow.server, 10)
    capture.send_signal(signal.SIGINT)
    assert json.loads(capture.communicate(timeout=60)[0])["packets"] == 10
    assert file.read_bytes().count(b"fate=delivered delay_ms=%d.0" % OUT_MS) == 10
    assert all(arrival.payload in file.read_bytes() for arrival in received)


def test_traffic_outlives_a_killed_engine_and_the_next_shapes_it_again(alice, node, peer, attach):
    alice.netconfig(f"client any {LINK}")
    flow = tcp_flow(alice, peer.root, PEER_V4, next(PORTS))
    assert_delays(flow, AT_CLIENT)
    os.kill(node.engine_pid(), signal.SIGKILL)
    assert_delays(flow, UNSHAPED)
    start_engine(node, attach)
    wait_until("the backend has installed the link", lambda: node.ask_engine("status")["slivers"])
    assert_delays(flow, AT_CLIENT)
    link = alice.link()
    assert (link["fidelity"], len(link["gaps"])) == ("degraded", 1)
