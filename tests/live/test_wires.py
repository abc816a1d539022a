"""A bump in the wire: between two interfaces, and between two VLANs or labels of one."""

import select
import socket
import struct

import pytest

from tests.support.box import LEFT_V4, RIGHT_V4, RIGHT_V6, add_wired_hosts, rows
from tests.support.checks import assert_delay, assert_pace, wait_until
from tests.support.frames import SENDER_MAC, frame, ipv4_datagram, labelled_frame, tagged_frame
from tests.support.node import stop
from tests.support.shaping import AT_CLIENT, IN_MS, LINK, OUT_MS, UNSHAPED, assert_delays, median_gap
from tests.support.traffic import ROUNDS, arrivals, now, send_burst, tcp_flow, transfer, udp_flow

SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING, EVERY_TYPE = 263, 8, 23, 3
TAG_IS_VALID = 1 << 4
FAR_MAC, NEXT_MAC = "02:00:00:00:00:02", "02:00:00:00:00:03"
MARK = b"through the wire"
PACKET = ipv4_datagram(("10.0.0.1", 1), ("10.0.0.2", 2), MARK)
URGENT = 5 << 13


@pytest.fixture
def hosts(lab):
    return add_wired_hosts(lab)


@pytest.fixture
def engine(lab, hosts):
    return lab.node.start_engine()


class Port:
    """Sends and receives whole frames, as a switch's port does."""

    def __init__(self, host, device):
        self.socket = host.root.open_socket(socket.AF_PACKET, socket.SOCK_RAW)
        for option in (PACKET_AUXDATA, PACKET_IGNORE_OUTGOING):
            self.socket.setsockopt(SOL_PACKET, option, 1)
        self.socket.bind((device, EVERY_TYPE))

    def receive(self, patience=5):
        """The next frame with the mark, and with the tag that the kernel has taken off."""
        while select.select([self.socket], [], [], patience)[0]:
            content, ((_, _, details),), _, _ = self.socket.recvmsg(2048, 64)
            status, tag, tag_type = struct.unpack("I12x2H", details)
            if MARK in content:
                tag = struct.pack("!2H", tag_type, tag) if status & TAG_IS_VALID else b""
                return content[:12] + tag + content[12:]
        return None


def assert_carried(sender, sent, receiver, expected, delay_ms):
    delays = []
    for _ in range(ROUNDS):
        start = now()
        sender.socket.send(sent)
        assert receiver.receive() == expected
        delays.append(now() - start)
    assert_delay("through the wire", min(delays), delay_ms)


@pytest.mark.parametrize("address", [RIGHT_V4, RIGHT_V6])
def test_one_command_joins_two_interfaces(lab, hosts, engine, address):
    left, right = hosts
    lab.node.ipfw(f"wire 1 config left right {LINK}")
    assert_delays(udp_flow(left.root, right.root, address, 7000), AT_CLIENT)
    assert rows(lab.node, "wire")[f"1 left right OUT delay {OUT_MS}ms"].packets >= ROUNDS
    flow = tcp_flow(left.root, right.root, address, 7000)
    assert transfer(flow.client, flow.server, bytes(range(256)) * 4000) > OUT_MS


def test_a_wire_has_a_rate_and_ends_when_it_is_deleted(lab, hosts, engine):
    left, right = hosts
    lab.node.ipfw("wire 1 config left right bw 6Mbit/s")
    flow = udp_flow(left.root, right.root, RIGHT_V4, 7000)
    send_burst(flow.client, 40)
    assert_pace("gap, ms", median_gap(arrivals(flow.server, 40)), 2, 0.03)
    lab.node.ipfw("wire 1 delete")
    send_burst(flow.client, 1)
    assert arrivals(flow.server, silence_ms=100) == []


def test_frames_of_any_kind_cross_unchanged(lab, hosts, engine):
    left, right = Port(hosts[0], "left"), Port(hosts[1], "right")
    lab.node.ipfw(f"wire 1 config left right {LINK}")
    for sent in (frame(FAR_MAC, 0x88B5, MARK), tagged_frame(FAR_MAC, 7, PACKET), labelled_frame(FAR_MAC, 70, PACKET)):
        assert_carried(left, sent, right, sent, OUT_MS)


