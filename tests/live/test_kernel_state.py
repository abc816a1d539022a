"""Packets that depend on more than their bytes. Each is emulated, or goes on untouched and is counted."""

import json
import re
import select
import socket
import struct

import pytest

from tests.support.box import add_wired_hosts
from tests.support.checks import assert_delay, wait_until
from tests.support.frames import ipv4_packet, udp_datagram
from tests.support.lab import FAR_V4, NEAR_V4, NODE_V4, NODE_V6, PEER_V4, PEER_V6, bring_up, join, wait_for_carrier
from tests.support.node import stop
from tests.support.shaping import AT_CLIENT, AT_SERVER, IN_MS, LINK, OUT_MS, UNSHAPED, assert_delays
from tests.support.traffic import (
    ROUNDS,
    Delays,
    arrivals,
    least_delay,
    milliseconds,
    now,
    ping,
    read_exactly,
    tcp_flow,
    udp_flow,
    udp_socket,
)
from tests.support.verdicts import assert_all_emulated, assert_unemulated

SO_TIMESTAMPING = 37
TX_HARDWARE, TX_SOFTWARE, REPORT_SOFTWARE = 1 << 0, 1 << 1, 1 << 4
GROUP = "239.1.2.3"


def bridge_to_far_host(lab):
    """Gives the far host, which the node reaches through the port eth1 of its bridge."""
    far = lab.add_host()
    join(lab.node, far, "eth1")
    lab.node.run("ip link add br0 address 02:00:00:00:00:b0 type bridge", "ip link set eth1 master br0 up")
    bring_up(lab.node, "br0", NEAR_V4)
    bring_up(far, "eth1", FAR_V4)
    wait_for_carrier("eth1", lab.node, far)
    wait_for_carrier("br0", lab.node)
    return far


def add_vxlan(lab, external=False):
    """Joins NEAR_V4 on the node to FAR_V4 on the peer."""
    ends = ((lab.node, PEER_V4, NEAR_V4, FAR_V4), (lab.peer, NODE_V4, FAR_V4, NEAR_V4))
    for host, remote, own, other in ends:
        host.run(f"ip link add vx0 type vxlan dstport 4789 {'external' if external else f'id 7 remote {remote}'}")
        bring_up(host, "vx0", own)
        if external:
            host.run(f"ip route add {other} encap ip id 7 dst {remote} dev vx0")
    if external:
        # Nothing says where a broadcast is to go.
        for (host, *_, other), (far, *_) in zip(ends, reversed(ends), strict=True):
            mac = json.loads(far.run("ip -json link show vx0"))[0]["address"]
            host.run(f"ip neighbour add {other} lladdr {mac} dev vx0")


def test_a_frame_for_the_address_of_a_bridges_port_stays_this_hosts(lab, node, alice):
    far = bridge_to_far_host(lab)
    port_mac = json.loads(node.run("ip -json link show eth1"))[0]["address"]
    far.run(f"ip neighbour replace {NEAR_V4} lladdr {port_mac} dev eth1")
    alice.netconfig(f"client any {LINK}")
    assert_delays(udp_flow(alice, far.root, FAR_V4, 7000), AT_CLIENT)
    assert_delays(tcp_flow(alice, far.root, FAR_V4, 7001), AT_CLIENT)
    assert_all_emulated(alice)


def test_a_tunnel_that_goes_by_the_route_works_and_is_counted(lab, alice):
    add_vxlan(lab, external=True)
    alice.netconfig(f"client 7000 {LINK}")
    assert_delays(udp_flow(alice, lab.peer.root, FAR_V4, 7000), UNSHAPED)
    assert_unemulated(alice, route=2 * ROUNDS)


def test_a_merged_segment_that_the_device_vouched_for_is_not_checked_again(lab, node, alice):
    """As Hyper-V gives it: longer than the link's MTU, with no segment size, and a checksum that no longer holds."""
    far = bridge_to_far_host(lab)
    far.run("ethtool -K eth1 tx off", "ip link set eth1 mtu 9000")
    # Receive offload checks the sum, and the bridge then spoils it.
    node.run("ip link set eth1 mtu 9000", "ip link set br0 mtu 9000", "ethtool -K eth1 gro on")
    flow = tcp_flow(far.root, alice, NEAR_V4, 7000)
    spoil = "ip length > 4000 @th,128,16 set 0x1234 counter"
    node.run(["nft", f"table bridge t {{ chain c {{ type filter hook prerouting priority 0; {spoil}; }}; }}"])
    alice.netconfig(f"server 7000 {LINK}")
    assert_delays(flow, AT_SERVER, size=5000)
    assert int(re.search(r"counter packets (\d+)", node.run("nft list ruleset"))[1]) == ROUNDS
    assert_all_emulated(alice)


