"""netconfigd as a service: restarts of either daemon, failures, and what it leaves on disk."""

import json
import os
import signal
import socket
import sqlite3
import time
from contextlib import closing

import pytest

from tests.bench.service import fill
from tests.support.checks import assert_delay, wait_until
from tests.support.hosts import read_line
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.node import stop
from tests.support.traffic import udp_flow

LINK = "client 80 IN delay 20ms OUT delay 20ms"


def query(node, sql):
    with closing(sqlite3.connect(node.state_dir / "netconfig.db")) as database:
        return database.execute(sql).fetchall()


def kill(daemon):
    daemon.kill()
    daemon.wait()


def packets_out(user):
    return user.link()["pipes"]["out"]["packets"]


def closed_gaps(user):
    return [gap for gap in user.link()["gaps"] if gap["end"] is not None]


def backend_command(node):
    return f"netconfigd --state-dir {node.state_dir} --run-dir {node.run_dir}"


@pytest.fixture
def flow(alice, peer):
    """A flow that has sent four packets through alice's link."""
    alice.netconfig(LINK)
    made = udp_flow(alice, peer.root, PEER_V4, 80)
    assert_delay("through the link", made.delays().there, 20)
    return made


def test_a_clean_restart_keeps_links_and_counters_and_reports_the_gap(node, alice, flow):
    engine_pid = node.engine_pid()
    node.stop_backend()
    assert engine_pid not in node.processes()
    assert alice.netconfig("show", check=False).returncode == 5
    assert_delay("with no service", flow.delays().there, 0)

    node.start_backend()
    assert (packets_out(alice), alice.link()["fidelity"], len(closed_gaps(alice))) == (4, "degraded", 1)
    assert_delay("after the restart", flow.delays().there, 20)
    alice.netconfig("reset client 80")
    node.stop_backend()
    node.start_backend()
    assert (packets_out(alice), len(closed_gaps(alice))) == (0, 1)


def test_the_engine_outlives_a_killed_backend_and_the_next_adopts_it(node, alice, flow):
    engine_pid = node.engine_pid()
    kill(node.backend)
    assert_delay("with no backend", flow.delays().there, 20)
    node.start_backend()
    assert (node.engine_pid(), packets_out(alice), alice.link()["gaps"]) == (engine_pid, 8, [])
    node.stop_backend()
    assert engine_pid not in node.processes()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
def test_a_dead_or_stuck_engine_is_replaced(node, alice, bob, flow, fault):
    wait_until(
        "counters are saved", lambda: query(node, """SELECT 1 FROM pipes WHERE counters LIKE '%"packets": 4%'""")
    )
    assert packets_out(alice) == 4
    engine_pid = node.engine_pid()
    os.kill(engine_pid, fault)
    wait_until("the link is back", lambda: closed_gaps(alice), timeout=30)
    assert engine_pid not in node.processes()
    assert (packets_out(alice), alice.link()["fidelity"]) == (4, "degraded")
    assert_delay("on the new engine", flow.delays().there, 20)
    bob.netconfig(LINK)
    assert bob.link()["fidelity"] == "ok"


def test_a_separate_engine_is_used_left_running_and_refilled(lab):
    node, alice = lab.node, lab.node.user(ALICE)
    engine = node.start_engine()
    node.start_backend()
    alice.netconfig(LINK)
    rules = node.ipfw("--slivers list")
    node.stop_backend()
    node.ask_engine("run", ruleset="slivers", commands=["delete 10000", "pipe 7 config delay 1"])
    node.start_backend()
    assert (node.engine_pid(), node.ipfw("--slivers list"), alice.link()["gaps"]) == (engine.pid, rules, [])
    assert node.ipfw("--slivers pipe show 7") == ""

    stop(engine)
    assert "the engine is down" in alice.netconfig("show").stdout
    engine = node.start_engine()
    wait_until("the link is back", lambda: closed_gaps(alice))
    assert (node.engine_pid(), node.ipfw("--slivers list")) == (engine.pid, rules)


def test_links_that_expired_meanwhile_are_not_restored(node, alice):
    alice.netconfig(LINK)
    expires = json.loads(alice.netconfig("server 22 -t 2s IN delay 5 --json").stdout)["links"][0]["expires"]
    kill(node.backend)
    wait_until("its time is up", lambda: time.time() > expires)
    node.start_backend()
    assert "server 22" not in node.ipfw("--slivers list")
    assert alice.link()["selector"] == "80"


