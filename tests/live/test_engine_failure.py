"""With the engine dead, stuck or overloaded, traffic flows on, and the link says what happened."""

import time

from tests.support.attachments import both_attachments
from tests.support.checks import assert_between, assert_delay, assert_timing, stopped
from tests.support.lab import ALICE, PEER_V4
from tests.support.node import stop
from tests.support.shaping import AT_CLIENT, LINK, UNSHAPED, assert_delays, wait_until_degraded
from tests.support.traffic import Delays, arrivals, number_of, send_burst, send_spaced, udp_flow

DELAY_ALL = ("pipe 1 config delay 30ms", "add 100 pipe 1 udp from any to any")


def assert_flows_within_a_second(flow):
    sent_at = send_spaced(flow.client, 60, 20)
    delays = {number_of(arrival): arrival.at for arrival in arrivals(flow.server, silence_ms=100)}
    due = [number for number, sent in enumerate(sent_at) if sent - sent_at[0] >= 1000]
    missing = set(due) - set(delays)
    assert not missing, f"{len(missing)} of the {len(due)} packets sent after a second were lost"
    assert_delay("outbound", min(delays[number] - sent_at[number] for number in due), 0)
    assert_delays(flow, UNSHAPED)


@both_attachments
def test_traffic_outlives_a_killed_engine_and_the_next_takes_over(lab, attach):
    node = lab.node  # Without a backend, which would start another engine at once.
    engine = node.start_engine(attach)
    node.ipfw(*DELAY_ALL)
    flow = udp_flow(node.user(ALICE), lab.peer.root, PEER_V4, 7000)
    assert_delays(flow, Delays(there=30, back=30))

    engine.kill()
    assert_flows_within_a_second(flow)

    engine.wait()
    successor = node.start_engine(attach)
    node.ipfw(*DELAY_ALL)
    assert_delays(flow, Delays(there=30, back=30))
    stop(successor)
    assert node.run("tc filter show dev eth0 ingress", "tc filter show dev eth0 egress") == ""


@both_attachments
def test_traffic_passes_a_stopped_engine_and_the_link_reports_the_gap(lab, attach):
    engine = lab.node.start_engine(attach)
    lab.node.start_backend()
    alice = lab.node.user(ALICE)
    alice.netconfig(f"client 7000 {LINK}")
    flow = udp_flow(alice, lab.peer.root, PEER_V4, 7000)

    with stopped(engine.pid):
        assert_flows_within_a_second(flow)

    wait_until_degraded(alice)
    arrivals(flow.server, silence_ms=100)  # whatever the engine still held
    assert_delays(flow, AT_CLIENT)
    assert_between("packets counted as unemulated", alice.link()["pipes"]["out"]["unemulated"], 10, 64)


def test_packets_far_too_late_are_overload_and_not_the_models_loss(node, alice, bob, peer):
    for user in (alice, bob):
        user.netconfig("client 7000 OUT delay 10ms")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    with stopped(node.engine_pid()):
        send_burst(flow.client, 50)
        time.sleep(0.35)

    wait_until_degraded(alice)
    pipe = alice.link()["pipes"]["out"]
    assert (pipe["overload_drops"], sum(pipe["drops"].values())) == (50, 0)
    assert arrivals(flow.server, silence_ms=100) == []
    assert "degraded" in alice.netconfig("show").stdout
    assert bob.link()["fidelity"] == "ok"


def test_late_packets_degrade_a_link(node, alice, peer):
    alice.netconfig("client 7000 OUT bw 2Mbit/s")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    engine = node.engine_pid()
    send_burst(flow.client, 50)
    with stopped(engine):
        time.sleep(0.04)
    arrivals(flow.server)
    link = alice.link()
    assert link["fidelity"] == "degraded"
    assert_timing("worst lateness, us", link["pipes"]["out"]["lateness_us"]["max"], 20_000, 200_000)


def test_an_owners_backlog_is_bounded_and_others_are_spared(alice, bob, peer):
    alice.netconfig("client 7000 OUT delay 9s mtu 65535")
    bob.netconfig(f"client 7000 {LINK}")
    flow = udp_flow(alice, alice, "127.0.0.1", 7000)
    size, bursts, each = 60_000, 100, 50
    for _ in range(bursts):
        send_burst(flow.client, each, size)
        time.sleep(0.005)

    wait_until_degraded(alice)
    pipe = alice.link()["pipes"]["out"]
    held_mib = (bursts * each - pipe["overload_drops"]) * size / 2**20
    assert_between("MiB held", held_mib, 64, 256)
    assert sum(pipe["drops"].values()) == 0
    assert_delays(udp_flow(bob, peer.root, PEER_V4, 7000), AT_CLIENT)
    assert [pipe["overload_drops"] for pipe in bob.link()["pipes"].values()] == [0, 0]


def test_the_models_own_drops_do_not_degrade_a_link(alice, peer):
    alice.netconfig("client 7000 OUT plr 1")
    send_burst(udp_flow(alice, peer.root, PEER_V4, 7000).client, 100)
    link = alice.link()
    assert (link["pipes"]["out"]["drops"]["loss"], link["fidelity"]) == (100, "ok")