def test_a_vlan_leaves_the_trunk_as_another(lab, hosts, engine):
    trunk = Port(hosts[0], "left")
    lab.node.ipfw(f"wire 1 config left vlan 10 left vlan 20 {LINK}")
    ten, twenty, other = (tagged_frame(FAR_MAC, URGENT | vlan, PACKET) for vlan in (10, 20, 30))
    assert_carried(trunk, ten, trunk, twenty, OUT_MS)
    assert_carried(trunk, twenty, trunk, ten, IN_MS)
    trunk.socket.send(other)
    trunk.socket.send(frame(FAR_MAC, 0x0800, PACKET))
    assert trunk.receive(patience=0.2) is None


def test_a_label_is_swapped_and_goes_back_to_the_router_or_on_to_another(lab, hosts, engine):
    trunk = Port(hosts[0], "left")
    lab.node.ipfw(f"wire 1 config left mpls 100 to {NEXT_MAC} left mpls 200 {LINK}")
    first, second = (labelled_frame(FAR_MAC, label, PACKET) for label in (100, 200))
    assert_carried(trunk, first, trunk, labelled_frame(SENDER_MAC, 200, PACKET, FAR_MAC), OUT_MS)
    assert_carried(trunk, second, trunk, labelled_frame(NEXT_MAC, 100, PACKET, FAR_MAC), IN_MS)


def test_a_wire_carries_on_without_its_engine_and_persists(lab, hosts, engine):
    lab.node.ipfw(f"wire 1 config left right {LINK}", "enable persist")
    flow = udp_flow(hosts[1].root, hosts[0].root, LEFT_V4, 7000)
    engine.kill()
    engine.wait()
    # What comes in the half second until the classifier notices is lost.
    wait_until("frames pass again", lambda: flow.client.send(b"probe") and arrivals(flow.server, silence_ms=100))
    assert_delays(flow, UNSHAPED)
    restarted = lab.node.start_engine()
    assert_delays(flow, AT_CLIENT._replace(there=IN_MS, back=OUT_MS))
    stop(restarted)
    assert lab.node.run("tc filter show dev left ingress") == ""


def test_refusals(lab, engine):
    lab.node.ipfw("wire 1 config left vlan 5 right")
    for ends, words in [
        ("left eth0", "has an address there"),
        ("left right delay 5 SHARED", "straight after the two ends"),
        ("left eth9", "no such interface"),
        ("left right", "an end of wire 1 already"),
        ("left vlan 4095 right vlan 1", "4094"),
        ("left mpls 100 left vlan 6", "give both ends one"),
    ]:
        refused = lab.node.root.run(f"ipfw wire 2 config {ends}", check=False)
        assert (refused.returncode > 0, words in refused.stderr) == (True, True), refused
    assert len(rows(lab.node, "wire")) == 2


VLAN = "vlan --trunk Gi0/24 --port Gi0/3 --vlan 10 --spare 910"
MPLS = (
    "mpls --trunk Gi0/3 --emulator 10.9.0.2 --from 10.1.0.0/16,Gi0/1,10.0.1.2,100 --to 10.2.0.0/16,Gi0/2,10.0.2.2,200"
)


@pytest.mark.parametrize(
    ("arguments", "diverts", "undoes"),
    [
        (VLAN, "interface Gi0/3\n switchport access vlan 910\n", "interface Gi0/3\n switchport access vlan 10\n"),
        (
            MPLS,
            "\nmpls static binding ipv4 10.2.0.0 255.255.0.0 output 10.9.0.2 100\n",
            "\nip route 10.2.0.0 255.255.0.0 Gi0/2 10.0.2.2\n",
        ),
    ],
    ids=["vlan", "mpls"],
)
def test_the_generator_prints_a_diversion_its_undoing_and_our_command(lab, engine, arguments, diverts, undoes):
    diversion, undoing = (lab.node.ipfw(f"wire ios {arguments} --interface left {more}") for more in ("", "--undo"))
    assert (diverts in diversion, undoes in diversion, undoes in undoing) == (True, False, True)
    for text, wires in ((diversion, 2), (undoing, 0)):
        lab.node.run(text.splitlines()[0].split(": ")[1].replace("OPTIONS", "delay 1ms"))
        assert len(rows(lab.node, "wire")) == wires
