"""Either daemon is killed while traffic flows."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import backend_forker
from tests.support.changes import random_change
from tests.support.checks import assert_between, wait_until
from tests.support.holdings import in_database, in_engine
from tests.support.lab import ALICE, BOB, CAROL, PEER_V4
from tests.support.node import UNTHROTTLED
from tests.support.shaping import AT_CLIENT, LINK, assert_delays
from tests.support.stream import streaming
from tests.support.traffic import tcp_flow, transfer, udp_flow

KILLS = 200


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
def test_traffic_outlasts_the_engine_and_every_link_returns_and_reports_the_gap(node, alice, bob, peer, fault):
    for user in (alice, bob):
        user.netconfig(f"client 7000 {LINK}")
    datagrams, connection = udp_flow(alice, peer.root, PEER_V4, 7000), tcp_flow(bob, peer.root, PEER_V4, 7000)
    engine = node.engine_pid()

    with streaming(datagrams) as stream, ThreadPoolExecutor(1) as background:
        download = background.submit(transfer, connection.server, connection.client, os.urandom(1 << 20))
        struck = time.time()
        os.kill(engine, fault)
        wait_until("the link is back", lambda: any(gap["end"] for gap in alice.link()["gaps"]), timeout=30)
        download.result()

    for trace in (stream.there, stream.back):
        assert_between("longest outage, ms", trace.longest_outage_ms, 0, 1000)
    assert engine not in node.processes()
    for user, flow in ((alice, datagrams), (bob, connection)):
        assert_delays(flow, AT_CLIENT)
        link = user.link()
        (gap,) = link["gaps"]
        assert (link["fidelity"], gap["start"] <= struck <= gap["end"]) == ("degraded", True)


class Backends:
    """A backend that is started again as soon as it has died."""

    def __init__(self, node):
        script = node.write("forker.py", Path(backend_forker.__file__).read_text())
        command = node.backend_command.replace("netconfigd", f"python {script}", 1)
        self._lines = node.root.start(["sh", "-c", f"exec {command} 2>{node.directory}/log"]).stdout
        self._pid = int(self._lines.readline())
        self.wait_until_ready()

    def wait_until_ready(self):
        assert self._lines.readline() == "ready\n"

    def kill_after(self, seconds):
        time.sleep(seconds)
        os.kill(self._pid, signal.SIGKILL)
        self._pid = int(next(line for line in self._lines if line != "ready\n"))


@pytest.mark.timeout(300)
def test_a_backend_killed_at_random_points_loses_nothing_and_does_nothing_by_halves(lab):
    node, chance, uids = lab.node, random.Random(1), [ALICE, BOB]
    node.write_policy(UNTHROTTLED)
    engine = node.start_engine()
    backends = Backends(node)
    carol = node.user(CAROL)
    carol.netconfig(f"client 7000 {LINK}")
    held, unanswered, start_seconds = in_database(node), 0, 0.0

    with streaming(udp_flow(carol, lab.peer.root, PEER_V4, 7000)) as stream:
        for kill in range(KILLS):
            for _ in range(chance.randint(1, 3)):
                change, began = random_change(chance, uids, held), time.monotonic()
                with node.user(change.uid).channel() as channel:
                    channel.ask(change.op, **change.fields)
                held, request_seconds = change.applied_to(held), time.monotonic() - began

            change = random_change(chance, uids, held)
            with node.user(change.uid).channel() as channel:
                channel.send(change.op, **change.fields)
                backends.kill_after(chance.random() * request_seconds)
                try:
                    assert channel.receive()["ok"]
                    possible = [change.applied_to(held)]
                except ConnectionResetError:
                    possible = [held, change.applied_to(held)]
                    unanswered += 1
            if kill % 5 == 4:  # Once more, as the next is putting the engine right.
                backends.kill_after(chance.random() * start_seconds)

            began = time.monotonic()
            backends.wait_until_ready()
            held, start_seconds = in_database(node), time.monotonic() - began
            assert held in possible, f"kill {kill}, during {change}"
            assert in_engine(node) == held, f"kill {kill}, during {change}"

    assert_between("kills in the middle of a request", unanswered, KILLS // 10, KILLS)
    stream.assert_undisturbed(AT_CLIENT)
    link = carol.link()
    assert (node.engine_pid(), link["gaps"]) == (engine.pid, [])
    assert link["pipes"]["out"]["packets"] == len(stream.there.sent_at)
