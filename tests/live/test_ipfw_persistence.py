"""The administrator's ruleset across restarts, and beside the slivers'."""

import os
import signal

import pytest

from tests.support.checks import wait_until
from tests.support.lab import PEER_V4
from tests.support.node import stop
from tests.support.rulesets import DEFAULT_RULE, assert_held, load, rule_counters
from tests.support.shaping import AT_CLIENT, IN_MS, LINK, OUT_MS, packets
from tests.support.traffic import ROUNDS, Delays, udp_flow

SHAPED = Delays(there=10 + 5 + 2, back=15)


def configure(node):
    """Something of each kind. The profile's file is gone afterwards."""
    profile = node.write("profile", "name slow\nsamples 10\nloss-level 1\nprob delay\n0 2\n1 2\n")
    load(
        node,
        "disable one_pass",
        "pipe 1 config delay 10 mask dst-ip 0xff buckets 16",
        f"pipe 2 config bw 100Mbit/s delay 5 profile {profile}",
        "pipe 3 config bw 10Mbit/s delay 15",
        "sched 3 config type rr",
        "sched 4 config type fq_codel target 10ms",
        "queue 1 config pipe 3 weight 7 queue 64KB mask all",
        f"table 1 add {PEER_V4} 1",
        "add 100 pipe tablearg udp from any to table(1) out // first # of two",
        "add 100 set 3 prob 1 pipe 2 udp from me to any out xmit eth*",
        "add 200 queue 1 { udp or 132 } from not me to any 1024-65535 not gid 7",
    )
    profile.unlink()


def listings(node):
    return node.ipfw("-S list", "table all list", "dump")


def saved(node):
    return node.state_dir / "engine" / "ipfw.rules"


def kill(engine):
    engine.kill()
    engine.wait()


@pytest.mark.parametrize("end", [stop, kill])
def test_what_was_acknowledged_outlasts_the_engine(lab, peer, end):
    node = lab.node
    engine = node.start_engine()
    node.ipfw("enable persist")
    configure(node)
    before = listings(node)
    end(engine)
    node.start_engine()
    assert_held(udp_flow(node.root, peer.root, PEER_V4, 7000), SHAPED)
    assert listings(node) == before
    assert rule_counters(node, 200)[0] == ROUNDS
    node.ipfw("delete 200")
    assert "add 200" not in saved(node).read_text()


@pytest.mark.parametrize("switches", [[], ["enable persist", "disable persist"]])
def test_nothing_persists_unless_asked(lab, switches):
    node = lab.node
    engine = node.start_engine()
    node.ipfw("add 100 deny udp from any to any", *switches)
    stop(engine)
    node.start_engine()
    assert node.ipfw("list") == DEFAULT_RULE
    assert not saved(node).exists()


def test_both_rulesets_come_back_under_the_backend(node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    configure(node)
    before = node.ipfw("enable persist") + listings(node)
    flow, both = udp_flow(alice, peer.root, PEER_V4, 7000), Delays(SHAPED.there + OUT_MS, SHAPED.back + IN_MS)

    def has_the_link():
        return "7000" in node.root.run("ipfw --slivers list", check=False).stdout

    os.kill(node.engine_pid(), signal.SIGKILL)
    wait_until("the backend has started another engine", has_the_link, timeout=20)
    assert_held(flow, both)
    node.stop_backend()
    node.start_backend()
    assert_held(flow, both)
    assert listings(node) == before


def test_flushing_everything_leaves_the_slivers_links_alone(node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    configure(node)
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    flow.delays()
    slivers = node.ipfw("--slivers list", "--slivers table all list")
    node.ipfw("-f flush", "-f pipe flush", "table all flush", "zero")
    node.run("dnctl -q flush")
    assert node.root.run("ipfw --slivers -f flush", check=False).returncode == 64
    assert node.ipfw("list", "pipe show", "queue show") == DEFAULT_RULE
    assert node.ipfw("--slivers list", "--slivers table all list") == slivers
    assert_held(flow, AT_CLIENT)
    assert packets(alice) == {"in": 2 * ROUNDS, "out": 2 * ROUNDS}


def test_a_dump_replaces_whatever_is_there(lab, peer):
    node = lab.node
    node.start_engine()
    configure(node)
    before, dump = listings(node), node.write("dump", node.ipfw("dump"))
    load(node, "enable one_pass", "pipe flush", "pipe 9 config", "table 9 add 10.0.0.1", "add 50 deny proto udp")
    assert node.ipfw(f"-q {dump}") == ""
    assert listings(node) == before
    assert_held(udp_flow(node.root, peer.root, PEER_V4, 7000), SHAPED)


def test_a_saved_ruleset_that_cannot_be_loaded_is_set_aside(lab):
    node = lab.node
    saved(node).parent.mkdir(parents=True)
    saved(node).write_text("add 100 deny udp from any to any\nadd 200 hurry\n")
    node.start_engine()
    assert node.ipfw("list") == DEFAULT_RULE
    (problem,) = node.ask_engine("status")["admin_problems"]
    assert "line 2: hurry: unknown action" in problem
    aside = saved(node).with_suffix(".rules.refused")
    aside.write_text(aside.read_text().replace("hurry", "count"))
    node.ipfw(str(aside), "enable persist")
    assert "add 200 count" in saved(node).read_text()
    assert node.ask_engine("status")["admin_problems"] == []


def test_a_change_that_cannot_be_saved_is_refused(lab):
    node = lab.node
    saved(node).parent.mkdir(parents=True)
    node.run(f"mount -t tmpfs -o size=8k tmpfs {saved(node).parent}")
    engine = node.start_engine()
    before = node.ipfw("enable persist", "-q add 100 count proto udp", "list")
    result = node.root.run(f"ipfw add 200 count // {'x' * 6000}", check=False)
    assert result.returncode == 69
    assert "nothing was changed" in result.stderr
    assert node.ipfw("list") == before
    kill(engine)
    node.start_engine()
    assert node.ipfw("list") == before
