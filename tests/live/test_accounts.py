"""Accounts that go, uids that pass to new ones, and `netconfig admin forget`."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.checks import wait_until
from tests.support.hosts import read_line
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.shaping import AT_CLIENT, LINK, UNSHAPED, assert_delays
from tests.support.topology import PAIR, Topology, processes_of
from tests.support.traffic import udp_flow
from tests.support.web import token_of


def set_account(node, name, home=None):
    """Alice's uid is this account's, or with None nobody's."""
    entry = f"{name}:x:{ALICE}:{ALICE}::/home/{home or name}:/bin/sh\n" if name else ""
    node.write("passwd", f"root:x:0:0::/:/bin/sh\n{entry}")


@pytest.fixture
def node(lab):
    set_account(lab.node, "first")
    lab.node.run(f"mount --bind {lab.node.directory}/passwd /etc/passwd")
    lab.node.start_backend()
    return lab.node


def store_everything(user):
    """Gives a token."""
    trace = user.host.write("secret.csv", "time_s,delay_ms\n0,20\n60,20\n")
    profile = user.host.write("secret.toml", f'in = "trace {trace}"')
    user.netconfig(f"client 7000 {LINK}")
    user.netconfig(f"profile add secret {profile}")
    user.netconfig("run IN delay 1 -- true secret")
    return token_of(user)


def holdings(user):
    def listed(words, key):
        return json.loads(user.netconfig(f"{words} --json").stdout)[key]

    profiles = [profile for profile in listed("profile list", "profiles") if profile["name"] == "secret"]
    topologies = listed("topology list --all", "topologies")
    return [len(each) for each in (user.links(), profiles, listed("report", "reports"), topologies)]


def refusal_of(node, token):
    return node.user(BOB).channel().refusal_of_token(token)


@pytest.mark.parametrize("is_running", [True, False])
def test_a_uid_that_passes_to_a_new_account_inherits_nothing(node, alice, peer, is_running):
    token, topology = store_everything(alice), Topology(alice, PAIR)
    assert holdings(alice) == [1, 1, 1, 1]
    if not is_running:
        node.stop_backend()
    set_account(node, "second")
    if not is_running:
        node.start_backend()
    assert holdings(alice) == [0, 0, 0, 0]
    assert refusal_of(node, token) == "bad_token"
    assert topology.run("a", "true", check=False).returncode != 0
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), UNSHAPED)
    alice.netconfig(f"client 7001 {LINK}")
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7001), AT_CLIENT)

    assert "client 7000" in node.run(f"netconfig show --sliver former-{ALICE}-first")
    assert f"former-{ALICE}-first is kept apart" in node.run(f"netconfig admin forget {ALICE} --dry-run")
    assert "account replaced" in node.run("netconfig admin audit")
    set_account(node, "first")
    assert [link["selector"] for link in alice.links()] == ["7000"]
    assert "client 7001" in node.run("netconfig show --sliver second")


def test_a_uid_without_an_account_leaves_nothing_to_its_first(lab):
    set_account(lab.node, None)
    lab.node.run(f"mount --bind {lab.node.directory}/passwd /etc/passwd")
    lab.node.start_backend()
    token = store_everything(alice := lab.node.user(ALICE))
    assert refusal_of(lab.node, token) is None
    set_account(lab.node, "first")
    assert (holdings(alice), refusal_of(lab.node, token)) == ([0, 0, 0, 0], "bad_token")


def test_a_renamed_account_keeps_everything(node, alice):
    token = store_everything(alice)
    set_account(node, "renamed", home="first")
    assert (holdings(alice), refusal_of(node, token)) == ([1, 1, 1, 0], None)


def test_tokens_stop_while_their_account_is_gone_and_nothing_is_deleted(node, alice, peer):
    token = store_everything(alice)
    set_account(node, None)
    assert refusal_of(node, token) == "account_unavailable"
    node.stop_backend()
    node.start_backend()
    assert refusal_of(node, token) == "account_unavailable"
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), AT_CLIENT)
    set_account(node, "first")
    assert (holdings(alice), refusal_of(node, token)) == ([1, 1, 1, 0], None)


def test_forget_removes_everything_of_one_whose_account_has_gone(node, alice, bob, peer):
    token, _ = store_everything(alice), Topology(alice, PAIR)
    running = alice.start("netconfig run IN delay 1 -- sh -c 'echo ready; exec sleep 60' secret")
    assert read_line(running) == "ready"
    bob.netconfig(f"client 7001 {LINK}")
    set_account(node, None)
    assert "would have removed" in node.run("netconfig admin forget first --dry-run")
    foreseen = json.loads(node.run("netconfig admin forget first --dry-run --json"))["removed"]
    assert holdings(alice) == [2, 1, 1, 1]

    removed = json.loads(node.run("netconfig admin forget first --json"))["removed"]
    assert [removed[kind] for kind in ("links", "profiles", "traces", "topologies", "tokens")] == [2, 1, 1, 1, 1]
    assert (removed["reports"], removed) == (1, foreseen)
    running.terminate()
    wait_until("the topology's processes have ended", lambda: not processes_of(alice))
    assert (holdings(alice), refusal_of(node, token)) == ([0, 0, 0, 0], "bad_token")
    assert list(node.state_dir.glob("traces/*")) == []
    with closing(sqlite3.connect(f"file:{node.state_dir}/netconfig.db?mode=ro", uri=True)) as database:
        assert [line for line in database.iterdump() if "secret" in line and line.startswith("INSERT")] == []
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), UNSHAPED)
    assert_delays(udp_flow(bob, peer.root, PEER_V4, 7001), AT_CLIENT)
    assert bob.netconfig(f"admin forget {BOB}", check=False).returncode == 4