@pytest.mark.parametrize("address", [PEER_V4, "127.0.0.1"])
def test_a_transmit_timestamp_tells_when_the_packet_entered_the_link(alice, node, peer, address):
    alice.netconfig(f"client 7000 {LINK}")
    flow = udp_flow(alice, peer.root if address == PEER_V4 else node.root, address, 7000)
    flow.client.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, TX_SOFTWARE | REPORT_SOFTWARE)
    delays = []
    # More than the private device would hold, if nobody emptied it.
    for _ in range(15):
        for _ in range(100):
            flow.client.send(b"stamped")
        received = arrivals(flow.server, 100)
        messages = [flow.client.recvmsg(100, 512, socket.MSG_ERRQUEUE)[1] for _ in received]
        stamp = next(data for _, kind, data in messages[0] if kind == SO_TIMESTAMPING)
        delays.append(received[0].at - milliseconds(stamp))
    assert_delay("after its timestamp", min(delays), OUT_MS)
    assert_all_emulated(alice)


def test_a_packet_that_asks_for_a_hardware_timestamp_is_counted(alice, peer):
    alice.netconfig(f"client 7000 {LINK}")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    flow.client.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, TX_HARDWARE)
    assert_delays(flow, Delays(there=0, back=IN_MS))
    assert_unemulated(alice, timestamping=ROUNDS)


@pytest.mark.parametrize("address", [PEER_V4, PEER_V6, "127.0.0.1", "::1"])
def test_an_icmp_error_crosses_the_link_of_the_packet_that_it_quotes(alice, bob, node, peer, address):
    for host in (node, peer):
        host.sysctl("net.ipv4.icmp_ratelimit", 0)
        host.sysctl("net.ipv6.icmp.ratelimit", 0)

    def refusal_ms(user, port):
        caller = udp_socket(user, "::" if ":" in address else "0.0.0.0")
        caller.connect((address, port))
        start = now()
        caller.send(b"anyone?")
        if not select.select([caller], [], [], 0.5)[0]:
            return None
        with pytest.raises(ConnectionRefusedError):
            caller.recv(10)
        return now() - start

    alice.netconfig(f"client udp/7000 {LINK}")
    for user, port, expected in ((alice, 7000, IN_MS + OUT_MS), (alice, 7001, 0), (bob, 7000, 0)):
        assert_delay(f"refusal at {port}", min(refusal_ms(user, port) for _ in range(ROUNDS)), expected)
    alice.netconfig("client udp/7000 IN plr 1")
    assert refusal_ms(alice, 7000) is None


def test_the_error_that_answers_a_ping_crosses_its_link(lab, alice, peer):
    peer.sysctl("net.ipv4.conf.all.forwarding", 1)
    peer.run(f"ip route add {FAR_V4} via {NODE_V4}")
    lab.node.run(f"ip route add {FAR_V4} via {PEER_V4}")
    alice.netconfig(f"client any@{FAR_V4} {LINK}")
    assert "Time to live exceeded" in alice.run(f"ping -n -c 1 -t 1 -W 2 {FAR_V4}", check=False).stdout
    assert [pipe["delivered"] for pipe in alice.link()["pipes"].values()] == [1, 1]


def listener(user, port):
    listening = user.open_socket(socket.AF_INET, socket.SOCK_DGRAM)
    listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listening.bind(("0.0.0.0", port))
    listening.setsockopt(
        socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(GROUP) + socket.inet_aton(NODE_V4)
    )
    return listening


def sender_to_many(user, address):
    sending = udp_socket(user, address)
    sending.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    sending.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(address))
    return sending


@pytest.mark.parametrize("destination", [GROUP, "192.0.2.255"])
def test_what_comes_to_many_reaches_all_and_is_counted_on_each_listeners_link(alice, bob, peer, destination):
    for user in (alice, bob):
        user.netconfig("server 7000 IN plr 1")
    listeners = [listener(user, 7000) for user in (alice, bob, alice.host.root)]
    sending = sender_to_many(peer.root, PEER_V4)
    for _ in range(5):
        sending.sendto(b"all", (destination, 7000))
        assert [each.recv(10) for each in listeners] == [b"all"] * 3
    for user in (alice, bob):
        assert_unemulated(user, multicast=5)


@pytest.mark.parametrize("destination", [GROUP, "192.0.2.255"])
def test_the_nodes_own_copy_of_what_goes_to_many_is_counted_on_both_links(alice, bob, destination):
    alice.netconfig("client 7000 OUT plr 1")
    bob.netconfig("server 7000 IN plr 1")
    sending = sender_to_many(alice, NODE_V4)
    sending.sendto(b"unheard", (destination, 7000))
    listening = listener(bob, 7000)
    for _ in range(5):
        sending.sendto(b"all", (destination, 7000))
        assert listening.recv(10) == b"all"
    for user in (alice, bob):
        assert_unemulated(user, multicast=5)
    assert alice.link()["pipes"]["out"]["drops"]["loss"] == 6


