"""What depends on settings that are the whole machine's, and so can be tested only in a guest."""

import json
import re
from pathlib import Path

import pytest

from tests.support.checks import assert_delay
from tests.support.lab import ALICE, PEER_V4
from tests.support.private import without_service
from tests.support.shaping import IN_MS, LINK, OUT_MS

NETWORK_NAMESPACES = Path("/proc/sys/user/max_net_namespaces")


@pytest.mark.kernels("6.1")
def test_the_service_installs_and_runs_where_no_network_namespace_may_be_made(lab):
    allowed = NETWORK_NAMESPACES.read_text()
    NETWORK_NAMESPACES.write_text("0")
    try:
        assert lab.node.root.run("unshare --net true", check=False).returncode != 0
        assert "the classifier loads" in lab.node.run("dummynetd --check")
        lab.node.start_backend()
        output = lab.node.user(ALICE).netconfig(f"run {LINK} -- ping -q -c 3 -i 0.2 {PEER_V4}").stdout
    finally:
        NETWORK_NAMESPACES.write_text(allowed)
    assert_delay("ping", float(re.search(r"= ([\d.]+)/", output)[1]), IN_MS + OUT_MS)


@pytest.mark.kernels("5.10")
def test_a_private_run_carries_tcp_with_the_small_socket_buffers_that_users_have(lab):
    assert int(Path("/proc/sys/net/core/rmem_max").read_text()) < 256 << 10
    without_service(lab.node)
    words = "run OUT delay 5ms --json --server 'iperf3 -s' -- iperf3 -c server -n 30M"
    report = json.loads(lab.node.user(ALICE).netconfig(words).stderr.splitlines()[-1])
    sent = report["link"]["pipes"]["out"]
    assert (report["mode"], sent["bytes"] > 20 << 20) == ("private", True)
    assert "overload" not in {episode["cause"] for episode in report["link"]["episodes"]}, report["link"]
