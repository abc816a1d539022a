"""The engine uses what the kernel offers, and says what is missing."""

import platform
import re
import select
import shlex
import socket
import sys

import pytest

from tests.support import lesser_kernel
from tests.support.bundles import unverifiable
from tests.support.hosts import read_line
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


@pytest.mark.since_linux(6, 6)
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
    backend = lab.node.start_backend(says="no emulation")
    result = lab.node.user(ALICE).netconfig(f"client 7000 {LINK}", check=False)
    assert result.returncode > 0
    assert "/dev/net/tun" in result.stderr

    lab.node.run("umount /dev/net")
    assert read_line(backend) == "ready"
    lab.node.user(ALICE).netconfig(f"client 7000 {LINK}")


@pytest.mark.parametrize("is_separate", [False, True], ids=["the backend's engine", "a separate engine"])
def test_the_verifiers_refusal_is_one_line_for_users_and_its_log_for_the_administrator(lab, programs, is_separate):
    node = lab.node
    refused = node.directory / "dummynetd"
    refused.write_bytes(unverifiable((programs / "dummynetd").read_bytes()))
    refused.chmod(0o755)
    node.run(f"mount --bind {refused} {programs}/dummynetd")
    systemd = node.root.open_socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    systemd.bind(notify := str(node.directory / "notify"))
    node.environment["NOTIFY_SOCKET"] = notify
    log = node.directory / "log"
    if is_separate:
        engine = node.root.run(f"dummynetd --run-dir {node.run_dir}", check=False)
        assert engine.returncode == 78
        node.start_backend("--separate-engine", says="no emulation")
        journal = engine.stderr
    else:
        node.start_backend(log=log, says="no emulation")
        journal = log.read_text()
    assert re.search("verifier: .*GPL", journal), journal
    assert "CONFIG_" not in journal
    assert systemd.recv(1000).startswith(b"STATUS=no emulation: the verifier of Linux")

    (line,) = node.user(ALICE).netconfig(f"client 7000 {LINK}", check=False).stderr.splitlines()
    assert f"the verifier of Linux {platform.release()} refused the classifier" in line
    assert not re.search("GPL|again|CONFIG_", line)
    assert not select.select([systemd, node.backend.stdout], [], [], 0)[0]


def test_a_check_loads_the_classifier_and_leaves_the_running_engine_alone(node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    assert node.run("dummynetd --check").startswith("the classifier loads, and attaches by")
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), AT_CLIENT)


def test_a_second_engine_leaves_the_first_at_work(node, alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    first = node.engine_pid()
    result = node.root.run(f"dummynetd --run-dir {node.run_dir}", check=False, timeout=30)
    assert result.returncode > 0
    assert "another dummynetd" in result.stderr
    assert node.engine_pid() == first
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), AT_CLIENT)
