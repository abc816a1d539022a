"""Runs inside runs, both ends of a connection on one link, and processes that a run loses."""

import json
import os
import re
import signal
import socket

import pytest

from tests.support.cgroups import Cgroup
from tests.support.checks import assert_delay, assert_timing, wait_until
from tests.support.hosts import read_line
from tests.support.lab import ALICE, PEER_V4
from tests.support.shaping import AT_CLIENT, AT_SERVER, IN_MS, LINK, OUT_MS, assert_delays
from tests.support.traffic import Delays, now, tcp_flow, tcp_listener, tcp_socket, udp_flow
from tests.support.verdicts import causes, run_report

PING = f"ping -n -c 4 -i 0.05 -W 0.5 {PEER_V4}"
WAIT = "sh -c 'echo $$; exec sleep 60'"
KEEPS_A_CONNECTION = f"""
import datetime, socket, netconfig
client = netconfig.Client()
with client.own_link({LINK!r}):
    kept = socket.create_connection(({PEER_V4!r}, 7000))
kept.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
for name, port, data in (("unused", 7000, b""), ("other-port", 80, b"x"), ("used", 7000, b"x")):
    with client.own_link({LINK!r}, to=port, tolerance=datetime.timedelta(seconds=1)) as run:
        kept.send(data)
    print(name, *(episode.cause for episode in run.final_report.link.episodes))
"""
TCP_INFO_RTO = slice(8, 12)


@pytest.fixture
def job(node):
    return node.user(ALICE, node.add_cgroup())


def least_round_trip(output):
    return min(float(found) for found in re.findall(r"time=([\d.]+) ms", output))


def inside(job, *links):
    """Starts runs, each inside the last, and gives the user as a process of each."""
    runner = job.start(" ".join(f"netconfig run {link} --" for link in links) + f" {WAIT}")
    cgroup = Cgroup.of(int(read_line(runner)))
    job.host.cleanup.callback(runner.wait)
    job.host.cleanup.callback(runner.terminate)
    paths = [cgroup.path, *cgroup.path.parents][: len(links)]
    return [job.host.user(job.uid, Cgroup(path)) for path in reversed(paths)]


@pytest.mark.parametrize(
    ("inner", "added_ms", "inner_packets"),
    [("OUT plr 0.0001%", 0, 4), ("IN delay 7 OUT delay 9", 16, 8), ("OUT delay 9 --to 443", 0, 0)],
)
def test_a_packet_crosses_every_run_around_it_and_each_reports_its_own_link(job, inner, added_ms, inner_packets):
    job.netconfig("client any IN delay 500")
    result = job.netconfig(f"run {LINK} --json -- netconfig run {inner} --json -- {PING}")
    assert_delay("round trip", least_round_trip(result.stdout), IN_MS + OUT_MS + added_ms)
    links = [json.loads(line)["link"] for line in result.stderr.splitlines()]
    assert [sum(pipe["delivered"] for pipe in link["pipes"].values()) for link in links] == [inner_packets, 8]
    assert [causes(link) for link in links] == [set(), set()]


@pytest.mark.parametrize(("direction", "first"), [("out", 1), ("in", 0)])
def test_the_inner_run_comes_first_outbound_and_last_inbound(job, peer, direction, first):
    _, user = inside(job, f"{direction.upper()} plr 1", f"{direction.upper()} plr 1")
    flow = udp_flow(user, peer.root, PEER_V4, 7000)
    (flow.client if direction == "out" else flow.server).send(b"lost")

    def drops():
        return [link["pipes"][direction]["packets"] for link in sorted(job.links(), key=lambda link: link["run"])]

    wait_until("the packet is dropped", lambda: any(drops()))
    assert drops() == [place == first for place in range(2)]


def test_what_cannot_be_emulated_is_counted_on_every_run_around_it(job, node):
    node.run("ip address add fe80::1/64 dev eth0 nodad")
    result = job.netconfig(f"run {LINK} --json -- netconfig run OUT delay 5 --json -- ping -c 1 fe80::1%eth0")
    assert [json.loads(line)["link"]["unemulated"] for line in result.stderr.splitlines()] == [
        {"link_local": 1},
        {"link_local": 2},
    ]


@pytest.mark.parametrize("flow", [tcp_flow, udp_flow])
@pytest.mark.parametrize(
    ("link", "expected"), [("client any", AT_CLIENT), ("server any", AT_SERVER), ("service 7000", AT_CLIENT)]
)
def test_a_connection_with_both_ends_on_one_link_crosses_it_once(alice, flow, link, expected):
    alice.netconfig(f"{link} {LINK}")
    assert_delays(flow(alice, alice, "127.0.0.1", 7000), expected)


