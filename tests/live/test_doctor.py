"""`netconfig doctor`, on nodes that have what it should find."""

import json
import os
import subprocess

import pytest

from tests.support.checks import wait_until
from tests.support.hosts import read_line
from tests.support.lab import NODE_V4, PEER_V4
from tests.support.shaping import LINK
from tests.support.traffic import tcp_flow


@pytest.fixture
def alice(node):
    """The doctor sees all of a uid's processes, so tests that run side by side must not share one."""
    return node.user(1_000_000 + os.getpid())


def findings(user):
    checks = json.loads(user.netconfig("doctor --json").stdout)["checks"]
    return {check["name"]: check["message"] for check in checks if check["link"] and check["name"] != "fidelity"}


def test_a_healthy_node_passes_and_one_without_its_backend_fails(node, alice):
    alice.netconfig(f"client any {LINK}")
    alice.run(f"ping -c 1 {PEER_V4}")
    assert findings(alice) == {"matched": "it has matched 2 packets"}
    node.stop_backend()
    for user in (alice, node.root):
        result = user.netconfig("doctor", check=False)
        assert (result.returncode, result.stdout.startswith("failed   channel")) == (1, True), result.stdout


@pytest.mark.parametrize(
    ("link", "finding"),
    [
        ("client 7000", "idle"),
        ("server 7000", "wrong_type"),
        ("client udp/7000", "wrong_protocol"),
        ("client 7000@10.0.0.1", "wrong_address"),
        (f"client 7001@{PEER_V4}", "wrong_port"),
        ("client 7001", "no_socket"),
    ],
)
def test_it_compares_a_link_with_the_users_own_sockets_only(alice, bob, peer, link, finding):
    tcp_flow(alice, peer.root, PEER_V4, 7000)
    tcp_flow(bob, peer.root, PEER_V4, 7001)
    alice.netconfig(f"{link} {LINK}")
    assert list(findings(alice)) == [finding]


def test_it_finds_nat(node, alice, peer):
    rule = f"tcp dport 80 dnat ip to {PEER_V4}:8080"
    node.run(["nft", f"table inet nat {{ chain out {{ type nat hook output priority -100; {rule}; }}; }}"])
    alice.netconfig(f"client 80 {LINK}")
    tcp_flow(alice, peer.root, PEER_V4, 8080, dialled=80)
    assert f"to {PEER_V4}:8080" in findings(alice)["nat"]


def test_it_finds_a_socket_that_root_accepted(node, alice, peer):
    alice.netconfig(f"server 22 {LINK}")
    accepted = tcp_flow(peer.root, node.root, NODE_V4, 22).server
    with subprocess.Popen(alice.argv("sleep 60"), stdin=accepted, env=node.environment) as session:
        try:
            assert "root opened or accepted" in wait_until("it is found", lambda: findings(alice).get("foreign_socket"))
        finally:
            session.kill()


def test_it_finds_a_bridged_container(lab, alice):
    container = lab.add_container(bridged=True)
    read_line(container.user(alice.uid).start("sh -c 'echo ready; exec sleep 60'"))
    alice.netconfig(f"client 80 {LINK}")
    assert "bridged through 'veth0'" in findings(alice)["container"]
