"""Pipes that keep their packets on disk."""

import time

import pytest

from tests.support.checks import wait_until
from tests.support.lab import PEER_V4
from tests.support.node import stop
from tests.support.shaping import assert_delays
from tests.support.traffic import FULL_DATAGRAM, Delays, arrivals, keep_arrivals, now, numbered, udp_flow

MIB = 1 << 20
# So slow that all but the first few wait until the pipe is given a higher rate.
BLOCKED = "pipe 1 config bw 100Kbit/s queue 1000000 spill"
OPENED = "pipe 1 config bw 200Mbit/s queue 1000000 spill"


@pytest.fixture
def flow(lab):
    lab.node.start_engine()
    lab.node.ipfw("add pipe 1 udp from any to any 7000 out")
    flow = udp_flow(lab.node.root, lab.peer.root, PEER_V4, 7000)
    keep_arrivals(flow.server, room=512 * MIB)
    return flow


def add_disk(node, name, mebibytes):
    directory = node.directory / name
    directory.mkdir()
    node.run(f"mount -t tmpfs -o size={mebibytes}m tmpfs {directory}")
    return directory


def used_mib(node, directory):
    return int(node.run(f"df --output=used --block-size=1M {directory}").split()[1])


def send(node, flow, payloads):
    """In lots that the engine takes before the next, so that a busy machine loses none on the way in."""
    for start in range(0, len(payloads), 1000):
        taken = node.ask_engine("status")["taken"] + len(lot := payloads[start : start + 1000])
        for payload in lot:
            flow.client.send(payload)
        while node.ask_engine("status")["taken"] < taken:
            time.sleep(0.001)


def test_a_queue_spills_into_its_directories_and_comes_back_whole_and_in_order(lab, flow):
    node, payloads = lab.node, list(numbered(30_000, FULL_DATAGRAM))
    disks = [add_disk(node, name, 32) for name in ("one", "other")]
    node.ipfw(f"spill config {disks[0]} {disks[1]}", BLOCKED)
    send(node, flow, payloads)
    wait_until("both disks are in use", lambda: all(used_mib(node, disk) > 1 for disk in disks))
    assert node.ask_engine("status")["spilled_bytes"]["0"] > 30 * MIB
    node.ipfw(OPENED)
    assert [arrival.payload for arrival in arrivals(flow.server, len(payloads))] == payloads
    assert not any(node.ask_engine("status")["spilled_bytes"].values())


def test_a_long_delay_spills_into_the_state_directory(lab, flow):
    payloads = list(numbered(10_000, FULL_DATAGRAM))
    lab.node.ipfw("pipe 1 config delay 2000ms spill")
    start = now()
    send(lab.node, flow, payloads)
    received = arrivals(flow.server, len(payloads))
    assert [arrival.payload for arrival in received] == payloads
    assert received[0].at - start >= 2000
    assert str(lab.node.state_dir) in lab.node.ipfw("spill show")


def test_a_full_disk_gives_counted_drops_and_holds_up_no_other_pipe(lab, flow):
    node = lab.node
    node.ipfw(f"spill config {add_disk(node, 'small', 2)}", BLOCKED)
    node.ipfw("pipe 2 config delay 20ms", "add pipe 2 udp from any to any 7001 out")
    send(node, flow, [bytes(FULL_DATAGRAM)] * 80_000)
    assert_delays(udp_flow(node.root, lab.peer.root, PEER_V4, 7001), Delays(20, 0))
    assert "degraded" in node.ipfw("pipe 1 show")
    stats = node.ask_engine("stats", ruleset="admin", pipes=[1])["pipes"]["1"]
    assert stats["overload_drops"] > 10_000
    # One may be on the link.
    assert 80_000 - stats["overload_drops"] - stats["queued_packets"] - stats["delivered"] in (0, 1)

    larger = add_disk(node, "larger", 100)
    node.ipfw(f"spill config {larger}")
    wait_until("what waited is on the new disk", lambda: used_mib(node, larger) > 50)


def test_a_directory_that_cannot_be_used_is_refused(lab, flow):
    refused = lab.node.root.run("ipfw spill config /no/such/place", check=False)
    assert (refused.returncode > 0, "/no/such/place" in refused.stderr) == (True, True), refused


def test_a_saved_directory_that_has_gone_is_shown_as_such(lab):
    node, gone = lab.node, lab.node.directory / "gone"
    gone.mkdir()
    engine = node.start_engine()
    node.ipfw("enable persist", f"spill config {gone}")
    stop(engine)
    gone.rmdir()
    node.start_engine()
    (line,) = node.ipfw("spill show").splitlines()
    assert line.startswith(f"cannot spill to {gone}")
    assert node.ipfw("spill config", "spill show") == f"directory {node.state_dir}/engine\n"
