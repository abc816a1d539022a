"""Slivers that the policy defines as cgroups and interfaces."""

import pytest

from tests.support.checks import assert_delay, wait_until
from tests.support.lab import ALICE, BOB, FAR_V4, PEER_V4
from tests.support.shaping import AT_CLIENT, AT_SERVER, LINK, UNSHAPED, assert_delays
from tests.support.traffic import tcp_flow, udp_flow

JAIL = 'for dir in /*/; do mkdir -p /run/jail$dir; mount --rbind $dir /run/jail$dir; done; chroot /run/jail "$@"'


def start(node, definition):
    node.write_policy(f"[slivers.box]\n{definition}\n")
    node.start_backend()


def test_a_cgroup_is_one_sliver_whoever_is_in_it_and_its_root_is_not_the_nodes(lab):
    node, box = lab.node, lab.node.add_cgroup()
    start(node, f'cgroup = "{box.name}"')
    root_inside, user_inside = node.user(0, box), node.user(BOB, box.add_child("service"))
    root_inside.netconfig(f"client any {LINK}")
    for port, user in enumerate((root_inside, user_inside), 7000):
        assert_delays(tcp_flow(user, lab.peer.root, PEER_V4, port), AT_CLIENT)
    for port, user in enumerate((node.root, node.user(BOB)), 7002):
        assert_delays(udp_flow(user, lab.peer.root, PEER_V4, port), UNSHAPED)
        assert user.links() == []
    assert user_inside.link()["selector"] == "any"
    for words in ("admin slivers", f"show --sliver {ALICE}"):
        assert root_inside.netconfig(words, check=False).returncode == 4

    output = root_inside.netconfig(f"run OUT delay 80 -- ping -c 3 -i 0.1 {PEER_V4}").stdout
    assert_delay("in a run", float(output.split(" = ")[1].split("/")[0]), 80)


@pytest.mark.parametrize(
    "confine",
    [
        "unshare --pid --fork",
        "unshare --map-root-user",
        f"unshare --mount sh -ec '{JAIL}' -",
    ],
    ids=["pids", "users", "chroot"],
)
def test_a_confined_root_is_no_administrator_even_if_the_policy_does_not_know_it(node, confine):
    refused = node.root.run(f"{confine} netconfig admin slivers", check=False)
    assert (refused.returncode, "root in a container or a chroot" in refused.stderr) == (4, True), refused.stderr
    refused = node.root.run(f"{confine} ipfw add deny ip from any to any", check=False)
    assert (refused.returncode, "root in a container or a chroot" in refused.stderr) == (69, True), refused.stderr


def test_a_mount_namespace_alone_confines_nobody(node):
    assert "65535" in node.run("unshare --mount netconfig admin slivers", "unshare --mount ipfw list")


def test_a_cgroup_that_is_made_anew_gets_its_links_again_and_the_gap_is_told(lab):
    node, parent = lab.node, lab.node.add_cgroup()
    start(node, f'cgroup = "{parent.name}/box"')
    assert "client any" in node.run(f"netconfig client any {LINK} --sliver box")
    for port in (7000, 7001):
        wait_until("it is missed", lambda: "does not exist now" in node.run("netconfig show --sliver box"))
        inside = node.user(0, parent.add_child("box"))
        wait_until("it is found", lambda inside=inside: not inside.link()["problems"])
        assert_delays(udp_flow(inside, lab.peer.root, PEER_V4, port), AT_CLIENT)
        assert len(inside.link()["gaps"]) == port - 6999
        wait_until("it is removed", inside.cgroup.try_to_remove)


@pytest.mark.parametrize("bridged", [False, True])
def test_a_container_sets_its_interfaces_links_through_its_own_directory(lab, bridged):
    node, directory = lab.node, lab.node.directory / "vsys"
    directory.mkdir()
    node.write("vsys.conf", f"{directory} box\n")
    node.write("vsys.acl", "box\n")
    start(node, 'interface = "veth0"')
    assert "does not exist now" in node.run("netconfig client 9 IN --sliver box", "netconfig show --sliver box")
    container = lab.add_container(bridged=bridged)
    container.environment["NETCONFIG_SOCKET"] = str(directory)
    container.root.netconfig(f"service 7000 {LINK}")
    assert_delays(tcp_flow(container.root, lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert_delays(udp_flow(lab.peer.root, container.user(BOB), FAR_V4, 7000), AT_SERVER)
    assert_delays(tcp_flow(node.root, lab.peer.root, PEER_V4, 7000), UNSHAPED)


def test_a_sliver_that_leaves_the_policy_keeps_its_links_idle_until_it_returns_or_root_removes_them(lab):
    node, container = lab.node, lab.add_container()
    start(node, 'interface = "veth0"')
    node.run(f"netconfig client 7000 {LINK} --sliver box")
    flow = udp_flow(container.root, lab.peer.root, PEER_V4, 7000)
    for name, delays, words in (("other", UNSHAPED, "no longer defines"), ("box", AT_CLIENT, "1 gap in emulation")):
        node.write_policy(f'slivers.{name}.interface = "veth0"')
        node.run("netconfig admin reload")
        assert_delays(flow, delays)
        assert words in node.run("netconfig show --sliver box")
    node.write_policy("")
    assert "removed client 7000" in node.run("netconfig admin reload", "netconfig admin remove box all")
