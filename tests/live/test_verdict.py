"""What degrades a link besides a packet that cannot be emulated, and what does not."""

import json
import os
import signal
import time

import pytest

from tests.support.checks import assert_between, wait_until
from tests.support.lab import ALICE, PEER_V4
from tests.support.shaping import AT_CLIENT, LINK, assert_delays, wait_until_degraded
from tests.support.traffic import arrivals, send_burst, tcp_flow, transfer, udp_flow
from tests.support.verdicts import causes, run_report

PING = f"ping -n -c 4 -i 0.05 {PEER_V4}"


def drained(user):
    def link_if_empty():
        link = user.link()
        return link if not any(pipe["held_packets"] for pipe in link["pipes"].values()) else None

    return wait_until("the link is empty", link_if_empty)


def test_what_the_nodes_real_queue_drops_is_counted_and_the_queue_is_named(alice, bob, node, peer):
    node.run("tc qdisc add dev eth0 root tbf rate 10mbit burst 10k limit 100k")
    for user in (alice, bob):
        user.netconfig("client any OUT delay 10ms")
    ours, theirs = udp_flow(alice, peer.root, PEER_V4, 7000), udp_flow(bob, peer.root, PEER_V4, 7001)
    send_burst(theirs.client, 2, size=100)
    arrivals(theirs.server, 2)
    send_burst(ours.client, 500)
    received = len(arrivals(ours.server))
    link = drained(alice)
    pipe = link["pipes"]["out"]
    assert_between("survivors", received, 60, 400)
    assert (pipe["delivered"], pipe["overload_drops"], causes(link)) == (received, 500 - received, {"real_queue"})
    assert (
        f"the node's real queue (tbf on eth0) dropped {500 - received} packets after the link"
        in link["fidelity_reasons"]
    )
    assert causes(drained(bob)) == set()


def test_waiting_in_the_real_queue_is_lateness_for_offloaded_tcp_too(alice, node, peer):
    node.run("tc qdisc add dev eth0 root tbf rate 2mbit burst 3k limit 10m")
    alice.netconfig("client any OUT delay 10ms")
    flow = tcp_flow(alice, peer.root, PEER_V4, 7000)
    transfer(flow.client, flow.server, bytes(100_000))
    link = drained(alice)
    assert (link["pipes"]["out"]["overload_drops"], causes(link)) == (0, {"real_queue"})
    assert any("after waiting in the node's real queue (tbf on eth0)" in each for each in link["fidelity_reasons"])


def test_a_real_queue_that_holds_nothing_back_degrades_nothing(alice, node, peer):
    node.run("tc qdisc add dev eth0 root pfifo limit 10000", "ethtool -K eth0 tso off")
    alice.netconfig(f"client any {LINK}")
    flow = tcp_flow(alice, peer.root, PEER_V4, 7000)
    transfer(flow.client, flow.server, bytes(1_000_000))
    link = drained(alice)
    assert (link["pipes"]["out"]["delivered"], causes(link)) == (link["pipes"]["out"]["packets"], set())


def stall(node, flow, seconds):
    """Keeps the engine from one packet for that long, and gives the time at which it did."""
    engine = node.engine_pid()
    os.kill(engine, signal.SIGSTOP)
    began = time.time()
    flow.client.send(b"late")
    time.sleep(seconds)
    os.kill(engine, signal.SIGCONT)
    arrivals(flow.server, 1)
    return began


def test_one_stall_degrades_a_short_link_however_many_packets_were_good_and_is_dated(alice, node, peer):
    alice.netconfig("client 7000 OUT delay 4ms")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    for _ in range(20):
        send_burst(flow.client, 100, size=100)
        arrivals(flow.server, 100)
    began = stall(node, flow, 0.1)
    link = drained(alice)
    assert link["fidelity"] == "degraded"
    assert any(each["start"] < began + 0.05 < each["end"] and each["worst_us"] > 90_000 for each in link["episodes"])
    assert "late: " in alice.netconfig("show").stdout

    node.stop_backend()
    node.start_backend()
    assert [each for each in alice.link()["episodes"] if each["cause"] == "late"][-1]["worst_us"] > 90_000
    assert json.loads(alice.netconfig("reset client 7000 --json").stdout)["links"][0]["episodes"] == []


