"""What a kernel cannot do is refused by name."""

import pytest

from tests.support.checks import wait_until
from tests.support.hosts import read_line


@pytest.mark.kernels("5.10")
@pytest.mark.spoils_guest
def test_runs_are_refused_and_degraded_once_sockets_lose_their_cgroups(alice, node):
    runner = alice.start("netconfig run OUT delay 30ms -- sh -c 'echo ready; exec sleep 60'")
    assert read_line(runner) == "ready"
    assert alice.link()["fidelity"] == "ok"

    node.run("mkdir /run/classes", "mount -t cgroup -o net_cls none /run/classes", "mkdir /run/classes/one")
    node.run("sh -c 'echo 1 >/run/classes/one/net_cls.classid'")
    (reason,) = wait_until("the run reads degraded", lambda: alice.link()["fidelity_reasons"])
    assert "net_cls" in reason
    runner.terminate()

    refused = alice.netconfig("run OUT delay 30ms -- echo started", check=False)
    assert (refused.returncode > 0, refused.stdout) == (True, "")
    assert "net_cls" in refused.stderr
    assert "net_cls" in alice.netconfig("doctor").stdout
    alice.netconfig("client 7000 OUT delay 30ms")