def test_a_connection_that_is_older_than_its_link_knows_its_opener(alice):
    flow = tcp_flow(alice, alice, "::1", 7000)
    alice.netconfig(f"client any {LINK}")
    flow.server.sendall(b"first")
    assert flow.client.recv(10) == b"first"
    assert_delays(flow, AT_CLIENT)


def test_a_handshake_inside_one_run_takes_one_round_trip(job):
    (user,) = inside(job, LINK)
    tcp_listener(user, "127.0.0.1", 7000)

    def handshake_ms():
        client, start = tcp_socket(user, "127.0.0.1"), now()
        client.connect(("127.0.0.1", 7000))
        return now() - start

    assert_delay("handshake", min(handshake_ms() for _ in range(3)), IN_MS + OUT_MS)


def test_two_ends_cross_the_links_that_are_their_own_and_share_the_one_around_them(job):
    outer, inner = inside(job, LINK, "IN delay 10 OUT delay 50")
    assert_delays(tcp_flow(inner, outer, "127.0.0.1", 7000), Delays(there=50 + OUT_MS, back=IN_MS + 10))
    assert_delays(tcp_flow(outer, inner, "127.0.0.1", 7001), Delays(there=OUT_MS + 10, back=50 + IN_MS))


def test_two_links_of_one_user_each_take_their_end(alice):
    alice.netconfig(f"client 7000 {LINK}")
    alice.netconfig("server 7000 IN delay 10 OUT delay 50")
    assert_delays(udp_flow(alice, alice, "127.0.0.1", 7000), Delays(there=OUT_MS + 10, back=50 + IN_MS))


def test_a_child_that_outlives_its_run_is_reported(job):
    status, _, link = run_report(job, f"{LINK} --strict -- sh -c '{PING}; sleep 60 >/dev/null 2>&1 &'")
    assert (status, causes(link)) == (99, {"outlived_run"})
    assert "1 process outlived the run, and lost its link" in link["fidelity_reasons"]


def test_a_child_that_is_just_ending_has_not_outlived_its_run(job):
    _, _, link = run_report(job, f"{LINK} -- sh -c 'sleep 0.2 >/dev/null 2>&1 &'")
    assert causes(link) == set()


def test_a_connection_that_is_kept_from_one_run_and_used_in_the_next_is_reported(job, peer, programs):
    listener = tcp_listener(peer.root, PEER_V4, 7000)
    output = job.run([f"{programs}/python", "-c", KEEPS_A_CONNECTION]).stdout
    assert [line.split() for line in output.splitlines()] == [["unused"], ["other-port"], ["used", "kept_connection"]]
    listener.close()


@pytest.mark.parametrize("script", ["{leave}; exec {ping}", "({leave}; exec {ping}); true"], ids=["command", "child"])
def test_a_process_that_leaves_its_run_is_reported(job, script):
    scope = job.cgroup.add_child("scope")
    for cgroup in (job.cgroup, scope):
        os.chown(cgroup.path / "cgroup.procs", ALICE, ALICE)
    script = script.format(leave=f"echo 0 >{scope.path}/cgroup.procs", ping=f"ping -n -c 10 -i 0.1 {PEER_V4}")
    status, output, link = run_report(job, f"{LINK} --strict -- sh -c '{PING} >/dev/null; {script}'")
    assert_delay("outside", least_round_trip(output), 0)
    assert (status, causes(link)) == (99, {"left_run"})
    assert any(reason.startswith("1 process left the run") for reason in link["fidelity_reasons"])


def test_killing_netconfig_ends_all_that_is_in_its_run(job):
    runner = job.start(f"netconfig run {LINK} -- sh -c 'setsid sleep 60 & echo $!; wait'")
    child = int(read_line(runner))
    runner.send_signal(signal.SIGKILL)
    wait_until("the run has gone", lambda: not job.links() and not job.cgroup.children())
    assert child not in job.host.processes()


def test_a_run_leaves_no_round_trip_behind_for_anyones_next_connection(job, bob, node, peer):
    (user,) = inside(job, "IN delay 300 OUT delay 300")
    flow = tcp_flow(user, peer.root, PEER_V4, 7000)
    flow.client.close()
    assert flow.server.recv(1) == b""
    flow.server.close()
    wait_until("the connection has ended", lambda: "FIN-WAIT" not in node.run("ss -Htan"))

    later = tcp_flow(bob, peer.root, PEER_V4, 7001).client
    timeout_us = int.from_bytes(later.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 32)[TCP_INFO_RTO], "little")
    assert_timing("bob's first time-out, ms", timeout_us / 1000, 200, 300)
    assert "rtt" not in node.run("ip tcp_metrics")
