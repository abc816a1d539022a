"""A full disk, and databases that cannot be used, while traffic flows."""

import json
import os
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.checks import wait_until
from tests.support.holdings import in_database, in_engine
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.shaping import AT_CLIENT, LINK, assert_delays
from tests.support.stream import streaming
from tests.support.topology import PAIR, Topology
from tests.support.traffic import udp_flow
from tests.support.web import token_of

PAGE = 4096


def put_state_on_a_small_disk(node):
    node.state_dir.mkdir()
    node.run(f"mount -t tmpfs -o size=16m,mode=700 tmpfs {node.state_dir}")


def fill_disk(node):
    filling = node.root.run(
        f"dd if=/dev/zero of={node.state_dir}/filler oflag=append conv=notrunc count=99k", check=False
    )
    assert "No space left" in filling.stderr


def test_on_a_full_disk_links_work_on_and_changes_are_refused_until_there_is_room(lab):
    node, alice, bob = lab.node, lab.node.user(ALICE), lab.node.user(BOB)
    put_state_on_a_small_disk(node)
    node.start_backend()
    alice.netconfig(f"client 7000 {LINK}")
    profile = node.write("mine.toml", 'in = "delay 5"')
    flow = udp_flow(alice, lab.peer.root, PEER_V4, 7000)

    with streaming(flow) as stream:
        bob.channel().ask("config", type="client", selector="80", lifetime="2s")
        fill_disk(node)
        for arguments in ("client 7000 OUT delay 1", "reset client 7000", f"profile add mine {profile}"):
            refused = alice.netconfig(arguments, check=False)
            assert (refused.returncode, "disk is full" in refused.stderr) == (5, True), refused.stderr
        wait_until("bob's link has expired", lambda: not bob.links())
        assert alice.link()["matched"]
        node.run(f"rm {node.state_dir}/filler")
    stream.assert_undisturbed(AT_CLIENT)

    node.stop_backend()
    node.start_backend()
    assert alice.link()["pipes"]["out"]["packets"] == len(stream.there.sent_at)


def test_on_a_full_disk_users_can_still_delete_and_root_can_still_stop_them(lab):
    node, alice, bob = lab.node, lab.node.user(ALICE), lab.node.user(BOB)
    put_state_on_a_small_disk(node)
    node.start_backend()
    profile = node.write("mine.toml", 'in = "delay 5"')
    for user in (alice, bob):
        user.netconfig(f"client 7000 {LINK}")
        user.netconfig(f"profile add mine {profile}")
        token_of(user)
    Topology(alice, PAIR)
    for user, words in [
        (alice, "delete client 7000"),
        (alice, "profile delete mine"),
        (alice, "topology down t"),
        (alice, "login --revoke all"),
        (node.root, f"admin suspend {BOB}"),
        (node.root, f"login --revoke all --sliver {BOB}"),
        (node.root, f"admin remove {BOB} all"),
        (node.root, f"admin forget {BOB}"),
    ]:
        fill_disk(node)
        user.netconfig(words)
    node.stop_backend()
    node.start_backend()
    assert in_engine(node) == []
    (left,) = json.loads(node.run("netconfig admin slivers --json"))["slivers"]
    assert (left["name"], left["use"]["profiles"], left["use"]["topologies"]) == (str(ALICE), 0, 0)


def test_a_dead_engine_is_replaced_on_a_full_disk(lab):
    node, alice = lab.node, lab.node.user(ALICE)
    put_state_on_a_small_disk(node)
    node.start_backend()
    alice.netconfig(f"client 7000 {LINK}")
    flow = udp_flow(alice, lab.peer.root, PEER_V4, 7000)
    fill_disk(node)
    node.run(f"kill -KILL {node.engine_pid()}")
    wait_until("the link is back", lambda: any(gap["end"] for gap in alice.link()["gaps"]))
    assert_delays(flow, AT_CLIENT)
    assert alice.link()["fidelity"] == "degraded"


def test_a_start_on_a_full_disk_loses_nothing(lab):
    node, alice = lab.node, lab.node.user(ALICE)
    put_state_on_a_small_disk(node)
    node.start_engine()
    node.start_backend()
    alice.netconfig(f"client 7000 {LINK}")
    node.stop_backend()
    fill_disk(node)
    with streaming(udp_flow(alice, lab.peer.root, PEER_V4, 7000)) as stream:
        node.start_backend()
    stream.assert_undisturbed(AT_CLIENT)
    assert alice.link()["gaps"] == []


def from_a_newer_release(file):
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 999")


def with_a_table_overwritten(file):
    with closing(sqlite3.connect(file)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'links'").fetchone()
    with file.open("r+b") as opened:
        opened.seek((page - 1) * PAGE)
        opened.write(b"\xff" * PAGE)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        pytest.param(from_a_newer_release, "newer", id="newer"),
        pytest.param(with_a_table_overwritten, "damaged", id="overwritten"),
        pytest.param(lambda file: file.write_bytes(file.read_bytes()[: 3 * PAGE]), "damaged", id="cut short"),
        pytest.param(lambda file: file.write_bytes(bytes(100) + file.read_bytes()[100:]), "damaged", id="no header"),
    ],
)
def test_an_unusable_database_is_refused_and_kept_and_a_backup_takes_its_place(lab, spoil, cause):
    node, alice, file = lab.node, lab.node.user(ALICE), lab.node.state_dir / "netconfig.db"
    node.start_engine()
    node.start_backend()
    alice.netconfig(f"client 7000 {LINK}")
    node.stop_backend()
    backup, held = file.read_bytes(), in_engine(node)
    spoil(file)
    spoilt = file.read_bytes()

    with streaming(udp_flow(alice, lab.peer.root, PEER_V4, 7000)) as stream:
        refused = node.root.run(node.backend_command, check=False, timeout=20)
        assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1), refused.stderr
        assert cause in refused.stderr
        assert str(file) in refused.stderr
        assert file.read_bytes() == spoilt
        file.write_bytes(backup)
        node.start_backend()
    stream.assert_undisturbed(AT_CLIENT)
    assert in_database(node) == in_engine(node) == held


def test_a_topology_remembers_a_gap_that_a_full_disk_could_not_take(lab):
    node, alice = lab.node, lab.node.user(ALICE)
    put_state_on_a_small_disk(node)
    node.start_backend()
    topology = Topology(alice, PAIR)
    fill_disk(node)
    os.kill(node.engine_pid(), signal.SIGKILL)
    wait_until("the gap has ended", lambda: [gap for gap in topology.show()["gaps"] if gap["end"]])
    assert topology.show()["fidelity"] == "degraded"
    node.run(f"rm {node.state_dir}/filler")
    topology.command("down")
    (ended,) = json.loads(alice.netconfig("topology list --all --json").stdout)["topologies"]
    assert (ended["fidelity"], [episode["cause"] for episode in ended["episodes"]]) == ("degraded", ["engine"])