def test_the_audit_log_says_who_changed_what(node, alice):
    alice.netconfig("client 80 IN delay 5 seed 1")
    alice.netconfig("client 80 IN delay 6 --dry-run")
    alice.netconfig("client 80 IN plr 5", check=False)
    node.root.netconfig(f"client 80 IN delay 7 seed 1 --sliver {ALICE}")
    alice.netconfig("refresh client 80 -t 1s")
    wait_until("the link has expired", lambda: not alice.links())
    assert query(node, "SELECT caller_uid, sliver_identity, action, link, settings FROM audit ORDER BY id") == [
        (caller, str(ALICE), action, "client 80", f"IN delay {delay}ms seed 1")
        for caller, action, delay in (
            (ALICE, "created", 5),
            (0, "changed", 7),
            (ALICE, "refreshed", 7),
            (None, "expired", 7),
        )
    ]


def test_a_change_that_cannot_be_saved_is_taken_back_from_the_engine(lab):
    node, alice = lab.node, lab.node.user(ALICE)
    node.state_dir.mkdir()
    node.run(f"mount -t tmpfs -o size=2m,mode=700 tmpfs {node.state_dir}")
    node.start_backend()
    alice.netconfig(LINK)
    before = alice.links(), node.ipfw("--slivers list", "--slivers pipe show")
    node.root.run(f"dd if=/dev/zero of={node.state_dir}/filler bs=4k count=1000", check=False)
    for arguments in ("client 80 IN delay 1", "server 22 IN delay 1"):
        result = alice.netconfig(arguments, check=False)
        assert (result.returncode, "disk is full" in result.stderr) == (5, True), result.stderr
        assert (alice.links(), node.ipfw("--slivers list", "--slivers pipe show")) == before
    node.run(f"rm {node.state_dir}/filler")
    alice.netconfig("server 22 IN delay 1")
    assert len(alice.links()) == 2


def test_users_learn_why_the_engine_cannot_start(lab):
    node = lab.node
    powerless = "setpriv --bounding-set=-bpf,-sys_admin,-net_admin"
    complaint = node.root.run(f"{powerless} dummynetd --run-dir {node.run_dir}", check=False).stderr
    assert read_line(node.root.start(f"{powerless} {backend_command(node)}")).startswith("no emulation: ")
    result = node.user(ALICE).netconfig(LINK, check=False)
    assert result.returncode == 5
    assert complaint.strip()
    assert complaint.removeprefix("dummynetd: ").strip() in result.stderr
    assert node.user(ALICE).links() == []


def test_a_second_backend_is_refused_and_harms_nothing(node, alice):
    second = node.root.run(backend_command(node), check=False)
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert "already running" in second.stderr
    alice.netconfig(LINK)
    assert alice.link()["fidelity"] == "ok"


def test_it_serves_everyone_under_any_umask_and_tells_systemd(lab):
    node = lab.node
    config = node.write("netconfigd.toml", 'allowed_system_users = [33]\ndefault_lifetime = "10min"')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(node.directory / "notify"))
        systemd.settimeout(30)
        command = ["sh", "-c", f"umask 077 && exec {backend_command(node)} --config {config}"]
        node.root.start(command, env={"NOTIFY_SOCKET": systemd.getsockname()})
        assert systemd.recv(100) == b"READY=1"
    node.user(33).netconfig(LINK)
    link = node.user(33).link()
    assert link["expires"] - link["created"] in (600, 601)
    assert "Permission denied" in node.user(BOB).run(f"ls {node.state_dir}", check=False).stderr


def test_many_commands_at_once_all_take_effect(node, alice, bob):
    commands = [user.start(f"netconfig client {port} IN delay 5") for port in range(1, 11) for user in (alice, bob)]
    assert [command.wait(timeout=60) for command in commands] == [0] * 20
    rules = node.ipfw("--slivers list")
    node.stop_backend()
    node.start_backend()
    assert (len(alice.links()), len(bob.links()), node.ipfw("--slivers list")) == (10, 10, rules)


def test_a_new_engine_gets_the_links_and_counters_of_more_slivers_than_one_batch_holds(lab):
    fill(lab, slivers=1100, links_each=1)
    lab.node.start_backend()
    assert lab.node.ask_engine("status")["slivers"] == 1100
    counted = [lab.node.user(ALICE + place).link()["pipes"]["out"]["packets"] for place in (0, 500, 1099)]
    assert counted == 3 * counted[:1] != [0, 0, 0]
