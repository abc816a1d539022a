"""The engine's side of slivers: those that are interfaces or cgroups, their runs, and their quotas."""

import pytest

from tests.support.attachments import both_attachments
from tests.support.checks import assert_between, assert_delay, wait_until
from tests.support.lab import ALICE, BOB, FAR_V4, FAR_V6, NEAR_V4, NODE_V6, PEER_V4, PEER_V6
from tests.support.resources import thread_statuses
from tests.support.shaping import AT_CLIENT, AT_SERVER, IN_MS, OUT_MS, UNSHAPED, assert_delays
from tests.support.traffic import Delays, arrivals, ping, send_burst, tcp_flow, transfer, udp_flow

CAP_NET_ADMIN, CAP_SYS_NICE, CAP_BPF = 1 << 12, 1 << 23, 1 << 39


def define(node, sliver, settings, inbound=f"delay {IN_MS}", outbound=f"delay {OUT_MS}", only=""):
    """Gives a sliver a link for all of its traffic, and returns the numbers of its IN and OUT pipes."""
    first = 10_000 * sliver + (0 if only else 10)
    commands = [f"sliver {sliver} {settings}"]
    for pipe, (side, options) in enumerate([("in", inbound), ("out", outbound)], first):
        commands += [f"pipe {pipe} config {options}", f"add {first} pipe {pipe} {side} {only} sliver {sliver}"]
    node.ask_engine("run", ruleset="slivers", commands=commands)
    return first, first + 1


def stats(node, pipe):
    return node.ask_engine("stats", ruleset="slivers", pipes=[pipe])["pipes"][str(pipe)]


@pytest.fixture
def engine(lab):
    return lab.node.start_engine()


@both_attachments
@pytest.mark.parametrize("bridged", [False, True])
def test_all_of_a_containers_traffic_is_its_interfaces(lab, attach, bridged):
    lab.node.start_engine(attach)
    container = lab.add_container(bridged=bridged)
    define(lab.node, 1, "config interface veth0")
    assert_delays(tcp_flow(container.root, lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert_delays(udp_flow(container.user(BOB), lab.peer.root, PEER_V6, 7000), AT_CLIENT, size=4000)
    assert_delays(udp_flow(lab.peer.root, container.root, FAR_V4, 7000), AT_SERVER, size=4000)
    assert_delay("ping", ping(lab.peer.root, FAR_V6), IN_MS + OUT_MS)
    assert_delays(udp_flow(lab.node.root, lab.peer.root, PEER_V4, 7001), UNSHAPED)


@pytest.mark.parametrize("bridged", [False, True])
def test_between_a_container_and_a_user_both_links_count_and_the_administrators_once(lab, engine, bridged):
    container = lab.add_container(bridged=bridged)
    define(lab.node, 1, "config interface veth0")
    define(lab.node, 2, f"config uid {ALICE}", inbound="delay 40", outbound="delay 10")
    lab.node.ipfw("pipe 1 config delay 15", "add pipe 1 tcp from any to any")
    flow = tcp_flow(container.root, lab.node.user(ALICE), NEAR_V4, 7000)
    assert_delays(flow, Delays(there=OUT_MS + 15 + 40, back=10 + 15 + IN_MS))
    transfer(flow.client, flow.server, bytes(range(256)) * 400)


def test_an_interface_may_come_later_and_again_and_stop_being_a_sliver(lab, engine):
    define(lab.node, 1, "config interface veth0")
    for port in (7000, 7001):
        container = lab.add_container()
        lab.node.wait_until_attached("veth0")
        flow = udp_flow(container.root, lab.peer.root, PEER_V4, port)
        assert_delays(flow, AT_CLIENT)
        if port == 7000:
            lab.node.run("ip link delete veth0")
    lab.node.ask_engine("run", ruleset="slivers", commands=["sliver 1 delete"])
    assert_delays(flow, UNSHAPED)


@pytest.mark.parametrize("connect", [tcp_flow, udp_flow])
def test_a_cgroup_takes_in_those_below_it_whatever_their_uid(lab, engine, connect):
    node = lab.node
    group = node.add_cgroup()
    define(node, 1, f"config cgroup {group.id}")
    define(node, 2, f"config uid {ALICE}", inbound="delay 60", outbound="delay 60")
    deep = group.add_child("a").add_child("b")
    assert_delays(connect(node.user(ALICE, deep), lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert_delays(connect(lab.peer.root, node.user(0, group), NODE_V6, 7001), AT_SERVER)
    assert_delay("ping", ping(node.user(BOB, deep), PEER_V4), IN_MS + OUT_MS)
    assert_delays(connect(node.user(BOB, node.add_cgroup()), lab.peer.root, PEER_V4, 7002), UNSHAPED)


def test_a_runs_rules_match_it_alone_and_the_rest_falls_to_the_slivers(lab, engine):
    node = lab.node
    first, second = node.add_cgroup(), node.add_cgroup()
    define(node, 1, f"config uid {ALICE}")
    define(node, 1, f"run 32766 cgroup {first.id}", "delay 50", "delay 10", only="run 32766 proto tcp")
    node.ask_engine("run", ruleset="slivers", commands=[f"sliver 1 run 1 cgroup {second.id}"])
    assert_delays(tcp_flow(node.user(ALICE, first), lab.peer.root, PEER_V4, 7000), Delays(there=10, back=50))
    assert_delays(udp_flow(node.user(ALICE, first), lab.peer.root, PEER_V4, 7000), AT_CLIENT)
    assert_delays(tcp_flow(node.user(ALICE, second), lab.peer.root, PEER_V4, 7001), AT_CLIENT)
    assert node.ask_engine("status")["returned"] == 0


def test_copies_count_against_the_packet_quota(lab, engine):
    _, pipe = define(lab.node, 1, f"config uid {ALICE} pps 10", outbound="duplicate 1")
    flow = udp_flow(lab.node.user(ALICE), lab.peer.root, PEER_V4, 7000)
    send_burst(flow.client, 200, 100)
    received, counted = arrivals(flow.server), stats(lab.node, pipe)
    assert_between("delivered", len(received), 2, 20)
    assert counted["quota_drops"] == counted["overload_drops"] == 200 - len(received) // 2


def test_a_sliver_holds_no_more_than_its_memory(lab, engine):
    _, pipe = define(lab.node, 1, f"config uid {ALICE} memory 100KB", outbound="delay 60s")
    send_burst(udp_flow(lab.node.user(ALICE), lab.peer.root, PEER_V4, 7000).client, 200)
    wait_until("all is counted", lambda: sum(map(stats(lab.node, pipe).get, ("packets", "quota_drops"))) == 200)
    assert_between("held, KB", lab.node.ask_engine("status")["held_bytes"]["1"] / 1024, 95, 100)


def test_every_thread_has_dropped_what_it_does_not_need(lab, engine):
    threads = thread_statuses(lab.node.engine_pid()).values()
    assert len(threads) >= 3
    fewer = {"packets": CAP_NET_ADMIN, "mtu-errors": CAP_NET_ADMIN, "governor": CAP_SYS_NICE, "qdisc-drops": 0}
    for fields in threads:
        needed = fewer.get(fields["Name"], CAP_NET_ADMIN | CAP_BPF)
        assert [int(fields[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")] == [needed, needed, 0]
        assert fields["NoNewPrivs"] == "1"