def test_loopback_under_nat_works_and_is_counted(alice, node):
    redirect = "type nat hook output priority -100; udp dport 7000 redirect to 7001"
    node.run(["nft", f"table ip t {{ chain c {{ {redirect}; }}; }}"])
    alice.netconfig(f"client any {LINK}")
    caller, server = udp_socket(alice, "127.0.0.1"), udp_socket(node.root, "127.0.0.1", 7001)
    assert_delay("under NAT", least_delay(caller, ("127.0.0.1", 7000), server), 0)
    assert_unemulated(alice, nat=ROUNDS)


def test_loopback_to_a_link_local_address_works_and_is_counted(alice, node):
    node.run("ip address add fe80::1/64 dev eth0 nodad")
    alice.netconfig(f"client 7000 {LINK}")
    caller, server = udp_socket(alice, "::"), udp_socket(node.root, "::", 7000)
    index = json.loads(node.run("ip -json link show eth0"))[0]["ifindex"]
    assert_delay("to a link-local address", least_delay(caller, ("fe80::1", 7000, 0, index), server), 0)
    assert_unemulated(alice, link_local=ROUNDS)


@pytest.mark.parametrize(
    ("network", "address", "router"),
    [("203.0.113.0/24", "203.0.113.9", NODE_V4), ("2001:db8:7::/48", "2001:db8:7::9", NODE_V6)],
)
def test_an_address_that_is_local_by_a_route_has_its_owner(alice, node, peer, network, address, router):
    node.sysctl("net.ipv6.ip_nonlocal_bind", 1)
    node.run(f"ip route add local {network} dev lo")
    peer.run(f"ip route add {network} via {router}")
    alice.netconfig(f"server any {LINK}")
    assert_delays(tcp_flow(peer.root, alice, address, 7000), AT_SERVER)
    assert_delays(tcp_flow(node.root, alice, address, 7001), AT_SERVER)
    assert_all_emulated(alice)


def test_a_fragment_that_comes_before_its_first_is_counted(alice, peer):
    alice.netconfig(f"server 7000 {LINK}")
    server = udp_socket(alice, NODE_V4, 7000)
    raw = peer.root.open_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    datagram = udp_datagram(9, 7000, bytes(2992))
    for offset in (2000, 0, 1000):
        packet = bytearray(ipv4_packet(PEER_V4, NODE_V4, socket.IPPROTO_UDP, datagram[offset : offset + 1000]))
        struct.pack_into("!2H", packet, 4, 77, (offset < 2000) << 13 | offset // 8)
        raw.sendto(packet, (NODE_V4, 0))
    assert read_exactly(server, 2992) == bytes(2992)
    assert_unemulated(alice, fragment=1)
    assert alice.link()["pipes"]["in"]["delivered"] == 2


def test_what_roots_rule_took_as_a_tunnels_packet_crosses_its_users_link_once(lab, node, alice):
    add_vxlan(lab)
    node.ipfw("pipe 1 config delay 10ms", "add 100 pipe 1 udp from any to any in")
    alice.netconfig(f"client any {LINK}")
    assert_delays(udp_flow(alice, lab.peer.root, FAR_V4, 7000), Delays(there=OUT_MS, back=IN_MS + 10))


def test_a_filter_that_overwrites_our_tag_makes_no_packet_cross_twice(lab, node, alice, peer):
    node.run("ip link add upper link eth0 type macvlan")
    bring_up(node, "upper", NEAR_V4)
    bring_up(peer, "eth0", FAR_V4)
    wait_for_carrier("upper", node)
    node.wait_until_attached("upper")
    node.run("tc qdisc replace dev upper clsact")
    node.run("tc filter add dev upper egress pref 5 u32 match u32 0 0 classid 1:1")
    alice.netconfig(f"client any {LINK}")
    assert_delay("ping", ping(alice, FAR_V4), IN_MS + OUT_MS)
    node.ipfw("pipe 1 config delay 20ms", "add 100 pipe 1 udp from any to any out")
    assert_delays(udp_flow(alice, peer.root, FAR_V4, 7000), Delays(there=OUT_MS + 20, back=IN_MS))


def test_the_next_engine_undoes_what_a_killed_one_has_left_on_the_node(lab):
    node = lab.node
    add_wired_hosts(lab)

    def state():
        links = json.loads(node.run("ip -json link"))
        promiscuous = {link["ifname"] for link in links if "PROMISC" in link["flags"]}
        return promiscuous, node.run("sysctl -n net.ipv4.tcp_no_metrics_save").strip()

    node.run("ip link set right promisc on")
    engine = node.start_engine()
    node.ipfw(f"wire 1 config left right {LINK}")
    engine.kill()
    engine.wait()
    # The wire's frames still have to come in, to go on unemulated.
    assert state() == ({"left", "right"}, "1")
    engine = node.start_engine()
    wait_until("the interface is as it was", lambda: state() == ({"right"}, "1"))
    stop(engine)
    assert state() == ({"right"}, "0")
