"""Links come and go for as long as the node runs, so each must give back all that it took."""

import pytest

from tests.support.channel import link_fields
from tests.support.checks import assert_between, wait_until
from tests.support.lab import BOB, PEER_V4
from tests.support.node import UNTHROTTLED
from tests.support.resources import hash_map_entries, heap_kib, settled_descriptors, wait_for_descriptors
from tests.support.shaping import AT_CLIENT, LINK
from tests.support.stream import streaming
from tests.support.traffic import send_burst, udp_flow

ROUNDS = 1000
# In which allocators and caches reach their working size.
WARM_UP = 200
USERS = range(41001, 41021)
# What a leak of one pipe, or of one packet, in each round would exceed several times over.
HEAP_SLACK_KIB = 1024


def counts(node):
    status = node.ask_engine("status")
    return {
        **{name: status[name] for name in ("pipes", "rules", "slivers", "selector_chunks")},
        "map entries": hash_map_entries(status["pid"]),
    }


@pytest.mark.timeout(300)
def test_a_thousand_links_leave_nothing_behind_and_a_bystander_loses_no_packet(lab):
    node, bob = lab.node, lab.node.user(BOB)
    node.write_policy(UNTHROTTLED)
    node.start_backend(log=node.directory / "log")
    bob.netconfig(f"client 7000 {LINK}")
    daemons = {"engine": node.engine_pid(), "backend": node.backend.pid}
    senders = {uid: udp_flow(node.user(uid), lab.peer.root, PEER_V4, uid).client for uid in USERS}

    def add_and_delete(rounds):
        for number in rounds:
            uid = USERS[number % len(USERS)]
            link = f"client {number + 1},{uid}@10.0.{number % 256}.0/24,{PEER_V4}"
            with node.user(uid).channel() as channel:
                channel.ask("config", **link_fields(f"{link} IN wifi 11 OUT bw 1Mbit/s delay 9s jitter 5 fq_codel"))
                send_burst(senders[uid], 5)  # which the link still holds when it goes
                (deleted,) = channel.ask("delete", **link_fields(link))["links"]
            assert deleted["pipes"]["out"]["packets"] == 5

    before = counts(node)
    assert sum(before["map entries"].values()) > 0
    with streaming(udp_flow(bob, lab.peer.root, PEER_V4, 7000), interval_ms=2) as bystander:
        add_and_delete(range(WARM_UP))
        warm = {name: (heap_kib(pid), settled_descriptors(pid)) for name, pid in daemons.items()}
        add_and_delete(range(WARM_UP, WARM_UP + ROUNDS))

    bystander.assert_undisturbed(AT_CLIENT)
    wait_until("the engine has let go of all", lambda: counts(node) == before)
    assert node.ask_engine("status")["held_bytes"] == {}
    for name, (heap, open_files) in warm.items():
        assert_between(f"the {name}'s heap, KiB", heap_kib(daemons[name]), 0, heap + HEAP_SLACK_KIB)
        wait_for_descriptors(daemons[name], at_most=open_files)
