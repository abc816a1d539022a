"""The node changes under a running service: its interfaces, its clock, and a second backend."""

import time
from pathlib import Path

import pytest

from tests.support import stepped_backend
from tests.support.attachments import both_attachments
from tests.support.checks import assert_between, wait_until
from tests.support.hosts import read_line
from tests.support.lab import ALICE, BOB, FAR_V4, PEER_V4, address_second_network, join, wait_for_carrier
from tests.support.node import stop
from tests.support.shaping import AT_CLIENT, LINK, assert_delays
from tests.support.stream import streaming
from tests.support.traffic import udp_flow


def go_down_and_up(node, far):
    node.run("ip link set eth1 down", "sleep 0.2", "ip link set eth1 up")


def lose_the_carrier(node, far):
    far.run("ip link set eth1 down", "sleep 0.2", "ip link set eth1 up")


def vanish_and_return(node, far):
    node.run("ip link delete eth1")
    node.wait_until_detached("eth1")
    join(node, far, "eth1")
    address_second_network(node, far, "eth1")


def leave_the_namespace_and_return(node, far):
    node.run(f"ip link set eth1 netns {far.pid} name away0")
    node.wait_until_detached("eth1")
    far.run(f"ip link set away0 netns {node.pid} name eth1", "ip address flush dev eth1")
    address_second_network(node, far, "eth1")


@both_attachments
def test_a_link_works_again_when_its_interface_is_back_and_a_bystander_notices_nothing(lab, attach):
    node, far = lab.node, lab.add_far_host()
    engine = node.start_engine(attach)
    node.start_backend()
    alice, bob = node.user(ALICE), node.user(BOB)
    for user in (alice, bob):
        user.netconfig(f"client 7000 {LINK}")
    flow = udp_flow(alice, far.root, FAR_V4, 7000)

    with streaming(udp_flow(bob, lab.peer.root, PEER_V4, 7000)) as bystander:
        for mishap in (go_down_and_up, lose_the_carrier, vanish_and_return, leave_the_namespace_and_return):
            with streaming(flow) as stream:
                mishap(node, far)
                wait_for_carrier("eth1", node, far)
                node.wait_until_attached("eth1")
                for host in (node, far):  # Or a lookup that failed meanwhile is repeated only after a second.
                    host.run("ip neighbour flush dev eth1")
            assert stream.there.lost + stream.back.lost > 0, mishap.__name__
            assert_delays(flow, AT_CLIENT)

    bystander.assert_undisturbed(AT_CLIENT)
    status = node.ask_engine("status")
    assert (status["pid"], status["problems"], status["held_bytes"]) == (engine.pid, [], {})


def test_a_second_backend_disturbs_nothing_whichever_directories_it_is_given(node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    engine, other = node.engine_pid(), node.directory / "other"
    with streaming(udp_flow(alice, peer.root, PEER_V4, 7000)) as stream:
        for state_dir, run_dir in ((node.state_dir, node.run_dir), (other, node.run_dir), (node.state_dir, other)):
            second = node.root.run(f"netconfigd --state-dir {state_dir} --run-dir {run_dir}", check=False, timeout=20)
            assert (second.returncode, "already running" in second.stderr) == (1, True), second.stderr

        # With directories of its own it starts, but gets no engine.
        second = node.root.start(f"netconfigd --state-dir {other}/state --run-dir {other}/run")
        assert read_line(second).startswith("no emulation: ")
        elsewhere = {"NETCONFIG_SOCKET": f"{other}/run/netconfig.sock"}
        other.chmod(0o755)
        refused = alice.run("netconfig client 7000 OUT delay 1", env=elsewhere, check=False)
        assert (refused.returncode, "dummynetd" in refused.stderr) == (5, True), refused.stderr
        stop(second)

    stream.assert_undisturbed(AT_CLIENT)
    assert (node.engine_pid(), alice.link()["gaps"]) == (engine, [])


@pytest.mark.parametrize("step", [7 * 86_400, -7 * 86_400])
def test_links_keep_the_time_that_they_had_left_when_the_clock_is_stepped(lab, step):
    node, alice, bob = lab.node, lab.node.user(ALICE), lab.node.user(BOB)
    script, error = node.write("stepped.py", Path(stepped_backend.__file__).read_text()), node.write("error", "0")
    assert (
        read_line(node.root.start(node.backend_command.replace("netconfigd", f"python {script} {error}", 1))) == "ready"
    )
    alice.netconfig(f"client 7000 -t 1h {LINK}")
    expires = alice.link()["expires"]

    with streaming(udp_flow(alice, lab.peer.root, PEER_V4, 7000)) as stream:
        began = time.monotonic()
        bob.channel().ask("config", type="client", selector="80", lifetime="3s")
        node.write("new", str(step)).rename(error)
        wait_until("the expiry is told by the new clock", lambda: abs(alice.link()["expires"] - expires - step) <= 1)
        wait_until("bob's link has expired", lambda: not bob.links())
        assert_between("the life of bob's link, s", time.monotonic() - began, 3, 14)
    stream.assert_undisturbed(AT_CLIENT)
    assert alice.link()["gaps"] == []
