"""The engine uses what the kernel offers, and says what is missing."""

import re
import shlex
import sys

import pytest

from tests.support import lesser_kernel
from tests.support.lab import ALICE, PEER_V4
from tests.support.shaping import AT_CLIENT, LINK, assert_delays
from tests.support.traffic import udp_flow

WITHOUT = shlex.join([sys.executable, lesser_kernel.__file__])
WITHOUT_TUN = """sh -c 'mount -t tmpfs tmpfs /dev/net && exec "$@"' sh"""
WITHOUT_CAPABILITIES = "setpriv --bounding-set=-all"
AS_A_USER = f"setpriv --reuid={ALICE} --regid={ALICE} --clear-groups"


def test_a_kernel_without_tcx_gets_clsact(lab):
    lab.node.start_engine("auto", wrapper=f"{WITHOUT} tcx")
    status = lab.node.ask_engine("status")
    assert (status["attach"], sorted(status["interfaces"]), status["problems"]) == ("clsact", ["eth0", "lo"], [])
    lab.node.start_backend()
    alice = lab.node.user(ALICE)
    alice.netconfig(f"client 7000 {LINK}")
    assert_delays(udp_flow(alice, lab.peer.root, PEER_V4, 7000), AT_CLIENT)


def test_a_filter_that_runs_first_is_reported(lab):
    lab.node.run(
        "tc qdisc add dev eth0 clsact", "tc filter add dev eth0 ingress pref 1 protocol ip bpf bytecode '1,6 0 0 0'"
    )
    lab.node.start_engine("clsact")
    (problem,) = lab.node.ask_engine("status")["problems"]
    assert "a tc filter on eth0 runs before the classifier" in problem


def test_tcx_is_preferred(lab):
    lab.node.start_engine("auto")
    assert lab.node.ask_engine("status")["attach"] == "tcx"


@pytest.mark.parametrize(
    ("wrapper", "command", "message"),
    [
        pytest.param(AS_A_USER, "dummynetd", "root", id="not root"),
        pytest.param(WITHOUT_CAPABILITIES, "dummynetd", "CAP_", id="no capabilities"),
        pytest.param(WITHOUT_TUN, "dummynetd", "/dev/net/tun", id="no TUN"),
        pytest.param(f"{WITHOUT} bpf", "dummynetd", "kernel.*BPF|BPF.*kernel", id="no BPF"),
        pytest.param(f"{WITHOUT} tcx", "dummynetd --attach tcx", "clsact", id="no tcx"),
    ],
)
def test_what_is_missing_is_named(lab, wrapper, command, message):
    node = lab.node
    node.run("install -d -m 777 /run/netconfig")
    result = node.root.run(f"{wrapper} {command}", check=False, timeout=30)
    assert result.returncode > 0
    assert "ready" not in result.stdout
    assert re.search(message, result.stderr), result.stderr
    assert not re.search("panicked|Traceback", result.stderr), result.stderr
    assert "dummynet0" not in node.run("ip link")


def test_a_user_is_told_what_the_engine_lacks(lab):
    lab.node.run("mount -t tmpfs tmpfs /dev/net")
    lab.node.start_backend()
    result = lab.node.user(ALICE).netconfig(f"client 7000 {LINK}", check=False)
    assert result.returncode > 0
    assert "/dev/net/tun" in result.stderr


def test_a_second_engine_leaves_the_first_at_work(node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    first = node.engine_pid()
    result = node.root.run(f"dummynetd --run-dir {node.run_dir}", check=False, timeout=30)
    assert result.returncode > 0
    assert "another dummynetd" in result.stderr
    assert node.engine_pid() == first
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), AT_CLIENT)
