"""A user's link that keeps its queue on disk."""

import json
from itertools import islice

from tests.support.checks import assert_between, wait_until
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.traffic import FULL_DATAGRAM, arrivals, keep_arrivals, number_of, numbered, udp_flow

MIB = 1 << 20
MEMORY = 16 * MIB
# 24 MB, which is more than the memory quota.
COUNT = 16_000
BATCH = 500


def queue_up(lab, spill_bytes):
    """Sends COUNT datagrams into a link of alice's that lets next to none out."""
    lab.node.write_policy(f"[slivers.{ALICE}]\nbuffered_bytes = {MEMORY}\nspill_bytes = {spill_bytes}\n")
    lab.node.start_backend()
    alice = lab.node.user(ALICE)
    alice.netconfig("client 7000 OUT bw 50Kbit/s queue 100GB spill")
    flow, channel = udp_flow(alice, lab.peer.root, PEER_V4, 7000), alice.channel()
    keep_arrivals(flow.server, 64 * MIB)

    def counted():
        pipe = channel.ask("show_links")["links"][0]["pipes"]["out"]
        return pipe["packets"] + pipe["overload_drops"]

    payloads = numbered(COUNT, FULL_DATAGRAM)
    for sent in range(BATCH, COUNT + 1, BATCH):
        for payload in islice(payloads, BATCH):
            flow.client.send(payload)
        wait_until("the engine has taken the batch", lambda sent=sent: counted() >= sent or None)
    return alice, flow


def use_of(user):
    return json.loads(user.netconfig("quota --json").stdout)["sliver"]["use"]


def drain(user, flow, count):
    user.netconfig("client 7000 OUT bw 100Mbit/s queue 100GB spill")
    return [number_of(arrival) for arrival in arrivals(flow.server, count)]


def test_a_link_holds_more_than_the_memory_quota_and_loses_nothing(lab):
    alice, flow = queue_up(lab, 64 * MIB)
    use = use_of(alice)
    assert use["buffered_bytes"] <= MEMORY < alice.link()["pipes"]["out"]["queued_bytes"]
    assert use["spill_bytes"] > 0
    assert drain(alice, flow, COUNT) == list(range(COUNT))
    assert alice.link()["pipes"]["out"]["overload_drops"] == 0
    wait_until("the quota is free again", lambda: use_of(alice)["spill_bytes"] == 0)


def test_past_the_quota_drops_are_counted_and_without_one_spilling_is_refused(lab):
    alice, flow = queue_up(lab, 4 * MIB)
    link = alice.link()
    dropped = link["pipes"]["out"]["overload_drops"]
    assert 0 < dropped == link["pipes"]["out"]["quota_drops"]
    assert "spill_bytes" in " ".join(link["fidelity_reasons"])
    assert_between("spilled, MiB", use_of(alice)["spill_bytes"] / MIB, 3, 4.5)
    numbers = drain(alice, flow, COUNT - dropped)
    assert numbers == sorted(set(numbers))

    bob = lab.node.user(BOB)
    refused = bob.netconfig("client 7000 OUT bw 1Mbit/s queue 1GB spill", check=False)
    assert (refused.returncode, "set spill_bytes in the policy" in refused.stderr, bob.links()) == (4, True, [])
