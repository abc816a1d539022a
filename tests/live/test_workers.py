"""An engine with several packet threads."""

import ctypes
import os
import socket
import time
from contextlib import contextmanager

import pytest

from tests.support.checks import wait_until
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.resources import threads_named
from tests.support.rulesets import assert_held, rule_counters
from tests.support.traffic import Delays, arrivals, number_of, send_burst, send_spaced, tcp_flow, transfer, udp_flow

LINK = "OUT bw 50Mbit/s queue 500 delay 10ms plr 0.2 seed 7 IN delay 20ms"
# The workers of the `node` fixture.
ADMINS, ALICES_IN, ALICES_OUT = range(3)


def packet_threads(node):
    """In the order of their workers."""
    return threads_named(node.engine_pid(), "packets")


@contextmanager
def held_still(thread):
    """A signal would stop the whole process."""
    seize, interrupt, detach, any_child = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    assert (ptrace(seize, thread, None, None), ptrace(interrupt, thread, None, None)) == (0, 0)
    try:
        os.waitpid(thread, any_child)
        yield
    finally:
        ptrace(detach, thread, None, None)


@pytest.fixture
def node(lab):
    """Alice, as the first sliver, has the two workers that the administrator has not."""
    lab.node.environment["DUMMYNET_WORKERS"] = "3"
    lab.node.start_backend()
    lab.node.run(f"ping -c 1 {PEER_V4}")
    return lab.node


def packets_of(user):
    return sum(pipe["packets"] for link in user.links() for pipe in link["pipes"].values())


def fates(lab, workers):
    """Which of each user's packets arrive, without and with a lossy rule of the administrator's behind."""
    node, found = lab.node, []
    node.environment["DUMMYNET_WORKERS"] = str(workers)
    node.start_backend()
    assert node.ask_engine("status")["workers"] == workers
    for admin in ([], ["pipe 1 config plr 0.2 seed 3", "add pipe 1 udp from any to any out"]):
        node.ipfw(*admin)
        for user in map(node.user, (ALICE, BOB)):
            user.netconfig(f"client any {LINK}")
            flow = udp_flow(user, lab.peer.root, PEER_V4, 7000)
            send_burst(flow.client, 100, size=100)

            def delivered(user=user):
                pipe = user.link()["pipes"]["out"]
                return pipe["packets"] == 100 and not pipe["held_packets"]

            wait_until("the pipe has heard of each packet's end, wherever that was", delivered)
            found.append([number_of(arrival) for arrival in arrivals(flow.server, silence_ms=200)])
            flow.server.close()
            user.netconfig("delete all")
    assert len(packet_threads(node)) == workers
    node.stop_backend()
    return found


def test_two_workers_give_the_fates_of_one(lab):
    lab.node.run(f"ping -c 1 {PEER_V4}")
    alone = fates(lab, 1)
    assert all(50 < len(arrived) < 95 for arrived in alone)
    assert alone[2] != alone[0]
    assert fates(lab, 2) == alone


@pytest.mark.parametrize("stopped", [ALICES_IN, ALICES_OUT])
def test_one_direction_of_a_link_goes_on_while_the_others_worker_stands_still(node, alice, peer, stopped):
    # Its single pipe must not upset the numbers of the next link's.
    alice.netconfig("client 9 SHARED delay 1ms")
    alice.netconfig("client 7000 IN delay 10ms OUT delay 10ms")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    with held_still(packet_threads(node)[stopped]):
        for end in (flow.client, flow.server):
            send_burst(end, 5, size=100)
        arrived = [len(arrivals(end, silence_ms=150)) for end in (flow.client, flow.server)]
    assert arrived == ([0, 5] if stopped == ALICES_IN else [5, 0])
    wait_until("both pipes have had them", lambda: packets_of(alice) == 10)


def test_a_syn_is_clamped_to_the_mtu_of_the_other_workers_pipe(node, alice, peer):
    alice.netconfig("client any OUT delay 1ms IN mtu 900")
    stream = tcp_flow(alice, peer.root, PEER_V4, 7000)
    assert stream.server.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) <= 860


def test_fragments_that_change_workers_leave_as_whole_datagrams(node, alice, peer):
    alice.netconfig("client any OUT mtu 600 plr 0.2 seed 3")
    node.ipfw("pipe 1 config delay 5", "add pipe 1 udp from any to any out")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    send_burst(flow.client, 50, size=1400)
    whole = len(arrivals(flow.server))
    pipe = alice.link()["pipes"]["out"]
    assert (10 < whole < 45, pipe["packets"], pipe["held_packets"]) == (True, 150, 0)
    assert rule_counters(node, 100)[0] == 3 * whole
    assert peer.run("nstat --ignore --zeros --noupdate IpReasmReqds").split()[-2] == "0"


def test_tcp_crosses_both_rulesets_on_two_workers(lab, node, alice):
    alice.netconfig("client any OUT delay 10ms mtu 900 IN delay 20ms")
    node.ipfw("pipe 1 config delay 5", "add pipe 1 tcp from any to any")
    stream = tcp_flow(alice, lab.peer.root, PEER_V4, 7000)
    assert_held(stream, Delays(there=15, back=25))
    for ends in ((stream.client, stream.server), (stream.server, stream.client)):
        transfer(*ends, bytes(range(256)) * 2000)
    pipes = alice.link()["pipes"]
    assert pipes["out"]["bytes"] / pipes["out"]["packets"] <= 900
    assert [pipe["overload_drops"] for pipe in pipes.values()] == [0, 0]


def test_a_late_hand_over_shows_although_the_next_pipe_sends_on_time(node, alice, peer):
    alice.netconfig("client any OUT delay 10ms")
    node.ipfw("pipe 1 config delay 200", "add pipe 1 udp from any to any out")
    hers, roots = (udp_flow(user, peer.root, PEER_V4, port) for user, port in ((alice, 7000), (node.root, 7001)))
    with held_still(packet_threads(node)[ALICES_OUT]):
        send_burst(hers.client, 5, size=100)
        time.sleep(0.1)
        roots.client.send(b"moves the pipe's clock")
        time.sleep(0.02)
    wait_until("hers have left", lambda: alice.link()["pipes"]["out"]["delivered"] == 5)
    assert alice.link()["pipes"]["out"]["lateness_us"]["p50"] > 80_000


def test_traffic_passes_a_stuck_first_worker(node, alice, peer):
    alice.netconfig("client any OUT delay 10ms")
    node.ipfw("add allow tcp from any to any 9")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    with held_still(packet_threads(node)[ADMINS]):
        send_spaced(flow.client, 30, 50)
        passed = [number_of(arrival) for arrival in arrivals(flow.server, silence_ms=20)]
    assert (0 in passed, 29 in passed) == (False, True)
    assert alice.link()["fidelity"] == "degraded"