def test_the_same_stall_does_not_degrade_a_link_whose_round_trip_is_longer(alice, node, peer):
    alice.netconfig("client 7000 OUT delay 4ms IN delay 626ms")
    stall(node, udp_flow(alice, peer.root, PEER_V4, 7000), 0.05)
    link = drained(alice)
    assert (link["fidelity"], link["episodes"], link["tolerance_ns"]) == ("ok", [], 12_600_000)
    assert link["pipes"]["out"]["late"] == 1


def test_a_run_takes_a_tolerance_of_its_own(alice):
    status, _, link = run_report(alice, f"OUT delay 5ms --tolerance 2s --strict -- {PING}")
    assert (status, link["tolerance_ns"]) == (0, 2_000_000_000)
    status, _, link = run_report(alice, f"OUT delay 5ms --tolerance 1ns --strict -- {PING}")
    assert (status, link["episodes"][0]["cause"]) == (99, "late")
    assert "tolerance   2000 ms" in alice.netconfig("run OUT delay 5ms --tolerance 2s -- true").stderr
    for bad in ("soon", "0", "-1ms"):
        refused = alice.netconfig(f"run OUT delay 5ms --tolerance={bad} -- echo started", check=False)
        assert (refused.returncode, refused.stdout, "tolerance" in refused.stderr) == (2, "", True)


def test_a_link_that_has_matched_nothing_is_not_called_ok(alice):
    alice.netconfig(f"client 7000 {LINK}")
    assert "fidelity    unused: " in alice.netconfig("show").stdout
    alice.netconfig("delete all")
    assert " unused " in alice.netconfig("report").stdout


@pytest.mark.parametrize("removal", ["qdisc del dev eth0 clsact", "filter del dev eth0 egress"])
def test_a_hook_that_is_taken_off_is_put_back_and_is_a_gap(lab, removal):
    node, alice = lab.node, lab.node.user(ALICE)
    node.start_engine("clsact")
    node.start_backend()
    alice.netconfig(f"client 7000 {LINK}")
    node.run(f"tc {removal}")
    wait_until_degraded(alice)
    assert_delays(udp_flow(alice, lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert causes(alice.link()) == {"interface"}
    alice.netconfig("reset client 7000")
    node.run("ip link add gone up type veth peer name gone2")
    node.wait_until_attached("gone")
    node.run("ip link del gone")
    node.wait_until_detached("gone")
    assert alice.link()["fidelity"] == "ok"


def test_an_interface_that_cannot_be_attached_to_degrades_until_reset_after_it_is_mended(lab):
    node, alice = lab.node, lab.node.user(ALICE)
    node.run("tc qdisc add dev eth0 ingress")
    node.start_engine("clsact")
    node.start_backend()
    alice.netconfig(f"client 7000 {LINK}")
    for link in (alice.link(), json.loads(alice.netconfig("reset client 7000 --json").stdout)["links"][0]):
        assert any("traffic on eth0 is not emulated" in reason for reason in link["fidelity_reasons"])
    assert "traffic on eth0 is not emulated" in alice.netconfig("doctor").stdout

    node.run("tc qdisc del dev eth0 ingress")
    node.wait_until_attached("eth0")
    assert_delays(udp_flow(alice, lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert (alice.link()["problems"], causes(alice.link())) == ([], {"interface"})
    alice.netconfig("reset client 7000")
    assert alice.link()["fidelity"] == "ok"


def test_a_reset_does_not_hide_a_missing_trace(alice, node):
    alice.netconfig(f"client 7000 OUT trace {node.write('steady.up', '10')}")
    node.stop_backend()
    node.run(f"find {node.state_dir}/traces -type f -delete")
    node.start_backend()
    (link,) = json.loads(alice.netconfig("reset client 7000 --json").stdout)["links"]
    assert link["fidelity_reasons"] == alice.link()["fidelity_reasons"] != []


def test_the_doctor_names_the_congestion_controls_that_a_user_may_not_choose(alice, node):
    for which, names in (("available", "reno cubic bbr"), ("allowed", "reno cubic")):
        node.run(f"mount --bind {node.write(which, names)} /proc/sys/net/ipv4/tcp_{which}_congestion_control")
    (check,) = (
        each for each in json.loads(alice.netconfig("doctor --json").stdout)["checks"] if each["name"] == "congestion"
    )
    assert (check["status"], "may choose reno, cubic, but not bbr" in check["message"]) == ("warning", True)
