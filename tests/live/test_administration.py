"""The policy and `netconfig admin`, on a running node."""

import json
import os
import signal

from tests.support.channel import link_fields
from tests.support.checks import assert_between, wait_until
from tests.support.hosts import read_line
from tests.support.lab import ALICE, BOB, CAROL, NODE_V4, PEER_V4
from tests.support.node import admin
from tests.support.shaping import AT_CLIENT, AT_SERVER, LINK, UNSHAPED, assert_delays
from tests.support.stream import streaming
from tests.support.traffic import arrivals, send_burst, udp_flow


def start(lab, policy):
    lab.node.write_policy(policy)
    lab.node.start_backend()
    return lab.node, lab.node.user(ALICE), lab.node.user(BOB)


def test_a_reload_changes_limits_and_disturbs_no_traffic_and_a_bad_file_changes_nothing(lab):
    node, alice, bob = start(lab, "limits.links = 1")
    alice.netconfig(f"client 7000 {LINK}")
    with streaming(udp_flow(alice, lab.peer.root, PEER_V4, 7000)) as stream:
        refused = alice.netconfig("client 80 IN delay 1", check=False)
        assert (refused.returncode, "the limit (links) is 1" in refused.stderr) == (4, True)

        node.write_policy(f"limits.allowed = false\n[slivers.{ALICE}]\nallowed = true\nlinks = 2")
        admin(node, "reload --dry-run")
        bob.netconfig("client 80 IN delay 1")
        node.backend.send_signal(signal.SIGHUP)
        wait_until("alice may have two", lambda: alice.netconfig("client 80 IN delay 1", check=False).returncode == 0)
        assert (bob.netconfig("refresh client 80", check=False).returncode, len(bob.links())) == (4, 1)

        node.write_policy("[groups.root]\n[groups.no-such]\n[slivers.root]")
        assert admin(node, "reload --dry-run")["notes"] == ["the name service knows no group 'no-such'"]
        node.write_policy("limits.links = many")
        refused = node.root.netconfig("admin reload", check=False)
        assert (refused.returncode, "line 1" in refused.stderr) == (2, True), refused.stderr
        node.backend.send_signal(signal.SIGHUP)
        assert json.loads(alice.netconfig("quota --json").stdout)["sliver"]["limits"]["links"] == 2
    stream.assert_undisturbed(AT_CLIENT)
    assert alice.links()[1]["gaps"] == []


def test_a_new_quota_reaches_a_link_that_is_set_and_its_drops_are_told_apart(lab):
    node, alice, bob = start(lab, "")
    flows = [udp_flow(user, lab.peer.root, PEER_V4, user.uid) for user in (alice, bob)]
    for user in (alice, bob):
        user.netconfig("client any OUT delay 20 duplicate 100%")
    node.write_policy(f"slivers.{ALICE}.packets_per_second = 10")
    admin(node, "reload")
    for flow in flows:
        send_burst(flow.client, 200, 100)
    assert_between("alice's datagrams and their copies", len(arrivals(flows[0].server)), 2, 20)
    assert len(arrivals(flows[1].server)) == 400
    assert "your quota of packets_per_second" in alice.link()["fidelity_reasons"][0]
    assert bob.link()["pipes"]["out"]["quota_drops"] == 0


def test_the_nodes_memory_is_capped_and_one_sliver_cannot_take_it_all(lab):
    node, alice, bob = start(lab, 'node.memory = "2MiB"')
    alice.netconfig("client 7000 OUT delay 60s")
    bob.netconfig(f"client 7001 {LINK}")
    send_burst(udp_flow(alice, lab.peer.root, PEER_V4, 7000).client, 3000)
    assert_delays(udp_flow(bob, lab.peer.root, PEER_V4, 7001), AT_CLIENT)
    usage = admin(node, "slivers")
    assert_between("held, MiB", usage["node"]["buffered_bytes"] / 2**20, 0.9, 1.1)
    assert [(each["name"], each["use"]["links"]) for each in usage["slivers"]] == [(str(ALICE), 1), (str(BOB), 1)]
    assert f"uid {ALICE}" in node.run("netconfig admin slivers")


def test_nobodys_link_takes_what_comes_in_for_a_reserved_port(lab):
    _, alice, _ = start(lab, "reserved_ports = [8080]")
    alice.netconfig(f"server any {LINK}")
    assert_delays(udp_flow(lab.peer.root, alice, NODE_V4, 8080), AT_SERVER._replace(there=0))
    assert_delays(udp_flow(lab.peer.root, alice, NODE_V4, 8081), AT_SERVER)


