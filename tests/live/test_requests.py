"""One user's requests hold up nobody else's. These compare counts; `make bench` measures the delays."""

import resource
import threading
from contextlib import suppress

from tests.support.channel import link_fields
from tests.support.lab import ALICE, BOB
from tests.support.resources import descriptors, settled_descriptors, wait_for_descriptors

SHOW = b'{"version":1,"op":"show_links"}\n'


def start(lab, limits):
    lab.node.write_policy(f"[limits]\n{limits}\n")
    lab.node.start_backend()
    return lab.node.user(ALICE), lab.node.user(BOB)


def test_a_request_overtakes_another_users_backlog(lab):
    alice, bob = start(lab, "requests_per_second = 0")
    flood, mine = [bob.channel() for _ in range(100)], alice.channel()
    mine.ask("show_links")
    for number, channel in enumerate(flood):
        for _ in range(3):
            channel.send("config", **link_fields(f"client 80 IN delay {number}"))
    mine.ask("config", **link_fields("client 443 IN delay 1"))
    assert all(channel.receive()["ok"] for channel in flood for _ in range(3))

    entries = lab.node.root.channel().ask("admin_audit", limit=1000)["entries"]
    newest_first = [entry["caller_uid"] for entry in entries]
    # Served in order of arrival, hers would be among the last, though she sent it when all of his were waiting.
    assert (len(newest_first), newest_first.index(ALICE) > 100) == (301, True)


def test_a_flood_is_refused_with_its_limit_while_another_user_is_served(lab):
    alice, bob = start(lab, "requests_per_second = 5\nrequest_burst = 20")
    flood, replies = bob.channel(), []
    flood.connection.sendall(SHOW * 1000)

    def collect():
        replies.extend(flood.receive() for _ in range(150))

    collector = threading.Thread(target=collect)
    collector.start()
    mine = alice.channel()
    for _ in range(20):
        mine.ask("show_links")
    collector.join()

    refusals = [reply["error"] for reply in replies if not reply["ok"]]
    assert all(reply["ok"] for reply in replies[:20])
    assert len(refusals) > 65
    assert refusals[0]["code"] == "limit_exceeded"
    assert "you have made 2" in refusals[0]["message"]
    assert "is 5 after a burst of 20" in refusals[0]["message"]


def test_the_command_waits_out_the_rate(lab):
    alice, _ = start(lab, "requests_per_second = 2\nrequest_burst = 1")
    for port in (1, 2, 3):
        alice.netconfig(f"client {port} IN delay 1")
    assert len(alice.links()) == 3


def test_the_policy_bounds_a_requests_size(lab):
    alice, _ = start(lab, 'request_bytes = "64KiB"')
    table = lab.node.write("big.dist", "-8192 0 0 8192\n" * 10_000)
    refused = alice.netconfig(f"client 80 IN delay 9 jitter 1 distribution {table}", check=False)
    assert refused.returncode == 2
    assert "larger than the limit of 65536 bytes (request_bytes)" in refused.stderr


def test_stalled_connections_of_many_uids_neither_use_up_descriptors_nor_lock_anyone_out(lab):
    node = lab.node
    backend = node.root.start(f"prlimit --nofile=256:256 {node.backend_command}")
    assert backend.stdout.readline() == "ready\n"
    assert resource.prlimit(backend.pid, resource.RLIMIT_NOFILE) == (256, 256)

    at_rest = settled_descriptors(backend.pid)
    stalled = [node.user(50_000 + number % 200).channel() for number in range(600)]
    for channel in stalled:
        with suppress(ConnectionError):
            channel.connection.sendall(SHOW[:10])
    node.user(ALICE).netconfig("client 80 IN delay 1")
    assert descriptors(backend.pid) <= at_rest + 128 + 4
    assert "128 connections, which is its limit" in stalled[0].receive()["error"]["message"]

    for channel in stalled:
        channel.connection.close()
    wait_for_descriptors(backend.pid, at_most=at_rest + 4)