def test_a_suspension_stops_emulation_lasts_through_a_restart_and_is_reported(node, alice, bob, peer):
    for user in (alice, bob):
        user.netconfig(f"client any {LINK}")
    flows = [udp_flow(user, peer.root, PEER_V4, user.uid) for user in (alice, bob)]
    node.run(f"netconfig admin suspend {ALICE} --reason 'floods the node'")
    for _ in range(2):
        assert_delays(flows[0], UNSHAPED)
        assert_delays(flows[1], AT_CLIENT)
        assert "floods the node" in alice.netconfig("show").stdout
        assert alice.netconfig("run IN delay 1 -- true", check=False).returncode == 4
        node.stop_backend()
        node.start_backend()
    node.run(f"netconfig admin resume {ALICE}")
    assert_delays(flows[0], AT_CLIENT)
    assert "while the sliver was suspended" in alice.netconfig("show").stdout

    node.run(f"netconfig admin suspend {ALICE}", f"netconfig admin remove {ALICE} all")
    assert f"uid {ALICE}" not in node.ipfw("--slivers sliver list")
    actions = [entry["action"] for entry in admin(node, f"audit {ALICE}")["entries"]]
    assert actions == ["removed", "suspended", "resumed", "suspended", "created"]
    assert "floods the node" in node.run("netconfig admin audit --since 1h")


def test_export_and_apply_move_a_setup_and_an_unchanged_file_leaves_traffic_alone(node, alice, bob, peer):
    alice.netconfig(f"client 7000 {LINK}")
    alice.netconfig("server 22 profile 3g")
    file = node.write("setup.json", alice.netconfig("export").stdout)
    bob.netconfig("client 9 IN delay 1")
    assert "deleted client 9" in bob.netconfig(f"apply {file}").stdout
    with streaming(udp_flow(bob, peer.root, PEER_V4, 7000)) as stream:
        assert "nothing to change" in bob.netconfig(f"apply {file}").stdout
    stream.assert_undisturbed(AT_CLIENT)
    assert bob.netconfig("export").stdout == file.read_text()


def test_the_hook_hears_of_every_event_and_one_that_hangs_stalls_nothing(lab):
    events, go = lab.node.directory / "events", lab.node.directory / "go"
    script = f"until [ -e {go} ]; do sleep 0.05; done; cat >>{events}"
    _, alice, _ = start(lab, f"hook = {json.dumps(['/bin/sh', '-c', script])}\nhook_timeout = '1min'")
    for words in ("client 80 IN delay 1", "client 80 IN delay 2", "delete client 80", "server 22 -t 1s IN delay 1"):
        alice.netconfig(words)
    wait_until("the link has expired", lambda: not alice.links())
    go.touch()
    wait_until("the hook has caught up", lambda: events.exists() and events.read_text().count("\n") == 5)
    heard = [json.loads(line) for line in events.read_text().splitlines()]
    assert [event["event"] for event in heard] == ["create", "change", "delete", "create", "expire"]
    assert {event["uid"] for event in heard} == {ALICE}


def test_a_name_service_that_hangs_stalls_nobody_and_deletes_nothing(lab):
    node, carol = lab.node, lab.node.user(CAROL)
    node.write_policy("limits.allowed = false\n[groups.lab]\nallowed = true\npackets_per_second = 12345")
    users = node.write("passwd", "".join(f"u{uid}:x:{uid}:77::/:/bin/sh\n" for uid in (ALICE, BOB)))
    groups = node.write("group", "lab:x:77:\n")
    os.mkfifo(silence := node.directory / "silence")

    def start_with(passwd):
        mounts = f"mount --bind {groups} /etc/group; mount --bind {passwd} /etc/passwd; export HOME=/"
        node.backend = node.root.start(["unshare", "--mount", "sh", "-ec", f"{mounts}; exec {node.backend_command}"])
        assert read_line(node.backend) == "ready"

    start_with(users)
    alice = node.user(ALICE)
    alice.netconfig(f"client 7000 {LINK}")
    assert carol.netconfig("client 80 IN delay 1", check=False).returncode == 4
    node.stop_backend()

    start_with(silence)
    unknown = node.user(BOB).channel()
    unknown.send("config", **link_fields("client 80 IN delay 1"))
    alice.netconfig("refresh client 7000")
    assert unknown.receive()["error"]["code"] == "account_unavailable"
    assert "pps 12345" in node.ipfw("--slivers sliver list")
    assert_delays(udp_flow(alice, lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    node.stop_backend()
    assert node.processes() == [node.pid]
